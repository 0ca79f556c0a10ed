//! White-noise forcing: one solenoidal Gaussian kick a step, on a band of wavenumbers.
//!
//! A kick is independent of the velocity, so on average it adds just its own energy. Projection
//! leaves two of a mode's three components; with M modes in the band, counting conjugates, and
//! mean square σ² for each component, that energy is M σ². So σ² = injection·dt / M.

use serde::{Deserialize, Serialize};

use super::random::{Purpose, Random};
use crate::grid::{Grid, Layout, Mode, Truncation, Wavevector, length_squared, project};
use crate::invalid::{Invalid, not_negative, positive, require};

/// The `[forcing]` section.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Forcing {
    pub injection: f64,
    pub kmin: f64,
    pub kmax: f64,
}

impl Forcing {
    pub fn validate(&self, grid: &Grid) -> Result<(), Invalid> {
        let (&Self { injection, kmin, kmax }, n) = (self, grid.n);
        not_negative("forcing.injection", injection)?;
        not_negative("forcing.kmin", kmin)?;
        positive("forcing.kmax", kmax)?;
        require!(kmin <= kmax, "forcing.kmin", "= {kmin} is above forcing.kmax = {kmax}");
        let last = grid.kept().reach[0];
        require!(
            3.0 * kmax < n as f64,
            "forcing.kmax",
            "= {kmax} is past the last kept wavenumber, {last}, of grid.n = {n}"
        );
        require!(
            self.mode_count() > 0,
            "forcing.kmin",
            "= {kmin} and forcing.kmax = {kmax} leave no wavevector between them; widen the band"
        );
        Ok(())
    }

    /// The smallest forced |k|². The mean flow is never forced.
    fn min_squared(&self) -> i32 {
        ((self.kmin * self.kmin - 1e-9).ceil() as i32).max(1)
    }

    /// The wavevectors in the band, counting conjugates.
    fn mode_count(&self) -> usize {
        let below = Truncation::sphere(self.min_squared() - 1).wavevector_count();
        Truncation::up_to(self.kmax).wavevector_count().saturating_sub(below)
    }

    /// The Rossby number's wavenumber.
    pub fn wavenumber(&self) -> f64 {
        (self.kmin + self.kmax) / 2.0
    }
}

/// The forcing of one rank's modes.
pub struct Kicker {
    seed: u64,
    /// σ²/dt.
    power: f64,
    band: Vec<Wavevector>,
}

impl Kicker {
    pub fn new(forcing: &Forcing, seed: u64, layout: &Layout) -> Self {
        let sphere = layout.reduced(layout.n, Truncation::up_to(forcing.kmax));
        let band = sphere.wavevectors().filter(|&k| length_squared(k) >= forcing.min_squared());
        Self { seed, power: forcing.injection / forcing.mode_count() as f64, band: band.collect() }
    }

    pub fn kicks(&self, step: u64, dt: f64) -> Vec<(Wavevector, Mode)> {
        let (mut random, size) =
            (Random::new(self.seed, Purpose::Forcing, step), (self.power * dt).sqrt());
        self.band.iter().map(|&k| (k, project(k, random.mode(k)).map(|v| v * size))).collect()
    }
}
