//! Derivatives within a plane: spectral if it is periodic, else by second-order differences.

use std::f64::consts::{PI, TAU};

use ndarray::{Array2, Array4, ArrayView2, ArrayView3, ArrayView4, Axis, Zip};
use num_complex::Complex64;
use rayon::prelude::*;

use super::Domain;
use super::fourier::Fourier;
use super::mask::Pixel;

pub struct Calculus {
    pub fourier: Fourier,
    pub domain: Domain,
    /// The side of a pixel.
    pub spacing: f64,
}

/// One component of a plane.
pub fn component(plane: ArrayView3<f32>, index: usize) -> Array2<f64> {
    let (height, width, components) = plane.dim();
    let plane = plane.as_standard_layout();
    let pixels = plane.as_slice().expect("standard layout").chunks_exact(components);
    let values = pixels.map(|pixel| f64::from(pixel[index])).collect();
    Array2::from_shape_vec((height, width), values).expect("a value for each pixel")
}

/// What `measure` gives for each plane, in their order, from all cores.
pub fn of_each<T: Send>(
    planes: ArrayView4<f32>,
    measure: impl Fn(ArrayView3<f32>) -> T + Sync,
) -> Vec<T> {
    let one = |index| measure(planes.index_axis(Axis(0), index));
    (0..planes.dim().0).into_par_iter().map(one).collect()
}

impl Calculus {
    pub fn new(size: Pixel, domain: Domain) -> Self {
        Self { fourier: Fourier::new(size), domain, spacing: TAU / size.0.max(size.1) as f64 }
    }

    /// ∂f/∂x₁ for `direction` 0, and ∂f/∂x₂ for 1.
    pub fn derivative(&self, f: ArrayView2<f64>, direction: usize) -> Array2<f64> {
        if self.domain.is_periodic() {
            return self.fourier.filter(f, |k| Complex64::new(0.0, k[direction]));
        }
        let (axis, mut slopes) = (Axis(1 - direction), Array2::zeros(f.dim()));
        for (f, mut slope) in f.lanes(axis).into_iter().zip(slopes.lanes_mut(axis)) {
            let last = f.len() - 1;
            (1..last).for_each(|i| slope[i] = f[i + 1] - f[i - 1]);
            slope[0] = 4.0 * f[1] - 3.0 * f[0] - f[2];
            slope[last] = 3.0 * f[last] - 4.0 * f[last - 1] + f[last - 2];
        }
        slopes / (2.0 * self.spacing)
    }

    /// The k that a periodic derivative multiplies by. A Nyquist mode has no slope at the pixels.
    pub fn slope_of(&self, k: f64) -> f64 {
        if k.abs() * self.spacing < PI - 1e-9 { k } else { 0.0 }
    }

    /// ω₃ = ∂v₂/∂x₁ − ∂v₁/∂x₂ of a plane with at least two components.
    pub fn vorticity(&self, plane: ArrayView3<f32>) -> Array2<f64> {
        let [v1, v2] = [0, 1].map(|index| component(plane, index));
        if !self.domain.is_periodic() {
            return self.derivative(v2.view(), 0) - self.derivative(v1.view(), 1);
        }
        // ω₃ is the imaginary part of (∂₁ − i ∂₂)(v₁ + i v₂).
        let mut pair = Zip::from(&v1).and(&v2).map_collect(|&re, &im| Complex64::new(re, im));
        self.fourier.forward(pair.view_mut());
        self.fourier.for_each(&mut pair, |[k1, k2], mode| {
            *mode *= Complex64::new(self.slope_of(k2), self.slope_of(k1));
        });
        self.fourier.backward(pair.view_mut());
        pair.mapv(|value| value.im)
    }
}

/// ω₃ of each plane, as planes of one component.
pub fn vorticity_planes(planes: ArrayView4<f32>, domain: Domain) -> Array4<f32> {
    let (count, height, width, _) = planes.dim();
    let calculus = Calculus::new((height, width), domain);
    let mut vorticity = Array4::zeros((count, height, width, 1));
    let pairs = vorticity.outer_iter_mut().zip(planes.outer_iter());
    pairs.par_bridge().for_each(|(to, plane)| {
        let mut to = to.remove_axis(Axis(2));
        to.zip_mut_with(&calculus.vorticity(plane), |to, &from| *to = from as f32);
    });
    vorticity
}
