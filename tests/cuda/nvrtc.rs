//! The kernels through NVIDIA's own compiler, which needs no GPU.

use proudman::backend::Precision::{self, F32, F64};
use proudman::backend::cuda::compile::compile;
use proudman::backend::cuda::shape::{HOPPER_SHARED, Shape};
use proudman::grid::{Dealias, Grid, Ranks};

use crate::harness::Libraries::Nvrtc;
use crate::harness::relaunch;

/// Those that every stage runs.
const HOT: [&str; 4] = ["advance", "to_band", "multiply_pairs", "from_band"];

fn check(n: usize, precision: Precision, ranks: Ranks) {
    let layout = Grid { n, dealias: Dealias::Spherical }.layout(ranks, 0);
    let shape = Shape::new(&layout, precision, HOPPER_SHARED);
    assert_eq!(shape.fused, n.is_power_of_two());
    let (cubin, log) = compile(&shape.source(), 90).unwrap();
    assert!(cubin.starts_with(b"\x7fELF") && !log.contains("warning"), "{log}");
    for kernel in HOT {
        let (_, report) =
            log.split_once(&format!("Function properties for {kernel}\n")).expect(&log);
        let number_before = |words| {
            let (before, _) = report.split_once(words).expect(&log);
            before.split_whitespace().last().unwrap().parse::<usize>().unwrap()
        };
        let (registers, spilled) =
            (number_before("registers"), number_before("bytes spill stores"));
        println!(
            "n = {n} in {precision:?}: {kernel} has {registers} registers, spills {spilled} bytes"
        );
        assert!(
            number_before("bytes stack frame") <= 64,
            "{kernel} of {shape:?} uses local memory"
        );
    }
}

#[test]
fn single_precision_compiles_into_registers() {
    relaunch(Nvrtc, 1, |_| {
        check(256, F32, Ranks(1, 1));
        check(90, F32, Ranks(2, 2));
    });
}

#[test]
fn double_precision_compiles_into_registers() {
    relaunch(Nvrtc, 1, |_| {
        check(512, F64, Ranks(2, 2));
        check(90, F64, Ranks(1, 1));
    });
}

#[test]
#[ignore = "takes two minutes"]
fn every_fused_size_compiles_into_registers() {
    relaunch(Nvrtc, 1, |_| {
        for n in [16, 32, 64, 128, 256, 512, 1024] {
            check(n, F32, Ranks(1, 1));
            check(n, F64, Ranks(1, 1));
        }
    });
}
