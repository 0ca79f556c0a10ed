//! The deep image prior as published by Henry de Frahan and Grout, "Data recovery in computational
//! fluid dynamics through deep image priors": an hourglass of 2.16 million weights, fitted anew to
//! each plane. Values are scaled by the range of the known pixels, not of the truth.

use anyhow::{Result, ensure};
use ndarray::{Array4, Axis};
use rand::SeedableRng;
use rand_chacha::ChaCha8Rng;
use tch::{Kind, Tensor};

use super::device::{array_of, gap_of, keep_freed_memory, noise, tensor_of, use_threads};
use super::layers::{
    Conv, Edge, Kernel, Weights, channels_first, channels_last, leaky, standardize,
};
use super::optimizer::Optimizer;
use crate::inpaint::{Damaged, Domain, Method};

const LEVELS: usize = 5;
const FILTERS: i64 = 128;
const ITERATIONS: usize = 2000;
const RATE: f64 = 0.01;
const JITTER: f32 = 0.03;
/// PyTorch's default initialisation: 1/√3.
const GAIN: f32 = 0.577;

pub struct PublishedDip {
    pub iterations: Option<usize>,
}

/// Batch normalisation's gain and bias.
struct Norm([Tensor; 2]);

impl Norm {
    fn new(weights: &mut Weights) -> Self {
        Self([1.0, 0.0].map(|value| weights.constant("norm".into(), FILTERS, value)))
    }

    fn apply(&self, x: &Tensor) -> Tensor {
        standardize(x, Some(&self.0))
    }
}

struct Level {
    down: [(Conv, Norm); 2],
    between: Norm,
    up: [(Conv, Norm); 2],
}

fn through(layers: &[(Conv, Norm); 2], x: Tensor) -> Tensor {
    layers.iter().fold(x, |x, (conv, norm)| leaky(&norm.apply(&conv.apply(&x))))
}

fn hourglass(levels: &[Level], x: Tensor) -> Tensor {
    let Some((level, deeper)) = levels.split_first() else { return x };
    let size = [x.size()[1], x.size()[2]];
    let coarse = hourglass(deeper, through(&level.down, x));
    let fine = channels_last(&channels_first(&coarse).upsample_nearest2d(size, None, None));
    through(&level.up, level.between.apply(&fine))
}

fn network(weights: &mut Weights, components: i64, edge: Edge) -> (Vec<Level>, Conv) {
    let layer = |weights: &mut Weights, from, side, stride| {
        (
            weights.conv("conv", [from, FILTERS], Kernel { side, stride, edge }, GAIN),
            Norm::new(weights),
        )
    };
    let level = |depth| Level {
        down: [
            layer(weights, if depth == 0 { 2 } else { FILTERS }, 3, 2),
            layer(weights, FILTERS, 3, 1),
        ],
        between: Norm::new(weights),
        up: [layer(weights, FILTERS, 3, 1), layer(weights, FILTERS, 1, 1)],
    };
    let levels = (0..LEVELS).map(level).collect();
    (
        levels,
        weights.conv("output", [FILTERS, components], Kernel { side: 1, stride: 1, edge }, GAIN),
    )
}

impl Method for PublishedDip {
    fn propose(&self, damaged: &Damaged) -> Result<Array4<f32>> {
        let (_, height, width, components) = damaged.planes.dim();
        ensure!(
            height.min(width) > 1 << LEVELS,
            "the published dip needs planes wider than 32 pixels"
        );
        use_threads(usize::MAX);
        keep_freed_memory();
        let coordinates = Array4::from_shape_fn((1, height, width, 2), |(_, x2, x1, axis)| {
            [x1 as f32 / (width - 1) as f32, x2 as f32 / (height - 1) as f32][axis]
        });
        let (coordinates, gap) = (tensor_of(coordinates.view()), gap_of(damaged.mask));
        let (known, hidden) = (1.0_f64 - &gap, gap.to_kind(Kind::Bool));
        let fit = |plane: ndarray::ArrayView4<f32>| {
            let target = tensor_of(plane);
            let low = target.masked_fill(&hidden, f64::INFINITY).amin([1, 2], true);
            let range = (target.masked_fill(&hidden, f64::NEG_INFINITY).amax([1, 2], true) - &low)
                .clamp_min(1e-30);
            let target = ((target - &low) / &range).masked_fill(&hidden, 0.0);
            let mut weights = Weights::new(damaged.seed);
            let (levels, output) =
                network(&mut weights, components as i64, Edge::of(damaged.domain.is_periodic()));
            let draw = |input| output.apply(&hourglass(&levels, input)).sigmoid();
            let mut optimizer = Optimizer::adam(&weights, [0.9, 0.999]);
            let mut rng = ChaCha8Rng::seed_from_u64(!damaged.seed);
            for step in 0..self.iterations.unwrap_or(ITERATIONS) {
                let drawn = draw(&coordinates + noise(&coordinates.size(), JITTER, &mut rng));
                optimizer.descend(
                    &((drawn - &target).square() * &known).mean(Kind::Float),
                    step,
                    RATE,
                );
            }
            tch::no_grad(|| draw(coordinates.shallow_clone()) * range + low)
        };
        let fitted: Vec<Tensor> = damaged.planes.axis_chunks_iter(Axis(0), 1).map(fit).collect();
        Ok(array_of(&Tensor::cat(&fitted, 0)))
    }

    fn batch(&self, _: Domain) -> usize {
        1
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_has_the_published_number_of_weights() {
        let mut weights = Weights::new(0);
        network(&mut weights, 3, Edge::Periodic);
        let count: usize = weights.named.iter().map(|(_, weight)| weight.numel()).sum();
        assert_eq!((count as f64 / 1e4).round(), 216.0);
    }
}
