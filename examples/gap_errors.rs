//! Scores a case's recovery method on its initial field, for the process grid of a larger job.
//!
//! ```text
//! cargo run --release --example gap_errors -- input/demo.toml --side 8 --set recovery.method=kriging
//! ```

use std::path::PathBuf;
use std::time::Instant;

use anyhow::{Result, bail, ensure};
use clap::Parser;
use proudman::comm::Mpi;
use proudman::grid::Ranks;
use proudman::resilience::{Damaged, Gap, Mender, Witness};
use proudman::run::casefile::{Override, Source};
use proudman::solver::Initial;
use proudman::store::field::FieldFile;

#[derive(Parser)]
struct Arguments {
    case: PathBuf,
    /// The side of the square process grid
    #[arg(long)]
    side: usize,
    /// The ranks that are lost, each in a trial of its own [default: all]
    #[arg(long, value_delimiter = ',')]
    lost: Vec<usize>,
    #[arg(long = "set", value_name = "SECTION.KEY=VALUE")]
    overrides: Vec<Override>,
}

fn main() -> Result<()> {
    let Arguments { case, side, mut lost, overrides } = Arguments::parse();
    let (_mpi, comm) = Mpi::start()?;
    let mut case = Source::read(&case, &overrides)?.case()?;
    (case.compute.ranks, case.faults) = (None, Vec::new());
    case.settle(comm.size())?;
    let (n, method) = (case.grid.n, case.recovery.method);
    ensure!(!method.is_exact(), "recovery.method = {method} is exact, and leaves no error");
    ensure!((2..=n).contains(&side), "--side must lie between 2 and {n}");
    ensure!(lost.iter().all(|&rank| rank < side * side), "--lost names a rank past the last");
    let Initial::File { path, rotation_axis } = &case.initial else {
        bail!("the case must start from a field file")
    };
    let layout = case.grid.layout(case.ranks_for(comm.size()), comm.rank());
    let mut truth = FieldFile::inspect(path)?.read(&comm, &layout, *rotation_axis)?;
    truth.make_solenoidal();

    if lost.is_empty() {
        lost.extend(0..side * side);
    }
    let (mender, witness) = (Mender::new(&case.recovery)?, Witness::of(Some(truth.clone())));
    let (mut errors, mut seconds) = (Vec::new(), 0.0);
    for rank in lost {
        let gap = Gap::new(n, Ranks(side, side), vec![rank]);
        let damaged = Damaged::of(&comm, &truth, gap.clone(), case.recovery.sketch_kmax)?;
        let began = Instant::now();
        let recovered = mender.mend(&comm, damaged, &case.flow(true, case.seed))?;
        seconds += began.elapsed().as_secs_f64();
        errors.extend(witness.score(&comm, &gap, &recovered)?.map(|scores| scores.gap_error));
    }
    if comm.is_root() {
        let count = errors.len() as f64;
        let (mean, seconds) = (errors.iter().sum::<f64>() / count, seconds / count);
        println!("{method} on {side}×{side}: gap error {mean:.3e} in {seconds:.1} s; {errors:.4?}");
    }
    Ok(())
}
