//! Exact recovery from wiped and from dead ranks.

mod common;

use std::fs;
use std::process::Stdio;
use std::time::Duration;

use common::*;
use rand::{Rng, SeedableRng};

const EVERY: &str = "recovery.every=4";

fn methods(run: &Run) -> Vec<String> {
    let events = run.events("recovery");
    events.iter().map(|event| event["method"].as_str().unwrap().into()).collect()
}

fn faults(kind: &str, list: &[(f64, &str)]) -> String {
    let tables =
        list.iter().map(|(time, ranks)| format!("{{time={time},ranks=[{ranks}],kind='{kind}'}}"));
    format!("faults=[{}]", tables.collect::<Vec<_>>().join(","))
}

#[test]
fn wipes_leave_no_trace() {
    let scratch = Scratch::with_case(FORCED);
    let twin = scratch.run(4, "twin", &[]);
    // At the start; rank 0; neighbours; a rank with its partner; at the very end.
    let wipes =
        faults("wipe", &[(0.0, "1"), (0.12, "0"), (0.31, "2,3"), (0.44, "1,3"), (0.6, "2")]);
    let run = scratch.run(4, "wiped", &[&wipes, EVERY]);
    run.assert_identical(&twin);
    assert_eq!(methods(&run), ["partner", "partner", "partner", "checkpoint", "partner"]);
    assert_eq!(run.events("failure").len(), 5);

    let run =
        scratch.run(4, "disk", &[&faults("wipe", &[(0.4, "1")]), "recovery.method=checkpoint"]);
    run.assert_identical(&twin);
    assert_eq!(run.events("recovery")[0]["time"], 0.25);
}

#[test]
fn spares_replace_the_dead_bit_for_bit() {
    let scratch = Scratch::with_case(FORCED);
    let twin = scratch.run(4, "twin", &[]);
    // Rank 0; a whole node; a rank with its partner.
    let kills = faults("kill", &[(0.12, "0"), (0.31, "2,3"), (0.44, "1,3")]);
    let settings = [&kills, EVERY, "compute.spares=5", "recovery.ranks_per_node=2"];
    succeed(&mut scratch.command(launch_tolerant(9), "killed", &settings));
    let run = Run(scratch.path("killed"));
    run.assert_identical(&twin);
    assert_eq!(methods(&run)[..2], ["partner", "partner"]);
    assert_eq!(methods(&run).last().unwrap(), "checkpoint");
}

#[test]
fn without_spares_the_run_goes_on_over_fewer_ranks() {
    let scratch = Scratch::with_case(FORCED);
    let kills = faults("kill", &[(0.12, "1"), (0.31, "0"), (0.44, "1")]);
    succeed(&mut scratch.command(
        launch_tolerant(4),
        "killed",
        &[&kills, EVERY, "compute.ranks=[2,2]"],
    ));
    let run = Run(scratch.path("killed"));
    run.assert_close(&scratch.run(1, "twin", &[]));
    assert_eq!(methods(&run), ["partner"; 3]);
    assert_eq!(run.events("recovery")[2]["process_grid"], serde_json::json!([1, 1]));
}

#[test]
fn without_ulfm_a_second_launch_goes_past_the_kill() {
    let scratch = Scratch::with_case(FORCED);
    let kill = faults("kill", &[(0.4, "1")]);
    assert!(!scratch.command(launch(2), "killed", &[&kill]).output().unwrap().status.success());
    scratch.run(2, "killed", &[&kill]).assert_identical(&scratch.run(2, "twin", &[]));
}

#[test]
fn an_error_under_ulfm_still_fails_the_job() {
    let scratch = Scratch::with_case(FORCED);
    let settings = ["initial.energy=1e4", "time.dt=0.05", "compute.spares=1"];
    assert!(refuse(&mut scratch.command(launch_tolerant(3), "out", &settings)).contains("blew up"));
}

/// Kills `victims` random ranks of four workers and two spares, at a random moment and soon after
/// each other. Returns whether the job finished the run.
fn kill_from_outside(scratch: &Scratch, victims: usize, random: &mut impl Rng) -> bool {
    let settings = [&BUSY[..], &["compute.spares=2"]].concat();
    let mut command = scratch.command(launch_tolerant(6), "killed", &settings);
    let mut job = command.stdout(Stdio::null()).spawn().unwrap();
    let (run, rows) = (Run(scratch.path("killed")), random.random_range(0..10));
    let written =
        || fs::read_to_string(run.0.join("stats.csv")).map_or(0, |text| text.lines().count());
    while (run.status().is_empty() || written() < rows) && job.try_wait().unwrap().is_none() {
        std::thread::sleep(Duration::from_millis(1));
    }
    let mut ranks = children(job.id());
    for _ in 0..victims.min(ranks.len()) {
        std::thread::sleep(Duration::from_micros(random.random_range(0..40_000)));
        let victim = ranks.swap_remove(random.random_range(0..ranks.len()));
        common::signal(victim, libc::SIGKILL);
    }
    job.wait().unwrap().success() && run.status() == "complete"
}

/// So many copies and files that a kill often falls into one.
const BUSY: [&str; 4] =
    ["time.end=0.6", "recovery.every=2", "output.snapshot_every=0.1", "compute.ranks=[2,2]"];

#[test]
fn a_kill_from_outside_at_a_random_moment_changes_nothing() {
    let scratch = Scratch::with_case(FORCED);
    let (twin, run) = (scratch.run(4, "twin", &BUSY), Run(scratch.path("killed")));
    let (mut random, mut recoveries) = (rand_chacha::ChaCha8Rng::seed_from_u64(1), 0);
    for trial in 0..trials(6) {
        assert!(kill_from_outside(&scratch, 1, &mut random), "trial {trial}");
        run.assert_identical(&twin);
        recoveries += run.events("recovery").len();
        fs::remove_dir_all(&run.0).unwrap();
    }
    println!("{} trials, {recoveries} recoveries", trials(6));
    assert!(recoveries > 0);
}

#[test]
fn a_second_death_during_the_recovery_changes_nothing() {
    let scratch = Scratch::with_case(FORCED);
    let (twin, run) = (scratch.run(4, "twin", &BUSY), Run(scratch.path("killed")));
    let (mut random, mut relaunches) = (rand_chacha::ChaCha8Rng::seed_from_u64(2), 0);
    for _ in 0..trials(4) {
        // Open MPI 5.0.11 crashes on some or all ranks if one dies while it builds the new
        // communicator. If on all, the job scripts launch again, and so does this.
        if !kill_from_outside(&scratch, 2, &mut random) {
            scratch.run(4, "killed", &BUSY);
            relaunches += 1;
        }
        let whole = serde_json::json!([2, 2]);
        match run.events("recovery").iter().all(|event| event["process_grid"] == whole) {
            true => run.assert_identical(&twin),
            false => run.assert_close(&twin),
        }
        fs::remove_dir_all(&run.0).unwrap();
    }
    assert!(2 * relaunches <= trials(4), "{relaunches} jobs did not outlive a second death");
}
