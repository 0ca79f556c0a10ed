//! What every method promises, and how well each fills flows whose answer is known.

use ndarray::{Array4, s};
use proudman::inpaint::layout::squares;

use crate::support::{Desk, shipped, waves};

/// The output is the same whether the gap held the truth, NaN or a huge value.
fn never_sees_the_gap(desk: &Desk, method: &str) {
    let (truth, mask) = (waves(2, [48, 48], 1), squares((48, 48), 24));
    let outputs = [None, Some(f32::NAN), Some(-1e30)].map(|junk| {
        let mut planes = junk.map_or(truth.clone(), |junk| Array4::from_elem(truth.dim(), junk));
        mask.restore(&mut planes, truth.view());
        desk.save("data.npy", &planes);
        let printed = desk.run(&format!(
            "inpaint --method {method} --data data.npy --mask squares:24 --out f.h5"
        ));
        assert_eq!(printed.contains("gap error"), junk.is_none(), "{printed}");
        desk.read("f.h5")
    });
    assert!(outputs[0] == outputs[1] && outputs[0] == outputs[2], "{method} saw the gap");
    assert!(
        mask.blank(outputs[0].view()) == mask.blank(truth.view()),
        "{method} changed known pixels"
    );
}

#[test]
fn no_classical_method_sees_the_gap() {
    let desk = Desk::new();
    desk.save("train.npy", &waves(8, [48, 48], 2));
    for method in ["zero", "gpr", "kriging", "kriging --train train.npy"] {
        never_sees_the_gap(&desk, method);
    }
}

#[test]
#[cfg(feature = "torch")]
fn no_network_sees_the_gap() {
    let desk = Desk::new();
    desk.save("train.npy", &waves(8, [48, 48], 2));
    for (method, options) in [("ce1", ""), ("ce2", "--iterations 3"), ("unet", "")] {
        desk.run(&format!(
            "train --method {method} --data train.npy --mask squares:24 --steps 2 --width 4 --batch 2 --out {method}"
        ));
        never_sees_the_gap(&desk, &format!("{method} --model {method} {options}"));
    }
    never_sees_the_gap(&desk, "dip --iterations 8");
    never_sees_the_gap(&desk, "dip-published --iterations 2");
}

#[test]
fn kriging_and_gpr_continue_smooth_waves() {
    let desk = Desk::new();
    desk.save("train.npy", &waves(64, [32, 40], 2));
    desk.save("data.npy", &waves(3, [32, 40], 1));
    desk.save("open.npy", &waves(1, [64, 64], 1).slice(s![.., ..32, ..40, ..]).to_owned());
    for (method, data, limit) in [
        ("kriging --train train.npy", "data", 1e-4),
        ("kriging", "data", 2e-2),
        ("gpr", "data", 1e-4),
        ("kriging", "open", 2e-2),
        ("gpr", "open", 1e-4),
    ] {
        let line =
            format!("inpaint --method {method} --data {data}.npy --mask rect:9,5,12,10 --out f.h5");
        let error = desk.gap_error(&line);
        assert!(error < limit, "{line}: {error}");
    }
}

#[test]
fn a_prior_from_smooth_data_does_not_amplify_noise() {
    let desk = Desk::new();
    let noise = Array4::from_shape_fn((4, 32, 32, 3), |(a, b, c, d)| {
        ((a + 31 * b * b + 17 * c * c * c + 7 * d) as f32).sin()
    });
    desk.save("train.npy", &waves(64, [32, 32], 2));
    desk.save("data.npy", &(waves(4, [32, 32], 1) + noise * 0.1));
    let error = desk.gap_error(
        "inpaint --method kriging --train train.npy --data data.npy --mask squares:16 --out f.h5",
    );
    assert!(error < 0.05, "{error}");
}

#[test]
fn kriging_a_volume_beats_kriging_its_planes() {
    let desk = Desk::new();
    std::fs::copy(shipped("../tests/data/fluidsim_b_end.h5"), desk.path("field.h5")).unwrap();
    let line = "inpaint --method kriging --data field.h5 --mask pencil:8x8,9 --out f.h5";
    let [volume, planes] =
        ["", "--domain periodic"].map(|more| desk.gap_error(&format!("{line} {more}")));
    assert!(volume < planes && planes < 0.5, "{volume} {planes}");
}

#[test]
fn compare_scores_a_wave_exactly() {
    let desk = Desk::new();
    // |v| = 1 everywhere, so zeros are wrong by 1 at every pixel of the gap.
    let wave = |(_, _, x1, c): (usize, usize, usize, usize)| {
        let (sin, cos) = (std::f32::consts::TAU * x1 as f32 * 3.0 / 32.0).sin_cos();
        [0.0, sin, cos][c]
    };
    desk.save("data.npy", &Array4::from_shape_fn((2, 32, 32, 3), wave));
    desk.run(
        "compare --method zero --method kriging --data data.npy --mask squares:16 --out scores",
    );
    let text = |name| std::fs::read_to_string(desk.path("scores").join(name)).unwrap();
    let report: serde_json::Value = serde_json::from_str(&text("scores.json")).unwrap();
    let near = |pointer, expected: f64| {
        let value = report.pointer(pointer).unwrap().as_f64().unwrap();
        assert!((value - expected).abs() < 1e-4, "{pointer} = {value}");
    };
    near("/spectrum/3", 0.5);
    near("/truth/statistics/vorticity_spectrum/3", 9.0 / 4.0);
    near("/truth/statistics/value/maxima/1", 1.0);
    near("/methods/0/summary/gap_error", 1.0);
    near("/methods/0/errors/profile/8", 1.0);
    assert!(report.pointer("/methods/0/errors/profile/7").unwrap().is_null());
    let table = text("scores.csv");
    assert!(
        table.starts_with("method,seconds,gap_error,") && table.lines().count() == 3,
        "{table}"
    );
}
