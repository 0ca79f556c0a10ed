//! Masks and kinds of data, good and bad.

use ndarray::{Array2, Array4, Axis, s};
use proptest::prelude::*;
use proudman::inpaint::Mask;
use proudman::inpaint::layout::Layout;

use crate::support::{Desk, waves};

fn mask(text: &str, size: (usize, usize)) -> Mask {
    text.parse::<Layout>().unwrap().mask(size, 1).unwrap()
}

#[test]
fn named_masks_remove_what_they_say() {
    assert_eq!(mask("squares:32", (64, 64)), mask("rect:16,16,32,32", (64, 64)));
    assert_eq!(mask("squares:8", (64, 64)).count(), 1024);
    assert_eq!(mask("squares:8", (64, 64)).bounds(), [4..60, 4..60]);
    // Rank 1 of 2×2 sits at (0, 1): the first half of x₁ and the second of x₂.
    assert_eq!(mask("pencil:2x2,1", (64, 64)).bounds(), [32..64, 0..32]);
    assert_eq!(mask("pencil:3x2,0,1", (60, 60)), mask("rect:0,0,20,60", (60, 60)));
    assert!((1024..1024 + 25).contains(&mask("blocks:5,0.25", (64, 64)).count()));
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 24,
        rng_seed: proptest::test_runner::RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn a_shifted_gap_is_found_again(height in 8_usize..30, width in 8_usize..30, by in (0_usize..8, 0_usize..8)) {
        let gap = mask("blocks:3,0.2", (height, width));
        let moved = gap.shifted(by);
        prop_assert_eq!(gap.shifted(gap.best_shift_onto(&moved)), moved);
    }
}

#[test]
fn every_kind_of_file_gives_the_same_fill() {
    let (desk, planes) = (Desk::new(), waves(2, [16, 24], 1));
    desk.save("data.npy", &planes);
    desk.save(
        "double.npy",
        &planes.mapv(f64::from).reversed_axes().as_standard_layout().into_owned().reversed_axes(),
    );
    let gap = mask("rect:3,5,6,4", (16, 24)).view().to_owned();
    desk.save("mask.npy", &gap);
    let file = hdf5::File::create(desk.path("own.h5")).unwrap();
    file.create_group("piv").unwrap().new_dataset_builder().with_data(&planes).create("v").unwrap();
    file.new_dataset_builder().with_data(&gap).create("gap").unwrap();
    file.close().unwrap();
    let mut png = png::Encoder::new(std::fs::File::create(desk.path("mask.png")).unwrap(), 24, 16);
    png.set_color(png::ColorType::Grayscale);
    let levels: Vec<u8> = gap.iter().map(|&missing| if missing { 0 } else { 255 }).collect();
    png.write_header().unwrap().write_image_data(&levels).unwrap();
    let mut holed = planes.clone();
    holed.slice_mut(s![.., 5..9, 3..9, ..]).fill(f32::NAN);
    desk.save("holed.npy", &holed);

    let fill = |data: &str, mask: &str| {
        desk.run(&format!("inpaint --method kriging --data {data} --mask {mask} --out f.h5"));
        desk.read("f.h5")
    };
    let expected = fill("data.npy", "rect:3,5,6,4");
    for (data, mask) in [
        ("double.npy", "mask.npy"),
        ("own.h5:piv/v", "own.h5:gap"),
        ("data.npy", "mask.png"),
        ("holed.npy", "nan"),
    ] {
        assert!(fill(data, mask) == expected, "{data} with {mask}");
    }
}

#[test]
fn each_plane_may_have_its_own_nans() {
    let (desk, truth) = (Desk::new(), waves(3, [24, 24], 1));
    let mut holed = truth.clone();
    holed.slice_mut(s![0, 2..6, 3..7, ..]).fill(f32::NAN);
    holed.slice_mut(s![2, 20.., 10..12, 1]).fill(f32::NAN);
    desk.save("holed.npy", &holed);
    desk.run("inpaint --method gpr --data holed.npy --mask nan --out f.h5");
    for ((filled, truth), held) in desk.read("f.h5").iter().zip(&truth).zip(&holed) {
        assert!(if held.is_nan() { (filled - truth).abs() < 0.01 } else { filled == truth });
    }
    let flags = desk.read("f.h5:filled");
    assert_eq!(flags.outer_iter().map(|plane| plane.sum()).collect::<Vec<_>>(), [16.0, 0.0, 8.0]);
}

#[test]
fn the_edges_tell_the_domain() {
    let (desk, planes) = (Desk::new(), waves(1, [32, 32], 1));
    desk.save("periodic.npy", &planes);
    desk.save("open.npy", &planes.slice(s![0, .., ..20, 0]).to_owned());
    for domain in ["periodic", "open"] {
        let printed = desk.run(&format!(
            "inpaint --method zero --data {domain}.npy --mask rect:0,0,4,4 --out f.h5"
        ));
        assert!(printed.contains(&format!("domain {domain}")), "{printed}");
    }
}

#[test]
fn bad_input_is_refused_with_its_cause() {
    let (desk, mut planes) = (Desk::new(), waves(2, [16, 16], 1));
    desk.save("data.npy", &planes);
    desk.save("wide.npy", &Array2::from_elem((16, 20), true));
    desk.save("first.npy", &Array4::<f32>::zeros((2, 3, 16, 16)));
    planes.index_axis_mut(Axis(0), 1)[[0, 1, 2]] = f32::NAN;
    desk.save("holed.npy", &planes);
    std::fs::write(desk.path("text.h5"), "no data").unwrap();
    let file = hdf5::File::create(desk.path("huge.h5")).unwrap();
    file.new_dataset::<f32>()
        .shape([1 << 30, 64, 64, 3])
        .chunk([1, 64, 64, 3])
        .create("v")
        .unwrap();
    file.close().unwrap();
    for (options, cause) in [
        ("zero --data huge.h5 --mask squares:4", "of memory"),
        ("zero --data absent.h5 --mask squares:4", "absent.h5"),
        ("zero --data text.h5 --mask squares:4", "not an intact"),
        ("zero --data first.npy --mask squares:4", "last axis"),
        ("zero --data holed.npy --mask squares:4", "NaN outside the gap"),
        ("zero --data data.npy --mask nan", "no NaN"),
        ("zero --data data.npy --mask squares:9", "from 1 to 8"),
        ("zero --data data.npy --mask circles:3", "a mask is one of"),
        ("zero --data data.npy --mask rect:10,0,7,2", "past the edge"),
        ("zero --data data.npy --mask rect:0,0,16,16", "removes everything"),
        ("zero --data data.npy --mask pencil:2x2,4", "no rank 4"),
        ("zero --data data.npy --mask wide.npy", "20×16"),
        ("ce1 --data data.npy --mask squares:4", "needs a model"),
        ("gpr --data data.npy --mask squares:4 --train data.npy", "kriging only"),
        ("kriging --data data.npy --mask squares:4 --train holed.npy", "intact data"),
    ] {
        desk.refuses(&format!("inpaint --out f.h5 --method {options}"), cause);
    }
    desk.refuses(
        "inpaint --method zero --data data.npy --mask squares:4 --out ./data.npy",
        "also an input",
    );
    desk.refuses("compare --method zero --data holed.npy --mask nan --out scores", "the truth");
    assert!(!desk.path("f.h5").exists());
}
