//! The middle pass: the exchange that brings whole planes x₁ = const to their owners, and the
//! transforms along x₂.
//!
//! Planes go a few at a time. While one batch is worked on, the next arrives and the last leaves,
//! so messages land in cache and no rank stores a second copy of the fields. A rank's own share is
//! never copied.

use std::ops::Range;

use anyhow::Result;

use super::cell::{Buffer, Cell};
use super::columns::{Column, Columns, MAX_FIELDS, PART, index_of, pitch};
use super::fft::{Cells, Fft, Table};
use super::points::{Block, Points};
use super::simd::Vector;
use crate::comm::{Channel, Comm, MpiResult, Requests};
use crate::grid::{Layout, split};

/// Batches that are in buffers at once: arriving, in work and leaving.
pub const SLOTS: usize = 3;

/// A rank that shares our k₃, possibly this one.
struct Peer<V> {
    rank: usize,
    x1: Range<usize>,
    columns: usize,
    /// Its columns of our planes, for each part, stored `[slot][plane][column][field]`.
    buffers: Vec<Buffer<Cell<V>>>,
}

/// Where the cell of one k₂ is kept.
struct Entry {
    /// Its places in the inverse and in the forward transform.
    index: [usize; 2],
    peer: usize,
    column: usize,
}

pub struct Planes<V: Vector> {
    peers: Vec<Peer<V>>,
    own: usize,
    batch: usize,
    tiles: Vec<Vec<Entry>>,
    /// Zeros for pruned inputs, then waste for pruned outputs.
    spare: Buffer<Cell<V>>,
    /// The modes of the tile in work, and of the next.
    tables: [Table<V>; 2],
    points: Points<V>,
}

/// How many planes go in a batch: enough for messages of a useful size, few enough for the cache.
pub fn batch_size(layout: &Layout, real_bytes: usize) -> usize {
    let k3s = (layout.kept.reach[2] as usize + 1).div_ceil(layout.ranks.1);
    let plane_bytes = MAX_FIELDS * layout.n * k3s * 2 * real_bytes;
    let target = if layout.ranks.count() > 2 { 4 << 20 } else { 1 << 19 };
    (target / plane_bytes).clamp(1, layout.n.div_ceil(layout.ranks.0))
}

impl<V: Vector> Planes<V> {
    pub fn new(layout: &Layout, fft: &Fft<V>, columns: &Columns<V>) -> Result<Self> {
        let (n, (own, i2)) = (layout.n, layout.place());
        let batch = batch_size(layout, size_of::<V::Real>());
        let mut tiles: Vec<Vec<Entry>> = layout.k3s().step_by(V::LANES).map(|_| vec![]).collect();
        let mut peers = Vec::new();
        for peer in 0..layout.ranks.0 {
            let rank = layout.ranks.rank_at(peer, i2);
            let list = Column::all(&layout.of_rank(rank), V::LANES);
            for (column, &Column { k2, tile, .. }) in list.iter().enumerate() {
                tiles[tile].push(Entry {
                    index: [index_of(-k2, n), index_of(k2, n)],
                    peer,
                    column,
                });
            }
            let planes = if peer == own { 0 } else { SLOTS * batch };
            let sizes = columns.parts.iter().map(|part| planes * pitch(list.len(), part.fields));
            let buffers = sizes.map(Buffer::zeros).collect::<Result<_>>()?;
            let x1 = split(n, layout.ranks.0, peer);
            peers.push(Peer { rank, x1, columns: list.len(), buffers });
        }
        let fields = columns.parts.iter().map(|part| part.fields).sum();
        let (spare, points) = (Buffer::zeros(2 * PART)?, Points::new(layout, fft, fields, batch)?);
        Ok(Self {
            peers,
            own,
            batch,
            tiles,
            tables: [0, 1].map(|_| vec![spare.at(0); n]),
            spare,
            points,
        })
    }

