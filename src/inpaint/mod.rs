//! Gap filling: masks, scores and one file per method. Takes arrays and knows no ranks.
//!
//! Planes are `[count, x₂, x₁, component]` arrays of `f32`. A [`Method`] proposes values for a gap,
//! and [`fill`] is the only way to call one: it hides what the gap held and restores known pixels.

mod mask;
mod method;
#[cfg(feature = "torch")]
pub mod net;
pub mod pencil;

pub use mask::Mask;
pub use method::{Damaged, Domain, Method, fill};
