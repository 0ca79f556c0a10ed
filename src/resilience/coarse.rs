//! Recovery by a network, which sees a coarse copy of the survivors' data on rank 0.

use anyhow::Result;
use ndarray::{Array4, Axis, s};

use super::remains::{Damaged, Gap};
use crate::backend::Transform;
use crate::comm::Comm;
use crate::grid::{Layout, Modes, Pencil, Ranks};
use crate::inpaint::Mask;
use crate::inpaint::pencil::Filler;
use crate::store::redistribute::{lines_of, redistribute};

/// The side of the coarse copy, unless the run itself is coarser.
const SIDE: usize = 64;

/// A coarse point is missing if the fine point at or before it is.
fn mask(gap: &Gap, n: usize, side: usize) -> Mask {
    Mask::from_fn((side, side), |(x2, x1)| gap.contains(x1 * n / side, x2 * n / side))
}

/// Samples the known points linearly onto `[x₃, x₂, x₁, 3]`. No lost point has any weight.
fn coarsen(comm: &Comm, damaged: &Damaged, side: usize) -> Result<Array4<f32>> {
    let (n, [x1s, x2s]) = (damaged.layout.n, damaged.layout.pencil());
    // For one axis: each coarse index, a fine neighbour of it within `own`, and its weight.
    let taps = |own: &std::ops::Range<usize>| {
        let pairs = (0..side).flat_map(|j| {
            let (before, past) = (j * n / side, (j * n % side) as f64 / side as f64);
            [(j, before, 1.0 - past), (j, (before + 1) % n, past)]
        });
        pairs.filter(|&(_, x, weight)| weight > 0.0 && own.contains(&x)).collect::<Vec<_>>()
    };
    let (taps1, taps2, taps3) = (taps(&x1s), taps(&x2s), taps(&(0..n)));
    let views: Vec<_> = damaged.pencils.iter().map(Pencil::view).collect();
    let mut sums = Array4::<f64>::zeros((side, side, side, 4));
    for (&(j1, x1, w1), &(j2, x2, w2)) in
        taps1.iter().flat_map(|a| taps2.iter().map(move |b| (a, b)))
    {
        for &(j3, x3, w3) in taps3.iter().filter(|_| !damaged.gap.contains(x1, x2)) {
            let values = views.iter().map(|view| view[[x3, x2 - x2s.start, x1 - x1s.start]]);
            for (index, value) in values.chain([1.0]).enumerate() {
                sums[[j3, j2, j1, index]] += w1 * w2 * w3 * value;
            }
        }
    }
    comm.sum(sums.as_slice_mut().expect("a new array is contiguous"))?;
    Ok((&sums.slice(s![.., .., .., ..3]) / &sums.slice(s![.., .., .., 3..])).mapv(|v| v as f32))
}

/// The network's field, valid at all points, as modes in the damaged field's layout.
pub fn propose(comm: &Comm, damaged: &Damaged, filler: &Filler, seed: u64) -> Result<Modes> {
    let layout = &damaged.layout;
    let side = layout.n.min(SIDE);
    let coarse = layout.reduced(side, layout.kept);
    let planes = coarsen(comm, damaged, side)?;
    let filled = comm.is_root().then(|| {
        let (solo, whole) = (Comm::solo(), Layout::new(side, coarse.kept, Ranks(1, 1), 0));
        let mut transform = Transform::new(&solo, &whole)?;
        let mut guess = None;
        if let Some(sketch) = damaged.summary.sketch(side, Ranks(1, 1), 0) {
            let guess = guess.insert(Array4::<f32>::zeros(planes.dim()));
            for (component, mut values) in guess.axis_iter_mut(Axis(3)).enumerate() {
                let pencil = transform.to_points(&solo, &sketch, component)?;
                values.zip_mut_with(&pencil.view(), |to, &from| *to = from as f32);
            }
        }
        let mask = mask(&damaged.gap, layout.n, side);
        let filled = filler.fill(planes.view(), &mask, guess.as_ref().map(|g| g.view()), seed)?;
        let mut modes = Modes::zeros(&whole);
        for component in 0..3 {
            let pencil =
                Pencil::from_fn(&whole, |[x1, x2, x3]| filled[[x3, x2, x1, component]].into());
            transform.to_modes(&solo, &pencil, &mut modes, component)?;
        }
        Ok(modes)
    });
    comm.sleep_until(0)?;
    let filled = comm.agree(filled.transpose())?;
    Ok(redistribute(comm, filled.iter().flat_map(lines_of), &coarse)?.resampled(layout))
}
