//! Sets of kept wavevectors.

use serde::{Deserialize, Serialize};

/// (k₁, k₂, k₃).
pub type Wavevector = [i32; 3];

pub fn length_squared(k: Wavevector) -> i32 {
    k[0] * k[0] + k[1] * k[1] + k[2] * k[2]
}

/// The shell, round(|k|), of the modes with this |k|².
pub fn shell_of(squared: i32) -> usize {
    f64::from(squared).sqrt().round() as usize
}

/// The wavevectors inside both a box and a sphere.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Truncation {
    /// The largest kept |kᵢ|.
    pub reach: [i32; 3],
    /// The largest kept |k|².
    pub max_squared: i32,
}

impl Truncation {
    pub fn sphere(max_squared: i32) -> Self {
        Self { reach: [max_squared.isqrt(); 3], max_squared }
    }

    /// The modes with |k| ≤ `kmax`.
    pub fn up_to(kmax: f64) -> Self {
        // A radius typed as the root of an integer must not lose that integer to rounding.
        Self::sphere((kmax * kmax + 1e-9) as i32)
    }

    pub fn cube(reach: i32) -> Self {
        Self { reach: [reach; 3], max_squared: 3 * reach * reach }
    }

    /// The modes that `n` points a side hold unambiguously: all but the Nyquist ones.
    pub fn resolved_by(n: usize) -> Self {
        Self::cube((n as i32 - 1) / 2)
    }

    /// The modes that both sets keep.
    pub fn and(self, other: Self) -> Self {
        Self {
            reach: [0, 1, 2].map(|axis| self.reach[axis].min(other.reach[axis])),
            max_squared: self.max_squared.min(other.max_squared),
        }
    }

    /// Its modes with k₃ = 0: the average along the rotation axis.
    pub fn horizontal(self) -> Self {
        Self { reach: [self.reach[0], self.reach[1], 0], ..self }
    }

    /// The largest kept |k₁| of a line, if it has any mode.
    pub fn line_reach(&self, k2: i32, k3: i32) -> Option<i32> {
        let left = self.max_squared - k2 * k2 - k3 * k3;
        let inside = left >= 0 && k2.abs() <= self.reach[1] && k3.abs() <= self.reach[2];
        inside.then(|| left.isqrt().min(self.reach[0]))
    }

    /// The number of wavevectors that it keeps, counting conjugates.
    pub fn wavevector_count(&self) -> usize {
        2 * self.mode_count() - self.horizontal().mode_count()
    }

    pub fn keeps(&self, k: Wavevector) -> bool {
        self.line_reach(k[1], k[2]).is_some_and(|reach| k[0].abs() <= reach)
    }

    /// The number of stored modes: those with k₃ ≥ 0.
    pub fn mode_count(&self) -> usize {
        let lines = (0..=self.reach[2]).flat_map(|k3| {
            (-self.reach[1]..=self.reach[1]).filter_map(move |k2| self.line_reach(k2, k3))
        });
        lines.map(|reach| 2 * reach as usize + 1).sum()
    }

    /// The number of shells, counting shell 0.
    pub fn shells(&self) -> usize {
        shell_of(self.max_squared) + 1
    }
}
