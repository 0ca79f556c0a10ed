//! How one rank's arrays lie in device memory. Nothing here touches the device.
//!
//! A *cell* is a complex number, a *tile* is a cell for each of some neighbouring k₃ of this rank,
//! and a *column* is one tile at one k₂. Only columns with a kept mode exist.
//!
//! ```text
//! state   [array][column][k₁][lane]    the velocity, the Runge-Kutta sum, and the next v₁ and v₂
//! work    [field][x₁][column][lane]    then, in each field, every peer's columns at our x₁
//! band    [field][x₂][plane][k₃]       then, in each field, every peer's k₃ at our x₂
//! lines   [field][plane][pair][x₃]     for cuFFT only
//! ```
//!
//! A *band* is some consecutive planes x₁ = const on their way along x₂ and x₃. In both exchanges a
//! message is one stretch of a field, so nothing is packed, and a rank's own share stays in place.

use std::ops::Range;

use super::records::{Column, Row};
use super::shape::Shape;
use crate::grid::{Layout, Wavevector, split};

pub const FIELDS: usize = 5;
pub const STATE_ARRAYS: usize = 8;

/// A band this large keeps any GPU busy, so a larger one would only cost memory.
const BAND_BYTES: usize = 256 << 20;

/// The cells of a field that are traded with one rank. On the way back the two change roles.
pub struct Trade {
    pub rank: usize,
    pub leaving: Range<usize>,
    pub arriving: Range<usize>,
}

pub struct Geometry {
    pub layout: Layout,
    pub shape: Shape,
    /// Ordered by k₂ and then k₃.
    pub columns: Vec<Column>,
    /// For each k₂ from −reach.
    pub rows: Vec<Row>,
    /// With the ranks that share our k₃, in the work array.
    pub column_trades: Vec<Trade>,
    /// Cells in one array of the state, and in one field of the work array.
    pub state_cells: usize,
    pub field_cells: usize,
    /// The pencil's numbers of x₁ and x₂.
    pub planes: usize,
    pub width: usize,
    /// The most planes that a band holds.
    pub band: usize,
}

/// Also returns the number of tiles that the columns take in the state.
fn columns_of(layout: &Layout, lanes: usize) -> (Vec<Column>, usize) {
    let (mut columns, mut start) = (Vec::new(), 0);
    for k2 in layout.k2s() {
        for k3 in layout.k3s().step_by(lanes) {
            if let Some(reach) = layout.kept.line_reach(k2, k3) {
                columns.push(Column { k2, k3, reach, start: start as u32 });
                start += 2 * reach as usize + 1;
            }
        }
    }
    (columns, start)
}

impl Geometry {
    /// Counts of tiles are stored in 32 bits, which is enough for arrays of 128 GiB.
    pub fn new(layout: &Layout, shape: Shape) -> Self {
        let (n, lanes, (i1, i2), [x1, x2]) =
            (layout.n, shape.lanes, layout.place(), layout.pencil());
        let (columns, state_tiles) = columns_of(layout, lanes);
        let mut rows = vec![Row { start: 0, pitch: 0 }; 2 * layout.kept.reach[1] as usize + 1];
        let (mut column_trades, mut end) = (Vec::new(), n * columns.len());
        let cells = |tiles: Range<usize>| tiles.start * lanes..tiles.end * lanes;
        for peer in 0..layout.ranks.0 {
            let rank = layout.ranks.rank_at(peer, i2);
            let (theirs, _) = columns_of(&layout.of_rank(rank), lanes);
            let start = if peer == i1 { x1.start * columns.len() } else { end };
            for (index, column) in theirs.iter().enumerate().filter(|(_, c)| c.k3 == i2 as i32) {
                rows[(column.k2 + layout.kept.reach[1]) as usize] =
                    Row { start: (start + index) as u32, pitch: theirs.len() as u32 };
            }
            if peer != i1 {
                let planes = split(n, layout.ranks.0, peer);
                end += x1.len() * theirs.len();
                let leaving = cells(planes.start * columns.len()..planes.end * columns.len());
                column_trades.push(Trade { rank, leaving, arriving: cells(start..end) });
            }
        }
        // Ranks that share x₁ must agree on the band, so its size ignores their own widths.
        let plane_bytes = FIELDS * n * shape.pitch() * shape.cell_bytes();
        let bands = x1.len().div_ceil((BAND_BYTES / plane_bytes).max(1));
        Self {
            layout: layout.clone(),
            shape,
            columns,
            rows,
            column_trades,
            state_cells: state_tiles * lanes,
            field_cells: end * lanes,
            planes: x1.len(),
            width: x2.len(),
            band: x1.len().div_ceil(bands.max(1)).max(1),
        }
    }

