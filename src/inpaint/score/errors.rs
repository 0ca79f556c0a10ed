//! Pointwise errors in the gap: Δ = |v − v_true|² / ⟨|v_true|²⟩, with the mean over the whole set.

use ndarray::ArrayView4;
use serde::Serialize;

use super::examples;
use super::histogram::Histogram;
use crate::inpaint::Mask;

#[derive(Serialize)]
pub struct Errors {
    /// The mean of Δ over the gap.
    pub gap: f64,
    /// The same, divided by the truth's variance instead of its mean square.
    pub over_variance: f64,
    /// For each x₁, the mean of Δ over that column's gap (Eq. 5); none where it has no gap.
    pub profile: Vec<Option<f64>>,
    pub example_profiles: Vec<Vec<Option<f64>>>,
    pub pdf: Histogram,
}

impl Errors {
    pub fn of(filled: ArrayView4<f32>, truth: ArrayView4<f32>, mask: &Mask) -> Self {
        let (count, _, width, components) = truth.dim();
        let intact = Mask::from_fn(mask.size(), |_| false);
        let power_about = |mean: &[f32]| components as f64 * intact.known_size(truth, mean).powi(2);
        let (power, gap) = (power_about(&vec![0.0; components]), mask.gap());
        let variance = power_about(&intact.known_mean(truth).to_vec());
        let mut errors = Vec::with_capacity(count * gap.len());
        for (filled, truth) in filled.outer_iter().zip(truth.outer_iter()) {
            errors.extend(gap.iter().map(|&(x2, x1)| {
                let square = |c| f64::from(filled[[x2, x1, c]] - truth[[x2, x1, c]]).powi(2);
                ((0..components).map(square).sum::<f64>() / power) as f32
            }));
        }
        let profile_of = |errors: &[f32]| {
            let mut columns = vec![(0.0, 0.0); width];
            for (&error, &(_, x1)) in errors.iter().zip(gap.iter().cycle()) {
                columns[x1] = (columns[x1].0 + f64::from(error), columns[x1].1 + 1.0);
            }
            columns.into_iter().map(|(sum, pixels)| (pixels > 0.0).then(|| sum / pixels)).collect()
        };
        let example = |index: usize| profile_of(&errors[index * gap.len()..][..gap.len()]);
        let (example_profiles, pdf) =
            (examples(count).map(example).collect(), Histogram::of(&errors));
        let (gap, profile) = (pdf.mean, profile_of(&errors));
        Self { gap, over_variance: gap * power / variance, profile, example_profiles, pdf }
    }

    /// The peak of the profile, which is the figure that the paper quotes.
    pub fn peak(&self) -> f64 {
        self.profile.iter().flatten().copied().fold(f64::NAN, f64::max)
    }
}
