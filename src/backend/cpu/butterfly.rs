//! Forward transforms of R = a·b cells, in two halves: b transforms of length a, then a of length b.
//!
//! Coprime factors need no twiddles in between, in the order of Good and Thomas. The others have
//! those of Cooley and Tukey. All closures here must be `#[inline(always)]`.

use std::f64::consts::FRAC_1_SQRT_2;

use bytemuck::Zeroable;
use seq_macro::seq;

use super::cell::Cell;
use super::simd::Vector;

/// The lengths that have a butterfly, from the longest.
pub const RADICES: [usize; 9] = [16, 12, 10, 8, 6, 5, 4, 3, 2];

/// What the first half hands to the second.
pub type Middle<V> = [Cell<V>; 16];

/// Runs `$body` for `$i` from 0 to `$count`, unrolled so that all its indices are constants.
macro_rules! unrolled {
    ($i:ident < $count:expr, $body:expr) => {
        seq!(index in 0..5 {
            let $i: usize = index;
            if $i < $count {
                $body;
            }
        })
    };
}

#[inline(always)]
pub fn first_half<V: Vector, const R: usize>(load: impl Fn(usize) -> Cell<V>, to: &mut Middle<V>) {
    let ((a, b), coprime) = (factors(R), !R.is_power_of_two());
    unrolled!(j < b, {
        let mut x = [Cell::zeroed(); 5];
        unrolled!(i < a, x[i] = load((b * i + if coprime { a * j } else { j }) % R));
        small(&mut x, a);
        unrolled!(i < a, {
            to[b * i + j] = sixteenth_turns(x[i], if coprime { 0 } else { i * j * (16 / R) });
        });
    });
}

/// Writes `finish(k, Σ load(j) exp(−2πi jk/R))` to `place(k)` for each k.
///
/// # Safety
/// The places must be valid.
#[inline(always)]
pub unsafe fn second_half<V: Vector, const R: usize>(
    from: &Middle<V>,
    place: impl Fn(usize) -> *mut Cell<V>,
    finish: impl Fn(usize, Cell<V>) -> Cell<V>,
) {
    let ((a, b), coprime) = (factors(R), !R.is_power_of_two());
    unrolled!(i < a, {
        // Coprime: the k with k mod a = i and k mod b = j, given that b mod a = 1.
        let k = |j: usize| if coprime { (b * i + (R + 1 - b) * j) % R } else { i + a * j };
        let (mut x, mut places) = ([Cell::zeroed(); 5], [std::ptr::null_mut(); 5]);
        // All places first: the compiler may not move a lookup ahead of a store.
        unrolled!(j < b, (x[j], places[j]) = (from[b * i + j], place(k(j))));
        small(&mut x, b);
        unrolled!(j < b, {
            // SAFETY: the caller vouches for the places.
            unsafe { *places[j] = finish(k(j), x[j]) }
        });
    });
}

const fn factors(radix: usize) -> (usize, usize) {
    match radix {
        6 => (2, 3),
        8 => (2, 4),
        10 => (2, 5),
        12 => (3, 4),
        16 => (4, 4),
        _ => (1, radix),
    }
}

/// x·exp(−2πi·turns/16).
#[inline(always)]
fn sixteenth_turns<V: Vector>(x: Cell<V>, turns: usize) -> Cell<V> {
    const COS: f64 = 0.923_879_532_511_286_7;
    const SIN: f64 = 0.382_683_432_365_089_8;
    let (half, minus_half) = (V::of(FRAC_1_SQRT_2), V::of(-FRAC_1_SQRT_2));
    match turns {
        1 => x.turned(V::of(COS), V::of(-SIN)),
        2 => Cell { re: (x.re + x.im) * half, im: (x.im - x.re) * half },
        3 => x.turned(V::of(SIN), V::of(-COS)),
        4 => x.times_minus_i(),
        6 => Cell { re: (x.im - x.re) * half, im: (x.re + x.im) * minus_half },
        9 => x.turned(V::of(-COS), V::of(SIN)),
        _ => x,
    }
}

/// Transforms in place the first `len` cells.
#[inline(always)]
fn small<V: Vector>(x: &mut [Cell<V>; 5], len: usize) {
    let (a, b, c, d, e) = (0, 1, 2, 3, 4);
    match len {
        1 => {}
        2 => (x[a], x[b]) = (x[a] + x[b], x[a] - x[b]),
        3 => {
            const SIN: f64 = 0.866_025_403_784_438_6;
            let (sum, difference) = (x[b] + x[c], x[b] - x[c]);
            (x[b], x[c]) = x[a].minus(V::of(0.5), sum).minus_plus_i(difference.scaled(V::of(SIN)));
            x[a] = x[a] + sum;
        }
        4 => {
            let (even, odd) = (x[a] + x[c], x[b] + x[d]);
            (x[b], x[d]) = (x[a] - x[c]).minus_plus_i(x[b] - x[d]);
            (x[a], x[c]) = (even + odd, even - odd);
        }
        _ => {
            let (cos1, cos2) = (V::of(0.309_016_994_374_947_45), V::of(-0.809_016_994_374_947_5));
            let (sin1, sin2) = (V::of(0.951_056_516_295_153_5), V::of(0.587_785_252_292_473_1));
            let (sum1, sum2, gap1, gap2) = (x[b] + x[e], x[c] + x[d], x[b] - x[e], x[c] - x[d]);
            let near = x[a].plus(cos1, sum1).plus(cos2, sum2);
            let far = x[a].plus(cos2, sum1).plus(cos1, sum2);
            (x[b], x[e]) = near.minus_plus_i(gap1.scaled(sin1).plus(sin2, gap2));
            (x[c], x[d]) = far.minus_plus_i(gap1.scaled(sin2).minus(sin1, gap2));
            x[a] = x[a] + sum1 + sum2;
        }
    }
}
