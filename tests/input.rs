//! Bad input is refused once, with its cause; untidy input gives the clean result.

mod common;

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use common::*;
use ndarray::Array4;

#[test]
fn every_shipped_case_is_valid() {
    let paths = fs::read_dir(repository("input")).unwrap().map(|entry| entry.unwrap().path());
    let cases: Vec<_> =
        paths.filter(|path| path.extension().is_some_and(|end| end == "toml")).collect();
    assert!(cases.len() >= 3);
    for case in cases.iter().filter(|_| cfg!(feature = "torch")) {
        assert!(succeed(launch(1).arg("check").arg(case)).contains("memory"));
    }
}

#[test]
fn a_bad_value_is_named() {
    let scratch = Scratch::with_case(FORCED);
    let cases = [
        ("grid.m=3", "grid.m: unknown key"),
        ("grid.n=4", "grid.n = 4 must be between"),
        ("grid.n=99999999999", "grid.n = 99999999999 must be between"),
        ("grid.n=-3", "grid.n: invalid value"),
        ("grid.n=12", "input.toml:5: forcing.kmax = 4 is past the last kept wavenumber, 3"),
        ("grid.dealias=none", "grid.dealias: unknown choice"),
        ("physics.viscosity=nan", "physics.viscosity = NaN"),
        ("time.dt=0", "time.dt = 0 must be positive"),
        ("time.end=", "missing key `end`"),
        ("output.stats_every=1e-30", "output.stats_every"),
        ("compute.ranks=[21,1]", "does not fit grid.n = 20"),
        ("faults=[{time=-1,ranks=[0]}]", "faults[0].time"),
        ("recovery.sketch_kmax=40", "recovery.sketch_kmax"),
    ];
    for (setting, expected) in cases {
        let error =
            refuse(launch(1).arg("check").arg(scratch.path("input.toml")).args(["--set", setting]));
        assert!(error.contains(expected), "{setting}: {error}");
    }
}

#[test]
fn many_ranks_refuse_once_and_leave_nothing() {
    let scratch = Scratch::with_case(FORCED);
    let mut field = Array4::zeros((3, 8, 8, 8));
    field[[1, 3, 7, 7]] = f64::NAN;
    write_field(&scratch.path("nan.h5"), &field);
    write_field(&scratch.path("slab.h5"), &Array4::zeros((3, 4, 8, 8)));
    fs::write(scratch.path("cut.h5"), &fs::read(scratch.path("nan.h5")).unwrap()[..5000]).unwrap();
    let file = "initial.kind=file";
    let cases: [(&[&str], &str); 7] = [
        (&["compute.ranks=[2,2]"], "needs 4 working ranks, but the job has 2"),
        (&["faults=[{time=1,ranks=[2]}]"], "faults[0].ranks = [2]"),
        (&["grid.n=8192"], "of memory"),
        (&[file, "initial.path=none.h5"], "No such file"),
        (&[file, "initial.path=nan.h5"], "NaN"),
        (&[file, "initial.path=slab.h5"], "must be cubes"),
        (&[file, "initial.path=cut.h5"], "cut short"),
    ];
    for (settings, expected) in cases {
        let error = scratch.refuse(2, "out", settings);
        assert!(error.contains(expected), "{settings:?}: {error}");
        assert!(!scratch.path("out").exists());
    }
    assert!(refuse(launch(2).args(["run", "--what"])).contains("--what"));
}

#[test]
fn a_syntax_error_gives_its_line() {
    let error = Scratch::with_case("[grid]\nn = 16\n[time]\nend = 0,5\n").refuse(1, "out", &[]);
    assert!(error.contains("input.toml:4:") && error.contains("end = 0,5"), "{error}");
}

#[test]
fn a_blow_up_and_a_collapsing_step_stop_the_run() {
    let scratch = Scratch::with_case(FORCED);
    let error = scratch.refuse(2, "up", &["initial.energy=1e4", "time.dt=0.05"]);
    assert!(error.contains("blew up") && error.contains("time.dt"), "{error}");
    assert_eq!(Run(scratch.path("up")).status(), "failed");
    assert!(scratch.refuse(1, "down", &["initial.energy=1e16"]).contains("collapsed"));
}

#[test]
fn a_case_saved_on_windows_gives_the_same_run() {
    let clean = Scratch::with_case(FORCED);
    let untidy = Scratch::with_case(format!(
        "\u{feff}{}",
        FORCED.replace('\n', " \r\n").replace("2.0", "2")
    ));
    untidy.run(2, "résultats & été", &[]).assert_identical(&clean.run(2, "out", &[]));
}

#[test]
fn results_of_another_run_are_never_overwritten() {
    let scratch = Scratch::with_case(FORCED);
    let run = scratch.run(1, "out", &[]);
    let before = run.results();
    for key in
        ["seed=8", "physics.omega=3", "compute.precision=f32", "database.every=0.1", "time.end=0.3"]
    {
        let error = scratch.refuse(1, "out", &[key]);
        assert!(error.contains(key.split('=').next().unwrap()), "{error}");
    }
    assert_eq!(run.status(), "complete");
    fs::remove_file(run.0.join("case.toml")).unwrap();
    assert!(scratch.refuse(1, "out", &[]).contains("not of this run"));
    assert!(run.results() == before);
}

/// The files under `folder`, but for Python's caches.
fn files_in(folder: &Path) -> Vec<PathBuf> {
    let paths = fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path());
    let paths = paths.filter(|path| !path.ends_with("__pycache__"));
    paths.flat_map(|path| if path.is_dir() { files_in(&path) } else { vec![path] }).collect()
}

#[test]
fn init_writes_every_example_and_overwrites_no_edit() {
    let scratch = Scratch::with_case("");
    let init = || {
        let mut command = launch(1);
        command.arg("init").arg(scratch.path("new"));
        command
    };
    succeed(&mut init());
    for path in ["input", "jobs", "postproc"].iter().flat_map(|name| files_in(&repository(name))) {
        let copy = scratch.path("new").join(path.strip_prefix(repository("")).unwrap());
        assert!(
            fs::read(copy).ok() == fs::read(&path).ok(),
            "{} is not in src/cli/init.rs",
            path.display()
        );
    }
    let mode = scratch.path("new/jobs/submit").metadata().unwrap().permissions().mode();
    assert_ne!(mode & 0o100, 0);
    fs::write(scratch.path("new/input/demo.toml"), "edited").unwrap();
    assert!(refuse(&mut init()).contains("demo.toml exists"));
    assert_eq!(fs::read(scratch.path("new/input/demo.toml")).unwrap(), b"edited");
}
