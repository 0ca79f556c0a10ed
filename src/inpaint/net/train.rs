//! The training loop: budget, validation, the best model, and resumption.

use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Instant;

use anyhow::{Context, Result, ensure};
use rand::SeedableRng;
use rand_chacha::ChaCha8Rng;
use serde::{Deserialize, Serialize};
use tch::{Kind, Tensor};

use super::device::{device, keep_freed_memory, use_threads};
use super::layers::Named;
use super::model::{self, Card, Model};
use super::samples::{Samples, likely_symmetry};
use super::{ce1, ce2, unet};
use crate::inpaint::Mask;
use crate::inpaint::data::Data;
use crate::inpaint::recipe::{Architecture, Recipe, Symmetry};

/// The latest planes, this share of all, are kept for validation.
const HELD_BACK: f64 = 0.05;
/// Pixels in all that are validated on: 128 planes of 64².
const VALIDATION_PIXELS: usize = 128 * 64 * 64;
/// Validations in a training; a long one has more, so that a crash loses little.
const VALIDATIONS: f64 = 12.0;
const MAX_SECONDS_UNSAVED: f64 = 300.0;
const WARM_UP_STEPS: f64 = 30.0;
/// The rate falls to zero over this last share of the budget.
const COOLING: f64 = 0.7;

/// What a network gets to start with.
pub(super) struct Lesson<'a> {
    pub recipe: &'a Recipe,
    pub card: &'a Card,
    pub masks: Vec<Mask>,
    pub samples: &'a Samples,
    pub batch: usize,
}

pub(super) trait Learner {
    /// Called before the first step, when any earlier weights are in place.
    fn take_up(&mut self) {}
    /// Takes one step, and returns the mean square error or, for a GAN, the generator's loss.
    fn step(&mut self, lesson: &Lesson, step: usize, rate: f64, rng: &mut ChaCha8Rng) -> f64;
    /// The mean square error in the gap of `planes`.
    fn validate(&self, planes: &Tensor) -> f64;
    /// The weights that filling needs.
    fn weights(&self) -> Named;
    /// What else a model file holds.
    fn constants(&self) -> Named;
    /// Every tensor that a step changes.
    fn state(&self) -> Named;
}

#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct Progress {
    pub steps: usize,
    pub seconds: f64,
    /// The share of the budget that is spent.
    pub spent: f64,
    /// A running mean of the training loss.
    pub loss: f64,
    /// The latest gap error on the validation planes, and the lowest, whose model is on disk.
    pub validation: Option<f64>,
    pub best: Option<f64>,
}

