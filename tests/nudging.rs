//! Nudged runs, and nudging as a gap filler.

mod common;

use std::f64::consts::TAU;
use std::fs;

use common::*;
use ndarray::{Array4, Axis, s};

const TWIN: &str = r#"
seed = 3
grid = { n = 16 }
physics = { omega = 0.5, viscosity = 0.06, friction = 0.1, friction_kmax = 2.0 }
forcing = { injection = 2.0, kmin = 1.0, kmax = 2.0 }
nudging = { gamma = 1e4, kmax = 4.8, twin = { kind = "random", energy = 2.0 } }
time = { end = 0.6 }
output = { stats_every = 0.1, spectra_every = 0.3, checkpoint_every = 0.2 }
"#;

const PLANE: &str = r#"
grid = { n = 20 }
physics = { omega = 2.0, viscosity = 0.02 }
nudging = { gamma = 100.0, plane = "plane.h5", mask = "squares:4", average_from = 0.15 }
time = { end = 0.6 }
output = { stats_every = 0.1, checkpoint_every = 0.2 }
"#;

const PROBES: &str = "nudging={gamma=20,twin.kind='random',probes=60,probe_radius=0.5,noise=0.01,\
                      components=[1,2],average_from=0.1,blind=true}";
const STREAMED: &str = "nudging={gamma=20,snapshots='truth/snapshots',mask='squares:3',noise=0.01}";

/// A steady horizontal flow, with v₃ constant along its streamlines, on 16² pixels.
fn cells() -> Array4<f64> {
    Array4::from_shape_fn((1, 16, 16, 3), |(_, x2, x1, component)| {
        let [(s1, c1), (s2, c2)] =
            [(x1, 0.3), (x2, 1.0)].map(|(x, shift)| (x as f64 * TAU / 16.0 + shift).sin_cos());
        [s1 * c2, -c1 * s2, 0.5 * s1 * s2][component]
    })
}

fn write_planes(scratch: &Scratch, name: &str, planes: &Array4<f64>) {
    let file =
        hdf5::File::with_options().with_fapl(|p| p.file_locking(false)).create(scratch.path(name));
    file.unwrap().new_dataset_builder().with_data(planes).create("planes").unwrap();
}

/// `case`, beside a plane and the snapshots of a run.
fn with_references(case: &str) -> Scratch {
    let scratch = Scratch::with_case(case);
    write_planes(&scratch, "plane.h5", &cells());
    scratch.run(1, "truth", &["nudging=", "initial.kind=random", "output.snapshot_every=0.075"]);
    scratch
}

fn last(run: &Run, table: &str, column: &str) -> f64 {
    *run.column(table, column).last().unwrap()
}

#[test]
fn enough_modes_synchronise_a_twin_and_too_few_do_not() {
    let scratch = Scratch::with_case(TWIN);
    let long = ["time.end=16", "output={stats_every=1,spectra_every=16}"];
    let run = scratch.run(1, "enough", &long);
    let errors = run.column("nudging.csv", "error");
    assert!(errors[0] == 1.0 && errors[16] < 1e-10, "{errors:?}");
    assert!(errors.windows(2).all(|pair| pair[1] < 0.5 * pair[0]), "{errors:?}");
    assert!((last(&run, "nudging.csv", "exponent") - errors[16].ln() / 16.0).abs() < 1e-12);

    let run = scratch.run(1, "few", &[long[0], long[1], "nudging.kmax=1"]);
    let error = last(&run, "nudging.csv", "error");
    assert!(error > 0.05, "{error}");
    assert!(
        (distance(&run.last_field(), &read_field(&run.0.join("twin.h5"))) - error).abs() < 1e-12
    );
    let shells = run.column("nudging_spectra.csv", "error_energy");
    let sum: f64 = shells[shells.len() / 2..].iter().sum();
    assert!((sum / last(&run, "nudging.csv", "error_energy") - 1.0).abs() < 1e-12);
}

