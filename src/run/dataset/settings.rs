//! How plane sets are made. The defaults are the paper's, but for the split.

use anyhow::{Result, ensure};
use clap::ValueEnum;
use serde::Serialize;

use crate::run::outputs::{DATABASE, SNAPSHOTS};

#[derive(Clone, Copy, Debug, PartialEq, Serialize, ValueEnum)]
#[serde(rename_all = "kebab-case")]
pub enum Source {
    /// The truncated snapshots
    Database,
    /// Those at full resolution
    Snapshots,
}

impl Source {
    pub fn folder(self) -> &'static str {
        match self {
            Self::Database => DATABASE,
            Self::Snapshots => SNAPSHOTS,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, ValueEnum)]
#[serde(rename_all = "kebab-case")]
pub enum Split {
    /// Early snapshots train, and late ones test
    Time,
    /// At random, as in the TURB-Rot paper: test planes are shifted copies of training planes
    Shuffled,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, ValueEnum)]
#[serde(rename_all = "kebab-case")]
pub enum Format {
    /// train.h5 and test.h5, for `train` and `inpaint`
    Planes,
    /// smart-turb.h5, scaled to [-1, 1], for the Smart-TURB diffusion codes
    SmartTurb,
}

#[derive(Clone, Debug, Serialize, clap::Args)]
#[command(allow_negative_numbers = true)]
pub struct Settings {
    /// The fields to cut
    #[arg(long, default_value = "database")]
    pub from: Source,
    /// Leaves out the snapshots before this time
    #[arg(long, value_name = "TIME")]
    pub start: Option<f64>,
    /// Leaves out the snapshots after this time
    #[arg(long, value_name = "TIME")]
    pub end: Option<f64>,
    /// Keeps the snapshots that descend from an inexact recovery
    #[arg(long)]
    pub include_inexact: bool,
    /// Evenly spaced horizontal planes of each snapshot [default: 16, or all if it has fewer]
    #[arg(long, value_name = "COUNT")]
    pub planes: Option<usize>,
    /// Random periodic shifts of each plane; 0 takes it once, unshifted
    #[arg(long, value_name = "COUNT", default_value_t = 11)]
    pub shifts: usize,
    /// How the planes are dealt to the two sets
    #[arg(long, default_value = "time")]
    pub split: Split,
    /// The test set's share of the planes
    #[arg(long, value_name = "SHARE", default_value_t = 0.2)]
    pub test: f64,
    /// The share of the snapshots that a split by time leaves out between the sets
    #[arg(long, value_name = "SHARE", default_value_t = 0.03)]
    pub gap: f64,
    /// The layout of the files
    #[arg(long, default_value = "planes")]
    pub format: Format,
    /// Of the shifts and the order
    #[arg(long, default_value_t = 1)]
    pub seed: u64,
}

impl Settings {
    pub fn validate(&self) -> Result<()> {
        let Self { test, gap, .. } = *self;
        ensure!(0.0 < test && test < 1.0, "--test {test} must be a share above 0 and below 1");
        ensure!((0.0..1.0).contains(&gap), "--gap {gap} must be a share from 0 to below 1");
        Ok(())
    }
}
