//! Resilience studies: many runs with faults, each against a fault-free twin.
//!
//! The folder of a study has one for each process grid and seed. There each run has its case, its
//! log, its own folder and, once it is scored, its result. So a study resumes where it stopped, and
//! several jobs can each take a share of the groups.

mod arrivals;
mod launch;
mod measure;
mod report;
mod settings;
mod summary;
mod trace;

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
pub use launch::{Launcher, Stopped};
use measure::{Measurement, Measurements};
use serde::{Deserialize, Serialize};
use settings::{Group, Settings, Trial};
use summary::Row;

use super::casefile::Source;
use super::outputs::{FINAL, SNAPSHOTS};
use crate::store::atomic::{self, lock_file};
use crate::store::tables::csv_of;
use crate::store::{checkpoint, require_version};

const FORMAT_VERSION: u32 = 1;
/// Marks a folder as a study's, and is locked while its tables are written.
const MARK: &str = "study.lock";
pub const REPORT: &str = "report.md";
const OUTPUTS: [&str; 3] = ["results.csv", "summary.csv", REPORT];

/// The files of one run.
struct Place {
    run: PathBuf,
    case: PathBuf,
    log: PathBuf,
    result: PathBuf,
}

#[derive(Serialize, Deserialize)]
struct Saved<T> {
    format_version: u32,
    measurements: T,
}

impl Place {
    fn save(&self, measurements: Measurements) -> Result<()> {
        let saved = Saved { format_version: FORMAT_VERSION, measurements };
        atomic::write(&self.result, serde_json::to_string(&saved)?)
    }

    fn load(&self) -> Result<Measurements> {
        let read = || {
            let saved: Saved<serde_json::Value> = serde_json::from_slice(&fs::read(&self.result)?)?;
            require_version(saved.format_version.into(), FORMAT_VERSION)?;
            anyhow::Ok(serde_json::from_value(saved.measurements)?)
        };
        read().with_context(|| format!("cannot read {}", self.result.display()))
    }

    fn drop_fields(&self) -> Result<()> {
        let snapshots = fs::read_dir(self.run.join(SNAPSHOTS)).into_iter().flatten().flatten();
        let others = checkpoint::FILES.into_iter().chain([FINAL]).map(|name| self.run.join(name));
        snapshots.map(|entry| entry.path()).chain(others).try_for_each(|path| atomic::remove(&path))
    }
}

pub struct Study {
    settings: Settings,
    groups: Vec<Group>,
    folder: PathBuf,
}

impl Study {
    /// Checks the study, and that `folder` holds no other. Writes nothing.
    pub fn open(source: &Source, folder: &Path) -> Result<Self> {
        let mut settings: Settings = source.parse()?;
        let groups = settings.groups(source).map_err(|error| source.locate(error))?;
        let study = Self { settings, groups, folder: std::path::absolute(folder)? };
        let (shown, mend) = (folder.display(), "choose another folder with --out");
        let taken = OUTPUTS.iter().any(|name| folder.join(name).exists());
        ensure!(!taken || folder.join(MARK).exists(), "{shown} holds tables of no study; {mend}");
        for (group, trial) in study.runs() {
            let place = study.place(group, trial);
            let begun = place.run.exists() || place.result.exists();
            ensure!(
                !begun
                    || fs::read_to_string(&place.case).ok() == Some(toml::to_string(&trial.case)?),
                "{shown} holds a run of other settings, those of {}. Undo the change to resume, or \
                 {mend}",
                place.case.display()
            );
        }
        Ok(study)
    }

    fn runs(&self) -> impl Iterator<Item = (&Group, &Trial)> {
        self.groups.iter().flat_map(|group| {
            [&group.twin].into_iter().chain(&group.trials).map(move |trial| (group, trial))
        })
    }

    fn folder_of(&self, group: &Group) -> PathBuf {
        self.folder.join(&group.grid).join(format!("seed-{}", group.seed))
    }

    fn place(&self, group: &Group, trial: &Trial) -> Place {
        let run = self.folder_of(group).join(&trial.name);
        let [case, log, result] = ["toml", "log", "json"].map(|end| run.with_added_extension(end));
        Place { run, case, log, result }
    }

