//! The flow's symmetries, and training planes drawn with them.

use ndarray::{ArrayView4, Axis, s};
use rand::Rng;
use tch::{Kind, Tensor};

use super::device::{device, tensor_from, tensor_of};
use super::model::Card;
use crate::inpaint::Domain;
use crate::inpaint::recipe::Symmetry;

/// Turns planes and their vectors about x₃ by `quarters`, and changes the sign of v₃ if `mirrored`.
/// One component is a scalar; of more, the first three are a velocity.
pub fn turned(planes: &Tensor, quarters: i64, mirrored: bool) -> Tensor {
    let (planes, components) = (planes.rot90(quarters, [2, 1]), planes.size()[3]);
    if components == 1 {
        return planes;
    }
    let (cos, sin) = [(1., 0.), (0., 1.), (-1., 0.), (0., -1.)][quarters.rem_euclid(4) as usize];
    let up = if mirrored { -1.0 } else { 1.0 };
    let matrix = [[cos, sin, 0., 0.], [-sin, cos, 0., 0.], [0., 0., up, 0.], [0., 0., 0., 1.]];
    let matrix = tensor_from(matrix.as_flattened(), &[4, 4]);
    planes.contiguous().matmul(&matrix.narrow(0, 0, components).narrow(1, 0, components))
}

/// The mean of `predict` over the turns in `quarters`, each undone again. Odd turns mirror v₃ too.
pub fn turned_mean(
    planes: &Tensor,
    quarters: &[i64],
    predict: impl Fn(&Tensor, i64) -> Tensor,
) -> Tensor {
    let each = |&q: &i64| turned(&predict(&turned(planes, q, q % 2 == 1), q), -q, q % 2 == 1);
    quarters.iter().map(each).sum::<Tensor>() / quarters.len() as f64
}

/// The most symmetry that `planes` do not contradict: shifts need a mean flow that is small, and
/// turns need a velocity whose two horizontal components are alike.
pub fn likely_symmetry(planes: ArrayView4<f32>, domain: Domain) -> Symmetry {
    let (count, height, width, components) = planes.dim();
    if !domain.is_periodic() {
        return Symmetry::None;
    }
    let moments = planes.axis_iter(Axis(3)).map(|values| {
        let sums = values.fold([0.0; 2], |[a, b], &v| [a + f64::from(v), b + f64::from(v).powi(2)]);
        sums.map(|sum| sum / values.len() as f64)
    });
    let moments: Vec<[f64; 2]> = moments.collect();
    let variance: f64 = moments.iter().map(|[mean, square]| square - mean * mean).sum();
    let steady = planes.mean_axis(Axis(0)).expect("a plane");
    let pattern: f64 =
        steady.axis_iter(Axis(2)).map(|mean| f64::from(mean.flatten().var(0.0))).sum();
    // The levels of a volume share their columns, which are no steady pattern.
    if domain != Domain::Volume && pattern > variance * (0.25 + 1.0 / count as f64) {
        return Symmetry::None;
    }
    let alike = |a: f64, b: f64| a < 1.5 * b && b < 1.5 * a;
    let centred = moments.iter().all(|[mean, square]| mean * mean < 0.01 * square);
    if components == 3 && height == width && centred && alike(moments[0][1], moments[1][1]) {
        Symmetry::Rotating
    } else {
        Symmetry::Shifts
    }
}

/// Scaled planes, on the device.
pub struct Samples {
    planes: Tensor,
    symmetry: Symmetry,
}

impl Samples {
    /// The planes at `indices`, one at a time so that no further copy is held.
    pub fn of(card: &Card, planes: ArrayView4<f32>, indices: &[usize]) -> Self {
        let (_, height, width, components) = planes.dim();
        let shape = [indices.len(), height, width, components].map(|side| side as i64);
        let all = Tensor::empty(shape, (Kind::Float, device()));
        for (place, &index) in (0..).zip(indices) {
            let plane = card.scaled(planes.slice(s![index..=index, .., .., ..]));
            all.narrow(0, place, 1).copy_(&tensor_of(plane.view()));
        }
        Self { planes: all, symmetry: card.symmetry }
    }

    pub fn len(&self) -> usize {
        self.planes.size()[0] as usize
    }

    pub fn draw(&self, count: usize, rng: &mut impl Rng) -> Tensor {
        let indices: Vec<usize> = (0..count).map(|_| rng.random_range(0..self.len())).collect();
        self.take(indices, rng)
    }

    /// These planes, each changed by a random symmetry.
    pub fn take(&self, indices: impl IntoIterator<Item = usize>, rng: &mut impl Rng) -> Tensor {
        let size = self.planes.size();
        let changed = |index: usize| {
            let mut plane = self.planes.narrow(0, index as i64, 1);
            if self.symmetry != Symmetry::None {
                plane = plane.roll([1, 2].map(|axis| rng.random_range(0..size[axis])), [1, 2]);
            }
            if self.symmetry == Symmetry::Rotating {
                plane = turned(&plane, rng.random_range(0..4), rng.random());
            }
            plane
        };
        Tensor::cat(&indices.into_iter().map(changed).collect::<Vec<_>>(), 0)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::inpaint::calculus::vorticity_planes;
    use crate::inpaint::net::device::{array_of, noise};
    use rand::SeedableRng;

    #[test]
    fn turning_keeps_cyclones_cyclones() {
        let planes = noise(&[1, 9, 9, 3], 1.0, &mut rand_chacha::ChaCha8Rng::seed_from_u64(0));
        let curl =
            |v: &Tensor| tensor_of(vorticity_planes(array_of(v).view(), Domain::Periodic).view());
        for quarters in 0..4 {
            let (there, expected) =
                (turned(&planes, quarters, true), turned(&curl(&planes), quarters, true));
            assert!(curl(&there).allclose(&expected, 1e-4, 1e-4, false));
            assert!(turned(&there, -quarters, true).equal(&planes));
        }
    }
}
