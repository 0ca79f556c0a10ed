//! Kriging of one k₃ of a solenoidal field that has no modes outside a known band.
//!
//! With the variance S of each mode and white noise ε, the precision is (1 − G)/ε, where the gain
//! G = S/(S + ε) is zero outside the band. So the gap values g solve g − (G g)_gap = (G known)_gap,
//! and of the known points only their modes in the band are needed. A truncated field is
//! oversampled by its grid, so with a small ε the answer is nearly exact well into the gap.

use ndarray::Array2;
use num_complex::Complex64;

use super::descent::descend;
use crate::grid::{Mode, Wavevector, length_squared};
use crate::inpaint::Mask;
use crate::inpaint::fourier::Fourier;

/// The variance of the noise at a point, over that of the field.
const NOISE: f64 = 1e-7;
/// Iterations stop when vᴴ Q v is within this much of its minimum, for each mode.
const TOLERANCE: f64 = 1e-4;

/// The two directions across a wavevector: the horizontal one, and the one across both.
pub struct Frame([[f64; 3]; 2]);

impl Frame {
    pub fn across(k: Wavevector) -> Self {
        let [k1, k2, k3] = k.map(f64::from);
        let (radius, length) = ((k1 * k1 + k2 * k2).sqrt(), f64::from(length_squared(k)).sqrt());
        if radius == 0.0 {
            return Self([[1.0, 0.0, 0.0], [0.0, 1.0, 0.0]]);
        }
        let (cos, sin, rise) = (k1 / radius, k2 / radius, k3 / length);
        Self([[sin, -cos, 0.0], [rise * cos, rise * sin, -radius / length]])
    }

    pub fn split(&self, mode: &Mode) -> [Complex64; 2] {
        self.0.map(|e| mode[0] * e[0] + mode[1] * e[1] + mode[2] * e[2])
    }

    /// The solenoidal part of `mode`, with each direction times its gain.
    pub fn scale(&self, mode: &Mode, gains: [f64; 2]) -> Mode {
        let ([first, second], [e, f]) = (self.split(mode), self.0);
        let (first, second) = (first * gains[0], second * gains[1]);
        [0, 1, 2].map(|c| first * e[c] + second * f[c])
    }
}

/// A mode of the band, with its variance in each direction of its [`Frame`].
pub struct Wave {
    pub k: Wavevector,
    pub variances: [f64; 2],
}

impl Wave {
    pub fn total_variance(waves: &[Self]) -> f64 {
        waves.iter().map(|wave| wave.variances[0] + wave.variances[1]).sum()
    }
}

/// Transforms between the gap's points and the band's modes, of only the lines that hold either.
struct Pruned {
    fourier: Fourier,
    line: Array2<Complex64>,
    /// The x₁ that cross the gap, and the x₂ that each of them lacks.
    columns: (Vec<usize>, Vec<Vec<usize>>),
    /// The k₂ of the band, and the k₁ of each, as positions in a transform.
    rows: (Vec<usize>, Vec<Vec<usize>>),
    /// `[k₂, x₁]`, between the two passes.
    half: Array2<Complex64>,
}

impl Pruned {
    fn new(mask: &Mask, waves: &[Wave]) -> Self {
        let n = mask.size().0;
        let missing = |x1| (0..n).filter(|&x2| mask.is_missing((x2, x1))).collect::<Vec<_>>();
        let columns = (0..n).map(|x1| (x1, missing(x1))).filter(|(_, x2s)| !x2s.is_empty());
        let columns: (Vec<_>, Vec<_>) = columns.unzip();
        let place = |k: i32| k.rem_euclid(n as i32) as usize;
        let row = |row: &[Wave]| (place(row[0].k[1]), row.iter().map(|w| place(w.k[0])).collect());
        let rows: (Vec<_>, Vec<_>) = waves.chunk_by(|a, b| a.k[1] == b.k[1]).map(row).unzip();
        let half = Array2::zeros((rows.0.len(), columns.0.len()));
        Self { fourier: Fourier::new((1, n)), line: Array2::zeros((1, n)), columns, rows, half }
    }

    fn forward(&mut self, points: &[Complex64], modes: &mut [Mode]) {
        let Self { fourier, line, columns, rows, half } = self;
        let mut points = points.iter();
        for component in 0..3 {
            for (x2s, half) in columns.1.iter().zip(half.columns_mut()) {
                spread(line, x2s, points.by_ref());
                fourier.forward(line.view_mut());
                collect(line, &rows.0, half);
            }
            let mut modes = modes.iter_mut().map(|mode| &mut mode[component]);
            for (k1s, half) in rows.1.iter().zip(half.rows()) {
                spread(line, &columns.0, half);
                fourier.forward(line.view_mut());
                collect(line, k1s, modes.by_ref());
            }
        }
    }

    /// The points come by component, then x₁, then x₂.
    fn inverse(&mut self, modes: &[Mode]) -> Vec<Complex64> {
        let Self { fourier, line, columns, rows, half } = self;
        let mut all = vec![Complex64::ZERO; 3 * columns.1.iter().map(Vec::len).sum::<usize>()];
        let mut points = all.iter_mut();
        for component in 0..3 {
            let mut modes = modes.iter().map(|mode| &mode[component]);
            for (k1s, half) in rows.1.iter().zip(half.rows_mut()) {
                spread(line, k1s, modes.by_ref());
                fourier.backward(line.view_mut());
                collect(line, &columns.0, half);
            }
            for (x2s, half) in columns.1.iter().zip(half.columns()) {
                spread(line, &rows.0, half);
                fourier.backward(line.view_mut());
                collect(line, x2s, points.by_ref());
            }
        }
        all
    }
}

