//! Writing files while the solver goes on.

use std::cell::Cell;
use std::sync::Arc;
use std::thread::{self, JoinHandle};

use anyhow::Result;

use crate::comm::Comm;

/// The most tasks that wait at once, each with its copy of a field.
const DEPTH: usize = 3;

/// Runs tasks in their order. On several ranks a task is collective, and runs at once. On one, which
/// is how a GPU usually works, it runs on another thread, and its error comes from a later call.
pub struct Scribe<'a> {
    comm: &'a Comm,
    last: Cell<Option<JoinHandle<Result<()>>>>,
    /// Each unfinished task holds a clone.
    tickets: Arc<()>,
}

impl<'a> Scribe<'a> {
    pub fn new(comm: &'a Comm) -> Self {
        Self { comm, last: Cell::default(), tickets: Arc::default() }
    }

    /// No task runs after one has failed, so a checkpoint never vouches for a missing file.
    pub fn write(&self, task: impl FnOnce(&Comm) -> Result<()> + Send + 'static) -> Result<()> {
        if self.comm.size() > 1 {
            return task(self.comm);
        }
        if Arc::strong_count(&self.tickets) > DEPTH {
            self.wait()?;
        }
        let (before, ticket) = (self.last.take(), self.tickets.clone());
        self.last.set(Some(thread::spawn(move || {
            let _ticket = ticket;
            join(before)?;
            task(&Comm::solo())
        })));
        Ok(())
    }

    /// Returns when all tasks have ended.
    pub fn wait(&self) -> Result<()> {
        join(self.last.take())
    }

    /// Returns the error of a task that has failed, without waiting for any.
    pub fn check(&self) -> Result<()> {
        if Arc::strong_count(&self.tickets) == 1 { self.wait() } else { Ok(()) }
    }
}

fn join(thread: Option<JoinHandle<Result<()>>>) -> Result<()> {
    thread.map_or(Ok(()), |thread| {
        thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
    })
}

impl Drop for Scribe<'_> {
    fn drop(&mut self) {
        self.wait().ok();
    }
}

#[cfg(test)]
mod tests {
    use std::sync::mpsc::channel;

    use super::*;

    #[test]
    fn tasks_run_in_order_behind_the_caller_and_stop_at_an_error() {
        let (comm, (open, gate), (log, done)) = (Comm::solo(), channel(), channel());
        let scribe = Scribe::new(&comm);
        let (first, third) = (log.clone(), log);
        scribe.write(move |_| Ok(first.send(gate.recv()?)?)).unwrap();
        scribe.write(|_| anyhow::bail!("the disk is full")).unwrap();
        scribe.write(move |_| Ok(third.send(3)?)).unwrap();
        scribe.check().unwrap();
        open.send(1).unwrap();
        assert_eq!(scribe.wait().unwrap_err().to_string(), "the disk is full");
        assert_eq!(done.iter().collect::<Vec<_>>(), [1]);
    }
}
