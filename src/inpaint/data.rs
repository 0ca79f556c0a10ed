//! A user's planes, with their domain and their gaps.

use std::collections::HashMap;
use std::path::Path;

use anyhow::{Result, bail, ensure};
use ndarray::{Array4, ArrayView4, Axis, Zip, s};

use super::calculus::vorticity_planes;
use super::layout::Layout;
use super::{Domain, Mask, Method, fill};
use crate::memory;
use crate::store::arrays::PlaneSource;

/// Opposite edges meet if they differ by at most this many times as much as neighbouring lines.
const MAX_JUMP: f64 = 4.0;

/// The most values of separate planes that a method gets at once, which bounds its work arrays.
const BATCH_VALUES: usize = 1 << 25;
/// The copies of separate planes that are held to learn from them, and to fill and score them; and
/// those of a volume.
const COPIES_TO_LEARN: usize = 3;
const COPIES_TO_FILL: usize = 4;
const COPIES_OF_VOLUME: usize = 10;

/// How to read a file.
#[derive(Clone, Copy, Default, clap::Args)]
pub struct Reading {
    /// What lies past the edges [default: volume for a field file, else judged from the edges]
    #[arg(long)]
    pub domain: Option<Domain>,
    /// Replace the velocity by its vertical vorticity, before any gap is cut
    #[arg(long)]
    pub vorticity: bool,
}

pub struct Data {
    pub planes: Array4<f32>,
    pub times: Vec<f64>,
    pub domain: Domain,
    /// The planes that have each gap. None for intact data.
    pub gaps: Vec<(Mask, Vec<usize>)>,
    /// The gaps are where the data is NaN.
    by_nans: bool,
}

impl Data {
    /// Data that has no gap, to learn from.
    pub fn intact(path: &Path, reading: Reading) -> Result<Self> {
        let data = Self::read(path, reading, None, COPIES_TO_LEARN, |_| Ok(None))?;
        if let Some(((plane, ..), value)) = data.planes.indexed_iter().find(|(_, v)| !v.is_finite())
        {
            bail!("plane {plane} of {} holds {value}; training needs intact data", path.display());
        }
        Ok(data)
    }

    /// At most `limit` evenly spaced planes, with the gap `layout`.
    pub fn damaged(
        path: &Path,
        reading: Reading,
        limit: Option<usize>,
        layout: &Layout,
        seed: u64,
    ) -> Result<Self> {
        let mask = |size| (!layout.is_nan()).then(|| layout.mask(size, seed)).transpose();
        let mut data = Self::read(path, reading, limit, COPIES_TO_FILL, mask)?;
        if layout.is_nan() {
            data.find_nans()?;
            if data.domain == Domain::Volume && data.gaps.len() > 1 {
                data.domain = Domain::Periodic;
            }
        }
        Ok(data)
    }

    fn read(
        path: &Path,
        reading: Reading,
        limit: Option<usize>,
        copies: usize,
        mask: impl FnOnce((usize, usize)) -> Result<Option<Mask>>,
    ) -> Result<Self> {
        let source = PlaneSource::open(path)?;
        let [count, height, width, components] = source.shape();
        let mask = mask((height, width))?;
        let taken = limit.unwrap_or(count).min(count);
        let whole = taken == count && components == 3 && !reading.vorticity;
        let copies = if source.is_field() && whole { COPIES_OF_VOLUME } else { copies };
        memory::require_alone(
            taken.saturating_mul(height * width * components * size_of::<f32>() * copies),
            &format!("working on {taken} planes of {}", path.display()),
            "take fewer at a time",
        )?;
        let (mut planes, times) = source.read_evenly(taken)?;
        let domain = match reading.domain {
            Some(domain) => domain,
            None if source.is_field() && whole => Domain::Volume,
            None if source.is_field() => Domain::Periodic,
            None => judge_edges(planes.view(), mask.as_ref(), source.is_plane_set()),
        };
        ensure!(
            domain != Domain::Volume || whole,
            "--domain volume needs all the planes of a field, with its three velocity components"
        );
        if reading.vorticity {
            ensure!(
                components >= 2 && planes.iter().all(|value| value.is_finite()),
                "--vorticity needs v1 and v2 at every pixel of {}",
                path.display()
            );
            planes = vorticity_planes(planes.view(), domain);
        }
        let gaps = mask.map(|mask| (mask, (0..times.len()).collect())).into_iter().collect();
        Ok(Self { planes, times, domain, gaps, by_nans: false })
    }

