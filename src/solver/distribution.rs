//! Probability densities of the velocity components and of the vertical vorticity.

use anyhow::Result;
use num_complex::Complex64;

use super::Solver;
use crate::backend::{Histogram, Transform};
use crate::comm::Comm;
use crate::grid::{Modes, Pencil};

const BINS: usize = 101;

pub struct Density {
    pub quantity: &'static str,
    /// (value, density) at the middle of each bin. The bins span the largest magnitude.
    pub bins: Vec<(f64, f64)>,
}

/// The densities of the quantities that are not zero everywhere.
pub fn densities(solver: &mut Solver) -> Result<Vec<Density>> {
    let (comm, mut all) = (solver.comm, Vec::new());
    let histograms = match solver.backend.histograms(comm, BINS)? {
        Some(histograms) => histograms,
        None => histograms(comm, solver.state()?)?,
    };
    for (quantity, histogram) in ["v1", "v2", "v3", "vorticity3"].into_iter().zip(histograms) {
        let Histogram { extent, counts } = histogram;
        if !extent.is_normal() {
            continue;
        }
        let mut counts: Vec<f64> = counts.into_iter().map(|count| count as f64).collect();
        comm.sum(&mut counts)?;
        let width = 2.0 * extent / BINS as f64;
        let per_count = 1.0 / (width * (solver.layout.n as f64).powi(3));
        let bin = |(bin, count)| ((bin as f64 + 0.5) * width - extent, count * per_count);
        all.push(Density { quantity, bins: counts.into_iter().enumerate().map(bin).collect() });
    }
    Ok(all)
}

fn histograms(comm: &Comm, mut modes: Modes) -> Result<[Histogram; 4]> {
    let mut transform = Transform::new(comm, &modes.layout)?;
    let mut of = |modes: &Modes, c| histogram(comm, &transform.to_points(comm, modes, c)?);
    let (v1, v2, v3) = (of(&modes, 0)?, of(&modes, 1)?, of(&modes, 2)?);
    for (k, v) in modes.iter_mut() {
        v[2] = Complex64::I * (v[1] * f64::from(k[0]) - v[0] * f64::from(k[1]));
    }
    Ok([v1, v2, v3, of(&modes, 2)?])
}

fn histogram(comm: &Comm, pencil: &Pencil) -> Result<Histogram> {
    let [extent] = comm.max([pencil.values.iter().fold(0.0, |most, v| v.abs().max(most))])?;
    let (per_width, mut counts) = (BINS as f64 / (2.0 * extent), vec![0; BINS]);
    for value in &pencil.values {
        counts[(((value + extent) * per_width) as usize).min(BINS - 1)] += 1;
    }
    Ok(Histogram { extent, counts })
}
