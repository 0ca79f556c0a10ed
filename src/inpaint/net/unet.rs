//! A periodic U-Net that corrects kriging.
//!
//! Kriging is the best linear fill, so the network learns only what is not Gaussian, such as the
//! shape of a vortex. It sees the kriged plane, its differences and the mask, and is convolutional
//! throughout, so one model serves any mask and any plane size at its pixel spacing.

use anyhow::{Context, Result};
use ndarray::Array4;
use num_complex::Complex64;
use rand::{Rng, SeedableRng};
use rand_chacha::ChaCha8Rng;
use tch::{Kind, Tensor};

use super::device::{array_of, gap_of, in_batches, tensor_from, tensor_of, use_threads};
use super::frame::{Frame, window_of};
use super::layers::{
    Conv, Edge, Kernel, Named, Weights, channels_first, channels_last, gap_mean, unfold_cells,
};
use super::model::{Card, Model};
use super::optimizer::Optimizer;
use super::samples::turned_mean;
use super::ties::{Channels, IMAGES, Ties, Wiring};
use super::train::{Learner, Lesson};
use crate::inpaint::kriging::{PlaneKriging, Spectrum, spectrum_of_intact};
use crate::inpaint::layout::blocks;
use crate::inpaint::recipe::Symmetry;
use crate::inpaint::{Damaged, Mask, Method};

/// Brings differences between neighbouring pixels to the size of the values.
const DIFFERENCE_GAIN: f64 = 3.0;
/// Besides the named masks, training shows this many random ones, for this share of the planes.
const RANDOM_MASKS: usize = 10;
const RANDOM_SHARE: f64 = 0.15;
/// Keeps masks that kriging fills almost exactly from ruling the loss.
const LEAST_BASELINE: f64 = 0.02;
/// Masks in one batch.
const PARTS: usize = 2;
/// The most pixels that the spectrum is measured on.
const SPECTRUM_PIXELS: usize = 1 << 24;

struct Block([Conv; 2]);

impl Block {
    fn apply(&self, x: Tensor) -> Tensor {
        self.0[1].apply(&self.0[0].apply(&x).silu()) + x
    }
}

/// One resolution, with the passages to the next coarser one and back.
struct Level {
    before: Block,
    down: Conv,
    up: Conv,
    after: Block,
}

struct Network {
    weights: Weights,
    wirings: Vec<Wiring>,
    edge: Edge,
    input: Conv,
    levels: Vec<Level>,
    bottom: Block,
    output: Conv,
}

/// Makes convolutions, and notes how the symmetries act on each.
struct Builder {
    weights: Weights,
    wirings: Vec<Wiring>,
    edge: Edge,
}

impl Builder {
    fn conv(&mut self, name: &str, ends: [&Channels; 2], shape: (i64, i64), gain: f32) -> Conv {
        let ([from, to], (side, stride)) = (ends.map(Channels::clone), shape);
        self.wirings.push(Wiring { from, to, side: side as usize });
        let kernel = Kernel { side, stride, edge: self.edge };
        self.weights.conv(name, ends.map(Channels::count), kernel, gain)
    }

    fn block(&mut self, name: &str, channels: &Channels) -> Block {
        let conv = |(i, gain)| self.conv(&format!("{name}{i}"), [channels; 2], (3, 1), gain);
        Block([(0, 1.4), (1, 0.3)].map(conv))
    }
}

