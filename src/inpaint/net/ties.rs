//! Tying weights together, so that a network commutes with the symmetries of a rotating flow: the
//! quarter turn (x₁, x₂) → (−x₂, x₁), and v₃ → −v₃.
//!
//! Each symmetry moves every channel onto another, perhaps with a sign, as in Cohen and Welling,
//! "Group equivariant convolutional networks". A kernel commutes with it if each weight equals its
//! image. Weights that start so stay so while their gradients are averaged over the images, and the
//! network then learns from all eight images of a plane for the cost of one.

use tch::{Kind, Tensor};

use super::device::{device, tensor_from};
use super::layers::Named;

/// The symmetries: four turns, each with and without the change of sign.
pub const IMAGES: usize = 8;
/// Weights are tied if they are this near their mean images. Model files round them to 5e-4.
const TOLERANCE: f64 = 0.01;

/// A channel or a weight, and a sign.
type Image = (usize, f32);

#[derive(Clone, Copy)]
struct Channel {
    turned: Image,
    mirrored: Image,
    /// Where its values lie, from the middle of their pixel, in half pixels along x₁ and x₂.
    offset: [i64; 2],
}

/// What the symmetries do to the channels of a layer.
#[derive(Clone)]
pub struct Channels(Vec<Channel>);

impl Channels {
    fn from_fn(count: usize, images: impl Fn(usize) -> [Image; 2]) -> Self {
        let channel = |[turned, mirrored]: [Image; 2]| Channel { turned, mirrored, offset: [0; 2] };
        Self((0..count).map(images).map(channel).collect())
    }

    /// One component is a scalar; of more, the first three are a velocity.
    pub fn of_flow(components: usize) -> Self {
        Self::from_fn(components, |c| match c {
            0 if components > 1 => [(1, 1.0), (0, 1.0)],
            1 => [(0, -1.0), (1, 1.0)],
            2 => [(2, 1.0), (2, -1.0)],
            _ => [(c, 1.0); 2],
        })
    }

    /// Channels that only trade places, which any activation respects. A flow without v₃ would fill
    /// mirrored channels with the same values, so it has none.
    pub fn hidden(count: usize, components: usize) -> Self {
        let mirror = if components >= 3 { 4 } else { 0 };
        Self::from_fn(count, |c| [(c / 4 * 4 + (c + 1) % 4, 1.0), (c ^ mirror, 1.0)])
    }

    pub fn count(&self) -> i64 {
        self.0.len() as i64
    }

    /// Copies of these channels, one after another. Copy i turns into copy `turns[i]`.
    fn copies(&self, turns: &[Image], offsets: &[[i64; 2]]) -> Self {
        let count = self.0.len();
        let copy = |(index, (&(to, sign), &offset)): (usize, (&Image, _))| {
            self.0.iter().map(move |Channel { turned, mirrored, .. }| Channel {
                turned: (to * count + turned.0, sign * turned.1),
                mirrored: (index * count + mirrored.0, mirrored.1),
                offset,
            })
        };
        Self(turns.iter().zip(offsets).enumerate().flat_map(copy).collect())
    }

    /// The forward differences along x₂, then along x₁.
    pub fn differences(&self) -> Self {
        self.copies(&[(1, -1.0), (0, 1.0)], &[[0, 1], [1, 0]])
    }

    /// These channels at the four pixels of a cell, row by row.
    pub fn in_cells(&self) -> Self {
        self.copies(&[1, 3, 0, 2].map(|pixel| (pixel, 1.0)), &[[0; 2]; 4])
    }

    pub fn then(mut self, next: Self) -> Self {
        let after = |(c, sign): Image, first: usize| (first + c, sign);
        let first = self.0.len();
        self.0.extend(next.0.into_iter().map(|Channel { turned, mirrored, offset }| Channel {
            turned: after(turned, first),
            mirrored: after(mirrored, first),
            offset,
        }));
        self
    }
}

/// A convolution, whose kernel is `[to, x₂, x₁, from]`.
pub struct Wiring {
    pub from: Channels,
    pub to: Channels,
    pub side: usize,
}

impl Wiring {
    /// That of the biases: a kernel of one pixel, on a constant.
    fn of_bias(&self) -> Self {
        Self { from: Channels::of_flow(1), to: self.to.clone(), side: 1 }
    }

