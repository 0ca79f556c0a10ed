//! The mean of a Gaussian field in a gap, given the rest of the plane.
//!
//! With the precision Q = S⁻¹, the mean minimises vᴴ Q v over the gap values g, so it solves
//! Q_gg g = −Q_gk k. Q is a convolution and costs two transforms a component.

use std::ops::Range;

use faer::linalg::solvers::{Llt, Solve};
use faer::{Mat, Side};
use ndarray::{Array3, Array4, ArrayView3, ArrayView4, Axis, s};
use num_complex::Complex64;
use rayon::prelude::*;

use super::descent::descend;
use super::spectrum::{Layer, Spectrum};
use crate::inpaint::Mask;
use crate::inpaint::band::parts;
use crate::inpaint::fourier::Fourier;
use crate::inpaint::mask::Pixel;

/// The most unknowns that are solved by Cholesky's method: a matrix of 300 MB.
const MAX_DIRECT: usize = 6144;
/// Otherwise holes of up to so many unknowns are factorised one by one, into 1 GB in all.
const MAX_HOLE: usize = 4096;
const MAX_ENTRIES: usize = 1 << 27;
/// Iterations stop when vᴴ Q v is within this share of its minimum. With factorised holes that
/// distance is an estimate and no bound, so it must be smaller.
const TOLERANCE: [f64; 2] = [1e-4, 1e-6];
const MAX_ITERATIONS: usize = 1000;
/// Planes whose right-hand sides are solved together.
const BATCH: usize = 128;

pub struct Conditioner {
    fourier: Fourier,
    covariance: Spectrum,
    precision: Spectrum,
    /// The unknowns, as indices of a [`Layer`].
    unknowns: Vec<[usize; 3]>,
    /// Those of Q_gg within each hole, whose unknowns follow each other; or none.
    factors: Vec<Llt<f64>>,
}

pub fn layer_of(plane: ArrayView3<f32>) -> Layer {
    let (height, width, components) = plane.dim();
    Array3::from_shape_fn((components, height, width), |(c, x2, x1)| {
        f64::from(plane[[x2, x1, c]]).into()
    })
}

impl Conditioner {
    /// `planes` is the number of real planes that it will fill, which decides whether a
    /// factorisation pays. For a complex layer it is zero.
    pub fn new(spectrum: &Spectrum, mask: &Mask, planes: usize) -> Self {
        let ([covariance, precision], components) =
            (spectrum.regular_pair(), spectrum.components());
        let whole = mask.count() * components <= MAX_DIRECT.min(planes.saturating_mul(1024));
        let holes = if whole || planes == 0 { vec![mask.gap()] } else { parts(mask, true) };
        let (mut unknowns, mut blocks) = (Vec::new(), Vec::new());
        for hole in holes {
            let of_component = |c| hole.iter().map(move |&(x2, x1): &Pixel| [c, x2, x1]);
            blocks.push(unknowns.len()..unknowns.len() + hole.len() * components);
            unknowns.extend((0..components).flat_map(of_component));
        }
        let sizes = || blocks.iter().map(Range::len);
        let small = blocks.len() > 1
            && sizes().all(|size| size <= MAX_HOLE)
            && sizes().map(|size| size * size).sum::<usize>() <= MAX_ENTRIES;
        let fourier = Fourier::new(mask.size());
        let mut conditioner =
            Self { fourier, covariance, precision, unknowns, factors: Vec::new() };
        if whole || small {
            conditioner.factors = conditioner.factorize(blocks).unwrap_or_default();
        }
        conditioner
    }

    fn factorize(&self, blocks: Vec<Range<usize>>) -> Option<Vec<Llt<f64>>> {
        let (height, width) = self.precision.size();
        let mut kernel = self.precision.0.clone() / (height * width) as f64;
        for (a, b) in ndarray::indices((kernel.dim().2, kernel.dim().3)) {
            self.fourier.backward(kernel.slice_mut(s![.., .., a, b]));
        }
        let lag =
            |to: usize, from: usize, side| if to < from { to + side - from } else { to - from };
        let factor = |block: Range<usize>| {
            let unknowns = &self.unknowns[block];
            let entry = |i: usize, j: usize| {
                let ([a, x2, x1], [b, y2, y1]) = (unknowns[i], unknowns[j]);
                if i < j { 0.0 } else { kernel[[lag(x2, y2, height), lag(x1, y1, width), a, b]].re }
            };
            Mat::from_fn(unknowns.len(), unknowns.len(), entry).llt(Side::Lower).ok()
        };
        blocks.into_par_iter().map(factor).collect()
    }

    /// The factor of all of Q_gg, if there is one.
    fn whole_factor(&self) -> Option<&Llt<f64>> {
        self.factors.first().filter(|_| self.factors.len() == 1)
    }

