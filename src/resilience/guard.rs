//! Generations: storing them while all is well, and finding the best one after a failure.

use std::collections::BTreeMap;

use anyhow::{Context, Result};
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::partners::keepers;
use super::remains::{Damaged, Remains};
use super::{Method, Recovery, VELOCITY};
use crate::comm::Comm;
use crate::grid::{Layout, Modes, Ranks};
use crate::store::checkpoint::{Contents, Fields, State};
use crate::store::redistribute::{lines_of, redistribute};

/// This rank's part of the state at one step.
struct Generation<R> {
    /// Counts up through the job.
    serial: u64,
    ranks: Ranks,
    contents: Contents<R>,
    /// The rank that we were then, and its fields; then the same of the rank whose copy we keep.
    shares: Vec<(usize, Fields)>,
    /// For an inexact method, what stands in for the velocity's modes.
    remains: Option<Remains>,
}

/// A generation's serial, its number of ranks, and the owners of its shares here.
type Listing = [u64; 4];
const NONE: u64 = u64::MAX;

pub struct Restored<R> {
    /// It lacks the velocity if that is `damaged`.
    pub state: State<R>,
    pub damaged: Option<Damaged>,
}

/// It outlives communicators and solvers. Without ranks to copy to, it stores nothing.
pub struct Guard<R> {
    recovery: Recovery,
    /// One generation, or two while a new one is not known to be complete on all ranks.
    held: Vec<Generation<R>>,
    serial: u64,
}

impl<R: Clone + Serialize + DeserializeOwned> Guard<R> {
    pub fn new(recovery: &Recovery) -> Self {
        Self { recovery: recovery.clone(), held: Vec::new(), serial: 0 }
    }

    pub fn is_useful(&self, comm: &Comm) -> bool {
        self.recovery.method != Method::Checkpoint && comm.size() > 1
    }

    /// Loses everything, as a dead rank does.
    pub fn wipe(&mut self) {
        *self = Self::new(&self.recovery);
    }

    pub fn store(&mut self, comm: &Comm, mut state: State<R>) -> Result<()> {
        if !self.is_useful(comm) {
            self.held.clear();
            return Ok(());
        }
        let ranks = state.fields[VELOCITY].layout.ranks;
        let velocity = (!self.recovery.method.is_exact()).then(|| state.fields.remove(VELOCITY));
        let remains =
            velocity.flatten().map(|v| Remains::take(comm, &v, self.recovery.sketch_kmax));
        let remains = remains.transpose()?;

        let keepers = keepers(&match self.recovery.ranks_per_node {
            Some(size) => (0..comm.size()).map(|rank| (rank / size) as u64).collect(),
            None => comm.nodes()?.to_vec(),
        });
        let ward = keepers.iter().position(|&keeper| keeper == comm.rank());
        let (keeper, ward) = (keepers[comm.rank()], ward.expect("every rank keeps one copy"));
        let mut copies = Fields::new();
        for (name, own) in &state.fields {
            let mut copy = Modes::zeros(&own.layout.of_rank(ward));
            comm.transfer([(keeper, &own.values[..])], [(ward, &mut copy.values[..])])?;
            copies.insert(name.clone(), copy);
        }
        self.serial += 1;
        let (serial, contents) = (self.serial, state.contents());
        let shares = vec![(comm.rank(), state.fields), (ward, copies)];
        self.held.push(Generation { serial, ranks, contents, shares, remains });
        // Past the barrier every rank has the new generation, and the old one can go.
        comm.barrier()?;
        self.held.retain(|generation| generation.serial == serial);
        Ok(())
    }

