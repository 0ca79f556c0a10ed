//! Rotating turbulence on MPI ranks or a GPU, with in-situ recovery from rank failures.
//!
//! Each module uses only those listed before it: `invalid`, `comm`, `memory`, `grid`, `backend`,
//! `solver`, `store`, `inpaint`, `resilience`, `run`, `cli`.

pub mod backend;
pub mod cli;
pub mod comm;
pub mod grid;
pub mod inpaint;
pub mod invalid;
pub mod memory;
pub mod resilience;
pub mod run;
pub mod solver;
pub mod store;

/// Settings that make a property test try the same `cases` inputs on every run.
#[cfg(test)]
fn seeded(cases: u32) -> proptest::test_runner::Config {
    use proptest::test_runner::{Config, RngSeed};
    Config { cases, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() }
}