    /// Cells from one x₁ to the next in our own columns.
    pub fn plane_cells(&self) -> usize {
        self.columns.len() * self.shape.lanes
    }

    pub fn tiles(&self) -> usize {
        self.layout.k3s().count().div_ceil(self.shape.lanes)
    }

    pub fn pairs(&self) -> usize {
        self.width.div_ceil(2)
    }

    /// Cells in one field of a band of `planes`.
    pub fn band_cells(&self, planes: usize) -> usize {
        (self.layout.n + (self.shape.p2 - 1) * self.width) * planes * self.shape.pitch()
    }

    /// Cells in one field of cuFFT's lines.
    pub fn line_cells(&self) -> usize {
        if self.shape.fused { 0 } else { self.band * self.pairs() * self.layout.n }
    }

    /// With the ranks that share our x₁, in the band.
    pub fn band_trades(&self) -> Vec<Trade> {
        let (n, p2, (i1, i2)) = (self.layout.n, self.shape.p2, self.layout.place());
        let stride = self.band * self.shape.pitch();
        let cells = |x2: Range<usize>| x2.start * stride..x2.end * stride;
        let trade = |(slot, peer)| Trade {
            rank: self.layout.ranks.rank_at(i1, peer),
            leaving: cells(split(n, p2, peer)),
            arriving: cells(n + slot * self.width..n + (slot + 1) * self.width),
        };
        (0..p2).filter(|&peer| peer != i2).enumerate().map(trade).collect()
    }

    /// The cell of a mode in the state, if this rank has the mode.
    pub fn cell_of(&self, k: Wavevector) -> Option<usize> {
        let (lanes, p2) = (self.shape.lanes, self.shape.p2);
        let lane = usize::try_from(k[2]).ok().filter(|_| self.layout.kept.keeps(k))? / p2 % lanes;
        let key = (k[1], k[2] - (lane * p2) as i32);
        let column =
            self.columns[self.columns.binary_search_by_key(&key, |c| (c.k2, c.k3)).ok()?];
        Some((column.start as usize + (column.reach + k[0]) as usize) * lanes + lane)
    }

    /// The device memory that the arrays take, without those of nudging.
    pub fn bytes(&self) -> usize {
        let band = self.band_cells(self.band);
        let fields = FIELDS * (self.field_cells + band + self.line_cells());
        // Each of cuFFT's three plans may want as much again as it transforms.
        let plans = self.layout.n * self.plane_cells() + band + self.line_cells();
        let plans = if self.shape.fused { 0 } else { plans };
        (STATE_ARRAYS * self.state_cells + fields + plans) * self.shape.cell_bytes()
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::backend::Precision;
    use crate::backend::cuda::shape::HOPPER_SHARED;
    use crate::grid::{Dealias, Grid, Ranks};

    proptest! {
        #![proptest_config(crate::seeded(40))]

        #[test]
        fn modes_have_their_own_cells_and_trades_match(
            n in 8..34usize, p1 in 1..12usize, p2 in 1..12usize, cubic: bool, single: bool,
        ) {
            let grid = Grid { n, dealias: if cubic { Dealias::Cubic } else { Dealias::Spherical } };
            let precision = if single { Precision::F32 } else { Precision::F64 };
            let shape = |layout: &Layout| Shape::new(layout, precision, HOPPER_SHARED);
            let layouts = (0..p1 * p2).map(|rank| grid.layout(Ranks(p1, p2), rank));
            let all: Vec<_> =
                layouts.map(|layout| Geometry::new(&layout, shape(&layout))).collect();
            for (rank, ours) in all.iter().enumerate() {
                let mut used = vec![false; ours.state_cells];
                for k in ours.layout.wavevectors() {
                    prop_assert!(!std::mem::replace(&mut used[ours.cell_of(k).unwrap()], true));
                }
                for trade in &ours.column_trades {
                    let back = all[trade.rank].column_trades.iter().find(|t| t.rank == rank);
                    prop_assert_eq!(trade.leaving.len(), back.unwrap().arriving.len());
                }
                for trade in ours.band_trades() {
                    let back = all[trade.rank].band_trades().into_iter().find(|t| t.rank == rank);
                    prop_assert_eq!(trade.leaving.len(), back.unwrap().arriving.len());
                }
            }
        }
    }
}
