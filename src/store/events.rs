//! The event log: one JSON object a line. It is never cut back, so it tells all that happened.

use std::fs::{self, File};
use std::io::Write;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::comm::Comm;
use crate::solver::{Clock, tidy};

pub const FILE: &str = "events.jsonl";

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Event {
    pub step: u64,
    pub time: f64,
    pub event: String,
    /// Seconds since 1970.
    pub wall: f64,
    #[serde(flatten)]
    pub details: Value,
}

/// Seconds since 1970.
pub fn wall_time() -> f64 {
    SystemTime::UNIX_EPOCH.elapsed().map_or(0.0, |elapsed| elapsed.as_secs_f64())
}

#[derive(Clone)]
pub struct Events(PathBuf);

impl Events {
    pub fn of(folder: &Path) -> Self {
        Self(folder.join(FILE))
    }

    /// Rank 0 adds an event. `details` is a JSON object.
    pub fn log(&self, comm: &Comm, clock: &Clock, event: &str, details: Value) -> Result<()> {
        let (step, time, event) = (clock.step, tidy(clock.time), event.to_owned());
        let logged = comm.on_root(|| {
            let mut file = File::options().read(true).append(true).create(true).open(&self.0)?;
            // A line that a crash or a full disk cut short must not spoil the next one.
            let (mut end, mut last) = (file.metadata()?.len(), [0]);
            while end > 0 && (file.read_at(&mut last, end - 1)?, last) != (1, *b"\n") {
                end -= 1;
                file.set_len(end)?;
            }
            let line =
                serde_json::to_string(&Event { step, time, event, wall: wall_time(), details })?;
            Ok(file.write_all((line + "\n").as_bytes())?)
        });
        logged.with_context(|| format!("cannot write {}", self.0.display()))
    }

    /// The whole lines so far. It involves no other rank.
    pub fn read(&self) -> Vec<Event> {
        let text = fs::read_to_string(&self.0).unwrap_or_default();
        text.lines().filter_map(|line| serde_json::from_str(line).ok()).collect()
    }
}
