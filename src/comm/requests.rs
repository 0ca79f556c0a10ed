//! Point-to-point messages in flight.

use std::cell::Cell;
use std::ffi::c_int;
use std::time::Duration;

use bytemuck::Pod;
use mpi_sys as ffi;

use super::{Comm, MpiResult, call};

/// MPI counts are 32-bit, so a longer message travels in pieces of this many bytes.
const PIECE: usize = 1 << 30;

/// Keeps apart messages that can be in flight between two ranks at the same time.
#[derive(Clone, Copy)]
pub enum Channel {
    Collective,
    ToPlanes,
    ToColumns,
    Lines,
}

/// The messages of transposes that one rank sends.
#[derive(Clone, Copy, Debug, Default, PartialEq, serde::Serialize)]
pub struct Traffic {
    pub messages: usize,
    pub bytes: usize,
}

thread_local! {
    static SENT: Cell<Traffic> = Cell::default();
}

impl Traffic {
    /// What this rank has sent since the last call.
    pub fn take() -> Self {
        SENT.take()
    }

    /// With `count` more messages of `bytes` each. Empty ones are not sent.
    pub fn and(self, count: usize, bytes: usize) -> Self {
        let messages = self.messages + count * bytes.div_ceil(PIECE);
        Self { messages, bytes: self.bytes + count * bytes }
    }
}

/// Sends and receives that have been started. Dropping it waits for them, so that MPI never
/// touches a buffer afterwards; after an error they end at once, as the communicator is revoked.
#[derive(Default)]
pub struct Requests(Vec<ffi::MPI_Request>);

impl Requests {
    /// Starts sending `data` to another rank. An empty message is not sent.
    ///
    /// # Safety
    /// `data` must stay valid and unchanged until these requests are waited for or dropped.
    pub unsafe fn send<T>(
        &mut self,
        comm: &Comm,
        to: usize,
        channel: Channel,
        data: *const [T],
    ) -> MpiResult<()> {
        if !matches!(channel, Channel::Collective) {
            SENT.set(SENT.get().and(1, data.len() * size_of::<T>()));
        }
        let (to, tag) = (to as c_int, channel as c_int);
        self.start(comm, data.cast_mut(), |raw, piece, count, request| {
            call!(MPI_Isend(piece.cast(), count, ffi::RSMPI_UINT8_T, to, tag, raw, request))
        })
    }

    /// Starts receiving exactly `data.len()` values from another rank.
    ///
    /// # Safety
    /// `data` must stay valid and unused until these requests are waited for or dropped.
    pub unsafe fn receive<T>(
        &mut self,
        comm: &Comm,
        from: usize,
        channel: Channel,
        data: *mut [T],
    ) -> MpiResult<()> {
        let (from, tag) = (from as c_int, channel as c_int);
        self.start(comm, data, |raw, piece, count, request| {
            call!(MPI_Irecv(piece.cast(), count, ffi::RSMPI_UINT8_T, from, tag, raw, request))
        })
    }

    fn start<T>(
        &mut self,
        comm: &Comm,
        data: *mut [T],
        post: impl Fn(ffi::MPI_Comm, *mut u8, c_int, &mut ffi::MPI_Request) -> MpiResult<()>,
    ) -> MpiResult<()> {
        let raw = comm.handle().expect("a message needs a second rank");
        let bytes = data.len() * size_of::<T>();
        for first in (0..bytes).step_by(PIECE) {
            // SAFETY: a constant of the MPI library.
            let mut request = unsafe { ffi::RSMPI_REQUEST_NULL };
            let piece = data.cast::<u8>().wrapping_add(first);
            post(raw, piece, PIECE.min(bytes - first) as c_int, &mut request)?;
            self.0.push(request);
        }
        Ok(())
    }

    pub fn wait(&mut self) -> MpiResult<()> {
        while let Some(mut request) = self.0.pop() {
            call!(MPI_Wait(&mut request, ffi::RSMPI_STATUS_IGNORE))?;
        }
        Ok(())
    }

    /// Waits while leaving the core to others. MPI's own wait spins.
    pub fn wait_asleep(&mut self) -> MpiResult<()> {
        while let Some(mut request) = self.0.pop() {
            let mut done = 0;
            while done == 0 {
                // Open MPI polls for news of a death only once in several calls.
                for _ in 0..16 {
                    call!(MPI_Test(&mut request, &mut done, ffi::RSMPI_STATUS_IGNORE))?;
                }
                if done == 0 {
                    std::thread::sleep(Duration::from_millis(5));
                }
            }
        }
        Ok(())
    }
}

impl Drop for Requests {
    fn drop(&mut self) {
        while self.wait().is_err() {}
    }
}

impl Comm {
    /// Sends and receives the listed messages, none to this rank itself, and waits for them all.
    /// Only the ranks named need to take part.
    pub fn transfer<'a, T: Pod>(
        &self,
        sends: impl IntoIterator<Item = (usize, &'a [T])>,
        receives: impl IntoIterator<Item = (usize, &'a mut [T])>,
    ) -> MpiResult<()> {
        let mut requests = Requests::default();
        // SAFETY: the slices are borrowed for longer than `requests` lives.
        unsafe {
            for (from, data) in receives {
                requests.receive(self, from, Channel::Collective, data)?;
            }
            for (to, data) in sends {
                requests.send(self, to, Channel::Collective, data)?;
            }
        }
        requests.wait()
    }

    /// Sleeps until rank `waker` gets here.
    pub fn sleep_until(&self, waker: usize) -> MpiResult<()> {
        let mut token = [0u8];
        if self.rank == waker {
            let others = (0..self.size).filter(|&rank| rank != waker);
            return self.transfer(others.map(|rank| (rank, &token[..])), []);
        }
        let mut requests = Requests::default();
        // SAFETY: `token` outlives `requests`.
        unsafe { requests.receive(self, waker, Channel::Collective, &raw mut token[..])? };
        requests.wait_asleep()
    }
}
