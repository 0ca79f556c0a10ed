//! Adam (Kingma and Ba, "Adam: a method for stochastic optimization").
//!
//! tch's optimizers hide their state, which a resumed training needs.

use tch::Tensor;

use super::layers::Weights;

struct Slot {
    weight: Tensor,
    mean: Tensor,
    square: Tensor,
}

pub struct Optimizer {
    slots: Vec<Slot>,
    betas: [f64; 2],
}

impl Optimizer {
    pub fn adam(weights: &Weights, betas: [f64; 2]) -> Self {
        let slot = |(_, weight): &(String, Tensor)| Slot {
            weight: weight.shallow_clone(),
            mean: weight.zeros_like(),
            square: weight.zeros_like(),
        };
        Self { slots: weights.named.iter().map(slot).collect(), betas }
    }

    /// Takes step number `step`, counted from 0, down the gradient of `loss`.
    pub fn descend(&mut self, loss: &Tensor, step: usize, rate: f64) {
        let weights: Vec<&Tensor> = self.slots.iter().map(|slot| &slot.weight).collect();
        let gradients = Tensor::run_backward(&[loss], &weights, false, false);
        let _guard = tch::no_grad_guard();
        let [warm_mean, warm_square] = self.betas.map(|beta| 1.0 - beta.powf(step as f64 + 1.0));
        for (slot, gradient) in self.slots.iter_mut().zip(gradients) {
            let _ = slot.mean.lerp_(&gradient, 1.0 - self.betas[0]);
            let _ = slot.square.lerp_(&gradient.square(), 1.0 - self.betas[1]);
            let mut divisor = slot.square.sqrt();
            divisor += 1e-8 * warm_square.sqrt();
            divisor *= -warm_mean / (rate * warm_square.sqrt());
            let _ = slot.weight.addcdiv_(&slot.mean, &divisor);
        }
    }
}
