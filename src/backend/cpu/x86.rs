//! AVX2 and AVX-512 vectors.

#![expect(
    clippy::undocumented_unsafe_blocks,
    reason = "each calls an intrinsic of the vector's own set, which the processor has: see `Vector`"
)]

use std::arch::x86_64::*;
use std::mem::transmute;
use std::ops::{Add, Div, Mul, Sub};

use bytemuck::{Pod, Zeroable};

use super::simd::{Vector, traded};

/// The registers that hold a real type.
pub trait Registers {
    type Ymm: Copy;
    type Zmm: Copy;
}

impl Registers for f64 {
    type Ymm = __m256d;
    type Zmm = __m512d;
}

impl Registers for f32 {
    type Ymm = __m256;
    type Zmm = __m512;
}

#[derive(Clone, Copy)]
#[repr(transparent)]
pub struct Avx2<T: Registers>(T::Ymm);

#[derive(Clone, Copy)]
#[repr(transparent)]
pub struct Avx512<T: Registers>(T::Zmm);

macro_rules! vector {
    ($name:ident<$real:ty>, $features:literal,
     [$add:ident, $sub:ident, $mul:ident, $div:ident, $max:ident],
     [$splat:ident, $fmadd:ident, $fnmadd:ident],
     |$a:ident, $b:ident, $size:ident| $trade:block) => {
        // SAFETY: a register of floats has no padding and no invalid bit pattern.
        unsafe impl Zeroable for $name<$real> {}
        unsafe impl Pod for $name<$real> {}

        vector!(@operators $name<$real>, Add add $add, Sub sub $sub, Mul mul $mul, Div div $div);

        impl Vector for $name<$real> {
            type Real = $real;

            #[inline(always)]
            fn vectorized<R>(kernel: impl FnOnce() -> R) -> R {
                #[target_feature(enable = $features)]
                fn call<R>(kernel: impl FnOnce() -> R) -> R {
                    kernel()
                }
                unsafe { call(kernel) }
            }
            #[inline(always)]
            fn splat(value: $real) -> Self {
                Self(unsafe { $splat(value) })
            }
            #[inline(always)]
            fn mul_add(self, a: Self, b: Self) -> Self {
                Self(unsafe { $fmadd(self.0, a.0, b.0) })
            }
            #[inline(always)]
            fn neg_mul_add(self, a: Self, b: Self) -> Self {
                Self(unsafe { $fnmadd(self.0, a.0, b.0) })
            }
            #[inline(always)]
            fn max(self, other: Self) -> Self {
                Self(unsafe { $max(self.0, other.0) })
            }
            #[inline(always)]
            fn trade(self, other: Self, $size: usize) -> (Self, Self) {
                let ($a, $b) = (self.0, other.0);
                let (low, high) = unsafe { $trade };
                (Self(low), Self(high))
            }
        }
    };
    (@operators $vector:ty, $($operator:ident $method:ident $intrinsic:ident),*) => {$(
        impl $operator for $vector {
            type Output = Self;
            #[inline(always)]
            fn $method(self, other: Self) -> Self {
                Self(unsafe { $intrinsic(self.0, other.0) })
            }
        }
    )*};
}

vector!(
    Avx512<f64>,
    "avx512f",
    [_mm512_add_pd, _mm512_sub_pd, _mm512_mul_pd, _mm512_div_pd, _mm512_max_pd],
    [_mm512_set1_pd, _mm512_fmadd_pd, _mm512_fnmadd_pd],
    |a, b, size| {
        let [low, high] = transmute::<[[u32; 16]; 2], [__m512i; 2]>(
            const { picks::<8>() }[size.ilog2() as usize],
        );
        (_mm512_permutex2var_pd(a, low, b), _mm512_permutex2var_pd(a, high, b))
    }
);

vector!(
    Avx512<f32>,
    "avx512f",
    [_mm512_add_ps, _mm512_sub_ps, _mm512_mul_ps, _mm512_div_ps, _mm512_max_ps],
    [_mm512_set1_ps, _mm512_fmadd_ps, _mm512_fnmadd_ps],
    |a, b, size| {
        let [low, high] = transmute::<[[u32; 16]; 2], [__m512i; 2]>(
            const { picks::<16>() }[size.ilog2() as usize],
        );
        (_mm512_permutex2var_ps(a, low, b), _mm512_permutex2var_ps(a, high, b))
    }
);

vector!(
    Avx2<f64>,
    "avx2,fma",
    [_mm256_add_pd, _mm256_sub_pd, _mm256_mul_pd, _mm256_div_pd, _mm256_max_pd],
    [_mm256_set1_pd, _mm256_fmadd_pd, _mm256_fnmadd_pd],
    |a, b, size| {
        match size {
            1 => (_mm256_unpacklo_pd(a, b), _mm256_unpackhi_pd(a, b)),
            _ => (_mm256_permute2f128_pd::<0x20>(a, b), _mm256_permute2f128_pd::<0x31>(a, b)),
        }
    }
);

vector!(
    Avx2<f32>,
    "avx2,fma",
    [_mm256_add_ps, _mm256_sub_ps, _mm256_mul_ps, _mm256_div_ps, _mm256_max_ps],
    [_mm256_set1_ps, _mm256_fmadd_ps, _mm256_fnmadd_ps],
    |a, b, size| {
        match size {
            1 => (
                _mm256_blend_ps::<0xAA>(a, _mm256_moveldup_ps(b)),
                _mm256_blend_ps::<0xAA>(_mm256_movehdup_ps(a), b),
            ),
            2 => (_mm256_shuffle_ps::<0x44>(a, b), _mm256_shuffle_ps::<0xEE>(a, b)),
            _ => (_mm256_permute2f128_ps::<0x20>(a, b), _mm256_permute2f128_ps::<0x31>(a, b)),
        }
    }
);

/// The lanes that `trade` picks for its two results, for each power of two as the size.
const fn picks<const LANES: usize>() -> [[[u32; 16]; 2]; 4] {
    let (mut picks, mut at) = ([[[0; 16]; 2]; 4], 0);
    while at < 4 * 2 * LANES {
        let (round, result, lane) = (at / (2 * LANES), at / LANES % 2, at % LANES);
        picks[round][result][lane * 16 / LANES] = traded(LANES, 1 << round, result, lane) as u32;
        at += 1;
    }
    picks
}
