//! Operations in which every rank of a communicator takes part.

use std::ffi::c_int;

use anyhow::{Result, anyhow};
use bytemuck::Pod;
use mpi_sys as ffi;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::{Comm, MpiError, MpiResult, call};
use crate::invalid::Invalid;

/// An error on its way to other ranks.
#[derive(Serialize, Deserialize)]
enum Message {
    Invalid(Invalid),
    Text(String),
}

impl From<anyhow::Error> for Message {
    fn from(error: anyhow::Error) -> Self {
        match error.chain().next().and_then(|outermost| outermost.downcast_ref::<Invalid>()) {
            Some(invalid) => Self::Invalid(invalid.clone()),
            None => Self::Text(format!("{error:#}")),
        }
    }
}

impl Message {
    fn into_error(self) -> anyhow::Error {
        match self {
            Self::Invalid(invalid) => invalid.into(),
            Self::Text(text) => anyhow!(text),
        }
    }
}

impl Comm {
    pub fn barrier(&self) -> MpiResult<()> {
        self.max([0.0]).map(drop)
    }

    /// The largest of each value over the ranks. A NaN counts as infinite.
    pub fn max<const N: usize>(&self, values: [f64; N]) -> MpiResult<[f64; N]> {
        let mine = values.map(|value| if value.is_nan() { f64::INFINITY } else { value });
        let mut all = mine;
        if let Some(raw) = self.handle() {
            let (from, to) = (mine.as_ptr().cast(), all.as_mut_ptr().cast());
            call!(MPI_Allreduce(from, to, N as c_int, ffi::RSMPI_DOUBLE, ffi::RSMPI_MAX, raw))?;
        }
        Ok(all)
    }

    /// Replaces each value by its sum over the ranks. The order of additions is a fixed tree:
    /// MPI's own depends on where the ranks run, which would change the bits on a spare.
    pub fn sum(&self, values: &mut [f64]) -> MpiResult<()> {
        let mut theirs = vec![0.0; if self.size > 1 { values.len() } else { 0 }];
        let mut span = 1;
        while span < self.size {
            if self.rank & span != 0 {
                self.transfer([(self.rank - span, &*values)], [])?;
                break;
            }
            if self.rank + span < self.size {
                self.transfer([], [(self.rank + span, &mut theirs[..])])?;
                values.iter_mut().zip(&theirs).for_each(|(value, other)| *value += other);
            }
            span *= 2;
        }
        self.broadcast(0, values)
    }

    /// The wrapping sum of `value` over the ranks before this one, and over all.
    pub fn count(&self, value: u64) -> MpiResult<(u64, u64)> {
        let (mut through, mut total) = (value, [value]);
        if let Some(raw) = self.handle() {
            let (from, to) = ((&raw const value).cast(), (&raw mut through).cast());
            call!(MPI_Scan(from, to, 1, ffi::RSMPI_UINT64_T, ffi::RSMPI_SUM, raw))?;
            total = [through];
            self.broadcast(self.size - 1, &mut total)?;
        }
        Ok((through.wrapping_sub(value), total[0]))
    }

    pub fn broadcast<T: Pod>(&self, from: usize, values: &mut [T]) -> MpiResult<()> {
        let Some(raw) = self.handle() else { return Ok(()) };
        for piece in bytemuck::cast_slice_mut::<T, u8>(values).chunks_mut(1 << 30) {
            let (data, count) = (piece.as_mut_ptr().cast(), piece.len() as c_int);
            call!(MPI_Bcast(data, count, ffi::RSMPI_UINT8_T, from as c_int, raw))?;
        }
        Ok(())
    }

    /// Gives every rank the `value` that rank `from` has.
    pub fn share<T: Serialize + DeserializeOwned>(
        &self,
        from: usize,
        value: Option<&T>,
    ) -> Result<T> {
        let mut text = if self.rank == from { serde_json::to_vec(&value)? } else { Vec::new() };
        let mut length = [text.len()];
        self.broadcast(from, &mut length)?;
        text.resize(length[0], 0);
        self.broadcast(from, &mut text)?;
        Ok(serde_json::from_slice(&text)?)
    }

    /// Every rank's `value`, in rank order.
    pub fn all_gather<T: Pod>(&self, value: T) -> MpiResult<Vec<T>> {
        let mut all = vec![value; self.size];
        if let Some(raw) = self.handle() {
            let (from, to) = ((&raw const value).cast(), all.as_mut_ptr().cast());
            let count = size_of::<T>() as c_int;
            call!(MPI_Allgather(
                from,
                count,
                ffi::RSMPI_UINT8_T,
                to,
                count,
                ffi::RSMPI_UINT8_T,
                raw
            ))?;
        }
        Ok(all)
    }

    /// Sends `parcels[r]` to rank r, and returns what each rank sent here.
    pub fn all_to_all<T: Pod>(&self, mut parcels: Vec<Vec<T>>) -> MpiResult<Vec<Vec<T>>> {
        let Some(raw) = self.handle() else { return Ok(parcels) };
        let own = std::mem::take(&mut parcels[self.rank]);
        let sent: Vec<u64> = parcels.iter().map(|parcel| parcel.len() as u64).collect();
        let mut due = sent.clone();
        let (from, to) = (sent.as_ptr().cast(), due.as_mut_ptr().cast());
        call!(MPI_Alltoall(from, 1, ffi::RSMPI_UINT64_T, to, 1, ffi::RSMPI_UINT64_T, raw))?;
        let mut arrived: Vec<Vec<T>> =
            due.iter().map(|&count| bytemuck::zeroed_vec(count as usize)).collect();
        self.transfer(
            parcels.iter().map(Vec::as_slice).enumerate(),
            arrived.iter_mut().map(Vec::as_mut_slice).enumerate(),
        )?;
        arrived[self.rank] = own;
        Ok(arrived)
    }

    /// Makes one rank's error every rank's, so that none goes on alone. The lowest rank's wins.
    pub fn agree<T>(&self, result: Result<T>) -> Result<T> {
        if self.size == 1 || result.as_ref().is_err_and(|error| error.is::<MpiError>()) {
            return result;
        }
        let claim = if result.is_err() { self.size - self.rank } else { 0 };
        let [claim] = self.max([claim as f64])?;
        if claim == 0.0 {
            return result;
        }
        let message = result.err().map(Message::from);
        Err(self.share(self.size - claim as usize, message.as_ref())?.into_error())
    }

    /// Runs `work` on rank 0 alone, and gives every rank its outcome.
    pub fn on_root<T: Serialize + DeserializeOwned>(
        &self,
        work: impl FnOnce() -> Result<T>,
    ) -> Result<T> {
        if self.size == 1 {
            return work();
        }
        let outcome = self.is_root().then(|| work().map_err(Message::from));
        self.share(0, outcome.as_ref())?.map_err(Message::into_error)
    }
}
