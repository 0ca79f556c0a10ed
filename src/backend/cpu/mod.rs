//! The CPU back end: pruned transforms of one line per SIMD lane, fused with what surrounds them.
//!
//! A right-hand side is two sweeps over memory. The first, over planes x₁ = const, goes inverse
//! along x₂ and x₃, forms the products, and comes forward again; the physical field never leaves
//! the cache. The second, over columns, goes forward along x₁, does the stage, and goes inverse.

mod buffer;
mod butterfly;
mod cell;
mod columns;
mod estimate;
mod fft;
pub mod fftw;
mod pass;
mod planes;
mod points;
mod simd;
mod stage;
mod stepper;
mod transform;
#[cfg(target_arch = "x86_64")]
mod x86;

use anyhow::Result;
pub use estimate::{memory, traffic};
pub use fft::Engine;
pub use simd::Isa;
use simd::with_widest;
use stepper::Stepper;
pub use transform::Transform;

use super::{Backend, Precision};
use crate::grid::Layout;

pub fn create(layout: &Layout, precision: Precision) -> Result<Box<dyn Backend>> {
    create_with(layout, precision, Isa::detect(), Engine::Auto)
}

/// A back end that uses no wider vectors than `isa`, for comparisons.
pub fn create_with(
    layout: &Layout,
    precision: Precision,
    isa: Isa,
    engine: Engine,
) -> Result<Box<dyn Backend>> {
    Ok(match precision {
        Precision::F32 => with_widest!(isa, f32, |V| Box::new(Stepper::<V>::new(layout, engine)?)),
        Precision::F64 => with_widest!(isa, f64, |V| Box::new(Stepper::<V>::new(layout, engine)?)),
    })
}
