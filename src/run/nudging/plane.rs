//! A damaged plane as a reference, and the way between its pixels and a grid of another size.
//!
//! Spectral interpolation of a plane with a hole rings all over the known region. So the known
//! pixels are first continued smoothly through the gap, and a grid point then counts as observed
//! only if every pixel around it is known. What the gap held plays no part.

use std::path::Path;

use anyhow::{Context, Result, ensure};
use ndarray::{Array2, Array3, ArrayView3, Axis, s};
use num_complex::Complex64;
use serde::{Deserialize, Serialize};

use crate::comm::Comm;
use crate::grid::{Layout, Modes, Truncation};
use crate::inpaint::fourier::Fourier;
use crate::inpaint::kriging::Kriging;
use crate::inpaint::layout::Layout as Gap;
use crate::inpaint::{Domain, Mask, fill};
use crate::store::arrays::PlaneSource;
use crate::store::redistribute::replicate;

/// The longest side, in pixels. Every rank holds the plane while it takes its own modes.
const MAX_SIDE: usize = 2048;

/// A [`Mask`] of a square that can be sent to other ranks.
#[derive(Clone, Serialize, Deserialize)]
pub struct Missing {
    side: usize,
    /// `[x₂][x₁]`
    pixels: Vec<bool>,
}

impl Missing {
    pub fn of(mask: &Mask) -> Self {
        Self { side: mask.size().0, pixels: mask.view().iter().copied().collect() }
    }

    pub fn mask(&self) -> Mask {
        Mask::from_fn((self.side, self.side), |(x2, x1)| self.pixels[x2 * self.side + x1])
    }

    /// Whether the point (x₁, x₂) of a grid of `n` a side lies on or between known pixels.
    pub fn spares(&self, n: usize, x1: usize, x2: usize) -> bool {
        let around = |x: usize| [x * self.side / n, (x * self.side).div_ceil(n) % self.side];
        let is_known = |row: &usize| around(x1).iter().all(|c| !self.pixels[row * self.side + c]);
        around(x2).iter().all(is_known)
    }
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Plane {
    pub side: usize,
    /// `[x₂][x₁][component]`: the known pixels and their continuation.
    values: Vec<f32>,
}

/// The intact plane, which only the scores see.
#[derive(Clone, Serialize, Deserialize)]
pub struct Intact(pub Plane);

impl Plane {
    /// Plane `index` of a file, with its gap, and the truth if the file holds it there.
    pub fn read(
        path: &Path,
        index: usize,
        gap: Option<&Gap>,
        seed: u64,
    ) -> Result<(Self, Missing, Option<Intact>)> {
        let source = PlaneSource::open(path)?;
        let [count, height, width, components] = source.shape();
        Self::check_shape((height, width, components))?;
        ensure!(index < count, "it has no plane {index}: its {count} planes count from 0");
        let plane = source.read(index..index + 1)?.remove_axis(Axis(0));
        let mask = match gap {
            None => Mask::from_fn((height, width), |_| false),
            Some(gap) if gap.is_nan() => Mask::of_nans(plane.view()),
            Some(gap) => gap.mask((height, width), seed)?,
        };
        let is_truth = mask.hides_truth(plane.view().insert_axis(Axis(0)));
        let intact = is_truth.then(|| Intact(Self::of(plane.view())));
        let continued = Self::continued(plane.view(), &mask);
        Ok((continued.with_context(|| format!("plane {index}"))?, Missing::of(&mask), intact))
    }

    pub fn check_shape((height, width, components): (usize, usize, usize)) -> Result<()> {
        ensure!(
            height == width && components == 3 && width <= MAX_SIDE,
            "nudging needs square planes of three velocity components and up to {MAX_SIDE} pixels \
             a side, but these are {width}×{height} with {components}"
        );
        Ok(())
    }

    fn of(pixels: ArrayView3<f32>) -> Self {
        Self { side: pixels.dim().0, values: pixels.iter().copied().collect() }
    }

    pub fn continued(plane: ArrayView3<f32>, mask: &Mask) -> Result<Self> {
        let planes = plane.insert_axis(Axis(0));
        let filled = fill(&Kriging::default(), planes, mask, Domain::Periodic, 0)?;
        Ok(Self::of(filled.index_axis(Axis(0), 0)))
    }

    pub fn view(&self) -> ArrayView3<'_, f32> {
        ArrayView3::from_shape((self.side, self.side, 3), &self.values).expect("a square")
    }

