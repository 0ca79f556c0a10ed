//! `bench`.

use std::process::ExitCode;

use indicatif::HumanBytes;

use super::parallel;
use crate::backend::cpu::Engine;
use crate::backend::{Device, Precision};
use crate::grid::Ranks;
use crate::invalid::require;
use crate::run::Compute;
use crate::run::bench::{self, Timing};
use crate::run::nudging::bench::Observation;

#[derive(clap::Args)]
pub struct Bench {
    /// Grid points a side
    #[arg(long, default_value_t = 256)]
    n: usize,
    #[arg(long, value_enum, default_value_t)]
    precision: Precision,
    #[arg(long, value_enum, default_value_t)]
    device: Device,
    /// The process grid, such as 2x2 [default: the fastest]
    #[arg(long, value_name = "P1xP2", value_parser = process_grid)]
    ranks: Option<Ranks>,
    /// What transforms the lines on a CPU
    #[arg(long, value_enum, default_value_t)]
    fft: Engine,
    /// Times nudged steps, in turn with plain ones
    #[arg(long, value_enum)]
    nudging: Option<Observation>,
    /// How long to step for
    #[arg(long, default_value_t = 3.0)]
    seconds: f64,
    /// Prints one JSON object
    #[arg(long)]
    json: bool,
}

fn process_grid(text: &str) -> Result<Ranks, &'static str> {
    let sides = text.split_once(['x', '×', ',']);
    let ranks = sides.and_then(|(p1, p2)| Some(Ranks(p1.parse().ok()?, p2.parse().ok()?)));
    ranks.ok_or("write it as two numbers, such as 2x2")
}

impl Bench {
    pub fn execute(self) -> ExitCode {
        parallel::with_ranks(|world, _| {
            let Self { n, precision, device, ranks, fft, nudging, seconds, json } = self;
            require!(
                (0.0..=3600.0).contains(&seconds),
                "--seconds",
                "= {seconds} must be from 0 to 3600"
            );
            require!(
                fft == Engine::Auto || device == Device::Cpu,
                "--fft",
                "applies only to --device cpu"
            );
            let mut case = bench::case(n);
            case.compute = Compute { device: device.resolve(&world)?, precision, ranks, spares: 0 };
            case.settle(world.size())?;
            let timing = bench::time(&world, &case, fft, nudging, seconds)?;
            let text = if json { serde_json::to_string(&timing)? } else { describe(&timing) };
            world.on_root(|| super::print(&text))?;
            Ok(ExitCode::SUCCESS)
        })
    }
}

fn describe(timing: &Timing) -> String {
    let Timing {
        n, ranks, device, precision, steps, seconds_per_stage, peak_bytes, traffic, ..
    } = timing;
    let setting = format!("{precision:?}, {device:?}").to_lowercase();
    let nudging = timing.plain_seconds_per_stage.map_or(String::new(), |plain| {
        let ratio = seconds_per_stage / plain;
        format!(
            "\nnudging takes {ratio:.3} times as long as a plain stage, of {:.3} ms",
            1e3 * plain
        )
    });
    format!(
        "{n}³, {setting}, {ranks} ranks: {:.3} ms per stage, {:.3} ms per step (median of {steps})\n\
         peak memory {} over all ranks; rank 0 sends {} messages and {} in a step{nudging}",
        1e3 * seconds_per_stage,
        4e3 * seconds_per_stage,
        HumanBytes(*peak_bytes),
        traffic.messages,
        HumanBytes(traffic.bytes as u64)
    )
}
