//! Filling lost pencils: the same gap in every horizontal plane of a periodic velocity field.

use std::path::Path;

use anyhow::{Result, ensure};
use ndarray::{Array4, ArrayView4};

use super::{Domain, Mask, Method, fill};

/// The networks that can recover a pencil.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Network {
    Dip,
}

pub struct Filler {
    method: Box<dyn Method>,
}

impl Filler {
    /// Checks all that can be checked before a fault: the build, the model and the settings.
    /// `iterations` overrides the length of the deep image prior's fit.
    pub fn new(network: Network, model: Option<&Path>, iterations: Option<usize>) -> Result<Self> {
        ensure!(iterations != Some(0), "the number of iterations must be at least 1");
        ensure!(network != Network::Dip || model.is_none(), "dip takes no model");
        #[cfg(feature = "torch")]
        return Ok(Self { method: Box::new(super::net::dip::Dip { iterations }) });
        #[cfg(not(feature = "torch"))]
        anyhow::bail!("this build has no libtorch; rebuild with the cargo feature `torch`")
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
        let Some(guess) = guess else {
            return fill(&*self.method, planes, mask, Domain::Volume, seed);
        };
        ensure!(guess.dim() == planes.dim(), "the guess and the planes differ in shape");
        ensure!(guess.iter().all(|v| v.is_finite()), "the guess is not finite");
        let rest = &planes - &guess;
        let mut filled = fill(&*self.method, rest.view(), mask, Domain::Volume, seed)? + guess;
        mask.restore(&mut filled, planes);
        Ok(filled)
    }
}