    /// The best generation that the ranks hold between them, dealt out over `layout`.
    pub fn restore(&mut self, comm: &Comm, layout: &Layout) -> Result<Option<Restored<R>>> {
        let mut own = [[NONE; 4]; 2];
        for (listing, Generation { serial, ranks, shares, .. }) in own.iter_mut().zip(&self.held) {
            *listing = [*serial, ranks.count() as u64, shares[0].0 as u64, shares[1].0 as u64];
        }
        let listings: Vec<[Listing; 2]> = comm.all_gather(own)?;
        let serials = listings.as_flattened().iter().map(|listing| listing[0]);
        self.serial = serials.filter(|&serial| serial != NONE).max().unwrap_or(0);
        let Some((serial, holders)) = choose(&listings, self.recovery.method.is_exact()) else {
            return Ok(None);
        };
        self.held.retain(|generation| generation.serial == serial);
        let held = self.held.first();

        let teller = *holders.iter().flatten().next().context("a generation has no holder")?;
        let told = held.map(|generation| (generation.ranks, generation.contents.clone()));
        let (ranks, contents): (Ranks, Contents<R>) = comm.share(teller, told.as_ref())?;
        if !contents.fields.is_empty() && holders.contains(&None) {
            return Ok(None);
        }
        let mut fields = Fields::new();
        for (name, n, kept) in contents.fields {
            let shares = held.into_iter().flat_map(|generation| &generation.shares);
            let offered = shares.filter(|(owner, _)| holders[*owner] == Some(comm.rank()));
            let lines = offered.flat_map(|(_, fields)| lines_of(&fields[&name]));
            let field =
                redistribute(comm, lines, &Layout::new(n, kept, layout.ranks, layout.rank))?;
            fields.insert(name, field);
        }
        let remains = held.and_then(|generation| generation.remains.as_ref());
        let damaged = (!self.recovery.method.is_exact())
            .then(|| Damaged::assemble(comm, layout, ranks, remains, teller))
            .transpose()?;
        Ok(Some(Restored { state: State { record: contents.record, fields }, damaged }))
    }
}

/// The serial of the best generation, and for each of its owners a rank that holds its share.
///
/// An exact method takes the newest generation that is whole. An inexact one takes that with the
/// most pencils, which are not copied.
fn choose(listings: &[[Listing; 2]], exact: bool) -> Option<(u64, Vec<Option<usize>>)> {
    let mut generations = BTreeMap::<u64, (usize, Vec<Option<usize>>)>::new();
    for (rank, listings) in listings.iter().enumerate() {
        for &[serial, count, own, ward] in listings.iter().filter(|listing| listing[0] != NONE) {
            let entry = generations.entry(serial);
            let (pencils, holders) = entry.or_insert_with(|| (0, vec![None; count as usize]));
            *pencils += 1;
            holders[own as usize] = Some(rank);
            holders[ward as usize].get_or_insert(rank);
        }
    }
    let usable = generations.into_iter().filter(|(_, (_, all))| !exact || !all.contains(&None));
    let best =
        usable.max_by_key(|&(serial, (pencils, _))| (if exact { 0 } else { pencils }, serial));
    best.map(|(serial, (_, holders))| (serial, holders))
}

#[cfg(test)]
mod tests {
    use super::*;

    const EMPTY: Listing = [NONE; 4];

    #[test]
    fn a_half_stored_generation_is_passed_over() {
        // Rank 1 of 4 died while generation 8 was stored, and a spare has its place.
        let listings = [
            [[7, 4, 0, 2], [8, 4, 0, 2]],
            [EMPTY, EMPTY],
            [[7, 4, 2, 0], [8, 4, 2, 0]],
            [[7, 4, 3, 1], EMPTY],
        ];
        let expected = Some((7, vec![Some(0), Some(3), Some(2), Some(3)]));
        assert_eq!(choose(&listings, true), expected);
        assert_eq!(choose(&listings, false), expected);
    }

    #[test]
    fn nothing_exact_is_left_when_partners_die_together() {
        let listings = [[[3, 4, 0, 2], EMPTY], [[3, 4, 2, 0], EMPTY]];
        assert_eq!(choose(&listings, true), None);
        assert_eq!(choose(&listings, false), Some((3, vec![Some(0), None, Some(1), None])));
    }
}
