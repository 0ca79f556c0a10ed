//! Derivatives within a plane: spectral if it is periodic, else by second-order differences.

use std::f64::consts::TAU;

use ndarray::{Array2, Array4, ArrayView2, ArrayView3, ArrayView4, Axis, s};
use num_complex::Complex64;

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
    plane.index_axis(Axis(2), index).mapv(f64::from)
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

    /// ω₃ = ∂v₂/∂x₁ − ∂v₁/∂x₂ of a plane with at least two components.
    pub fn vorticity(&self, plane: ArrayView3<f32>) -> Array2<f64> {
        self.derivative(component(plane, 1).view(), 0)
            - self.derivative(component(plane, 0).view(), 1)
    }
}

/// ω₃ of each plane, as planes of one component.
pub fn vorticity_planes(planes: ArrayView4<f32>, domain: Domain) -> Array4<f32> {
    let (count, height, width, _) = planes.dim();
    let calculus = Calculus::new((height, width), domain);
    let mut vorticity = Array4::zeros((count, height, width, 1));
    for (index, plane) in planes.outer_iter().enumerate() {
        let mut to = vorticity.slice_mut(s![index, .., .., 0]);
        to.zip_mut_with(&calculus.vorticity(plane), |to, &from| *to = from as f32);
    }
    vorticity
}
