//! The memory and messages of a rank, from its layout alone.

use super::columns::{Column, MAX_FIELDS, PART, pitch};
use super::planes::{SLOTS, batch_size};
use super::points::strides;
use super::simd::Isa;
use crate::backend::Precision;
use crate::comm::Traffic;
use crate::grid::{Layout, split};

/// The bytes of a cell, and its lanes.
fn cell(precision: Precision) -> (usize, usize) {
    (2 * Isa::detect().bytes(), Isa::detect().bytes() / precision.bytes())
}

/// The bytes that the state and the work arrays take.
pub fn memory(layout: &Layout, precision: Precision) -> usize {
    let ((bytes, lanes), batch) = (cell(precision), batch_size(layout, precision.bytes()));
    let columns = Column::all(layout, lanes);
    let stored = columns.last().map_or(0, |column| column.cells().end) * 8;
    let planes = layout.n + SLOTS * batch * (layout.ranks.0 - 1);
    let points = 2 * layout.ranks.1 * strides(layout, lanes, MAX_FIELDS, batch)[0];
    (stored + columns.len() * MAX_FIELDS * planes + points) * bytes
}

/// What the transposes of one step send.
pub fn traffic(layout: &Layout, precision: Precision) -> Traffic {
    const STAGES: usize = 4;
    let ((bytes, lanes), batch) = (cell(precision), batch_size(layout, precision.bytes()));
    let (ranks, (own, i2)) = (layout.ranks, layout.place());
    // The number of planes in each batch of a rank.
    let batches = |place: usize| {
        let planes = split(layout.n, ranks.0, place).len();
        (0..planes).step_by(batch).map(move |first| batch.min(planes - first))
    };
    let (ours, mut traffic) = (Column::all(layout, lanes).len(), Traffic::default());
    for peer in (0..ranks.0).filter(|&peer| peer != own) {
        let theirs = Column::all(&layout.of_rank(ranks.rank_at(peer, i2)), lanes).len();
        for planes in batches(peer) {
            traffic = traffic.and(STAGES, planes * pitch(ours, PART) * bytes);
        }
        for (planes, fields) in batches(own).flat_map(|p| [(p, PART), (p, MAX_FIELDS - PART)]) {
            traffic = traffic.and(STAGES, planes * pitch(theirs, fields) * bytes);
        }
    }
    let [_, per_field, per_plane, _] = strides(layout, lanes, MAX_FIELDS, batch);
    for (planes, fields) in batches(own).flat_map(|p| [(p, PART), (p, MAX_FIELDS)]) {
        let cells = (fields - 1) * per_field + planes * per_plane;
        traffic = traffic.and(STAGES * (ranks.1 - 1), cells * bytes);
    }
    traffic
}
