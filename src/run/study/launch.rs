//! Starting one run under MPI, as a process of its own: a real death must not take the study along.

use std::ffi::OsString;
use std::fs::{self, File};
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Command, Stdio};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use anyhow::{Context, Result, bail};
use signal_hook::consts::{SIGTERM, SIGUSR1};

use super::Place;
use crate::inpaint::DIVERGED;
use crate::resilience::Kind;
use crate::run::folder::{Folder, Status};
use crate::run::{Case, signals};
use crate::solver::BLEW_UP;
use crate::store::atomic;

const ULFM: [&str; 5] = ["--with-ft", "ulfm", "--mca", "async_mpi_finalize", "1"];
/// What a run says when the numbers failed, and not the machine.
const UNSTABLE: [&str; 2] = [BLEW_UP, DIVERGED];

#[derive(Debug, thiserror::Error)]
#[error("the study was asked to stop")]
pub struct Stopped;

pub struct Launcher {
    /// The program and its options; empty for the default.
    words: Vec<OsString>,
    pub has_ulfm: bool,
    signalled: Arc<AtomicBool>,
}

impl Launcher {
    /// Starts to listen for signals.
    pub fn new(words: Vec<OsString>, has_ulfm: bool) -> Result<Self> {
        Ok(Self { words, has_ulfm, signalled: signals::listen()? })
    }

    fn command(&self) -> Command {
        let mut command;
        if let Some((program, options)) = self.words.split_first() {
            command = Command::new(program);
            command.args(options);
        } else {
            // The launcher of the MPI that this program was built with, on this node.
            let ours = option_env!("MPICC").map(|mpicc| Path::new(mpicc).with_file_name("mpirun"));
            command = Command::new(ours.filter(|path| path.is_file()).unwrap_or("mpirun".into()));
            command.args(["--oversubscribe", "--bind-to", "none"]);
            command.args(["--mca", "pml", "ob1", "--mca", "btl", "^tcp"]);
        }
        command
    }

    /// Runs or resumes `case`. Returns whether it reached its end, as an unstable trial does not.
    /// A `guarded` run stores generations even if it has no faults.
    pub(super) fn complete(&self, place: &Place, case: &Case, guarded: bool) -> Result<bool> {
        let folder = Folder::new(&place.run);
        let kills = case.faults.iter().filter(|fault| fault.kind == Kind::Kill).count();
        atomic::write(&place.case, toml::to_string(case)?)?;
        // A kill that the job does not outlive takes another launch, as in a job script.
        for _ in 0..=kills {
            if folder.has(Status::Complete) {
                return Ok(true);
            }
            let before = folder.status_changed();
            let printed = self.launch(place, case, self.has_ulfm && (guarded || kills > 0))?;
            let error = printed.lines().find_map(|line| line.strip_prefix("error: "));
            // A launcher's exit code says little after a death, and a status may be an older launch's.
            let stopped = folder.has(Status::Stopped) && folder.status_changed() != before;
            if folder.has(Status::Complete) {
                return Ok(true);
            } else if self.is_signalled() || stopped {
                bail!(Stopped);
            } else if let Some(error) = error.filter(|_| folder.has(Status::Failed)) {
                if !case.faults.is_empty() && UNSTABLE.iter().any(|text| error.contains(text)) {
                    return Ok(false);
                }
                bail!("the run in {} failed: {error}", place.run.display());
            }
        }
        let printed = fs::read_to_string(&place.log)?.replace("error: ", "");
        let lines: Vec<&str> = printed.lines().filter(|line| !line.trim().is_empty()).collect();
        let last = lines[lines.len().saturating_sub(20)..].join("\n  ");
        bail!(
            "the run in {} did not finish. {} ends:\n  {last}",
            place.run.display(),
            place.log.display()
        )
    }

    fn is_signalled(&self) -> bool {
        self.signalled.load(Ordering::Relaxed)
    }

    /// Returns what the job printed.
    fn launch(&self, place: &Place, case: &Case, tolerant: bool) -> Result<String> {
        if self.is_signalled() {
            bail!(Stopped);
        }
        let log = File::options().append(true).create(true).open(&place.log);
        let log = log.with_context(|| format!("cannot write {}", place.log.display()))?;
        let earlier = log.metadata()?.len() as usize;
        let mut command = self.command();
        command.args(ULFM.iter().filter(|_| tolerant));
        command.args(["-n", &case.least_ranks().to_string()]).arg(std::env::current_exe()?);
        command.arg("run").arg(&place.case).arg("--out").arg(&place.run);
        // Its own group keeps Ctrl-C from the launcher, which would kill the ranks at once.
        command.stdin(Stdio::null()).stdout(log.try_clone()?).stderr(log).process_group(0);
        // SAFETY: prctl is async-signal-safe. It ends the job if the study is killed.
        unsafe {
            command.pre_exec(|| {
                libc::prctl(libc::PR_SET_PDEATHSIG, SIGTERM);
                Ok(())
            })
        };
        let mut job = command.spawn().with_context(|| {
            format!("cannot start {}; name a launcher after `--`", command.get_program().display())
        })?;
        let mut told = false;
        while job.try_wait()?.is_none() {
            if self.is_signalled() && !std::mem::replace(&mut told, true) {
                // SAFETY: the child has not been reaped, so its id is still its own.
                unsafe { libc::kill(job.id() as i32, SIGUSR1) };
            }
            std::thread::sleep(Duration::from_millis(20));
        }
        Ok(String::from_utf8_lossy(fs::read(&place.log)?.get(earlier..).unwrap_or_default()).into())
    }
}
