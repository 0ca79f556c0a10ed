//! Which pixels of a plane are missing.

use ndarray::{Array2, Array4, ArrayView2, ArrayView4, Axis, Zip};

/// A pixel as `(x₂, x₁)`: row, then column.
pub type Pixel = (usize, usize);

/// The gap in a plane: `true` where the data is missing, indexed `[x₂, x₁]`.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Mask(Array2<bool>);

impl From<Array2<bool>> for Mask {
    fn from(missing: Array2<bool>) -> Self {
        Self(missing)
    }
}

impl Mask {
    pub fn from_fn(size: Pixel, missing: impl FnMut(Pixel) -> bool) -> Self {
        Self(Array2::from_shape_fn(size, missing))
    }

    pub fn view(&self) -> ArrayView2<'_, bool> {
        self.0.view()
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

    /// A copy of `planes` with zeros in the gap.
    pub fn blank(&self, planes: ArrayView4<f32>) -> Array4<f32> {
        let mut blanked = Array4::zeros(planes.dim());
        self.restore(&mut blanked, planes);
        blanked
    }

    /// Copies the known pixels of `source` into `planes`.
    pub fn restore(&self, planes: &mut Array4<f32>, source: ArrayView4<f32>) {
        let missing = self.0.view().insert_axis(Axis(2));
        Zip::from(planes).and(source).and_broadcast(missing).for_each(|to, &from, &missing| {
            if !missing {
                *to = from;
            }
        });
    }
}
