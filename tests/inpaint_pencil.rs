//! Recovery of lost pencils of the shipped 64³ field.
#![cfg(feature = "torch")]

use std::path::Path;

use ndarray::{Array4, Axis};
use proudman::inpaint::Mask;
use proudman::inpaint::pencil::{Filler, Network};
use proudman::store::arrays::PlaneSource;

fn field() -> Array4<f32> {
    let path = Path::new(env!("CARGO_MANIFEST_DIR")).join("input/fields/columnar_64.h5");
    PlaneSource::open(&path).unwrap().read(0..64).unwrap()
}

/// Wipes the pencils of `lost` on `side`×`side` ranks, fills them and returns the gap error.
fn gap_error(filler: &Filler, side: usize, lost: &[usize]) -> f32 {
    let truth = field();
    let rank = |(x2, x1): (usize, usize)| x1 * side / 64 * side + x2 * side / 64;
    let mask = Mask::from_fn((64, 64), |pixel| lost.contains(&rank(pixel)));
    let mut wiped = Array4::from_elem(truth.dim(), f32::NAN);
    mask.restore(&mut wiped, truth.view());
    let filled = filler.fill(wiped.view(), &mask, None, 1).unwrap();
    let error = (filled - &truth).pow2().mean_axis(Axis(0)).unwrap().sum() / mask.count() as f32;
    error / (3.0 * truth.pow2().mean().unwrap())
}

#[test]
fn dip_has_under_half_the_error_of_zeros() {
    let error = gap_error(&Filler::new(Network::Dip, None, None).unwrap(), 2, &[0]);
    assert!(error < 0.39, "{error}");
}
