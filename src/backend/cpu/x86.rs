//! AVX2 and AVX-512 vectors.
//!
//! Every `unsafe` block here calls an intrinsic of the vector's own instruction set, which the
//! processor has: see [`Vector`].

use std::arch::x86_64::*;
use std::ops::{Add, Div, Mul, Sub};

use bytemuck::{Pod, Zeroable};

use super::simd::Vector;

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
     |$a:ident, $b:ident| $interleave:block) => {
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
            fn interleave(self, other: Self) -> (Self, Self) {
                let ($a, $b) = (self.0, other.0);
                let (low, high) = unsafe { $interleave };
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
    |a, b| {
        let low = _mm512_setr_epi64(0, 8, 1, 9, 2, 10, 3, 11);
        let high = _mm512_add_epi64(low, _mm512_set1_epi64(4));
        (_mm512_permutex2var_pd(a, low, b), _mm512_permutex2var_pd(a, high, b))
    }
);

vector!(
    Avx512<f32>,
    "avx512f",
    [_mm512_add_ps, _mm512_sub_ps, _mm512_mul_ps, _mm512_div_ps, _mm512_max_ps],
    [_mm512_set1_ps, _mm512_fmadd_ps, _mm512_fnmadd_ps],
    |a, b| {
        let low = _mm512_setr_epi32(0, 16, 1, 17, 2, 18, 3, 19, 4, 20, 5, 21, 6, 22, 7, 23);
        let high = _mm512_add_epi32(low, _mm512_set1_epi32(8));
        (_mm512_permutex2var_ps(a, low, b), _mm512_permutex2var_ps(a, high, b))
    }
);

vector!(
    Avx2<f64>,
    "avx2,fma",
    [_mm256_add_pd, _mm256_sub_pd, _mm256_mul_pd, _mm256_div_pd, _mm256_max_pd],
    [_mm256_set1_pd, _mm256_fmadd_pd, _mm256_fnmadd_pd],
    |a, b| {
        let (low, high) = (_mm256_unpacklo_pd(a, b), _mm256_unpackhi_pd(a, b));
        (_mm256_permute2f128_pd::<0x20>(low, high), _mm256_permute2f128_pd::<0x31>(low, high))
    }
);

vector!(
    Avx2<f32>,
    "avx2,fma",
    [_mm256_add_ps, _mm256_sub_ps, _mm256_mul_ps, _mm256_div_ps, _mm256_max_ps],
    [_mm256_set1_ps, _mm256_fmadd_ps, _mm256_fnmadd_ps],
    |a, b| {
        let (low, high) = (_mm256_unpacklo_ps(a, b), _mm256_unpackhi_ps(a, b));
        (_mm256_permute2f128_ps::<0x20>(low, high), _mm256_permute2f128_ps::<0x31>(low, high))
    }
);
