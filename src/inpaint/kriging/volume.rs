//! Kriging of a solenoidal field whose gap is the same at every x₃.
//!
//! Such a gap does not couple different k₃, so each k₃ ≥ 0 is a complex problem in a plane.

use ndarray::{Array2, Array4, ArrayView4, Axis, s};
use num_complex::Complex64;
use rayon::prelude::*;

use super::conditioner::Conditioner;
use super::spectrum::{Layer, Spectrum};
use crate::inpaint::Mask;
use crate::inpaint::fourier::{Fourier, wavenumber};
use crate::inpaint::mask::Pixel;

/// Conjugate-gradient steps for an empty layer, and for one that holds all the energy.
const ITERATIONS: [usize; 2] = [100, 1000];

/// Calls `fill` with the k₃ of each layer, the layer, and the iterations that its share of the
/// energy is worth. The layers are independent, so all cores work on them.
pub fn fill_each(layers: &mut [Layer], fill: impl Fn(usize, &mut Layer, usize) + Sync) {
    let energy = |layer: &Layer| layer.iter().map(Complex64::norm_sqr).sum::<f64>();
    let (total, [least, most]) = (layers.iter().map(energy).sum::<f64>(), ITERATIONS);
    layers.iter_mut().enumerate().par_bridge().for_each(|(k3, layer)| {
        let more = (most - least) as f64 * (energy(layer) / total).sqrt();
        fill(k3, layer, least + more as usize);
    });
}

/// The x₃ modes of a field, for k₃ = 0, 1, …
pub fn layers_of(field: ArrayView4<f32>) -> Vec<Layer> {
    let (depth, height, width, components) = field.dim();
    let mut layers = vec![Layer::zeros((components, height, width)); depth / 2 + 1];
    let fourier = Fourier::new((1, depth));
    for (x2, x1, c) in ndarray::indices((height, width, components)) {
        let line = field.slice(s![.., x2, x1, c]).mapv(f64::from).insert_axis(Axis(0));
        for (layer, mode) in layers.iter_mut().zip(fourier.modes_of(line.view())) {
            layer[[c, x2, x1]] = mode;
        }
    }
    layers
}

pub fn field_of(layers: &[Layer], depth: usize) -> Array4<f32> {
    let (components, height, width) = layers[0].dim();
    let mut field = Array4::zeros((depth, height, width, components));
    let fourier = Fourier::new((1, depth));
    for (x2, x1, c) in ndarray::indices((height, width, components)) {
        let mut line = Array2::from_shape_fn((1, depth), |(_, k3)| match layers.get(k3) {
            Some(layer) => layer[[c, x2, x1]],
            None => layers[depth - k3][[c, x2, x1]].conj(),
        });
        fourier.backward(line.view_mut());
        field.slice_mut(s![.., x2, x1, c]).zip_mut_with(&line.row(0), |to, v| *to = v.re as f32);
    }
    field
}

pub fn modes_of(fourier: &Fourier, mut layer: Layer) -> Layer {
    layer.outer_iter_mut().for_each(|component| fourier.forward(component));
    layer
}

fn wavevector((i2, i1): Pixel, (height, width): Pixel, k3: usize) -> [f64; 3] {
    [wavenumber(i1, width), wavenumber(i2, height), k3 as f64]
}

fn length_squared(k: [f64; 3]) -> f64 {
    k.iter().map(|k| k * k).sum()
}

/// The projector onto what is free at a mode: the directions across k, or none if |k|² ≤ `fixed`.
fn freedom(k: [f64; 3], fixed: f64) -> Array2<Complex64> {
    let (square, free) = (length_squared(k), f64::from(length_squared(k) > fixed));
    Array2::from_shape_fn((3, 3), |(a, b)| {
        (free * (f64::from(a == b) - k[a] * k[b] / square.max(1.0))).into()
    })
}

