//! The CUDA back end without a GPU: its Rust code and its kernels' source run on the shim in
//! `shim/`, and the real NVRTC compiles the kernels.

mod agreement;
#[path = "../common/mod.rs"]
mod common;
mod errors;
mod harness;
mod large;
mod nvrtc;
mod runs;
