//! User-level failure mitigation. Its calls are looked up at run time, so that the same binary
//! runs on an MPI that lacks them.

use std::cell::RefCell;
use std::ffi::c_int;
use std::sync::LazyLock;

use mpi_sys::MPI_Comm;

use super::{Comm, MpiResult, check};

struct Calls {
    revoke: unsafe extern "C" fn(MPI_Comm) -> c_int,
    shrink: unsafe extern "C" fn(MPI_Comm, *mut MPI_Comm) -> c_int,
    agree: unsafe extern "C" fn(MPI_Comm, *mut c_int) -> c_int,
}

static CALLS: LazyLock<Option<Calls>> = LazyLock::new(|| {
    // `mpirun --with-ft ulfm` sets this. Without it the calls exist, but a death ends the job.
    std::env::var("OMPI_MCA_mpi_ft_enable").ok().filter(|on| on == "1" || on == "true")?;
    let program = libloading::os::unix::Library::this();
    // SAFETY: the types are those of Open MPI's mpiext_ftmpi_c.h, and the library stays loaded.
    unsafe {
        Some(Calls {
            revoke: *program.get(b"MPIX_Comm_revoke").ok()?,
            shrink: *program.get(b"MPIX_Comm_shrink").ok()?,
            agree: *program.get(b"MPIX_Comm_agree").ok()?,
        })
    }
});

thread_local! {
    static LIVE: RefCell<Vec<MPI_Comm>> = const { RefCell::new(Vec::new()) };
}

pub fn available() -> bool {
    CALLS.is_some()
}

pub fn watch(raw: MPI_Comm) {
    LIVE.with_borrow_mut(|live| live.push(raw));
}

pub fn forget(raw: MPI_Comm) {
    LIVE.with_borrow_mut(|live| live.retain(|&other| other != raw));
}

/// Makes every present and future operation on this rank's communicators fail, on all ranks.
pub fn revoke_all() {
    let Some(calls) = &*CALLS else { return };
    for raw in LIVE.with_borrow(Vec::clone) {
        // SAFETY: a handle stays on the list only until it is freed.
        unsafe { (calls.revoke)(raw) };
    }
}

impl Comm {
    /// A new communicator of the ranks that are still alive, in the same order.
    pub(super) fn shrink(&self) -> MpiResult<Self> {
        let (Some(calls), Some(raw)) = (&*CALLS, self.handle()) else { return Ok(Self::solo()) };
        let mut alive = raw;
        // SAFETY: a live handle, and a place for the new one.
        check("MPIX_Comm_shrink", unsafe { (calls.shrink)(raw, &mut alive) })?;
        Self::adopt(alive)
    }

    /// Whether every living rank passed `true`. All get the same answer, whoever dies meanwhile.
    pub(super) fn unanimous(&self, yes: bool) -> bool {
        let (Some(calls), Some(raw)) = (&*CALLS, self.handle()) else { return yes };
        let mut flag = c_int::from(yes);
        // SAFETY: a live handle. The flag is agreed even when the call reports a dead rank.
        unsafe { (calls.agree)(raw, &mut flag) };
        flag != 0
    }
}
