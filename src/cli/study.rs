//! `study`.

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Result, bail};

use super::{parallel, print, report};
use crate::run::Outcome;
use crate::run::casefile::{Override, Source};
use crate::run::study::{self, Launcher, REPORT, Stopped};

#[derive(clap::Args)]
pub struct Study {
    /// The study file
    study: PathBuf,
    /// Changes a key of the study file; with no value, removes it
    #[arg(long = "set", value_name = "KEY=VALUE")]
    overrides: Vec<Override>,
    /// The folder for the results [default: runs/<name of the study file>]
    #[arg(long, value_name = "DIR")]
    out: Option<PathBuf>,
    /// Validates the study and prints its size, but runs nothing
    #[arg(long)]
    check: bool,
    /// Runs only share I of N, counted from 0, as one task of a job array does
    #[arg(long, value_name = "I/N", default_value = "0/1", value_parser = share)]
    share: (usize, usize),
    /// For an MPI without ULFM: a kill restarts the run, and no overhead is measured
    #[arg(long)]
    no_ulfm: bool,
    /// The launcher and its options, without -n [default: mpirun, on this node]
    #[arg(last = true)]
    launcher: Vec<OsString>,
}

fn share(text: &str) -> Result<(usize, usize), &'static str> {
    let numbers = text.split_once('/').and_then(|(i, n)| i.parse().ok().zip(n.parse().ok()));
    numbers.filter(|(part, parts)| part < parts).ok_or("write it as I/N, with I below N")
}

impl Study {
    pub fn execute(self) -> ExitCode {
        if parallel::is_launched() {
            return parallel::once(|| {
                bail!("a study launches its own ranks; start it without mpirun")
            });
        }
        match self.conduct() {
            Ok(()) => ExitCode::SUCCESS,
            Err(error) if error.is::<Stopped>() => {
                print("stopped; the same command resumes").ok();
                Outcome::Stopped.into()
            }
            Err(error) => report(&error),
        }
    }

    fn conduct(self) -> Result<()> {
        let launcher = Launcher::new(self.launcher, !self.no_ulfm)?;
        let usual = Path::new("runs").join(self.study.file_stem().unwrap_or_default());
        let out = self.out.unwrap_or(usual);
        let study = study::Study::open(&Source::read(&self.study, &self.overrides)?, &out)?;
        let [groups, trials, ranks] = study.size();
        print(&format!("{trials} trials in {groups} groups, on up to {ranks} ranks"))?;
        if self.check {
            return Ok(());
        }
        let ran = study.run(&launcher, self.share, |text| drop(print(text)));
        // What is done is reported even if the rest failed.
        let done = study.report();
        let done = ran.and(done)?;
        print(&format!("{done} of {trials} trials are in {}", out.join(REPORT).display()))
    }
}
