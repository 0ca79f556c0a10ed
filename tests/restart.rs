//! Checkpoints: whatever interrupts a run, the same command finishes it with the same results.

mod common;

use std::fs;
use std::os::unix::process::CommandExt;
use std::process::{Child, Stdio};
use std::time::Duration;

use common::*;
use rand::{Rng, SeedableRng};

/// Starts the case, and returns once it has logged one more checkpoint.
fn start(scratch: &Scratch, ranks: usize, out: &str, settings: &[&str]) -> Child {
    let run = Run(scratch.path(out));
    let before = run.events("checkpoint").len();
    let mut child =
        scratch.command(launch(ranks), out, settings).stdout(Stdio::null()).spawn().unwrap();
    while run.events("checkpoint").len() == before && child.try_wait().unwrap().is_none() {
        std::thread::sleep(Duration::from_millis(2));
    }
    child
}

#[test]
fn a_later_end_continues_bit_for_bit_or_on_other_ranks() {
    let scratch = Scratch::with_case(FORCED);
    let whole = scratch.run(2, "whole", &[]);
    scratch.run(2, "same", &["time.end=0.35"]);
    let same = scratch.run(2, "same", &[]);
    same.assert_identical(&whole);
    assert_eq!(same.events("resume").len(), 1);
    scratch.run(2, "other", &["time.end=0.35"]);
    scratch.run(3, "other", &[]).assert_close(&whole);
}

#[test]
fn a_complete_run_is_left_alone() {
    let scratch = Scratch::with_case(FORCED);
    let run = scratch.run(1, "out", &[]);
    let modified = || run.0.join("final.h5").metadata().unwrap().modified().unwrap();
    let before = modified();
    assert!(succeed(launch(1).arg("run").arg(run.0.join("case.toml"))).contains("complete"));
    assert_eq!(modified(), before);
}

#[test]
fn kills_at_random_moments_change_nothing() {
    let scratch = Scratch::with_case(FORCED);
    let end = format!("time.end={}", trials(10) / 4 + 1);
    // So many files that most of the time goes into writing them.
    let settings = [&end, "output.checkpoint_every=0.05", "output.snapshot_every=0.05"];
    let whole = scratch.run(2, "whole", &settings);
    let mut random = rand_chacha::ChaCha8Rng::seed_from_u64(1);
    let has_draft = |folder: &str| {
        let files =
            fs::read_dir(scratch.path("broken").join(folder)).into_iter().flatten().flatten();
        files.into_iter().any(|file| file.path().extension().is_some_and(|end| end == "part"))
    };
    let mut drafts = 0;
    for _ in 0..trials(10) {
        let mut child = start(&scratch, 2, "broken", &settings);
        std::thread::sleep(Duration::from_micros(random.random_range(0..30_000)));
        let job = children(child.id()).into_iter().chain([child.id() as i32]);
        job.for_each(|process| common::signal(process, libc::SIGKILL));
        child.wait().unwrap();
        drafts += usize::from(["", "snapshots", "database"].into_iter().any(has_draft));
    }
    let broken = scratch.run(2, "broken", &settings);
    broken.assert_identical(&whole);
    let resumes = broken.events("resume").len();
    println!("{resumes} resumes, {drafts} of them with a half-written file");
    assert!(resumes > 1);
}

#[test]
fn signals_and_the_wall_limit_stop_at_a_checkpoint_and_a_second_job_is_kept_out() {
    let scratch = Scratch::with_case(FORCED);
    let endless = ["time.end=1e6", "output.snapshot_every=", "database=", "output.spectra_every=5"];
    let run = Run(scratch.path("out"));
    for signal in [libc::SIGUSR1, libc::SIGTERM] {
        let mut child = start(&scratch, 1, "out", &endless);
        common::signal(child.id() as i32, libc::SIGSTOP);
        if signal == libc::SIGUSR1 {
            assert!(scratch.refuse(1, "out", &endless).contains("another job"));
        }
        common::signal(child.id() as i32, signal);
        common::signal(child.id() as i32, libc::SIGCONT);
        assert_eq!(child.wait().unwrap().code(), Some(75));
        assert_eq!(run.status(), "stopped");
    }
    let limited =
        scratch.command(launch(1), "out", &endless).args(["--wall-limit", "10ms"]).output();
    assert_eq!(limited.unwrap().status.code(), Some(75));

    let reached = run.events("checkpoint").pop().unwrap()["time"].as_f64().unwrap();
    let end = format!("time.end={}", reached.ceil() + 1.0);
    let settings = [&endless[1..], &[&end]].concat();
    scratch.run(1, "out", &settings).assert_identical(&scratch.run(1, "whole", &settings));
}

#[test]
fn a_damaged_checkpoint_gives_way_to_the_one_before() {
    let scratch = Scratch::with_case(FORCED);
    let whole = scratch.run(1, "whole", &[]);
    let damages: [fn(&mut Vec<u8>); 2] = [
        |bytes| bytes.truncate(9000),
        |bytes| {
            let middle = bytes.len() / 2;
            bytes[middle] ^= 1;
        },
    ];
    for (damage, out) in damages.into_iter().zip(["cut", "flipped"]) {
        let newest = scratch.run(1, out, &["time.end=0.4"]).0.join("checkpoint.h5");
        let mut bytes = fs::read(&newest).unwrap();
        damage(&mut bytes);
        fs::write(&newest, bytes).unwrap();
        let run = scratch.run(1, out, &[]);
        run.assert_identical(&whole);
        assert_eq!(run.events("resume")[0]["time"], 0.25);
    }
    for name in ["checkpoint.h5", "checkpoint.previous.h5"] {
        fs::write(whole.0.join(name), "").unwrap();
    }
    assert!(scratch.refuse(1, "whole", &["time.end=1"]).contains("no checkpoint is intact"));
    whole.assert_identical(&Run(scratch.path("cut")));
}

#[test]
fn a_checkpoint_of_a_later_format_is_refused() {
    let scratch = Scratch::with_case(FORCED);
    let newest = scratch.run(1, "out", &["time.end=0.3"]).0.join("checkpoint.h5");
    let file =
        hdf5::File::with_options().with_fapl(|p| p.file_locking(false)).open_rw(newest).unwrap();
    file.attr("format_version").unwrap().write_scalar(&99u32).unwrap();
    file.close().unwrap();
    assert!(scratch.refuse(1, "out", &[]).contains("format version is 99"));
}

#[test]
fn a_file_that_does_not_fit_leaves_a_resumable_run() {
    let scratch = Scratch::with_case(FORCED);
    let settings = ["grid.n=80", "time.end=0.02", "output.snapshot_every="];
    let mut command = scratch.command(launch(1), "out", &settings);
    // Room for the checkpoints of 2 MB and for MPI's own files, but not for final.h5.
    let limit = libc::rlimit { rlim_cur: 10 << 20, rlim_max: 10 << 20 };
    // SAFETY: setrlimit is async-signal-safe.
    unsafe { command.pre_exec(move || Ok(_ = libc::setrlimit(libc::RLIMIT_FSIZE, &limit))) };
    let error = refuse(&mut command);
    assert!(
        error.contains("cannot write") && error.contains("final.h5: File too large"),
        "{error}"
    );
    scratch.run(1, "out", &settings).assert_identical(&scratch.run(1, "whole", &settings));
}
