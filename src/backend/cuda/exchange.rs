//! Messages between the device arrays of ranks: straight through a CUDA-aware MPI, or else by way
//! of pinned host memory.

use std::ffi::c_int;
use std::ops::Range;
use std::ptr::slice_from_raw_parts_mut;
use std::rc::Rc;

use anyhow::{Result, bail};

use super::driver::{Buffer, Gpu, Pinned};
use super::geometry::Trade;
use crate::comm::{Channel, Comm, MpiResult, Requests};

/// Whether MPI takes device addresses. It must have been started.
fn mpi_is_cuda_aware() -> Result<bool> {
    match std::env::var_os("PROUDMAN_CUDA_AWARE_MPI").filter(|value| !value.is_empty()) {
        Some(value) if value == "0" || value == "1" => return Ok(value == "1"),
        Some(value) => bail!("PROUDMAN_CUDA_AWARE_MPI = {value:?} must be 0 or 1"),
        None => {}
    }
    let program = libloading::os::unix::Library::this();
    // SAFETY: this is the function's type in both Open MPI and MPICH.
    Ok(unsafe {
        let query = program.get::<unsafe extern "C" fn() -> c_int>(b"MPIX_Query_cuda_support");
        query.is_ok_and(|query| query() == 1)
    })
}

/// One transpose: the same trades in each field of an array.
pub struct Exchange {
    gpu: Rc<Gpu>,
    /// In bytes.
    trades: Vec<Trade>,
    field_bytes: usize,
    /// Room for the messages of one field, unless MPI reads the device's memory.
    staging: Option<Pinned>,
}

/// A rank, and the bytes of a field that go to it and that come from it.
type Message = (usize, Range<usize>, Range<usize>);

impl Exchange {
    pub fn new(gpu: &Rc<Gpu>, trades: &[Trade], field_cells: usize, cell: usize) -> Result<Self> {
        let bytes = |cells: &Range<usize>| cells.start * cell..cells.end * cell;
        let in_bytes = |t: &Trade| Trade {
            rank: t.rank,
            leaving: bytes(&t.leaving),
            arriving: bytes(&t.arriving),
        };
        let trades = trades.iter().map(in_bytes).collect();
        let mut exchange =
            Self { gpu: gpu.clone(), trades, field_bytes: field_cells * cell, staging: None };
        if !exchange.trades.is_empty() && !mpi_is_cuda_aware()? {
            exchange.staging = Some(gpu.pinned(exchange.staged_bytes())?);
        }
        Ok(exchange)
    }

    fn staged_bytes(&self) -> usize {
        self.trades.iter().map(|trade| trade.leaving.len() + trade.arriving.len()).sum()
    }

    /// Trades the first `fields` fields, toward the points or `back`. A rank whose GPU has failed
    /// still sends and receives, so that the others get as far as hearing of it.
    pub fn run(&mut self, comm: &Comm, array: &Buffer, fields: usize, back: bool) -> MpiResult<()> {
        if self.trades.is_empty() {
            return Ok(());
        }
        let message = |field: usize, trade: &Trade| {
            let first = field * self.field_bytes;
            let [a, b] = [&trade.leaving, &trade.arriving].map(|r| first + r.start..first + r.end);
            if back { (trade.rank, b, a) } else { (trade.rank, a, b) }
        };
        // Starting after our own rank keeps the ranks from all sending to the same one first.
        let (below, above) =
            self.trades.split_at(self.trades.partition_point(|t| t.rank < comm.rank()));
        let of_field = |field| above.iter().chain(below).map(|t| message(field, t)).collect();
        let messages: Vec<Vec<Message>> = (0..fields).map(of_field).collect();
        let mut spare;
        let host = match &mut self.staging {
            Some(pinned) => pinned.bytes(),
            None if self.gpu.finish().is_ok() => return direct(comm, array, &messages.concat()),
            None => {
                spare = vec![0; self.staged_bytes()];
                &mut spare
            }
        };
        messages.iter().try_for_each(|messages| staged(comm, array, messages, host))
    }
}

/// MPI knows nothing of our stream, so it must be idle.
fn direct(comm: &Comm, array: &Buffer, messages: &[Message]) -> MpiResult<()> {
    let on_device = |bytes: &Range<usize>| {
        slice_from_raw_parts_mut(array.at::<u8>(bytes.start).0 as *mut u8, bytes.len())
    };
    let mut requests = Requests::default();
    for (rank, leaving, arriving) in messages {
        // SAFETY: the stretches lie apart in `array`, and no work is queued before the wait.
        unsafe {
            requests.receive(comm, *rank, Channel::Lines, on_device(arriving))?;
            requests.send(comm, *rank, Channel::Lines, on_device(leaving))?;
        }
    }
    requests.wait()
}

fn staged(comm: &Comm, array: &Buffer, messages: &[Message], mut host: &mut [u8]) -> MpiResult<()> {
    let mut take = |bytes: usize| host.split_off_mut(..bytes).expect("there is room for a field");
    let (mut requests, mut inboxes) = (Requests::default(), Vec::new());
    for (rank, leaving, arriving) in messages {
        let (outbox, inbox) = (take(leaving.len()), &raw mut *take(arriving.len()));
        array.read(leaving.start, outbox);
        // SAFETY: the boxes lie apart, outlive `requests`, and are left alone until the wait.
        unsafe {
            requests.receive(comm, *rank, Channel::Lines, inbox)?;
            requests.send(comm, *rank, Channel::Lines, outbox)?;
        }
        inboxes.push((arriving.start, inbox));
    }
    requests.wait()?;
    // SAFETY: MPI is done with them.
    inboxes.into_iter().for_each(|(start, inbox)| array.write(start, unsafe { &*inbox }));
    Ok(())
}
