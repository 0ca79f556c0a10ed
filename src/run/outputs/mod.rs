//! What a run writes as it goes, and when.

mod nudging;
mod rows;
mod series;
mod settings;

use std::path::{Path, PathBuf};

use anyhow::Result;
pub use series::{DATABASE, SNAPSHOTS, Series};
pub use settings::{Database, Output};

use super::Case;
use super::nudging::Nudger;
use super::simulation::Progress;
use crate::backend::Precision;
use crate::comm::Comm;
use crate::grid::Modes;
use crate::solver::{Schedule, Solver};
use crate::store::field::{self, Origin};
use crate::store::scribe::Scribe;
use crate::store::tables::Tables;
use crate::store::{atomic, xdmf};

pub const FINAL: &str = "final.h5";
pub const RECOVERY: &str = "recovery";
pub const TABLES: [&str; 7] = [
    rows::STATS,
    rows::SPECTRA,
    rows::SPECTRA_2D,
    rows::PDFS,
    nudging::ERRORS,
    nudging::ERROR_SPECTRA,
    nudging::GAP_ERRORS,
];
/// The results that are not tables.
pub const FILES: [&str; 6] =
    [FINAL, SNAPSHOTS, DATABASE, RECOVERY, nudging::AVERAGE, nudging::TWIN];

pub struct Outputs<'a> {
    comm: &'a Comm,
    case: &'a Case,
    folder: PathBuf,
    pub tables: Tables<'a>,
    pub scribe: Scribe<'a>,
    series: Vec<Series>,
    stats: Schedule,
    spectra: Schedule,
}

impl<'a> Outputs<'a> {
    pub fn new(comm: &'a Comm, case: &'a Case, folder: &Path) -> Self {
        let [stats, spectra] = case.output.table_schedules();
        let tables = Tables::new(comm, folder, &TABLES);
        Self {
            comm,
            case,
            folder: folder.to_owned(),
            tables,
            scribe: Scribe::new(comm),
            series: Series::all(case),
            stats,
            spectra,
        }
    }

    /// The next moment that a step must land on.
    pub fn next_after(&self, time: f64) -> f64 {
        let series = self.series.iter().map(|series| series.schedule);
        let all = series.chain([self.stats, self.spectra]).chain(self.case.output.checkpoints());
        all.map(|schedule| schedule.next_after(time)).fold(self.case.time.end, f64::min)
    }

    /// Removes what was written after `progress`. Returns the tables that have lost earlier rows.
    pub fn cut_back(&self, progress: &Progress) -> Result<Vec<String>> {
        self.comm.on_root(|| {
            for path in [FINAL, nudging::TWIN, nudging::AVERAGE].map(|name| self.folder.join(name))
            {
                atomic::remove(&xdmf::beside(&path))?;
                atomic::remove(&path)?;
            }
            self.series
                .iter()
                .try_for_each(|series| series.cut_back(&self.folder, progress.clock.time))
        })?;
        self.tables.cut_back(&progress.tables)
    }

    /// The end of the run gets rows whether or not they are due, and `final.h5`.
    pub fn write_due(
        &self,
        solver: &mut Solver<'a>,
        nudger: Option<&mut Nudger<'a>>,
        progress: &mut Progress,
    ) -> Result<()> {
        let (time, last) = (progress.clock.time, progress.clock.has_reached(self.case.time.end));
        let [stats, spectra] =
            [self.stats, self.spectra].map(|s| last || s.index_at(time).is_some());
        if stats || spectra {
            let diagnostics = solver.diagnostics()?;
            if stats {
                rows::stats(&self.tables, self.case, solver, &diagnostics, progress)?;
                progress.last_row = (time, progress.ledger.injected);
            }
            if spectra {
                rows::spectra(&self.tables, solver, &diagnostics, progress)?;
            }
        }
        if let Some(nudger) = nudger.filter(|_| stats || spectra) {
            let mut report = nudging::Report { case: self.case, nudger, solver, progress };
            report.rows(&self.tables, stats, spectra)?;
            if last {
                report.finals(&self.folder)?;
            }
        }
        for series in &self.series {
            if let Some(index) = series.schedule.index_at(time) {
                series.write(&self.scribe, &self.folder, index, solver, progress.origin())?;
            }
        }
        self.scribe.check()?;
        if last {
            // final.h5 says that all other results are there.
            self.scribe.wait()?;
            let (path, precision) = (self.folder.join(FINAL), self.case.compute.precision);
            write_field(self.comm, &path, &solver.state()?, precision, &progress.origin())?;
        }
        Ok(())
    }
}

/// A field file, and its XDMF.
fn write_field(
    comm: &Comm,
    path: &Path,
    modes: &Modes,
    precision: Precision,
    origin: &Origin,
) -> Result<()> {
    field::write(comm, path, modes, precision, origin)?;
    comm.on_root(|| xdmf::write(path, modes.layout.n, precision, origin.time))
}
