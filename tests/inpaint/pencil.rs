//! Recovery of lost pencils of the shipped 64³ field.

use std::time::Instant;

use ndarray::{Array4, s};
use proudman::backend::Transform;
use proudman::comm::Comm;
use proudman::grid::{self, Ranks, Truncation};
use proudman::inpaint::Mask;
use proudman::inpaint::layout::Layout;
use proudman::inpaint::pencil::{Filler, Network};
use proudman::solver::initial::Axis;
use proudman::store::field::FieldFile;

use crate::support::{read, shipped};

fn field() -> Array4<f32> {
    read(&shipped("fields/columnar_64.h5"))
}

/// The field's modes with |k| ≤ 8.
fn sketch() -> Array4<f32> {
    let (comm, layout) =
        (Comm::solo(), grid::Layout::new(64, Truncation::up_to(8.0), Ranks(1, 1), 0));
    let file = FieldFile::inspect(&shipped("fields/columnar_64.h5")).unwrap();
    let modes = file.read(&comm, &layout, Axis::Z).unwrap();
    let mut transform = Transform::new(&comm, &layout).unwrap();
    let pencils = [0, 1, 2].map(|c| transform.to_points(&comm, &modes, c).unwrap());
    let views = pencils.each_ref().map(|pencil| pencil.view());
    Array4::from_shape_fn((64, 64, 64, 3), |(x3, x2, x1, c)| views[c][[x3, x2, x1]] as f32)
}

fn filler(network: Network) -> Filler {
    let model = match network {
        Network::Dip => None,
        Network::Ce1 => Some(shipped("models/ce1.safetensors")),
        Network::Unet => Some(shipped("models/unet.safetensors")),
    };
    Filler::new(network, model.as_deref(), None).unwrap()
}

/// Wipes pencils such as `2x2,0`, fills them and returns the gap error.
fn gap_error(filler: &Filler, truth: &Array4<f32>, lost: &str, guess: Option<&Array4<f32>>) -> f32 {
    let layout: Layout = format!("pencil:{lost}").parse().unwrap();
    let mask = layout.mask((truth.dim().1, truth.dim().2), 0).unwrap();
    let mut wiped = Array4::from_elem(truth.dim(), f32::NAN);
    mask.restore(&mut wiped, truth.view());
    let filled = filler.fill(wiped.view(), &mask, guess.map(|guess| guess.view()), 1).unwrap();
    let share = mask.count() as f32 / mask.view().len() as f32;
    (filled - truth).pow2().sum() / (share * truth.pow2().sum())
}

#[test]
fn dip_recovers_a_coarsely_sampled_field() {
    // Sampling aliases the small scales, so this field is not quite solenoidal.
    let truth = field().slice(s![..;2, ..;2, ..;2, ..]).to_owned();
    let error = gap_error(&filler(Network::Dip), &truth, "2x2,0", None);
    assert!(error < 0.39, "{error}");
}

#[test]
fn ce1_serves_any_lost_ranks() {
    let (filler, truth) = (filler(Network::Ce1), field());
    for (lost, limit) in [("2x2,0", 0.25), ("8x8,9", 0.1), ("3x2,2,3", 0.6)] {
        let error = gap_error(&filler, &truth, lost, None);
        assert!(error < limit, "{lost}: {error}");
    }
}

#[test]
fn unet_uses_a_low_pass_guess() {
    let truth = field();
    let error = gap_error(&filler(Network::Unet), &truth, "2x2,3", Some(&sketch()));
    assert!(error < 0.06, "{error}");
}

#[test]
fn what_cannot_be_served_is_refused_up_front() {
    let refusal = |network, model: Option<&str>| {
        format!("{:#}", Filler::new(network, model.map(shipped).as_deref(), None).err().unwrap())
    };
    assert!(refusal(Network::Ce1, None).contains("need a model"));
    assert!(refusal(Network::Ce1, Some("models/absent")).contains("models/absent"));
    assert!(refusal(Network::Unet, Some("models/ce1.safetensors")).contains("a ce1 model"));
    let filler = filler(Network::Ce1);
    assert_eq!(filler.side(), Some(64));
    assert!(filler.check(&Mask::from_fn((64, 64), |(x2, _)| x2 < 40)).is_ok());
    assert!(filler.check(&Mask::from_fn((64, 64), |_| true)).is_err());
    assert!(filler.check(&Mask::from_fn((32, 32), |(x2, _)| x2 < 4)).is_err());
}

/// Prints the table of docs/gap-filling.md.
#[test]
#[ignore = "a benchmark"]
fn pencil_table() {
    let truth = field();
    let sketch = sketch();
    let cases = [
        ("2x2", [0, 1, 2, 3], None),
        ("2x2", [0, 1, 2, 3], Some(&sketch)),
        ("4x4", [0, 5, 10, 15], None),
        ("8x8", [0, 18, 36, 54], None),
    ];
    for network in [Network::Ce1, Network::Unet, Network::Dip] {
        let filler = filler(network);
        for (grid, ranks, guess) in cases {
            let clock = Instant::now();
            let errors =
                ranks.map(|rank| gap_error(&filler, &truth, &format!("{grid},{rank}"), guess));
            let (mean, seconds) =
                (errors.iter().sum::<f32>() / 4.0, clock.elapsed().as_secs_f64() / 4.0);
            println!(
                "{network:?} {grid} sketch {}: {mean:.3} of {errors:.3?}, {seconds:.1} s each",
                guess.is_some()
            );
            assert!(mean < 0.5);
        }
    }
}
