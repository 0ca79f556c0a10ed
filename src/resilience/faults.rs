//! The faults that a case injects.

use serde::{Deserialize, Serialize};

use crate::invalid::{Invalid, not_negative, require};
use crate::solver::Clock;

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Kind {
    /// The ranks lose all their data, and live on.
    #[default]
    Wipe,
    /// The ranks send themselves SIGKILL.
    Kill,
}

/// One `[[faults]]` table. It strikes at the end of the first step that reaches `time`, so it
/// changes no step.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Fault {
    pub time: f64,
    pub ranks: Vec<usize>,
    #[serde(default)]
    pub kind: Kind,
}

impl Fault {
    /// `workers` is the number of ranks that the job starts with.
    pub fn validate(&self, index: usize, workers: usize) -> Result<(), Invalid> {
        let (key, ranks) = (format!("faults[{index}].ranks"), &self.ranks);
        not_negative(&format!("faults[{index}].time"), self.time)?;
        require!(!ranks.is_empty(), key, "is empty; list the ranks that fail");
        require!(
            ranks.iter().all(|&rank| rank < workers),
            key,
            "= {ranks:?} names a rank past the last working one, {}; launch more ranks with mpirun",
            workers - 1
        );
        Ok(())
    }
}

/// The faults of one kind that are due at the same step.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Strike {
    pub kind: Kind,
    pub ranks: Vec<usize>,
    pub faults: Vec<Fault>,
}

impl Strike {
    /// Once deaths have left fewer `workers`, a fault's ranks wrap around.
    pub fn due(pending: &[Fault], clock: &Clock, workers: usize) -> Option<Self> {
        let mut due = pending.iter().filter(|fault| clock.has_reached(fault.time)).peekable();
        let kind = due.peek()?.kind;
        let faults: Vec<Fault> = due.filter(|fault| fault.kind == kind).cloned().collect();
        let listed = faults.iter().flat_map(|fault| &fault.ranks);
        let mut ranks: Vec<usize> = listed.map(|rank| rank % workers).collect();
        ranks.sort_unstable();
        ranks.dedup();
        Some(Self { kind, ranks, faults })
    }
}
