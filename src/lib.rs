//! Rotating turbulence on MPI ranks or a GPU, with in-situ recovery from rank failures.
//!
//! Each module uses only those listed before it: `comm`, `grid`, `backend`, `solver`, `store`,
//! `inpaint`, `resilience`, `run`, `cli`.

pub mod cli;
pub mod inpaint;
pub mod store;
