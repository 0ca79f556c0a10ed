//! The context encoder CE2 of Buzzicotti et al., "Reconstruction of turbulent data with deep
//! generative models for semantic inpainting from TURB-Rot database", Appendix B.
//!
//! A GAN learns to draw whole planes G(z). A gap is filled by searching for the z whose plane
//! matches the known pixels (Eq. 12), for many planes at once.
//!
//! A GAN needs millions of planes to cover the flow, which a CPU cannot give it. So by default the
//! generator is also anchored: from a real plane's whitened principal components, it must draw that
//! plane. An adversarial weight of 1 leaves the paper's plain GAN.

use anyhow::Result;
use ndarray::Array4;
use rand::SeedableRng;
use rand_chacha::ChaCha8Rng;
use tch::{Kind, Tensor};

use super::adversarial::{BETAS, Discriminator, play, unreal};
use super::device::{array_of, gap_of, noise, tensor_of, use_threads};
use super::frame::{CELL, Expander, window_of};
use super::layers::{Named, Weights, channels_first, channels_last, gap_mean, leaky};
use super::model::{Card, Model};
use super::optimizer::Optimizer;
use super::samples::turned_mean;
use super::train::{Learner, Lesson};
use crate::inpaint::recipe::Symmetry;
use crate::inpaint::{Damaged, Domain, Method};

const LATENT: i64 = 100;
const ITERATIONS: usize = 100;
const SEARCH_RATE: f64 = 0.1;
/// Weights of the discriminator's verdict and of |z|² / 100, against the mean square misfit.
const ADVERSARIAL_WEIGHT: f64 = 0.002;
const PRIOR_WEIGHT: f64 = 0.1;
/// The weight of a known pixel far from the gap. At the gap's edge it is greater by 1.
const FAR_WEIGHT: f64 = 0.3;
/// Pixels over which that weight falls.
const REACH: i64 = 4;
/// The discriminator's share of the generator's loss in training; the anchor has the rest.
const TRAINING_WEIGHT: f64 = 0.003;
/// Adam's rate against Muon's: the paper's 2e-4 at our default.
const ADAM_SHARE: f64 = 0.01;
/// Pixels of the planes whose principal components are found.
const ANCHOR_PIXELS: usize = 1 << 23;
/// One search ends at one likely plane; the mean of several is nearer the truth.
const SEARCHES: i64 = 4;
/// Planes and iterations of the short search that validates a generator.
const VALIDATION: (i64, usize) = (16, 30);

pub struct Ce2 {
    card: Card,
    weights: Weights,
    dense: Tensor,
    cells: [i64; 2],
    expander: Expander,
    discriminator: Discriminator,
    iterations: usize,
}

impl Ce2 {
    fn new(card: &Card, seed: u64) -> Self {
        let (w, components, edge) = (card.width as i64, card.components(), card.edge());
        let (mut weights, size) = (Weights::new(seed), [card.size.0 as i64, card.size.1 as i64]);
        let cells = size.map(|side| (side + CELL - 1) / CELL);
        let dense = weights.random("dense".into(), &[LATENT, cells[0] * cells[1] * 8 * w], 0.14);
        let widths = [8 * w, 8 * w, 4 * w, 2 * w, components];
        let expander = Expander::new(&mut weights, &widths, 5, size.map(|side| 0..side), edge);
        let discriminator =
            Discriminator::new(seed, size, &[components, w, 2 * w, 4 * w, 8 * w], 5, edge);
        Self {
            card: card.clone(),
            weights,
            dense,
            cells,
            expander,
            discriminator,
            iterations: ITERATIONS,
        }
    }

    pub fn load(model: &Model, iterations: Option<usize>) -> Result<Self> {
        let network = Self::new(&model.card, 0);
        model.tensors.copy_into(&network.named())?;
        Ok(Self { iterations: iterations.unwrap_or(ITERATIONS), ..network })
    }

    fn named(&self) -> Named {
        self.weights.shared().into_iter().chain(self.discriminator.weights.shared()).collect()
    }

    fn generate(&self, z: &Tensor) -> Tensor {
        let cells = leaky(&z.mm(&self.dense)).unflatten(1, [self.cells[0], self.cells[1], -1]);
        self.expander.apply(&cells)
    }

    /// The generated planes that best match `planes` outside `gap`.
    fn search(&self, planes: &Tensor, gap: &Tensor, iterations: usize, seed: u64) -> Tensor {
        let (count, height, width, _) = planes.size4().expect("planes");
        let around =
            window_of(gap, &[height, width].map(|side| -REACH..side + REACH), self.card.edge());
        let nearness = channels_last(&channels_first(&around).avg_pool2d(
            2 * REACH + 1,
            1,
            0,
            false,
            true,
            None,
        ));
        let known = (1.0_f64 - gap) * (nearness * 2.0 + FAR_WEIGHT);
        let mut latent = Weights::new(seed);
        let z = latent.random("z".into(), &[count, LATENT], 0.5);
        let mut optimizer = Optimizer::adam(&latent, [0.9, 0.999]);
        for step in 0..iterations {
            let drawn = self.generate(&z);
            let loss = gap_mean(&(&drawn - planes).square(), &known)
                + unreal(&self.discriminator.odds(&drawn)) * ADVERSARIAL_WEIGHT
                + z.square().mean(Kind::Float) * PRIOR_WEIGHT;
            let cooling = (2.0 * (1.0 - step as f64 / iterations as f64)).min(1.0);
            optimizer.descend(&(loss * count as f64), step, SEARCH_RATE * cooling);
        }
        tch::no_grad(|| self.generate(&z))
    }
}