impl Network {
    fn new(card: &Card, edge: Edge, seed: u64) -> Self {
        let mut build = Builder { weights: Weights::new(seed), wirings: Vec::new(), edge };
        let flow = Channels::of_flow(card.mean.len());
        let hidden = |level: usize| Channels::hidden(level * card.width, card.mean.len());
        let features = flow.clone().then(flow.differences()).then(Channels::of_flow(1));
        let input = build.conv("input", [&features, &hidden(1)], (4, 2), 1.0);
        let level = |i: usize| {
            let (fine, coarse) = (&hidden(i), &hidden(i + 1));
            Level {
                before: build.block(&format!("level{i}.before"), fine),
                down: build.conv(&format!("level{i}.down"), [fine, coarse], (2, 2), 1.0),
                up: build.conv(&format!("level{i}.up"), [coarse, &fine.in_cells()], (1, 1), 0.5),
                after: build.block(&format!("level{i}.after"), fine),
            }
        };
        let levels = (1..4).map(level).collect();
        let bottom = build.block("bottom", &hidden(4));
        let output = build.conv("output", [&hidden(1), &flow.in_cells()], (3, 1), 0.0);
        let Builder { weights, wirings, .. } = build;
        Self { weights, wirings, edge, input, levels, bottom, output }
    }

    /// `None` if the flow lacks the symmetries, or the channels do not come in whole sets.
    fn ties(&self, card: &Card) -> Option<Ties> {
        let possible = card.symmetry == Symmetry::Rotating && card.width.is_multiple_of(IMAGES);
        possible.then(|| Ties::new(&self.wirings))
    }

    fn descend(&self, x: Tensor, depth: usize) -> Tensor {
        let Some(level) = self.levels.get(depth) else { return self.bottom.apply(x) };
        let x = level.before.apply(x);
        let coarse = self.descend(level.down.apply(&x), depth + 1);
        level.after.apply(x + unfold_cells(&level.up.apply(&coarse)))
    }

    fn correct(&self, kriged: &Tensor, gap: &Tensor) -> Tensor {
        let (count, height, width, _) = kriged.size4().expect("planes");
        let frame = Frame::new((height as usize, width as usize), self.edge);
        let difference =
            |window| (window_of(kriged, &window, self.edge) - kriged) * DIFFERENCE_GAIN;
        let features = [
            kriged.shallow_clone(),
            difference([1..height + 1, 0..width]),
            difference([0..height, 1..width + 1]),
            gap.expand([count, -1, -1, -1], false),
        ];
        let x = self.descend(self.input.apply(&frame.widen(&Tensor::cat(&features, 3))), 0);
        let correction = unfold_cells(&self.output.apply(&x));
        let correction = window_of(&correction, &frame.place(&[0..height, 0..width]), self.edge);
        // Kriging is nearly exact next to known pixels, so little may be changed there.
        let around = channels_first(&window_of(gap, &[-1..height + 1, -1..width + 1], self.edge));
        let depth = channels_last(&around.avg_pool2d(3, 1, 0, false, true, None));
        kriged + correction * (depth.square() * 0.5)
    }
}

pub struct Unet {
    pub card: Card,
    spectrum: Spectrum,
    /// For open planes, and for periodic ones.
    networks: [Network; 2],
    /// The quarter turns to average over. Tied weights give the same fill for all.
    turns: &'static [i64],
}

impl Unet {
    pub fn load(model: &Model) -> Result<Self> {
        let networks =
            [false, true].map(|periodic| Network::new(&model.card, Edge::of(periodic), 0));
        networks.iter().try_for_each(|network| model.tensors.copy_into(&network.weights.named))?;
        let spectrum = spectrum_from(model.tensors.get("spectrum")?, model.card.components());
        let spectrum = spectrum.context("the model's spectrum is damaged")?;
        let (card, network) = (model.card.clone(), &networks[0]);
        let tied = network.ties(&card).is_some_and(|ties| ties.hold_for(&network.weights.named));
        let turns: &[i64] =
            if card.symmetry == Symmetry::Rotating && !tied { &[0, 1, 2, 3] } else { &[0] };
        Ok(Self { card, spectrum, networks, turns })
    }
}

/// From `[k₂, k₁, component, component, (real, imaginary)]`.
fn spectrum_from(tensor: &Tensor, components: i64) -> Option<Spectrum> {
    let [rows, columns, a, b, 2] = tensor.size()[..] else { return None };
    let parts = Vec::<f64>::try_from(tensor.to_kind(Kind::Double).flatten(0, -1)).ok()?;
    let values = parts.chunks(2).map(|parts| Complex64::new(parts[0], parts[1])).collect();
    let values =
        Array4::from_shape_vec([rows, columns, a, b].map(|side| side as usize), values).ok()?;
    (a == components && b == components && rows.min(columns) >= 4).then_some(Spectrum(values))
}

