//! The study file, and the runs that follow from it.

use std::collections::BTreeSet;
use std::path::PathBuf;

use anyhow::{Context, Result};
use serde::de::Error;
use serde::{Deserialize, Deserializer};

use super::arrivals::Faults;
use crate::grid::Ranks;
use crate::invalid::{Invalid, positive, require};
use crate::resilience::{Mender, Method, Recovery};
use crate::run::Case;
use crate::run::casefile::{Override, Source};
use crate::run::plan::Plan;
use crate::solver::tidy;

pub const TWIN: &str = "twin";
const MAX_TRIALS: usize = 100_000;
const MAX_COMPARISONS: f64 = 10_000.0;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Settings {
    case: PathBuf,
    /// Changes to the case, as `--set` takes them.
    #[serde(default)]
    set: Vec<String>,
    methods: Vec<Contender>,
    /// By default, the case's own.
    grids: Option<Vec<Ranks>>,
    seeds: Vec<u64>,
    faults: Faults,
    compare_every: Option<f64>,
    /// The mean wall time between two failures of the job, for the checkpoint interval.
    #[serde(default = "a_day")]
    pub mtbf_hours: f64,
    /// Whether each trial has a short run beside it, which measures its cost when nothing fails.
    #[serde(default = "yes")]
    pub overhead: bool,
    /// Whether the fields and checkpoints of a trial stay once it is scored.
    #[serde(default)]
    pub keep_fields: bool,
}

fn a_day() -> f64 {
    24.0
}

fn yes() -> bool {
    true
}

/// A method's name, or a `[recovery]` table with an optional `name`.
struct Contender {
    name: String,
    recovery: Recovery,
}

impl<'de> Deserialize<'de> for Contender {
    fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        let mut table = match toml::Value::deserialize(from)? {
            toml::Value::Table(table) => table,
            method => toml::Table::from_iter([("method".into(), method)]),
        };
        if !table.contains_key("method") {
            return Err(Error::missing_field("method"));
        }
        let blame = |error: toml::de::Error| Error::custom(error.message());
        let name = table.remove("name").map(toml::Value::try_into).transpose().map_err(blame)?;
        let recovery: Recovery = table.try_into().map_err(blame)?;
        let sketch = if recovery.sketch_kmax.is_some() { "+sketch" } else { "" };
        Ok(Self { name: name.unwrap_or(format!("{}{sketch}", recovery.method)), recovery })
    }
}

/// One settled case, under the name of its method.
pub struct Trial {
    pub name: String,
    pub case: Case,
}

/// The trials of one process grid and one seed. They share their twin and their faults.
pub struct Group {
    pub grid: String,
    pub seed: u64,
    pub twin: Trial,
    pub trials: Vec<Trial>,
}

fn all_differ<T: Ord>(key: &str, items: impl Iterator<Item = T>) -> Result<(), Invalid> {
    let items: Vec<T> = items.collect();
    require!(!items.is_empty(), key, "is empty; list at least one");
    let different = items.iter().collect::<BTreeSet<_>>().len();
    let hint = if key == "methods" { "; tell them apart with `name`" } else { "" };
    require!(different == items.len(), key, "lists the same one twice{hint}");
    Ok(())
}

impl Settings {
    /// Checks everything that the study's runs would refuse.
    pub fn groups(&mut self, source: &Source) -> Result<Vec<Group>> {
        positive("mtbf_hours", self.mtbf_hours)?;
        let base = self.base(source)?;
        let grids = self.grids.clone().or(base.compute.ranks.map(|ranks| vec![ranks]));
        let grids = grids.unwrap_or_default();
        all_differ("grids", grids.iter().map(|ranks| (ranks.0, ranks.1)))?;
        all_differ("seeds", self.seeds.iter())?;
        self.check_methods(source, &base)?;
        let count = grids.len() * self.seeds.len() * self.methods.len();
        require!(count <= MAX_TRIALS, "seeds", "make {count} trials; the limit is {MAX_TRIALS}");
        self.faults.settle(source, base.time.end)?;

        let mut groups = Vec::new();
        for ranks in grids {
            let (Ranks(p1, p2), n) = (ranks, base.grid.n);
            require!(
                ranks.count() >= 2 && p1.max(p2) <= n,
                "grids",
                "has [{p1}, {p2}]; it needs two ranks or more, and no side above grid.n = {n}"
            );
            for &seed in &self.seeds {
                groups.push(self.group(&base, ranks, seed)?);
            }
        }
        Ok(groups)
    }

