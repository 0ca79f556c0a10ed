//! The context encoder CE1 of Buzzicotti et al., "Reconstruction of turbulent data with deep
//! generative models for semantic inpainting from TURB-Rot database", Appendix A.
//!
//! Four 4×4 convolutions of stride 2 encode the damaged plane, and four transposed ones decode the
//! box around the gap. The loss is (1 − λ) L_rec + λ L_adv (Eq. 4), where L_rec may mix in the
//! error of the vorticity (Eq. 11).

use anyhow::{Context, Result, ensure};
use ndarray::{Array2, Array4, ArrayView4};
use rand::Rng;
use rand_chacha::ChaCha8Rng;
use tch::{Kind, Tensor};

use super::adversarial::{BETAS, Discriminator, play, unreal};
use super::device::{array_of, gap_of, in_batches, mask_of, tensor_from, tensor_of, use_threads};
use super::frame::{Expander, Frame, Window, window_of};
use super::layers::{Conv, Edge, Kernel, Named, Weights, gap_mean, leaky};
use super::model::{Card, Model};
use super::optimizer::Optimizer;
use super::samples::turned_mean;
use super::train::{Learner, Lesson};
use crate::inpaint::calculus::Calculus;
use crate::inpaint::mask::Pixel;
use crate::inpaint::recipe::Symmetry;
use crate::inpaint::{Damaged, Domain, Mask, Method};

const DROPOUT: f64 = 0.2;
const ADVERSARIAL_WEIGHT: f64 = 0.001;
/// The discriminator's rate against the generator's: the paper's 1e-4 at our default.
const DISCRIMINATOR_SHARE: f64 = 0.01;

pub struct Ce1 {
    pub card: Card,
    pub mask: Mask,
    weights: Weights,
    gap: Tensor,
    /// The box around the gap.
    window: Window,
    frame: Frame,
    encoder: Vec<Conv>,
    decoder: Expander,
}

impl Ce1 {
    fn new(card: &Card, mask: Mask, seed: u64) -> Self {
        let (w, components, edge) = (card.width as i64, card.components(), card.edge());
        let (mut weights, frame) = (Weights::new(seed), Frame::new(card.size, edge));
        let kernel = Kernel { side: 4, stride: 2, edge };
        let widths = [components + 1, w, 2 * w, 4 * w, 4 * w];
        let down =
            |i: usize| weights.conv(&format!("down{i}"), [widths[i], widths[i + 1]], kernel, 1.4);
        let encoder = (0..4).map(down).collect();
        let window = mask.bounds().map(|range| range.start as i64..range.end as i64);
        let widths = [4 * w, 4 * w, 2 * w, w, components];
        let decoder = Expander::new(&mut weights, &widths, 4, frame.place(&window), edge);
        Self {
            card: card.clone(),
            gap: gap_of(&mask),
            mask,
            weights,
            window,
            frame,
            encoder,
            decoder,
        }
    }

    pub fn load(model: &Model) -> Result<Self> {
        let mask = mask_of(model.tensors.get("mask")?, model.card.size);
        let network = Self::new(&model.card, mask.context("the model's mask is damaged")?, 0);
        model.tensors.copy_into(&network.weights.named)?;
        Ok(network)
    }

    fn in_window(&self, planes: &Tensor) -> Tensor {
        window_of(planes, &self.window, self.frame.edge)
    }

    /// Surrounds the box around the gap with zeros.
    fn in_plane(&self, boxed: &Tensor) -> Tensor {
        let ([rows, columns], (height, width)) = (&self.window, self.card.size);
        let (right, below) = (width as i64 - columns.end, height as i64 - rows.end);
        boxed.constant_pad_nd([0, 0, columns.start, right, rows.start, below])
    }

    /// The box around the gap. `rng` drops features out.
    fn generate(&self, planes: &Tensor, rng: Option<&mut ChaCha8Rng>) -> Tensor {
        let gap = self.gap.expand([planes.size()[0], -1, -1, -1], false);
        let input = self.frame.widen(&Tensor::cat(&[planes * (1.0_f64 - &self.gap), gap], 3));
        let mut features = self.encoder.iter().fold(input, |x, conv| leaky(&conv.apply(&x)));
        if let Some(rng) = rng {
            let kept = |_| f32::from(!rng.random_bool(DROPOUT)) / (1.0 - DROPOUT as f32);
            let kept: Vec<f32> = (0..features.numel()).map(kept).collect();
            features = &features * tensor_from(&kept, &features.size());
        }
        self.decoder.apply(&features)
    }

    /// The shift of the model's gap that covers `mask`.
    pub fn shift_onto(&self, mask: &Mask) -> Result<Pixel> {
        let movable = self.card.symmetry != Symmetry::None;
        let shift = if movable { self.mask.best_shift_onto(mask) } else { (0, 0) };
        ensure!(
            mask.without(&self.mask.shifted(shift)).count() == 0,
            "this ce1 model knows the mask {}, which does not cover the data's gap; \
             train one for this gap, or use unet",
            self.card.masks.join(", ")
        );
        Ok(shift)
    }

    /// Replaces the model's whole gap, moved by `shift`, even where `planes` knows better.
    pub fn redraw(&self, planes: ArrayView4<f32>, shift: Pixel) -> Array4<f32> {
        use_threads(planes.dim().0 / 4);
        let keeps_gap = |&quarters: &i64| self.gap.rot90(quarters, [1, 2]).equal(&self.gap);
        let most = if self.card.symmetry == Symmetry::Rotating { 4 } else { 1 };
        let turns: Vec<i64> = (0..most).filter(keeps_gap).collect();
        let shift = [shift.0 as i64, shift.1 as i64];
        let redrawn = in_batches(&tensor_of(self.card.scaled(planes).view()), |planes| {
            let planes = planes.roll(shift.map(|by| -by), [1, 2]);
            let drawn = turned_mean(&planes, &turns, |x, _| self.in_plane(&self.generate(x, None)));
            planes.lerp_tensor(&drawn, &self.gap).roll(shift, [1, 2])
        });
        self.card.unscaled(array_of(&redrawn))
    }
}

