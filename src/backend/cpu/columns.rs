//! The outer pass: transforms along x₁, one column at a time.
//!
//! A *tile* is as many of a rank's k₃ as a vector has lanes. A *column* is one tile at one k₂.

use anyhow::Result;

use super::buffer::Buffer;
use super::cell::Cell;
use super::fft::{Ahead, Cells, Fft, Table};
use super::simd::Vector;
use crate::grid::{Layout, Line};

/// Fields travel in parts of this many, so that the velocity's three are one contiguous message.
pub const PART: usize = 3;
pub const MAX_FIELDS: usize = 5;

#[derive(Clone, Copy)]
pub struct Column {
    pub k2: i32,
    pub tile: usize,
    /// The k₃ of lane 0. Lane l has k₃ + l·p₂.
    pub k3: i32,
    /// The largest kept |k₁| of any lane.
    pub reach: i32,
    /// The number of cells in the columns before it.
    pub start: usize,
}

impl Column {
    /// A rank's columns, ordered by tile and then k₂.
    pub fn all(layout: &Layout, lanes: usize) -> Vec<Self> {
        let (mut columns, mut start) = (Vec::new(), 0);
        for (tile, k3) in layout.k3s().step_by(lanes).enumerate() {
            for k2 in layout.k2s() {
                if let Some(reach) = layout.kept.line_reach(k2, k3) {
                    columns.push(Self { k2, tile, k3, reach, start });
                    start += 2 * reach as usize + 1;
                }
            }
        }
        columns
    }

    pub fn cells(&self) -> std::ops::Range<usize> {
        self.start..self.start + 2 * self.reach as usize + 1
    }

    pub fn cell_of(&self, k1: i32) -> usize {
        self.start + (k1 + self.reach) as usize
    }

    /// The lines of `layout` that its first lanes hold, in lane order.
    pub fn lines(&self, layout: &Layout, lanes: usize) -> Vec<Line> {
        let k3s = (self.k3..).step_by(layout.ranks.1).take(lanes);
        k3s.map_while(|k3| layout.line(self.k2, k3).copied()).collect()
    }
}

/// Some fields at every (x₁, column), stored `[x₁][column][field]`.
pub struct Part<V> {
    pub fields: usize,
    /// Cells from one x₁ to the next.
    pub pitch: usize,
    pub cells: Buffer<Cell<V>>,
    /// Field 0 of column 0, for each x₁: as the inverse transform writes, and the forward reads.
    tables: [Table<V>; 2],
}

/// An odd pitch spreads a column over all cache sets.
pub fn pitch(columns: usize, fields: usize) -> usize {
    (columns * fields) | 1
}

pub struct Columns<V: Vector> {
    pub list: Vec<Column>,
    pub parts: Vec<Part<V>>,
    reach: i32,
    /// One column's modes from k₁ = −reach, then a row of zeros and a row of waste.
    spectrum: Buffer<[Cell<V>; MAX_FIELDS]>,
    inverse_from: Table<V>,
    forward_to: Table<V>,
}

impl<V: Vector> Columns<V> {
    /// If `shared`, the ranks of this node may reach into them.
    pub fn new(layout: &Layout, fft: &Fft<V>, fields: usize, shared: bool) -> Result<Self> {
        let (n, reach) = (layout.n, layout.kept.reach[0]);
        let list = Column::all(layout, V::LANES);
        let part = |first: usize| {
            let fields = PART.min(fields - first);
            let pitch = pitch(list.len(), fields);
            let cells =
                if shared { Buffer::shareable(n * pitch)? } else { Buffer::zeros(n * pitch)? };
            let table: Table<V> = (0..n).map(|x1| cells.at(x1 * pitch)).collect();
            Ok(Part { fields, pitch, cells, tables: [fft.writing(&table), fft.reading(&table)] })
        };
        let parts = (0..fields).step_by(PART).map(part).collect::<Result<_>>()?;
        let rows = 2 * reach as usize + 1;
        let spectrum = Buffer::<[Cell<V>; MAX_FIELDS]>::zeros(rows + 2)?;
        let mut inverse_from = vec![spectrum.at(rows).cast(); n];
        let mut forward_to = vec![spectrum.at(rows + 1).cast(); n];
        for (row, k1) in (-reach..=reach).enumerate() {
            inverse_from[index_of(-k1, n)] = spectrum.at(row).cast();
            forward_to[index_of(k1, n)] = spectrum.at(row).cast();
        }
        let (inverse_from, forward_to) = (fft.reading(&inverse_from), fft.writing(&forward_to));
        Ok(Self { list, parts, reach, spectrum, inverse_from, forward_to })
    }

    /// One field of one column, at every x₁.
    pub fn cells(&self, column: usize, field: usize, forward: bool) -> Cells<'_, V> {
        let part = &self.parts[field / PART];
        Cells::new(&part.tables[usize::from(forward)], column * part.fields + field % PART)
    }

    /// The fields of `column` from k₁ = −reach to reach: what `forward` wrote and `inverse` reads.
    pub fn spectrum(&mut self, column: usize) -> &mut [[Cell<V>; MAX_FIELDS]] {
        let (middle, reach) = (self.reach as usize, self.list[column].reach as usize);
        &mut self.spectrum[middle - reach..=middle + reach]
    }

    pub fn forward(&self, fft: &Fft<V>, column: usize, field: usize, ahead: Ahead<V>) {
        assert!(column < self.list.len());
        // SAFETY: both tables point into our own buffers, and `&self` rules out `spectrum`'s borrow.
        unsafe {
            fft.run(self.cells(column, field, true), Cells::new(&self.forward_to, field), ahead)
        };
    }

    pub fn inverse(&self, fft: &Fft<V>, column: usize, field: usize, ahead: Ahead<V>) {
        let (middle, reach) = (self.reach as usize, self.list[column].reach as usize);
        // SAFETY: as in `forward`.
        unsafe {
            for row in (0..middle - reach).chain(middle + reach + 1..=2 * middle) {
                (*self.spectrum.at(row))[field] = bytemuck::Zeroable::zeroed();
            }
            fft.run(Cells::new(&self.inverse_from, field), self.cells(column, field, false), ahead);
        }
    }
}

/// Where wavenumber `k` sits in a transform of length `n`.
pub fn index_of(k: i32, n: usize) -> usize {
    k.rem_euclid(n as i32) as usize
}
