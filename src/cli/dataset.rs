//! `dataset`.

use std::path::PathBuf;

use anyhow::Result;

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
        let bar = super::progress::bar(dataset.work() as u64);
        dataset.write(self.overwrite, &|planes| bar.inc(planes as u64))?;
        bar.finish_and_clear();
        super::print(&dataset.to_string())
    }
}
