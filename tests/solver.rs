//! The solver's results through the binary, on many process grids.

mod common;

use common::*;
use ndarray::{Array4, Axis, s};

#[test]
fn matches_fluidsim() {
    let cases = [
        ("a", "cubic", "omega = 8, viscosity = 1e-4, viscosity_order = 2", 2),
        ("b", "spherical", "viscosity = 0.02", 1),
    ];
    for (name, dealias, physics, ranks) in cases {
        let file = |end: &str| repository(&format!("tests/data/fluidsim_{name}_{end}.h5"));
        let scratch = Scratch::with_case(format!(
            "grid = {{ n = 32, dealias = '{dealias}' }}\nphysics = {{ {physics} }}\n\
             initial = {{ kind = 'file', path = {:?} }}\ntime = {{ end = 0.5, dt = 5e-4 }}",
            file("start")
        ));
        let error =
            distance(&scratch.run(ranks, "out", &[]).last_field(), &read_field(&file("end")));
        assert!(error < 1e-10, "case {name}: {error}");
    }
}

#[test]
fn a_forced_run_is_the_same_on_any_ranks() {
    let scratch = Scratch::with_case(FORCED);
    let common = ["grid.n=22", "time.end=0.3"];
    let one = scratch.run(1, "one", &common);
    for (p1, p2) in [(2, 1), (1, 2), (3, 1), (2, 2), (2, 3), (4, 4)] {
        let grid = format!("compute.ranks=[{p1},{p2}]");
        let many = scratch.run(p1 * p2, &format!("{p1}x{p2}"), &[common[0], common[1], &grid]);
        many.assert_close(&one);
        let [a, b] = [&many, &one].map(|run| read_field(&run.0.join("database/000001.h5")));
        assert!(distance(&a, &b) < 1e-7);
    }
}

#[test]
fn messages_give_the_bits_that_shared_memory_does() {
    let scratch = Scratch::with_case(FORCED);
    // Large enough that the planes travel in several batches.
    let settings =
        ["grid.n=125", "time.end=0.002", "compute.ranks=[3,1]", "output.snapshot_every="];
    succeed(scratch.command(launch(3), "sent", &settings).env("PROUDMAN_SHARED_MEMORY", "0"));
    Run(scratch.path("sent")).assert_identical(&scratch.run(3, "shared", &settings));
}

#[test]
fn ranks_that_own_no_mode_and_no_database_point_take_part() {
    let scratch = Scratch::with_case(FORCED);
    let common = ["grid.n=9", "forcing.kmax=2.5", "database.n=4", "time.end=0.1"];
    let one = scratch.run(1, "one", &common);
    for (name, grid) in [("rows", "compute.ranks=[7,1]"), ("columns", "compute.ranks=[1,7]")] {
        scratch.run(7, name, &[&common[..], &[grid]].concat()).assert_close(&one);
    }
}

#[test]
fn single_precision_follows_double() {
    let scratch = Scratch::with_case(FORCED);
    let double = scratch.run(1, "f64", &["time.dt=0.01", "grid.n=45"]);
    let settings = ["time.dt=0.01", "grid.n=45", "compute.precision=f32", "compute.ranks=[2,2]"];
    let single = scratch.run(4, "f32", &settings);
    assert!(distance(&single.last_field(), &double.last_field()) < 1e-5);
    let file = hdf5::File::open(single.0.join("final.h5")).unwrap();
    assert_eq!(file.dataset("PS3D/vx").unwrap().dtype().unwrap().size(), 4);
}