    fn convolve(&self, spectrum: &Spectrum, mut layer: Layer) -> Layer {
        layer.outer_iter_mut().for_each(|component| self.fourier.forward(component));
        spectrum.multiply(&mut layer);
        layer.outer_iter_mut().for_each(|component| self.fourier.backward(component));
        layer
    }

    /// Convolves `values` in the gap, with zeros around them, and gives the result there.
    fn in_gap(&self, spectrum: &Spectrum, values: &[Complex64]) -> Vec<Complex64> {
        let (height, width) = spectrum.size();
        let mut layer = Layer::zeros((spectrum.components(), height, width));
        self.unknowns.iter().zip(values).for_each(|(&index, &value)| layer[index] = value);
        self.gather(&self.convolve(spectrum, layer))
    }

    fn gather(&self, layer: &Layer) -> Vec<Complex64> {
        self.unknowns.iter().map(|&index| layer[index]).collect()
    }

    /// Stands in for Q_gg⁻¹: the exact inverse within each hole, or else S_gg, which
    /// takes ever more iterations for more holes, as it ties them all together.
    fn precondition(&self, mut values: &[Complex64]) -> Vec<Complex64> {
        if self.factors.is_empty() {
            return self.in_gap(&self.covariance, values);
        }
        let mut solved = Vec::with_capacity(values.len());
        for factor in &self.factors {
            let hole = values.split_off(..factor.L().nrows()).expect("a hole's unknowns");
            let mut parts = Mat::from_fn(hole.len(), 2, |i, part| [hole[i].re, hole[i].im][part]);
            factor.solve_in_place(&mut parts);
            solved.extend((0..hole.len()).map(|i| Complex64::new(parts[(i, 0)], parts[(i, 1)])));
        }
        solved
    }

    /// Conjugate gradients from the gap values in `layer`.
    pub fn fill_layer(&self, layer: &mut Layer, iterations: usize) {
        let slope = self.convolve(&self.precision, layer.clone());
        let objective: f64 = layer.iter().zip(&slope).map(|(v, q)| (v.conj() * q).re).sum();
        let tolerance = TOLERANCE[usize::from(!self.factors.is_empty())];
        let excesses = descend(
            self.gather(&slope),
            |values| self.in_gap(&self.precision, values),
            |values| self.precondition(values),
            iterations,
            |excess, fallen| excess <= tolerance * (objective - fallen).abs(),
        );
        self.unknowns.iter().zip(excesses).for_each(|(&index, excess)| layer[index] -= excess);
    }

    /// Fills real planes of zero mean, whose gap holds zeros.
    pub fn fill_planes(&self, blanked: ArrayView4<f32>) -> Array4<f32> {
        let (mut planes, factor) = (blanked.to_owned(), self.whole_factor());
        let batches = planes.axis_chunks_iter_mut(Axis(0), factor.map_or(1, |_| BATCH));
        batches.collect::<Vec<_>>().into_par_iter().for_each(|mut batch| {
            let mut values = Mat::zeros(self.unknowns.len(), batch.len_of(Axis(0)));
            for (plane, column) in batch.outer_iter().zip(values.col_iter_mut()) {
                let mut layer = layer_of(plane);
                match factor {
                    Some(_) => layer = -self.convolve(&self.precision, layer),
                    None => self.fill_layer(&mut layer, MAX_ITERATIONS),
                }
                column.iter_mut().zip(&self.unknowns).for_each(|(to, &at)| *to = layer[at].re);
            }
            if let Some(factor) = factor {
                factor.solve_in_place(&mut values);
            }
            for (mut plane, column) in batch.outer_iter_mut().zip(values.col_iter()) {
                for (&[c, x2, x1], &value) in self.unknowns.iter().zip(column.iter()) {
                    plane[[x2, x1, c]] = value as f32;
                }
            }
        });
        planes
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use rand::{Rng, SeedableRng};

    use super::*;
    use crate::inpaint::layout::blocks;

    proptest! {
        #![proptest_config(crate::seeded(6))]

        #[test]
        fn iterations_over_many_holes_find_the_direct_solution(side in 1..9usize, seed: u64) {
            let (size, mut rng) = ((48, 56), rand_chacha::ChaCha8Rng::seed_from_u64(seed));
            let (mask, spectrum) = (blocks(size, side, 0.2, &mut rng), Spectrum::power_law(size, 2, 0.0));
            let noise = Array4::from_shape_simple_fn((1, size.0, size.1, 2), || rng.random());
            let [direct, iterated] = [usize::MAX, 1].map(|planes| {
                let conditioner = Conditioner::new(&spectrum, &mask, planes);
                assert_eq!(conditioner.whole_factor().is_some(), planes > 1);
                conditioner.fill_planes(mask.blank(noise.view()).view())
            });
            prop_assert!((&direct - iterated).pow2().sum() < 1e-3 * direct.pow2().sum());
        }
    }
}
