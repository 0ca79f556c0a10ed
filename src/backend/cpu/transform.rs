//! Distributed transforms of one real field, for files and recovery.

use std::ops::Range;

use anyhow::Result;
use bytemuck::Zeroable;

use super::cell::Cell;
use super::columns::Columns;
use super::fft::{Engine, Fft, Product};
use super::planes::Planes;
use super::points::Block;
use super::simd::{Real, Vector, with_widest};
use crate::comm::{Comm, MpiResult};
use crate::grid::{Layout, Modes, Pencil};

/// Takes one component at a time between [`Modes`] and a [`Pencil`], on the host and in f64.
/// Modes of a smaller truncation are padded; a pencil must be of this transform's layout.
pub struct Transform(Box<dyn Directions>);

impl Transform {
    pub fn new(comm: &Comm, layout: &Layout) -> Result<Self> {
        comm.agree(with_widest!(Isa::detect(), f64, |V| {
            Passes::<V>::new(layout, 1, Engine::Auto, false).map(|passes| Self(Box::new(passes)))
        }))
    }

    pub fn to_points(&mut self, comm: &Comm, modes: &Modes, component: usize) -> MpiResult<Pencil> {
        self.0.inverse(comm, modes, component)
    }

    /// Sets one component of `modes`, which keeps no more than this transform's layout.
    pub fn to_modes(
        &mut self,
        comm: &Comm,
        pencil: &Pencil,
        modes: &mut Modes,
        component: usize,
    ) -> MpiResult<()> {
        self.0.forward(comm, pencil, modes, component)
    }
}

trait Directions {
    fn inverse(&mut self, comm: &Comm, modes: &Modes, component: usize) -> MpiResult<Pencil>;
    fn forward(
        &mut self,
        comm: &Comm,
        from: &Pencil,
        to: &mut Modes,
        component: usize,
    ) -> MpiResult<()>;
}

/// The three passes, for some number of fields.
pub struct Passes<V: Vector> {
    pub layout: Layout,
    pub fft: Fft<V>,
    pub columns: Columns<V>,
    pub planes: Planes<V>,
}

impl<V: Vector> Passes<V> {
    pub fn new(layout: &Layout, fields: usize, engine: Engine, shared: bool) -> Result<Self> {
        let fft = Fft::new(layout.n, engine)?;
        let columns = Columns::new(layout, &fft, fields, shared)?;
        let planes = Planes::new(layout, &fft, &columns)?;
        Ok(Self { layout: layout.clone(), fft, columns, planes })
    }

    /// The factor that completes a forward transform.
    pub fn scale(&self) -> f64 {
        0.5 / (self.layout.n as f64).powi(3)
    }
}

/// Where a block's points at one x₃ are in a pencil that is `width` wide along x₂.
#[inline(always)]
fn row<V: Vector>(n: usize, width: usize, block: Block, x3: usize) -> Range<usize> {
    let (first, x2) = ((block.x1 * n + x3) * width, block.index * 2 * V::LANES);
    first + x2..first + width.min(x2 + 2 * V::LANES)
}

/// Copies a block's points at each x₃ to `line[order[x₃]]`, with zeros past the pencil's edge.
pub fn read_block<V: Vector>(pencil: &Pencil, block: Block, order: &[usize], line: &mut [Cell<V>]) {
    for (x3, &place) in order.iter().enumerate() {
        let values = &pencil.values[row::<V>(pencil.n, pencil.x2.len(), block, x3)];
        line[place] = Cell::zeroed();
        let lanes = bytemuck::cast_slice_mut::<_, V::Real>(&mut line[place..=place]);
        lanes.iter_mut().zip(values).for_each(|(lane, &value)| *lane = Real::of(value));
    }
}

impl<V: Vector<Real = f64>> Directions for Passes<V> {
    fn inverse(&mut self, comm: &Comm, modes: &Modes, component: usize) -> MpiResult<Pencil> {
        let Self { layout, fft, columns, planes } = self;
        for index in 0..columns.list.len() {
            let column = columns.list[index];
            let spectrum = columns.spectrum(index);
            spectrum.iter_mut().for_each(|fields| fields[0] = Cell::zeroed());
            for (lane, line) in column.lines(&modes.layout, V::LANES).iter().enumerate() {
                let rows = &mut spectrum[(column.reach - line.reach) as usize..];
                for (fields, mode) in rows.iter_mut().zip(&modes.values[line.indices()]) {
                    fields[0].set_lane(lane, mode[component]);
                }
            }
            columns.inverse(fft, index, 0, [None, None]);
        }
        let mut pencil = Pencil::zeros(layout);
        let width = pencil.x2.len();
        planes.sweep(comm, fft, columns, (1, 0), |points, block| {
            points.inverse(fft, block, 0);
            for (x3, &place) in fft.order.iter().enumerate() {
                let to = &mut pencil.values[row::<V>(layout.n, width, block, x3)];
                to.copy_from_slice(&bytemuck::cast_slice(&points.values()[0][place..])[..to.len()]);
            }
        })?;
        Ok(pencil)
    }

    fn forward(
        &mut self,
        comm: &Comm,
        pencil: &Pencil,
        modes: &mut Modes,
        component: usize,
    ) -> MpiResult<()> {
        let scale = self.scale();
        let Self { fft, columns, planes, .. } = self;
        let mut ones = vec![Cell::<V>::zeroed(); pencil.n];
        let mut line = ones.clone();
        bytemuck::cast_slice_mut(&mut ones).fill(1.0f64);
        planes.sweep(comm, fft, columns, (0, 1), |points, block| {
            read_block(pencil, block, &fft.order, &mut line);
            points.forward(fft, block, 0, Product { a: &line, b: &ones, squares: false });
        })?;
        for index in 0..columns.list.len() {
            let column = columns.list[index];
            columns.forward(fft, index, 0, [None, None]);
            let spectrum = columns.spectrum(index);
            for (lane, line) in column.lines(&modes.layout, V::LANES).iter().enumerate() {
                let rows = &spectrum[(column.reach - line.reach) as usize..];
                for (mode, fields) in modes.values[line.indices()].iter_mut().zip(rows) {
                    mode[component] = fields[0].lane(lane) * scale;
                }
            }
        }
        Ok(())
    }
}
