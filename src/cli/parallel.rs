//! Running a command on all ranks, so that an error is printed once and no rank is left waiting.

use std::process::ExitCode;

use anyhow::Result;

use crate::comm::{self, Comm, Mpi, MpiError};
use crate::run::Outcome;

/// The variables in which launchers give a process its rank.
const RANK_VARIABLES: [&str; 3] = ["OMPI_COMM_WORLD_RANK", "PMIX_RANK", "PMI_RANK"];

/// Whether a launcher started this process.
pub fn is_launched() -> bool {
    RANK_VARIABLES.iter().any(|name| std::env::var_os(name).is_some())
}

/// Calls `command` with all ranks. It must fail on all of them or on none, unless the error is
/// MPI's. Its second argument says whether this rank is the one to print an error.
pub fn with_ranks(command: impl FnOnce(Comm, &mut bool) -> Result<ExitCode>) -> ExitCode {
    let (_mpi, world) = match Mpi::start() {
        Ok(started) => started,
        Err(error) => return super::report(&error.into()),
    };
    let mut speaker = world.is_root();
    match command(world, &mut speaker) {
        Ok(code) => code,
        Err(error) if error.is::<MpiError>() => {
            super::report(&error);
            comm::abort()
        }
        Err(error) if speaker => super::report(&error),
        Err(_) => ExitCode::FAILURE,
    }
}

/// Runs a command that needs one process. Under a launcher, rank 0 runs it for all.
pub fn once(command: impl FnOnce() -> Result<()>) -> ExitCode {
    once_resumable(|| command().map(|()| Outcome::Complete))
}

/// The same for a command that may stop unfinished.
pub fn once_resumable(command: impl FnOnce() -> Result<Outcome>) -> ExitCode {
    if !is_launched() {
        return command().map_or_else(|error| super::report(&error), ExitCode::from);
    }
    with_ranks(|world, _| world.on_root(command).map(ExitCode::from))
}

/// Prints the help, the version or a mistake in the arguments.
pub fn print_once(message: &clap::Error) -> ExitCode {
    once(|| Ok(message.print()?));
    ExitCode::from(message.exit_code() as u8)
}