#[test]
fn points_synchronise_a_twin_at_any_gamma_down_to_the_noise() {
    let scratch = Scratch::with_case(TWIN);
    let error = |out: &str, settings: &[&str]| {
        let run = scratch.run(
            1,
            out,
            &[&["time.end=8", "nudging.kmax=", "output={}"], settings].concat(),
        );
        let [energy, injected, lost, nudged] =
            ["energy", "injected", "lost", "nudged"].map(|name| last(&run, "stats.csv", name));
        assert!((energy - (injected - lost + nudged)).abs() < 1e-2 * energy, "{out}");
        last(&run, "nudging.csv", "error")
    };
    let mask = "nudging.mask=squares:2";
    let errors = [
        error("stiff", &[mask, "nudging.gamma=1e300"]),
        error("probes", &["nudging.probes=1500", "nudging.components=[1,2]"]),
        error("noisy", &[mask, "nudging.noise=0.05"]),
        error("blind", &[mask, "nudging.blind=true"]),
        error("free", &[mask, "nudging.gamma=0"]),
    ];
    assert!(errors[0] < 1e-10 && errors[1] < 0.02 && errors[4] > 0.3, "{errors:?}");
    assert!(errors[2..4].iter().all(|error| (1e-3..0.15).contains(error)), "{errors:?}");
}

#[test]
fn a_linear_flow_relaxes_as_the_equation_says() {
    // The shear flow v₂ = t sin x₁ in files without times, whose names do not sort as text.
    let case = "grid.n = 8\ntime = { end = 1.0, dt = 0.001 }\n[nudging]\ngamma = 3.0\nkmax = 1.0\n\
                snapshots = 'series'\nsnapshots_every = 0.5\nsnapshots_start = 0.25\naverage_from = 0.5";
    let scratch = Scratch::with_case(case);
    let shear = |n: usize, size: f64| {
        let wave = |x1: usize| size * (x1 as f64 * TAU / n as f64).sin();
        Array4::from_shape_fn((3, n, n, n), |(c, _, _, x1)| if c == 1 { wave(x1) } else { 0.0 })
    };
    fs::create_dir(scratch.path("series")).unwrap();
    for index in 0..4 {
        write_field(
            &scratch.path(&format!("series/v{}.h5", index + 8)),
            &shear(12, 0.5 * index as f64),
        );
    }
    // da/dt = −3 (a − t − 1/4) and a(0) = 0 give a = t − 1/12 + exp(−3t)/12.
    let run = scratch.run(1, "out", &[]);
    let error = distance(&run.last_field(), &shear(8, (11.0 + (-3f64).exp()) / 12.0));
    assert!(error < 1e-3, "{error}");
    let mean = shear(8, 0.75 - 1.0 / 12.0 + ((-1.5f64).exp() - (-3f64).exp()) / 18.0);
    let mean = mean.slice(s![.., ..1, .., ..]).permuted_axes([1, 2, 3, 0]).to_owned();
    let error = distance(&read_planes(&run.0.join("average.h5")), &mean);
    assert!(error < 2e-3, "{error}");
    assert!((last(&run, "nudging.csv", "truth_energy") - 1.25 * 1.25 / 4.0).abs() < 1e-12);
}

#[test]
fn a_plane_is_filled_without_a_look_at_its_gap_by_a_flow_that_is_not_flat() {
    const LONG: [&str; 3] = ["time.end=7", "nudging.average_from=6", "output={stats_every=1}"];
    let scratch = Scratch::with_case(PLANE);
    let (mut spoilt, mut holed) = (cells(), cells());
    for (x2, x1) in [(2, 2), (2, 10), (10, 2), (10, 10)] {
        spoilt.slice_mut(s![.., x2..x2 + 4, x1..x1 + 4, ..]).mapv_inplace(|v| 7.0 - 90.0 * v);
        holed.slice_mut(s![.., x2..x2 + 4, x1..x1 + 4, ..]).fill(f64::NAN);
    }
    for (name, planes) in [("plane.h5", cells()), ("spoilt.h5", spoilt), ("holed.h5", holed)] {
        write_planes(&scratch, name, &planes);
    }
    let run = scratch.run(1, "out", &LONG);
    let average = read_planes(&run.0.join("average.h5"));
    assert!(distance(&average, &cells()) < 0.05, "{}", distance(&average, &cells()));
    assert!(last(&run, "nudging_gap.csv", "gap_error") < 0.01);
    let others: [&[&str]; 2] =
        [&["nudging.plane=spoilt.h5"], &["nudging.plane=holed.h5", "nudging.mask=nan"]];
    for (out, settings) in ["spoilt", "holed"].into_iter().zip(others) {
        assert_eq!(
            read_planes(&scratch.run(1, out, &[settings, &LONG].concat()).0.join("average.h5")),
            average
        );
    }
    assert!(!scratch.path("holed/nudging_gap.csv").exists());

    let varying =
        |run: Run| last(&run, "stats.csv", "energy") - last(&run, "stats.csv", "energy_2d");
    assert!(varying(scratch.run(1, "short", &[])) > 1e-6);
    assert!(varying(scratch.run(1, "flat", &["nudging.perturbation=0"])).abs() < 1e-15);
}

