//! Where the time and memory of one launch have gone. Each checkpoint logs it.

use std::time::Instant;

use serde::{Deserialize, Serialize};

use crate::comm::{Comm, MpiResult};
use crate::memory;

#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub struct Tally {
    pub count: u64,
    pub seconds: f64,
}

impl Tally {
    /// Counts one more, which `began` then and ends now.
    pub fn add(&mut self, began: Instant) {
        self.count += 1;
        self.seconds += began.elapsed().as_secs_f64();
    }

    pub fn mean(&self) -> f64 {
        self.seconds / self.count as f64
    }
}

#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub struct Costs {
    pub steps: Tally,
    pub generations: Tally,
    /// Of the rank that has held most.
    pub peak_bytes: f64,
}

impl Costs {
    pub fn with_memory(self, comm: &Comm) -> MpiResult<Self> {
        Ok(Self { peak_bytes: comm.max([memory::peak() as f64])?[0], ..self })
    }
}
