//! The kernels of [`super::fft`]: one pass of butterflies over a line.

use std::sync::atomic::{Ordering, compiler_fence};

use bytemuck::Zeroable;

use super::butterfly::{Middle, first_half, second_half};
use super::cell::Cell;
use super::fft::{Input, Product, Sweep};
use super::simd::{Vector, prefetch};

/// # Safety
/// As for [`super::fft::Fft::run`], with as many cells in each table as there are twiddles.
pub unsafe fn run<V: Vector>(radix: usize, twiddled: bool, sweep: &Sweep<V>) {
    unsafe {
        match radix {
            2 => of_radix::<V, 2>(twiddled, sweep),
            3 => of_radix::<V, 3>(twiddled, sweep),
            4 => of_radix::<V, 4>(twiddled, sweep),
            5 => of_radix::<V, 5>(twiddled, sweep),
            6 => of_radix::<V, 6>(twiddled, sweep),
            8 => of_radix::<V, 8>(twiddled, sweep),
            10 => of_radix::<V, 10>(twiddled, sweep),
            12 => of_radix::<V, 12>(twiddled, sweep),
            _ => of_radix::<V, 16>(twiddled, sweep),
        }
    }
}

unsafe fn of_radix<V: Vector, const R: usize>(twiddled: bool, sweep: &Sweep<V>) {
    let groups = sweep.twiddles.len() / R;
    unsafe {
        match sweep.from {
            Input::Cells(from) if twiddled => butterflies::<V, R, true>(
                *sweep,
                #[inline(always)]
                move |g, r| *from.at(g + groups * r),
            ),
            Input::Cells(from) => butterflies::<V, R, false>(
                *sweep,
                #[inline(always)]
                move |g, r| *from.at(g + groups * r),
            ),
            Input::Product(Product { a, b, squares }) => {
                let s = if squares { 1.0 } else { 0.0 };
                butterflies::<V, R, true>(
                    *sweep,
                    #[inline(always)]
                    move |g, r| {
                        Product::of(
                            *a.get_unchecked(g * R + r),
                            *b.get_unchecked(g * R + r),
                            V::of(s),
                        )
                    },
                );
            }
        }
    }
}

/// `load(g, r)` is input r of butterfly g.
#[inline(always)]
unsafe fn butterflies<V: Vector, const R: usize, const TWIDDLED: bool>(
    sweep: Sweep<V>,
    load: impl Fn(usize, usize) -> Cell<V> + Copy,
) {
    V::vectorized(
        #[inline(always)]
        move || unsafe {
            let (Sweep { to, ahead, twiddles, middles, .. }, load) = (sweep, load);
            let groups = twiddles.len() / R;
            // A butterfly too large for the registers goes through memory between its halves. Each
            // first half then runs one butterfly early, so that the second never waits for it.
            let lag = usize::from(4 * R > V::REGISTERS + 16);
            let mut registers: Middle<V> = Zeroable::zeroed();
            for g in 0..groups + lag {
                if g < groups {
                    if let Some(ahead) = ahead {
                        for j in g * R..(g + 1) * R {
                            for line in 0..size_of::<Cell<V>>().div_ceil(64) {
                                prefetch(ahead.at(j).cast::<u8>().wrapping_add(64 * line));
                            }
                        }
                    }
                    first_half::<V, R>(
                        #[inline(always)]
                        |r| load(g, r),
                        if lag == 0 { &mut registers } else { &mut (*middles)[g % 2] },
                    );
                }
                let Some(g) = g.checked_sub(lag) else { continue };
                compiler_fence(Ordering::SeqCst);
                second_half::<V, R>(
                    if lag == 0 { &registers } else { &(*middles)[g % 2] },
                    #[inline(always)]
                    |r| to.at(g + groups * r),
                    #[inline(always)]
                    |r, y| {
                        let [cos, sin] = *twiddles.get_unchecked(g * R + r);
                        if TWIDDLED && r > 0 { y.turned(V::splat(cos), V::splat(sin)) } else { y }
                    },
                );
            }
        },
    );
}
