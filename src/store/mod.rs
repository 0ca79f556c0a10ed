//! Files: HDF5 fields, checkpoints, plane sets and tables. No reader ever sees half a file.

pub mod arrays;
pub mod atomic;
pub mod axes;
pub mod checkpoint;
pub mod events;
pub mod field;
pub mod hdf;
pub mod planes;
pub mod redistribute;
pub mod scribe;
pub mod shared;
pub mod tables;
pub mod xdmf;
