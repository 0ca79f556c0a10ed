//! What an inexact method may know: the survivors' pencils, and a little that every rank stored.

use std::collections::BTreeSet;
use std::ops::Range;

use anyhow::Result;
use ndarray::{Array2, ArrayView3, s};

use crate::backend::Transform;
use crate::comm::Comm;
use crate::grid::{Layout, Modes, Pencil, Ranks, Truncation};
use crate::store::redistribute::replicate;

/// What every rank stores of the whole field.
#[derive(Clone, serde::Serialize, serde::Deserialize)]
pub struct Summary {
    /// The truncation of the sketch, and all its modes.
    sketch: Option<(Truncation, Vec<[f64; 6]>)>,
}

impl Summary {
    fn take(comm: &Comm, velocity: &Modes, sketch_kmax: Option<f64>) -> Result<Self> {
        let sketch = sketch_kmax.map(|kmax| {
            let layout = velocity.layout.reduced(velocity.layout.n, Truncation::up_to(kmax));
            let whole = replicate(comm, &velocity.resampled(&layout))?;
            anyhow::Ok((layout.kept, bytemuck::cast_vec(whole.values)))
        });
        Ok(Self { sketch: sketch.transpose()? })
    }

    /// The share of the sketch that falls to `rank` of `ranks`, on `n` points a side.
    pub fn sketch(&self, n: usize, ranks: Ranks, rank: usize) -> Option<Modes> {
        let (kept, values) = self.sketch.as_ref()?;
        let layout = Layout::new(n, *kept, Ranks(1, 1), 0);
        let whole = Modes { layout, values: bytemuck::cast_slice(values).to_vec() };
        let mut share = Modes::zeros(&Layout::new(n, *kept, ranks, rank));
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
}

/// The part of block `a` that is in block `b`, counted from the corner of `a`.
fn overlap(a: &[Range<usize>; 2], b: &[Range<usize>; 2]) -> [Range<usize>; 2] {
    [0, 1].map(|axis| {
        let edge = |x: usize| x.clamp(a[axis].start, a[axis].end) - a[axis].start;
        edge(b[axis].start)..edge(b[axis].end)
    })
}

impl Damaged {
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