#[test]
fn outputs_land_on_their_times_and_agree_with_each_other() {
    let scratch = Scratch::with_case(FORCED);
    let run = scratch.run(1, "out", &["database.n=16"]);
    let stats = |name| run.column("stats.csv", name);
    assert_eq!(stats("time"), (0..=12).map(|i| f64::from(i * 5) / 100.0).collect::<Vec<_>>());
    let energy = stats("energy")[12];
    assert!((run.last_field().pow2().sum() / 2.0 / 8000.0 - energy).abs() < 1e-13);
    let residual = energy - stats("energy")[0] - stats("injected")[12] + stats("lost")[12];
    assert!(residual.abs() < 1e-4 * stats("lost")[12], "{residual}");

    let last = |name| run.column("spectra.csv", name).split_off(3 * 8);
    assert_eq!(last("k"), [0.0, 1.0, 2.0, 3.0, 4.0, 5.0, 6.0, 7.0]);
    assert!((last("energy").iter().sum::<f64>() - energy).abs() < 1e-14);
    assert!(last("flux")[3] > 1e-3 && last("flux")[7].abs() < 1e-15);

    // The database at time 0.3 keeps |k| < 8, which is every mode; the grids share every fourth point.
    let coarse = read_field(&run.0.join("database/000001.h5"));
    let fine = read_field(&run.0.join("snapshots/000001.h5"));
    let shared = |field: &Array4<f64>, every: usize| {
        field.slice(s![.., ..;every, ..;every, ..;every]).to_owned()
    };
    assert!(distance(&shared(&coarse, 4), &shared(&fine, 5)) < 1e-7);
}

#[test]
fn the_budget_closes_with_the_square_of_the_step() {
    let scratch = Scratch::with_case(FORCED);
    let residuals = ["0.025", "0.00625", "0.0015625"].map(|dt| {
        let run = scratch.run(1, dt, &[&format!("time.dt={dt}"), "time.end=1"]);
        let [energy, injected, lost] =
            ["energy", "injected", "lost"].map(|name| run.column("stats.csv", name));
        // Row by row, because residuals of opposite signs would cancel by chance.
        let balance = |row: usize| energy[row] - injected[row] + lost[row];
        (1..energy.len()).map(|row| (balance(row) - balance(row - 1)).abs()).sum::<f64>()
    });
    assert!(residuals.windows(2).all(|pair| pair[1] < pair[0] / 9.0), "{residuals:?}");
    assert!(residuals[2] < 1e-6, "{residuals:?}");
}

#[test]
fn a_field_is_read_at_any_resolution_and_about_any_axis() {
    let scratch = Scratch::with_case(FORCED);
    let start = scratch.run(1, "start", &["time.end=0"]).last_field();
    let from = |ranks, out: &str, path: &str, more: &str| {
        let path = format!("initial.path={path}");
        scratch.run(ranks, out, &["initial.kind=file", &path, "time.end=0", more]).last_field()
    };
    from(3, "fine", "start/final.h5", "grid.n=35");
    assert!(distance(&from(1, "back", "fine/final.h5", "grid.n=20"), &start) < 1e-14);

    // The same flow with its rotation axis along x: (x, y, z) = (x₃, x₁, x₂).
    let turned = start.select(Axis(0), &[2, 0, 1]).permuted_axes([0, 2, 3, 1]);
    write_field(&scratch.path("turned.h5"), &turned);
    assert!(distance(&from(2, "x", "turned.h5", "initial.rotation_axis=x"), &start) < 1e-14);
}

#[test]
fn check_predicts_the_traffic_that_a_step_has() {
    let scratch = Scratch::with_case(FORCED);
    let mut bench = launch(6);
    bench.env("PROUDMAN_SHARED_MEMORY", "0");
    bench.args(["bench", "--n", "50", "--ranks", "3x2", "--seconds", "0"]);
    let measured = succeed(&mut bench);
    let sent = measured.split("rank 0 sends ").nth(1).unwrap().split(" in a step").next().unwrap();
    let mut check = launch(1);
    check.arg("check").arg(scratch.path("input.toml"));
    let predicted = succeed(check.args(["--set", "grid.n=50", "--set", "compute.ranks=[3,2]"]));
    assert!(predicted.contains(sent), "{measured}\n{predicted}");
}