    /// The case with the outputs that a comparison reads, and no others.
    fn base(&self, source: &Source) -> Result<Case> {
        let parse = |text: &String| {
            let problem = |hint| format!("has \"{text}\": {hint}");
            text.parse().map_err(|hint| Invalid { key: "set".into(), problem: problem(hint) })
        };
        let overrides: Vec<Override> = self.set.iter().map(parse).collect::<Result<_, _>>()?;
        let path = source.resolve("case", &self.case)?;
        let read = || {
            let file = Source::read(&path, &overrides)?;
            let mut case: Case = file.parse()?;
            // A path is relative to the file in which it was written.
            for (key, path) in case.paths() {
                let ours = overrides.iter().any(|set| set.covers(key));
                *path = if ours { source } else { &file }.resolve("set", path)?;
            }
            (case.faults, case.database) = (Vec::new(), None);
            case.recovery = Recovery { method: Method::Checkpoint, ..Recovery::default() };
            let mut settled = case.clone();
            settled.settle(case.least_ranks()).map_err(|error| file.locate(error))?;
            Plan::new(&settled).map_err(|error| file.locate(error))?;
            anyhow::Ok(case)
        };
        let mut case = read().with_context(|| format!("the case of {}", source.path.display()))?;

        let (end, dt) = (case.time.end, case.time.dt.unwrap_or(0.0));
        require!(
            dt > 0.0,
            "case",
            "has an adaptive step, but a trial must take the steps of its twin; add \
             \"time.dt=...\" to `set`"
        );
        require!(end > 0.0, "case", "ends at time 0");
        let every = self.compare_every.unwrap_or(tidy(dt * (end / dt / 10.0).round().max(1.0)));
        positive("compare_every", every)?;
        require!(
            end / every <= MAX_COMPARISONS,
            "compare_every",
            "= {every} fits into time.end = {end} more than {MAX_COMPARISONS} times"
        );
        let output = &mut case.output;
        [output.stats_every, output.spectra_every, output.snapshot_every] = [Some(every); 3];
        Ok(case)
    }

    fn check_methods(&mut self, source: &Source, base: &Case) -> Result<()> {
        all_differ("methods", self.methods.iter().map(|method| method.name.to_lowercase()))?;
        for (index, Contender { name, recovery }) in self.methods.iter_mut().enumerate() {
            let key = format!("methods[{index}]");
            // A name becomes a folder, and a cell that no spreadsheet may take for a formula.
            require!(
                name.starts_with(|first: char| first.is_ascii_alphabetic())
                    && name.chars().all(|c| c.is_ascii_alphanumeric() || "+-_".contains(c))
                    && name.len() <= 64
                    && !name.eq_ignore_ascii_case(TWIN),
                format!("{key}.name"),
                "= {name:?} must be a letter and up to 63 letters, digits, +, - or _, and not {TWIN}"
            );
            if let Some(model) = &mut recovery.model {
                *model = source.resolve(&format!("{key}.model"), model)?;
            }
            let checked = recovery.validate(&base.grid).and_then(|()| Mender::new(recovery));
            checked
                .map_err(|error| Invalid { key: error.key.replace("recovery", &key), ..error })?;
        }
        Ok(())
    }

    fn group(&self, base: &Case, ranks: Ranks, seed: u64) -> Result<Group> {
        let mut base = Case { seed, ..base.clone() };
        base.compute.ranks = Some(ranks);
        let trial = |name: &str, mut case: Case| {
            case.settle(case.least_ranks())?;
            anyhow::Ok(Trial { name: name.into(), case })
        };
        let faults = self.faults.draw(seed, ranks.count(), base.time.end)?;
        let trials = self.methods.iter().map(|Contender { name, recovery }| {
            let ranks_per_node = recovery.ranks_per_node.or(self.faults.ranks_per_node);
            let recovery = Recovery { ranks_per_node, ..recovery.clone() };
            trial(name, Case { recovery, faults: faults.clone(), ..base.clone() })
        });
        let trials = trials.collect::<Result<_>>()?;
        base.compute.spares = 0;
        Ok(Group {
            grid: format!("{}x{}", ranks.0, ranks.1),
            seed,
            twin: trial(TWIN, base)?,
            trials,
        })
    }
}

impl Trial {
    /// A few steps without a fault, in which generations are stored often enough to be timed.
    pub fn quiet(&self) -> Self {
        let mut case = Case { faults: Vec::new(), ..self.case.clone() };
        case.time.end = tidy(24.0 * case.time.dt.expect("a study's step is fixed"));
        (case.recovery.every, case.compute.spares) = (Some(4), 0);
        Self { name: format!("{}.quiet", self.name), case }
    }
}
