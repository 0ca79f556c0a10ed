//! Arguments, progress and exit codes.

mod bench;
mod compare;
mod dataset;
mod filling;
mod init;
mod inpaint;
mod parallel;
mod progress;
mod run;
mod study;
mod train;

use std::io::Write;
use std::process::ExitCode;

use anyhow::Result;
use clap::{Parser, Subcommand};

use crate::run::Outcome;

#[derive(Parser)]
#[command(version, about)]
struct Arguments {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Runs a case, or resumes it if the folder holds it
    Run(run::Run),
    /// Validates a case, and prints its decomposition, memory, traffic and disk needs
    Check(run::Check),
    /// Runs trials with faults against fault-free twins, and reports on the recovery methods
    Study(study::Study),
    /// Writes the example cases, job scripts and plotting package into a folder
    Init(init::Init),
    /// Times the solver's step
    Bench(bench::Bench),
    /// Trains a network that fills gaps
    Train(train::Arguments),
    /// Fills the gaps in planes of a flow
    Inpaint(inpaint::Arguments),
    /// Scores several ways of filling one gap
    Compare(compare::Arguments),
    /// Cuts the snapshots of a run into a training set and a test set of planes
    Dataset(dataset::Arguments),
}

pub fn main() -> ExitCode {
    let command = match Arguments::try_parse() {
        Ok(arguments) => arguments.command,
        Err(error) => return parallel::print_once(&error),
    };
    match command {
        Command::Run(run) => run.execute(),
        Command::Check(check) => parallel::once(|| check.execute()),
        Command::Study(study) => study.execute(),
        Command::Init(init) => parallel::once(|| init.execute()),
        Command::Bench(bench) => bench.execute(),
        Command::Train(arguments) => parallel::once_resumable(|| train::run(&arguments)),
        Command::Inpaint(arguments) => parallel::once(|| inpaint::run(&arguments)),
        Command::Compare(arguments) => parallel::once(|| compare::run(&arguments)),
        Command::Dataset(dataset) => parallel::once(|| dataset.execute()),
    }
}

impl From<Outcome> for ExitCode {
    fn from(outcome: Outcome) -> Self {
        match outcome {
            Outcome::Complete => Self::SUCCESS,
            // EX_TEMPFAIL of sysexits.h: the work is unfinished, and the same command resumes it.
            Outcome::Stopped => 75.into(),
        }
    }
}

fn report(error: &anyhow::Error) -> ExitCode {
    writeln!(std::io::stderr(), "error: {error:#}").ok();
    ExitCode::FAILURE
}

/// Prints a line. A reader that has left, such as `head`, is no error.
fn print(text: &str) -> Result<()> {
    match writeln!(std::io::stdout(), "{text}") {
        Err(error) if error.kind() != std::io::ErrorKind::BrokenPipe => Err(error.into()),
        _ => Ok(()),
    }
}
