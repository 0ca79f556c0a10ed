//! The `[output]` and `[database]` sections.

use serde::{Deserialize, Serialize};

use crate::grid::{Grid, MAX_N};
use crate::invalid::{Invalid, not_negative, positive, require};
use crate::solver::{Schedule, Time, tidy};

/// The `[output]` section. Intervals are in the flow's own time.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields, default)]
pub struct Output {
    pub stats_every: Option<f64>,
    /// For spectra, fluxes and probability densities.
    pub spectra_every: Option<f64>,
    pub snapshot_every: Option<f64>,
    pub checkpoint_every: Option<f64>,
    /// The longest wall time between two checkpoints.
    pub checkpoint_minutes: f64,
}

impl Default for Output {
    fn default() -> Self {
        Self {
            stats_every: None,
            spectra_every: None,
            snapshot_every: None,
            checkpoint_every: None,
            checkpoint_minutes: 30.0,
        }
    }
}

impl Output {
    pub fn settle(&mut self, time: &Time) -> Result<(), Invalid> {
        // Whole steps, so that the default never cuts a fixed step short.
        let usual = time.dt.map_or(0.1, |dt| tidy(dt * (0.1 / dt).round().max(1.0)));
        let stats = *self.stats_every.get_or_insert(usual);
        self.spectra_every.get_or_insert(tidy(stats * (1.0 / stats).round().max(1.0)));
        let intervals = [
            ("output.stats_every", self.stats_every),
            ("output.spectra_every", self.spectra_every),
            ("output.snapshot_every", self.snapshot_every),
            ("output.checkpoint_every", self.checkpoint_every),
        ];
        for (key, interval) in intervals {
            interval.map_or(Ok(()), |interval| time.validate_interval(key, interval))?;
        }
        positive("output.checkpoint_minutes", self.checkpoint_minutes)
    }

    /// Of the statistics and of the spectra.
    pub fn table_schedules(&self) -> [Schedule; 2] {
        [self.stats_every, self.spectra_every].map(|every| Schedule::every(every.expect("settled")))
    }

    pub fn checkpoints(&self) -> Option<Schedule> {
        self.checkpoint_every.map(Schedule::every)
    }
}

/// The `[database]` section: snapshots cut to |k| < n/2, on n points a side.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Database {
    #[serde(default)]
    pub start: f64,
    pub every: f64,
    pub n: Option<usize>,
}

impl Database {
    pub fn settle(&mut self, grid: &Grid, time: &Time) -> Result<(), Invalid> {
        not_negative("database.start", self.start)?;
        time.validate_interval("database.every", self.every)?;
        let (n, most) = (*self.n.get_or_insert(grid.n.min(64)), grid.n.clamp(64, MAX_N));
        require!((4..=most).contains(&n), "database.n", "= {n} must be between 4 and {most}");
        Ok(())
    }
}
