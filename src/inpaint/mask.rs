//! Which pixels of a plane are missing.

use std::ops::Range;

use ndarray::{Array1, Array2, Array4, ArrayView2, ArrayView3, ArrayView4, Axis, Zip, s};

use super::fourier::Fourier;

/// A pixel as `(x₂, x₁)`: row, then column.
pub type Pixel = (usize, usize);

/// The gap in a plane: `true` where the data is missing, indexed `[x₂, x₁]`.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Mask(Array2<bool>);

impl From<Array2<bool>> for Mask {
    fn from(missing: Array2<bool>) -> Self {
        Self(missing.as_standard_layout().into_owned())
    }
}

impl Mask {
    pub fn from_fn(size: Pixel, missing: impl FnMut(Pixel) -> bool) -> Self {
        Self(Array2::from_shape_fn(size, missing))
    }

    /// The pixels at which some component of `plane` is NaN.
    pub fn of_nans(plane: ArrayView3<f32>) -> Self {
        plane.map_axis(Axis(2), |pixel| pixel.iter().any(|value| value.is_nan())).into()
    }

    pub fn view(&self) -> ArrayView2<'_, bool> {
        self.0.view()
    }

    /// Row by row.
    fn flat(&self) -> &[bool] {
        self.0.as_slice().expect("standard layout")
    }

    pub fn size(&self) -> Pixel {
        self.0.dim()
    }

    pub fn is_missing(&self, pixel: Pixel) -> bool {
        self.0[pixel]
    }

    /// The missing pixels, row by row.
    pub fn gap(&self) -> Vec<Pixel> {
        self.0.indexed_iter().filter_map(|(pixel, &missing)| missing.then_some(pixel)).collect()
    }

    pub fn count(&self) -> usize {
        self.0.iter().filter(|&&missing| missing).count()
    }

    /// The rows and the columns of the box around the gap.
    pub fn bounds(&self) -> [Range<usize>; 2] {
        [0, 1].map(|axis| {
            let lines =
                || self.0.axis_iter(Axis(axis)).map(|line| line.iter().any(|&missing| missing));
            let last = lines().rposition(|crosses| crosses);
            lines().position(|crosses| crosses).unwrap_or(0)..last.map_or(0, |last| last + 1)
        })
    }

    /// The gap moved periodically by (x₂, x₁).
    pub fn shifted(&self, by: Pixel) -> Self {
        let (height, width) = self.size();
        Self::from_fn(self.size(), |(x2, x1)| {
            self.0[((x2 + height - by.0) % height, (x1 + width - by.1) % width)]
        })
    }

    /// The part of the gap that is not in `other`.
    pub fn without(&self, other: &Self) -> Self {
        Self(&self.0 & &!&other.0)
    }

    /// The first shift at which this gap covers the most of `other`.
    pub fn best_shift_onto(&self, other: &Self) -> Pixel {
        let fourier = Fourier::new(self.size());
        let [own, others] =
            [self, other].map(|mask| fourier.modes_of(mask.0.mapv(f64::from).view()));
        let mut overlap = own.mapv(|mode| mode.conj()) * others;
        fourier.backward(overlap.view_mut());
        let pixels = |share: f64| (share * self.0.len() as f64).round() as i64;
        overlap
            .indexed_iter()
            .min_by_key(|(_, share)| -pixels(share.re))
            .map_or((0, 0), |(shift, _)| shift)
    }

    /// For each component, the mean of `term` of it and its values over the known pixels.
    fn known_means(&self, planes: ArrayView4<f32>, term: impl Fn(usize, f32) -> f64) -> Vec<f64> {
        let (count, components) = (planes.dim().0, planes.dim().3);
        let mut sums = vec![0.0; components];
        for plane in planes.outer_iter() {
            let plane = plane.as_standard_layout();
            let pixels = plane.as_slice().expect("standard layout").chunks_exact(components);
            for (pixel, _) in pixels.zip(self.flat()).filter(|(_, missing)| !**missing) {
                (0..components).for_each(|c| sums[c] += term(c, pixel[c]));
            }
        }
        let pixels = count * (self.0.len() - self.count());
        sums.into_iter().map(|sum| sum / pixels as f64).collect()
    }

    /// The mean of each component over the known pixels of all `planes`.
    pub fn known_mean(&self, planes: ArrayView4<f32>) -> Array1<f32> {
        self.known_means(planes, |_, value| value.into()).into_iter().map(|m| m as f32).collect()
    }

    /// The root mean square of the known values of `planes`, about each component's `mean`.
    pub fn known_size(&self, planes: ArrayView4<f32>, mean: &[f32]) -> f64 {
        let squares = self.known_means(planes, |c, value| f64::from(value - mean[c]).powi(2));
        (squares.iter().sum::<f64>() / squares.len() as f64).sqrt()
    }

    /// Whether `planes` hold the truth in the gap, and not NaN or one filler value.
    pub fn hides_truth(&self, planes: ArrayView4<f32>) -> bool {
        let gap = self.gap();
        let mut hidden = gap.iter().flat_map(|&(x2, x1)| planes.slice(s![.., x2, x1, ..]));
        let first = hidden.next();
        hidden.any(|value| Some(value) != first) && planes.iter().all(|value| value.is_finite())
    }

    /// A copy of `planes` with zeros in the gap.
    pub fn blank(&self, planes: ArrayView4<f32>) -> Array4<f32> {
        let mut blanked = Array4::zeros(planes.dim());
        self.restore(&mut blanked, planes);
        blanked
    }

    /// Copies the known pixels of `source` into `planes`.
    pub fn restore(&self, planes: &mut Array4<f32>, source: ArrayView4<f32>) {
        let components = planes.dim().3;
        for (mut to, from) in planes.outer_iter_mut().zip(source.outer_iter()) {
            let (Some(to), Some(from)) = (to.as_slice_mut(), from.as_slice()) else {
                let missing = self.0.view().insert_axis(Axis(2));
                Zip::from(to).and(from).and_broadcast(missing).for_each(|to, &from, &missing| {
                    *to = if missing { *to } else { from };
                });
                continue;
            };
            let mut start = 0;
            for run in self.flat().chunk_by(|a, b| a == b) {
                let values = start..start + run.len() * components;
                start = values.end;
                if !run[0] {
                    to[values.clone()].copy_from_slice(&from[values]);
                }
            }
        }
    }
}
