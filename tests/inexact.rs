//! Inexact recovery: its accuracy, what it may know, and its use after wipes and deaths.

mod common;

use common::*;
use proudman::comm::Comm;
use proudman::grid::{Modes, Ranks, energy_of, project};
use proudman::resilience::{Damaged, Gap, Mender, Witness};
use proudman::run::Case;
use proudman::run::casefile::Source;
use proudman::solver::initial::{Axis, taylor_green};
use proudman::store::field::FieldFile;
use serde_json::json;

const NETWORKS: &[&str] = if cfg!(feature = "torch") { &["dip", "ce1", "unet"] } else { &[] };

fn model(method: &str) -> String {
    let path = repository(&format!("input/models/{method}.safetensors"));
    format!("recovery.model={}", path.display())
}

/// Settings with which `method` is quick.
fn quick(method: &str) -> Vec<String> {
    let chosen = format!("recovery.method={method}");
    vec![chosen, "recovery.iterations=30".into(), model(method)]
}

fn refs(settings: &[String]) -> Vec<&str> {
    settings.iter().map(String::as_str).collect()
}

/// The demo's case and initial field, on one rank.
fn columnar(n: usize, settings: &[&str]) -> (Case, Modes) {
    let ours = [&format!("grid.n={n}"), "compute.ranks=", "faults="];
    let overrides: Vec<_> = ours.iter().chain(settings).map(|set| set.parse().unwrap()).collect();
    let case = Source::read(&repository("input/demo.toml"), &overrides).unwrap().case().unwrap();
    let file = FieldFile::inspect(&repository("input/fields/columnar_64.h5")).unwrap();
    let mut truth = file.read(&Comm::solo(), &case.grid.layout(Ranks(1, 1), 0), Axis::Z).unwrap();
    truth.make_solenoidal();
    (case, truth)
}

/// The recovered field and its gap error.
fn recover(case: &Case, truth: &Modes, ranks: Ranks, lost: &[usize]) -> (Modes, f64) {
    let (comm, gap) = (Comm::solo(), Gap::new(case.grid.n, ranks, lost.to_vec()));
    let damaged = Damaged::of(&comm, truth, gap.clone(), case.recovery.sketch_kmax).unwrap();
    for pencil in &damaged.pencils {
        let mut points = pencil.points().zip(&pencil.values);
        assert!(points.all(|([x1, x2, _], value)| value.is_nan() == gap.contains(x1, x2)));
    }
    let mender = Mender::new(&case.recovery).unwrap();
    let recovered = mender.mend(&comm, damaged, &case.flow(true, 1)).unwrap();
    let scores = Witness::of(Some(truth.clone())).score(&comm, &gap, &recovered).unwrap();
    (recovered, scores.map_or(f64::NAN, |scores| scores.gap_error))
}

#[test]
fn kriging_with_a_sketch_recovers_a_quarter_of_the_box() {
    let settings = ["recovery.method=kriging", "recovery.sketch_kmax=8", "recovery.iterations=100"];
    let (case, truth) = columnar(64, &settings);
    let errors = [0, 1, 2, 3].map(|rank| recover(&case, &truth, Ranks(2, 2), &[rank]).1);
    assert!(errors.iter().sum::<f64>() / 4.0 < 0.05, "{errors:?}");
    let (_, error) = recover(&case, &truth, Ranks(8, 8), &[63]);
    assert!(error < 0.005, "{error}");
}

#[test]
fn every_method_beats_zeros_is_solenoidal_and_keeps_the_sketch() {
    // Neighbours across the periodic edge, on a grid that does not divide the points.
    let (ranks, lost) = (Ranks(5, 3), [0, 12]);
    let (case, truth) = columnar(24, &["recovery.method=zero"]);
    let (_, of_zeros) = recover(&case, &truth, ranks, &lost);
    for method in ["zero", "kriging", "nudging", "gpr"].iter().chain(NETWORKS) {
        let settings = [quick(method), vec!["recovery.sketch_kmax=3".into()]].concat();
        let (recovered, error) = recover(&columnar(24, &refs(&settings)).0, &truth, ranks, &lost);
        assert!(error < of_zeros * if *method == "zero" { 0.6 } else { 0.1 }, "{method}: {error}");
        for ((k, mode), exact) in recovered.iter().zip(&truth.values) {
            let across = project(k, *mode);
            assert!(energy_of(k, &[0, 1, 2].map(|c| mode[c] - across[c])) < 1e-28, "{method}");
            assert!(mode == exact || k.iter().map(|k| k * k).sum::<i32>() > 9, "{method}");
        }
    }
}

/// Kriging gets only a spectrum, so it cannot tell which of two fields was lost.
#[test]
fn kriging_sees_nothing_of_the_gap() {
    let (case, truth) = columnar(24, &["recovery.method=kriging"]);
    let (comm, gap) = (Comm::solo(), Gap::new(24, Ranks(2, 2), vec![1]));
    let mut moved = truth.clone();
    for (k, mode) in moved.iter_mut() {
        *mode = mode.map(|value| if (k[0] + k[2]) % 2 == 0 { value } else { -value });
    }
    let [ours, mut mixed] =
        [&truth, &moved].map(|field| Damaged::of(&comm, field, gap.clone(), None).unwrap());
    mixed.pencils = ours.pencils.clone();
    let mender = Mender::new(&case.recovery).unwrap();
    let [a, b] =
        [ours, mixed].map(|damaged| mender.mend(&comm, damaged, &case.flow(true, 1)).unwrap());
    assert!(a == b && a != truth);
}

