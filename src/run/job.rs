//! One launch of a run: it starts or resumes, and starts again after every failure.

use std::path::Path;

use anyhow::{Result, anyhow};
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::folder::{Folder, Found, Status};
use super::nudging::Reference;
use super::recovery::Failure;
use super::simulation::{Ending, Progress, Simulation};
use super::{Case, Timer, Watcher, needs, start};
use crate::backend;
use crate::comm::{Comm, Crew, MpiError};
use crate::grid::Layout;
use crate::invalid::require;
use crate::memory;
use crate::resilience::{Guard, Kind, Mender};
use crate::solver::{Clock, tidy};
use crate::store::checkpoint::{self, State};
use crate::store::events::{Events, wall_time};

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Outcome {
    Complete,
    /// At a checkpoint, for a signal or the wall limit.
    Stopped,
}

/// What a rank keeps through failures.
pub struct Job<'a> {
    pub(super) case: &'a Case,
    pub(super) folder: Folder,
    pub(super) events: Events,
    pub(super) timer: Timer,
    pub(super) watcher: &'a mut dyn Watcher,
    pub(super) guard: Guard<Progress>,
    pub(super) mender: Mender,
    pub(super) reference: Option<Reference>,
    /// The last step that this rank finished.
    pub(super) clock: Clock,
}

impl<'a> Job<'a> {
    /// `case` is settled for the ranks of `world`.
    pub fn new(
        world: &Comm,
        case: &'a Case,
        folder: &Path,
        timer: Timer,
        watcher: &'a mut dyn Watcher,
    ) -> Result<Self> {
        let mender = world.agree(Mender::new(&case.recovery).map_err(Into::into))?;
        let reference = world.on_root(|| Ok(Reference::open(case)?))?;
        let (events, guard) = (Events::of(folder), Guard::new(&case.recovery));
        let (folder, clock) = (Folder::new(folder), Clock::default());
        let mut job =
            Self { case, folder, events, timer, watcher, guard, mender, reference, clock };
        let kills = case.faults.iter().any(|fault| fault.kind == Kind::Kill);
        if (kills || case.compute.spares > 0) && !Crew::can_repair() {
            job.note(world, "warning: a death will end this job, as it was not launched with ULFM");
        }
        Ok(job)
    }

    /// Every living rank of `crew` gets the same result, unless it is an [`MpiError`].
    pub fn run(mut self, crew: &mut Crew) -> Result<Outcome> {
        let mut failure = None;
        loop {
            let worked = crew.workers().map(|comm| self.work(comm, failure.take()));
            let outcome = conclude(crew, worked.transpose());
            let broken = outcome.as_ref().is_err_and(|error| error.is::<MpiError>());
            let (noticed, living) = (wall_time(), crew.everyone().size());
            if !Crew::can_repair() || crew.all_done(!broken) {
                return outcome;
            }
            let lost = crew.repair()?;
            if crew.everyone().size() == living {
                return Err(MpiError::without_death(outcome.err()).into());
            }
            failure = Some(Failure::death(lost, noticed));
        }
    }

    fn work(&mut self, comm: &Comm, mut failure: Option<Failure>) -> Result<Outcome> {
        let outcome = loop {
            match self.attempt(comm, failure) {
                Ok(Ending::Wiped(strike, witness)) => {
                    failure = Some(Failure::wipe(strike, witness))
                }
                Ok(Ending::Complete) => break Outcome::Complete,
                Ok(Ending::Stopped) => break Outcome::Stopped,
                Err(error) => {
                    if !error.is::<MpiError>() {
                        self.folder.fail();
                    }
                    return Err(error);
                }
            }
        };
        let (shown, time) = (self.folder.path.display(), tidy(self.clock.time));
        let (status, text) = match outcome {
            Outcome::Complete => (Status::Complete, format!("the run in {shown} is complete")),
            Outcome::Stopped => {
                (Status::Stopped, format!("stopped at time {time}; the same command resumes"))
            }
        };
        comm.on_root(|| self.folder.set(status))?;
        self.note(comm, &text);
        Ok(outcome)
    }

    fn attempt(&mut self, comm: &Comm, failure: Option<Failure>) -> Result<Ending> {
        let case = self.case;
        let layout = case.grid.layout(case.ranks_for(comm.size()), comm.rank());
        let found = comm.on_root(|| self.folder.inspect(case))?;
        if found == Found::All {
            return comm.on_root(|| self.folder.lock()).map(|()| Ending::Complete);
        }
        // All that can refuse a new run comes before its folder is made.
        let guarded = self.guard.is_useful(comm) && (Crew::can_repair() || !case.faults.is_empty());
        let need = needs::for_run(case, &layout, guarded);
        memory::require(comm, need, &format!("grid.n = {}", case.grid.n))?;
        let backend = backend::create(comm, &layout, case.compute.device, case.compute.precision)?;
        let start = || start::state(comm, case, self.reference.as_ref(), &layout);
        let fresh = (found == Found::Nothing).then(start).transpose()?;
        comm.on_root(|| {
            self.folder.lock()?;
            let unchanged = self.folder.inspect(case)? == found;
            unchanged
                .then_some(())
                .ok_or(anyhow!("another job has just used {}", self.folder.path.display()))
        })?;

        let fresh = fresh.map(|(state, warnings)| {
            warnings.iter().for_each(|warning| self.note(comm, warning));
            state
        });
        if let Some(failure) = failure {
            return self.recover(comm, &layout, backend, failure, fresh)?.run();
        }
        let (n, ranks) = (layout.n, layout.ranks);
        if let Some(state) = fresh {
            self.note(
                comm,
                &format!("starting {n}³ on {ranks} ranks, in {}", self.folder.path.display()),
            );
            return Simulation::new(comm, self, backend, state)?.run();
        }
        let state = self.load(comm, &layout)?;
        self.clock = state.record.clock;
        self.note(comm, &format!("resuming at time {} on {ranks} ranks", tidy(self.clock.time)));
        let mut simulation = Simulation::new(comm, self, backend, state)?;
        simulation.checkpointed = Some(simulation.progress.clock.step);
        simulation.log("resume", json!({ "process_grid": ranks }))?;
        simulation.run()
    }

    /// The newest intact checkpoint.
    pub(super) fn load(&mut self, comm: &Comm, layout: &Layout) -> Result<State<Progress>> {
        let (state, damage) =
            checkpoint::read_newest::<Progress>(comm, &self.folder.path, layout.ranks)?;
        if let Some(damage) = damage {
            self.note(comm, &format!("warning: {damage}; going on from the checkpoint before"));
        }
        self.folder.require_same(self.case, &state.record.case)?;
        let (end, time) = (self.case.time.end, tidy(state.record.clock.time));
        require!(
            time <= tidy(end),
            "time.end",
            "= {end} is before time {time}, which the run in {} has reached",
            self.folder.path.display()
        );
        Ok(state)
    }

    pub(super) fn note(&mut self, comm: &Comm, text: &str) {
        if comm.is_root() {
            self.watcher.note(text);
        }
    }
}

/// Wakes the spares, and tells them how the work ended.
fn conclude(crew: &Crew, worked: Result<Option<Outcome>>) -> Result<Outcome> {
    let worked = match worked {
        Err(error) if error.is::<MpiError>() => return Err(error),
        worked => worked,
    };
    crew.everyone().sleep_until(crew.leader())?;
    let outcome = crew.everyone().agree(worked)?;
    crew.everyone().share(crew.leader(), outcome.as_ref())
}
