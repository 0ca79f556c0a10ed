//! The two layouts of the files, and what they record of where each plane comes from.

use anyhow::{Context, Result};
use hdf5::File;
use ndarray::s;

use super::Dataset;
use super::cuts::Cuts;
use super::selection::Plane;
use crate::store::field::Origin;
use crate::store::planes::{FORMAT_VERSION, PlaneWriter};
use crate::store::{atomic, axes, hdf, shared};

pub const SETS: [&str; 2] = ["train", "test"];
/// What is recorded for each plane, beside its time.
const COLUMNS: [&str; 4] = ["level", "shift_x2", "shift_x1", "inexact"];

impl Dataset<'_> {
    fn origin_of(&self, plane: &Plane) -> &Origin {
        &self.snapshots[plane.snapshot as usize].origin
    }

    pub(super) fn times(&self, planes: &[Plane]) -> Vec<f64> {
        planes.iter().map(|plane| self.origin_of(plane).time).collect()
    }

    /// The attributes of a file that holds `planes`. The latest of them has the whole history.
    fn describe<'p>(&self, file: &File, planes: impl IntoIterator<Item = &'p Plane>) -> Result<()> {
        let latest = planes.into_iter().max_by_key(|plane| plane.snapshot);
        self.origin_of(latest.expect("no set is empty")).write_history(file)?;
        hdf::set_text(file, "settings", &serde_json::to_string(self.settings)?)
    }

    fn write_columns(&self, file: &File, prefix: &str, set: &[Plane]) -> Result<()> {
        for (index, name) in COLUMNS.iter().enumerate() {
            let value = |plane: &Plane| {
                let level = self.selection.levels[plane.cut as usize] as u32;
                let inexact = self.origin_of(plane).inexact.len() as u32;
                [level, plane.shift[0], plane.shift[1], inexact][index] as i32
            };
            let values: Vec<i32> = set.iter().map(value).collect();
            axes::column(file, &format!("{prefix}{name}"), &values)?;
        }
        Ok(())
    }

    /// All of a plane set but its planes and times.
    fn annotate(&self, file: &File, set: &[Plane]) -> Result<()> {
        self.describe(file, set)?;
        self.write_columns(file, "", set)?;
        axes::column(file, "plane", &(0..set.len() as i32).collect::<Vec<_>>())?;
        axes::coordinates(file, &["x2", "x1"], self.n)?;
        axes::column(file, "component", &[1, 2, 3])?;
        let mut datasets: Vec<(&str, &[&str])> =
            vec![("planes", &["plane", "x2", "x1", "component"]), ("time", &["plane"])];
        datasets.extend(COLUMNS.map(|name| (name, &["plane"][..])));
        axes::attach(file, &datasets)
    }

    pub(super) fn write_planes(&self, cuts: &Cuts, advance: &dyn Fn(usize)) -> Result<()> {
        let (paths, mut writers) = (self.paths(), Vec::new());
        for (set, path) in self.selection.sets.iter().zip(&paths) {
            let mut writer = PlaneWriter::create(path, [self.n, self.n, 3])?;
            cuts.stream(set, |first, batch| {
                let planes = &set[first..][..batch.dim().0];
                advance(planes.len());
                writer.append(batch.view(), &self.times(planes))
            })?;
            self.annotate(writer.file(), set)
                .with_context(|| format!("cannot write {}", path.display()))?;
            writers.push(writer);
        }
        // An older test set must never stand beside the new training set, which may hold its planes.
        atomic::remove(&paths[1])?;
        writers.into_iter().try_for_each(|writer| writer.finish().map(drop))
    }

    /// A velocity is (value + 1)·(max − min)/2 + min, with one range for both sets.
    pub(super) fn write_smart_turb(&self, cuts: &Cuts, advance: &dyn Fn(usize)) -> Result<()> {
        let (n, sets) = (self.n, &self.selection.sets);
        let range = [0, 1, 2].map(|c| (cuts.max[c] - cuts.min[c]).max(f32::MIN_POSITIVE));
        // For a whole row of points, so that the loop over it runs in vectors.
        let (min, range) = (cuts.min.repeat(n), range.repeat(n));
        atomic::write_with(&self.paths()[0], |draft| {
            let file = hdf::create(draft)?;
            hdf::stamp(&file, FORMAT_VERSION)?;
            self.describe(&file, sets.iter().flatten())?;
            axes::column(&file, "min", &cuts.min)?;
            axes::column(&file, "max", &cuts.max)?;
            for (name, set) in SETS.iter().zip(sets) {
                axes::column(&file, &format!("{name}_time"), &self.times(set))?;
                self.write_columns(&file, &format!("{name}_"), set)?;
                let dataset = shared::allocate::<f32>(&file, name, &[set.len(), n, n, 3])?;
                cuts.stream(set, |first, mut batch| {
                    let values = batch.as_slice_mut().expect("a batch is contiguous");
                    for row in values.chunks_exact_mut(3 * n) {
                        for ((value, min), range) in row.iter_mut().zip(&min).zip(&range) {
                            *value = 2.0 * ((*value - min) / range) - 1.0;
                        }
                    }
                    let count = batch.dim().0;
                    advance(count);
                    Ok(dataset.write_slice(&batch, s![first..first + count, .., .., ..])?)
                })?;
            }
            Ok(file.close()?)
        })
    }
}