impl Method for Ce2 {
    fn propose(&self, damaged: &Damaged) -> Result<Array4<f32>> {
        let Damaged { planes, mask, domain, seed } = *damaged;
        self.card.check_shape(mask.size(), planes.dim().3, domain.is_periodic())?;
        use_threads(planes.dim().0 / 4);
        let (planes, gap) = (tensor_of(self.card.scaled(planes).view()), gap_of(mask));
        // Four quarter turns are no turn, but start another search.
        let step = if self.card.symmetry == Symmetry::Rotating { 1 } else { 4 };
        let turns: Vec<i64> = (0..SEARCHES).map(|search| search * step).collect();
        let drawn = turned_mean(&planes, &turns, |planes, quarters| {
            let gap = gap.rot90(quarters, [2, 1]);
            self.search(planes, &gap, self.iterations, seed.wrapping_add(quarters as u64))
        });
        Ok(self.card.unscaled(array_of(&drawn)))
    }

    fn batch(&self, _: Domain) -> usize {
        (32 * 64 * 64 / (self.card.size.0 * self.card.size.1)).max(1)
    }
}

/// The matrix that takes flattened planes to their whitened principal components, by subspace
/// iteration. Components that the data lacks stay near zero.
fn principal_code(planes: &Tensor, rng: &mut ChaCha8Rng) -> Tensor {
    let (count, values) = planes.size2().expect("a matrix");
    let mut basis = noise(&[values, LATENT], 1.0, rng);
    let whitened = |basis: &Tensor| {
        let codes = planes.mm(basis).to_kind(Kind::Double);
        let (variances, axes) = (codes.tr().mm(&codes) / count as f64).linalg_eigh("L");
        basis.mm(&(axes * (variances.abs() + variances.max() * 1e-8).rsqrt()).to_kind(Kind::Float))
    };
    for _ in 0..6 {
        basis = whitened(&planes.tr().mm(&planes.mm(&basis)));
    }
    basis
}

pub(super) struct Pupil {
    network: Ce2,
    gap: Tensor,
    optimizers: [Optimizer; 2],
    weight: f64,
    /// From [`principal_code`]. None for a plain GAN.
    anchor: Option<Tensor>,
}

impl Pupil {
    pub fn new(lesson: &Lesson) -> Self {
        let Lesson { card, recipe, samples, .. } = *lesson;
        let (network, weight) =
            (Ce2::new(card, recipe.seed), recipe.adversarial.unwrap_or(TRAINING_WEIGHT));
        let anchor = (weight < 1.0).then(|| {
            let mut rng = ChaCha8Rng::seed_from_u64(recipe.seed);
            let count = ANCHOR_PIXELS.div_ceil(card.size.0 * card.size.1).min(4 * samples.len());
            principal_code(&samples.draw(count, &mut rng).flatten(1, 3), &mut rng)
        });
        let generator = match anchor {
            Some(_) => Optimizer::muon(&network.weights),
            None => Optimizer::adam(&network.weights, BETAS),
        };
        let optimizers = [generator, Optimizer::adam(&network.discriminator.weights, BETAS)];
        Self { network, gap: gap_of(&lesson.masks[0]), optimizers, weight, anchor }
    }
}

impl Learner for Pupil {
    fn step(&mut self, lesson: &Lesson, step: usize, rate: f64, rng: &mut ChaCha8Rng) -> f64 {
        let (real, batch) = (lesson.samples.draw(lesson.batch, rng), lesson.batch as i64);
        let anchored = if self.anchor.is_some() { 3 * batch / 4 } else { 0 };
        let (models, mut z) =
            (real.narrow(0, 0, anchored), noise(&[batch - anchored, LATENT], 1.0, rng));
        if let Some(anchor) = &self.anchor {
            z = Tensor::cat(&[models.flatten(1, 3).mm(anchor), z], 0);
        }
        let fake = self.network.generate(&z);
        let odds = [&real, &fake].map(|planes| self.network.discriminator.odds(planes));
        let (mut loss, mut rates) = (unreal(&odds[1]), [rate * ADAM_SHARE; 2]);
        if anchored > 0 {
            loss = (fake.narrow(0, 0, anchored) - models)
                .square()
                .mean(Kind::Float)
                .lerp(&loss, self.weight);
            rates[0] = rate;
        }
        play(self.optimizers.each_mut(), &loss, odds.each_ref(), step, rates);
        loss.double_value(&[])
    }

    fn validate(&self, planes: &Tensor) -> f64 {
        let stride = (planes.size()[0] / VALIDATION.0).max(1);
        let planes = planes.slice(0, 0, None, stride);
        let drawn = self.network.search(&planes, &self.gap, VALIDATION.1, 0);
        gap_mean(&(drawn - planes).square(), &self.gap).double_value(&[])
    }

    fn weights(&self) -> Named {
        self.network.named()
    }

    fn constants(&self) -> Named {
        Vec::new()
    }

    fn state(&self) -> Named {
        self.optimizers.iter().flat_map(Optimizer::state).collect()
    }
}