impl Method for Unet {
    fn propose(&self, damaged: &Damaged) -> Result<Array4<f32>> {
        let (Damaged { planes, mask, .. }, periodic) = (*damaged, damaged.domain.is_periodic());
        self.card.check_shape(mask.size(), planes.dim().3, periodic)?;
        let blanked = mask.blank(self.card.scaled(planes).view());
        let kriged = PlaneKriging::fill_once(&self.spectrum, blanked.view(), mask, periodic);
        use_threads(planes.len() >> 16);
        let (network, gap) = (&self.networks[usize::from(periodic)], gap_of(mask));
        let corrected = in_batches(&tensor_of(kriged.view()), |kriged| {
            turned_mean(kriged, self.turns, |x, quarters| {
                network.correct(x, &gap.rot90(quarters, [2, 1]))
            })
        });
        Ok(self.card.unscaled(array_of(&corrected)))
    }
}

struct Exercise {
    mask: Mask,
    gap: Tensor,
    kriging: PlaneKriging,
}

impl Exercise {
    fn krige(&self, planes: &Tensor) -> Tensor {
        tensor_of(self.kriging.fill(self.mask.blank(array_of(planes).view()).view()).view())
    }
}

pub(super) struct Pupil {
    network: Network,
    ties: Option<Ties>,
    optimizer: Optimizer,
    spectrum: Spectrum,
    named: Vec<Exercise>,
    random: Vec<Exercise>,
}

impl Pupil {
    pub fn new(lesson: &Lesson) -> Self {
        let Lesson { card, samples, .. } = *lesson;
        let (size, mut rng) = (card.size, ChaCha8Rng::seed_from_u64(lesson.recipe.seed));
        let count = SPECTRUM_PIXELS.div_ceil(size.0 * size.1).min(2 * samples.len());
        let planes = samples.take((0..count).map(|i| i * samples.len() / count), &mut rng);
        let spectrum = spectrum_of_intact(array_of(&planes).view(), card.periodic);
        let exercise = |mask: Mask| Exercise {
            kriging: PlaneKriging::new(&spectrum, &mask, card.periodic, usize::MAX),
            gap: gap_of(&mask),
            mask,
        };
        let named = lesson.masks.iter().cloned().map(exercise).collect();
        // From 2 pixels to half the plane, in equal ratios.
        let random = (0..RANDOM_MASKS).map(|index| {
            let ratio =
                (size.0.min(size.1) as f64 / 4.0).powf(index as f64 / (RANDOM_MASKS - 1) as f64);
            exercise(blocks(
                size,
                (2.0 * ratio).round() as usize,
                rng.random_range(0.08..0.25),
                &mut rng,
            ))
        });
        let random = random.collect();
        let network = Network::new(card, card.edge(), lesson.recipe.seed);
        let ties = network.ties(card).inspect(|ties| ties.impose(&network.weights.named));
        let optimizer = Optimizer::muon(&network.weights);
        Self { network, ties, optimizer, spectrum, named, random }
    }
}

impl Learner for Pupil {
    /// Weights that learnt without ties go on without them.
    fn take_up(&mut self) {
        self.ties.take_if(|ties| !ties.hold_for(&self.network.weights.named));
    }