    /// The modes of its interpolant that `layout` keeps. Those with k₃ > 0 are zero.
    pub fn modes(&self, layout: &Layout) -> Modes {
        let (side, fourier) = (self.side as i32, Fourier::new((self.side, self.side)));
        let spectra = [0, 1, 2]
            .map(|c| fourier.modes_of(self.view().slice(s![.., .., c]).mapv(f64::from).view()));
        // A Nyquist mode is shared evenly between +k and −k.
        let share = |k: i32| f64::from((side - 2 * k.abs()).signum() + 1) / 2.0;
        Modes::from_fn(layout, |[k1, k2, k3]| {
            let at = [k2, k1].map(|k| k.rem_euclid(side) as usize);
            spectra.each_ref().map(|all| all[at] * share(k1) * share(k2) * f64::from(k3 == 0))
        })
    }
}

/// `[x₂, x₁, component]`: the part of `modes` with k₃ = 0 that `side` pixels resolve, on every rank.
pub fn pixels_of(comm: &Comm, modes: &Modes, side: usize) -> Result<Array3<f32>> {
    let resolved = modes.layout.reduced(side, Truncation::resolved_by(side).horizontal());
    let all = replicate(comm, &modes.resampled(&resolved))?;
    let (fourier, mut pixels) = (Fourier::new((side, side)), Array3::zeros((side, side, 3)));
    for (c, mut component) in pixels.axis_iter_mut(Axis(2)).enumerate() {
        let mut values = Array2::<Complex64>::zeros((side, side));
        for ([k1, k2, _], mode) in all.iter() {
            values[[k2, k1].map(|k| k.rem_euclid(side as i32) as usize)] = mode[c];
        }
        fourier.backward(values.view_mut());
        component.zip_mut_with(&values, |to, from| *to = from.re as f32);
    }
    Ok(pixels)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::grid::Ranks;

    fn flat(n: usize) -> Layout {
        Layout::new(n, Truncation::resolved_by(n).horizontal(), Ranks(1, 1), 0)
    }

    #[test]
    fn the_gap_is_not_smeared_into_the_observed_points() {
        let file = Path::new(env!("CARGO_MANIFEST_DIR")).join("input/fields/columnar_64.h5");
        let gap = "squares:16".parse().unwrap();
        let (plane, missing, intact) = Plane::read(&file, 0, Some(&gap), 1).unwrap();
        let fine = |plane: &Plane| pixels_of(&Comm::solo(), &plane.modes(&flat(256)), 256).unwrap();
        let truth = fine(&intact.unwrap().0);
        let worst = |plane: &Plane| {
            let errors = (fine(plane) - &truth).abs();
            let observed =
                errors.indexed_iter().filter(|&((x2, x1, _), _)| missing.spares(256, x1, x2));
            observed.fold(0.0, |worst, (_, error)| error.max(worst))
        };
        let holed = missing.mask().blank(plane.view().insert_axis(Axis(0))).remove_axis(Axis(0));
        let (ours, naive) = (worst(&plane), worst(&Plane::of(holed.view())));
        assert!(ours < 0.2 * naive, "{ours} against {naive}");
    }

    proptest! {
        #![proptest_config(crate::seeded(20))]

        #[test]
        fn the_interpolant_passes_through_the_pixels(side in 4..14usize, factor in 2..4usize, values in prop::collection::vec(-1.0..1.0f32, 600)) {
            let plane = Plane { side, values: values[..3 * side * side].to_vec() };
            let fine = pixels_of(&Comm::solo(), &plane.modes(&flat(factor * side)), factor * side).unwrap();
            let errors = &fine.slice(s![..;factor, ..;factor, ..]) - &plane.view();
            prop_assert!(errors.iter().all(|error| error.abs() < 1e-5));
        }

        #[test]
        fn observed_points_keep_a_pixel_away_from_the_gap(side in 4..14usize, n in 8..40usize, hole: (usize, usize)) {
            let hole = (hole.0 % side, hole.1 % side);
            let missing = Missing::of(&Mask::from_fn((side, side), |pixel| pixel == hole));
            // Distances are in units of 1/(n·side) of the box.
            let near = |x: usize, pixel: usize| {
                let apart = (x * side).abs_diff(pixel * n);
                apart.min(n * side - apart) < n
            };
            for (x2, x1) in ndarray::indices((n, n)) {
                prop_assert_eq!(missing.spares(n, x1, x2), !(near(x2, hole.0) && near(x1, hole.1)));
            }
        }
    }
}
