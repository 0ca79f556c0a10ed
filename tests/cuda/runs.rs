//! Whole runs through the command line, on the shim.

use std::process::Command;

use crate::common::*;
use crate::harness::{Libraries, using};

const CUDA: [&str; 3] = ["compute.device=cuda", "grid.n=16", "time.end=0.4"];

fn run(scratch: &Scratch, launcher: Command, out: &str, settings: &[&str]) -> Run {
    let launcher = using(Libraries::Shim, launcher);
    succeed(&mut scratch.command(launcher, out, &[&CUDA, settings].concat()));
    Run(scratch.path(out))
}

#[test]
fn auto_takes_the_gpu_and_writes_what_the_cpu_does() {
    let scratch = Scratch::with_case(FORCED);
    let cpu = scratch.run(1, "cpu", &CUDA[1..]);
    let gpu = run(&scratch, launch(1), "gpu", &["compute.device=auto"]);
    let case = std::fs::read_to_string(gpu.0.join("case.toml")).unwrap();
    assert!(case.contains("device = \"cuda\""), "{case}");
    gpu.assert_close(&cpu);
    for (table, name, tolerance) in [
        ("stats.csv", "cfl", 1e-11),
        ("stats.csv", "injected", 1e-11),
        ("spectra.csv", "flux", 1e-11),
        ("spectra_2d.csv", "energy", 1e-6),
        ("pdfs.csv", "value", 1e-6),
        ("pdfs.csv", "density", 1e-6),
    ] {
        let [ours, theirs] = [&gpu, &cpu].map(|run| run.column(table, name));
        assert_eq!(ours.len(), theirs.len());
        assert!(ours.iter().zip(theirs).all(|(a, b)| (a - b).abs() < tolerance), "{table}: {name}");
    }
}

#[test]
fn wipes_and_deaths_leave_no_trace() {
    let scratch = Scratch::with_case(FORCED);
    let common = ["compute.ranks=[2,2]", "compute.precision=f32", "recovery.every=4"];
    let twin = run(&scratch, launch(4), "twin", &common);
    let faults = "faults=[{time=0.12,ranks=[1],kind='wipe'},{time=0.31,ranks=[0],kind='kill'}]";
    let settings = [&common[..], &[faults, "compute.spares=1"]].concat();
    let struck = run(&scratch, launch_tolerant(5), "struck", &settings);
    assert_eq!(struck.events("recovery").len(), 2);
    struck.assert_identical(&twin);
}

#[test]
fn a_grid_too_large_for_the_gpu_is_refused_with_the_size_that_check_gives() {
    let scratch = Scratch::with_case(FORCED);
    let settings = ["compute.device=cuda", "grid.n=384"];
    let mut check = launch(1);
    check.arg("check").arg(scratch.path("input.toml"));
    let plan = succeed(check.args(settings.iter().flat_map(|setting| ["--set", setting])));
    let need = plan.lines().find_map(|line| line.strip_prefix("GPU memory")).expect(&plan);
    let need = need.trim().strip_suffix(" a rank").unwrap();
    let error = refuse(&mut scratch.command(using(Libraries::Shim, launch(1)), "out", &settings));
    assert!(error.contains(&format!("{need} needed, 1.00 GiB free")), "{error}");
    assert!(!scratch.path("out").exists());
}

#[test]
fn nudged_runs_agree_with_the_cpu() {
    let scratch = Scratch::with_case(FORCED);
    let plane = repository("input/fields/columnar_64.h5");
    let sections = [
        "nudging={gamma=50,kmax=3,twin.kind='random',average_from=0.02}".into(),
        "nudging={gamma=50,probes=500,snapshots='cpu0/snapshots',components=[1,3]}".into(),
        format!("nudging={{gamma=5,mask='squares:16',plane={plane:?}}}"),
    ];
    for (index, section) in sections.iter().enumerate() {
        let settings = [section, "grid.n=16", "time.end=0.1", "output.snapshot_every=0.05"];
        let cpu = scratch.run(1, &format!("cpu{index}"), &settings);
        run(&scratch, launch(1), &format!("gpu{index}"), &settings).assert_close(&cpu);
    }
}
