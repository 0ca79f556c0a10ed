//! MPI calls that return their errors, and the repair of a communicator after a rank has died.
//!
//! Calls go to the C interface, because rsmpi's safe wrappers drop error codes. A [`Comm`] of one
//! rank never calls MPI, so [`Comm::solo`] works in a process that has not started it.

mod collective;
mod crew;
mod requests;
mod ulfm;

use std::ffi::{CStr, c_int};
use std::ptr;
use std::sync::OnceLock;

pub use crew::Crew;
use mpi_sys as ffi;
pub use requests::{Channel, Requests, Traffic};

#[derive(Debug, thiserror::Error)]
#[error("{call} failed: {cause}")]
pub struct MpiError {
    call: &'static str,
    cause: String,
}

impl MpiError {
    /// For a repair that found nobody dead. `cause` is this rank's own error, if it had one.
    pub fn without_death(cause: Option<anyhow::Error>) -> Self {
        let cause = cause.map_or("another rank had an error".into(), |error| format!("{error:#}"));
        Self { call: "MPI", cause: format!("no rank has died, but {cause}") }
    }
}

pub type MpiResult<T> = Result<T, MpiError>;

/// Turns a return code into a result. After an error every communicator is revoked, so that no
/// other rank goes on waiting for this one.
fn check(call: &'static str, code: c_int) -> MpiResult<()> {
    if code == 0 {
        return Ok(());
    }
    ulfm::revoke_all();
    let mut text = [0; ffi::MPI_MAX_ERROR_STRING as usize + 1];
    // SAFETY: the buffer has the length that the standard asks for, and a final zero beyond it.
    let cause = unsafe {
        ffi::MPI_Error_string(code, text.as_mut_ptr(), &mut 0);
        CStr::from_ptr(text.as_ptr())
    };
    Err(MpiError { call, cause: cause.to_string_lossy().into_owned() })
}

/// Calls an MPI function and checks its code. The caller passes pointers that outlive the call.
macro_rules! call {
    ($function:ident($($argument:expr),*)) => {
        // SAFETY: handles come from MPI, and pointers from references that the caller holds.
        $crate::comm::check(stringify!($function), unsafe { mpi_sys::$function($($argument),*) })
    };
}
use call;

/// MPI itself: started by [`Mpi::start`], and finalised when dropped.
pub struct Mpi(());

impl Mpi {
    /// Starts MPI, once per process, and returns it with the communicator of all ranks.
    pub fn start() -> MpiResult<(Self, Comm)> {
        // HDF5 calls MPI, and a run on one rank writes its files on a second thread.
        let (none, mut level) = (ptr::null_mut(), 0);
        call!(MPI_Init_thread(none, none.cast(), ffi::RSMPI_THREAD_SERIALIZED, &mut level))?;
        let mpi = Self(());
        let report = std::panic::take_hook();
        std::panic::set_hook(Box::new(move |panic| {
            report(panic);
            abort();
        }));
        // SAFETY: a constant of the MPI library.
        Ok((mpi, Comm::adopt(unsafe { ffi::RSMPI_COMM_WORLD })?))
    }
}

impl Drop for Mpi {
    fn drop(&mut self) {
        call!(MPI_Finalize()).ok();
    }
}

/// Ends this rank at once, for an error that the others cannot be told of.
pub fn abort() -> ! {
    // Under ULFM, mpirun can hang on an abort that follows a death. The others see a death instead.
    if !ulfm::available() {
        call!(MPI_Abort(ffi::RSMPI_COMM_WORLD, 1)).ok();
    }
    std::process::exit(1)
}

/// A group of ranks. Unless a method says otherwise, all of them must call it together.
pub struct Comm {
    raw: Option<ffi::MPI_Comm>,
    rank: usize,
    size: usize,
    /// Gathered once, as its size grows with the number of ranks.
    nodes: OnceLock<Vec<u64>>,
}

impl Comm {
    pub fn solo() -> Self {
        Self { raw: None, rank: 0, size: 1, nodes: OnceLock::new() }
    }

    fn adopt(raw: ffi::MPI_Comm) -> MpiResult<Self> {
        let (mut rank, mut size) = (0, 0);
        call!(MPI_Comm_set_errhandler(raw, ffi::RSMPI_ERRORS_RETURN))?;
        call!(MPI_Comm_rank(raw, &mut rank))?;
        call!(MPI_Comm_size(raw, &mut size))?;
        ulfm::watch(raw);
        Ok(Self {
            raw: Some(raw),
            rank: rank as usize,
            size: size as usize,
            nodes: OnceLock::new(),
        })
    }

    pub fn rank(&self) -> usize {
        self.rank
    }

    pub fn size(&self) -> usize {
        self.size
    }

    pub fn is_root(&self) -> bool {
        self.rank == 0
    }

    /// The MPI handle, if there are other ranks to talk to.
    pub fn handle(&self) -> Option<ffi::MPI_Comm> {
        self.raw.filter(|_| self.size > 1)
    }

    /// The ranks that pass the same `group`, in the order of `key`.
    pub fn split(&self, group: usize, key: usize) -> MpiResult<Self> {
        let Some(raw) = self.handle() else { return Ok(Self::solo()) };
        let mut part = raw;
        call!(MPI_Comm_split(raw, group as c_int, key as c_int, &mut part))?;
        Self::adopt(part)
    }

    /// For each rank, a number that it shares with just the ranks of its own node.
    pub fn nodes(&self) -> MpiResult<&[u64]> {
        let Some(_) = self.handle() else { return Ok(&[0]) };
        if let Some(nodes) = self.nodes.get() {
            return Ok(nodes);
        }
        let (mut name, mut length) = ([0u8; ffi::MPI_MAX_PROCESSOR_NAME as usize], 0);
        call!(MPI_Get_processor_name(name.as_mut_ptr().cast(), &mut length))?;
        let nodes = self.all_gather(xxhash_rust::xxh3::xxh3_64(&name[..length as usize]))?;
        Ok(self.nodes.get_or_init(|| nodes))
    }

    /// This rank's place among the ranks of its node, and their number.
    pub fn place_on_node(&self) -> MpiResult<(usize, usize)> {
        let nodes = self.nodes()?;
        let count = |nodes_of: &[u64]| nodes_of.iter().filter(|&&n| n == nodes[self.rank]).count();
        Ok((count(&nodes[..self.rank]), count(nodes)))
    }
}

impl Drop for Comm {
    fn drop(&mut self) {
        let Some(mut raw) = self.raw else { return };
        ulfm::forget(raw);
        // SAFETY: the handle is ours alone. Freeing a broken communicator may fail, harmlessly.
        unsafe {
            if raw != ffi::RSMPI_COMM_WORLD {
                ffi::MPI_Comm_free(&mut raw);
            }
        }
    }
}
