//! The time loop.

use std::time::Instant;

use anyhow::Result;
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::job::Job;
use super::nudging::Nudger;
use super::outputs::Outputs;
use super::timer::Asked;
use super::{Case, folder};
use crate::backend::Backend;
use crate::comm::{Comm, Crew};
use crate::resilience::{Fault, Kind, Strike, VELOCITY, Witness};
use crate::solver::{Clock, Ledger, Solver, tidy};
use crate::store::checkpoint::{self, State};
use crate::store::field::{Inexact, Origin};
use crate::store::tables::Lengths;

/// All of a run's state but its fields. It is the same on every rank.
///
/// A state is saved before the outputs of its step, so a run that returns to it writes them again.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Progress {
    /// The text of `case.toml`.
    pub case: String,
    pub clock: Clock,
    pub ledger: Ledger,
    /// The time of the last row of statistics, and the energy injected until then.
    pub last_row: (f64, f64),
    pub tables: Lengths,
    /// The faults that the run has recovered from.
    pub struck: Vec<Fault>,
    pub inexact: Vec<Inexact>,
    /// Whether the run started with a mean flow.
    pub mean_flow: bool,
    /// The time and the error from which a nudged run measures its exponent.
    pub first_error: Option<(f64, f64)>,
}

impl Progress {
    pub fn origin(&self) -> Origin {
        let (step, time) = (self.clock.step, tidy(self.clock.time));
        Origin { step, time, case: self.case.clone(), inexact: self.inexact.clone() }
    }
}

pub enum Ending {
    Complete,
    Stopped,
    Wiped(Strike, Witness),
}

/// A run from one state, on one set of ranks, until it ends or fails.
pub struct Simulation<'a, 'job> {
    comm: &'a Comm,
    case: &'a Case,
    job: &'a mut Job<'job>,
    solver: Solver<'a>,
    nudger: Option<Nudger<'a>>,
    outputs: Outputs<'a>,
    pub progress: Progress,
    /// The faults that have yet to strike.
    pending: Vec<Fault>,
    /// The step of the newest checkpoint, if it is known to hold that step's state.
    pub checkpointed: Option<u64>,
    /// The step of the newest generation.
    guarded: Option<u64>,
}

impl<'a, 'job> Simulation<'a, 'job> {
    /// Takes up `state`, and removes the outputs that came after it.
    pub fn new(
        comm: &'a Comm,
        job: &'a mut Job<'job>,
        backend: Box<dyn Backend>,
        State { record: mut progress, fields }: State<Progress>,
    ) -> Result<Self> {
        let case = job.case;
        let (physics, forcing) = (&case.physics, case.felt_forcing());
        let mut solver =
            Solver::new(comm, backend, physics, forcing, case.seed, &fields[VELOCITY])?;
        let nudge =
            |reference| Nudger::new(&mut solver, case, reference, &fields, progress.clock.time);
        let nudger = job.reference.clone().map(nudge).transpose()?;
        progress.case = folder::case_text(case)?;
        comm.on_root(|| job.folder.begin(case))?;
        let outputs = Outputs::new(comm, case, &job.folder.path);
        for name in outputs.cut_back(&progress)? {
            job.note(comm, &format!("warning: {name} has lost some of its earlier rows"));
        }
        let done = [job.logged_faults(comm)?, progress.struck.clone()].concat();
        let pending = case.faults.iter().filter(|fault| !done.contains(fault)).cloned().collect();
        job.timer.pause();
        Ok(Self {
            comm,
            case,
            job,
            solver,
            nudger,
            outputs,
            progress,
            pending,
            checkpointed: None,
            guarded: None,
        })
    }

    pub fn run(&mut self) -> Result<Ending> {
        loop {
            let asked = self.job.timer.poll(self.comm, self.case.output.checkpoint_minutes)?;
            self.protect_if_due(asked)?;
            if let Some(wiped) = self.strike_if_due()? {
                return Ok(wiped);
            }
            self.outputs.write_due(&mut self.solver, self.nudger.as_mut(), &mut self.progress)?;
            if self.is_finished() {
                return Ok(Ending::Complete);
            } else if asked.stop {
                return self.outputs.scribe.wait().map(|()| Ending::Stopped);
            }
            let began = Instant::now();
            self.step()?;
            self.job.timer.costs.steps.add(began);
        }
    }

    fn is_finished(&self) -> bool {
        self.progress.clock.has_reached(self.case.time.end)
    }

