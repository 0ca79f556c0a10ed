//! The inner pass: the exchange that gathers all k₃ of a pencil, and real transforms along x₃.
//!
//! Until here lanes ran over k₃. A transpose in registers turns them to run over x₂, and two
//! vectors of real lines ride as the real and imaginary parts of one complex transform. So a cell
//! of points holds 2·LANES neighbouring x₂.

use anyhow::Result;
use bytemuck::Zeroable;
use seq_macro::seq;

use super::buffer::Buffer;
use super::cell::Cell;
use super::columns::PART;
use super::fft::{Cells, Fft, Product, Table};
use super::simd::{MAX_LANES, Vector, transpose};
use crate::comm::{Channel, Comm, MpiResult, Requests};
use crate::grid::{Layout, split};

/// Evaluates `$row` for each lane `$i`, transposes that square, and assigns its rows to `$place`.
macro_rules! transposed {
    (|$i:ident| $row:expr => $place:expr) => {{
        let mut rows = [V::zeroed(); MAX_LANES];
        seq!(lane in 0..16 {
            let $i: usize = lane;
            if $i < V::LANES {
                rows[$i] = $row;
            }
        });
        transpose(&mut rows);
        seq!(lane in 0..16 {
            let $i: usize = lane;
            if $i < V::LANES {
                $place = rows[$i];
            }
        });
    }};
}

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
    /// For each lane, where the inverse transform reads k₃ and −k₃.
    inputs: Vec<[*mut Cell<V>; 2]>,
    /// Where the forward transform leaves them.
    outputs: Vec<[*mut Cell<V>; 2]>,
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
    /// As the inverse transform writes, and as the forward one reads.
    along_x2: [Table<V>; 2],
    tiles: Vec<Tile<V>>,
    /// The transform's own input, with zeros for the pruned k₃.
    padded: Table<V>,
    /// The cells of block 0, for prefetching.
    block: Table<V>,
    /// The last block's fields, each in the transform's `order` and followed by a zero.
    values: Buffer<Cell<V>>,
    along_x3: Table<V>,
    /// A whole tile that stands in for one cut by the pencil's edge, a twin of k₃ = 0, and waste.
    spare: Buffer<Cell<V>>,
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
        let (values, spare) = (Buffer::zeros(PART * (n + 1))?, Buffer::zeros(2 * V::LANES + 2)?);
        let (zero, twin, waste) =
            (values.at(n), spare.at(2 * V::LANES), spare.at(2 * V::LANES + 1));
        let tile = |start, first: usize| {
            let k3s = || (first..).step_by(p2).take(V::LANES);
            let inputs = k3s().map(|k| match k {
                0 => [fft.input[0], twin],
                _ if k <= reach => [fft.input[n - k], fft.input[k]],
                _ => [waste; 2],
            });
            let outputs = k3s().map(|k| {
                if k <= reach { [fft.output[k], fft.output[(n - k) % n]] } else { [zero; 2] }
            });
            Tile { start, inputs: inputs.collect(), outputs: outputs.collect() }
        };
        let (mut along_x2, mut tiles) = (Vec::new(), Vec::new());
        for peer in 0..p2 {
            let (buffer, first) = (if peer == own { &ours } else { &theirs }, peer * strides[0]);
            along_x2.extend((0..split(n, p2, peer).len()).map(|x2| ours.at(first + x2)));
            let k3s = (peer..=reach).step_by(p2 * V::LANES).enumerate();
            tiles.extend(k3s.map(|(index, k3)| tile(buffer.at(first + index * strides[3]), k3)));
        }
        let mut padded = fft.input.clone();
        padded[reach + 1..n - reach].fill(zero);
        let cells =
            tiles.iter().flat_map(|tile| (0..2 * V::LANES).map(|x2| tile.start.wrapping_add(x2)));
        let block = cells.chain(std::iter::repeat(zero)).take(n).collect();
        Ok(Self {
            n,
            peers: (0..p2).map(|peer| layout.ranks.rank_at(i1, peer)).collect(),
            own,
            width: split(n, p2, own).len(),
            strides,
            ours,
            theirs,
            along_x2: [fft.writing(&along_x2), fft.reading(&along_x2)],
            tiles,
            padded: fft.reading(&padded),
            block,
            along_x3: fft.writing(&fft.order).iter().map(|&place| values.at(place)).collect(),
            values,
            spare,
        })
    }

    pub fn blocks_per_plane(&self) -> usize {
        self.width.div_ceil(2 * V::LANES)
    }

    /// One of our tiles at every x₂.
    pub fn along_x2(&self, field: usize, plane: usize, tile: usize, forward: bool) -> Cells<'_, V> {
        let [_, per_field, per_plane, per_tile] = self.strides;
        Cells::new(
            &self.along_x2[usize::from(forward)],
            field * per_field + plane * per_plane + tile * per_tile,
        )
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
        let (offset, width) = self.locate(block, field);
        let (tiles, whole, mean) = (&self.tiles[..], self.spare.at(0), fft.input[0]);
        if width < 2 * V::LANES {
            self.spare[..2 * V::LANES].fill(Cell::zeroed());
        }
        // SAFETY: tiles point into our buffers and the scratch line, and x₂ stays within the width.
        V::vectorized(
            #[inline(always)]
            move || unsafe {
                for tile in tiles {
                    let mut cells = tile.start.add(offset);
                    if width < 2 * V::LANES {
                        whole.copy_from_nonoverlapping(cells, width);
                        cells = whole;
                    }
                    // The lines a and b become a + ib, whose mode −k₃ is conj(a) + i conj(b).
                    let (a, b) = (|row| *cells.add(row), |row| *cells.add(V::LANES + row));
                    let inputs = tile.inputs.as_ptr();
                    let to = |lane: usize, sign: usize| (*inputs.add(lane))[sign];
                    transposed!(|i| a(i).re - b(i).im => (*to(i, 0)).re);
                    transposed!(|i| a(i).im + b(i).re => (*to(i, 0)).im);
                    transposed!(|i| a(i).re + b(i).im => (*to(i, 1)).re);
                    transposed!(|i| b(i).re - a(i).im => (*to(i, 1)).im);
                }
                // At k₃ = 0 both are real, but for rounding that must not pass from one to the other.
                *mean = (*mean + *whole.add(2 * V::LANES)).scaled(V::of(0.5));
            },
        );
        let to = Cells::new(&self.along_x3, field * (self.n + 1));
        // SAFETY: `padded` is the transform's own input, and `to` is within `values`.
        unsafe { fft.run(Cells::new(&self.padded, 0), to, [None, None]) };
    }

    /// Takes `product` to one field of a block. The modes come out doubled, and not divided by n.
    pub fn forward(&self, fft: &Fft<V>, block: Block, field: usize, product: Product<V>) {
        let (offset, width) = self.locate(block, field);
        fft.run_product(product, [None, Some(Cells::new(&self.block, offset + 2 * V::LANES))]);
        let (tiles, whole) = (&self.tiles[..], self.spare.at(0));
        // SAFETY: as in `inverse`.
        V::vectorized(
            #[inline(always)]
            move || unsafe {
                for tile in tiles {
                    let cells = if width < 2 * V::LANES { whole } else { tile.start.add(offset) };
                    let outputs = tile.outputs.as_ptr();
                    let from = |lane: usize, sign: usize| *(*outputs.add(lane))[sign];
                    let (a, b) = (|row| cells.add(row), |row| cells.add(V::LANES + row));
                    transposed!(|i| from(i, 0).re + from(i, 1).re => (*a(i)).re);
                    transposed!(|i| from(i, 0).im - from(i, 1).im => (*a(i)).im);
                    transposed!(|i| from(i, 0).im + from(i, 1).im => (*b(i)).re);
                    transposed!(|i| from(i, 1).re - from(i, 0).re => (*b(i)).im);
                    if width < 2 * V::LANES {
                        whole.copy_to_nonoverlapping(tile.start.add(offset), width);
                    }
                }
            },
        );
    }
}
