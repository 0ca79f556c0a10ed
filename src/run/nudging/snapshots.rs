//! A series of field files as a reference: linear in time, with two files in memory.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use serde::{Deserialize, Serialize};

use crate::comm::Comm;
use crate::grid::{Layout, Modes};
use crate::invalid::{Invalid, require};
use crate::solver::initial::Axis;
use crate::solver::tidy;
use crate::store::field::{FieldFile, Origin};

/// Of the series' times, which another program may have stored in f32.
const PRECISION: f64 = 2e-7;

#[derive(Clone, Serialize, Deserialize)]
pub struct Snapshots {
    /// Two or more files, with their times on the run's clock, which rise.
    files: Vec<(f64, PathBuf)>,
    pub n: usize,
}

/// Orders `v_9.h5` before `v_10.h5`.
fn by_number(path: &Path) -> (Vec<u128>, PathBuf) {
    let name = path.file_stem().unwrap_or_default().to_string_lossy();
    let numbers =
        name.split(|c: char| !c.is_ascii_digit()).filter_map(|digits| digits.parse().ok());
    (numbers.collect(), path.to_owned())
}

fn field_files(folder: &Path) -> Result<Vec<PathBuf>> {
    let entries = fs::read_dir(folder).and_then(|all| all.map(|entry| Ok(entry?.path())).collect());
    let mut paths: Vec<PathBuf> =
        entries.with_context(|| format!("cannot read the folder {}", folder.display()))?;
    paths.retain(|path| {
        let name = path.file_name().unwrap_or_default().to_string_lossy().to_lowercase();
        !name.starts_with('.') && (name.ends_with(".h5") || name.ends_with(".hdf5"))
    });
    paths.sort_by_cached_key(|path| by_number(path));
    Ok(paths)
}

impl Snapshots {
    /// Reads no values. The series' time `start` is the run's time 0. With `every`, the files are
    /// that far apart from time 0 on, in the order of the numbers in their names.
    pub fn inspect(folder: &Path, start: f64, every: Option<f64>) -> Result<Self> {
        let paths = field_files(folder)?;
        let (shown, count) = (folder.display(), paths.len());
        ensure!(count >= 2, "a series needs two or more .h5 files, and {shown} holds {count}");
        let (mut files, n) = (Vec::new(), FieldFile::inspect(&paths[0])?.n);
        for (index, path) in paths.iter().enumerate() {
            let (file, shown) = (FieldFile::inspect(path)?, path.display());
            ensure!(
                file.n == n,
                "{shown} has {}³ points, but {} has {n}³",
                file.n,
                paths[0].display()
            );
            let time = every.map_or(file.origin.time, |every| index as f64 * every);
            ensure!(time.is_finite(), "the time of {shown} is {time}");
            files.push((time - start, file.path));
        }
        files.sort_by(|a, b| a.0.total_cmp(&b.0));
        for pair in files.windows(2) {
            ensure!(
                pair[0].0 < pair[1].0,
                "{} and {} have the same attribute `time`, or none; nudging.snapshots_every spaces \
                 the files evenly",
                pair[0].1.display(),
                pair[1].1.display()
            );
        }
        Ok(Self { files, n })
    }

    /// Refuses a series that does not reach from the run's time 0, its own `start`, to `end`.
    pub fn require_cover(&self, start: f64, end: f64) -> Result<(), Invalid> {
        let (first, last) = (self.files[0].0, self.files[self.files.len() - 1].0);
        require!(
            first <= PRECISION * start.abs() && end - last <= PRECISION * (start.abs() + end),
            "nudging.snapshots",
            "covers the times {} to {}, but the run needs {start} to {}. Change time.end, or \
             nudging.snapshots_start, the time of the series at which the run starts",
            tidy(first + start),
            tidy(last + start),
            tidy(end + start)
        );
        Ok(())
    }

    /// The two files around `time`, and the share of each.
    pub fn around(&self, time: f64) -> [(usize, f64); 2] {
        let after =
            self.files.partition_point(|file| file.0 <= time).clamp(1, self.files.len() - 1);
        let (from, to) = (self.files[after - 1].0, self.files[after].0);
        let share = ((time - from) / (to - from)).clamp(0.0, 1.0);
        [(after - 1, 1.0 - share), (after, share)]
    }

    /// Each rank reads its own pencil, and keeps its own modes.
    pub fn read(&self, comm: &Comm, index: usize, layout: &Layout) -> Result<Modes> {
        let path = self.files[index].1.clone();
        let file = FieldFile { path, n: self.n, origin: Origin::default() };
        file.read(comm, layout, Axis::Z).context("nudging.snapshots")
    }
}

/// The two files around the present time. File i is always in slot i mod 2, so that a resumed run
/// adds them in the same order.
pub struct Stream {
    series: Snapshots,
    layout: Layout,
    slots: [Option<(usize, Modes)>; 2],
    pub blend: [f64; 2],
}

impl Stream {
    pub fn new(series: &Snapshots, layout: &Layout) -> Self {
        Self {
            series: series.clone(),
            layout: layout.clone(),
            slots: [None, None],
            blend: [0.0; 2],
        }
    }

    /// Moves to `time`. `arrived` gets the index and the modes of each file that this reads.
    pub fn seek(
        &mut self,
        comm: &Comm,
        time: f64,
        mut arrived: impl FnMut(usize, &Modes) -> Result<()>,
    ) -> Result<()> {
        for (index, share) in self.series.around(time) {
            let slot = &mut self.slots[index % 2];
            if slot.as_ref().is_none_or(|(held, _)| *held != index) {
                *slot = None;
                arrived(
                    index,
                    &slot.insert((index, self.series.read(comm, index, &self.layout)?)).1,
                )?;
            }
            self.blend[index % 2] = share;
        }
        Ok(())
    }

    /// The series at the present time.
    pub fn modes(&self) -> Modes {
        let mut sum = Modes::zeros(&self.layout);
        for (share, (_, modes)) in self.blend.iter().zip(self.slots.iter().flatten()) {
            sum.add_scaled(*share, modes);
        }
        sum
    }
}
