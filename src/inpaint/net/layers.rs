//! Named weights, and the layers that the networks share.

use rand::SeedableRng;
use rand_chacha::ChaCha8Rng;
use tch::{Kind, Tensor};

use super::device::{device, noise, tensor_from};

/// What a convolution sees past the edge of a plane.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Edge {
    Periodic,
    Reflecting,
}

impl Edge {
    pub fn of(periodic: bool) -> Self {
        if periodic { Self::Periodic } else { Self::Reflecting }
    }
}

pub type Named = Vec<(String, Tensor)>;

/// The trainable tensors of a network, in the order they were made.
pub struct Weights {
    pub named: Named,
    rng: ChaCha8Rng,
}

impl Weights {
    pub fn new(seed: u64) -> Self {
        Self { named: Vec::new(), rng: ChaCha8Rng::seed_from_u64(seed) }
    }

    /// Handles to the same memory.
    pub fn shared(&self) -> Named {
        self.named.iter().map(|(name, weight)| (name.clone(), weight.shallow_clone())).collect()
    }

    fn add(&mut self, name: String, value: Tensor) -> Tensor {
        let weight = value.set_requires_grad(true);
        self.named.push((name, weight.shallow_clone()));
        weight
    }

    pub fn random(&mut self, name: String, shape: &[i64], deviation: f32) -> Tensor {
        let value = noise(shape, deviation, &mut self.rng);
        self.add(name, value)
    }

    pub fn constant(&mut self, name: String, length: i64, value: f64) -> Tensor {
        self.add(name, Tensor::full([length], value, (Kind::Float, device())))
    }

    /// A convolution that at first multiplies the size of its input by `gain`.
    pub fn conv(&mut self, name: &str, [from, to]: [i64; 2], kernel: Kernel, gain: f32) -> Conv {
        let side = kernel.side;
        let deviation = gain / ((from * side * side) as f32).sqrt();
        let weight = self.random(format!("{name}.weight"), &[to, side, side, from], deviation);
        Conv { weight, bias: self.constant(format!("{name}.bias"), to, 0.0), kernel }
    }
}

#[derive(Clone, Copy)]
pub struct Kernel {
    pub side: i64,
    pub stride: i64,
    pub edge: Edge,
}

pub struct Conv {
    weight: Tensor,
    bias: Tensor,
    kernel: Kernel,
}

impl Conv {
    pub fn apply(&self, x: &Tensor) -> Tensor {
        let Kernel { side, stride, edge } = self.kernel;
        let padded = channels_first(&pad(x, (side - stride + 1) / 2, edge));
        let weight = channels_first(&self.weight);
        channels_last(&padded.conv2d(&weight, Some(&self.bias), stride, 0, 1, 1))
    }
}

pub fn channels_first(x: &Tensor) -> Tensor {
    x.permute([0, 3, 1, 2])
}

pub fn channels_last(x: &Tensor) -> Tensor {
    x.permute([0, 2, 3, 1])
}

/// Adds `margin` pixels on each side. Splitting and joining has a far cheaper gradient than slicing.
fn pad(x: &Tensor, margin: i64, edge: Edge) -> Tensor {
    if margin == 0 {
        return x.shallow_clone();
    }
    [1, 2].into_iter().fold(x.shallow_clone(), |x, axis| {
        let side = x.size()[axis as usize];
        if side <= 2 * margin {
            return Tensor::cat(&[&x, &x, &x], axis).narrow(axis, side - margin, side + 2 * margin);
        }
        if edge == Edge::Reflecting {
            let mirror = |start| x.narrow(axis, start, margin).flip([axis]);
            return Tensor::cat(&[&mirror(1), &x, &mirror(side - margin - 1)], axis);
        }
        let parts = x.split_with_sizes([margin, side - 2 * margin, margin], axis);
        Tensor::cat(&[2, 0, 1, 2, 0].map(|part| &parts[part]), axis)
    })
}

/// LeakyReLU with the slope 0.2 of both papers.
pub fn leaky(x: &Tensor) -> Tensor {
    // tch's `leaky_relu` has a fixed slope. Its derivative at x, times x, is the same function.
    Tensor::leaky_relu_backward(&x.detach(), x, 0.2, false)
}

/// Gives each channel zero mean and unit variance over the batch and the plane, then a gain and a bias.
pub fn standardize(x: &Tensor, affine: Option<&[Tensor; 2]>) -> Tensor {
    let [gain, bias] = [0, 1].map(|i| affine.map(|pair| &pair[i]));
    channels_last(&channels_first(x).batch_norm(gain, bias, None, None, true, 0.0, 1e-5, true))
}

/// Spreads the channels of each cell over 2×2 pixels.
pub fn unfold_cells(x: &Tensor) -> Tensor {
    let (count, height, width, _) = x.size4().expect("planes");
    let rows = x.reshape([count, height, width, 2, -1]).transpose(2, 3);
    rows.reshape([count, 2 * height, 2 * width, -1])
}

/// The mean of `values` over the pixels where `gap` is one.
pub fn gap_mean(values: &Tensor, gap: &Tensor) -> Tensor {
    (values * gap).mean(Kind::Float) / gap.mean(Kind::Float)
}

/// The matrix `[to, from]` that interpolates linearly between cell centres.
pub fn interpolation(from: usize, to: usize, edge: Edge) -> Tensor {
    let mut matrix = vec![0.0; to * from];
    for (index, row) in matrix.chunks_mut(from).enumerate() {
        let place = (index as f32 + 0.5) * from as f32 / to as f32 - 0.5;
        for source in [place.floor(), place.floor() + 1.0] {
            let column = match edge {
                Edge::Periodic => (source as isize).rem_euclid(from as isize),
                _ => (source as isize).clamp(0, from as isize - 1),
            };
            row[column as usize] += 1.0 - (place - source).abs();
        }
    }
    tensor_from(&matrix, &[to as i64, from as i64])
}
