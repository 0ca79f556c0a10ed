//! What a nudged run writes: its error against the truth, its average, and its twin.

use std::path::Path;

use anyhow::Result;
use ndarray::Axis;
use serde::Serialize;

use super::write_field;
use crate::grid::Modes;
use crate::inpaint::score::Errors;
use crate::run::Case;
use crate::run::nudging::plane::pixels_of;
use crate::run::nudging::{Nudger, Reference};
use crate::run::simulation::Progress;
use crate::solver::nudging::Average;
use crate::solver::{Solver, tidy};
use crate::store::hdf;
use crate::store::planes::PlaneWriter;
use crate::store::tables::Tables;

pub const ERRORS: &str = "nudging.csv";
pub const ERROR_SPECTRA: &str = "nudging_spectra.csv";
pub const GAP_ERRORS: &str = "nudging_gap.csv";
pub const AVERAGE: &str = "average.h5";
pub const TWIN: &str = "twin.h5";

#[derive(Serialize)]
struct Total {
    step: u64,
    time: f64,
    /// The rms of v − v_true, over that of v_true.
    error: f64,
    /// The mean rate at which ln(error) has grown since the first row that the average covers.
    exponent: f64,
    error_energy: f64,
    truth_energy: f64,
    inexact: usize,
}

#[derive(Serialize)]
struct Shell {
    step: u64,
    time: f64,
    k: usize,
    error_energy: f64,
    truth_energy: f64,
    inexact: usize,
}

#[derive(Serialize)]
struct Gap {
    step: u64,
    time: f64,
    /// Of the mean along x₃ at this moment.
    instant_gap_error: f64,
    /// Of the average so far; NaN before it begins.
    gap_error: f64,
    profile_peak: f64,
    inexact: usize,
}

/// A nudged run at one moment.
pub struct Report<'r, 'a> {
    pub case: &'r Case,
    pub nudger: &'r mut Nudger<'a>,
    pub solver: &'r mut Solver<'a>,
    pub progress: &'r mut Progress,
}

impl Report<'_, '_> {
    /// The rows that go with those of the statistics and of the spectra.
    pub fn rows(&mut self, tables: &Tables, stats: bool, spectra: bool) -> Result<()> {
        if stats {
            self.gap_row(tables)?;
        }
        let Some(truth) = self.nudger.truth()? else { return Ok(()) };
        let mut difference = self.solver.state()?;
        difference.add_scaled(-1.0, &truth);
        let [mut errors, mut truths] = [difference, truth].map(|modes| modes.spectrum());
        self.solver.comm.sum(&mut errors)?;
        self.solver.comm.sum(&mut truths)?;
        let Progress { clock, inexact, .. } = &self.progress;
        let (step, time, inexact) = (clock.step, tidy(clock.time), inexact.len());
        if stats {
            let (error_energy, truth_energy): (f64, f64) =
                (errors.iter().sum(), truths.iter().sum());
            let error = (error_energy / truth_energy).sqrt();
            let exponent = self.exponent(time, error).unwrap_or(f64::NAN);
            let row = Total { step, time, error, exponent, error_energy, truth_energy, inexact };
            tables.append(ERRORS, [row])?;
        }
        if spectra {
            let shell = |(k, (error_energy, truth_energy))| Shell {
                step,
                time,
                k,
                error_energy,
                truth_energy,
                inexact,
            };
            tables.append(ERROR_SPECTRA, errors.into_iter().zip(truths).enumerate().map(shell))?;
        }
        Ok(())
    }

    fn exponent(&mut self, time: f64, error: f64) -> Option<f64> {
        let from = self.nudger.average.as_ref().map_or(0.0, |average| average.from);
        if time < from || !error.is_normal() {
            return None;
        }
        let (since, first) = *self.progress.first_error.get_or_insert((time, error));
        (time > since).then(|| (error / first).ln() / (time - since))
    }

    fn mean(&self) -> Option<Modes> {
        self.nudger.average.as_ref()?.mean(self.progress.clock.time)
    }

    fn gap_row(&mut self, tables: &Tables) -> Result<()> {
        let Reference { missing: Some(missing), intact: Some(intact), .. } = &self.nudger.reference
        else {
            return Ok(());
        };
        let (comm, truth, mask) =
            (self.solver.comm, intact.0.view().insert_axis(Axis(0)), missing.mask());
        let score = |modes: Modes| -> Result<Errors> {
            let pixels = pixels_of(comm, &modes, intact.0.side)?.insert_axis(Axis(0));
            Ok(Errors::of(pixels.view(), truth, &mask))
        };
        let instant = score(self.solver.modes(&Average::layout_in(&self.solver.layout))?)?;
        let mean = self.mean().map(score).transpose()?;
        let row = Gap {
            step: self.progress.clock.step,
            time: tidy(self.progress.clock.time),
            instant_gap_error: instant.gap,
            gap_error: mean.as_ref().map_or(f64::NAN, |errors| errors.gap),
            profile_peak: mean.as_ref().map_or(f64::NAN, Errors::peak),
            inexact: self.progress.inexact.len(),
        };
        tables.append(GAP_ERRORS, [row])
    }

    /// The files that go with `final.h5`.
    pub fn finals(&mut self, folder: &Path) -> Result<()> {
        let (comm, origin) = (self.solver.comm, self.progress.origin());
        if let Some(mean) = self.mean() {
            let side = self.nudger.reference.plane_side().unwrap_or(self.case.grid.n);
            let pixels = pixels_of(comm, &mean, side)?.insert_axis(Axis(0));
            comm.on_root(|| {
                let mut writer = PlaneWriter::create(&folder.join(AVERAGE), [side, side, 3])?;
                writer.append(pixels.view(), &[origin.time])?;
                hdf::set_text(writer.file(), "case", &origin.case)?;
                hdf::set(writer.file(), "inexact", origin.inexact.len() as u32)?;
                writer.finish()
            })?;
        }
        if let Some(twin) = self.nudger.twin()? {
            write_field(comm, &folder.join(TWIN), &twin, self.case.compute.precision, &origin)?;
        }
        Ok(())
    }
}
