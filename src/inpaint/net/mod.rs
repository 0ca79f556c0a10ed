//! The neural gap fillers. Tensors are laid out like planes, `[count, x₂, x₁, channel]`, which is
//! also the fastest layout for convolutions.

mod device;
pub mod dip;
mod layers;
mod optimizer;