#[test]
fn results_agree_on_1_4_and_16_ranks() {
    for (case, settings) in [(PLANE, &[][..]), (TWIN, &[]), (TWIN, &[PROBES]), (TWIN, &[STREAMED])]
    {
        let (scratch, settings) = (with_references(case), [settings, &["time.end=0.2"]].concat());
        let one = scratch.run(1, "one", &settings);
        // Sixteen ranks are slow to start, and a plane has the most that hold none of the reference.
        for side in [2, 4].into_iter().filter(|&side| side == 2 || case == PLANE) {
            let ranks = format!("compute.ranks=[{side},{side}]");
            let many =
                scratch.run(side * side, &side.to_string(), &[&settings[..], &[&ranks]].concat());
            many.assert_close(&one);
            if one.0.join("average.h5").exists() {
                let [a, b] = [&many, &one].map(|run| read_planes(&run.0.join("average.h5")));
                assert!(distance(&a, &b) < 1e-7);
            }
        }
    }
}

#[test]
fn resuming_and_recovering_change_no_bit() {
    for (case, settings) in [(PLANE, &[][..]), (TWIN, &[PROBES]), (TWIN, &[STREAMED])] {
        let scratch = with_references(case);
        let with = |more: &[&'static str]| {
            [settings, &["compute.ranks=[1,2]", "output.spectra_every=0.3"], more].concat()
        };
        let whole = scratch.run(2, "whole", &with(&[]));
        scratch.run(2, "parts", &with(&["time.end=0.3"]));
        scratch.run(2, "parts", &with(&[])).assert_identical(&whole);
        let struck = scratch.run(
            2,
            "struck",
            &with(&["faults=[{time=0.35,ranks=[0]}]", "recovery.every=3"]),
        );
        assert_eq!(struck.events("recovery")[0]["method"], "partner");
        struck.assert_identical(&whole);
    }
}

