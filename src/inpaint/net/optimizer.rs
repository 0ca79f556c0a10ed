//! Adam (Kingma and Ba, "Adam: a method for stochastic optimization") and Muon (Jordan et al.,
//! "Muon: an optimizer for hidden layers in neural networks").
//!
//! tch has no Muon, and its optimizers hide their state, which a resumed training needs.

use tch::{Kind, Tensor};

use super::layers::{Named, Weights};

/// Under Muon, the rate of the weights that stay with Adam, against that of the others.
const ADAM_SHARE: f64 = 0.1;
const WEIGHT_DECAY: f64 = 0.05;

struct Slot {
    name: String,
    weight: Tensor,
    mean: Tensor,
    /// Adam's second moment. Muon has none.
    square: Option<Tensor>,
}

pub struct Optimizer {
    slots: Vec<Slot>,
    betas: [f64; 2],
    adam_share: f64,
}

impl Optimizer {
    pub fn adam(weights: &Weights, betas: [f64; 2]) -> Self {
        let slot = |(name, weight): &(String, Tensor)| Slot {
            name: name.clone(),
            weight: weight.shallow_clone(),
            mean: weight.zeros_like(),
            square: Some(weight.zeros_like()),
        };
        Self { slots: weights.named.iter().map(slot).collect(), betas, adam_share: 1.0 }
    }

    /// Muon for the kernels of all layers but `output`, and Adam for the rest.
    pub fn muon(weights: &Weights) -> Self {
        let mut optimizer = Self { adam_share: ADAM_SHARE, ..Self::adam(weights, [0.9, 0.99]) };
        let hidden = |slot: &&mut Slot| slot.weight.dim() > 1 && !slot.name.starts_with("output");
        optimizer.slots.iter_mut().filter(hidden).for_each(|slot| slot.square = None);
        optimizer
    }

    /// The weights and their moments. These share their memory with the optimizer.
    pub fn state(&self) -> Named {
        let parts = self.slots.iter().flat_map(|Slot { name, weight, mean, square }| {
            let parts = [("", Some(weight)), (".mean", Some(mean)), (".square", square.as_ref())];
            parts.map(|(part, tensor)| Some((format!("{name}{part}"), tensor?.shallow_clone())))
        });
        parts.flatten().collect()
    }

    pub fn gradients(&self, loss: &Tensor, keep_graph: bool) -> Vec<Tensor> {
        let weights: Vec<&Tensor> = self.slots.iter().map(|slot| &slot.weight).collect();
        Tensor::run_backward(&[loss], &weights, keep_graph, false)
    }

    /// Takes step number `step`, counted from 0, down the gradient of `loss`.
    pub fn descend(&mut self, loss: &Tensor, step: usize, rate: f64) {
        self.follow(self.gradients(loss, false), step, rate);
    }

    pub fn follow(&mut self, gradients: Vec<Tensor>, step: usize, rate: f64) {
        let _guard = tch::no_grad_guard();
        let [warm_mean, warm_square] = self.betas.map(|beta| 1.0 - beta.powf(step as f64 + 1.0));
        for (slot, gradient) in self.slots.iter_mut().zip(gradients) {
            let _ = slot.mean.lerp_(&gradient, 1.0 - self.betas[0]);
            let Some(square) = &mut slot.square else {
                let ahead = gradient.lerp(&slot.mean, self.betas[0]).flatten(1, -1);
                slot.weight *= 1.0 - rate * WEIGHT_DECAY;
                slot.weight -= orthogonalized(&ahead, rate).reshape_as(&slot.weight);
                continue;
            };
            let _ = square.lerp_(&gradient.square(), 1.0 - self.betas[1]);
            let mut divisor = square.sqrt();
            divisor += 1e-8 * warm_square.sqrt();
            divisor *= -warm_mean / (rate * self.adam_share * warm_square.sqrt());
            let _ = slot.weight.addcdiv_(&slot.mean, &divisor);
        }
    }
}

/// `matrix` with its singular values brought near `size`, by five Newton-Schulz steps. They act on
/// the small Gram matrix, so the long side of a kernel enters only twice.
fn orthogonalized(matrix: &Tensor, size: f64) -> Tensor {
    let (rows, columns) = matrix.size2().expect("a matrix");
    if rows > columns {
        return orthogonalized(&matrix.tr(), size).tr();
    }
    let mut gram = matrix.mm(&matrix.tr());
    let norm = gram.trace() + 1e-30;
    gram /= &norm;
    let constant = Tensor::eye(rows, (Kind::Float, matrix.device())) * 3.4445;
    let factor_of = |gram: &Tensor| gram.mm(gram) * 2.0315 - gram * 4.775 + &constant;
    let mut factor = factor_of(&gram);
    let mut product = &factor * (norm.rsqrt() * size);
    for _ in 1..5 {
        gram = factor.mm(&gram).mm(&factor);
        factor = factor_of(&gram);
        product = factor.mm(&product);
    }
    product.mm(matrix)
}
