//! The middle pass: the exchange that brings whole planes x₁ = const to their owners, and the
//! transforms along x₂.
//!
//! Planes go a few at a time. While one batch is worked on, the next arrives and the last leaves,
//! so messages land in cache and no rank stores a second copy of the fields. A rank's own share is
//! never copied, and neither is that of a rank whose memory it can attach to.

use std::ops::Range;

use anyhow::Result;

use super::buffer::{Address, Buffer};
use super::cell::Cell;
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
    /// Whether `buffers` are instead its own parts, so that no message is needed.
    attached: bool,
}

/// Where the cell of one k₂ is kept. A pruned one names the peer past the last.
#[derive(Clone, Copy)]
struct Entry {
    peer: u16,
    column: u32,
}

pub struct Planes<V: Vector> {
    peers: Vec<Peer<V>>,
    own: usize,
    batch: usize,
    /// For the inverse and the forward transform, and each tile: an entry for each place in it.
    tiles: [Vec<Vec<Entry>>; 2],
    introduced: bool,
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
        let pruned = vec![Entry { peer: layout.ranks.0 as u16, column: 0 }; n];
        let mut tiles =
            [0, 1].map(|_| vec![pruned.clone(); layout.k3s().step_by(V::LANES).count()]);
        let mut peers = Vec::new();
        for peer in 0..layout.ranks.0 {
            let rank = layout.ranks.rank_at(peer, i2);
            let list = Column::all(&layout.of_rank(rank), V::LANES);
            for (column, &Column { k2, tile, .. }) in list.iter().enumerate() {
                let entry = Entry { peer: peer as u16, column: column as u32 };
                tiles[0][tile][index_of(-k2, n)] = entry;
                tiles[1][tile][index_of(k2, n)] = entry;
            }
            let planes = if peer == own { 0 } else { SLOTS * batch };
            let sizes = columns.parts.iter().map(|part| planes * pitch(list.len(), part.fields));
            let buffers = sizes.map(Buffer::zeros).collect::<Result<_>>()?;
            let x1 = split(n, layout.ranks.0, peer);
            peers.push(Peer { rank, x1, columns: list.len(), buffers, attached: false });
        }
        tiles[0].iter_mut().for_each(|entries| *entries = fft.reading(entries));
        tiles[1].iter_mut().for_each(|entries| *entries = fft.writing(entries));
        let fields = columns.parts.iter().map(|part| part.fields).sum();
        let (spare, points) = (Buffer::zeros(2 * PART)?, Points::new(layout, fft, fields, batch)?);
        Ok(Self {
            peers,
            own,
            batch,
            tiles,
            introduced: false,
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
        if !std::mem::replace(&mut self.introduced, true) {
            self.attach(comm, columns)?;
        }
        self.meet(comm)?;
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
        leaving.wait()?;
        self.meet(comm)
    }

    /// Attaches to the columns of every peer that can also attach to ours.
    fn attach(&mut self, comm: &Comm, columns: &Columns<V>) -> MpiResult<()> {
        let others = || self.peers.iter().filter(|peer| peer.rank != comm.rank());
        let ranks = || others().map(|peer| peer.rank);
        let ours: Vec<Address> = columns.parts.iter().map(|part| part.cells.address()).collect();
        let mut theirs = vec![ours.clone(); self.peers.len() - 1];
        let receives = ranks().zip(theirs.iter_mut().map(Vec::as_mut_slice));
        comm.transfer(ranks().map(|rank| (rank, &ours[..])), receives)?;

        let n = self.tables[0].len();
        let parts_of = |(peer, addresses): (&Peer<V>, Vec<Address>)| {
            let lengths = columns.parts.iter().map(|part| n * pitch(peer.columns, part.fields));
            addresses.into_iter().zip(lengths).map(|(at, len)| Buffer::attach(at, len)).collect()
        };
        let found: Vec<Option<Vec<_>>> = others().zip(theirs).map(parts_of).collect();
        let we_can: Vec<u8> = found.iter().map(|parts| parts.is_some().into()).collect();
        let mut they_can = we_can.clone();
        comm.transfer(ranks().zip(we_can.chunks(1)), ranks().zip(they_can.chunks_mut(1)))?;

        let others = self.peers.iter_mut().filter(|peer| peer.rank != comm.rank());
        for ((peer, parts), they_can) in others.zip(found).zip(they_can) {
            if let (Some(parts), 1) = (parts, they_can) {
                (peer.buffers, peer.attached) = (parts, true);
            }
        }
        Ok(())
    }

    /// Waits for the attached peers, as the columns change hands between their owners and the
    /// owners of the planes.
    fn meet(&self, comm: &Comm) -> MpiResult<()> {
        let ranks = || self.peers.iter().filter(|peer| peer.attached).map(|peer| peer.rank);
        let mut tokens = vec![0u8; self.peers.len()];
        comm.transfer(ranks().map(|rank| (rank, &[0][..])), ranks().zip(tokens.chunks_mut(1)))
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
            if peer.attached {
                continue;
            }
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
                    false if peer.attached => {
                        peer.buffers[index].at(x1 * pitch(peer.columns, part.fields))
                    }
                    false => peer.buffers[index].at(row * pitch(peer.columns, part.fields)),
                };
                let starts = self.peers.iter().enumerate().map(start);
                let starts: Table<V> = starts.chain([self.spare.at(direction * PART)]).collect();
                let (tiles, stride) = (&self.tiles[direction], part.fields);
                let locate = |table: &mut Table<V>, tile: usize| {
                    let entries = tiles.get(tile).map_or(&[][..], Vec::as_slice);
                    for (cell, entry) in table.iter_mut().zip(entries) {
                        *cell = starts[entry.peer as usize]
                            .wrapping_add(entry.column as usize * stride);
                    }
                };
                let [table, next] = &mut self.tables;
                locate(next, 0);
                for tile in 0..tiles.len() {
                    std::mem::swap(table, next);
                    locate(next, tile + 1);
                    for within in 0..part.fields {
                        let field = index * PART + within;
                        let (modes, points) = (
                            Cells::new(table, within),
                            self.points.along_x2(field, plane, tile, forward),
                        );
                        let (from, to) = if forward { (points, modes) } else { (modes, points) };
                        // SAFETY: the tables point into buffers of `self` and `columns`.
                        unsafe { fft.run(from, to, [Some(Cells::new(next, within)), None]) };
                    }
                }
            }
        }
    }
}
