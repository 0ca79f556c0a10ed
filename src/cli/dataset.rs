//! `dataset`.

use std::path::PathBuf;

use anyhow::Result;
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};

use crate::run::dataset::{Dataset, Settings};

#[derive(clap::Args)]
pub struct Arguments {
    /// The folder of a run, which need not have finished
    #[arg(value_name = "RUN_DIR")]
    run: PathBuf,
    /// The folder for the plane sets
    #[arg(long, value_name = "DIR")]
    out: PathBuf,
    #[command(flatten)]
    settings: Settings,
    /// Replaces plane sets that are in the folder
    #[arg(long)]
    overwrite: bool,
}

impl Arguments {
    pub fn execute(self) -> Result<()> {
        let dataset = Dataset::plan(&self.run, &self.out, &self.settings)?;
        let style = ProgressStyle::with_template("{bar:20} {percent:>3}% {eta} left")?;
        let bar = ProgressBar::new(dataset.work() as u64).with_style(style);
        let bar = bar.with_finish(ProgressFinish::AndClear);
        dataset.write(self.overwrite, &|planes| bar.inc(planes as u64))?;
        drop(bar);
        super::print(&dataset.to_string())
    }
}