    fn step(&mut self) -> Result<()> {
        let (clock, solver) = (self.progress.clock, &mut self.solver);
        let longest = match &self.nudger {
            Some(nudger) => nudger.longest_step(solver, &self.case.time, &clock)?,
            None => solver.longest_step(&self.case.time, &clock)?,
        };
        let clock = clock.toward(self.outputs.next_after(clock.time), longest);
        self.progress.ledger += match &mut self.nudger {
            Some(nudger) => nudger.step(solver, &clock)?,
            None => solver.step(&clock, None)?,
        };
        (self.progress.clock, self.job.clock) = (clock, clock);
        if self.comm.is_root() {
            self.job.watcher.progress(&clock, self.case.time.end, self.solver.energy());
        }
        Ok(())
    }

    fn state(&mut self, durable: bool) -> Result<State<Progress>> {
        self.progress.tables = self.outputs.tables.lengths(durable)?;
        let mut fields = [(VELOCITY.into(), self.solver.state()?)].into();
        self.nudger.as_mut().map_or(Ok(()), |nudger| nudger.save(&mut fields))?;
        Ok(State { record: self.progress.clone(), fields })
    }

    /// Whether a failure can come that a stored generation would serve.
    fn is_at_risk(&self) -> bool {
        let wipes = self.pending.iter().any(|fault| fault.kind == Kind::Wipe);
        let expected = Crew::can_repair() || wipes && self.case.recovery.method.is_exact();
        expected && self.job.guard.is_useful(self.comm)
    }

    fn protect_if_due(&mut self, asked: Asked) -> Result<()> {
        let Clock { step, time, .. } = self.progress.clock;
        let scheduled = self.case.output.checkpoints().and_then(|all| all.index_at(time)).is_some();
        let due = asked.checkpoint || scheduled || step == 0 || self.is_finished();
        if due && self.checkpointed != Some(step) {
            return self.checkpoint();
        }
        let every = self.case.recovery.every.expect("settled");
        if self.is_at_risk() && self.guarded.is_none_or(|last| step >= last + every) {
            self.store_generation()?;
        }
        Ok(())
    }

    fn store_generation(&mut self) -> Result<()> {
        let began = Instant::now();
        let state = self.state(false)?;
        self.guarded = Some(self.progress.clock.step);
        self.job.guard.store(self.comm, state)?;
        self.job.timer.costs.generations.add(began);
        Ok(())
    }

    pub fn checkpoint(&mut self) -> Result<()> {
        // A rollback must never go behind the newest checkpoint, whose rows it would cut off.
        if self.is_at_risk() {
            self.store_generation()?;
        }
        let began = Instant::now();
        let state = self.state(true)?;
        let costs = self.job.timer.costs.with_memory(self.comm)?;
        let (folder, events) = (self.job.folder.path.clone(), self.job.events.clone());
        let taken = began.elapsed();
        self.outputs.scribe.write(move |comm| {
            let began = Instant::now();
            checkpoint::write(comm, &folder, &state)?;
            let details =
                json!({ "seconds": (taken + began.elapsed()).as_secs_f64(), "costs": costs });
            events.log(comm, &state.record.clock, "checkpoint", details)
        })?;
        self.checkpointed = Some(self.progress.clock.step);
        self.job.timer.checkpointed();
        // Results without any checkpoint could not be resumed.
        if self.progress.clock.step == 0 { self.outputs.scribe.wait() } else { Ok(()) }
    }

    /// Logs an event, after all that is still being written.
    pub fn log(&self, event: &str, details: serde_json::Value) -> Result<()> {
        self.outputs.scribe.wait()?;
        self.job.events.log(self.comm, &self.progress.clock, event, details)
    }

    pub fn note(&mut self, text: &str) {
        self.job.note(self.comm, text);
    }

    fn strike_if_due(&mut self) -> Result<Option<Ending>> {
        let clock = self.progress.clock;
        let Some(strike) = Strike::due(&self.pending, &clock, self.comm.size()) else {
            return Ok(None);
        };
        let mut truth = None;
        if strike.kind == Kind::Wipe && !self.case.recovery.method.is_exact() {
            self.store_generation()?;
            truth = Some(self.solver.state()?);
        }
        self.note(&format!("ranks {:?} fail at time {}", strike.ranks, tidy(clock.time)));
        self.log("failure", json!(strike))?;
        let struck = strike.ranks.contains(&self.comm.rank());
        match strike.kind {
            Kind::Wipe if struck => self.job.guard.wipe(),
            Kind::Wipe => {}
            Kind::Kill if struck => signal_hook::low_level::raise(libc::SIGKILL)?,
            // The dead never arrive, so this ends in the error that any death gives.
            Kind::Kill => self.comm.barrier()?,
        }
        Ok(Some(Ending::Wiped(strike, Witness::of(truth))))
    }
}