#[test]
fn kriging_takes_flows_with_few_modes_or_none() {
    let (case, truth) = columnar(16, &["recovery.method=kriging"]);
    let rest = Modes::zeros(&truth.layout);
    assert_eq!(recover(&case, &rest, Ranks(2, 2), &[0]).0, rest);
    let mut drifting = taylor_green(&truth.layout);
    drifting.values[truth.layout.line(0, 0).unwrap().index_of(0)] =
        [3.0, -2.0, 1.0].map(Into::into);
    assert!(recover(&case, &drifting, Ranks(2, 2), &[0, 1]).1 < 1e-8);
}

#[cfg(feature = "torch")]
#[test]
fn a_network_on_a_finer_grid_than_its_own_gets_small_scales() {
    let small_scales = |modes: &Modes| modes.spectrum()[22..].iter().sum::<f64>();
    let (case, truth) = columnar(96, &["recovery.method=ce1", &model("ce1")]);
    let rough = Case {
        recovery: proudman::resilience::Recovery { polish: Some(false), ..case.recovery.clone() },
        ..case.clone()
    };
    let [polished, rough] = [case, rough].map(|case| {
        let (mut recovered, error) = recover(&case, &truth, Ranks(4, 4), &[6]);
        recovered.add_scaled(-1.0, &truth);
        (error, small_scales(&recovered))
    });
    assert!(polished.0 < rough.0 && polished.1 < 0.8 * rough.1, "{polished:?}, {rough:?}");
}

fn assert_marked(run: &Run, since: f64, method: &str, ranks: &[usize]) {
    let rows = run.column("stats.csv", "time").into_iter().zip(run.column("stats.csv", "inexact"));
    assert!(rows.into_iter().all(|(time, inexact)| inexact == f64::from(time >= since)));
    for name in ["final.h5", "snapshots/000002.h5", "database/000002.h5"] {
        let past = FieldFile::inspect(&run.0.join(name)).unwrap().origin.inexact;
        assert_eq!(json!(past), json!([{ "time": since, "method": method, "ranks": ranks }]));
    }
}

#[test]
fn wiped_neighbours_are_recovered_alike_on_any_ranks() {
    let scratch = Scratch::with_case(FORCED);
    let twin = scratch.run(1, "twin", &[]).last_field();
    for method in ["nudging"].iter().chain(NETWORKS.get(1)) {
        // The same half of the box is lost on both grids.
        let runs = [(4, "0,1"), (2, "0")].map(|(ranks, lost)| {
            let wipe = format!("faults=[{{time=0.4,ranks=[{lost}]}}]");
            let settings = [quick(method), vec![wipe, "recovery.sketch_kmax=3".into()]].concat();
            scratch.run(ranks, &format!("{method}{ranks}"), &refs(&settings))
        });
        assert_marked(&runs[0], 0.4, method, &[0, 1]);
        let [four, two] = runs.each_ref().map(Run::last_field);
        let (error, difference) = (distance(&four, &twin), distance(&two, &four));
        assert!(error < 0.5 && difference < 0.2 * error, "{method}: {error}, {difference}");
    }
}

#[test]
fn the_dead_are_recovered_from_the_pencils_that_survivors_stored() {
    let scratch = Scratch::with_case(FORCED);
    let common = ["time.dt=0.025", "recovery.every=4", "compute.ranks=[2,2]"];
    for method in ["kriging"].iter().chain(NETWORKS.first()) {
        let run = |launcher, out: &str, fault: &str, more: &[&str]| {
            let (own, out) = (quick(method), format!("{method}-{out}"));
            let settings = [&refs(&own)[..], &common, &[fault], more].concat();
            succeed(&mut scratch.command(launcher, &out, &settings));
            Run(scratch.path(&out))
        };
        // The checkpoint at 0.25 stores a generation, and the next is four steps later.
        let kill = "faults=[{time=0.4,ranks=[0],kind='kill'}]";
        let wiped = run(launch(4), "wiped", "faults=[{time=0.35,ranks=[0]}]", &[]);
        let spared = run(launch_tolerant(5), "spared", kill, &["compute.spares=1"]);
        let shrunk = run(launch_tolerant(4), "shrunk", kill, &[]);
        // A dead rank's data is gone for certain, so the wipe cannot have used its own.
        spared.assert_identical(&wiped);
        assert!(distance(&shrunk.last_field(), &wiped.last_field()) < 0.02, "{method}");
        for (run, grid) in [(spared, [2, 2]), (shrunk, [3, 1])] {
            assert_marked(&run, 0.35, method, &[0]);
            let event = &run.events("recovery")[0];
            assert_eq!(json!([event["process_grid"], event["steps_lost"]]), json!([grid, 2]));
        }
    }
}

#[test]
fn an_unsuitable_model_is_refused_before_the_run_starts() {
    let scratch = Scratch::with_case(FORCED);
    let other = model("unet");
    for model in ["recovery.model=", "recovery.model=absent", "recovery.model=input.toml", &other] {
        let error = scratch.refuse(1, "out", &["recovery.method=ce1", model]);
        assert!(error.contains("recovery.model cannot serve"), "{error}");
    }
    assert!(scratch.refuse(2, "out", &["recovery.method=unet"]).contains("recovery.model"));
    assert!(!scratch.path("out").exists());
    let mut check = launch(1);
    check.arg("check").arg(scratch.path("input.toml")).args(["--set", "recovery.method=ce1"]);
    assert!(refuse(&mut check).contains("recovery.model"));
}
