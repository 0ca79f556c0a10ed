//! One HDF5 file that all ranks write together.
//!
//! Rank 0 lays the file out alone and reserves its space, so a full disk shows before any rank has
//! started. Then all ranks fill the datasets, and rank 0 renames the file into place.

use std::os::fd::AsRawFd;
use std::path::Path;
use std::{fs, io};

use anyhow::{Context, Result};
use hdf5::dataset::{AllocTime, FillTime};
use hdf5::plist::DatasetTransfer;
use hdf5::plist::dataset_transfer::MpioTransferMode;
use hdf5::{Dataset, File, Group, H5Type, Selection};
use ndarray::{ArrayView, Dimension};

use super::{atomic, hdf};
use crate::comm::{Comm, Crew};

/// A dataset whose place in the file is fixed at once, so that filling it changes no metadata.
pub fn allocate<T: H5Type>(group: &Group, name: &str, shape: &[usize]) -> Result<Dataset> {
    let builder = group.new_dataset::<T>().no_chunk().obj_track_times(false);
    let builder = builder.alloc_time(Some(AllocTime::Early)).fill_time(FillTime::Never);
    Ok(builder.shape(shape).create(name)?)
}

pub struct SharedFile<'a> {
    comm: &'a Comm,
    file: File,
    transfer: DatasetTransfer,
}

impl<'a> SharedFile<'a> {
    fn open(comm: &'a Comm, draft: &Path) -> Result<Self> {
        let (mut options, mut transfer) = (File::with_options(), DatasetTransfer::build());
        // MPI-IO waits on communicators of its own, which nobody can revoke after a death. So in a
        // job that outlives its ranks, each writes its own bytes without it.
        match comm.handle().filter(|_| !Crew::can_repair()) {
            Some(raw) => {
                options.fapl().mpio(raw, None);
                transfer.mpio(MpioTransferMode::Collective);
            }
            None => drop(options.fapl().file_locking(false).sieve_buf_size(0)),
        }
        Ok(Self { comm, file: options.open_rw(draft)?, transfer: transfer.finish()? })
    }

    /// Writes this rank's `block`, which may be empty, at `corner` of a dataset.
    pub fn write<T: H5Type, D: Dimension>(
        &self,
        dataset: &str,
        corner: &[usize],
        block: ArrayView<T, D>,
    ) -> Result<()> {
        let ranges = corner.iter().zip(block.shape()).map(|(&first, &len)| match len {
            0 => (0..0).into(),
            _ => (first..first + len).into(),
        });
        let selection = Selection::from(hdf5::Hyperslab::from(ranges.collect::<Vec<_>>()));
        let written = self.file.dataset(dataset).and_then(|dataset| {
            dataset.as_writer().transfer(&self.transfer).write_slice(block, selection)
        });
        self.comm.agree(written.map_err(Into::into))
    }
}

/// Writes the draft of `path`, with about `bytes` of data. `lay_out` runs on rank 0 alone.
pub fn draft(
    comm: &Comm,
    path: &Path,
    bytes: usize,
    lay_out: impl FnOnce(&File) -> Result<()>,
    fill: impl FnOnce(&SharedFile) -> Result<()>,
) -> Result<()> {
    let draft = atomic::draft_of(path);
    let written = (|| {
        comm.on_root(|| {
            // A rank of a killed job may still be writing to an older draft.
            atomic::remove(&draft)?;
            // HDF5 recovers badly from a write that fails, so make sure of the room first.
            reserve(&fs::File::create(&draft)?, bytes as u64 + (1 << 16))?;
            let file = hdf::create(&draft)?;
            lay_out(&file)?;
            file.close()?;
            let file = fs::File::options().write(true).open(&draft)?;
            Ok(reserve(&file, file.metadata()?.len())?)
        })?;
        let shared = comm.agree(SharedFile::open(comm, &draft))?;
        fill(&shared)?;
        let closed = shared.file.close().map_err(Into::into);
        // Each node flushes what it has cached.
        comm.agree(closed.and_then(|()| Ok(fs::File::open(&draft)?.sync_all()?)))
    })();
    if written.is_err() && comm.is_root() {
        atomic::remove(&draft).ok();
    }
    written.with_context(|| format!("cannot write {}", path.display()))
}

/// Writes a draft and publishes it.
pub fn write(
    comm: &Comm,
    path: &Path,
    bytes: usize,
    lay_out: impl FnOnce(&File) -> Result<()>,
    fill: impl FnOnce(&SharedFile) -> Result<()>,
) -> Result<()> {
    draft(comm, path, bytes, lay_out, fill)?;
    comm.on_root(|| atomic::publish(path))
}

/// Claims disk space for the first `bytes` of `file`, on the file systems that can.
fn reserve(file: &fs::File, bytes: u64) -> io::Result<()> {
    // SAFETY: the descriptor is open.
    let failed = unsafe { libc::fallocate(file.as_raw_fd(), 0, 0, bytes as libc::off_t) } != 0;
    match failed.then(io::Error::last_os_error) {
        Some(error) if error.kind() == io::ErrorKind::Interrupted => reserve(file, bytes),
        Some(error) if error.kind() != io::ErrorKind::Unsupported => Err(error),
        _ => Ok(()),
    }
}
