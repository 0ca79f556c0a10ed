//! Fourier transforms of single planes.

use ndarray::{Array2, ArrayView2, ArrayViewMut2};
use num_complex::Complex64;

use super::mask::Pixel;
use crate::backend::cpu::fftw::PLANNER;

/// The signed wavenumber of position `index` in a transform of length `side`.
pub fn wavenumber(index: usize, side: usize) -> f64 {
    if 2 * index <= side { index as f64 } else { index as f64 - side as f64 }
}

/// (k₁, k₂) of a mode. Pixels are square, and the longer side of the plane is 2π long.
pub fn wavevector((row, column): Pixel, (height, width): Pixel) -> [f64; 2] {
    let longest = height.max(width) as f64;
    [(column, width), (row, height)].map(|(i, side)| wavenumber(i, side) * longest / side as f64)
}

/// The ring that holds a mode: round(|k|).
pub fn ring_of(mode: Pixel, size: Pixel) -> usize {
    let [k1, k2] = wavevector(mode, size);
    k1.hypot(k2).round() as usize
}

/// Transforms of one size, scaled so that f(x) = Σ f̂ exp(i k·x).
pub struct Fourier {
    size: Pixel,
    /// Forward and backward, both in place.
    plans: [fftw_sys::fftw_plan; 2],
    /// k₁ of each column of modes, and k₂ of each row.
    wavenumbers: [Vec<f64>; 2],
}

// SAFETY: FFTW lets several threads run one plan at once, on arrays of their own.
unsafe impl Sync for Fourier {}

/// Room for so many values, on the 16-byte boundary that our plans expect.
fn aligned(len: usize) -> Vec<u128> {
    vec![0; len]
}

impl Fourier {
    pub fn new(size: Pixel) -> Self {
        let [height, width] = [size.0, size.1].map(|side| i32::try_from(side).expect("a side"));
        let mut room = aligned(size.0 * size.1);
        let (data, flags) = (room.as_mut_ptr().cast(), fftw_sys::FFTW_ESTIMATE);
        let _planner = PLANNER.lock();
        // SAFETY: the array has the plans' size. They are only ever run on other arrays.
        let plan =
            |sign| unsafe { fftw_sys::fftw_plan_dft_2d(height, width, data, data, sign, flags) };
        let along_x1 = (0..size.1).map(|column| wavevector((0, column), size)[0]).collect();
        let along_x2 = (0..size.0).map(|row| wavevector((row, 0), size)[1]).collect();
        Self { size, plans: [-1, 1].map(plan), wavenumbers: [along_x1, along_x2] }
    }

    pub fn forward(&self, mut plane: ArrayViewMut2<Complex64>) {
        self.run(self.plans[0], &mut plane);
        let factor = 1.0 / plane.len() as f64;
        plane.map_inplace(|mode| *mode *= factor);
    }

    pub fn backward(&self, mut plane: ArrayViewMut2<Complex64>) {
        self.run(self.plans[1], &mut plane);
    }

    fn run(&self, plan: fftw_sys::fftw_plan, plane: &mut ArrayViewMut2<Complex64>) {
        assert_eq!(plane.dim(), self.size);
        let data = plane.as_mut_ptr();
        if plane.is_standard_layout() && data.cast::<u128>().is_aligned() {
            // SAFETY: the array is ours, and has the size, the order and the alignment of the plan's.
            return unsafe { fftw_sys::fftw_execute_dft(plan, data, data) };
        }
        let mut room = aligned(plane.len());
        let copy = ArrayViewMut2::from_shape(self.size, bytemuck::cast_slice_mut(&mut room));
        let mut copy = copy.expect("room for a plane");
        copy.assign(plane);
        self.run(plan, &mut copy);
        plane.assign(&copy);
    }

    /// Calls `visit` with the (k₁, k₂) of each of `modes`.
    pub fn for_each(
        &self,
        modes: &mut Array2<Complex64>,
        mut visit: impl FnMut([f64; 2], &mut Complex64),
    ) {
        let [k1s, k2s] = &self.wavenumbers;
        let rows = modes.as_slice_mut().expect("standard layout").chunks_exact_mut(self.size.1);
        for (row, &k2) in rows.zip(k2s) {
            row.iter_mut().zip(k1s).for_each(|(mode, &k1)| visit([k1, k2], mode));
        }
    }

    pub fn modes_of(&self, plane: ArrayView2<f64>) -> Array2<Complex64> {
        let mut modes = plane.as_standard_layout().mapv(Complex64::from);
        self.forward(modes.view_mut());
        modes
    }

    /// Multiplies each mode of `plane` by `gain` of its (k₁, k₂).
    pub fn filter(
        &self,
        plane: ArrayView2<f64>,
        gain: impl Fn([f64; 2]) -> Complex64,
    ) -> Array2<f64> {
        let mut modes = self.modes_of(plane);
        self.for_each(&mut modes, |k, mode| *mode *= gain(k));
        self.backward(modes.view_mut());
        modes.mapv(|value| value.re)
    }
}

impl Drop for Fourier {
    fn drop(&mut self) {
        let _planner = PLANNER.lock();
        // SAFETY: the plans are ours alone.
        self.plans.iter().for_each(|&plan| unsafe { fftw_sys::fftw_destroy_plan(plan) });
    }
}
