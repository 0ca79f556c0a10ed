//! Case files, the time loop and its outputs.

pub mod bench;
mod case;
pub mod casefile;
mod costs;
pub mod dataset;
pub mod folder;
mod job;
mod needs;
pub mod nudging;
pub mod outputs;
pub mod plan;
mod recovery;
pub mod signals;
mod simulation;
mod start;
pub mod study;
mod timer;

pub use case::{Case, Compute};
pub use job::{Job, Outcome};
pub use timer::Timer;

use crate::solver::Clock;

/// Follows a run. Only the first working rank calls it.
pub trait Watcher {
    fn note(&mut self, text: &str);

    /// Called after every step.
    fn progress(&mut self, clock: &Clock, end: f64, energy: f64);
}
