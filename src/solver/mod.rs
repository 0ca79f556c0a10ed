//! The equation and its time step.
//!
//! dv/dt + v·∇v + 2Ω e₃×v = −∇p − ν k^(2·order) v − β v + f, with ∇·v = 0, in a periodic 2π box.
//!
//! Projection onto ∇·v = 0 removes the pressure. Viscosity and friction are integrated exactly, by
//! an integrating factor; advection and the Coriolis force by Runge-Kutta 4; the forcing is a kick
//! after each step. This module turns the physics into data, and a back end does the arithmetic.

mod clock;
mod diagnostics;
pub mod distribution;
mod forcing;
pub mod initial;
pub mod nudging;
mod physics;
pub mod random;
#[cfg(test)]
mod tests;

use std::f64::consts::TAU;

use anyhow::{Result, bail};
pub use clock::{Clock, Schedule, Time, tidy};
pub use diagnostics::Diagnostics;
pub use forcing::Forcing;
use forcing::Kicker;
pub use initial::Initial;
pub use physics::Physics;
use serde::{Deserialize, Serialize};

use crate::backend::{Backend, Budget, Nudge, Step};
use crate::comm::Comm;
use crate::grid::{Layout, Modes};

/// How the error of an unstable step begins.
pub const BLEW_UP: &str = "the run blew up";

/// The energy that each term has added or taken since time 0.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Ledger {
    pub injected: f64,
    pub lost: f64,
    pub nudged: f64,
}

impl std::ops::AddAssign for Ledger {
    fn add_assign(&mut self, step: Self) {
        self.injected += step.injected;
        self.lost += step.lost;
        self.nudged += step.nudged;
    }
}

pub struct Solver<'a> {
    pub comm: &'a Comm,
    pub layout: Layout,
    pub backend: Box<dyn Backend>,
    physics: Physics,
    injection: f64,
    kicker: Option<Kicker>,
    /// The rate of viscosity and friction, by |k|².
    rates: Vec<f64>,
    /// The decay over half of a step `decay_dt`, by |k|².
    decay: Vec<f64>,
    decay_dt: f64,
    /// max(|v₁| + |v₂| + |v₃|)/Δx over all ranks.
    crossing_rate: f64,
    energy: f64,
}

impl<'a> Solver<'a> {
    pub fn new(
        comm: &'a Comm,
        backend: Box<dyn Backend>,
        physics: &Physics,
        forcing: Option<&Forcing>,
        seed: u64,
        start: &Modes,
    ) -> Result<Self> {
        let rate = |squared| physics.viscous_rate(squared) + physics.friction_rate(squared);
        let mut solver = Self {
            comm,
            layout: start.layout.clone(),
            backend,
            physics: physics.clone(),
            injection: forcing.map_or(0.0, |forcing| forcing.injection),
            kicker: forcing.map(|forcing| Kicker::new(forcing, seed, &start.layout)),
            rates: (0..=start.layout.kept.max_squared as usize).map(rate).collect(),
            decay: Vec::new(),
            decay_dt: f64::NAN,
            crossing_rate: 0.0,
            energy: f64::NAN,
        };
        solver.backend.load(comm, start)?;
        solver.note_speed()?;
        Ok(solver)
    }

    fn spacing(&self) -> f64 {
        TAU / self.layout.n as f64
    }

    fn note_speed(&mut self) -> Result<()> {
        self.crossing_rate = self.comm.max([self.backend.speed()])?[0] / self.spacing();
        Ok(())
    }

    /// The Courant number of a step `dt` from the present state.
    pub fn cfl(&self, dt: f64) -> f64 {
        dt * self.crossing_rate
    }

    /// The longest step that `time` allows from the present state.
    pub fn longest_step(&self, time: &Time, clock: &Clock) -> Result<f64> {
        if let Some(dt) = time.dt {
            return Ok(dt);
        }
        let advection = 1.0 / self.crossing_rate;
        // An inertial wave turns by at most 2Ω·dt; at 0.25 it loses 2e-6 of its height in a step.
        let rotation = 0.125 / self.physics.omega.abs();
        // From rest, a kick's own peak speed of about 4·√(2·injection·dt) sets the limit.
        let kick = (self.spacing().powi(2) / (32.0 * self.injection)).cbrt();
        let dt = time.cfl * advection.min(rotation).min(kick);
        if dt < time.min_dt {
            bail!(
                "the step collapsed to {dt:.1e} at time {}, below time.min_dt = {:e}. Check the \
                 sizes of the initial field, physics.omega and forcing.injection, or lower time.min_dt",
                tidy(clock.time),
                time.min_dt
            );
        }
        Ok(dt)
    }

    /// Takes the step that ends at `clock`, and returns its energy changes.
    pub fn step(&mut self, clock: &Clock, nudge: Option<Nudge>) -> Result<Ledger> {
        let (dt, physics) = (clock.dt, &self.physics);
        if dt != self.decay_dt {
            self.decay = self.rates.iter().map(|rate| (-rate * dt / 2.0).exp()).collect();
            self.decay_dt = dt;
        }
        let kicks = self.kicker.as_ref().map_or(Vec::new(), |kicker| kicker.kicks(clock.step, dt));
        let step = Step { dt, omega: physics.omega, decay: &self.decay, kicks: &kicks, nudge };
        let Budget { before, after, lost, injected, nudged } =
            self.backend.step(self.comm, &step)?;
        let mut sums = [before, after, lost, injected, nudged];
        self.comm.sum(&mut sums)?;
        let [before, after, lost, injected, nudged] = sums;
        // Between kicks the equation can only lose energy, so a gain is the scheme's own.
        if !sums.iter().all(|sum| sum.is_finite()) || after > 1.02 * before + 1e-30 {
            bail!(
                "{BLEW_UP} in step {}, at time {}: the energy went from {before:.4e} to \
                 {after:.4e}, with a CFL number of {:.2} and 2·omega·dt = {:.2}. Lower time.dt or \
                 time.cfl, or leave out time.dt for an adaptive step",
                clock.step,
                tidy(clock.time),
                self.cfl(dt),
                2.0 * physics.omega.abs() * dt
            );
        }
        self.energy = after + injected + nudged;
        self.note_speed()?;
        Ok(Ledger { injected, lost, nudged })
    }

    /// ⟨|v|²⟩/2 after the last step.
    pub fn energy(&self) -> f64 {
        self.energy
    }

    /// The modes of the state that `layout` keeps.
    pub fn modes(&mut self, layout: &Layout) -> Result<Modes> {
        self.comm.agree(self.backend.modes(layout))
    }

    pub fn state(&mut self) -> Result<Modes> {
        self.modes(&self.layout.clone())
    }

    pub fn diagnostics(&mut self) -> Result<Diagnostics> {
        let bins = self.comm.agree(self.backend.measure())?;
        Diagnostics::new(self.comm, bins, &self.physics, &self.layout.kept)
    }
}
