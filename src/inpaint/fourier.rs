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
    /// Forward and backward, both in place in `buffer`.
    plans: [fftw_sys::fftw_plan; 2],
    buffer: *mut Complex64,
}

impl Fourier {
    pub fn new(size: Pixel) -> Self {
        let [height, width] = [size.0, size.1].map(|side| i32::try_from(side).expect("a side"));
        let _planner = PLANNER.lock();
        // SAFETY: the plans get a buffer of their size, which lives until they are destroyed.
        unsafe {
            let buffer = fftw_sys::fftw_alloc_complex(size.0 * size.1);
            assert!(!buffer.is_null(), "out of memory");
            buffer.write_bytes(0, size.0 * size.1);
            let flags = fftw_sys::FFTW_ESTIMATE;
            let plan =
                |sign| fftw_sys::fftw_plan_dft_2d(height, width, buffer, buffer, sign, flags);
            Self { size, plans: [-1, 1].map(plan), buffer }
        }
    }

    pub fn forward(&self, plane: ArrayViewMut2<Complex64>) {
        self.run(self.plans[0], plane, 1.0 / (self.size.0 * self.size.1) as f64);
    }

    pub fn backward(&self, plane: ArrayViewMut2<Complex64>) {
        self.run(self.plans[1], plane, 1.0);
    }

    fn run(&self, plan: fftw_sys::fftw_plan, mut plane: ArrayViewMut2<Complex64>, factor: f64) {
        // SAFETY: the buffer has this size. `Self` is not `Sync`, and each view ends with its line.
        let buffer = || unsafe { ArrayViewMut2::from_shape_ptr(self.size, self.buffer) };
        buffer().assign(&plane);
        // SAFETY: the plan touches only the buffer.
        unsafe { fftw_sys::fftw_execute(plan) };
        plane.zip_mut_with(&buffer(), |to, from| *to = from * factor);
    }

    pub fn modes_of(&self, plane: ArrayView2<f64>) -> Array2<Complex64> {
        let mut modes = plane.mapv(Complex64::from);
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
        for (mode, value) in modes.indexed_iter_mut() {
            *value *= gain(wavevector(mode, self.size));
        }
        self.backward(modes.view_mut());
        modes.mapv(|value| value.re)
    }
}

impl Drop for Fourier {
    fn drop(&mut self) {
        let _planner = PLANNER.lock();
        // SAFETY: the plans and the buffer are ours alone.
        unsafe {
            self.plans.iter().for_each(|&plan| fftw_sys::fftw_destroy_plan(plan));
            fftw_sys::fftw_free(self.buffer.cast());
        }
    }
}
