//! The rows of the tables. In each, `inexact` counts the inexact recoveries in the past.

use anyhow::Result;
use serde::Serialize;

use crate::run::Case;
use crate::run::simulation::Progress;
use crate::solver::distribution::densities;
use crate::solver::{Diagnostics, Forcing, Ledger, Solver, tidy};
use crate::store::tables::Tables;

pub const STATS: &str = "stats.csv";
pub const SPECTRA: &str = "spectra.csv";
pub const SPECTRA_2D: &str = "spectra_2d.csv";
pub const PDFS: &str = "pdfs.csv";

#[derive(Serialize)]
struct Stats {
    step: u64,
    time: f64,
    energy: f64,
    dissipation: f64,
    energy_2d: f64,
    enstrophy: f64,
    helicity: f64,
    /// The mean rate at which the kicks added energy since the row before.
    injection: f64,
    friction: f64,
    rossby: f64,
    cfl: f64,
    resolution: f64,
    dt: f64,
    injected: f64,
    lost: f64,
    nudged: f64,
    inexact: usize,
}

#[derive(Serialize)]
struct Shell {
    step: u64,
    time: f64,
    k: usize,
    energy: f64,
    helicity: f64,
    flux: f64,
    inexact: usize,
}

#[derive(Serialize)]
struct Ring {
    time: f64,
    k_perp: usize,
    k3: usize,
    energy: f32,
    inexact: usize,
}

#[derive(Serialize)]
struct Bin {
    time: f64,
    quantity: &'static str,
    value: f32,
    density: f32,
    inexact: usize,
}

pub fn stats(
    tables: &Tables,
    case: &Case,
    solver: &Solver,
    found: &Diagnostics,
    progress: &Progress,
) -> Result<()> {
    let (clock, Ledger { injected, lost, nudged }) = (progress.clock, progress.ledger);
    let (since, added) = (clock.time - progress.last_row.0, injected - progress.last_row.1);
    let turning = case.physics.omega.abs() * case.forcing.as_ref().map_or(1.0, Forcing::wavenumber);
    let row = Stats {
        step: clock.step,
        time: tidy(clock.time),
        energy: found.energy,
        dissipation: found.dissipation,
        energy_2d: found.energy_2d,
        enstrophy: found.enstrophy,
        helicity: found.helicity,
        injection: if since > 0.0 { added / since } else { 0.0 },
        friction: found.friction,
        rossby: if turning > 0.0 { found.energy.sqrt() / turning } else { f64::INFINITY },
        cfl: solver.cfl(clock.dt),
        resolution: found.resolution,
        dt: clock.dt,
        injected,
        lost,
        nudged,
        inexact: progress.inexact.len(),
    };
    tables.append(STATS, [row])
}

pub fn spectra(
    tables: &Tables,
    solver: &mut Solver,
    found: &Diagnostics,
    progress: &Progress,
) -> Result<()> {
    let (step, time, inexact) =
        (progress.clock.step, tidy(progress.clock.time), progress.inexact.len());
    let shells = found.shells.iter().zip(found.flux()).enumerate();
    let shells = shells.map(|(k, (sums, flux))| Shell {
        step,
        time,
        k,
        energy: sums.energy,
        helicity: sums.helicity,
        flux,
        inexact,
    });
    tables.append(SPECTRA, shells)?;

    let rings = found.axisymmetric.indexed_iter().filter(|(_, energy)| **energy > 0.0);
    let rings = rings.map(|((k3, k_perp), &energy)| Ring {
        time,
        k_perp,
        k3,
        energy: energy as f32,
        inexact,
    });
    tables.append(SPECTRA_2D, rings)?;

    let densities = densities(solver)?;
    let bins = densities.iter().flat_map(|all| all.bins.iter().map(|bin| (all.quantity, *bin)));
    let bins = bins.map(|(quantity, (value, density))| Bin {
        time,
        quantity,
        value: value as f32,
        density: density as f32,
        inexact,
    });
    tables.append(PDFS, bins)
}
