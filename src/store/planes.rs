//! Plane sets: `planes`, f32 `[count, x₂, x₁, component]`, and `time`, `[count]`.
//!
//! [`super::arrays`] reads them, as it does any other stack of planes.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use ndarray::{ArrayView4, s};

use super::{atomic, hdf};

/// The value of the `format_version` attribute. A file without one is read as version 1.
pub const FORMAT_VERSION: u32 = 1;

/// Writes a plane set of any length, a few planes at a time. The file appears on
/// [`finish`](Self::finish); a writer that is dropped before then leaves nothing behind.
pub struct PlaneWriter {
    path: PathBuf,
    file: Option<hdf5::File>,
    /// `[x₂, x₁, component]`
    shape: [usize; 3],
    count: usize,
}

impl PlaneWriter {
    pub fn create(path: &Path, shape: [usize; 3]) -> Result<Self> {
        let mut writer = Self { path: path.to_owned(), file: None, shape, count: 0 };
        writer.begin().with_context(|| format!("cannot write {}", path.display()))?;
        Ok(writer)
    }

    fn begin(&mut self) -> Result<()> {
        let draft = atomic::draft_of(&self.path);
        // The system names the cause of a failure more clearly than HDF5 does.
        fs::File::create(&draft)?;
        let file = self.file.insert(hdf::create(&draft)?);
        let [height, width, components] = self.shape;
        hdf::stamp(file, FORMAT_VERSION)?;
        let planes = file.new_dataset::<f32>().chunk((1, height, width, components));
        planes.shape((0.., height, width, components)).create("planes")?;
        file.new_dataset::<f64>().chunk(1024).shape(0..).create("time")?;
        Ok(())
    }

    /// The open draft, for attributes and further datasets.
    pub fn file(&self) -> &hdf5::File {
        self.file.as_ref().expect("open until finished")
    }

    pub fn append(&mut self, planes: ArrayView4<f32>, times: &[f64]) -> Result<()> {
        ensure!(
            planes.shape()[1..] == self.shape && planes.shape()[0] == times.len(),
            "planes of shape {:?} with {} times do not fit {}",
            planes.shape(),
            times.len(),
            self.path.display()
        );
        self.extend(planes, times).with_context(|| format!("cannot write {}", self.path.display()))
    }

    fn extend(&mut self, planes: ArrayView4<f32>, times: &[f64]) -> Result<()> {
        let (start, end) = (self.count, self.count + times.len());
        if start == end {
            return Ok(());
        }
        let [height, width, components] = self.shape;
        let dataset = self.file().dataset("planes")?;
        dataset.resize((end, height, width, components))?;
        dataset.write_slice(&planes.as_standard_layout(), s![start..end, .., .., ..])?;
        let dataset = self.file().dataset("time")?;
        dataset.resize(end)?;
        dataset.write_slice(times, start..end)?;
        self.count = end;
        Ok(())
    }

    /// Publishes the file, and returns the number of planes in it.
    pub fn finish(mut self) -> Result<usize> {
        let file = self.file.take().expect("open until finished");
        file.close().with_context(|| format!("cannot write {}", self.path.display()))?;
        atomic::publish(&self.path)?;
        Ok(self.count)
    }
}

impl Drop for PlaneWriter {
    fn drop(&mut self) {
        self.file = None;
        fs::remove_file(atomic::draft_of(&self.path)).ok();
    }
}
