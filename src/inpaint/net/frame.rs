//! Fitting planes of any size to networks that halve them four times.

use std::ops::Range;

use tch::Tensor;

use super::device::device;
use super::layers::{Edge, Weights, channels_first, channels_last, leaky};
use crate::inpaint::mask::Pixel;

/// Pixels along one cell of the coarsest level.
pub const CELL: i64 = 16;

/// Rows and columns, which may reach past the edges.
pub type Window = [Range<i64>; 2];

/// A window of `x`. Past an edge the plane repeats, or else its last line does.
pub fn window_of(x: &Tensor, window: &Window, edge: Edge) -> Tensor {
    window.iter().zip(1..).fold(x.shallow_clone(), |x, (range, axis)| {
        let side = x.size()[axis as usize];
        if range.start >= 0 && range.end <= side {
            return x.narrow(axis, range.start, range.end - range.start);
        }
        let place = |i: i64| match edge {
            Edge::Periodic => i.rem_euclid(side),
            Edge::Reflecting => i.clamp(0, side - 1),
        };
        let lines: Vec<i64> = range.clone().map(place).collect();
        x.index_select(axis, &Tensor::from_slice(&lines).to_device(device()))
    })
}

/// A plane, widened to whole cells.
pub struct Frame {
    window: Window,
    pub edge: Edge,
}

impl Frame {
    pub fn new(size: Pixel, edge: Edge) -> Self {
        let window = [size.0, size.1].map(|side| {
            // A widened plane is no longer periodic, so its seam is kept away from the data.
            let margin = if edge == Edge::Periodic && side as i64 % CELL != 0 { CELL } else { 0 };
            -margin..side.next_multiple_of(CELL as usize) as i64 + margin
        });
        Self { window, edge }
    }

    pub fn widen(&self, x: &Tensor) -> Tensor {
        window_of(x, &self.window, self.edge)
    }

    /// Where a window of the plane lies in the frame.
    pub fn place(&self, window: &Window) -> Window {
        [0, 1].map(|i| window[i].start - self.window[i].start..window[i].end - self.window[i].start)
    }
}

/// Transposed convolutions of stride 2 that compute one window of their output and nothing else.
pub struct Expander {
    layers: Vec<(Tensor, Tensor)>,
    side: i64,
    /// The window of each level, from the input to the output.
    windows: Vec<Window>,
    edge: Edge,
}

impl Expander {
    pub fn new(
        weights: &mut Weights,
        widths: &[i64],
        side: i64,
        window: Window,
        edge: Edge,
    ) -> Self {
        let mut windows = vec![window];
        let layer = |(level, pair): (usize, &[i64])| {
            let reach = (side - 1) / 2;
            let coarser = windows[0].clone().map(|range| {
                (range.start + reach - side + 2).div_euclid(2)
                    ..(range.end + reach + 1).div_euclid(2)
            });
            windows.insert(0, coarser);
            let (name, gain) = if level + 2 == widths.len() {
                ("output".into(), 0.5)
            } else {
                (format!("up{level}"), 1.4)
            };
            let deviation = 2.0 * gain / ((pair[0] * side * side) as f32).sqrt();
            let weight = weights.random(
                format!("{name}.weight"),
                &[pair[0], side, side, pair[1]],
                deviation,
            );
            (weight, weights.constant(format!("{name}.bias"), pair[1], 0.0))
        };
        let layers = widths.windows(2).enumerate().map(layer).collect();
        Self { layers, side, windows, edge }
    }

    /// `x` is the whole coarsest level. Every layer but the last ends in a leaky ReLU.
    pub fn apply(&self, x: &Tensor) -> Tensor {
        let side = self.side;
        let mut x = window_of(x, &self.windows[0], self.edge).contiguous();
        for (level, (weight, bias)) in self.layers.iter().enumerate() {
            let (weight, crop) = (channels_first(weight), side - 2);
            let wide = channels_first(&x).conv_transpose2d(&weight, Some(bias), 2, crop, 0, 1, 1);
            let wanted = [0, 1].map(|i| {
                let first = 2 * self.windows[level][i].start - (side - 1) / 2 + crop;
                self.windows[level + 1][i].start - first..self.windows[level + 1][i].end - first
            });
            x = window_of(&channels_last(&wide), &wanted, self.edge);
            if level + 1 < self.layers.len() {
                x = leaky(&x);
            }
        }
        x
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::inpaint::net::device::noise;
    use rand::SeedableRng;

    #[test]
    fn a_window_is_part_of_the_whole_periodic_output() {
        let x = noise(&[1, 4, 4, 3], 1.0, &mut rand_chacha::ChaCha8Rng::seed_from_u64(0));
        for side in [4, 5] {
            let expand = |x: &Tensor, window| {
                Expander::new(&mut Weights::new(1), &[3, 4, 2], side, window, Edge::Periodic)
                    .apply(x)
            };
            let whole = expand(&x, [0..16, 0..16]);
            let part = window_of(&whole, &[3..8, 6..16], Edge::Periodic);
            assert!(expand(&x, [3..8, 6..16]).allclose(&part, 1e-5, 1e-5, false));
            assert!(expand(&x.roll(1, 1), [0..16, 0..16]).allclose(
                &whole.roll(4, 1),
                1e-5,
                1e-5,
                false
            ));
        }
    }
}
