//! From a failure to a simulation that steps again, and its record in the event log.

use anyhow::Result;
use serde_json::json;

use super::Case;
use super::job::Job;
use super::outputs::RECOVERY;
use super::simulation::{Progress, Simulation};
use crate::backend::Backend;
use crate::comm::Comm;
use crate::grid::Layout;
use crate::resilience::{
    Damaged, Fault, Flow, Kind, Method, Restored, Scores, Strike, VELOCITY, Witness,
};
use crate::solver::{Clock, tidy};
use crate::store::atomic;
use crate::store::checkpoint::State;
use crate::store::events::wall_time;
use crate::store::field::Inexact;

pub struct Failure {
    strike: Strike,
    witness: Witness,
    /// When this rank learnt of it, and when it had a working communicator again.
    noticed: f64,
    repaired: f64,
}

impl Failure {
    pub fn wipe(strike: Strike, witness: Witness) -> Self {
        Self { strike, witness, noticed: wall_time(), repaired: wall_time() }
    }

    pub fn death(ranks: Vec<usize>, noticed: f64) -> Self {
        let strike = Strike { kind: Kind::Kill, ranks, faults: Vec::new() };
        Self { strike, witness: Witness::of(None), noticed, repaired: wall_time() }
    }
}

impl Case {
    /// What an inexact recovery may know of the run.
    pub fn flow(&self, mean_flow: bool, seed: u64) -> Flow<'_> {
        let (device, precision) = (self.compute.device, self.compute.precision);
        Flow { physics: &self.physics, time: &self.time, device, precision, mean_flow, seed }
    }
}

impl<'job> Job<'job> {
    /// `fresh` is the state at time 0, if the failure came before the first checkpoint.
    pub(super) fn recover<'a>(
        &'a mut self,
        comm: &'a Comm,
        layout: &Layout,
        backend: Box<dyn Backend>,
        Failure { strike, witness, noticed, repaired }: Failure,
        fresh: Option<State<Progress>>,
    ) -> Result<Simulation<'a, 'job>> {
        let [step, time] = comm.max([self.clock.step as f64, self.clock.time])?;
        let reached = Clock { step: step as u64, time, dt: 0.0 };
        let (mut method, mut scores) = (self.case.recovery.method, None);
        let restored = if fresh.is_none() { self.guard.restore(comm, layout)? } else { None };
        let mut state = match (restored, fresh) {
            (Some(Restored { state, damaged: None }), _) => state,
            (Some(Restored { mut state, damaged: Some(damaged) }), _) => {
                scores = self.mend(comm, &mut state, damaged, &witness)?;
                state
            }
            (None, fresh) => {
                method = Method::Checkpoint;
                fresh.map_or_else(|| self.load(comm, layout), Ok)?
            }
        };
        drop(witness);
        state.record.struck.extend(strike.faults.iter().cloned());
        self.clock = state.record.clock;

        let struck_at = self.log_failure(comm, &reached, &strike)?;
        let mut simulation = Simulation::new(comm, self, backend, state)?;
        let recovered = wall_time();
        if !method.is_exact() {
            simulation.checkpoint()?;
        }
        let clock = simulation.progress.clock;
        let mut details = json!({
            "method": method,
            "exact": method.is_exact(),
            "ranks": strike.ranks,
            "faults": strike.faults,
            "process_grid": layout.ranks,
            "steps_lost": reached.step.saturating_sub(clock.step),
            "detect_seconds": struck_at.map(|struck| (noticed - struck).max(0.0)),
            "repair_seconds": repaired - noticed,
            "recover_seconds": recovered - repaired,
        });
        let mut text = format!("recovered by {method}, at time {}", tidy(clock.time));
        if let Some(Scores { gap_error, error }) = scores {
            (details["gap_error"], details["error"]) = (gap_error.into(), error.into());
            text += &format!(", with a gap error of {gap_error:.3}");
        }
        simulation.log("recovery", details)?;
        simulation.note(&format!("{text}, in {:.2} s", recovered - noticed));
        Ok(simulation)
    }

    /// Gives `state` its velocity back, by the case's inexact method.
    fn mend(
        &mut self,
        comm: &Comm,
        state: &mut State<Progress>,
        damaged: Damaged,
        witness: &Witness,
    ) -> Result<Option<Scores>> {
        let (progress, gap) = (&mut state.record, damaged.gap.clone());
        let Clock { step, time, .. } = progress.clock;
        let flow = self.case.flow(progress.mean_flow, self.case.seed ^ step);
        let velocity = self.mender.mend(comm, damaged, &flow)?;
        // Only a spare died, so no point was lost.
        if gap.lost.is_empty() {
            state.fields.insert(VELOCITY.into(), velocity);
            return Ok(None);
        }
        let method = self.case.recovery.method.to_string();
        progress.inexact.push(Inexact { time: tidy(time), method, ranks: gap.lost.clone() });

        let folder = self.folder.path.join(RECOVERY);
        comm.on_root(|| atomic::make_folder(&folder))?;
        let path = folder.join(format!("{step:09}.h5"));
        witness.record(comm, &path, &progress.origin(), &gap, &velocity)?;
        let scores = witness.score(comm, &gap, &velocity)?;
        state.fields.insert(VELOCITY.into(), velocity);
        Ok(scores)
    }

    /// Logs a failure, unless it is an injected one, which was logged before it struck. Returns the
    /// wall time of that.
    fn log_failure(&mut self, comm: &Comm, clock: &Clock, strike: &Strike) -> Result<Option<f64>> {
        let injected = comm.on_root(|| {
            let last = self.events.read().pop().filter(|last| last.event == "failure");
            let is_this =
                |logged: Strike| logged.ranks.iter().any(|rank| strike.ranks.contains(rank));
            Ok(last
                .filter(|last| serde_json::from_value(last.details.clone()).is_ok_and(is_this))
                .map(|last| last.wall))
        })?;
        if injected.is_none() {
            self.note(comm, &format!("ranks {:?} died at time {}", strike.ranks, tidy(clock.time)));
            self.events.log(comm, clock, "failure", json!(strike))?;
        }
        Ok(injected)
    }

    /// The faults that must not strike again when the run passes their time once more: the kills,
    /// and the wipes that left no trace in the state.
    pub(super) fn logged_faults(&self, comm: &Comm) -> Result<Vec<Fault>> {
        comm.on_root(|| {
            let events = self.events.read().into_iter().map(|event| event.details);
            let done =
                events.filter(|details| details["kind"] == "kill" || details["exact"] == true);
            let faults = |details: serde_json::Value| {
                serde_json::from_value::<Vec<Fault>>(details["faults"].clone())
            };
            Ok(done.flat_map(faults).flatten().collect())
        })
    }
}
