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

/// Refuses a file of a later format than this program's.
pub fn require_version(version: u64, supported: u32) -> anyhow::Result<()> {
    anyhow::ensure!(
        version <= supported.into(),
        "its format version is {version}, and this program reads up to {supported}: upgrade proudman"
    );
    Ok(())
}
