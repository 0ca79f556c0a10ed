//! What the wall clock and signals ask of a run: a checkpoint, or a stop.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use anyhow::Result;

use super::costs::Costs;
use super::signals;
use crate::comm::{Comm, MpiResult};
use crate::store::events::wall_time;

#[derive(Clone, Copy, Default)]
pub struct Asked {
    pub checkpoint: bool,
    pub stop: bool,
}

pub struct Timer {
    pub(super) costs: Costs,
    signalled: Arc<AtomicBool>,
    /// When to stop if steps and checkpoints took no time, in seconds since 1970.
    deadline: f64,
    last_poll: Option<Instant>,
    last_checkpoint: Instant,
    /// The longest time from one step to the next, with its outputs and checkpoints.
    longest: Duration,
}

impl Timer {
    /// Starts to listen for signals. The job must end within `wall_limit`, and within SLURM's limit.
    pub fn start(wall_limit: Option<Duration>) -> Result<Self> {
        let signalled = signals::listen()?;
        let now = wall_time();
        let slurm =
            std::env::var("SLURM_JOB_END_TIME").ok().and_then(|end| end.parse::<f64>().ok());
        let limits = wall_limit.map(|limit| limit.as_secs_f64()).into_iter();
        let left = limits.chain(slurm.map(|end| end - now)).fold(f64::INFINITY, f64::min);
        Ok(Self {
            costs: Costs::default(),
            signalled,
            deadline: now + left - (left / 10.0).min(60.0),
            last_poll: None,
            last_checkpoint: Instant::now(),
            longest: Duration::ZERO,
        })
    }

    /// Called once a step. All ranks get the same answer.
    pub fn poll(&mut self, comm: &Comm, checkpoint_minutes: f64) -> MpiResult<Asked> {
        // The wall limit stops no job before its first step, so that each one gets somewhere.
        let late = self.last_poll.replace(Instant::now()).is_some_and(|last| {
            self.longest = self.longest.max(last.elapsed());
            wall_time() + 2.0 * self.longest.as_secs_f64() > self.deadline
        });
        let stale = self.last_checkpoint.elapsed().as_secs_f64() > 60.0 * checkpoint_minutes;
        let stop = late || self.signalled.load(Ordering::Relaxed);
        let [checkpoint, stop] =
            comm.max([stale || stop, stop].map(f64::from))?.map(|yes| yes > 0.0);
        Ok(Asked { checkpoint, stop })
    }

    pub fn checkpointed(&mut self) {
        self.last_checkpoint = Instant::now();
    }

    /// Keeps the time of a recovery from counting as a step's.
    pub fn pause(&mut self) {
        self.last_poll = None;
    }
}
