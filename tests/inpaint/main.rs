//! Gap filling, through the binary and, for lost pencils, through the library.

mod inputs;
mod methods;
#[cfg(feature = "torch")]
mod pencil;
mod support;
#[cfg(feature = "torch")]
mod training;
