//! Gaussian process regression on a band of known pixels around each gap: the baseline of Henry de
//! Frahan and Grout, "Data recovery in computational fluid dynamics through deep image priors".
//!
//! Each component has its own kernel, fitted by maximum likelihood.

use std::cell::OnceCell;
use std::f64::consts::PI;

use anyhow::{Context, Result};
use faer::linalg::solvers::{Llt, Solve};
use faer::linalg::triangular_solve::solve_lower_triangular_in_place;
use faer::{Mat, Par, Side};
use ndarray::{Array4, ArrayView3, Axis, Slice};
use rayon::prelude::*;

use super::band::{Hole, holes};
use super::mask::Pixel;
use super::{Damaged, Method};

/// The likelihood is taken over this many holes, pixels of each band, and planes.
const FIT_HOLES: usize = 3;
const FIT_PIXELS: usize = 320;
const FIT_PLANES: usize = 16;
/// Gap pixels that are predicted together.
const BATCH: usize = 1024;

/// A kernel remembers its values at lags below this.
const NEAR: usize = 64;

pub struct Gpr;

/// Matérn kernels of order 1/2, 3/2 and 5/2, and their limit, the paper's radial basis function.
const SHAPES: [fn(f64) -> f64; 4] = [
    |r| (-r).exp(),
    |r| (1.0 + r) * (-r).exp(),
    |r| (1.0 + r + r * r / 3.0) * (-r).exp(),
    |r| (-r * r / 8.0).exp(),
];

#[derive(Clone, Copy)]
struct Kernel<'a> {
    shape: fn(f64) -> f64,
    /// The logarithms of the lengths along x₂ and x₁, in pixels, and of the noise variance.
    logs: [f64; 3],
    /// The distance that each lag along x₂ and x₁ stands for.
    distances: &'a [Vec<f64>; 2],
}

/// On a circle the chord is the distance that keeps a kernel positive definite.
fn distances(side: usize, periodic: bool) -> Vec<f64> {
    let chord = |lag: f64| (PI * lag / side as f64).sin() * side as f64 / PI;
    (0..side).map(|lag| if periodic { chord(lag as f64) } else { lag as f64 }).collect()
}

impl Kernel<'_> {
    fn between(&self) -> impl Fn(Pixel, Pixel) -> f64 {
        let [per_x2, per_x1, _] = self.logs.map(|log| (-log).exp());
        let remembered = vec![OnceCell::new(); NEAR * NEAR];
        move |a, b| {
            let lag = (a.0.abs_diff(b.0), a.1.abs_diff(b.1));
            let value = || {
                let along_x2 = self.distances[0][lag.0] * per_x2;
                let along_x1 = self.distances[1][lag.1] * per_x1;
                (self.shape)((along_x2 * along_x2 + along_x1 * along_x1).sqrt())
            };
            match lag.0.max(lag.1) < NEAR {
                true => *remembered[lag.0 * NEAR + lag.1].get_or_init(value),
                false => value(),
            }
        }
    }

    fn factor(&self, pixels: &[Pixel]) -> Option<Llt<f64>> {
        let (between, noise) = (self.between(), self.logs[2].exp());
        let entry = |i: usize, j: usize| match i.cmp(&j) {
            std::cmp::Ordering::Less => 0.0,
            std::cmp::Ordering::Equal => 1.0 + noise,
            std::cmp::Ordering::Greater => between(pixels[i], pixels[j]),
        };
        Mat::from_fn(pixels.len(), pixels.len(), entry).llt(Side::Lower).ok()
    }

    /// Twice the negative log-likelihood of one value, at the best variance, up to a constant.
    fn misfit(&self, samples: &[(&[Pixel], Mat<f64>)]) -> f64 {
        let (mut squares, mut volume, mut count) = (0.0, 0.0, 0.0);
        for (pixels, values) in samples {
            let Some(factor) = self.factor(pixels) else { return f64::INFINITY };
            let mut white = values.clone();
            solve_lower_triangular_in_place(factor.L(), white.as_mut(), Par::Seq);
            squares += white.squared_norm_l2() / values.ncols() as f64;
            volume += (0..pixels.len()).map(|i| 2.0 * factor.L()[(i, i)].ln()).sum::<f64>();
            count += pixels.len() as f64;
        }
        (squares / count).max(f64::MIN_POSITIVE).ln() + volume / count
    }

    /// A compass search over the parameters. Returns the misfit too.
    fn tuned(mut self, samples: &[(&[Pixel], Mat<f64>)]) -> (f64, Self) {
        const MOVES: [[f64; 3]; 3] = [[1.0, 1.0, 0.0], [0.5, -0.5, 0.0], [0.0, 0.0, 4.0]];
        const BOUNDS: [(f64, f64); 3] = [(-1.5, 8.0), (-1.5, 8.0), (-20.0, 1.0)];
        let mut best = self.misfit(samples);
        for stride in [0.8, 0.4, 0.2, 0.1] {
            for (direction, sign) in MOVES.iter().flat_map(|m| [(m, stride), (m, -stride)]) {
                loop {
                    let moved = |i: usize| self.logs[i] + sign * direction[i];
                    let logs = [0, 1, 2].map(|i| moved(i).clamp(BOUNDS[i].0, BOUNDS[i].1));
                    let trial = Self { logs, ..self };
                    let misfit = trial.misfit(samples);
                    if misfit > best - 1e-4 {
                        break;
                    }
                    (best, self) = (misfit, trial);
                }
            }
        }
        (best, self)
    }
}