/// Puts `values` at `places`, and zeros elsewhere.
fn spread<'a>(
    line: &mut Array2<Complex64>,
    places: &[usize],
    values: impl IntoIterator<Item = &'a Complex64>,
) {
    let line = line.as_slice_mut().expect("a new array is contiguous");
    line.fill(Complex64::ZERO);
    places.iter().zip(values).for_each(|(&place, &value)| line[place] = value);
}

fn collect<'a>(
    line: &Array2<Complex64>,
    places: &[usize],
    values: impl IntoIterator<Item = &'a mut Complex64>,
) {
    let line = line.as_slice().expect("a new array is contiguous");
    places.iter().zip(values).for_each(|(&place, value)| *value = line[place]);
}

/// `modes` are those of a square plane with zeros in the gap, at `waves`, which are grouped by k₂.
/// They become the modes of the field's mean, given the known points.
pub fn krige_band(mask: &Mask, waves: &[Wave], modes: &mut [Mode], iterations: usize) {
    let area = mask.view().len() as f64;
    let noise = NOISE * Wave::total_variance(waves) / area;
    if !noise.is_normal() {
        return modes.fill(Mode::default());
    }
    let frames: Vec<Frame> = waves.iter().map(|wave| Frame::across(wave.k)).collect();
    let factors = |of: &dyn Fn(f64) -> f64| -> Vec<_> {
        waves.iter().map(|wave| wave.variances.map(of)).collect()
    };
    let (gains, signals) = (factors(&|s| s / (s + noise)), factors(&|s| s / noise));
    let filter = |modes: &mut [Mode], factors: &[[f64; 2]]| {
        let all = modes.iter_mut().zip(&frames).zip(factors);
        all.for_each(|((mode, frame), &factors)| *mode = frame.scale(mode, factors));
    };
    let (mut pruned, mut scratch) = (Pruned::new(mask, waves), modes.to_vec());
    filter(&mut scratch, &gains);
    let wanted = pruned.inverse(&scratch);

    let work = std::cell::RefCell::new((&mut pruned, &mut scratch));
    let convolve = |points: &[Complex64], sign: f64, factors: &[[f64; 2]]| {
        let (pruned, modes) = &mut *work.borrow_mut();
        pruned.forward(points, modes);
        filter(modes, factors);
        let mut filtered = pruned.inverse(modes);
        filtered.iter_mut().zip(points).for_each(|(to, point)| *to = point + sign * *to);
        filtered
    };
    let (precision, covariance) =
        (|v: &[Complex64]| convolve(v, -1.0, &gains), |v: &[Complex64]| convolve(v, 1.0, &signals));
    let enough = TOLERANCE * noise * area * waves.len() as f64;
    let gap = descend(wanted, precision, covariance, iterations, |excess, _| excess <= enough);

    pruned.forward(&gap, &mut scratch);
    let pairs = modes.as_flattened_mut().iter_mut().zip(scratch.as_flattened());
    pairs.for_each(|(known, gap)| *known += gap);
    filter(modes, &gains);
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(crate::seeded(12))]

        /// The oracle is the sum of the plane waves, point by point.
        #[test]
        fn a_small_gap_in_a_narrow_band_is_filled_exactly(
            n in 14..20usize,
            k3 in 0..4i32,
            corner in (0..14usize, 0..14usize),
            parts in prop::collection::vec(-1.0..1.0f64, 6 * 49),
        ) {
            let mask = Mask::from_fn((n, n), |(x2, x1)| x2 < 4 && x1 < 3).shifted(corner);
            let band = (-3..=3).flat_map(|k2| (-3..=3).map(move |k1| [k1, k2, k3]));
            let waves: Vec<_> = band.map(|k| Wave { k, variances: [1.0, 0.25] }).collect();
            let drawn = bytemuck::cast_slice::<f64, Mode>(&parts).iter().zip(&waves);
            let truth: Vec<Mode> =
                drawn.map(|(mode, wave)| Frame::across(wave.k).scale(mode, [1.0, 0.5])).collect();

            let mut modes = truth.clone();
            for ((x2, x1), c) in mask.gap().into_iter().flat_map(|at| [(at, 0), (at, 1), (at, 2)]) {
                let turns = |k: Wavevector| f64::from(k[0] * x1 as i32 + k[1] * x2 as i32) / n as f64;
                let phase = |wave: &Wave| Complex64::cis(std::f64::consts::TAU * turns(wave.k));
                let value: Complex64 = waves.iter().zip(&truth).map(|(w, v)| v[c] * phase(w)).sum();
                for (wave, mode) in waves.iter().zip(&mut modes) {
                    mode[c] -= value * phase(wave).conj() / (n * n) as f64;
                }
            }
            krige_band(&mask, &waves, &mut modes, 200);
            for (found, expected) in modes.as_flattened().iter().zip(truth.as_flattened()) {
                prop_assert!((found - expected).norm() < 1e-4, "{found} is not {expected}");
            }
        }
    }
}
