//! The energy spectrum of a set of planes, and each plane's u′ and Taylor microscale.

use ndarray::ArrayView4;

use crate::inpaint::Domain;
use crate::inpaint::calculus::{Calculus, component};
use crate::inpaint::fourier::{Fourier, ring_of};

/// A ring with less than this share of the strongest ring's energy holds only rounding errors.
const EMPTY: f64 = 1e-10;

/// E(k) = ½ Σ |v̂|² over the modes with round(|k|) = k (Eq. 6), averaged over the planes.
pub fn spectrum_of(planes: ArrayView4<f32>) -> Vec<f64> {
    let (count, height, width, components) = planes.dim();
    let rings =
        ndarray::Array2::from_shape_fn((height, width), |mode| ring_of(mode, (height, width)));
    let mut spectrum = vec![0.0; rings.fold(0, |most, &ring| most.max(ring)) + 1];
    let fourier = Fourier::new((height, width));
    for plane in planes.outer_iter() {
        for modes in (0..components).map(|c| fourier.modes_of(component(plane, c).view())) {
            rings.iter().zip(modes).for_each(|(&ring, mode)| spectrum[ring] += mode.norm_sqr());
        }
    }
    spectrum.into_iter().map(|sum| sum / (2 * count) as f64).collect()
}

pub struct Survey {
    pub spectrum: Vec<f64>,
    /// The last ring that is whole.
    last_ring: usize,
    /// u′, the root of the components' mean variance, and λ² = Σ var(vᵢ) / Σ ⟨(∂vᵢ/∂xᵢ)²⟩ over the
    /// two directions of the plane.
    scales: Vec<[f64; 2]>,
}

impl Survey {
    pub fn of(planes: ArrayView4<f32>, domain: Domain) -> Self {
        let (_, height, width, components) = planes.dim();
        let calculus = Calculus::new((height, width), domain);
        let scales = planes.outer_iter().map(|plane| {
            let parts: Vec<_> = (0..components).map(|c| component(plane, c)).collect();
            let variances: Vec<f64> = parts.iter().map(|part| part.flatten().var(0.0)).collect();
            let (mut variance, mut slopes) = (0.0, 0.0);
            for direction in 0..2 {
                let along = direction.min(components - 1);
                variance += variances[along];
                slopes += calculus
                    .derivative(parts[along].view(), direction)
                    .pow2()
                    .mean()
                    .expect("a pixel");
            }
            [variances.iter().sum::<f64>() / components as f64, variance / slopes].map(f64::sqrt)
        });
        Self {
            scales: scales.collect(),
            spectrum: spectrum_of(planes),
            last_ring: height.max(width) / 2 - 1,
        }
    }

    /// The mean relative errors of u′ and of λ over the planes, and of E(k) over the rings.
    pub fn errors_against(&self, truth: &Self) -> [f64; 3] {
        let mean_error = |pairs: &mut dyn Iterator<Item = (f64, f64)>| {
            let errors =
                pairs.map(|(own, truth)| (own / truth - 1.0).abs()).filter(|e| e.is_finite());
            let (sum, count) =
                errors.fold((0.0, 0.0), |(sum, count), error| (sum + error, count + 1.0));
            sum / count
        };
        let pairs = || self.scales.iter().zip(&truth.scales);
        let [u_prime, microscale] =
            [0, 1].map(|i| mean_error(&mut pairs().map(|(a, b)| (a[i], b[i]))));
        let floor = EMPTY * truth.spectrum.iter().copied().fold(0.0, f64::max);
        let rings = (1..=self.last_ring).map(|k| (self.spectrum[k], truth.spectrum[k]));
        [u_prime, microscale, mean_error(&mut rings.filter(|&(_, truth)| truth > floor))]
    }
}