    fn step(&mut self, lesson: &Lesson, step: usize, rate: f64, rng: &mut ChaCha8Rng) -> f64 {
        let count = lesson.batch / PARTS;
        let mut parts: [Vec<Tensor>; 4] = Default::default();
        for part in 0..PARTS {
            let random = rng.random_bool(RANDOM_SHARE);
            let exercise = match random {
                true => &self.random[rng.random_range(0..RANDOM_MASKS)],
                false => &self.named[(step * PARTS + part) % self.named.len()],
            };
            let truth = lesson.samples.draw(count, rng);
            let (kriged, gap) =
                (exercise.krige(&truth), exercise.gap.expand([count as i64, -1, -1, -1], false));
            // Every mask counts alike, by the share of kriging's error that is left.
            let baseline = gap_mean(&(&kriged - &truth).square(), &exercise.gap) + LEAST_BASELINE;
            let weight = &gap / (baseline * exercise.gap.mean(Kind::Float));
            let moves = random && lesson.card.periodic;
            let shift =
                [1, 2].map(|axis| i64::from(moves) * rng.random_range(0..truth.size()[axis]));
            for (all, tensor) in parts.iter_mut().zip([truth, kriged, gap, weight]) {
                all.push(tensor.roll(shift, [1, 2]));
            }
        }
        let [truth, kriged, gap, weight] = parts.map(|part| Tensor::cat(&part, 0));
        let wrong = (self.network.correct(&kriged, &gap) - truth).square();
        let mut slopes = self.optimizer.gradients(&(&wrong * weight).mean(Kind::Float), false);
        self.ties.iter().for_each(|ties| ties.average(&mut slopes));
        self.optimizer.follow(slopes, step, rate);
        gap_mean(&wrong.detach(), &gap).double_value(&[])
    }

    /// The geometric mean over the named masks.
    fn validate(&self, planes: &Tensor) -> f64 {
        let error = |exercise: &Exercise| {
            let filled =
                in_batches(&exercise.krige(planes), |x| self.network.correct(x, &exercise.gap));
            gap_mean(&(filled - planes).square(), &exercise.gap).double_value(&[]).ln()
        };
        (self.named.iter().map(error).sum::<f64>() / self.named.len() as f64).exp()
    }

    fn weights(&self) -> Named {
        self.network.weights.shared()
    }

    fn constants(&self) -> Named {
        let parts: Vec<f32> =
            self.spectrum.0.iter().flat_map(|s| [s.re as f32, s.im as f32]).collect();
        let shape: Vec<i64> =
            self.spectrum.0.shape().iter().map(|&side| side as i64).chain([2]).collect();
        vec![("spectrum".into(), tensor_from(&parts, &shape))]
    }

    fn state(&self) -> Named {
        self.optimizer.state()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::inpaint::net::device::noise;
    use crate::inpaint::net::samples::turned;
    use crate::inpaint::recipe::Architecture;

    #[test]
    fn a_tied_network_commutes_with_the_symmetries() {
        let mut rng = ChaCha8Rng::seed_from_u64(0);
        for components in 1..=4 {
            let card = Card {
                method: Architecture::Unet,
                width: 8,
                size: (32, 32),
                periodic: true,
                symmetry: Symmetry::Rotating,
                vorticity: false,
                mean: vec![0.0; components],
                scale: 1.0,
                masks: Vec::new(),
            };
            let network = Network::new(&card, Edge::Periodic, 0);
            let (weights, ties) = (&network.weights.named, network.ties(&card).unwrap());
            for (_, weight) in weights {
                weight.detach().copy_(&noise(&weight.size(), 0.07, &mut rng));
            }
            let planes = noise(&[1, 32, 32, components as i64], 1.0, &mut rng);
            let gap = gap_of(&blocks((32, 32), 9, 0.3, &mut rng));
            let commutes = |(quarters, mirrored)| {
                let there = turned(&planes, quarters, mirrored);
                let expected = turned(&network.correct(&planes, &gap), quarters, mirrored);
                let found = network.correct(&there, &gap.rot90(quarters, [2, 1]));
                found.allclose(&expected, 1e-3, 1e-3, false)
            };
            assert!(!ties.hold_for(weights) && !commutes((1, false)));
            ties.impose(weights);
            assert!(ties.hold_for(weights) && [(1, false), (2, true)].into_iter().all(commutes));
            assert!(!network.correct(&planes, &gap).allclose(&planes, 0.01, 0.01, false));
        }
    }
}
