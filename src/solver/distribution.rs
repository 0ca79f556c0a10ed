//! Probability densities of the velocity components and of the vertical vorticity.

use anyhow::Result;
use num_complex::Complex64;

use crate::backend::Transform;
use crate::comm::Comm;
use crate::grid::{Modes, Pencil};

const BINS: usize = 101;

pub struct Density {
    pub quantity: &'static str,
    /// (value, density) at the middle of each bin. The bins span the largest magnitude.
    pub bins: Vec<(f64, f64)>,
}

/// The densities of the quantities that are not zero everywhere.
pub fn densities(comm: &Comm, mut modes: Modes) -> Result<Vec<Density>> {
    let mut transform = Transform::new(comm, &modes.layout)?;
    let mut all = Vec::new();
    for (component, quantity) in ["v1", "v2", "v3"].into_iter().enumerate() {
        all.extend(density(comm, quantity, &transform.to_points(comm, &modes, component)?)?);
    }
    for (k, v) in modes.iter_mut() {
        v[2] = Complex64::I * (v[1] * f64::from(k[0]) - v[0] * f64::from(k[1]));
    }
    all.extend(density(comm, "vorticity3", &transform.to_points(comm, &modes, 2)?)?);
    Ok(all)
}

fn density(comm: &Comm, quantity: &'static str, pencil: &Pencil) -> Result<Option<Density>> {
    let [extent] = comm.max([pencil.values.iter().fold(0.0, |most, v| v.abs().max(most))])?;
    if !extent.is_normal() {
        return Ok(None);
    }
    let (width, per_width) = (2.0 * extent / BINS as f64, BINS as f64 / (2.0 * extent));
    let mut counts = [0u64; BINS];
    for value in &pencil.values {
        counts[(((value + extent) * per_width) as usize).min(BINS - 1)] += 1;
    }
    let mut counts = counts.map(|count| count as f64);
    comm.sum(&mut counts)?;
    let per_count = per_width / (pencil.n as f64).powi(3);
    let bin = |(bin, count): (usize, f64)| ((bin as f64 + 0.5) * width - extent, count * per_count);
    Ok(Some(Density { quantity, bins: counts.into_iter().enumerate().map(bin).collect() }))
}