/// The power per mode of the white noise that would explain the divergence at the known pixels.
///
/// Sampled or rounded data is not quite solenoidal. A prior that insisted would explain the
/// difference by huge values in the gap. The median ignores what a rough fill spreads around it.
pub fn noise_of(modes: &Layer, mask: &Mask, k3: usize, fourier: &Fourier) -> f64 {
    let (size, mut gain) = (mask.size(), 0.0);
    let mut divergence = Array2::from_shape_fn(size, |(i2, i1)| {
        let k = wavevector((i2, i1), size, k3);
        gain += length_squared(k);
        (0..3).map(|c| modes[[c, i2, i1]] * k[c]).sum::<Complex64>()
    });
    fourier.backward(divergence.view_mut());
    let known = divergence.iter().zip(mask.view()).filter(|(_, missing)| !**missing);
    let mut squares: Vec<f64> = known.map(|(value, _)| value.norm_sqr()).collect();
    let middle = squares.len() / 2;
    2.0 * *squares.select_nth_unstable_by(middle, f64::total_cmp).1 / gain
}

/// The part of `spectrum` that a solenoidal field can have at `k3`.
pub fn solenoidal(spectrum: &Spectrum, k3: usize) -> Spectrum {
    spectrum.projected(|mode| freedom(wavevector(mode, spectrum.size(), k3), -1.0))
}

/// The largest |k|² at which a low-pass field has more than rounding errors.
fn reach_of(field: ArrayView4<f32>, fourier: &Fourier) -> f64 {
    let size = (field.dim().1, field.dim().2);
    let threshold = 1e-10 * field.mapv(f64::from).pow2().mean().unwrap_or(0.0);
    let reach = |(k3, layer): (usize, Layer)| {
        let modes = modes_of(fourier, layer);
        let present = modes.indexed_iter().filter(|(_, value)| value.norm_sqr() > threshold);
        let squares =
            present.map(|((_, i2, i1), _)| length_squared(wavevector((i2, i1), size, k3)));
        squares.fold(-1.0, f64::max)
    };
    layers_of(field).into_iter().enumerate().map(reach).fold(-1.0, f64::max)
}

/// Bends `proposal` into the nearest solenoidal field that equals `known` outside the gap and has
/// the modes of the low-pass `guess`. Distance is measured by the proposal's own spectrum.
pub fn reconcile(
    proposal: ArrayView4<f32>,
    known: ArrayView4<f32>,
    mask: &Mask,
    guess: Option<ArrayView4<f32>>,
) -> Array4<f32> {
    let (size, fourier) = (mask.size(), Fourier::new(mask.size()));
    let fixed = guess.map_or(-1.0, |guess| reach_of(guess, &fourier));
    let zeros = Array4::zeros(known.dim());
    let guess = guess.map_or(zeros.view(), |guess| guess.reborrow());
    let mut layers = layers_of((&known - &guess).view());
    let proposed = layers_of(proposal);
    fill_each(&mut layers, |k3, layer, iterations| {
        let projector = |mode| freedom(wavevector(mode, size, k3), fixed);
        let mut trend = modes_of(&fourier, proposed[k3].clone());
        let spectrum = Spectrum::measure([trend.clone()].into_iter())
            .projected(projector)
            .with_noise(noise_of(&trend, mask, k3, &fourier));
        for (i2, i1) in ndarray::indices(size) {
            let mut vector = trend.slice_mut(s![.., i2, i1]);
            let free = projector((i2, i1)).dot(&vector);
            vector.assign(&free);
        }
        trend.outer_iter_mut().for_each(|component| fourier.backward(component));
        *layer -= &trend;
        for (x2, x1) in mask.gap() {
            layer.slice_mut(s![.., x2, x1]).fill(Complex64::ZERO);
        }
        Conditioner::new(&spectrum, mask, 0).fill_layer(layer, iterations);
        *layer += &trend;
    });
    field_of(&layers, known.dim().0) + guess
}
