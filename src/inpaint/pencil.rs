//! Filling lost pencils: the same gap in every horizontal plane of a periodic velocity field.
//!
//! A network proposes the gap of all planes. The proposal is then bent into the nearest solenoidal
//! field that agrees with the survivors, and with the low-pass guess if there is one.

use std::path::Path;

use anyhow::{Result, ensure};
use ndarray::{Array4, ArrayView4};

use super::kriging::reconcile;
use super::{Damaged, Domain, Mask, Method, fill};

/// The networks that can recover a pencil.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Network {
    Dip,
    Ce1,
    Unet,
}

/// Draws the gap of a volume, given the low-pass guess if there is one.
pub(super) trait Proposer {
    fn draw(&self, damaged: &Damaged, guess: Option<ArrayView4<f32>>) -> Result<Array4<f32>>;
}

pub struct Filler {
    pub(super) proposer: Box<dyn Proposer>,
    pub(super) side: Option<usize>,
}

impl Filler {
    /// Checks all that can be checked before a fault: the build, the model and the settings.
    /// `iterations` overrides the length of the deep image prior's fit.
    pub fn new(network: Network, model: Option<&Path>, iterations: Option<usize>) -> Result<Self> {
        ensure!(iterations != Some(0), "the number of iterations must be at least 1");
        match network {
            Network::Dip => ensure!(model.is_none(), "dip takes no model"),
            _ => {
                ensure!(model.is_some(), "ce1 and unet need a model; `proudman train` makes one");
                ensure!(iterations.is_none(), "only dip takes a number of iterations");
            }
        }
        #[cfg(feature = "torch")]
        return super::net::in_situ::filler(network, model, iterations);
        #[cfg(not(feature = "torch"))]
        anyhow::bail!(super::NO_TORCH)
    }

    /// The side of the planes that the model learnt from, to which the caller resamples the box.
    /// `None` if any size will do.
    pub fn side(&self) -> Option<usize> {
        self.side
    }

    /// Whether [`Self::fill`] can serve this gap: any that leaves something, in planes of our side.
    pub fn check(&self, mask: &Mask) -> Result<()> {
        let (height, width) = mask.size();
        let side = self.side.unwrap_or(height);
        ensure!(
            self.side.is_none() || (height, width) == (side, side),
            "the model knows {side}×{side} planes, not {width}×{height}"
        );
        ensure!(mask.count() < height * width, "the gap covers the whole plane: nothing is known");
        Ok(())
    }

    /// Fills the gap of `planes`, `[x₃, x₂, x₁, 3]`, whatever it holds. `guess` is a low-pass copy
    /// of the field that is also valid in the gap.
    pub fn fill(
        &self,
        planes: ArrayView4<f32>,
        mask: &Mask,
        guess: Option<ArrayView4<f32>>,
        seed: u64,
    ) -> Result<Array4<f32>> {
        self.check(mask)?;
        if let Some(guess) = guess {
            ensure!(guess.dim() == planes.dim(), "the guess and the planes differ in shape");
            ensure!(guess.iter().all(|v| v.is_finite()), "the guess is not finite");
        }
        fill(&Recovery { proposer: &*self.proposer, guess }, planes, mask, Domain::Volume, seed)
    }
}

struct Recovery<'a, 'b> {
    proposer: &'a dyn Proposer,
    guess: Option<ArrayView4<'b, f32>>,
}

impl Method for Recovery<'_, '_> {
    fn propose(&self, damaged: &Damaged) -> Result<Array4<f32>> {
        let proposal = self.proposer.draw(damaged, self.guess)?;
        Ok(reconcile(proposal.view(), damaged.planes, damaged.mask, self.guess))
    }
}
