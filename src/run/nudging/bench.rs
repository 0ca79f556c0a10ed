//! The nudged steps that `bench` times.

use anyhow::Result;

use crate::backend::Observed;
use crate::grid::{Modes, Pencil, Truncation};
use crate::solver::nudging::{Average, Relaxation};
use crate::solver::{Clock, Ledger, Solver};

#[derive(Clone, Copy, Debug, PartialEq, clap::ValueEnum)]
pub enum Observation {
    /// The modes with |k| ≤ n/10, which are enough to synchronise a resolved flow
    Modes,
    /// All points but those of one column, a quarter of the box
    Mask,
}

/// The dearest steps of one flow: toward a blend of two whole fields, with an average.
pub struct Rehearsal {
    relaxation: Relaxation,
    average: Average,
}

impl Rehearsal {
    pub fn new(solver: &mut Solver, observation: Observation, reference: &Modes) -> Result<Self> {
        let (comm, layout, n) = (solver.comm, &reference.layout, reference.layout.n);
        for slot in 0..2 {
            comm.agree(solver.backend.set_reference(slot, reference))?;
        }
        let observed = match observation {
            Observation::Modes => Observed::Modes(Truncation::up_to(n as f64 / 10.0).max_squared),
            Observation::Mask => {
                let points = Pencil::from_fn(layout, |[x1, x2, _]| f64::from(x1.max(x2) >= n / 2));
                comm.agree(solver.backend.set_observed_points(&points))?;
                Observed::Points
            }
        };
        let average = Average { from: 0.0, integral: Modes::zeros(&Average::layout_in(layout)) };
        Ok(Self { relaxation: Relaxation { rates: [100.0; 3], observed }, average })
    }

    pub fn step(&mut self, solver: &mut Solver, clock: &Clock) -> Result<Ledger> {
        let ledger = solver.step(clock, Some(self.relaxation.over(clock.dt, [0.5; 2])))?;
        self.average.add(solver, clock)?;
        Ok(ledger)
    }
}