    /// The image of a weight, unless it falls outside the kernel.
    fn image(&self, (index, sign): Image, turn: bool) -> Option<Image> {
        let (inputs, side) = (self.from.0.len(), self.side);
        let (from, to) = (self.from.0[index % inputs], self.to.0[index / inputs / side / side]);
        let mut pixel = [index / inputs % side, index / inputs / side % side];
        let [(input, a), (output, b)] =
            [from, to].map(|channel| if turn { channel.turned } else { channel.mirrored });
        if turn {
            let last = side as i64 - 1;
            let [x1, x2] = [0, 1].map(|axis| 2 * pixel[axis] as i64 - last + from.offset[axis]);
            for (axis, x) in [-x2, x1].into_iter().enumerate() {
                let place = (x + last - self.from.0[input].offset[axis]) / 2;
                pixel[axis] = (0..=last).contains(&place).then_some(place as usize)?;
            }
        }
        Some((((output * side + pixel[1]) * side + pixel[0]) * inputs + input, sign * a * b))
    }

    fn images(&self, index: usize) -> Option<[Image; IMAGES]> {
        let mut images = [(index, 1.0); IMAGES];
        for next in 1..IMAGES {
            images[next] = self.image(images[next - 1], next != IMAGES / 2)?;
        }
        Some(images)
    }
}

/// The sets of tied weights in one tensor.
struct Tie {
    /// The places and the signs of each set's weights, `[set, image]`.
    members: [Tensor; 2],
    /// The set and the sign of each weight. One that must be zero has that sign.
    sets: [Tensor; 2],
}

impl Tie {
    fn new(wiring: &Wiring) -> Self {
        let count = wiring.to.0.len() * wiring.side.pow(2) * wiring.from.0.len();
        let (mut members, mut sets) = (Vec::new(), vec![(0, 0.0); count]);
        for index in 0..count {
            let Some(images) = (sets[index].1 == 0.0).then(|| wiring.images(index)).flatten()
            else {
                continue;
            };
            // A weight that must equal its own negative is zero.
            let free = f32::from(!images.contains(&(index, -1.0)));
            images.iter().for_each(|&(place, sign)| sets[place] = (members.len(), sign * free));
            members.push(images);
        }
        let tensors = |images: &[Image], shape: &[i64]| {
            let (places, signs): (Vec<i64>, Vec<f32>) =
                images.iter().map(|&(place, sign)| (place as i64, sign)).unzip();
            [
                Tensor::from_slice(&places).view(shape).to_device(device()),
                tensor_from(&signs, shape),
            ]
        };
        let members = tensors(members.as_flattened(), &[-1, IMAGES as i64]);
        Self { members, sets: tensors(&sets, &[-1]) }
    }

    fn mean_image(&self, values: &Tensor) -> Tensor {
        let [places, signs] = &self.members;
        let means = (values.contiguous().take(places) * signs).mean_dim(1, false, Kind::Float);
        (means.take(&self.sets[0]) * &self.sets[1]).view_as(values)
    }
}

/// The ties of a network whose weights are the kernel and the biases of each convolution in turn.
pub struct Ties(Vec<Tie>);

impl Ties {
    pub fn new(wirings: &[Wiring]) -> Self {
        Self(wirings.iter().flat_map(|w| [Tie::new(w), Tie::new(&w.of_bias())]).collect())
    }

    /// Ties random weights, and keeps their size.
    pub fn impose(&self, weights: &Named) {
        let _guard = tch::no_grad_guard();
        for (tie, (_, weight)) in self.0.iter().zip(weights) {
            let tied = tie.mean_image(weight);
            weight.shallow_clone().copy_(&(&tied * (weight.norm() / (tied.norm() + 1e-30))));
        }
    }

    pub fn hold_for(&self, weights: &Named) -> bool {
        let _guard = tch::no_grad_guard();
        let square = |tensor: &Tensor| tensor.norm().double_value(&[]).powi(2);
        let (mut apart, mut size) = (0.0, 0.0);
        for (tie, (_, weight)) in self.0.iter().zip(weights) {
            apart += square(&(tie.mean_image(weight) - weight));
            size += square(weight);
        }
        apart <= TOLERANCE * TOLERANCE * size
    }

    pub fn average(&self, gradients: &mut [Tensor]) {
        self.0.iter().zip(gradients).for_each(|(tie, slope)| *slope = tie.mean_image(slope));
    }
}
