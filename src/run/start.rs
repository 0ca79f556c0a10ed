//! The state at time 0.

use anyhow::{Context, Result};

use super::nudging::Reference;
use super::simulation::Progress;
use super::{Case, needs};
use crate::comm::Comm;
use crate::grid::{Layout, Modes, energy_of};
use crate::invalid::Invalid;
use crate::memory;
use crate::resilience::VELOCITY;
use crate::solver::{Initial, initial};
use crate::store::checkpoint::State;
use crate::store::field::{FieldFile, Inexact};

/// A starting field, and what is known of it.
pub struct Field {
    pub modes: Modes,
    pub mean_flow: bool,
    pub inexact: Vec<Inexact>,
    /// If it had to be changed.
    pub warning: Option<String>,
}

/// The field file that `section` of a case names, if any. It involves no other rank.
pub fn inspect(initial: &Initial, section: &str) -> Result<Option<FieldFile>, Invalid> {
    let Initial::File { path, .. } = initial else { return Ok(None) };
    FieldFile::inspect(path).map(Some).map_err(Invalid::unusable(&format!("{section}.path")))
}

/// Refuses the file of `key`, with `n` points a side, if it is too large to read into `layout`.
pub fn require_memory(comm: &Comm, layout: &Layout, n: usize, key: &str) -> Result<()> {
    let need = needs::for_field(&layout.reduced(n, layout.kept));
    memory::require(comm, need, &format!("{key}, with {n}³ points,"))
}

/// The field that `section` of a case describes.
pub fn field(
    comm: &Comm,
    layout: &Layout,
    initial: &Initial,
    seed: u64,
    section: &str,
) -> Result<Field> {
    let modes = match *initial {
        Initial::Rest {} => Modes::zeros(layout),
        Initial::Random { energy, peak } => initial::random(comm, layout, seed, energy, peak)?,
        Initial::TaylorGreen {} => initial::taylor_green(layout),
        Initial::File { rotation_axis, .. } => {
            let file = comm.agree(inspect(initial, section).map_err(Into::into))?;
            let (file, key) = (file.expect("the kind is file"), format!("{section}.path"));
            require_memory(comm, layout, file.n, &key)?;
            let mut modes = file.read(comm, layout, rotation_axis).context(key)?;
            let given = modes.energy();
            modes.make_solenoidal();
            let mean = modes.get([0; 3]).map_or(0.0, |mode| energy_of([0; 3], mode));
            let mut sums = [given, modes.energy(), mean];
            comm.sum(&mut sums)?;
            let [given, kept, mean] = sums;
            let warning = (kept < 0.99 * given).then(|| {
                format!(
                    "warning: the {section} field is not solenoidal, and projection took {:.0}% of \
                     its energy. Its datasets must be indexed [z, y, x]",
                    100.0 * (1.0 - kept / given)
                )
            });
            let (mean_flow, inexact) = (mean > 1e-10 * kept, file.origin.inexact);
            return Ok(Field { modes, mean_flow, inexact, warning });
        }
    };
    Ok(Field { modes, mean_flow: false, inexact: Vec::new(), warning: None })
}

/// The state, and warnings about it.
pub fn state(
    comm: &Comm,
    case: &Case,
    reference: Option<&Reference>,
    layout: &Layout,
) -> Result<(State<Progress>, Vec<String>)> {
    let Field { modes, mean_flow, inexact, warning } =
        field(comm, layout, &case.initial, case.seed, "initial")?;
    let record = Progress { mean_flow, inexact, ..Progress::default() };
    let mut state = State { record, fields: [(VELOCITY.into(), modes)].into() };
    let warnings = reference.map(|reference| reference.join(comm, case, &mut state)).transpose()?;
    Ok((state, warning.into_iter().chain(warnings.unwrap_or_default()).collect()))
}
