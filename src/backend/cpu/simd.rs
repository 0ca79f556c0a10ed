//! Vectors of real numbers, for each instruction set that the kernels are compiled for.

use std::ops::{Add, Div, Mul, Sub};

use bytemuck::{Pod, Zeroable};
use num_traits::{AsPrimitive, Float};

pub trait Real: Float + Pod + AsPrimitive<f64> {
    fn of(value: f64) -> Self;
}

impl Real for f64 {
    #[inline(always)]
    fn of(value: f64) -> Self {
        value
    }
}

impl Real for f32 {
    #[inline(always)]
    fn of(value: f64) -> Self {
        value as f32
    }
}

/// No vector has more lanes than this.
pub const MAX_LANES: usize = 16;

/// `LANES` reals that are computed on together. Only [`with_widest`] names an implementor, and only
/// after it has seen that the processor has its instructions.
pub trait Vector:
    Pod + Add<Output = Self> + Sub<Output = Self> + Mul<Output = Self> + Div<Output = Self>
{
    type Real: Real;
    const LANES: usize = size_of::<Self>() / size_of::<Self::Real>();
    const REGISTERS: usize = if size_of::<Self>() == 64 { 32 } else { 16 };

    /// Compiles `kernel`, which must be `#[inline(always)]`, for this vector's instruction set.
    fn vectorized<R>(kernel: impl FnOnce() -> R) -> R;
    fn splat(value: Self::Real) -> Self;
    /// self·a + b.
    fn mul_add(self, a: Self, b: Self) -> Self;
    /// b − self·a.
    fn neg_mul_add(self, a: Self, b: Self) -> Self;
    fn max(self, other: Self) -> Self;
    /// Trades the odd blocks of `size` lanes of `self` for the even ones of `other`: see [`traded`].
    fn trade(self, other: Self, size: usize) -> (Self, Self);

    #[inline(always)]
    fn of(value: f64) -> Self {
        Self::splat(Real::of(value))
    }

    #[inline(always)]
    fn abs(self) -> Self {
        self.max(Self::zeroed() - self)
    }

    #[inline(always)]
    fn lanes(&self) -> &[Self::Real] {
        bytemuck::cast_slice(std::slice::from_ref(self))
    }

    #[inline(always)]
    fn lanes_mut(&mut self) -> &mut [Self::Real] {
        bytemuck::cast_slice_mut(std::slice::from_mut(self))
    }

    #[inline(always)]
    fn total(&self) -> f64 {
        self.lanes().iter().map(|lane| lane.as_()).sum()
    }
}

/// Which lane of two vectors, laid end to end, `trade` puts in `lane` of its result 0 or 1.
#[inline(always)]
pub const fn traded(lanes: usize, size: usize, result: usize, lane: usize) -> usize {
    (if lane & size == 0 { lane } else { lanes + lane - size }) + result * size
}

/// Transposes the square of the first `V::LANES` rows, by swapping ever larger blocks.
#[inline(always)]
pub fn transpose<V: Vector>(rows: &mut [V; MAX_LANES]) {
    seq_macro::seq!(round in 0..4 {
        seq_macro::seq!(i in 0..15 {
            let (row, size): (usize, usize) = (i, 1 << round);
            if row & size == 0 && row + size < V::LANES {
                (rows[row], rows[row + size]) = rows[row].trade(rows[row + size], size);
            }
        });
    });
}

/// Asks for the cache line at `address` to be brought near. Any address is allowed.
#[inline(always)]
pub fn prefetch(address: *const u8) {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: a prefetch never faults.
    unsafe {
        std::arch::x86_64::_mm_prefetch::<{ std::arch::x86_64::_MM_HINT_T1 }>(address.cast());
    }
    #[cfg(not(target_arch = "x86_64"))]
    let _ = address;
}

/// Sixteen bytes in plain Rust, which the compiler maps to SSE2 or NEON.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(transparent)]
pub struct Portable<T, const N: usize>([T; N]);

macro_rules! portable_operator {
    ($($operator:ident $method:ident),*) => {$(
        impl<T: Real, const N: usize> $operator for Portable<T, N> {
            type Output = Self;
            #[inline(always)]
            fn $method(self, other: Self) -> Self {
                Self(std::array::from_fn(|i| self.0[i].$method(other.0[i])))
            }
        }
    )*};
}
portable_operator!(Add add, Sub sub, Mul mul, Div div);

impl<T: Real, const N: usize> Vector for Portable<T, N> {
    type Real = T;

    #[inline(never)]
    fn vectorized<R>(kernel: impl FnOnce() -> R) -> R {
        kernel()
    }
    #[inline(always)]
    fn splat(value: T) -> Self {
        Self([value; N])
    }
    #[inline(always)]
    fn mul_add(self, a: Self, b: Self) -> Self {
        self * a + b
    }
    #[inline(always)]
    fn neg_mul_add(self, a: Self, b: Self) -> Self {
        b - self * a
    }
    #[inline(always)]
    fn max(self, other: Self) -> Self {
        Self(std::array::from_fn(|i| if self.0[i] > other.0[i] { self.0[i] } else { other.0[i] }))
    }
    #[inline(always)]
    fn trade(self, other: Self, size: usize) -> (Self, Self) {
        let lane = |from: usize| [self, other][from / N].0[from % N];
        let result = |result| Self(std::array::from_fn(|i| lane(traded(N, size, result, i))));
        (result(0), result(1))
    }
}

/// The instruction sets, from the narrowest.
#[derive(Clone, Copy, Debug, PartialEq, PartialOrd)]
pub enum Isa {
    Portable,
    Avx2,
    Avx512,
}

impl Isa {
    /// The widest set that this processor has.
    pub fn detect() -> Self {
        #[cfg(target_arch = "x86_64")]
        if is_x86_feature_detected!("avx512f") {
            return Self::Avx512;
        } else if is_x86_feature_detected!("avx2") && is_x86_feature_detected!("fma") {
            return Self::Avx2;
        }
        Self::Portable
    }

    pub fn bytes(self) -> usize {
        16 << self as usize
    }
}

/// Evaluates `$body` with `$V` as the widest vector of `$real` that `$limit` and the processor allow.
macro_rules! with_widest {
    ($limit:expr, $real:ident, |$V:ident| $body:expr) => {{
        use $crate::backend::cpu::simd::{Isa, Portable};
        let (limit, present) = ($limit, Isa::detect());
        match if limit < present { limit } else { present } {
            #[cfg(target_arch = "x86_64")]
            Isa::Avx512 => {
                type $V = $crate::backend::cpu::x86::Avx512<$real>;
                $body
            }
            #[cfg(target_arch = "x86_64")]
            Isa::Avx2 => {
                type $V = $crate::backend::cpu::x86::Avx2<$real>;
                $body
            }
            _ => {
                type $V = Portable<$real, { 16 / size_of::<$real>() }>;
                $body
            }
        }
    }};
}
pub(super) use with_widest;
