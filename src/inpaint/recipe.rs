//! What to train, and for how long.

use std::fmt;
use std::time::Duration;

use anyhow::{Result, ensure};
use clap::ValueEnum;
use serde::{Deserialize, Serialize};

use super::layout::Layout;

pub const MAX_WIDTH: usize = 256;
const MAX_BATCH: usize = 4096;
const DEFAULT_TIME: Duration = Duration::from_secs(600);

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ValueEnum)]
#[serde(rename_all = "lowercase")]
pub enum Architecture {
    /// Context encoder for one gap
    Ce1,
    /// GAN whose latent vector is searched when filling; serves any gap
    Ce2,
    /// U-Net that corrects kriging; serves any gap and plane size
    Unet,
}

impl fmt::Display for Architecture {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.write_str(self.to_possible_value().expect("no variant is hidden").get_name())
    }
}

/// The changes that turn a plane of the flow into another one that is as likely.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ValueEnum)]
#[serde(rename_all = "lowercase")]
pub enum Symmetry {
    /// Planes are used as they are
    None,
    /// Periodic shifts
    Shifts,
    /// Periodic shifts, quarter turns about x3, and v3 → −v3
    Rotating,
}

#[derive(Clone, Debug, clap::Args)]
pub struct Recipe {
    #[arg(long)]
    pub method: Architecture,
    /// The gap to learn. unet takes several, and ce2 uses it only for validation
    #[arg(long = "mask", value_name = "MASK", required = true)]
    pub masks: Vec<Layout>,
    /// Time budget, such as 90s or 2h [default: 10m, unless --steps is given]
    #[arg(long, value_parser = humantime::parse_duration)]
    pub time: Option<Duration>,
    /// Number of steps. Without --time, the same seed then gives the same model
    #[arg(long)]
    pub steps: Option<usize>,
    #[arg(long, default_value_t = 1)]
    pub seed: u64,
    /// Filters in the first layer [default: 64 on a GPU, fewer on a CPU]
    #[arg(long)]
    pub width: Option<usize>,
    /// Planes a step [default: 128 on a GPU, fewer on a CPU]
    #[arg(long)]
    pub batch: Option<usize>,
    /// Peak learning rate [default: by method]
    #[arg(long)]
    pub rate: Option<f64>,
    /// Symmetries of the flow [default: those that the data's shape and moments allow]
    #[arg(long)]
    pub symmetry: Option<Symmetry>,
    /// The discriminator's weight in the loss [default: 0.001 for ce1, 0.003 for ce2]
    #[arg(long, value_name = "WEIGHT")]
    pub adversarial: Option<f64>,
    /// ce1: the vorticity's weight in a mixed loss; the paper took 0.5 [default: 0]
    #[arg(long, value_name = "WEIGHT")]
    pub mixed: Option<f64>,
}

impl Recipe {
    pub fn validate(&self) -> Result<()> {
        let method = self.method;
        ensure!(self.time.is_none_or(|time| !time.is_zero()), "--time must be positive");
        ensure!(self.steps != Some(0), "--steps must be at least 1");
        for (name, value, most) in
            [("width", self.width, MAX_WIDTH), ("batch", self.batch, MAX_BATCH)]
        {
            ensure!(
                value.is_none_or(|v| (2..=most).contains(&v)),
                "--{name} must be from 2 to {most}"
            );
        }
        ensure!(self.rate.is_none_or(|r| r > 0.0 && r <= 1.0), "--rate must be in (0, 1]");
        for (name, weight) in [("adversarial", self.adversarial), ("mixed", self.mixed)] {
            ensure!(
                weight.is_none_or(|w| (0.0..=1.0).contains(&w)),
                "--{name} must be from 0 to 1"
            );
        }
        ensure!(self.mixed.is_none() || method == Architecture::Ce1, "--mixed is for ce1 only");
        ensure!(
            self.adversarial.is_none() || method != Architecture::Unet,
            "--adversarial is not for unet"
        );
        ensure!(
            self.masks.len() == 1 || method == Architecture::Unet,
            "{method} takes one --mask; only unet learns several"
        );
        Ok(())
    }

    /// The share of the budget that is spent: of the steps or of the time, whichever is larger.
    pub fn spent(&self, steps: usize, seconds: f64) -> f64 {
        let time = self.time.or(self.steps.is_none().then_some(DEFAULT_TIME));
        let of_steps = self.steps.map_or(0.0, |all| steps as f64 / all as f64);
        of_steps.max(time.map_or(0.0, |time| seconds / time.as_secs_f64()))
    }
}