impl Method for Ce1 {
    fn propose(&self, damaged: &Damaged) -> Result<Array4<f32>> {
        let Damaged { planes, mask, domain, .. } = *damaged;
        self.card.check_shape(mask.size(), planes.dim().3, domain.is_periodic())?;
        Ok(self.redraw(planes, self.shift_onto(mask)?))
    }
}

/// ω₃ of a velocity, by the matrices that differentiate along x₂ and along x₁.
struct Curl([Tensor; 2]);

impl Curl {
    fn new((height, width): Pixel, domain: Domain) -> Self {
        let longest = height.max(width) as f64;
        Self([height, width].map(|side| {
            let slopes =
                Calculus::new((side, side), domain).derivative(Array2::eye(side).view(), 1);
            let values: Vec<f32> =
                slopes.iter().map(|v| (v * longest / side as f64) as f32).collect();
            tensor_from(&values, &[side as i64; 2])
        }))
    }

    fn of(&self, v: &Tensor) -> Tensor {
        (v.select(3, 1).matmul(&self.0[1].tr()) - self.0[0].matmul(&v.select(3, 0))).unsqueeze(3)
    }
}

pub(super) struct Pupil {
    network: Ce1,
    discriminator: Discriminator,
    optimizers: [Optimizer; 2],
    curl: Option<Curl>,
}

impl Pupil {
    pub fn new(lesson: &Lesson) -> Result<Self> {
        let Lesson { card, recipe, .. } = *lesson;
        let mixed = recipe.mixed.is_some_and(|weight| weight > 0.0);
        ensure!(!mixed || card.components() >= 2, "--mixed needs the components v1 and v2");
        let network = Ce1::new(card, lesson.masks[0].clone(), recipe.seed);
        let (w, size) = (card.width as i64, network.window.clone().map(|r| r.end - r.start));
        let widths = [card.components(), w / 2, w, 2 * w];
        let discriminator = Discriminator::new(recipe.seed, size, &widths, 4, Edge::Reflecting);
        let optimizers =
            [Optimizer::muon(&network.weights), Optimizer::adam(&discriminator.weights, BETAS)];
        let domain = if card.periodic { Domain::Periodic } else { Domain::Open };
        Ok(Self {
            network,
            discriminator,
            optimizers,
            curl: mixed.then(|| Curl::new(card.size, domain)),
        })
    }
}

impl Learner for Pupil {
    fn step(&mut self, lesson: &Lesson, step: usize, rate: f64, rng: &mut ChaCha8Rng) -> f64 {
        let (network, planes) = (&self.network, lesson.samples.draw(lesson.batch, rng));
        let gap = network.in_window(&network.gap);
        let real = network.in_window(&planes) * &gap;
        let fake = network.generate(&planes, Some(rng)) * &gap;
        let error = gap_mean(&(&fake - &real).square(), &gap);
        let mut loss = error.shallow_clone();
        if let (Some(curl), Some(weight)) = (&self.curl, lesson.recipe.mixed) {
            let wrong = curl.of(&network.in_plane(&(&fake - &real))).square();
            let enstrophy = curl.of(&planes).square().mean(Kind::Float) + 1e-20;
            loss = loss.lerp(&(gap_mean(&wrong, &network.gap) / enstrophy), weight);
        }
        let weight = lesson.recipe.adversarial.unwrap_or(ADVERSARIAL_WEIGHT);
        if weight > 0.0 {
            let odds = [real, fake].map(|planes| self.discriminator.odds(&planes));
            let loss = loss.lerp(&unreal(&odds[1]), weight);
            play(
                self.optimizers.each_mut(),
                &loss,
                odds.each_ref(),
                step,
                [rate, rate * DISCRIMINATOR_SHARE],
            );
        } else {
            self.optimizers[0].descend(&loss, step, rate);
        }
        error.double_value(&[])
    }

    fn validate(&self, planes: &Tensor) -> f64 {
        let network = &self.network;
        let drawn = in_batches(planes, |planes| network.in_plane(&network.generate(planes, None)));
        gap_mean(&(drawn - planes).square(), &network.gap).double_value(&[])
    }

    fn weights(&self) -> Named {
        self.network.weights.shared()
    }

    fn constants(&self) -> Named {
        vec![("mask".into(), self.network.gap.squeeze().to_kind(Kind::Bool))]
    }

    fn state(&self) -> Named {
        self.optimizers.iter().flat_map(Optimizer::state).collect()
    }
}

#[cfg(test)]
mod tests {
    use rand::SeedableRng;

    use super::*;
    use crate::inpaint::calculus::vorticity_planes;
    use crate::inpaint::net::device::noise;

    #[test]
    fn the_mixed_loss_takes_the_vorticity_that_is_scored() {
        let v = noise(&[2, 8, 12, 3], 1.0, &mut ChaCha8Rng::seed_from_u64(0));
        for domain in [Domain::Periodic, Domain::Open] {
            let expected = tensor_of(vorticity_planes(array_of(&v).view(), domain).view());
            assert!(Curl::new((8, 12), domain).of(&v).allclose(&expected, 1e-4, 1e-4, false));
        }
    }
}
