//! Statistics of one set of planes, to be laid over those of the truth.

use ndarray::{Array2, ArrayView3, ArrayView4, Axis};
use num_complex::Complex64;
use serde::Serialize;

use super::histogram::Histogram;
use super::magnitude;
use super::survey::Survey;
use crate::inpaint::calculus::{Calculus, component, of_each};
use crate::inpaint::{Domain, Mask};

/// The separations of the structure functions, at most.
const SEPARATIONS: usize = 24;

/// Of the magnitude of a vector, or of a scalar.
#[derive(Serialize)]
pub struct Distribution {
    /// Over whole planes.
    pub pdf: Histogram,
    /// The greatest value in the gap of each plane.
    pub maxima: Vec<f32>,
}

#[derive(Serialize)]
pub struct Statistics {
    pub value: Distribution,
    pub vorticity: Option<Distribution>,
    pub vorticity_spectrum: Option<Vec<f64>>,
    /// Of the subgrid energy transfer in the gap.
    pub transfer: Option<Histogram>,
    /// In pixels.
    pub separations: Vec<usize>,
    /// For each separation, ⟨δvᵖ⟩ of the longitudinal increments for p = 1 to 4 (Eq. 9).
    pub structure: Vec<[f64; 4]>,
}

impl Distribution {
    fn of(planes: ArrayView4<f32>, mask: &Mask) -> Self {
        let (values, gap) = (planes.map_axis(Axis(3), magnitude), mask.gap());
        let maxima = values
            .outer_iter()
            .map(|plane| gap.iter().map(|&at| plane[at]).fold(f32::MIN, f32::max));
        Self {
            maxima: maxima.collect(),
            pdf: Histogram::of(values.flatten().as_slice().expect("a row")),
        }
    }
}

/// Π = ∂ⱼv̄ᵢ (bar(vᵢvⱼ) − bar(v̄ᵢv̄ⱼ)) for i, j = 1, 2 (Eq. 7). The bar keeps |k| ≤ `cutoff`.
fn transfer(plane: ArrayView3<f32>, calculus: &Calculus, cutoff: f64) -> Array2<f64> {
    let low = |[k1, k2]: [f64; 2]| Complex64::from(f64::from(k1 * k1 + k2 * k2 <= cutoff * cutoff));
    let bar = |f: &Array2<f64>| calculus.fourier.filter(f.view(), low);
    let v = [0, 1].map(|i| component(plane, i));
    let coarse = v.each_ref().map(bar);
    let term = |(i, j): (usize, usize)| {
        let mut strain = calculus.derivative(coarse[i].view(), j);
        if i != j {
            strain += &calculus.derivative(coarse[j].view(), i);
        }
        strain * bar(&(&v[i] * &v[j] - &coarse[i] * &coarse[j]))
    };
    term((0, 0)) + term((0, 1)) + term((1, 1))
}

/// Adds to `sums` the powers of the increments from row to row of `values`, and their number.
fn add_increments(values: &[f64], width: usize, rows: usize, wrap: bool, sums: &mut [f64; 5]) {
    let (near, far) = values.split_at(rows * width);
    let wrapped = if wrap { near } else { &[] };
    for (to, from) in [(far, values), (wrapped, &values[far.len()..])] {
        for (to, from) in to.iter().zip(from) {
            let (step, square) = (to - from, (to - from).powi(2));
            let powers = [step, square, step * square, square * square, 1.0];
            *sums = std::array::from_fn(|order| sums[order] + powers[order]);
        }
    }
}

/// Of the increments of v₁ along x₁ and of v₂ along x₂, or of a scalar along both.
fn structure(planes: ArrayView4<f32>, separations: &[usize], domain: Domain) -> Vec<[f64; 4]> {
    let sums = of_each(planes, |plane| {
        let along_x2 = component(plane, 1.min(plane.dim().2 - 1));
        let along_x1 = component(plane, 0).reversed_axes().as_standard_layout().into_owned();
        let mut sums = vec![[0.0; 5]; separations.len()];
        for values in [along_x1, along_x2] {
            let (flat, wrap) = (values.as_slice().expect("standard layout"), domain.is_periodic());
            for (&rows, sums) in separations.iter().zip(&mut sums) {
                add_increments(flat, values.ncols(), rows, wrap, sums);
            }
        }
        sums
    });
    let total = |r: usize, order: usize| sums.iter().map(|plane| plane[r][order]).sum::<f64>();
    (0..separations.len()).map(|r| [0, 1, 2, 3].map(|p| total(r, p) / total(r, 4))).collect()
}

impl Statistics {
    pub fn of(
        planes: ArrayView4<f32>,
        vorticity: Option<ArrayView4<f32>>,
        mask: &Mask,
        domain: Domain,
    ) -> Self {
        let (_, height, width, components) = planes.dim();
        let (calculus, gap) = (Calculus::new((height, width), domain), mask.gap());
        let in_gap = |plane: ArrayView3<f32>| -> Vec<f32> {
            // The paper's cutoff is 16 on 64² planes.
            let transfer = transfer(plane, &calculus, height.max(width) as f64 / 4.0);
            gap.iter().map(|&pixel| transfer[pixel] as f32).collect()
        };
        let transfers = || of_each(planes, in_gap).concat();
        let farthest = (height.min(width) / 2) as f64;
        let separation = |i| farthest.powf(i as f64 / (SEPARATIONS - 1) as f64).round() as usize;
        let mut separations: Vec<usize> = (0..SEPARATIONS).map(separation).collect();
        separations.dedup();
        Self {
            value: Distribution::of(planes, mask),
            vorticity: vorticity.map(|vorticity| Distribution::of(vorticity, mask)),
            vorticity_spectrum: vorticity.map(|planes| Survey::of(planes, domain).spectrum),
            transfer: (components >= 2).then(|| Histogram::of(&transfers())),
            structure: structure(planes, &separations, domain),
            separations,
        }
    }
}

#[cfg(test)]
mod tests {
    use std::f64::consts::TAU;

    use ndarray::{Array4, s};

    use super::*;

    fn plane(velocity: impl Fn(f64, f64) -> [f64; 2]) -> Array4<f32> {
        let x = |index: usize| TAU * index as f64 / 32.0;
        Array4::from_shape_fn((1, 32, 32, 2), |(_, x2, x1, c)| velocity(x(x1), x(x2))[c] as f32)
    }

    #[test]
    fn the_transfer_of_a_triad_is_exact() {
        // v̄₁ = sin x₂ is sheared, and the small scales have ⟨v₁v₂⟩ = ½.
        let v = plane(|x1, x2| [x2.sin() + (10.0 * x1).cos(), (10.0 * x1).cos()]);
        let found =
            transfer(v.slice(s![0, .., .., ..]), &Calculus::new((32, 32), Domain::Periodic), 8.0);
        for ((x2, _), value) in found.indexed_iter() {
            assert!((value - 0.5 * (TAU * x2 as f64 / 32.0).cos()).abs() < 1e-5);
        }
    }

    #[test]
    fn the_structure_functions_of_a_wave_are_exact() {
        let v = plane(|x1, x2| [x1.sin(), x2.sin()]);
        // A quarter wave apart, the increment is a wave of amplitude √2.
        let found = structure(v.view(), &[8], Domain::Periodic)[0];
        assert!(
            found.iter().zip([0.0, 1.0, 0.0, 1.5]).all(|(a, b)| (a - b).abs() < 1e-6),
            "{found:?}"
        );
    }
}
