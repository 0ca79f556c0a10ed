//! Files: HDF5 fields, checkpoints, plane sets and tables. No reader ever sees half a file.

pub mod arrays;
pub mod atomic;
pub mod planes;
