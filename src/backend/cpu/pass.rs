//! The kernels of [`super::fft`]: one pass of butterflies over a line.

use std::sync::atomic::{Ordering, compiler_fence};

use bytemuck::Zeroable;

use super::butterfly::{Middle, first_half, second_half};
use super::cell::Cell;
use super::fft::{Input, Product, Sweep};
use super::simd::{Vector, prefetch};

/// # Safety
/// As for [`super::fft::Fft::run`], with as many cells in each table as there are twiddles.
pub type Kernel<V> = unsafe fn(&Sweep<V>);

/// The kernel that reads cells, and the one that reads a product.
pub fn kernels<V: Vector>(radix: usize, twiddled: bool) -> [Kernel<V>; 2] {
    fn of<V: Vector, const R: usize>(twiddled: bool) -> [Kernel<V>; 2] {
        [
            if twiddled { from_cells::<V, R, true> } else { from_cells::<V, R, false> },
            from_product::<V, R>,
        ]
    }
    match radix {
        2 => of::<V, 2>(twiddled),
        3 => of::<V, 3>(twiddled),
        4 => of::<V, 4>(twiddled),
        5 => of::<V, 5>(twiddled),
        6 => of::<V, 6>(twiddled),
        8 => of::<V, 8>(twiddled),
        10 => of::<V, 10>(twiddled),
        12 => of::<V, 12>(twiddled),
        _ => of::<V, 16>(twiddled),
    }
}

unsafe fn from_cells<V: Vector, const R: usize, const TWIDDLED: bool>(sweep: &Sweep<V>) {
    let Input::Cells(from) = sweep.from else { unreachable!() };
    // SAFETY: as for [`Kernel`].
    unsafe {
        butterflies::<V, R, TWIDDLED>(
            sweep,
            #[inline(always)]
            move |j| *from.at(j),
        );
    }
}

unsafe fn from_product<V: Vector, const R: usize>(sweep: &Sweep<V>) {
    let Input::Product(Product { a, b, squares }) = sweep.from else { unreachable!() };
    let s = f64::from(squares);
    // SAFETY: as for [`Kernel`]; `run_product` has checked the lengths of a and b.
    unsafe {
        butterflies::<V, R, true>(
            sweep,
            #[inline(always)]
            move |j| Product::of(*a.get_unchecked(j), *b.get_unchecked(j), V::of(s)),
        );
    }
}

#[inline(always)]
unsafe fn butterflies<V: Vector, const R: usize, const TWIDDLED: bool>(
    sweep: &Sweep<V>,
    load: impl Fn(usize) -> Cell<V> + Copy,
) {
    V::vectorized(
        #[inline(always)]
        // SAFETY: the caller vouches for the tables, and g·R + r stays below their length.
        move || unsafe {
            let (Sweep { to, ahead, twiddles, middles, .. }, load) = (*sweep, load);
            let groups = twiddles.len() / R;
            // A butterfly that fills the registers goes through memory between its halves. Each
            // first half then runs one butterfly early, so that the second never waits for it.
            let lag = usize::from(2 * R >= V::REGISTERS);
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
                        |r| load(g * R + r),
                        if lag == 0 { &mut registers } else { &mut (*middles)[g % 2] },
                    );
                }
                let Some(g) = g.checked_sub(lag) else { continue };
                compiler_fence(Ordering::SeqCst);
                second_half::<V, R>(
                    if lag == 0 { &registers } else { &(*middles)[g % 2] },
                    #[inline(always)]
                    |r| to.at(g * R + r),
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
