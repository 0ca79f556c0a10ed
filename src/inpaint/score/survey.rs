//! The energy spectrum of a set of planes, and each plane's u′ and Taylor microscale.

use ndarray::{Array2, ArrayView4, Zip};

use crate::inpaint::Domain;
use crate::inpaint::calculus::{Calculus, component, of_each};
use crate::inpaint::fourier::ring_of;

/// A ring with less than this share of the strongest ring's energy holds only rounding errors.
const EMPTY: f64 = 1e-10;

pub struct Survey {
    /// E(k) = ½ Σ |v̂|² over the modes with round(|k|) = k (Eq. 6), averaged over the planes.
    pub spectrum: Vec<f64>,
    /// The last ring that is whole.
    last_ring: usize,
    /// u′, the root of the components' mean variance, and λ² = Σ var(vᵢ) / Σ ⟨(∂vᵢ/∂xᵢ)²⟩ over the
    /// two directions of the plane.
    scales: Vec<[f64; 2]>,
}

impl Survey {
    pub fn of(planes: ArrayView4<f32>, domain: Domain) -> Self {
        let (count, height, width, components) = planes.dim();
        let calculus = Calculus::new((height, width), domain);
        let rings = Array2::from_shape_fn((height, width), |mode| ring_of(mode, (height, width)));
        let zeros = vec![0.0; rings.fold(0, |most, &ring| most.max(ring)) + 1];
        let surveys = of_each(planes, |plane| {
            let (mut energies, [mut all, mut along, mut slopes]) = (zeros.clone(), [0.0; 3]);
            for index in 0..components {
                let values = component(plane, index);
                let mut modes = calculus.fourier.modes_of(values.view());
                Zip::from(&rings).and(&modes).for_each(|&k, mode| energies[k] += mode.norm_sqr());
                let variance: f64 = modes.iter().skip(1).map(|mode| mode.norm_sqr()).sum();
                all += variance;
                for direction in (0..2).filter(|&d| d.min(components - 1) == index) {
                    along += variance;
                    if domain.is_periodic() {
                        calculus.fourier.for_each(&mut modes, |k, mode| {
                            slopes += calculus.slope_of(k[direction]).powi(2) * mode.norm_sqr();
                        });
                    } else {
                        let slope = calculus.derivative(values.view(), direction);
                        slopes += slope.pow2().mean().expect("a pixel");
                    }
                }
            }
            (energies, [all / components as f64, along / slopes].map(f64::sqrt))
        });
        let ring =
            |k: usize| surveys.iter().map(|(own, _)| own[k]).sum::<f64>() / (2 * count) as f64;
        Self {
            spectrum: (0..zeros.len()).map(ring).collect(),
            scales: surveys.into_iter().map(|(_, scales)| scales).collect(),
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
