//! Training, and the model files that it makes.

use std::io::{BufRead, BufReader};
use std::process::Stdio;

use ndarray::s;

use crate::support::{Desk, waves};

const CE1: &str = "train --method ce1 --data train.npy --mask squares:16 --width 8 --batch 8";

fn desk() -> Desk {
    let desk = Desk::new();
    desk.save("train.npy", &waves(100, [32, 32], 2));
    desk.save("data.npy", &waves(8, [32, 32], 1));
    desk
}

#[test]
fn ce1_learns_in_all_three_variants() {
    // Long waves have so little vorticity that a small weight already balances the mixed loss.
    let desk = desk();
    for (model, variant, reading) in
        [("v", "", ""), ("mixed", "--mixed 0.01", ""), ("w", "", "--vorticity")]
    {
        desk.run(&format!("{CE1} --steps 120 --rate 0.03 {variant} {reading} --out {model}"));
        // This gap is the model's, shifted.
        let line = format!(
            "inpaint --method ce1 --model {model} {reading} --data data.npy --mask pencil:2x2,1 --out f.h5"
        );
        let error = desk.gap_error(&line);
        assert!(error < 0.3, "{model}: {error}");
    }
}

#[test]
fn an_interrupted_training_resumes_to_the_same_model() {
    resumes(&format!("{CE1} --steps 120"), libc::SIGTERM);
}

#[test]
fn a_resumed_unet_keeps_its_ties() {
    resumes(
        &format!("{} --steps 60 --symmetry rotating", CE1.replace("ce1", "unet")),
        libc::SIGUSR1,
    );
}

fn resumes(recipe: &str, signal: i32) {
    let desk = desk();
    let line = |out| format!("{recipe} --out {out}");
    let whole = desk.run(&line("whole"));
    let mut child =
        desk.command(&line("parts")).stdout(Stdio::piped()).stderr(Stdio::null()).spawn().unwrap();
    let mut lines = BufReader::new(child.stdout.take().unwrap()).lines();
    assert!(lines.any(|line| line.unwrap().contains("validation gap error")));
    // SAFETY: the child is ours and has not been waited for.
    unsafe { libc::kill(child.id() as i32, signal) };
    assert_eq!(child.wait().unwrap().code(), Some(75));
    desk.refuses(&format!("{} --seed 2", line("parts")), "other settings");
    assert!(desk.run(&line("parts")).contains("resuming at step"));
    let bytes = |name| std::fs::read(desk.path(name)).unwrap();
    assert!(bytes("whole") == bytes("parts"), "{whole}");
    assert!(!desk.path("parts.resume").exists());
    desk.refuses(&line("parts"), "--overwrite");
}

#[test]
fn a_time_budget_ends_the_training() {
    let desk = desk();
    desk.run(&format!("{CE1} --time 200ms --steps 1000000000 --out model"));
    assert!(desk.path("model").exists());
}

#[test]
fn networks_train_on_open_planes_of_any_size() {
    let desk = Desk::new();
    desk.save("data.npy", &waves(6, [40, 40], 1).slice(s![.., ..13, ..22, ..2]).to_owned());
    for (method, options) in [("ce1", ""), ("ce2", "--iterations 2"), ("unet", "")] {
        let data = "--data data.npy --mask rect:0,3,7,5";
        let printed = desk.run(&format!(
            "train --method {method} {data} --steps 2 --width 4 --batch 2 --out {method}"
        ));
        assert!(printed.contains("domain open, symmetry none"), "{printed}");
        let error = desk.gap_error(&format!(
            "inpaint --method {method} --model {method} {data} {options} --out f.h5"
        ));
        assert!(error.is_finite());
    }
}

#[test]
fn a_model_that_does_not_fit_is_refused() {
    let desk = desk();
    desk.run(&format!("{CE1} --steps 1 --out model"));
    let planes = waves(2, [32, 32], 1);
    desk.save("large.npy", &waves(2, [48, 48], 1));
    desk.save("scalar.npy", &planes.slice(s![.., .., .., 0]).to_owned());
    desk.save("strong.npy", &(planes * 100.0));
    let mut bytes = std::fs::read(desk.path("model")).unwrap();
    std::fs::write(desk.path("cut"), &bytes[..bytes.len() - 10]).unwrap();
    let key = br#"format_version\":1"#;
    let version =
        bytes.windows(key.len()).position(|window| window == key).unwrap() + key.len() - 1;
    bytes[version] = b'9';
    std::fs::write(desk.path("newer"), bytes).unwrap();
    for (options, cause) in [
        ("ce1 --model model --data large.npy --mask squares:16", "knows 32×32 planes"),
        ("ce1 --model model --data scalar.npy --mask squares:16", "3 components"),
        ("ce1 --model model --data strong.npy --mask squares:16", "same units"),
        ("ce1 --model model --data data.npy --mask squares:4", "knows the mask squares:16"),
        ("ce1 --model model --data data.npy --mask squares:16 --domain open", "periodic planes"),
        ("unet --model model --data data.npy --mask squares:16", "a ce1 model"),
        ("ce1 --model cut --data data.npy --mask squares:16", "not an intact"),
        ("ce1 --model newer --data data.npy --mask squares:16", "format version is 9"),
    ] {
        desk.refuses(&format!("inpaint --out f.h5 --method {options}"), cause);
    }
}
