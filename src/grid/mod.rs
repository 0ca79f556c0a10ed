//! Which modes are kept, and which rank owns which modes and points. Nothing here communicates.
//!
//! Ranks form a p₁×p₂ grid, with rank r at (r / p₂, r % p₂).
//!
//! In physical space a rank owns a *pencil*: a block of x₁, a block of x₂, and all of x₃.
//!
//! In spectral space only kept modes with k₃ ≥ 0 exist; the others are their conjugates. The modes
//! that share (k₂, k₃) form a *line*, and the rank at (k₂ mod p₁, k₃ mod p₂) owns it. Dealing lines
//! in turn gives every rank nearly the same number of modes. It also makes the owner independent
//! of n, so a field changes resolution without any message.

mod layout;
mod modes;
mod pencil;
mod truncation;

pub use layout::{Layout, Line, Ranks, split};
pub use modes::{Mode, Modes, energy_of, norm_squared, project};
pub use pencil::Pencil;
use serde::{Deserialize, Serialize};
pub use truncation::{Truncation, Wavevector, length_squared, shell_of};

use crate::invalid::{Invalid, require};

/// The largest n. Up to here, every kept |k|² of the spherical rule is exact in f32.
pub const MAX_N: usize = 8192;

/// The `[grid]` section.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Grid {
    pub n: usize,
    #[serde(default)]
    pub dealias: Dealias,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Dealias {
    /// Keeps 9|k|² < n².
    #[default]
    Spherical,
    /// Keeps 3|kᵢ| < n.
    Cubic,
}

impl Grid {
    pub fn validate(&self) -> Result<(), Invalid> {
        let n = self.n;
        require!((8..=MAX_N).contains(&n), "grid.n", "= {n} must be between 8 and {MAX_N}");
        Ok(())
    }

    pub fn kept(&self) -> Truncation {
        let n = self.n as i32;
        match self.dealias {
            Dealias::Spherical => Truncation::sphere((n * n - 1) / 9),
            Dealias::Cubic => Truncation::cube((n - 1) / 3),
        }
    }

    pub fn layout(&self, ranks: Ranks, rank: usize) -> Layout {
        Layout::new(self.n, self.kept(), ranks, rank)
    }
}
