//! Numbered field files on a schedule: the snapshots and the database.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::Result;

use super::write_field;
use crate::backend::Precision;
use crate::grid::Truncation;
use crate::run::Case;
use crate::solver::{Schedule, Solver};
use crate::store::atomic;
use crate::store::field::Origin;
use crate::store::scribe::Scribe;

pub const SNAPSHOTS: &str = "snapshots";
pub const DATABASE: &str = "database";

pub struct Series {
    /// The folder within the run's. File i is of moment i of the schedule.
    pub name: &'static str,
    pub schedule: Schedule,
    pub n: usize,
    pub precision: Precision,
    kept: Truncation,
}

impl Series {
    pub fn all(case: &Case) -> Vec<Self> {
        let snapshots = case.output.snapshot_every.map(|every| Self {
            name: SNAPSHOTS,
            schedule: Schedule::every(every),
            n: case.grid.n,
            precision: case.compute.precision,
            kept: case.grid.kept(),
        });
        let database = case.database.as_ref().map(|database| {
            let n = database.n.expect("settled");
            Self {
                name: DATABASE,
                schedule: Schedule { start: database.start, every: database.every },
                n,
                precision: Precision::F32,
                kept: Truncation::sphere((n * n - 1) as i32 / 4),
            }
        });
        snapshots.into_iter().chain(database).collect()
    }

    pub fn path(&self, run: &Path, index: u64) -> PathBuf {
        run.join(self.name).join(format!("{index:06}.h5"))
    }

    pub fn write(
        &self,
        scribe: &Scribe,
        run: &Path,
        index: u64,
        solver: &mut Solver,
        origin: Origin,
    ) -> Result<()> {
        let (comm, folder) = (solver.comm, run.join(self.name));
        comm.on_root(|| atomic::make_folder(&folder))?;
        let modes = solver.modes(&solver.layout.reduced(self.n, self.kept))?;
        let (path, precision) = (self.path(run, index), self.precision);
        scribe.write(move |comm| write_field(comm, &path, &modes, precision, &origin))
    }

    /// Removes the files of moments after `time`, with their drafts and XDMF.
    pub fn cut_back(&self, run: &Path, time: f64) -> Result<()> {
        for entry in fs::read_dir(run.join(self.name)).into_iter().flatten() {
            let path = entry?.path();
            let name = path.file_name().unwrap_or_default().to_string_lossy();
            let index = name.split_once('.').and_then(|(stem, end)| {
                let ours = ["h5", "xmf"].contains(&end.trim_end_matches(".part"));
                stem.parse().ok().filter(|index: &u64| ours && stem == format!("{index:06}"))
            });
            if index.is_some_and(|index| index >= self.schedule.count_until(time)) {
                atomic::remove(&path)?;
            }
        }
        Ok(())
    }
}
