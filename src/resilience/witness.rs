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

    /// Writes the plane x₃ = 0 and the spectrum before and after, and scores the whole field.
    pub fn report(
        &self,
        comm: &Comm,
        path: &Path,
        origin: &Origin,
        gap: &Gap,
        recovered: &Modes,
    ) -> Result<Option<Scores>> {
        let (layout, n) = (&recovered.layout, recovered.layout.n);
        let [x1s, x2s] = layout.pencil();
        let in_gap = |x1: usize, x2: usize| gap.contains(x1s.start + x1, x2s.start + x2);
        let mut transform = Transform::new(comm, layout)?;
        let mut before = Array3::<f32>::zeros((x2s.len(), x1s.len(), 3));
        let mut after = before.clone();
        // Σ|v − v_true|² in the gap, the same in the box, Σ|v_true|², and the gap's points.
        let mut sums = [0.0; 4];
        for component in 0..3 {
            let cut = |to: &mut Array3<f32>, from: ndarray::ArrayView3<f64>| {
                to.index_axis_mut(Axis(2), component)
                    .assign(&from.slice(s![0, .., ..]).mapv(|v| v as f32));
            };
            let new = transform.to_points(comm, recovered, component)?;
            cut(&mut after, new.view());
            let Some(truth) = &self.0 else { continue };
            let old = transform.to_points(comm, truth, component)?;
            cut(&mut before, old.view());
            for (((x1, _, x2), old), new) in old.stored().indexed_iter().zip(&new.values) {
                let (inside, error) = (f64::from(in_gap(x1, x2)), (new - old).powi(2));
                let terms = [inside * error, error, old * old, inside / 3.0];
                sums.iter_mut().zip(terms).for_each(|(sum, term)| *sum += term);
            }
        }
        comm.sum(&mut sums)?;

        let mut damaged = if self.0.is_some() { before.clone() } else { after.clone() };
        damaged
            .indexed_iter_mut()
            .filter(|((x2, x1, _), _)| in_gap(*x1, *x2))
            .for_each(|(_, v)| *v = f32::NAN);
        let mut cuts = vec![("damaged", damaged), ("recovered", after)];
        let mut spectra = vec![("spectrum_recovered", spectrum(comm, recovered)?)];
        if let Some(truth) = &self.0 {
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
        shared::write(comm, path, 36 * n * n, lay_out, fill)?;

        let [in_gap, in_box, size, points] = sums;
        let gap_error = in_gap / points / (size / (n as f64).powi(3));
        Ok((size > 0.0).then_some(Scores { gap_error, error: in_box / size }))
    }
}

fn spectrum(comm: &Comm, modes: &Modes) -> Result<Vec<f64>> {
    let mut shells = modes.spectrum();
    comm.sum(&mut shells)?;
    Ok(shells)
}