#[test]
fn a_bad_section_or_reference_is_refused_before_the_run() {
    let scratch = with_references(TWIN);
    write_planes(&scratch, "oblong.h5", &Array4::zeros((1, 8, 16, 3)));
    write_planes(&scratch, "nan.h5", &Array4::from_elem((1, 16, 16, 3), f64::NAN));
    for (folder, second) in
        [("mixed", (3, 6, 6, 6)), ("slab", (3, 4, 8, 8)), ("timeless", (3, 8, 8, 8))]
    {
        fs::create_dir(scratch.path(folder)).unwrap();
        write_field(&scratch.path(&format!("{folder}/0.h5")), &Array4::zeros((3, 8, 8, 8)));
        write_field(&scratch.path(&format!("{folder}/1.h5")), &Array4::zeros(second));
    }
    let (plane, every) =
        ("nudging={gamma=1,plane='plane.h5',mask='squares:4'}", "nudging.snapshots_every=1");
    let cases: [(&[&str], &str); 19] = [
        (&["nudging.gamma=-1"], "nudging.gamma = -1"),
        (&["nudging.twin="], "needs one of `plane`, `snapshots` and `twin`"),
        (&["nudging.probes=5"], "nudging.probes and nudging.kmax both say"),
        (&["nudging.probe_radius=1"], "needs nudging.probes"),
        (&["nudging.components=[0,1]"], "nudging.components = [0, 1]"),
        (&["nudging.twin.peak=40"], "nudging.twin.peak = 40"),
        (
            &["nudging.twin.kind=file", "nudging.twin.path=none.h5"],
            "nudging.twin.path is of no use",
        ),
        (&[STREAMED, "time.end=0.7"], "covers the times 0 to 0.6, but the run needs 0 to 0.7"),
        (&[STREAMED, "nudging.snapshots_start=-0.1"], "the run needs -0.1 to 0.5"),
        (&[STREAMED, "nudging.snapshots=mixed"], "has 6³ points"),
        (&[STREAMED, "nudging.snapshots=slab"], "must be cubes"),
        (&[STREAMED, "nudging.snapshots=timeless"], "nudging.snapshots_every"),
        (&["nudging.twin=", "nudging.snapshots=timeless", every], "has 8 points a side"),
        (&[STREAMED, "nudging.mask=circles"], "a mask is one of"),
        (&[STREAMED, "nudging.mask=squares:10"], "does not suit 16×16"),
        (&[plane, "nudging.plane=oblong.h5"], "16×8 with 3"),
        (&[plane, "nudging.plane=nan.h5"], "NaN outside the gap"),
        (&[plane, "nudging.plane_index=1"], "no plane 1"),
        (&[plane, "nudging.plane=none.h5"], "No such file"),
    ];
    for (index, (settings, expected)) in cases.into_iter().enumerate() {
        let error = scratch.refuse(if index % 7 == 0 { 2 } else { 1 }, "out", settings);
        assert!(error.contains(expected), "{settings:?}: {error}");
        assert!(!scratch.path("out").exists());
    }
    assert!(scratch.refuse(1, "truth", &["initial.kind=random"]).contains("nudging is"));
}

#[test]
fn inpaint_gives_the_average_of_the_shipped_case() {
    let scratch = Scratch::with_case(fs::read(repository("input/nudging.toml")).unwrap());
    write_planes(&scratch, "plane.h5", &cells());
    let shared = [
        "time.end=7",
        "nudging.average_from=6",
        "physics.omega=2",
        "physics.viscosity=0.02",
        "physics.viscosity_order=1",
        "physics.friction=0",
    ];
    let inpaint = |settings: &[&str]| {
        let mut command = launch(1);
        command
            .current_dir(scratch.path(""))
            .args(["inpaint", "--method", "nudging", "--data", "plane.h5"]);
        command.args(["--mask", "squares:4", "--resolution", "24", "--out", "filled.h5"]);
        command.args(settings.iter().flat_map(|setting| ["--set", setting]));
        command
    };
    assert!(succeed(&mut inpaint(&shared)).contains("gap error"));
    let filled = read_planes(&scratch.path("filled.h5"));
    assert!(distance(&filled, &cells()) < 0.05);
    let own = [
        "grid.n=24",
        "nudging.plane=plane.h5",
        "nudging.mask=squares:4",
        "compute.precision=f32",
        "output={stats_every=7,spectra_every=7}",
    ];
    let run = scratch.run(1, "run", &[&shared[..], &own].concat());
    let gap = |planes: Array4<f64>| planes.select(Axis(1), &[2, 5, 10]).select(Axis(2), &[3, 13]);
    assert!(distance(&gap(filled), &gap(read_planes(&run.0.join("average.h5")))) < 1e-4);

    assert!(refuse(&mut inpaint(&["forcing.injection=1"])).contains("--set forcing.injection"));
    assert!(refuse(&mut inpaint(&["time.end=2"])).contains("nudging.average_from"));
}

#[test]
fn bench_times_nudged_steps_beside_plain_ones() {
    for kind in ["modes", "mask"] {
        let arguments = ["bench", "--n", "16", "--seconds", "0", "--json", "--nudging", kind];
        let timing: serde_json::Value =
            serde_json::from_str(&succeed(launch(1).args(arguments))).unwrap();
        assert!(timing["plain_seconds_per_stage"].as_f64() > Some(0.0), "{timing}");
    }
}
