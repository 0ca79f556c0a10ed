//! `run` and `check`.

use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Duration;

use anyhow::Result;

use super::parallel;
use super::progress::Display;
use crate::comm::Crew;
use crate::run::casefile::{Override, Source};
use crate::run::plan::Plan;
use crate::run::{Job, Timer, folder};

#[derive(clap::Args)]
pub struct CaseArguments {
    /// The case file
    case: PathBuf,
    /// Changes a key of the case; with no value, removes it
    #[arg(long = "set", value_name = "SECTION.KEY=VALUE")]
    overrides: Vec<Override>,
}

#[derive(clap::Args)]
pub struct Run {
    #[command(flatten)]
    source: CaseArguments,
    /// The folder for the results [default: runs/<name of the case file>]
    #[arg(long, value_name = "DIR")]
    out: Option<PathBuf>,
    /// Checkpoints and stops before this much time has passed, such as 90m or 12h
    #[arg(long, value_name = "TIME", value_parser = humantime::parse_duration)]
    wall_limit: Option<Duration>,
}

impl Run {
    pub fn execute(self) -> ExitCode {
        // Before MPI starts, which takes long enough for a signal to arrive.
        let timer = Timer::start(self.wall_limit);
        parallel::with_ranks(|world, speaker| {
            let source =
                world.on_root(|| Source::read(&self.source.case, &self.source.overrides))?;
            let mut case = world.agree(source.case())?;
            case.compute.device = case.compute.device.resolve(&world)?;
            case.settle(world.size()).map_err(|error| source.locate(error))?;
            let out = self.out.unwrap_or_else(|| folder::default_for(&source.path, &source.text));
            let mut display = Display::default();
            let job = Job::new(&world, &case, &out, timer?, &mut display);
            let job = job.map_err(|error| source.locate(error))?;
            let mut crew = Crew::muster(world, case.compute.spares)?;
            let outcome = job.run(&mut crew);
            *speaker = crew.everyone().is_root();
            outcome.map(ExitCode::from).map_err(|error| source.locate(error))
        })
    }
}

#[derive(clap::Args)]
pub struct Check {
    #[command(flatten)]
    source: CaseArguments,
    /// The number of ranks that the job will have, spares included [default: the fewest it can]
    #[arg(long, value_name = "P", value_parser = clap::value_parser!(u32).range(1..=1 << 24))]
    ranks: Option<u32>,
}

impl Check {
    pub fn execute(self) -> Result<()> {
        let source = Source::read(&self.source.case, &self.source.overrides)?;
        let mut case = source.case()?;
        let launched = self.ranks.map_or(case.least_ranks().min(1 << 24), |ranks| ranks as usize);
        case.settle(launched).map_err(|error| source.locate(error))?;
        let plan = Plan::new(&case).map_err(|error| source.locate(error))?;
        super::print(&format!("{} is valid\n{plan}", source.path.display()))
    }
}