    /// Takes the first `inputs` fields of `columns` to the planes, calls `work` on every block of
    /// lines along x₃, and brings the first `outputs` fields back.
    pub fn sweep(
        &mut self,
        comm: &Comm,
        fft: &Fft<V>,
        columns: &mut Columns<V>,
        (inputs, outputs): (usize, usize),
        mut work: impl FnMut(&mut Points<V>, Block),
    ) -> MpiResult<()> {
        let batches = self.peers[0].x1.len().div_ceil(self.batch);
        let mut arriving = self.post(comm, columns, 0, inputs, Channel::ToPlanes)?;
        let mut leaving = Requests::default();
        for batch in 0..batches {
            let next = self.post(comm, columns, batch + 1, inputs, Channel::ToPlanes)?;
            std::mem::replace(&mut arriving, next).wait()?;

            let planes = self.planes_of(self.own, batch);
            self.transform(fft, columns, batch, inputs, false);
            self.points.exchange(comm, inputs, planes.len(), false)?;
            for (plane, x1) in planes.clone().enumerate() {
                for index in 0..self.points.blocks_per_plane() {
                    let x1 = x1 - self.peers[self.own].x1.start;
                    work(&mut self.points, Block { plane, x1, index });
                }
            }
            self.points.exchange(comm, outputs, planes.len(), true)?;
            self.transform(fft, columns, batch, outputs, true);

            leaving.wait()?;
            leaving = self.post(comm, columns, batch, outputs, Channel::ToColumns)?;
        }
        leaving.wait()
    }

    fn planes_of(&self, peer: usize, batch: usize) -> Range<usize> {
        let all = &self.peers[peer].x1;
        let edge = |batch: usize| all.end.min(all.start + batch * self.batch);
        edge(batch)..edge(batch + 1)
    }

    /// Starts the messages that move one batch of the first `fields` fields.
    fn post(
        &self,
        comm: &Comm,
        columns: &Columns<V>,
        batch: usize,
        fields: usize,
        channel: Channel,
    ) -> MpiResult<Requests> {
        let mut requests = Requests::default();
        let ours = self.planes_of(self.own, batch).len();
        // Starting from our own place keeps the ranks from all sending to the same one first.
        for index in (1..self.peers.len()).map(|step| (self.own + step) % self.peers.len()) {
            let (peer, theirs) = (&self.peers[index], self.planes_of(index, batch));
            for (part, buffer) in
                columns.parts.iter().zip(&peer.buffers).take(fields.div_ceil(PART))
            {
                let pitch = pitch(peer.columns, part.fields);
                let as_planes = buffer.span(batch % SLOTS * self.batch * pitch, ours * pitch);
                let as_columns =
                    part.cells.span(theirs.start * part.pitch, theirs.len() * part.pitch);
                let (from, to) = match channel {
                    Channel::ToPlanes => (as_columns, as_planes),
                    _ => (as_planes, as_columns),
                };
                // SAFETY: `sweep` waits for a slot's messages before it uses the slot again, and
                // touches no other rank's planes of `columns`.
                unsafe {
                    requests.receive(comm, peer.rank, channel, to)?;
                    requests.send(comm, peer.rank, channel, from)?;
                }
            }
        }
        Ok(requests)
    }

    /// Transforms one batch along x₂, from the columns to the points or `forward`.
    fn transform(
        &mut self,
        fft: &Fft<V>,
        columns: &Columns<V>,
        batch: usize,
        fields: usize,
        forward: bool,
    ) {
        let direction = usize::from(forward);
        for (plane, x1) in self.planes_of(self.own, batch).enumerate() {
            for (index, part) in columns.parts.iter().enumerate().take(fields.div_ceil(PART)) {
                let row = batch % SLOTS * self.batch + plane;
                let start = |(place, peer): (usize, &Peer<V>)| match place == self.own {
                    true => part.cells.at(x1 * part.pitch),
                    false => peer.buffers[index].at(row * pitch(peer.columns, part.fields)),
                };
                let starts: Table<V> = self.peers.iter().enumerate().map(start).collect();
                let locate = |table: &mut Table<V>, tile: usize| {
                    table.fill(self.spare.at(direction * PART));
                    for entry in self.tiles.get(tile).into_iter().flatten() {
                        table[entry.index[direction]] =
                            starts[entry.peer].wrapping_add(entry.column * part.fields);
                    }
                };
                let [table, next] = &mut self.tables;
                locate(next, 0);
                for tile in 0..self.tiles.len() {
                    std::mem::swap(table, next);
                    locate(next, tile + 1);
                    for within in 0..part.fields {
                        let field = index * PART + within;
                        let (modes, points) =
                            (Cells::new(table, within), self.points.along_x2(field, plane, tile));
                        let (from, to) = if forward { (points, modes) } else { (modes, points) };
                        // SAFETY: the tables point into buffers of `self` and `columns`.
                        unsafe { fft.run(from, to, [Some(Cells::new(next, within)), None]) };
                    }
                }
            }
        }
    }
}
