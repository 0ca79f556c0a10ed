//! Forward transforms of 2 to 16 cells, held in registers.

use std::f64::consts::FRAC_1_SQRT_2;

use seq_macro::seq;

use super::cell::Cell;
use super::simd::Vector;

/// The lengths that have a butterfly, from the longest.
pub const RADICES: [usize; 9] = [16, 12, 10, 8, 6, 5, 4, 3, 2];

pub type Registers<V> = [Cell<V>; 16];

/// Transforms the first `R` cells in place. Output k ends up at [`place`]`(R, k)`.
#[inline(always)]
pub fn butterfly<V: Vector, const R: usize>(x: &mut Registers<V>) {
    let (a, b) = factors(R);
    if b == 1 {
        return small(x, R, 0, 1, R);
    }
    if R.is_power_of_two() {
        // Cooley-Tukey.
        seq!(j in 0..4 {
            small(x, a, j, b, R);
        });
        seq!(i in 5..16 {
            if i < R {
                x[i] = sixteenth_turns(x[i], (i / b) * (i % b) * (16 / R));
            }
        });
        seq!(k in 0..4 {
            let row: usize = k;
            if row < a {
                small(x, b, b * row, 1, R);
            }
        });
    } else {
        // Good-Thomas: coprime factors need no twiddles.
        seq!(j in 0..5 {
            let column: usize = j;
            if column < b {
                small(x, a, a * column, b, R);
            }
        });
        seq!(k in 0..3 {
            let row: usize = k;
            if row < a {
                small(x, b, b * row, a, R);
            }
        });
    }
}

pub const fn place(radix: usize, k: usize) -> usize {
    let (a, b) = factors(radix);
    match radix {
        8 | 16 => b * (k % a) + k / a,
        6 | 10 | 12 => (b * (k % a) + a * (k % b)) % radix,
        _ => k,
    }
}

const fn factors(radix: usize) -> (usize, usize) {
    match radix {
        6 => (2, 3),
        8 => (2, 4),
        10 => (2, 5),
        12 => (3, 4),
        16 => (4, 4),
        _ => (radix, 1),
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

/// Transforms in place the 2, 3, 4 or 5 cells at (first + j·stride) mod `wrap`.
#[inline(always)]
fn small<V: Vector>(x: &mut Registers<V>, len: usize, first: usize, stride: usize, wrap: usize) {
    let (a, b, c) = (first % wrap, (first + stride) % wrap, (first + 2 * stride) % wrap);
    let (d, e) = ((first + 3 * stride) % wrap, (first + 4 * stride) % wrap);
    match len {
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
