//! The inner pass: the exchange that gathers all k₃ of a pencil, and real transforms along x₃.
//!
//! Until here lanes ran over k₃. A transpose in registers turns them to run over x₂, and two
//! vectors of real lines ride as the real and imaginary parts of one complex transform. So a cell
//! of points holds 2·LANES neighbouring x₂.

use anyhow::Result;
use bytemuck::Zeroable;
use seq_macro::seq;

use super::cell::{Buffer, Cell};
use super::columns::PART;
use super::fft::{Cells, Fft, Product, Table};
use super::simd::{MAX_LANES, Vector, transpose};
use crate::comm::{Channel, Comm, MpiResult, Requests};
use crate::grid::{Layout, split};

/// The lines along x₃ at one x₁ and 2·LANES neighbouring x₂.
#[derive(Clone, Copy)]
pub struct Block {
    /// Within the batch.
    pub plane: usize,
    /// Within the pencil.
    pub x1: usize,
    /// Counts blocks along the pencil's x₂.
    pub index: usize,
}

/// One tile of any rank that shares our x₁.
struct Tile<V> {
    /// Its cell of field 0, plane 0 and our first x₂.
    start: *mut Cell<V>,
    /// The k₃ of each lane that has one.
    k3s: Vec<usize>,
}

pub struct Points<V: Vector> {
    n: usize,
    /// The ranks that share our x₁, and our place among them.
    peers: Vec<usize>,
    own: usize,
    /// Our number of x₂.
    width: usize,
    strides: [usize; 4],
    /// Our k₃ at each peer's x₂.
    ours: Buffer<Cell<V>>,
    /// Each peer's k₃ at our x₂.
    theirs: Buffer<Cell<V>>,
    along_x2: Table<V>,
    tiles: Vec<Tile<V>>,
    /// The transform's own input, with zeros for the pruned k₃.
    padded: Table<V>,
    /// The cells of block 0, for prefetching.
    block: Table<V>,
    /// The last block's fields, each in the transform's `order` and followed by a zero.
    values: Buffer<Cell<V>>,
    along_x3: Table<V>,
}

/// Cells from one to the next in `[peer][field][plane][tile][x₂]`.
pub fn strides(layout: &Layout, lanes: usize, fields: usize, batch: usize) -> [usize; 4] {
    let (p2, reach) = (layout.ranks.1, layout.kept.reach[2] as usize);
    let tile = layout.n.div_ceil(p2) | 1;
    let plane = tile * (reach + 1).div_ceil(p2).div_ceil(lanes);
    [fields * batch * plane, batch * plane, plane, tile]
}

impl<V: Vector> Points<V> {
    pub fn new(layout: &Layout, fft: &Fft<V>, fields: usize, batch: usize) -> Result<Self> {
        let (n, p2, (i1, own)) = (layout.n, layout.ranks.1, layout.place());
        let reach = layout.kept.reach[2] as usize;
        let strides = strides(layout, V::LANES, fields, batch);
        let ours = Buffer::zeros(p2 * strides[0])?;
        let theirs = Buffer::zeros(if p2 > 1 { p2 * strides[0] } else { 0 })?;
        let (mut along_x2, mut tiles) = (Vec::new(), Vec::new());
        for peer in 0..p2 {
            along_x2
                .extend((0..split(n, p2, peer).len()).map(|x2| ours.at(peer * strides[0] + x2)));
            let buffer = if peer == own { &ours } else { &theirs };
            let k3s: Vec<usize> = (peer..=reach).step_by(p2).collect();
            tiles.extend(k3s.chunks(V::LANES).enumerate().map(|(index, k3s)| Tile {
                start: buffer.at(peer * strides[0] + index * strides[3]),
                k3s: k3s.to_vec(),
            }));
        }
        let values = Buffer::zeros(PART * (n + 1))?;
        let mut padded = fft.input.clone();
        padded[reach + 1..n - reach].fill(values.at(n));
        let cells =
            tiles.iter().flat_map(|tile| (0..2 * V::LANES).map(|x2| tile.start.wrapping_add(x2)));
        let block = cells.chain(std::iter::repeat(values.at(n))).take(n).collect();
        Ok(Self {
            n,
            peers: (0..p2).map(|peer| layout.ranks.rank_at(i1, peer)).collect(),
            own,
            width: split(n, p2, own).len(),
            strides,
            ours,
            theirs,
            along_x2,
            tiles,
            padded,
            block,
            along_x3: fft.order.iter().map(|&place| values.at(place)).collect(),
            values,
        })
    }

    pub fn blocks_per_plane(&self) -> usize {
        self.width.div_ceil(2 * V::LANES)
    }

