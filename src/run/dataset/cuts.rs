//! The horizontal cuts of all snapshots, kept in a scratch file so that they can be read in any order.

use std::fs::{self, File};
use std::os::unix::fs::FileExt;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use ndarray::{Array4, ArrayViewMut4, Axis};

use super::selection::Plane;
use crate::store::arrays::PlaneSource;
use crate::store::field::FieldFile;

/// The values in a batch of planes: 1 MiB, which stays in the cache.
const BATCH: usize = 1 << 18;

pub struct Cuts {
    /// f32 `[snapshot, cut, x₂, x₁, component]`. It has no name, so no crash can leave it behind.
    file: File,
    per_snapshot: usize,
    n: usize,
    /// Of each component, over all cuts.
    pub min: [f32; 3],
    pub max: [f32; 3],
}

impl Cuts {
    /// Reads the `snapshots` that are `used`. The others leave holes in the file.
    pub fn gather(
        snapshots: &[FieldFile],
        used: &[bool],
        levels: &[usize],
        folder: &Path,
        advance: &dyn Fn(usize),
    ) -> Result<Self> {
        let (path, cannot) =
            (folder.join("cuts.part"), || format!("cannot write to {}", folder.display()));
        let opened = File::options().read(true).write(true).create(true).truncate(true).open(&path);
        let file = opened.with_context(cannot)?;
        fs::remove_file(path).with_context(cannot)?;
        let (mut min, mut max) = ([f32::INFINITY; 3], [f32::NEG_INFINITY; 3]);
        for (index, snapshot) in snapshots.iter().enumerate().filter(|(index, _)| used[*index]) {
            let source = PlaneSource::open(&snapshot.path)?;
            for (number, &level) in (index * levels.len()..).zip(levels) {
                let cut = source.read(level..level + 1)?;
                let values = cut.as_slice().expect("a new array is contiguous");
                ensure!(
                    values.iter().fold(true, |finite, value| finite & value.is_finite()),
                    "{} is damaged: it holds NaN or infinite values",
                    snapshot.path.display()
                );
                for point in values.as_chunks::<3>().0 {
                    min = [0, 1, 2].map(|component| min[component].min(point[component]));
                    max = [0, 1, 2].map(|component| max[component].max(point[component]));
                }
                let offset = number as u64 * size_of_val(values) as u64;
                file.write_all_at(bytemuck::cast_slice(values), offset).with_context(cannot)?;
            }
            advance(levels.len());
        }
        Ok(Self { file, per_snapshot: levels.len(), n: snapshots[0].n, min, max })
    }

    /// Hands `take` the planes of `set` in order, a batch at a time, with the index of its first.
    pub fn stream(
        &self,
        set: &[Plane],
        mut take: impl FnMut(usize, ArrayViewMut4<f32>) -> Result<()>,
    ) -> Result<()> {
        let (n, mut cut) = (self.n, vec![0.0f32; 3 * self.n * self.n]);
        let size = BATCH.div_ceil(cut.len());
        let mut batch = Array4::<f32>::zeros((size, n, n, 3));
        for (index, planes) in set.chunks(size).enumerate() {
            for (plane, to) in planes.iter().zip(batch.outer_iter_mut()) {
                let number = plane.snapshot as usize * self.per_snapshot + plane.cut as usize;
                let bytes: &mut [u8] = bytemuck::cast_slice_mut(&mut cut);
                let offset = number as u64 * bytes.len() as u64;
                self.file.read_exact_at(bytes, offset).context("cannot read the scratch file")?;
                roll(&cut, to.into_slice().expect("a new array is contiguous"), n, plane.shift);
            }
            take(index * size, batch.slice_axis_mut(Axis(0), (..planes.len()).into()))?;
        }
        Ok(())
    }
}

/// Shifts a periodic plane of `n`² points, as NumPy's `roll` does.
fn roll(from: &[f32], to: &mut [f32], n: usize, [rows, columns]: [u32; 2]) {
    let (width, moved) = (3 * n, 3 * columns as usize);
    for (row, from) in from.chunks_exact(width).enumerate() {
        let to = &mut to[(row + rows as usize) % n * width..][..width];
        to[moved..].copy_from_slice(&from[..width - moved]);
        to[..moved].copy_from_slice(&from[width - moved..]);
    }
}