pub enum Event<'a> {
    Start { card: &'a Card, parameters: usize, planes: [usize; 2], resumed_at: Option<usize> },
    Step(&'a Progress),
    Validation(&'a Progress),
}

#[derive(Serialize, Deserialize)]
struct Interrupted {
    /// Of the data and of every setting but the budget.
    fingerprint: u64,
    progress: Progress,
}

pub struct Training<'a> {
    pub recipe: &'a Recipe,
    pub data: &'a Data,
    pub vorticity: bool,
    /// Without it, the latest planes of `data` are held back.
    pub validation: Option<&'a Data>,
    /// A model whose weights and scaling to start from.
    pub start: Option<&'a Model>,
    pub out: &'a Path,
}

/// Where an unfinished training of the model `out` is kept.
pub fn state_path(out: &Path) -> PathBuf {
    out.with_added_extension("resume")
}

impl Training<'_> {
    /// The width, the batch and the rate.
    fn settings(&self) -> (usize, usize, f64) {
        let (width, batch, rate) = match self.recipe.method {
            Architecture::Ce1 => (32, 32, 0.01),
            Architecture::Ce2 => (8, 16, 0.02),
            Architecture::Unet => (24, 16, 0.02),
        };
        let (width, batch) = if device().is_cuda() { (64, 128) } else { (width, batch) };
        let Recipe { width: own_width, batch: own_batch, rate: own_rate, .. } = *self.recipe;
        (own_width.unwrap_or(width), own_batch.unwrap_or(batch), own_rate.unwrap_or(rate))
    }

    fn card(&self) -> Result<Card> {
        let (Data { planes, domain, .. }, recipe) = (self.data, self.recipe);
        let (_, height, width, components) = planes.dim();
        let (size, periodic) = ((height, width), domain.is_periodic());
        let masks = recipe.masks.iter().map(ToString::to_string).collect();
        if let Some(Model { card, .. }) = self.start {
            ensure!(
                (card.size, card.mean.len(), card.periodic) == (size, components, periodic),
                "the model of --from learnt from planes of another shape or domain"
            );
            ensure!(recipe.width.is_none_or(|w| w == card.width), "--from fixes the width");
            ensure!(
                recipe.symmetry.is_none_or(|s| s == card.symmetry),
                "--from fixes the symmetry"
            );
            return Ok(Card { masks, ..card.clone() });
        }
        let symmetry = recipe.symmetry.unwrap_or_else(|| likely_symmetry(planes.view(), *domain));
        ensure!(periodic || symmetry == Symmetry::None, "--symmetry needs periodic planes");
        ensure!(height == width || symmetry != Symmetry::Rotating, "turns need square planes");
        let intact = Mask::from_fn(size, |_| false);
        let mut mean = intact.known_mean(planes.view()).to_vec();
        if symmetry == Symmetry::Rotating && components > 1 {
            mean.iter_mut().take(3).for_each(|mean| *mean = 0.0);
        }
        let scale = intact.known_size(planes.view(), &mean) as f32;
        ensure!(scale.is_normal(), "the training data is constant");
        let (method, width, vorticity) = (recipe.method, self.settings().0, self.vorticity);
        Ok(Card { method, width, size, periodic, symmetry, vorticity, mean, scale, masks })
    }

    /// The planes to train on and to validate on. Planes of one time stay on one side.
    fn split(&self, card: &Card) -> Result<[Samples; 2]> {
        let Data { planes, times, .. } = self.data;
        if let Some(Data { planes: other, .. }) = self.validation {
            ensure!(
                other.shape()[1..] == planes.shape()[1..],
                "--validation has planes of another shape"
            );
            return Ok([planes, other]
                .map(|all| Samples::of(card, all.view(), &Vec::from_iter(0..all.dim().0))));
        }
        ensure!(times.len() >= 2, "training needs two planes or more, or --validation");
        let mut order: Vec<usize> = (0..times.len()).collect();
        order.sort_by(|&a, &b| times[a].total_cmp(&times[b]));
        let cut = ((1.0 - HELD_BACK) * times.len() as f64) as usize;
        let earlier = order.partition_point(|&index| times[index] < times[order[cut]]);
        let (first, last) = order.split_at(if earlier > cut / 2 { earlier } else { cut });
        Ok([first, last].map(|indices| Samples::of(card, planes.view(), indices)))
    }

    fn fingerprint(&self, lesson: &Lesson) -> u64 {
        let recipe = Recipe { time: None, steps: None, ..self.recipe.clone() };
        let mut hash = xxhash_rust::xxh3::Xxh3::new();
        hash.update(format!("{recipe:?} {:?}", lesson.card).as_bytes());
        for data in [Some(self.data), self.validation].into_iter().flatten() {
            let planes = data.planes.as_standard_layout();
            hash.update(bytemuck::cast_slice(planes.as_slice().expect("standard layout")));
        }
        hash.digest()
    }

    fn resume(&self, learner: &dyn Learner, fingerprint: u64) -> Result<Option<Progress>> {
        let path = state_path(self.out);
        let resumed = || {
            let (saved, tensors) = model::read::<Interrupted>(&path, "training")?;
            ensure!(saved.fingerprint == fingerprint, "it is of other data or other settings");
            tensors.copy_into(&learner.state()).map(|()| saved.progress)
        };
        let resumed = path.exists().then(resumed).transpose();
        resumed
            .with_context(|| format!("cannot resume {}; remove it to start anew", path.display()))
    }

    /// Trains until the budget is spent, or until `stop` is set and the state is saved.
    pub fn run(&self, stop: &AtomicBool, mut report: impl FnMut(Event)) -> Result<Progress> {
        let recipe = self.recipe;
        use_threads(usize::MAX);
        keep_freed_memory();
        let (card, (_, batch, rate)) = (self.card()?, self.settings());
        let masks = recipe.masks.iter().map(|layout| layout.mask(card.size, recipe.seed));
        let masks = masks.collect::<Result<_>>()?;
        let [samples, held] = self.split(&card)?;
        let lesson = Lesson { recipe, card: &card, masks, samples: &samples, batch };
        let mut learner: Box<dyn Learner> = match recipe.method {
            Architecture::Ce1 => Box::new(ce1::Pupil::new(&lesson)?),
            Architecture::Ce2 => Box::new(ce2::Pupil::new(&lesson)),
            Architecture::Unet => Box::new(unet::Pupil::new(&lesson)),
        };
        if let Some(start) = self.start {
            start.tensors.copy_into(&learner.weights())?;
        }
        let fingerprint = self.fingerprint(&lesson);
        let resumed = self.resume(&*learner, fingerprint)?;
        learner.take_up();
        let parameters = learner.weights().iter().map(|(_, weight)| weight.numel()).sum();
        let (planes, resumed_at) = ([samples.len(), held.len()], resumed.map(|p| p.steps));
        report(Event::Start { card: &card, parameters, planes, resumed_at });

        let count = VALIDATION_PIXELS.div_ceil(card.size.0 * card.size.1).min(2 * held.len());
        let mut rng = ChaCha8Rng::seed_from_u64(0);
        let held = held.take((0..count).map(|index| index * held.len() / count), &mut rng);
        let offset = Tensor::from_slice(&card.mean).to_device(device()) / f64::from(card.scale);
        let power = (&held + offset).square().mean(Kind::Double).double_value(&[]);

        let mut now = resumed.unwrap_or_default();
        let (mut saved, earlier, clock) = (now, now.seconds, Instant::now());
        loop {
            now.spent = recipe.spent(now.steps, now.seconds);
            if now.spent < 1.0 {
                // Each step has its own random numbers, so a resumed training repeats none.
                let mut rng = ChaCha8Rng::seed_from_u64(recipe.seed);
                rng.set_stream(now.steps as u64 + 1);
                let warmth = ((now.steps + 1) as f64 / WARM_UP_STEPS).min(1.0);
                let rate = rate * warmth.min((1.0 - now.spent) / COOLING);
                let loss = learner.step(&lesson, now.steps, rate, &mut rng);
                ensure!(loss.is_finite(), "training diverged at step {}; lower --rate", now.steps);
                now.steps += 1;
                now.loss += (loss - now.loss) / now.steps.min(50) as f64;
                now.seconds = earlier + clock.elapsed().as_secs_f64();
                now.spent = recipe.spent(now.steps, now.seconds);
                report(Event::Step(&now));
            }
            let (finished, stopped) = (now.spent >= 1.0, stop.load(Ordering::Relaxed));
            let due = (now.spent * VALIDATIONS).floor() > (saved.spent * VALIDATIONS).floor()
                || now.seconds > saved.seconds + MAX_SECONDS_UNSAVED;
            if !(finished || stopped || due) {
                continue;
            }
            let error = learner.validate(&held) / power;
            ensure!(error.is_finite(), "training diverged at step {}; lower --rate", now.steps);
            now.validation = Some(error);
            if now.best.is_none_or(|best| error < best) || !self.out.exists() {
                now.best = Some(error);
                let halved = |(name, weight): (String, Tensor)| (name, weight.to_kind(Kind::Half));
                let tensors = learner.weights().into_iter().map(halved).chain(learner.constants());
                model::write(self.out, "model", &card, &tensors.collect())?;
            }
            report(Event::Validation(&now));
            if finished {
                std::fs::remove_file(state_path(self.out)).ok();
                return Ok(now);
            }
            let state = Interrupted { fingerprint, progress: now };
            model::write(&state_path(self.out), "training", &state, &learner.state())?;
            if stopped {
                return Ok(now);
            }
            saved = now;
        }
    }
}