    /// One of our tiles at every x₂.
    pub fn along_x2(&self, field: usize, plane: usize, tile: usize) -> Cells<'_, V> {
        let [_, per_field, per_plane, per_tile] = self.strides;
        Cells::new(&self.along_x2, field * per_field + plane * per_plane + tile * per_tile)
    }

    /// Trades our k₃ at the peers' x₂ for their k₃ at ours, or `back`.
    pub fn exchange(&self, comm: &Comm, fields: usize, planes: usize, back: bool) -> MpiResult<()> {
        if fields == 0 || planes == 0 {
            return Ok(());
        }
        let (from, to) = if back { (&self.theirs, &self.ours) } else { (&self.ours, &self.theirs) };
        let len = (fields - 1) * self.strides[1] + planes * self.strides[2];
        let mut requests = Requests::default();
        for peer in (1..self.peers.len()).map(|step| (self.own + step) % self.peers.len()) {
            let (rank, first) = (self.peers[peer], peer * self.strides[0]);
            // SAFETY: nothing touches the buffers before the wait.
            unsafe {
                requests.receive(comm, rank, Channel::Lines, to.span(first, len))?;
                requests.send(comm, rank, Channel::Lines, from.span(first, len))?;
            }
        }
        requests.wait()
    }

    /// The offset of a block's first cell from a tile's start, and its number of x₂.
    fn locate(&self, block: Block, field: usize) -> (usize, usize) {
        let x2 = block.index * 2 * V::LANES;
        (field * self.strides[1] + block.plane * self.strides[2] + x2, self.width - x2)
    }

    /// The three fields that [`Self::inverse`] wrote, with x₃ at the transform's `order`.
    #[inline(always)]
    pub fn values(&self) -> [&[Cell<V>]; PART] {
        let field = |field: usize| &self.values[field * (self.n + 1)..][..self.n];
        [field(0), field(1), field(2)]
    }

    /// Takes one field of a block to physical space.
    pub fn inverse(&mut self, fft: &Fft<V>, block: Block, field: usize) {
        let n = self.n;
        let (offset, width) = self.locate(block, field);
        let (tiles, input) = (&self.tiles, &fft.input[..n]);
        // SAFETY: tiles point into our buffers, and x₂ stays within the pencil's width.
        V::vectorized(
            #[inline(always)]
            || unsafe {
                for tile in tiles {
                    let cells = tile.start.add(offset);
                    let a = gather(cells, width);
                    let b = gather(cells.wrapping_add(V::LANES), width.saturating_sub(V::LANES));
                    seq!(i in 0..16 {
                        let lane: usize = i;
                        if lane < V::LANES && let Some(&k) = tile.k3s.get(lane) {
                            let a = Cell { re: a[0][lane], im: a[1][lane] };
                            let b = Cell { re: b[0][lane], im: b[1][lane] };
                            if k == 0 {
                                **input.get_unchecked(0) = Cell { re: a.re, im: b.re };
                            } else {
                                let (minus, plus) = a.minus_plus_i(b);
                                **input.get_unchecked(n - k) = plus;
                                **input.get_unchecked(k) = Cell { re: minus.re, im: b.re - a.im };
                            }
                        }
                    });
                }
            },
        );
        let to = Cells::new(&self.along_x3, field * (n + 1));
        // SAFETY: `padded` is the transform's own input, and `to` is within `values`.
        unsafe { fft.run(Cells::new(&self.padded, 0), to, [None, None]) };
    }

    /// Takes `product` to one field of a block. The modes come out doubled, and not divided by n.
    pub fn forward(&self, fft: &Fft<V>, block: Block, field: usize, product: Product<V>) {
        let (n, (offset, width)) = (self.n, self.locate(block, field));
        fft.run_product(product, [None, Some(Cells::new(&self.block, offset + 2 * V::LANES))]);
        let (tiles, output) = (&self.tiles, &fft.output[..n]);
        // SAFETY: as in `inverse`.
        V::vectorized(
            #[inline(always)]
            || unsafe {
                for tile in tiles {
                    let mut a = [[V::zeroed(); MAX_LANES]; 2];
                    let mut b = a;
                    seq!(i in 0..16 {
                        let lane: usize = i;
                        if lane < V::LANES && let Some(&k) = tile.k3s.get(lane) {
                            let up = **output.get_unchecked(k);
                            let down = **output.get_unchecked(if k == 0 { 0 } else { n - k });
                            (a[0][lane], a[1][lane]) = (up.re + down.re, up.im - down.im);
                            (b[0][lane], b[1][lane]) = (up.im + down.im, down.re - up.re);
                        }
                    });
                    let cells = tile.start.add(offset);
                    scatter(a, cells, width);
                    scatter(b, cells.wrapping_add(V::LANES), width.saturating_sub(V::LANES));
                }
            },
        );
    }
}

/// The real and imaginary parts of up to `count` cells, transposed. Missing cells are zero.
#[inline(always)]
unsafe fn gather<V: Vector>(cells: *const Cell<V>, count: usize) -> [[V; MAX_LANES]; 2] {
    let mut rows = [[V::zeroed(); MAX_LANES]; 2];
    let zero = Cell::zeroed();
    seq!(i in 0..16 {
        let row: usize = i;
        if row < V::LANES {
            let cell = unsafe { *if row < count { cells.add(row) } else { &raw const zero } };
            (rows[0][row], rows[1][row]) = (cell.re, cell.im);
        }
    });
    transpose(&mut rows[0]);
    transpose(&mut rows[1]);
    rows
}

/// Undoes [`gather`].
#[inline(always)]
unsafe fn scatter<V: Vector>(mut rows: [[V; MAX_LANES]; 2], cells: *mut Cell<V>, count: usize) {
    transpose(&mut rows[0]);
    transpose(&mut rows[1]);
    seq!(i in 0..16 {
        let row: usize = i;
        if row < V::LANES && row < count {
            unsafe { *cells.add(row) = Cell { re: rows[0][row], im: rows[1][row] } };
        }
    });
}