    fn find_nans(&mut self) -> Result<()> {
        let mut groups = HashMap::<Mask, Vec<usize>>::new();
        for (index, plane) in self.planes.outer_iter().enumerate() {
            let mask = Mask::of_nans(plane);
            ensure!(mask.count() < mask.view().len(), "plane {index} is NaN at every pixel");
            groups.entry(mask).or_default().push(index);
        }
        ensure!(groups.keys().any(|mask| mask.count() > 0), "mask nan: the data holds no NaN");
        self.gaps = groups.into_iter().collect();
        self.gaps.sort_by_key(|(_, planes)| planes[0]);
        self.by_nans = true;
        Ok(())
    }

    /// The gap of all planes, if the file holds the truth there and not NaN or one filler value.
    pub fn gap_with_truth(&self) -> Option<&Mask> {
        let [(mask, _)] = self.gaps.as_slice() else { return None };
        mask.hides_truth(self.planes.view()).then_some(mask)
    }

    /// The root mean square of the known values, about `mean`.
    pub fn known_size(&self, mean: &[f32]) -> f64 {
        let (mut sum, mut count) = (0.0, 0.0);
        for (mask, planes) in &self.gaps {
            for &plane in planes {
                let plane = self.planes.slice(s![plane..=plane, .., .., ..]);
                sum += mask.known_size(plane, mean).powi(2);
                count += 1.0;
            }
        }
        (sum / count).sqrt()
    }

    /// Fills every gap. `advance` hears how many more planes are done.
    pub fn fill(
        &self,
        method: &dyn Method,
        seed: u64,
        mut advance: impl FnMut(usize),
    ) -> Result<Array4<f32>> {
        let mut filled = Array4::zeros(self.planes.dim());
        let most = match self.domain {
            Domain::Volume => usize::MAX,
            _ => BATCH_VALUES.div_ceil(self.planes.len() / self.times.len()),
        };
        for (mask, planes) in &self.gaps {
            let batches = planes.len().div_ceil(most.min(method.batch(self.domain)));
            for batch in planes.chunks(planes.len().div_ceil(batches)) {
                let damaged = self.planes.select(Axis(0), batch);
                let done = fill(method, damaged.view(), mask, self.domain, seed)?;
                for (&index, plane) in batch.iter().zip(done.outer_iter()) {
                    filled.index_axis_mut(Axis(0), index).assign(&plane);
                }
                advance(batch.len());
            }
        }
        if self.by_nans {
            // A pixel may have lost only some of its components.
            filled.zip_mut_with(&self.planes, |to, &from| {
                *to = if from.is_nan() { *to } else { from }
            });
        }
        Ok(filled)
    }
}

/// Periodic if the known pixels run on across both pairs of edges. `presumed` decides for a pair
/// that the gap hides.
fn judge_edges(planes: ArrayView4<f32>, mask: Option<&Mask>, presumed: bool) -> Domain {
    let meets = |axis: usize| {
        let difference = |a: usize, b: usize| {
            let line = |index| planes.index_axis(Axis(axis + 1), index);
            let hidden = |index, along| {
                mask.is_some_and(|m| m.is_missing([(index, along), (along, index)][axis]))
            };
            let (mut sum, mut count) = (0.0, 0.0);
            Zip::indexed(line(a)).and(line(b)).for_each(|(_, along, _), &u, &v| {
                if (u - v).is_finite() && !hidden(a, along) && !hidden(b, along) {
                    sum += f64::from(u - v).powi(2);
                    count += 1.0;
                }
            });
            sum / count
        };
        let last = planes.len_of(Axis(axis + 1)) - 1;
        let (jump, step) = (difference(0, last), difference(0, 1).max(difference(last - 1, last)));
        if jump.is_nan() || step.is_nan() { presumed } else { jump <= MAX_JUMP * step }
    };
    if meets(0) && meets(1) { Domain::Periodic } else { Domain::Open }
}
