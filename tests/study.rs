//! `proudman study`, through the binary.

mod common;

use std::collections::HashMap;
use std::fs;
use std::process::{Command, Stdio};
use std::time::Duration;

use common::*;

const STUDY: &str = r#"
case = "input.toml"
set = ["time.dt=0.025", "output.checkpoint_every="]
grids = [[2, 1]]
seeds = [1, 2]
compare_every = 0.1
overhead = false
methods = [{ method = "partner", every = 5 }, "zero"]
faults = { model = "listed", list = [{ time = 0.2 }] }
"#;

fn scratch() -> Scratch {
    let scratch = Scratch::with_case(FORCED);
    fs::write(scratch.path("study.toml"), STUDY).unwrap();
    scratch
}

fn study(scratch: &Scratch, settings: &[&str]) -> Command {
    let mut command = launch(1);
    command.current_dir(scratch.path("")).args(["study", "study.toml"]);
    command.args(settings.iter().flat_map(|setting| ["--set", setting]));
    command
}

/// A column of the rows of a table that have this method and quantity.
fn cells(scratch: &Scratch, table: &str, [method, quantity, column]: [&str; 3]) -> Vec<f64> {
    let reader = csv::Reader::from_path(scratch.path("runs/study").join(table)).unwrap();
    let rows = reader.into_deserialize::<HashMap<String, String>>().map(Result::unwrap);
    let ours = rows.filter(|row| row["method"] == method && row["quantity"] == quantity);
    ours.map(|row| row[column].parse().unwrap()).collect()
}

fn values(scratch: &Scratch, method: &str, quantity: &str) -> Vec<f64> {
    cells(scratch, "results.csv", [method, quantity, "value"])
}

#[test]
fn shares_make_one_study_which_resumes_and_refuses_another() {
    let scratch = scratch();
    assert!(succeed(study(&scratch, &[]).args(["--share", "1/2"])).contains("2 of 4 trials"));
    let rest = succeed(&mut study(&scratch, &["keep_fields=true"]));
    assert!(rest.contains("seed 1") && !rest.contains("seed 2") && rest.contains("4 of 4"));

    assert_eq!(values(&scratch, "partner", "field_error"), [0.0; 14]);
    assert_eq!(values(&scratch, "partner", "steps_lost"), [3.0; 2]);
    let run = |name: &str| Run(scratch.path("runs/study/2x1").join(name));
    let errors = values(&scratch, "zero", "field_error");
    let at_end = distance(&run("seed-1/zero").last_field(), &run("seed-1/twin").last_field());
    assert!(errors[..2] == [0.0; 2] && (errors[6] / at_end.powi(2) - 1.0).abs() < 1e-9);
    assert!((errors[2] / values(&scratch, "zero", "error")[0] - 1.0).abs() < 1e-9);
    assert!(!run("seed-2/zero").0.join("final.h5").exists());
    let victim = |name| run(name).events("failure")[0]["ranks"][0].clone();
    assert_eq!(["seed-1/zero", "seed-2/zero"].map(victim), [1, 0]);

    let gaps = values(&scratch, "zero", "gap_error");
    let high = cells(&scratch, "summary.csv", ["zero", "gap_error", "high"])[0];
    assert!((high - (gaps[0] + gaps[1] + 12.7062 * (gaps[0] - gaps[1]).abs()) / 2.0).abs() < 1e-4);
    let [cost, young] =
        ["checkpoint_seconds", "young_seconds"].map(|q| values(&scratch, "twin", q));
    assert!((young[0].powi(2) / (2.0 * cost[0] * 86_400.0) - 1.0).abs() < 1e-12);

    let results = || fs::read(scratch.path("runs/study/results.csv")).unwrap();
    let before = results();
    assert!(!succeed(&mut study(&scratch, &[])).contains("seed"));
    assert!(refuse(&mut study(&scratch, &["faults.list.0.time=0.3"])).contains("other settings"));
    assert_eq!(results(), before);
}

