//! Our deep image prior: a small decoder, fitted to the known pixels alone.
//!
//! The planes of a volume are the output channels of one decoder, so they share its features, as
//! columnar vortices do. The divergence in the gap is penalised, which carries the flux through the
//! gap's edge into its middle.

use anyhow::Result;
use ndarray::Array4;
use rand::SeedableRng;
use rand_chacha::ChaCha8Rng;
use tch::{Kind, Tensor};

use super::device::{array_of, gap_of, noise, tensor_of, use_threads};
use super::layers::{Conv, Edge, Kernel, Weights, interpolation, leaky, standardize};
use super::optimizer::Optimizer;
use crate::inpaint::{Damaged, Method};

const FEATURES: i64 = 32;
const ITERATIONS: usize = 300;
const RATE: f64 = 0.01;
/// Noise added to the latent code at each iteration, against its unit size.
const JITTER: f32 = 0.1;
/// Weight of the squared divergence, in central differences, against the squared misfit.
const DIVERGENCE_WEIGHT: f64 = 3.0;
/// The answer is a running mean of the outputs, over about this many iterations.
const MEMORY: f64 = 20.0;
/// Output values that make another thread worth its synchronisation.
const VALUES_PER_THREAD: usize = 1 << 20;

pub struct Dip {
    pub iterations: Option<usize>,
}

struct Level {
    conv: Conv,
    /// Interpolation to the next level, along x₂ and along x₁.
    refine: [Tensor; 2],
}

struct Decoder {
    code: Tensor,
    levels: Vec<Level>,
    output: Conv,
}

impl Decoder {
    fn new(weights: &mut Weights, size: [usize; 2], channels: i64, edge: Edge) -> Self {
        let depth = (size[0].min(size[1]) / 4).max(2).ilog2();
        let size_at = |level: u32| size.map(|side| side.div_ceil(1 << level));
        let [height, width] = size_at(depth).map(|side| side as i64);
        let code = weights.random("code".into(), &[1, height, width, FEATURES], 1.0);
        let kernel = |side| Kernel { side, stride: 1, edge };
        let levels = (0..depth).rev().map(|level| Level {
            conv: weights.conv(&format!("level{level}"), [FEATURES; 2], kernel(3), 0.6),
            refine: [0, 1].map(|i| interpolation(size_at(level + 1)[i], size_at(level)[i], edge)),
        });
        let levels = levels.collect();
        Self { code, levels, output: weights.conv("output", [FEATURES, channels], kernel(1), 0.06) }
    }

    fn draw(&self, rng: &mut ChaCha8Rng) -> Tensor {
        let code = &self.code + noise(&self.code.size(), JITTER, rng);
        self.output.apply(&self.levels.iter().fold(code, |x, Level { conv, refine }| {
            let x = refine[1].matmul(&leaky(&standardize(&conv.apply(&x))));
            refine[0].matmul(&x.flatten(2, 3)).unflatten(2, [-1, FEATURES])
        }))
    }
}

/// Twice the divergence per x₁ spacing of `v`, which is `[1, x₂, x₁, (component, x₃)]`.
fn divergence(v: &Tensor) -> Tensor {
    let components = v.chunk(3, 3);
    let sides = components[0].size();
    let slope = |component: usize, axis: i64| {
        let v = &components[component];
        (v.roll(-1, axis) - v.roll(1, axis)) * (sides[axis as usize] as f64 / sides[2] as f64)
    };
    slope(0, 2) + slope(1, 1) + slope(2, 3)
}

impl Method for Dip {
    fn propose(&self, damaged: &Damaged) -> Result<Array4<f32>> {
        use_threads(damaged.planes.len() / VALUES_PER_THREAD);
        let (count, height, width, components) = damaged.planes.dim();
        let target = tensor_of(damaged.planes).permute([1, 2, 3, 0]).flatten(2, 3).unsqueeze(0);
        let gap = gap_of(damaged.mask);
        let known = 1.0_f64 - &gap;
        let scale = (target.square().mean(Kind::Double) / known.mean(Kind::Double)).sqrt();
        let scale = scale.double_value(&[]).max(1e-30);
        let target = target / scale;

        let mut weights = Weights::new(damaged.seed);
        let channels = (count * components) as i64;
        let edge = if damaged.domain.is_periodic() { Edge::Periodic } else { Edge::Reflecting };
        let decoder = Decoder::new(&mut weights, [height, width], channels, edge);
        let mut optimizer = Optimizer::adam(&weights, [0.9, 0.999]);
        let mut rng = ChaCha8Rng::seed_from_u64(!damaged.seed);
        let mut answer = target.zeros_like();
        for step in 0..self.iterations.unwrap_or(ITERATIONS) {
            let v = decoder.draw(&mut rng);
            let misfit = ((&v - &target).square() * &known).mean(Kind::Float);
            let sources = (divergence(&v).square() * &gap).mean(Kind::Float);
            optimizer.descend(&(misfit + sources * DIVERGENCE_WEIGHT), step, RATE);
            let _ = answer.lerp_(&v.detach(), 1.0 / MEMORY.min(step as f64 + 1.0));
        }
        let answer = (answer * scale).squeeze_dim(0).unflatten(2, [components as i64, -1]);
        Ok(array_of(&answer.permute([3, 0, 1, 2])))
    }
}
