//! How good a fill is: the errors and statistics of both papers.
//!
//! The paper meant by an equation's number is Buzzicotti et al., "Reconstruction of turbulent data
//! with deep generative models for semantic inpainting from TURB-Rot database".

mod errors;
mod histogram;
mod statistics;
mod survey;

use ndarray::{ArrayView4, s};
use serde::Serialize;

pub use self::errors::Errors;
pub use self::statistics::Statistics;
use self::survey::Survey;
use super::calculus::vorticity_planes;
use super::{Domain, Mask};

/// The planes that figures show, and the most pixels along their sides.
const EXAMPLES: usize = 3;
const EXAMPLE_SIDE: usize = 512;

/// One line of a table. The errors of u′, λ and E(k) are those of Henry de Frahan and Grout, "Data
/// recovery in computational fluid dynamics through deep image priors", as relative errors.
#[derive(Serialize)]
pub struct Summary {
    pub gap_error: f64,
    pub profile_peak: f64,
    /// The gap's mean square error over the variance, for data whose mean is not zero.
    pub error_over_variance: f64,
    pub vorticity_gap_error: Option<f64>,
    pub vorticity_profile_peak: Option<f64>,
    pub u_prime_error: f64,
    pub microscale_error: f64,
    pub spectrum_error: f64,
}

/// All that is measured on one filled set of planes.
#[derive(Serialize)]
pub struct Scores {
    pub summary: Summary,
    pub errors: Errors,
    pub vorticity_errors: Option<Errors>,
    pub spectrum: Vec<f64>,
}

/// What figures show of one set of planes.
#[derive(Serialize)]
pub struct Portrait {
    pub statistics: Statistics,
    /// `[example][x₂][x₁]`: the magnitude of a vector, or the value of a scalar.
    pub examples: Vec<Vec<Vec<f32>>>,
    pub vorticity_examples: Option<Vec<Vec<Vec<f32>>>>,
}

/// The intact planes, against which fills are scored.
pub struct Truth<'a> {
    planes: ArrayView4<'a, f32>,
    mask: &'a Mask,
    domain: Domain,
    vorticity: Option<ndarray::Array4<f32>>,
    survey: Survey,
}

/// The magnitude of a vector, or the value of a scalar.
fn magnitude(pixel: ndarray::ArrayView1<f32>) -> f32 {
    if pixel.len() == 1 { pixel[0] } else { pixel.iter().map(|v| v * v).sum::<f32>().sqrt() }
}

fn vorticity_of(planes: ArrayView4<f32>, domain: Domain) -> Option<ndarray::Array4<f32>> {
    (planes.dim().3 >= 2).then(|| vorticity_planes(planes, domain))
}

/// The indices of the planes that figures show.
fn examples(count: usize) -> impl Iterator<Item = usize> {
    (0..count).step_by(count.div_ceil(EXAMPLES))
}

impl<'a> Truth<'a> {
    pub fn new(planes: ArrayView4<'a, f32>, mask: &'a Mask, domain: Domain) -> Self {
        let (vorticity, survey) = (vorticity_of(planes, domain), Survey::of(planes, domain));
        Self { planes, mask, domain, vorticity, survey }
    }

    pub fn score(&self, filled: ArrayView4<f32>) -> Scores {
        let errors = Errors::of(filled, self.planes, self.mask);
        let vorticities = vorticity_of(filled, self.domain).zip(self.vorticity.as_ref());
        let vorticity_errors =
            vorticities.map(|(own, truth)| Errors::of(own.view(), truth.view(), self.mask));
        let survey = Survey::of(filled, self.domain);
        let [u_prime_error, microscale_error, spectrum_error] = survey.errors_against(&self.survey);
        let summary = Summary {
            gap_error: errors.gap,
            profile_peak: errors.peak(),
            error_over_variance: errors.over_variance,
            vorticity_gap_error: vorticity_errors.as_ref().map(|errors| errors.gap),
            vorticity_profile_peak: vorticity_errors.as_ref().map(Errors::peak),
            u_prime_error,
            microscale_error,
            spectrum_error,
        };
        Scores { summary, errors, vorticity_errors, spectrum: survey.spectrum }
    }

    pub fn spectrum(&self) -> &[f64] {
        &self.survey.spectrum
    }

    /// Pixels between the samples of an example.
    pub fn stride(&self) -> usize {
        self.mask.size().0.max(self.mask.size().1).div_ceil(EXAMPLE_SIDE)
    }

    pub fn portray(&self, planes: ArrayView4<f32>) -> Portrait {
        let (vorticity, stride) = (vorticity_of(planes, self.domain), self.stride());
        let pictures = |planes: ArrayView4<f32>| {
            let picture = |index: usize| {
                let plane = planes.slice(s![index, ..;stride, ..;stride, ..]);
                plane.outer_iter().map(|row| row.outer_iter().map(magnitude).collect()).collect()
            };
            examples(planes.dim().0).map(picture).collect()
        };
        let vorticity = vorticity.as_ref().map(|vorticity| vorticity.view());
        Portrait {
            statistics: Statistics::of(planes, vorticity, self.mask, self.domain),
            examples: pictures(planes.reborrow()),
            vorticity_examples: vorticity.map(|vorticity| pictures(vorticity.reborrow())),
        }
    }
}
