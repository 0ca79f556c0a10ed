//! Recovery by a method of `inpaint`, which sees a coarse copy of the survivors' data on rank 0.

use anyhow::Result;
use ndarray::{Array4, ArrayView4, Axis, s};

use super::remains::Damaged;
use super::{Method, Recovery};
use crate::backend::Transform;
use crate::comm::Comm;
use crate::grid::{Layout, Modes, Pencil, Ranks};
use crate::inpaint::gpr::Gpr;
use crate::inpaint::pencil::{Filler, Network};
use crate::inpaint::{Domain, Mask, fill};
use crate::invalid::{Invalid, require};
use crate::store::redistribute::{lines_of, redistribute};

/// The side of the coarse copy, unless a model sets it or the run itself is coarser.
const SIDE: usize = 64;
/// The largest side that a model may ask for. Every rank holds the copy: 67 MB at this size.
const MAX_SIDE: usize = 128;

pub enum Painter {
    Network(Filler),
    Gpr,
}

impl Painter {
    /// `None` for a method that needs no coarse copy.
    pub fn new(recovery: &Recovery) -> Result<Option<Self>, Invalid> {
        let (method, model) = (recovery.method, recovery.model.as_deref());
        let (key, filler) = match method {
            Method::Dip => ("method", Filler::new(Network::Dip, None, recovery.iterations)),
            Method::Ce1 => ("model", Filler::new(Network::Ce1, model, None)),
            Method::Unet => ("model", Filler::new(Network::Unet, model, None)),
            Method::Gpr => return Ok(Some(Self::Gpr)),
            _ => return Ok(None),
        };
        let key = format!("recovery.{key}");
        let filler = filler.map_err(|error| Invalid {
            key: key.clone(),
            problem: format!("cannot serve for a recovery by {method}: {error:#}"),
        })?;
        let side = filler.side().unwrap_or(SIDE);
        require!(
            side <= MAX_SIDE,
            key,
            "learnt from {side}×{side} planes, past the limit of {MAX_SIDE} for a recovery; train \
             one on a coarser database"
        );
        Ok(Some(Self::Network(filler)))
    }

    /// The method's field, valid at all points, as modes in the damaged field's layout.
    pub fn propose(&self, comm: &Comm, damaged: &Damaged, seed: u64) -> Result<Modes> {
        let layout = &damaged.layout;
        let side = match self {
            Self::Network(filler) => filler.side(),
            Self::Gpr => None,
        };
        let coarse = layout.reduced(side.unwrap_or(layout.n.min(SIDE)), layout.kept);
        let planes = coarsen(comm, damaged, coarse.n)?;
        let filled = comm.is_root().then(|| self.alone(damaged, planes.view(), &coarse, seed));
        comm.sleep_until(0)?;
        let filled = comm.agree(filled.transpose())?;
        Ok(redistribute(comm, filled.iter().flat_map(lines_of), &coarse)?.resampled(layout))
    }

    /// All the modes of `coarse`, from the `planes` on its points.
    fn alone(
        &self,
        damaged: &Damaged,
        planes: ArrayView4<f32>,
        coarse: &Layout,
        seed: u64,
    ) -> Result<Modes> {
        let (solo, whole) = (Comm::solo(), Layout::new(coarse.n, coarse.kept, Ranks(1, 1), 0));
        let mut transform = Transform::new(&solo, &whole)?;
        let mut guess = None;
        if let Some(sketch) = damaged.summary.sketch(&whole) {
            let guess = guess.insert(Array4::<f32>::zeros(planes.dim()));
            for (component, mut values) in guess.axis_iter_mut(Axis(3)).enumerate() {
                let pencil = transform.to_points(&solo, &sketch, component)?;
                values.zip_mut_with(&pencil.view(), |to, &from| *to = from as f32);
            }
        }
        let filled = self.paint(planes, &damaged.gap.mask(coarse.n), guess, seed)?;
        let mut modes = Modes::zeros(&whole);
        for component in 0..3 {
            let pencil =
                Pencil::from_fn(&whole, |[x1, x2, x3]| filled[[x3, x2, x1, component]].into());
            transform.to_modes(&solo, &pencil, &mut modes, component)?;
        }
        Ok(modes)
    }

    fn paint(
        &self,
        planes: ArrayView4<f32>,
        mask: &Mask,
        guess: Option<Array4<f32>>,
        seed: u64,
    ) -> Result<Array4<f32>> {
        if let Self::Network(filler) = self {
            return filler.fill(planes, mask, guess.as_ref().map(|guess| guess.view()), seed);
        }
        let guess = guess.unwrap_or_else(|| Array4::zeros(planes.dim()));
        Ok(fill(&Gpr, (&planes - &guess).view(), mask, Domain::Periodic, seed)? + guess)
    }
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
