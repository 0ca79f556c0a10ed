//! The state at time 0.

use anyhow::{Context, Result};

use super::simulation::Progress;
use super::{Case, memory};
use crate::comm::Comm;
use crate::grid::{Layout, Modes, energy_of};
use crate::invalid::Invalid;
use crate::resilience::VELOCITY;
use crate::solver::{Initial, initial};
use crate::store::checkpoint::State;
use crate::store::field::FieldFile;

/// The case's field file, if it has one. It involves no other rank.
pub fn inspect(case: &Case) -> Result<Option<FieldFile>, Invalid> {
    let Initial::File { path, .. } = &case.initial else { return Ok(None) };
    let blame =
        |error| Invalid { key: "initial.path".into(), problem: format!("is of no use: {error:#}") };
    FieldFile::inspect(path).map(Some).map_err(blame)
}

/// The state, and a warning if the case's field had to be changed.
pub fn state(
    comm: &Comm,
    case: &Case,
    layout: &Layout,
) -> Result<(State<Progress>, Option<String>)> {
    let (mut progress, mut warning) = (Progress::default(), None);
    let velocity = match case.initial {
        Initial::Rest {} => Modes::zeros(layout),
        Initial::Random { energy, peak } => initial::random(comm, layout, case.seed, energy, peak)?,
        Initial::TaylorGreen {} => initial::taylor_green(layout),
        Initial::File { rotation_axis, .. } => {
            let file = comm.agree(inspect(case).map_err(Into::into))?.expect("the kind is file");
            let need = memory::for_field(&layout.reduced(file.n, layout.kept));
            memory::require(comm, need, &format!("initial.path, with {}³ points,", file.n))?;
            let mut modes = file.read(comm, layout, rotation_axis).context("initial.path")?;
            let given = modes.energy();
            modes.make_solenoidal();
            let mean = modes.get([0; 3]).map_or(0.0, |mode| energy_of([0; 3], mode));
            let mut sums = [given, modes.energy(), mean];
            comm.sum(&mut sums)?;
            let [given, kept, mean] = sums;
            progress.mean_flow = mean > 1e-10 * kept;
            progress.inexact = file.origin.inexact;
            warning = (kept < 0.99 * given).then(|| {
                format!(
                    "warning: the initial field is not solenoidal, and projection took {:.0}% of its \
                     energy. Its datasets must be indexed [z, y, x]",
                    100.0 * (1.0 - kept / given)
                )
            });
            modes
        }
    };
    Ok((State { record: progress, fields: [(VELOCITY.into(), velocity)].into() }, warning))
}
