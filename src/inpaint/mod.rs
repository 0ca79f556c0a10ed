//! Gap filling: masks, scores and one file per method. Takes arrays and knows no ranks.
//!
//! Planes are `[count, x₂, x₁, component]` arrays of `f32`. A [`Method`] proposes values for a gap,
//! and [`fill`] is the only way to call one: it hides what the gap held and restores known pixels.

mod band;
mod calculus;
pub mod data;
pub mod fourier;
pub mod gpr;
pub mod kriging;
pub mod layout;
mod mask;
mod method;
#[cfg(feature = "torch")]
pub mod net;
pub mod pencil;
pub mod recipe;
pub mod score;

pub use mask::Mask;
pub use method::{DIVERGED, Damaged, Domain, Method, Zero, fill};

/// Why a build without the `torch` feature refuses a network.
pub const NO_TORCH: &str = "this build has no libtorch; rebuild with the cargo feature `torch`";
