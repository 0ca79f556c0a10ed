//! The folder of a run: whose it is, who may write to it, and how far it has come.

use std::fs::{self, File, TryLockError};
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use anyhow::{Context, Result, bail};
use serde::{Deserialize, Serialize};

use super::Case;
use super::outputs;
use crate::invalid::Invalid;
use crate::store::{atomic, checkpoint, events};

pub const CASE_FILE: &str = "case.toml";
const STATUS_FILE: &str = "status";
/// The first line of a `case.toml` that we wrote. A user's own is never overwritten.
const HEADER: &str = "# Written by proudman: this run's case, with every default filled in.";

/// The content of the file `status`.
#[derive(Clone, Copy, PartialEq)]
pub enum Status {
    Running,
    Stopped,
    Failed,
    Complete,
}

impl Status {
    fn text(self) -> &'static str {
        match self {
            Self::Running => "running\n",
            Self::Stopped => "stopped\n",
            Self::Failed => "failed\n",
            Self::Complete => "complete\n",
        }
    }
}

/// What a folder holds of a case.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Found {
    Nothing,
    Part,
    All,
}

pub fn case_text(case: &Case) -> Result<String> {
    Ok(format!("{HEADER}\n{}", toml::to_string(case)?))
}

/// `runs/NAME` for the case file `NAME.toml`; but a run's own `case.toml` continues that run.
pub fn default_for(case_file: &Path, text: &str) -> PathBuf {
    match case_file.parent() {
        Some(folder) if text.starts_with(HEADER) && case_file.ends_with(CASE_FILE) => {
            folder.join(".")
        }
        _ => Path::new("runs").join(case_file.file_stem().unwrap_or_default()),
    }
}

/// Its methods involve no other rank, and are for rank 0.
pub struct Folder {
    pub path: PathBuf,
    lock: Option<File>,
}

impl Folder {
    pub fn new(path: &Path) -> Self {
        Self { path: path.to_owned(), lock: None }
    }

    /// Refuses a folder that holds anything of another run. Changes nothing.
    pub fn inspect(&self, case: &Case) -> Result<Found> {
        let shown = self.path.display();
        let first_of =
            |names: &[&'static str]| names.iter().copied().find(|n| self.path.join(n).exists());
        let result = first_of(&outputs::TABLES).or(first_of(&outputs::FILES));
        let text = fs::read_to_string(self.path.join(CASE_FILE)).unwrap_or_default();
        if !text.starts_with(HEADER) {
            let other =
                first_of(&[CASE_FILE, events::FILE, STATUS_FILE]).or(first_of(&checkpoint::FILES));
            let Some(name) = result.or(other) else { return Ok(Found::Nothing) };
            bail!(
                "{shown} holds a {name} that is not of this run; choose another folder with --out"
            );
        }
        let earlier = self.require_same(case, &text)?;
        if self.has(Status::Complete)
            && earlier.time.end == case.time.end
            && self.path.join(outputs::FINAL).exists()
        {
            return Ok(Found::All);
        }
        match result {
            _ if checkpoint::exists_in(&self.path) => Ok(Found::Part),
            Some(name) => bail!(
                "{shown} holds {name} but no checkpoint to go on from; choose another folder with --out"
            ),
            None => Ok(Found::Nothing),
        }
    }

    /// Refuses unless `case` continues the case whose text is `earlier`, and returns that.
    pub fn require_same(&self, case: &Case, earlier: &str) -> Result<Case> {
        let shown = self.path.display();
        let earlier: Case =
            toml::from_str(earlier).with_context(|| format!("the case in {shown} is damaged"))?;
        case.continues(&earlier).map_err(|Invalid { key, problem }| Invalid {
            key,
            problem: format!("{problem} in {shown}. Undo the change to resume, or choose another folder with --out"),
        })?;
        Ok(earlier)
    }

    /// Creates the folder, and keeps other jobs out of it for as long as this process lives.
    pub fn lock(&mut self) -> Result<()> {
        if self.lock.is_some() {
            return Ok(());
        }
        let (shown, file) = (self.path.display(), atomic::lock_file(&self.path, "lock")?);
        // A rank that has just been killed takes a moment to let go.
        for _ in 0..150 {
            match file.try_lock() {
                Err(TryLockError::WouldBlock) => std::thread::sleep(Duration::from_millis(20)),
                Err(TryLockError::Error(error)) => {
                    bail!("cannot lock {shown}: {error}. Choose a file system that supports flock")
                }
                Ok(()) => {
                    self.lock = Some(file);
                    return Ok(());
                }
            }
        }
        bail!("another job is writing to {shown}; wait for it, or choose another folder with --out")
    }

    /// Marks the folder as this case's, and as running.
    pub fn begin(&self, case: &Case) -> Result<()> {
        let write_case = || atomic::write(&self.path.join(CASE_FILE), case_text(case)?);
        // At no moment may `complete` stand beside a later end, or a status stand alone.
        if self.has(Status::Complete) {
            self.set(Status::Running)?;
        }
        write_case()?;
        self.set(Status::Running)
    }

    pub fn has(&self, status: Status) -> bool {
        fs::read_to_string(self.path.join(STATUS_FILE)).is_ok_and(|text| text == status.text())
    }

    pub fn status_changed(&self) -> Option<SystemTime> {
        self.path.join(STATUS_FILE).metadata().and_then(|file| file.modified()).ok()
    }

    pub fn set(&self, status: Status) -> Result<()> {
        atomic::write(&self.path.join(STATUS_FILE), status.text())
    }

    /// Marks a run that this job has begun as failed, if it can.
    pub fn fail(&self) {
        if self.lock.is_some() && self.has(Status::Running) {
            self.set(Status::Failed).ok();
        }
    }
}
