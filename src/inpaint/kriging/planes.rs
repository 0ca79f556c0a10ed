//! Kriging of separate planes of zero mean.
//!
//! An open plane is made periodic by a margin of missing pixels between its opposite edges.

use ndarray::{Array4, ArrayView4, Axis, Slice, s};

use super::ROUNDS;
use super::conditioner::{Conditioner, layer_of};
use super::spectrum::Spectrum;
use super::volume::modes_of;
use crate::inpaint::Mask;
use crate::inpaint::fourier::Fourier;
use crate::inpaint::mask::Pixel;

/// The most pixels that are filled only to measure their spectrum.
const MAX_SAMPLED_PIXELS: usize = 64 * 64 * 64;
/// Data is rougher than its prior if its weakest modes have this many times the prior's power.
const ROUGHER: f64 = 10.0;

fn with_margin(mask: &Mask, periodic: bool) -> Mask {
    let (height, width) = mask.size();
    let widen =
        |side: usize| if periodic { side } else { (side + side / 8 + 8).next_multiple_of(16) };
    let missing = |(x2, x1)| x2 >= height || x1 >= width || mask.is_missing((x2, x1));
    Mask::from_fn((widen(height), widen(width)), missing)
}

/// Cuts planes to `size`, or adds zeros.
fn resized(planes: ArrayView4<f32>, size: Pixel) -> Array4<f32> {
    let (count, height, width, components) = planes.dim();
    let mut resized = Array4::zeros((count, size.0, size.1, components));
    let common = s![.., ..height.min(size.0), ..width.min(size.1), ..];
    resized.slice_mut(common).assign(&planes.slice(common));
    resized
}

fn spectrum_of(planes: ArrayView4<f32>) -> Spectrum {
    let fourier = Fourier::new((planes.dim().1, planes.dim().2));
    Spectrum::measure(planes.outer_iter().map(|plane| modes_of(&fourier, layer_of(plane))))
}

pub fn spectrum_of_intact(planes: ArrayView4<f32>, periodic: bool) -> Spectrum {
    if periodic {
        return spectrum_of(planes);
    }
    spectrum_across(planes, &Mask::from_fn((planes.dim().1, planes.dim().2), |_| false), periodic)
}

/// The spectrum of planes that have zeros in a gap.
pub fn spectrum_across(blanked: ArrayView4<f32>, mask: &Mask, periodic: bool) -> Spectrum {
    let (count, height, width, components) = blanked.dim();
    let stride = (count * height * width).div_ceil(MAX_SAMPLED_PIXELS) as isize;
    let mask = with_margin(mask, periodic);
    let samples = resized(blanked.slice_axis(Axis(0), Slice::new(0, None, stride)), mask.size());
    (0..ROUNDS).fold(Spectrum::power_law(mask.size(), components, 0.0), |spectrum, _| {
        let conditioner = Conditioner::new(&spectrum, &mask, samples.dim().0);
        spectrum_of(conditioner.fill_planes(samples.view()).view())
    })
}

pub struct PlaneKriging {
    conditioner: Conditioner,
    /// With the margin.
    size: Pixel,
}

impl PlaneKriging {
    /// Prepares to fill about so many `planes`. A spectrum of another size keeps its pixel spacing.
    pub fn new(spectrum: &Spectrum, mask: &Mask, periodic: bool, planes: usize) -> Self {
        let mask = with_margin(mask, periodic);
        let conditioner = Conditioner::new(&spectrum.resized(mask.size()), &mask, planes);
        Self { conditioner, size: mask.size() }
    }

    fn fill_with_margin(&self, blanked: ArrayView4<f32>) -> Array4<f32> {
        self.conditioner.fill_planes(resized(blanked, self.size).view())
    }

    /// `blanked` has zeros in the gap.
    pub fn fill(&self, blanked: ArrayView4<f32>) -> Array4<f32> {
        resized(self.fill_with_margin(blanked).view(), (blanked.dim().1, blanked.dim().2))
    }

    /// Fills under a spectrum that was measured on other data.
    ///
    /// A prior from filtered data takes any noise for the trace of something huge in the gap. So if
    /// a trial shows that the data is rougher than the prior, white noise is added to the prior.
    pub fn fill_once(
        spectrum: &Spectrum,
        blanked: ArrayView4<f32>,
        mask: &Mask,
        periodic: bool,
    ) -> Array4<f32> {
        let (count, trial) =
            (blanked.dim().0, blanked.slice(s![..blanked.dim().0.min(2), .., .., ..]));
        let kriging = Self::new(spectrum, mask, periodic, count);
        let spectrum = spectrum.resized(kriging.size);
        let seen = spectrum_of(kriging.fill_with_margin(trial).view());
        let [expected, seen] = spectrum.power_where_weakest([&spectrum, &seen]);
        if seen > ROUGHER * expected {
            return Self::new(&spectrum.with_noise(2.0 * seen), mask, periodic, count)
                .fill(blanked);
        }
        kriging.fill(blanked)
    }
}
