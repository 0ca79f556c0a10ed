//! The unit of all CPU arrays.

use std::ops::{Add, Sub};

use bytemuck::{Pod, Zeroable};
use num_complex::Complex64;
use num_traits::AsPrimitive;

use super::simd::{Real, Vector};

/// One complex number in each lane. Lanes belong to different lines, so a transform does the same
/// arithmetic in all of them and never shuffles.
#[derive(Clone, Copy, Zeroable)]
#[repr(C)]
pub struct Cell<V> {
    pub re: V,
    pub im: V,
}

// SAFETY: two fields of one plain type leave no padding.
unsafe impl<V: Pod> Pod for Cell<V> {}

impl<V: Vector> Add for Cell<V> {
    type Output = Self;
    #[inline(always)]
    fn add(self, other: Self) -> Self {
        Self { re: self.re + other.re, im: self.im + other.im }
    }
}

impl<V: Vector> Sub for Cell<V> {
    type Output = Self;
    #[inline(always)]
    fn sub(self, other: Self) -> Self {
        Self { re: self.re - other.re, im: self.im - other.im }
    }
}

impl<V: Vector> Cell<V> {
    #[inline(always)]
    pub fn scaled(self, by: V) -> Self {
        Self { re: self.re * by, im: self.im * by }
    }

    /// self + by·other.
    #[inline(always)]
    pub fn plus(self, by: V, other: Self) -> Self {
        Self { re: by.mul_add(other.re, self.re), im: by.mul_add(other.im, self.im) }
    }

    /// self − by·other.
    #[inline(always)]
    pub fn minus(self, by: V, other: Self) -> Self {
        Self { re: by.neg_mul_add(other.re, self.re), im: by.neg_mul_add(other.im, self.im) }
    }

    /// (self − i·other, self + i·other).
    #[inline(always)]
    pub fn minus_plus_i(self, other: Self) -> (Self, Self) {
        (
            Self { re: self.re + other.im, im: self.im - other.re },
            Self { re: self.re - other.im, im: self.im + other.re },
        )
    }

    /// self·(cos + i·sin).
    #[inline(always)]
    pub fn turned(self, cos: V, sin: V) -> Self {
        Self {
            re: self.im.neg_mul_add(sin, self.re * cos),
            im: self.re.mul_add(sin, self.im * cos),
        }
    }

    /// −i·self.
    #[inline(always)]
    pub fn times_minus_i(self) -> Self {
        Self { re: self.im, im: V::zeroed() - self.re }
    }

    /// The real part of self·conj(other).
    #[inline(always)]
    pub fn dot(self, other: Self) -> V {
        self.re.mul_add(other.re, self.im * other.im)
    }

    #[inline(always)]
    pub fn lane(&self, lane: usize) -> Complex64 {
        Complex64::new(self.re.lanes()[lane].as_(), self.im.lanes()[lane].as_())
    }

    #[inline(always)]
    pub fn set_lane(&mut self, lane: usize, value: Complex64) {
        self.re.lanes_mut()[lane] = Real::of(value.re);
        self.im.lanes_mut()[lane] = Real::of(value.im);
    }
}
