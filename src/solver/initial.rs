//! The fields that a run can start from.

use std::path::PathBuf;

use anyhow::Result;
use num_complex::Complex64;
use serde::{Deserialize, Serialize};

use super::random::{Purpose, Random};
use crate::comm::Comm;
use crate::grid::{Grid, Layout, Modes, length_squared, norm_squared, project};
use crate::invalid::{Invalid, positive, require};

/// The `[initial]` section.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "kind", rename_all = "kebab-case", deny_unknown_fields)]
pub enum Initial {
    Rest {},
    /// Random phases under E(k) ∝ k⁴ exp(−2k²/peak²).
    Random {
        #[serde(default = "default_energy")]
        energy: f64,
        #[serde(default = "default_peak")]
        peak: f64,
    },
    /// (sin x₁ cos x₂ cos x₃, −cos x₁ sin x₂ cos x₃, 0).
    TaylorGreen {},
    File {
        path: PathBuf,
        #[serde(default)]
        rotation_axis: Axis,
    },
}

/// The axis of a file that becomes x₃.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Axis {
    X,
    Y,
    #[default]
    Z,
}

fn default_energy() -> f64 {
    0.5
}

fn default_peak() -> f64 {
    2.0
}

impl Default for Initial {
    fn default() -> Self {
        Self::Rest {}
    }
}

impl Initial {
    pub fn validate(&self, grid: &Grid) -> Result<(), Invalid> {
        if let &Self::Random { energy, peak } = self {
            let last = grid.kept().reach[0];
            positive("initial.energy", energy)?;
            require!(
                (0.5..=f64::from(last)).contains(&peak),
                "initial.peak",
                "= {peak} must lie between 0.5 and the last kept wavenumber, {last}"
            );
        }
        Ok(())
    }
}

pub fn taylor_green(layout: &Layout) -> Modes {
    Modes::from_fn(layout, |k| match k.map(i32::abs) {
        [1, 1, 1] => [-k[0], k[1], 0].map(|sign| Complex64::new(0.0, f64::from(sign) / 8.0)),
        _ => Default::default(),
    })
}

pub fn random(comm: &Comm, layout: &Layout, seed: u64, energy: f64, peak: f64) -> Result<Modes> {
    let mut random = Random::new(seed, Purpose::Start, 0);
    let mut modes = Modes::from_fn(layout, |k| {
        let squared = f64::from(length_squared(k));
        let size = squared.sqrt() * (-squared / (peak * peak)).exp();
        // Far below rounding, and subnormal numbers are slow.
        if size < 1e-30 {
            return Default::default();
        }
        let direction = project(k, random.mode(k));
        direction.map(|value| value * size / norm_squared(&direction).sqrt())
    });
    let mut total = [modes.energy()];
    comm.sum(&mut total)?;
    modes.values.as_flattened_mut().iter_mut().for_each(|v| *v *= (energy / total[0]).sqrt());
    Ok(modes)
}
