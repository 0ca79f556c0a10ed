//! A case: all the settings of one run.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use super::nudging::Nudging;
use super::outputs::{Database, Output};
use crate::backend::{Device, Precision};
use crate::grid::{Grid, Ranks};
use crate::invalid::{Invalid, require};
use crate::resilience::{Fault, Recovery};
use crate::solver::{Forcing, Initial, Physics, Time};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Case {
    #[serde(default = "default_seed")]
    pub seed: u64,
    pub grid: Grid,
    #[serde(default)]
    pub physics: Physics,
    pub forcing: Option<Forcing>,
    #[serde(default)]
    pub initial: Initial,
    pub nudging: Option<Nudging>,
    pub time: Time,
    #[serde(default)]
    pub compute: Compute,
    #[serde(default)]
    pub output: Output,
    pub database: Option<Database>,
    #[serde(default)]
    pub recovery: Recovery,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub faults: Vec<Fault>,
}

fn default_seed() -> u64 {
    1
}

/// The `[compute]` section.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields, default)]
pub struct Compute {
    pub device: Device,
    pub precision: Precision,
    pub ranks: Option<Ranks>,
    /// Ranks that stand by to replace dead ones.
    pub spares: usize,
}

impl Case {
    /// Checks every value for a job of `launched` ranks, and fills in the defaults that depend on
    /// other values.
    pub fn settle(&mut self, launched: usize) -> Result<(), Invalid> {
        self.grid.validate()?;
        self.physics.validate()?;
        self.forcing.as_ref().map_or(Ok(()), |forcing| forcing.validate(&self.grid))?;
        self.initial.validate(&self.grid)?;
        self.nudging.as_mut().map_or(Ok(()), |nudging| nudging.settle(&self.grid))?;
        self.time.validate()?;
        self.output.settle(&self.time)?;
        if let Some(database) = &mut self.database {
            database.settle(&self.grid, &self.time)?;
        }
        self.recovery.validate(&self.grid)?;
        // A generation costs about as much as a fifth of a CPU's step, but twenty of a GPU's.
        self.recovery.every.get_or_insert(if self.compute.device == Device::Cpu {
            50
        } else {
            2500
        });

        let (spares, n) = (self.compute.spares, self.grid.n);
        require!(
            spares < launched,
            "compute.spares",
            "= {spares} leaves none of the job's {launched} ranks to work; launch more with mpirun"
        );
        let workers = launched - spares;
        let ranks =
            *self.compute.ranks.insert(self.compute.ranks.unwrap_or(self.ranks_for(workers)));
        let Ranks(p1, p2) = ranks;
        require!(
            ranks.count() == workers,
            "compute.ranks",
            "= [{p1}, {p2}] needs {} working ranks, but the job has {workers}; change one of the two",
            ranks.count()
        );
        require!(
            p1.max(p2) <= n,
            "compute.ranks",
            "= [{p1}, {p2}] does not fit grid.n = {n}: neither side may have more ranks than points"
        );
        self.faults.iter().enumerate().try_for_each(|(index, fault)| fault.validate(index, workers))
    }

    /// The forcing of the flow itself, and not just of its twin.
    pub fn felt_forcing(&self) -> Option<&Forcing> {
        self.forcing.as_ref().filter(|_| self.nudging.as_ref().is_none_or(|nudging| !nudging.blind))
    }

    /// The number of flows that the run advances: its own, and a twin.
    pub fn flows(&self) -> usize {
        1 + usize::from(self.nudging.as_ref().is_some_and(|nudging| nudging.twin.is_some()))
    }

    /// The process grid for `workers` ranks, who may be fewer than the job started with.
    pub fn ranks_for(&self, workers: usize) -> Ranks {
        match self.compute.ranks {
            Some(ranks) if ranks.count() == workers => ranks,
            _ if self.recovery.method.is_exact() => Ranks::fastest(workers, self.grid.n),
            _ => Ranks::squarest(workers),
        }
    }

    /// The fewest ranks that the case can be launched on.
    pub fn least_ranks(&self) -> usize {
        let struck = self.faults.iter().flat_map(|fault| &fault.ranks).max();
        let workers = struck.map_or(1, |rank| rank.saturating_add(1));
        self.compute.ranks.map_or(workers, Ranks::count).max(1).saturating_add(self.compute.spares)
    }

    /// The files that the case names, with their keys.
    pub fn paths(&mut self) -> Vec<(&'static str, &mut PathBuf)> {
        let mut paths = Vec::new();
        if let Initial::File { path, .. } = &mut self.initial {
            paths.push(("initial.path", path));
        }
        paths.extend(self.recovery.model.as_mut().map(|path| ("recovery.model", path)));
        paths.extend(self.nudging.iter_mut().flat_map(Nudging::paths));
        paths
    }

    /// Refuses to go on from a run of `earlier` if the two would not make one run together.
    pub fn continues(&self, earlier: &Self) -> Result<(), Invalid> {
        let mut same = self.clone();
        same.time = earlier.time.clone();
        same.compute = Compute { precision: self.compute.precision, ..earlier.compute.clone() };
        same.recovery = earlier.recovery.clone();
        same.faults = earlier.faults.clone();
        // Files are numbered by their schedule, so one may be added but not changed.
        let snapshot_every = earlier.output.snapshot_every.and(self.output.snapshot_every);
        same.output = Output { snapshot_every, ..earlier.output.clone() };
        same.database = earlier.database.as_ref().and(self.database.clone());
        let [now, before] = [&same, earlier].map(|case| serde_json::json!(case));
        first_difference("", &now, &before)
    }
}

fn first_difference(
    key: &str,
    now: &serde_json::Value,
    before: &serde_json::Value,
) -> Result<(), Invalid> {
    if let (Some(table), true) =
        (now.as_object(), before.is_object() && now["kind"] == before["kind"])
    {
        let dot = if key.is_empty() { "" } else { "." };
        let mut names = table.keys();
        return names.try_for_each(|name| {
            first_difference(&format!("{key}{dot}{name}"), &now[name], &before[name])
        });
    }
    let show = |value: &serde_json::Value| {
        if value.is_null() { "absent".into() } else { value.to_string() }
    };
    require!(now == before, key, "is {} here, but {} in the run", show(now), show(before));
    Ok(())
}
