//! Cross-spectra: for each mode of a plane, the covariance matrix S(k) of the components.

use faer::linalg::solvers::DenseSolveCore;
use faer::{Mat, Side};
use ndarray::{Array2, Array3, Array4, s};
use num_complex::Complex64;

use crate::inpaint::fourier::{ring_of, wavenumber, wavevector};
use crate::inpaint::mask::Pixel;
use crate::store::arrays::MAX_COMPONENTS;

/// Complex values or modes, `[component, x₂, x₁]`: one x₃ mode of a volume, or real planes.
pub type Layer = Array3<Complex64>;

/// A mode's own measurement outweighs its ring's mean once it has this many samples.
const RING_WEIGHT: f64 = 16.0;
/// Every direction gets this share of its mode's power, so that S has an inverse.
const LOADING: f64 = 1e-4;
/// Every mode gets this share of the strongest one's power.
const FLOOR: f64 = 1e-8;

/// `[k₂, k₁, component, component]`, Hermitian in the last two axes.
#[derive(Clone)]
pub struct Spectrum(pub Array4<Complex64>);

impl Spectrum {
    /// Uncorrelated components with the power (1 + k²)⁻², as a first guess.
    pub fn power_law(size: Pixel, components: usize, k3: f64) -> Self {
        Self(Array4::from_shape_fn((size.0, size.1, components, components), |(i2, i1, a, b)| {
            let [k1, k2] = wavevector((i2, i1), size);
            (f64::from(a == b) / (1.0 + k1 * k1 + k2 * k2 + k3 * k3).powi(2)).into()
        }))
    }

    /// The mean of v̂ v̂ᴴ over at least one sample, steadied by means over rings.
    pub fn measure(samples: impl Iterator<Item = Layer>) -> Self {
        let (mut sum, mut count) = (None, 0.0);
        for modes in samples {
            let (components, height, width) = modes.dim();
            let shape = (height, width, components, components);
            for ((i2, i1, a, b), sum) in sum.get_or_insert(Array4::zeros(shape)).indexed_iter_mut()
            {
                *sum += modes[[a, i2, i1]] * modes[[b, i2, i1]].conj();
            }
            count += 1.0;
        }
        let own = Self(sum.expect("at least one sample").mapv(|sum: Complex64| sum / count));
        let share = count / (count + RING_WEIGHT);
        Self(&own.0 * share + own.ring_means(count).0 * (1.0 - share))
    }

    pub fn size(&self) -> Pixel {
        (self.0.dim().0, self.0.dim().1)
    }

    pub fn components(&self) -> usize {
        self.0.dim().2
    }

    fn at(&self, (i2, i1): Pixel) -> Array2<Complex64> {
        self.0.slice(s![i2, i1, .., ..]).to_owned()
    }

    fn map(&self, mut matrix: impl FnMut(Pixel) -> Array2<Complex64>) -> Self {
        let mut mapped = self.0.clone();
        for (i2, i1) in ndarray::indices(self.size()) {
            mapped.slice_mut(s![i2, i1, .., ..]).assign(&matrix((i2, i1)));
        }
        Self(mapped)
    }

    /// Averages over rings of |k|, with (v₁, v₂) taken along and across k.
    fn ring_means(&self, samples: f64) -> Self {
        let (size, components) = (self.size(), self.components());
        let identity = Array2::<Complex64>::eye(components);
        let frame = |mode| {
            let ([k1, k2], mut frame) = (wavevector(mode, size), identity.clone());
            let (sin, cos) = k2.atan2(k1).sin_cos();
            if components >= 2 {
                let turn = ndarray::arr2(&[[cos, sin], [-sin, cos]]).mapv(Complex64::from);
                frame.slice_mut(s![..2, ..2]).assign(&turn);
            }
            frame
        };
        let mut rings = vec![(&identity * 0.0, 0.0); size.0.max(size.1) + 1];
        for mode in ndarray::indices(size) {
            let (frame, ring) = (frame(mode), &mut rings[ring_of(mode, size)]);
            ring.0 += &frame.dot(&self.at(mode)).dot(&frame.t());
            ring.1 += 1.0;
        }
        // One plane says almost nothing of the variance of its own mean.
        let slack = rings[1].0.diag().sum() / (rings[1].1 * samples * components as f64);
        rings[0].0 += &(&identity * slack);
        self.map(|mode| {
            let (frame, (sum, count)) = (frame(mode), &rings[ring_of(mode, size)]);
            frame.t().dot(&(sum / *count)).dot(&frame)
        })
    }