/// One row per pixel and one column per plane.
fn values_at(planes: ArrayView3<f32>, pixels: &[Pixel]) -> Mat<f64> {
    Mat::from_fn(pixels.len(), planes.dim().0, |i, plane| {
        f64::from(planes[[plane, pixels[i].0, pixels[i].1]])
    })
}

fn fit<'a>(planes: ArrayView3<f32>, holes: &[Hole], distances: &'a [Vec<f64>; 2]) -> Kernel<'a> {
    let stride = planes.dim().0.div_ceil(FIT_PLANES) as isize;
    let planes = planes.slice_axis(Axis(0), Slice::new(0, None, stride));
    let chosen = holes.iter().step_by(holes.len().div_ceil(FIT_HOLES));
    let bands = chosen.map(|hole| &hole.band[..hole.band.len().min(FIT_PIXELS)]);
    let samples: Vec<_> = bands.map(|band| (band, values_at(planes, band))).collect();
    let tuned = |shape| Kernel { shape, logs: [1.5, 1.5, -6.0], distances }.tuned(&samples);
    SHAPES.into_par_iter().map(tuned).min_by(|a, b| a.0.total_cmp(&b.0)).expect("four shapes").1
}

impl Method for Gpr {
    fn propose(&self, damaged: &Damaged) -> Result<Array4<f32>> {
        let (Damaged { mask, .. }, periodic) = (damaged, damaged.domain.is_periodic());
        let holes = holes(mask, periodic);
        let distances = [mask.size().0, mask.size().1].map(|side| distances(side, periodic));
        let mean = mask.known_mean(damaged.planes);
        let mut planes = &damaged.planes - &mean;
        planes.axis_iter_mut(Axis(3)).par_bridge().try_for_each(|mut component| {
            let kernel = fit(component.view(), &holes, &distances);
            let between = kernel.between();
            for Hole { gap, band } in &holes {
                let factor = kernel.factor(band).context("the fitted kernel is singular")?;
                let weights = factor.solve(values_at(component.view(), band));
                for gap in gap.chunks(BATCH) {
                    let reach =
                        Mat::from_fn(gap.len(), band.len(), |i, j| between(gap[i], band[j]));
                    let predicted = reach * &weights;
                    for (plane, i) in ndarray::indices((predicted.ncols(), gap.len())) {
                        component[[plane, gap[i].0, gap[i].1]] = predicted[(i, plane)] as f32;
                    }
                }
            }
            anyhow::Ok(())
        })?;
        Ok(planes + &mean)
    }
}
