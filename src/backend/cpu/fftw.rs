//! FFTW, for lengths with a prime factor above 5.

use std::sync::Mutex;

use anyhow::{Result, ensure};
use num_complex::Complex64;

use super::buffer::Buffer;
use super::fft::{Cells, Input, Product};
use super::simd::Vector;

/// FFTW's planner is not thread-safe. Hold this to make or destroy a plan.
pub static PLANNER: Mutex<()> = Mutex::new(());

/// A plan for one line per lane, stored `[j][lane]`. It computes in f64 for either precision.
pub struct Fftw {
    plan: fftw_sys::fftw_plan,
    lines: Buffer<Complex64>,
}

impl Fftw {
    pub fn new(n: usize, lanes: usize) -> Result<Self> {
        let lines = Buffer::<Complex64>::zeros(n * lanes)?;
        let (data, null, lanes) = (lines.at(0), std::ptr::null(), lanes as i32);
        // Estimated, not timed: every launch must choose the same plan and so give the same bits.
        let (sign, flags) = (fftw_sys::FFTW_FORWARD, fftw_sys::FFTW_ESTIMATE);
        let _planner = PLANNER.lock();
        // SAFETY: `lines` holds `lanes` interleaved lines of `n` values, and outlives the plan.
        let plan = unsafe {
            fftw_sys::fftw_plan_many_dft(
                1,
                &(n as i32),
                lanes,
                data,
                null,
                lanes,
                1,
                data,
                null,
                lanes,
                1,
                sign,
                flags,
            )
        };
        ensure!(!plan.is_null(), "FFTW cannot plan a transform of length {n}");
        Ok(Self { plan, lines })
    }

    /// # Safety
    /// As for [`super::fft::Fft::run`].
    pub unsafe fn run<V: Vector>(&self, from: Input<V>, to: Cells<V>) {
        let lines = self.lines.span(0, self.lines.len());
        V::vectorized(
            #[inline(always)]
            // SAFETY: the caller vouches for the cells, and only this call uses `lines`.
            || unsafe {
                for (j, row) in (*lines).chunks_exact_mut(V::LANES).enumerate() {
                    let cell = match from {
                        Input::Cells(cells) => *cells.at(j),
                        Input::Product(Product { a, b, squares }) => {
                            Product::of(a[j], b[j], V::of(squares.into()))
                        }
                    };
                    (0..V::LANES).for_each(|lane| row[lane] = cell.lane(lane));
                }
                fftw_sys::fftw_execute(self.plan);
                for (k, row) in (*lines).chunks_exact(V::LANES).enumerate() {
                    let cell = &mut *to.at(k);
                    (0..V::LANES).for_each(|lane| cell.set_lane(lane, row[lane]));
                }
            },
        );
    }
}

impl Drop for Fftw {
    fn drop(&mut self) {
        let _planner = PLANNER.lock();
        // SAFETY: the plan is ours alone.
        unsafe { fftw_sys::fftw_destroy_plan(self.plan) };
    }
}