#[test]
fn a_spreadsheets_trace_kills_a_node_and_the_costs_are_measured() {
    let scratch = scratch();
    let trace =
        "\u{feff}\"Time\";\"Cause\";\"Node\"\r\n103,5;\"fan; hot\";7\r\n900;disk;0\r\n;;\r\n";
    fs::write(scratch.path("trace.csv"), trace).unwrap();
    let settings = [
        "faults={model='trace',path='trace.csv',start=100,scale=0.1,ranks_per_node=2,kind='kill'}",
        "grids=[[2,2]]",
        "seeds=[1]",
        "methods=['partner']",
        "overhead=true",
    ];
    succeed(&mut study(&scratch, &settings));
    let failure = &Run(scratch.path("runs/study/2x2/seed-1/partner")).events("failure")[0];
    assert!(failure["time"] == 0.35 && failure["ranks"] == serde_json::json!([2, 3]));
    assert!(values(&scratch, "partner", "field_error").iter().all(|&error| error < 1e-24));
    assert_eq!(values(&scratch, "partner", "fell_back"), [0.0]);
    for cost in ["detect_seconds", "repair_seconds", "overhead", "peak_bytes", "daly_seconds"] {
        assert!(values(&scratch, "partner", cost)[0] > 0.0, "{cost}");
    }
}

#[test]
fn without_ulfm_a_kill_restarts_the_trial() {
    let scratch = scratch();
    let settings = ["faults.kind=kill", "seeds=[1]", "methods=['checkpoint']"];
    succeed(study(&scratch, &settings).arg("--no-ulfm"));
    assert_eq!(values(&scratch, "checkpoint", "restarts"), [1.0]);
    assert_eq!(values(&scratch, "checkpoint", "field_error"), [0.0; 7]);
}

#[test]
fn a_signal_stops_it_at_a_checkpoint() {
    let scratch = scratch();
    let long = ["set=['time.dt=0.025','time.end=1e4']", "compare_every=1e3"];
    let job = study(&scratch, &long).stdout(Stdio::piped()).spawn().unwrap();
    let twin = Run(scratch.path("runs/study/2x1/seed-1/twin"));
    for _ in (0..6000).take_while(|_| twin.status() != "running") {
        std::thread::sleep(Duration::from_millis(20));
    }
    common::signal(job.id() as i32, libc::SIGTERM);
    assert_eq!(job.wait_with_output().unwrap().status.code(), Some(75));
    assert_eq!(twin.status(), "stopped");
}

#[test]
fn mistakes_are_named_before_anything_runs() {
    let scratch = scratch();
    let mistakes = [
        ("set=", "study.toml:2: case has an adaptive step"),
        ("set=['grid.n=4']", "grid.n = 4"),
        ("case=absent.toml", "absent.toml"),
        ("grids=[[1,1]]", "two ranks or more"),
        ("seeds=[1,1]", "seeds lists the same one twice"),
        ("methods=['zero','zero']", "tell them apart"),
        ("methods=['krigging']", "unknown choice `krigging`"),
        ("methods=[{method='zero',sketch=8}]", "unknown key `sketch`"),
        ("methods=[{method='zero',name='=A1'}]", "methods[0].name"),
        ("methods=['ce1']", "methods[0].model"),
        ("faults={model='weibull',mtbf=1}", "faults.shape is missing"),
        ("faults={model='exponential',mtbf=1e-9}", "more than 10000 faults"),
        ("faults={model='trace',path='input.toml'}", "must name the columns"),
        ("faults.list=[{time=0.7}]", "after the case's time.end"),
        ("faults.list=[{time=0.1,victims=[2]}]", "past the last"),
    ];
    for (setting, cause) in mistakes {
        let error = refuse(&mut study(&scratch, &[setting]));
        assert!(error.contains(cause), "{setting}: {error}");
    }
    assert!(!scratch.path("runs").exists());
    fs::write(scratch.path("report.md"), "mine").unwrap();
    assert!(refuse(study(&scratch, &[]).args(["--out", "."])).contains("tables of no study"));
    assert!(refuse(study(&scratch, &[]).args(["--", "./absent"])).contains("cannot start"));
    assert!(refuse(study(&scratch, &[]).args(["--", "false"])).contains("did not finish"));
}

#[cfg(feature = "torch")]
#[test]
fn the_shipped_studies_are_valid() {
    for name in ["rotating", "isotropic"] {
        let (scratch, file) = (scratch(), repository(&format!("input/studies/{name}.toml")));
        let printed =
            succeed(launch(1).current_dir(scratch.path("")).arg("study").arg(file).arg("--check"));
        assert!(printed.contains("trials in") && !scratch.path("runs").exists());
    }
}
