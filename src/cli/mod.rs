//! Arguments, progress and exit codes.

use std::process::ExitCode;

use clap::{Parser, Subcommand};

#[derive(Parser)]
#[command(version, about)]
struct Arguments {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Placeholder until the first command lands
    Version,
}

pub fn main() -> ExitCode {
    match Arguments::parse().command {
        Command::Version => println!("{}", env!("CARGO_PKG_VERSION")),
    }
    ExitCode::SUCCESS
}
