//! What an inexact method may know: the survivors' pencils, and a little that every rank stored.

use std::collections::BTreeSet;
use std::ops::Range;

use anyhow::Result;
use ndarray::{Array2, ArrayView3, s};

use super::spectrum::Spectrum;
use crate::backend::Transform;
use crate::comm::Comm;
use crate::grid::{Layout, Modes, Pencil, Ranks, Truncation, Wavevector};
use crate::inpaint::Mask;
use crate::store::redistribute::replicate;

/// What every rank stores of the whole field.
#[derive(Clone, serde::Serialize, serde::Deserialize)]
pub struct Summary {
    /// The truncation of the sketch, and all its modes.
    sketch: Option<(Truncation, Vec<[f64; 6]>)>,
    pub(super) spectrum: Spectrum,
}

impl Summary {
    fn take(comm: &Comm, velocity: &Modes, sketch_kmax: Option<f64>) -> Result<Self> {
        let sketch = sketch_kmax.map(|kmax| {
            let layout = velocity.layout.reduced(velocity.layout.n, Truncation::up_to(kmax));
            let whole = replicate(comm, &velocity.resampled(&layout))?;
            anyhow::Ok((layout.kept, bytemuck::cast_vec(whole.values)))
        });
        Ok(Self { sketch: sketch.transpose()?, spectrum: Spectrum::measure(comm, velocity)? })
    }

    /// Whether the mode at `k` is known: the mean, or one of the sketch.
    pub(super) fn holds(&self, k: Wavevector) -> bool {
        k == [0; 3] || self.sketch.as_ref().is_some_and(|(kept, _)| kept.keeps(k))
    }

    /// The modes of the sketch that `within` has.
    pub(super) fn sketch(&self, within: &Layout) -> Option<Modes> {
        let (kept, values) = self.sketch.as_ref()?;
        let layout = Layout::new(within.n, *kept, Ranks(1, 1), 0);
        let whole = Modes { layout, values: bytemuck::cast_slice(values).to_vec() };
        let mut share = Modes::zeros(&within.reduced(within.n, *kept));
        share.overwrite_with(&whole);
        Some(share)
    }
}

/// One rank's part of an inexact generation.
pub struct Remains {
    owner: usize,
    pencils: Vec<Pencil>,
    summary: Summary,
}

impl Remains {
    pub fn take(comm: &Comm, velocity: &Modes, sketch_kmax: Option<f64>) -> Result<Self> {
        let mut transform = Transform::new(comm, &velocity.layout)?;
        let pencils = (0..3).map(|component| transform.to_points(comm, velocity, component));
        Ok(Self {
            owner: comm.rank(),
            pencils: pencils.collect::<Result<_, _>>()?,
            summary: Summary::take(comm, velocity, sketch_kmax)?,
        })
    }
}

/// The velocity after a failure, on the survivors' process grid.
pub struct Damaged {
    pub layout: Layout,
    /// The three components, with NaN in the gap.
    pub pencils: Vec<Pencil>,
    pub gap: Gap,
    pub summary: Summary,
}

/// The pencils that were lost, on the process grid of the time.
#[derive(Clone, Debug)]
pub struct Gap {
    pub lost: Vec<usize>,
    /// Indexed by the place (i₁, i₂) in the process grid.
    is_lost: Array2<bool>,
    /// i₁ for each x₁, and i₂ for each x₂.
    places: [Vec<usize>; 2],
}

impl Gap {
    pub fn new(n: usize, ranks: Ranks, lost: Vec<usize>) -> Self {
        let mut is_lost = Array2::from_elem((ranks.0, ranks.1), false);
        lost.iter().for_each(|&rank| is_lost[ranks.place_of(rank)] = true);
        let places = [ranks.0, ranks.1].map(|parts| {
            (0..parts).flat_map(|i| crate::grid::split(n, parts, i).map(move |_| i)).collect()
        });
        Self { lost, is_lost, places }
    }

    pub fn contains(&self, x1: usize, x2: usize) -> bool {
        self.is_lost[[self.places[0][x1], self.places[1][x2]]]
    }

    /// The gap on `side` points a side. One of them is missing if our point at or before it is.
    pub(super) fn mask(&self, side: usize) -> Mask {
        let n = self.places[0].len();
        Mask::from_fn((side, side), |(x2, x1)| self.contains(x1 * n / side, x2 * n / side))
    }
}

/// The part of block `a` that is in block `b`, counted from the corner of `a`.
fn overlap(a: &[Range<usize>; 2], b: &[Range<usize>; 2]) -> [Range<usize>; 2] {
    [0, 1].map(|axis| {
        let edge = |x: usize| x.clamp(a[axis].start, a[axis].end) - a[axis].start;
        edge(b[axis].start)..edge(b[axis].end)
    })
}

impl Damaged {
    /// What `gap` would leave of `velocity`. Its process grid need not be that of the ranks, so a
    /// few of them can try a method on the gap of a large job.
    pub fn of(comm: &Comm, velocity: &Modes, gap: Gap, sketch_kmax: Option<f64>) -> Result<Self> {
        let Remains { mut pencils, summary, .. } = Remains::take(comm, velocity, sketch_kmax)?;
        for pencil in &mut pencils {
            let points = pencil.points().zip(&mut pencil.values);
            points
                .filter(|&([x1, x2, _], _)| gap.contains(x1, x2))
                .for_each(|(_, v)| *v = f64::NAN);
        }
        Ok(Self { layout: velocity.layout.clone(), pencils, gap, summary })
    }

    /// This rank's share of the sketch.
    pub(super) fn sketch(&self) -> Option<Modes> {
        self.summary.sketch(&self.layout)
    }

    /// Moves the `remains` of a generation on `ranks` into `layout`. Rank `teller` has some.
    pub fn assemble(
        comm: &Comm,
        layout: &Layout,
        ranks: Ranks,
        remains: Option<&Remains>,
        teller: usize,
    ) -> Result<Self> {
        let n = layout.n;
        let summary = comm.share(teller, remains.map(|remains| &remains.summary))?;
        let owners = comm.all_gather(remains.map_or(usize::MAX, |remains| remains.owner))?;
        let present: BTreeSet<&usize> = owners.iter().collect();
        let lost = (0..ranks.count()).filter(|owner| !present.contains(owner)).collect();
        let mut pencils = Vec::new();
        for component in 0..3 {
            let parcel = |to: usize| {
                let Some(Remains { owner, pencils, .. }) = remains else { return Vec::new() };
                let [x1, x2] = overlap(&ranks.pencil_of(n, *owner), &layout.ranks.pencil_of(n, to));
                let part = pencils[component].stored().slice_move(s![x1, .., x2]);
                part.as_standard_layout().into_owned().into_raw_vec_and_offset().0
            };
            let arrived = comm.all_to_all((0..comm.size()).map(parcel).collect())?;
            let mut pencil = Pencil::zeros(layout);
            pencil.values.fill(f64::NAN);
            for (values, &owner) in arrived.iter().zip(&owners).filter(|(v, _)| !v.is_empty()) {
                let [x1, x2] = overlap(&layout.pencil(), &ranks.pencil_of(n, owner));
                let part = ArrayView3::from_shape((x1.len(), n, x2.len()), values)?;
                pencil.stored_mut().slice_move(s![x1, .., x2]).assign(&part);
            }
            pencils.push(pencil);
        }
        let gap = Gap::new(n, ranks, lost);
        Ok(Self { layout: layout.clone(), pencils, gap, summary })
    }
}