    /// The numbers of groups and of trials, and the most ranks that a run takes.
    pub fn size(&self) -> [usize; 3] {
        let ranks = self.runs().map(|(_, trial)| trial.case.least_ranks()).max().unwrap_or(0);
        [self.groups.len(), self.runs().count() - self.groups.len(), ranks]
    }

    /// Runs what is left of every `parts`-th group, from number `part` on.
    pub fn run(
        &self,
        launcher: &Launcher,
        (part, parts): (usize, usize),
        note: impl Fn(&str),
    ) -> Result<()> {
        lock_file(&self.folder, MARK)?;
        for group in self.groups.iter().skip(part).step_by(parts) {
            let (folder, twin) = (self.folder_of(group), self.place(group, &group.twin));
            let lock = lock_file(&folder, "group.lock")?;
            lock.try_lock()
                .with_context(|| format!("is another job working in {}?", folder.display()))?;
            for trial in &group.trials {
                let place = self.place(group, trial);
                if place.result.exists() {
                    continue;
                }
                launcher.complete(&twin, &group.twin.case, false)?;
                if !twin.result.exists() {
                    twin.save(measure::of_twin(&twin.run)?)?;
                }
                let outcome = self.conduct(launcher, group, trial, &twin)?;
                note(&format!(
                    "{} ranks, seed {}, {}: {outcome}",
                    group.grid, group.seed, trial.name
                ));
            }
        }
        Ok(())
    }

    fn conduct(
        &self,
        launcher: &Launcher,
        group: &Group,
        trial: &Trial,
        twin: &Place,
    ) -> Result<String> {
        let mut places = vec![self.place(group, trial)];
        let survived = launcher.complete(&places[0], &trial.case, false)?;
        let mut found = measure::of_trial(&places[0].run, &twin.run, &trial.case, survived)?;
        if self.settings.overhead && launcher.has_ulfm {
            let (quiet, every) = (trial.quiet(), trial.case.recovery.every.expect("settled"));
            places.push(self.place(group, &quiet));
            launcher.complete(&places[1], &quiet.case, true)?;
            found.0.extend(measure::of_quiet(&places[1].run, &twin.run, every)?.0);
        }
        let last = found.0.iter().rfind(|found| found.quantity == "field_error");
        let outcome = match survived {
            true => format!("field error {:.2e} at the end", last.map_or(0.0, |last| last.value)),
            false => "blew up".into(),
        };
        places[0].save(found)?;
        places.iter().filter(|_| !self.settings.keep_fields).try_for_each(Place::drop_fields)?;
        Ok(outcome)
    }

    /// Writes the tables and the report from all results so far. Returns the number of trials in them.
    pub fn report(&self) -> Result<usize> {
        let lock = lock_file(&self.folder, MARK)?;
        lock.lock()?;
        let (mut rows, mut done, hours) = (Vec::new(), 0, self.settings.mtbf_hours);
        for (group @ Group { grid, seed, .. }, trial) in self.runs() {
            let place = self.place(group, trial);
            if !place.result.exists() {
                continue;
            }
            done += usize::from(trial.name != settings::TWIN);
            let mut found = place.load()?;
            let saves = ["checkpoint_seconds", "generation_seconds"];
            if let Some(cost) = found.0.iter().find(|found| saves.contains(&&*found.quantity)) {
                let [young, daly] = summary::best_intervals(cost.value, 3600.0 * hours);
                found.add(None, None, &[("young_seconds", young), ("daly_seconds", daly)]);
            }
            for Measurement { fault, time, quantity, value } in found.0 {
                rows.push(Row {
                    method: &trial.name,
                    grid,
                    seed: *seed,
                    fault,
                    time,
                    quantity,
                    value,
                });
            }
        }
        if done > 0 {
            let estimates = summary::summarize(&rows);
            let report = report::text(&self.groups, &estimates, done, hours).into_bytes();
            for (name, text) in OUTPUTS.iter().zip([csv_of(&rows)?, csv_of(&estimates)?, report]) {
                atomic::write(&self.folder.join(name), text)?;
            }
        }
        Ok(done)
    }
}
