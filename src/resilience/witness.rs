//! Scoring an inexact recovery against the field that a wipe destroyed. No method can reach it.

use std::path::Path;

use anyhow::Result;
use ndarray::{Array3, Axis, s};
use serde::{Deserialize, Serialize};

use super::remains::Gap;
use crate::backend::Transform;
use crate::comm::Comm;
use crate::grid::Modes;
use crate::store::field::Origin;
use crate::store::shared::{self, SharedFile};

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Scores {
    /// The mean of |v − v_true|² over the gap, divided by the mean of |v_true|² over the box.
    pub gap_error: f64,
    /// The same with both means over the box.
    pub error: f64,
}

/// The velocity before the failure, if it is known.
pub struct Witness(Option<Modes>);

impl Witness {
    pub fn of(truth: Option<Modes>) -> Self {
        Self(truth)
    }

    /// `None` without a truth, or if it is zero.
    pub fn score(&self, comm: &Comm, gap: &Gap, recovered: &Modes) -> Result<Option<Scores>> {
        let Some(truth) = &self.0 else { return Ok(None) };
        let (mut transform, mut error) = (Transform::new(comm, &truth.layout)?, recovered.clone());
        error.add_scaled(-1.0, truth);
        // Σ|v − v_true|² in the gap, the gap's points, and ⟨|v − v_true|²⟩ and ⟨|v_true|²⟩.
        let mut sums = [0.0, 0.0, 2.0 * error.energy(), 2.0 * truth.energy()];
        for component in 0..3 {
            let pencil = transform.to_points(comm, &error, component)?;
            let points = pencil.points().zip(&pencil.values);
            for (_, value) in points.filter(|&([x1, x2, _], _)| gap.contains(x1, x2)) {
                sums[0] += value * value;
                sums[1] += f64::from(component == 0);
            }
        }
        comm.sum(&mut sums)?;
        let [in_gap, points, in_box, size] = sums;
        Ok((size > 0.0).then(|| Scores { gap_error: in_gap / points / size, error: in_box / size }))
    }

    /// Writes the plane x₃ = 0 and the spectrum, before and after.
    pub fn record(
        &self,
        comm: &Comm,
        path: &Path,
        origin: &Origin,
        gap: &Gap,
        recovered: &Modes,
    ) -> Result<()> {
        let (n, [x1s, x2s]) = (recovered.layout.n, recovered.layout.pencil());
        let in_gap = |x1: usize, x2: usize| gap.contains(x1s.start + x1, x2s.start + x2);
        let after = first_plane(comm, recovered)?;
        let before = self.0.as_ref().map(|truth| first_plane(comm, truth)).transpose()?;

        let mut damaged = before.as_ref().unwrap_or(&after).clone();
        damaged
            .indexed_iter_mut()
            .filter(|((x2, x1, _), _)| in_gap(*x1, *x2))
            .for_each(|(_, v)| *v = f32::NAN);
        let mut cuts = vec![("damaged", damaged), ("recovered", after)];
        let mut spectra = vec![("spectrum_recovered", spectrum(comm, recovered)?)];
        if let (Some(truth), Some(before)) = (&self.0, before) {
            cuts.push(("before", before));
            spectra.push(("spectrum_before", spectrum(comm, truth)?));
        }
        let lay_out = |file: &hdf5::File| {
            origin.write(file)?;
            for (name, shells) in &spectra {
                file.new_dataset_builder().with_data(shells).create(*name)?;
            }
            cuts.iter()
                .try_for_each(|(name, _)| shared::allocate::<f32>(file, name, &[n, n, 3]).map(drop))
        };
        let corner = [x2s.start, x1s.start, 0];
        let fill = |file: &SharedFile| {
            cuts.iter().try_for_each(|(name, cut)| file.write(name, &corner, cut.view()))
        };
        shared::write(comm, path, 36 * n * n, lay_out, fill)
    }
}

/// This rank's part of the plane x₃ = 0, `[x₂, x₁, component]`.
fn first_plane(comm: &Comm, modes: &Modes) -> Result<Array3<f32>> {
    let (mut transform, [x1s, x2s]) = (Transform::new(comm, &modes.layout)?, modes.layout.pencil());
    let mut plane = Array3::zeros((x2s.len(), x1s.len(), 3));
    for (component, mut values) in plane.axis_iter_mut(Axis(2)).enumerate() {
        let pencil = transform.to_points(comm, modes, component)?;
        values.zip_mut_with(&pencil.view().slice(s![0, .., ..]), |to, &from| *to = from as f32);
    }
    Ok(plane)
}

fn spectrum(comm: &Comm, modes: &Modes) -> Result<Vec<f64>> {
    let mut shells = modes.spectrum();
    comm.sum(&mut shells)?;
    Ok(shells)
}
