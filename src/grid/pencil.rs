//! A rank's grid points in host memory.

use std::ops::Range;

use ndarray::{ArrayView3, ArrayViewMut3};

use super::Layout;

/// One real field on a block of (x₁, x₂) and all of x₃.
#[derive(Clone, Debug, PartialEq)]
pub struct Pencil {
    pub n: usize,
    pub x1: Range<usize>,
    pub x2: Range<usize>,
    /// In the order that the transforms use: `[x₁][x₃][x₂]`.
    pub values: Vec<f64>,
}

impl Pencil {
    pub fn zeros(layout: &Layout) -> Self {
        let [x1, x2] = layout.pencil();
        Self { n: layout.n, values: vec![0.0; x1.len() * x2.len() * layout.n], x1, x2 }
    }

    /// `value` takes the global indices (x₁, x₂, x₃).
    pub fn from_fn(layout: &Layout, mut value: impl FnMut([usize; 3]) -> f64) -> Self {
        let mut pencil = Self::zeros(layout);
        let points = pencil.points();
        pencil.values.iter_mut().zip(points).for_each(|(to, at)| *to = value(at));
        pencil
    }

    /// The global indices (x₁, x₂, x₃) of the values, in storage order.
    pub fn points(&self) -> impl Iterator<Item = [usize; 3]> + use<> {
        let (n, x2) = (self.n, self.x2.clone());
        let rows = self.x1.clone().flat_map(move |x1| (0..n).map(move |x3| (x1, x3)));
        rows.flat_map(move |(x1, x3)| x2.clone().map(move |x2| [x1, x2, x3]))
    }

    fn shape(&self) -> [usize; 3] {
        [self.x1.len(), self.n, self.x2.len()]
    }

    /// Indexed in storage order, `[x₁, x₃, x₂]`, from the pencil's own corner.
    pub fn stored(&self) -> ArrayView3<'_, f64> {
        ArrayView3::from_shape(self.shape(), &self.values).expect("the values fill the block")
    }

    pub fn stored_mut(&mut self) -> ArrayViewMut3<'_, f64> {
        let view = ArrayViewMut3::from_shape(self.shape(), &mut self.values);
        view.expect("the values fill the block")
    }

    /// Indexed as in files, `[x₃, x₂, x₁]`, from the pencil's own corner.
    pub fn view(&self) -> ArrayView3<'_, f64> {
        self.stored().permuted_axes([1, 2, 0])
    }

    pub fn view_mut(&mut self) -> ArrayViewMut3<'_, f64> {
        self.stored_mut().permuted_axes([1, 2, 0])
    }
}
