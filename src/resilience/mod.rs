//! Faults, and the recovery from them inside the running job.
//!
//! Every few steps a [`Guard`] stores a *generation* in memory. After a failure, the survivors find
//! the best generation that they still hold between them. For an exact recovery it holds each
//! rank's modes twice, on the rank and on a partner. For an inexact one it holds each rank's pencil
//! of points once, and a method proposes the pencils that were lost.

mod coarse;
mod faults;
mod guard;
mod kriging;
mod mend;
mod partners;
mod relax;
mod remains;
mod spectrum;
mod witness;

use std::path::PathBuf;

pub use faults::{Fault, Kind, Strike};
pub use guard::{Guard, Restored};
pub use mend::{Flow, Mender};
pub use remains::{Damaged, Gap};
use serde::{Deserialize, Serialize};
pub use witness::{Scores, Witness};

use crate::grid::Grid;
use crate::invalid::{Invalid, require};

/// The name of the velocity among the fields of a state.
pub const VELOCITY: &str = "velocity";

/// The largest `sketch_kmax`. Every rank holds the whole sketch: 3 MB at this size.
const MAX_SKETCH: i32 = 31;

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Method {
    #[default]
    Partner,
    Checkpoint,
    Zero,
    Kriging,
    Nudging,
    Gpr,
    Dip,
    Ce1,
    Unet,
}

impl Method {
    pub fn is_exact(self) -> bool {
        matches!(self, Self::Partner | Self::Checkpoint)
    }
}

impl std::fmt::Display for Method {
    fn fmt(&self, out: &mut std::fmt::Formatter) -> std::fmt::Result {
        self.serialize(out)
    }
}

/// The `[recovery]` section.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields, default)]
pub struct Recovery {
    pub method: Method,
    /// Steps from one generation to the next.
    pub every: Option<u64>,
    /// For `ce1` and `unet`.
    pub model: Option<PathBuf>,
    pub sketch_kmax: Option<f64>,
    /// The length of the fit of `dip` or `kriging`, or the steps of `nudging`.
    pub iterations: Option<usize>,
    /// Unless false, what a method leaves at the known points is kriged into the gap.
    pub polish: Option<bool>,
    /// Treats each run of this many ranks as a node, whatever the real nodes are.
    pub ranks_per_node: Option<usize>,
}

impl Recovery {
    pub fn validate(&self, grid: &Grid) -> Result<(), Invalid> {
        require!(self.every != Some(0), "recovery.every", "= 0 must be at least 1 step");
        require!(self.iterations != Some(0), "recovery.iterations", "= 0 must be at least 1");
        require!(
            self.ranks_per_node != Some(0),
            "recovery.ranks_per_node",
            "= 0 must be at least 1"
        );
        if let Some(kmax) = self.sketch_kmax {
            let last = grid.kept().reach[0].min(MAX_SKETCH);
            require!(
                (0.0..=f64::from(last)).contains(&kmax),
                "recovery.sketch_kmax",
                "= {kmax} must lie between 0 and {last}"
            );
        }
        Ok(())
    }
}
