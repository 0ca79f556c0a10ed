//! Our deep image prior: a small decoder, fitted to the known pixels alone.
//!
//! The planes of a volume are the output channels of one decoder, so they share its features, as
//! columnar vortices do. The divergence in the gap is penalised, which carries the flux through the
//! gap's edge into its middle.
//!
//! A single plane constrains a decoder too little. There it supplies only what kriging would miss:
//! the fill is K(v) + α (d − K(d)), for the decoder's plane d and kriging K. A first fit, without
//! the known pixels next to the gap, finds the α and the length of fit that best predict them.

use anyhow::Result;
use ndarray::{Array4, ArrayView4};
use rand::SeedableRng;
use rand_chacha::ChaCha8Rng;
use tch::{Kind, Tensor};

use super::device::{array_of, gap_of, keep_freed_memory, noise, tensor_of, use_threads};
use super::layers::{Conv, Edge, Kernel, Weights, interpolation, leaky, standardize};
use super::optimizer::Optimizer;
use crate::inpaint::band::widened;
use crate::inpaint::kriging::{PlaneKriging, spectrum_across};
use crate::inpaint::method::near_gap;
use crate::inpaint::{Damaged, Domain, Mask, Method};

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
const VALUES_PER_THREAD: usize = 1 << 17;
/// The depth of the rim of known pixels that is held back, and how often it is consulted.
const RIM: usize = 3;
const CONSULTATIONS: usize = 4;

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
            let x = refine[1].matmul(&leaky(&standardize(&conv.apply(&x), None)));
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

/// One decoder on its way to all the damaged planes.
struct Fit {
    decoder: Decoder,
    optimizer: Optimizer,
    rng: ChaCha8Rng,
    target: Tensor,
    scale: f64,
    components: i64,
    gap: Tensor,
    solenoidal: bool,
    steps: usize,
    answer: Tensor,
}

impl Fit {
    fn new(Damaged { planes, mask, domain, seed }: &Damaged) -> Self {
        use_threads(planes.len() / VALUES_PER_THREAD);
        keep_freed_memory();
        let (count, height, width, components) = planes.dim();
        let scale = mask.known_size(*planes, &vec![0.0; components]).max(1e-30);
        let target =
            tensor_of(*planes).permute([1, 2, 3, 0]).flatten(2, 3).unsqueeze(0).contiguous()
                / scale;
        let (mut weights, edge) = (Weights::new(*seed), Edge::of(domain.is_periodic()));
        let decoder =
            Decoder::new(&mut weights, [height, width], (count * components) as i64, edge);
        Self {
            decoder,
            optimizer: Optimizer::adam(&weights, [0.9, 0.999]),
            rng: ChaCha8Rng::seed_from_u64(!seed),
            answer: target.zeros_like(),
            target,
            scale,
            components: components as i64,
            gap: gap_of(mask),
            solenoidal: *domain == Domain::Volume,
            steps: 0,
        }
    }

    /// The decoder's planes after so many steps in all.
    fn until(&mut self, steps: usize) -> Array4<f32> {
        let known = 1.0_f64 - &self.gap;
        for step in std::mem::replace(&mut self.steps, steps)..steps {
            let v = self.decoder.draw(&mut self.rng);
            let mut loss = (&v * &known).mse_loss(&self.target, tch::Reduction::Mean);
            if self.solenoidal {
                loss += (divergence(&v).square() * &self.gap).mean(Kind::Float) * DIVERGENCE_WEIGHT;
            }
            self.optimizer.descend(&loss, step, RATE);
            let _ = self.answer.lerp_(&v.detach(), 1.0 / MEMORY.min(step as f64 + 1.0));
        }
        let answer = (&self.answer * self.scale).squeeze_dim(0).unflatten(2, [self.components, -1]);
        array_of(&answer.permute([3, 0, 1, 2]))
    }
}

fn fill_plane(damaged: &Damaged, iterations: usize) -> Array4<f32> {
    let (Damaged { mask, .. }, periodic) = (*damaged, damaged.domain.is_periodic());
    let mean = mask.known_mean(damaged.planes);
    let plane = mask.blank((&damaged.planes - &mean).view());
    let spectrum = spectrum_across(plane.view(), mask, periodic);
    let kriging_of = |mask: &Mask| {
        let (kriging, mask) =
            (PlaneKriging::new(&spectrum, mask, periodic, CONSULTATIONS), mask.clone());
        move |plane: ArrayView4<f32>| kriging.fill(mask.blank(plane).view())
    };
    let fit_of = |mask: &Mask| {
        Fit::new(&Damaged { planes: mask.blank(plane.view()).view(), mask, ..*damaged })
    };

    let wider = widened(mask, periodic, RIM);
    let (mut best_gain, mut best) = (0.0, None);
    if wider != *mask {
        let (krige, mut fit) = (kriging_of(&wider), fit_of(&wider));
        let missed = mask.blank((&plane - &krige(plane.view())).view());
        for steps in (1..=CONSULTATIONS).map(|part| (part * iterations).div_ceil(CONSULTATIONS)) {
            let drawn = fit.until(steps);
            let offered = mask.blank((&drawn - &krige(drawn.view())).view());
            let (overlap, size) = ((&offered * &missed).sum(), offered.pow2().sum());
            let share = (overlap / size).clamp(0.0, 1.0);
            let gain = share * (2.0 * overlap - share * size);
            if gain > best_gain {
                (best_gain, best) = (gain, Some((steps, share)));
            }
        }
    }
    let trend =
        best.map_or(Array4::zeros(plane.dim()), |(steps, share)| fit_of(mask).until(steps) * share);
    kriging_of(mask)((&plane - &trend).view()) + trend + &mean
}

impl Method for Dip {
    fn propose(&self, damaged: &Damaged) -> Result<Array4<f32>> {
        let iterations = self.iterations.unwrap_or(ITERATIONS);
        if damaged.domain == Domain::Volume {
            return Ok(Fit::new(damaged).until(iterations));
        }
        let mut filled = damaged.planes.to_owned();
        for mut plane in filled.axis_chunks_iter_mut(ndarray::Axis(0), 1) {
            let one = Damaged {
                planes: plane.view(),
                mask: damaged.mask,
                domain: damaged.domain,
                seed: damaged.seed,
            };
            let done = near_gap(&one, |near| fill_plane(near, iterations));
            plane.assign(&done);
        }
        Ok(filled)
    }

    fn batch(&self, domain: Domain) -> usize {
        if domain == Domain::Volume { usize::MAX } else { 1 }
    }
}
