//! The neural gap fillers. Tensors are laid out like planes, `[count, x₂, x₁, channel]`, which is
//! also the fastest layout for convolutions.

mod adversarial;
pub mod ce1;
pub mod ce2;
mod device;
pub mod dip;
mod frame;
pub(super) mod in_situ;
mod layers;
pub mod model;
mod optimizer;
pub mod published;
mod samples;
mod ties;
pub mod train;
pub mod unet;

pub use device::device_name;
