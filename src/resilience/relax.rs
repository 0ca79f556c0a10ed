//! Recovery by nudging: the equation fills the gap, while the survivors' points are held.
//!
//! As in Buzzicotti et al., the reference is one frozen snapshot and the answer is a mean over
//! time. That time is apart from the run's, and has no forcing, whose kicks would only add noise.

use anyhow::{Context, Result};

use super::mend::Flow;
use super::remains::Damaged;
use crate::backend::{self, Nudge, Observed};
use crate::comm::Comm;
use crate::grid::{Modes, Pencil};
use crate::solver::{Clock, Solver};

const STEPS: usize = 40;

/// `start` must agree with the survivors and with the sketch, for it is the reference too.
pub fn propose(
    comm: &Comm,
    damaged: &Damaged,
    flow: &Flow,
    start: Modes,
    steps: Option<usize>,
) -> Result<Modes> {
    let (layout, steps) = (&damaged.layout, steps.unwrap_or(STEPS));
    let mut backend = backend::create(comm, layout, flow.device, flow.precision)?;
    let known = Pencil::from_fn(layout, |[x1, x2, _]| f64::from(!damaged.gap.contains(x1, x2)));
    comm.agree(backend.set_observed_points(&known).and(backend.set_reference(0, &start)))?;
    drop(known);
    let mut solver = Solver::new(comm, backend, flow.physics, None, 0, &start)?;
    drop(start);

    // A step observes points or modes, so with a sketch they take turns.
    let sketched = damaged.sketch().map(|sketch| Observed::Modes(sketch.layout.kept.max_squared));
    let turns = [Observed::Points].into_iter().chain(sketched).cycle();
    let (mut clock, mut mean) = (Clock::default(), Modes::zeros(layout));
    for observed in turns.take(steps) {
        let dt = solver.longest_step(flow.time, &clock)?;
        clock = Clock { step: clock.step + 1, time: clock.time + dt, dt };
        let nudge = Nudge { strength: [1.0; 3], blend: [1.0, 0.0], observed };
        solver.step(&clock, Some(nudge)).context("in the recovery by nudging")?;
        mean.add_scaled(1.0 / steps as f64, &solver.state()?);
    }
    Ok(mean)
}