    /// Replaces each S(k) by P S Pᵀ, where `projector` gives P.
    pub fn projected(&self, projector: impl Fn(Pixel) -> Array2<Complex64>) -> Self {
        self.map(|mode| {
            let projector = projector(mode);
            projector.dot(&self.at(mode)).dot(&projector.t())
        })
    }

    /// The same flow on planes of another size and the same pixel spacing.
    pub fn resized(&self, size: Pixel) -> Self {
        let from = self.size();
        if from == size {
            return self.clone();
        }
        let corners = |index, to: usize, from: usize| {
            let place = wavenumber(index, to) * from as f64 / to as f64;
            [place.floor(), place.floor() + 1.0]
                .map(|k| (k.rem_euclid(from as f64) as usize, 1.0 - (place - k).abs()))
        };
        let shape = (size.0, size.1, self.components(), self.components());
        let density = (from.0 * from.1) as f64 / (size.0 * size.1) as f64;
        Self(Array4::from_shape_fn(shape, |(i2, i1, a, b)| {
            let row = |(j2, weight): (usize, f64)| {
                let ends = corners(i1, size.1, from.1).map(|(j1, w)| self.0[[j2, j1, a, b]] * w);
                (ends[0] + ends[1]) * weight
            };
            corners(i2, size.0, from.0).map(row).iter().sum::<Complex64>() * density
        }))
    }

    /// The mean power of a component in each of `spectra`, over this one's weakest tenth of modes.
    pub fn power_where_weakest(&self, spectra: [&Self; 2]) -> [f64; 2] {
        let power = |of: &Self, (i2, i1): Pixel| of.0.slice(s![i2, i1, .., ..]).diag().sum().re;
        let mut modes: Vec<_> = ndarray::indices(self.size())
            .into_iter()
            .map(|mode| (power(self, mode), mode))
            .collect();
        modes.sort_by(|a, b| a.0.total_cmp(&b.0));
        modes.truncate(modes.len().div_ceil(10));
        let count = (modes.len() * self.components()) as f64;
        spectra.map(|of| modes.iter().map(|&(_, mode)| power(of, mode)).sum::<f64>() / count)
    }

    /// Adds white noise of this power in each mode and component.
    pub fn with_noise(&self, power: f64) -> Self {
        Self(&self.0 + &(Array2::<Complex64>::eye(self.components()) * power))
    }

    /// S made positive definite, and its inverse. Their common scale does not matter to kriging.
    pub fn regular_pair(&self) -> [Self; 2] {
        let components = self.components();
        let peak = self.0.iter().map(|value| value.re).fold(f64::MIN_POSITIVE, f64::max);
        let covariance = self.map(|mode| {
            let mut matrix = self.at(mode) / peak;
            let added = LOADING * matrix.diag().sum().re / components as f64 + FLOOR;
            matrix.diag_mut().mapv_inplace(|value| value + added);
            matrix
        });
        let precision = covariance.map(|(i2, i1)| {
            let matrix = Mat::from_fn(components, components, |a, b| covariance.0[[i2, i1, a, b]]);
            let inverse = matrix.lblt(Side::Lower).inverse();
            Array2::from_shape_fn((components, components), |(a, b)| inverse[(a, b)])
        });
        [covariance, precision]
    }

    /// Multiplies the vector of each mode by its matrix.
    pub fn multiply(&self, modes: &mut Layer) {
        let matrices = self.0.as_slice().expect("standard layout");
        let modes = modes.as_slice_mut().expect("standard layout");
        match self.components() {
            1 => multiply::<1>(matrices, modes),
            2 => multiply::<2>(matrices, modes),
            3 => multiply::<3>(matrices, modes),
            _ => multiply::<MAX_COMPONENTS>(matrices, modes),
        }
    }
}

fn multiply<const C: usize>(matrices: &[Complex64], modes: &mut [Complex64]) {
    let area = modes.len() / C;
    for (mode, matrix) in matrices.as_chunks::<C>().0.as_chunks::<C>().0.iter().enumerate() {
        let vector: [Complex64; C] = std::array::from_fn(|a| modes[a * area + mode]);
        for (a, row) in matrix.iter().enumerate() {
            modes[a * area + mode] = row.iter().zip(&vector).map(|(s, v)| s * v).sum();
        }
    }
}
