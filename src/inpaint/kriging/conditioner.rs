//! The mean of a Gaussian field in a gap, given the rest of the plane.
//!
//! With the precision Q = S⁻¹, the mean minimises vᴴ Q v over the gap values g, so it solves
//! Q_gg g = −Q_gk k. Q is a convolution and costs two transforms a component.

use faer::linalg::solvers::{Llt, Solve};
use faer::{Mat, Side};
use ndarray::{Array3, Array4, ArrayView3, ArrayView4, Axis, s};
use num_complex::Complex64;

use super::descent::descend;
use super::spectrum::{Layer, Spectrum};
use crate::inpaint::Mask;
use crate::inpaint::fourier::Fourier;
use crate::inpaint::mask::Pixel;

/// The most unknowns that are solved by Cholesky's method: a matrix of 300 MB.
const MAX_DIRECT: usize = 6144;
/// Iterations stop when vᴴ Q v is within this share of its minimum.
const TOLERANCE: f64 = 1e-4;
const MAX_ITERATIONS: usize = 1000;
/// Planes whose right-hand sides are solved together.
const BATCH: usize = 256;

pub struct Conditioner {
    fourier: Fourier,
    covariance: Spectrum,
    precision: Spectrum,
    /// The unknowns, as indices of a [`Layer`].
    unknowns: Vec<[usize; 3]>,
    factor: Option<Llt<f64>>,
}

pub fn layer_of(plane: ArrayView3<f32>) -> Layer {
    let (height, width, components) = plane.dim();
    Array3::from_shape_fn((components, height, width), |(c, x2, x1)| {
        f64::from(plane[[x2, x1, c]]).into()
    })
}

impl Conditioner {
    /// `planes` is the number of real planes that it will fill, which decides whether a
    /// factorisation pays.
    pub fn new(spectrum: &Spectrum, mask: &Mask, planes: usize) -> Self {
        let [covariance, precision] = spectrum.regular_pair();
        let gap = mask.gap();
        let of_component = |c| gap.iter().map(move |&(x2, x1): &Pixel| [c, x2, x1]);
        let unknowns: Vec<_> = (0..spectrum.components()).flat_map(of_component).collect();
        let pays = unknowns.len() <= MAX_DIRECT.min(planes.saturating_mul(1024));
        let fourier = Fourier::new(mask.size());
        let mut conditioner = Self { fourier, covariance, precision, unknowns, factor: None };
        conditioner.factor = pays.then(|| conditioner.factorize()).flatten();
        conditioner
    }

    fn factorize(&self) -> Option<Llt<f64>> {
        let (height, width) = self.precision.size();
        let mut kernel = self.precision.0.clone() / (height * width) as f64;
        for (a, b) in ndarray::indices((kernel.dim().2, kernel.dim().3)) {
            self.fourier.backward(kernel.slice_mut(s![.., .., a, b]));
        }
        let lag =
            |to: usize, from: usize, side| if to < from { to + side - from } else { to - from };
        let entry = |i: usize, j: usize| {
            let ([a, x2, x1], [b, y2, y1]) = (self.unknowns[i], self.unknowns[j]);
            if i < j { 0.0 } else { kernel[[lag(x2, y2, height), lag(x1, y1, width), a, b]].re }
        };
        Mat::from_fn(self.unknowns.len(), self.unknowns.len(), entry).llt(Side::Lower).ok()
    }

    fn convolve(&self, spectrum: &Spectrum, mut layer: Layer) -> Layer {
        layer.outer_iter_mut().for_each(|component| self.fourier.forward(component));
        spectrum.multiply(&mut layer);
        layer.outer_iter_mut().for_each(|component| self.fourier.backward(component));
        layer
    }

    fn gather(&self, layer: &Layer) -> Vec<Complex64> {
        self.unknowns.iter().map(|&index| layer[index]).collect()
    }

    fn scatter(&self, values: &[Complex64], layer: &mut Layer) {
        self.unknowns.iter().zip(values).for_each(|(&index, &value)| layer[index] = value);
    }

    /// Conjugate gradients from the gap values in `layer`, preconditioned by S_gg.
    pub fn fill_layer(&self, layer: &mut Layer) {
        let in_gap = |spectrum, values: &[Complex64]| {
            let mut spread = Layer::zeros(layer.dim());
            self.scatter(values, &mut spread);
            self.gather(&self.convolve(spectrum, spread))
        };
        let slope = self.convolve(&self.precision, layer.clone());
        let objective: f64 = layer.iter().zip(&slope).map(|(v, q)| (v.conj() * q).re).sum();
        let excesses = descend(
            self.gather(&slope),
            |values| in_gap(&self.precision, values),
            |values| in_gap(&self.covariance, values),
            MAX_ITERATIONS,
            |excess, fallen| excess <= TOLERANCE * (objective - fallen).abs(),
        );
        self.unknowns.iter().zip(excesses).for_each(|(&index, excess)| layer[index] -= excess);
    }

    /// Fills real planes of zero mean, whose gap holds zeros.
    pub fn fill_planes(&self, blanked: ArrayView4<f32>) -> Array4<f32> {
        let mut planes = blanked.to_owned();
        for mut batch in planes.axis_chunks_iter_mut(Axis(0), BATCH) {
            let mut values = Mat::zeros(self.unknowns.len(), batch.len_of(Axis(0)));
            for (plane, column) in batch.outer_iter().zip(values.col_iter_mut()) {
                let mut layer = layer_of(plane);
                match self.factor {
                    Some(_) => layer = -self.convolve(&self.precision, layer),
                    None => self.fill_layer(&mut layer),
                }
                column.iter_mut().zip(&self.unknowns).for_each(|(to, &at)| *to = layer[at].re);
            }
            if let Some(factor) = &self.factor {
                factor.solve_in_place(&mut values);
            }
            for (mut plane, column) in batch.outer_iter_mut().zip(values.col_iter()) {
                for (&[c, x2, x1], &value) in self.unknowns.iter().zip(column.iter()) {
                    plane[[x2, x1, c]] = value as f32;
                }
            }
        }
        planes
    }
}
