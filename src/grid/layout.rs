//! One rank's share of a field.

use std::ops::Range;
use std::sync::{Arc, OnceLock};

use serde::{Deserialize, Serialize};

use super::{Truncation, Wavevector};

/// Part `index` of `0..count`, cut into `parts` blocks whose lengths differ by at most one.
pub fn split(count: usize, parts: usize, index: usize) -> Range<usize> {
    let edge = |index: usize| index * (count / parts) + index.min(count % parts);
    edge(index)..edge(index + 1)
}

/// The process grid (p₁, p₂).
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Ranks(pub usize, pub usize);

impl Ranks {
    /// The shape with the least traffic: slabs need one exchange where pencils need two. Past
    /// n/8 slabs the lines no longer deal evenly, and the second side grows instead.
    pub fn fastest(count: usize, n: usize) -> Self {
        let shapes = (1..=count).rev().filter(|&p1| count.is_multiple_of(p1));
        let mut shapes = shapes.map(|p1| Self(p1, count / p1));
        let even = shapes.find(|shape| shape.0 <= (n / 8).max(4) && shape.0 >= shape.1);
        even.unwrap_or_else(|| Self::squarest(count))
    }

    /// The shape whose pencils are nearest to square, with p₁ ≥ p₂.
    pub fn squarest(count: usize) -> Self {
        let p2 = (1..=count.isqrt()).rev().find(|&p2| count.is_multiple_of(p2)).unwrap_or(1);
        Self(count / p2, p2)
    }

    pub fn count(self) -> usize {
        self.0.saturating_mul(self.1)
    }

    pub fn rank_at(self, i1: usize, i2: usize) -> usize {
        i1 * self.1 + i2
    }

    pub fn place_of(self, rank: usize) -> (usize, usize) {
        (rank / self.1, rank % self.1)
    }

    pub fn owner_of_line(self, k2: i32, k3: i32) -> usize {
        self.rank_at(k2.rem_euclid(self.0 as i32) as usize, k3 as usize % self.1)
    }

    /// The x₁ and x₂ of a rank's pencil.
    pub fn pencil_of(self, n: usize, rank: usize) -> [Range<usize>; 2] {
        let (i1, i2) = self.place_of(rank);
        [split(n, self.0, i1), split(n, self.1, i2)]
    }
}

impl std::fmt::Display for Ranks {
    fn fmt(&self, out: &mut std::fmt::Formatter) -> std::fmt::Result {
        write!(out, "{}×{}", self.0, self.1)
    }
}

/// The modes (−reach..=reach, k₂, k₃), stored from index `start`.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Line {
    pub k2: i32,
    pub k3: i32,
    pub reach: i32,
    pub start: usize,
}

impl Line {
    pub fn indices(&self) -> Range<usize> {
        self.start..self.index_of(self.reach) + 1
    }

    pub fn index_of(&self, k1: i32) -> usize {
        self.start + (k1 + self.reach) as usize
    }
}

/// What one rank owns of a field with `n` points a side and the `kept` modes. Cheap to clone.
#[derive(Clone, Debug)]
pub struct Layout {
    pub n: usize,
    pub kept: Truncation,
    pub ranks: Ranks,
    pub rank: usize,
    /// Listed on first use: estimates and peers' shares need no list.
    lines: Arc<OnceLock<Vec<Line>>>,
}

impl PartialEq for Layout {
    fn eq(&self, other: &Self) -> bool {
        (self.n, self.kept, self.ranks, self.rank) == (other.n, other.kept, other.ranks, other.rank)
    }
}

impl Layout {
    pub fn new(n: usize, kept: Truncation, ranks: Ranks, rank: usize) -> Self {
        Self { n, kept, ranks, rank, lines: Arc::default() }
    }

    /// The same rank's share on `n` points a side, of those modes that `kept` keeps too.
    pub fn reduced(&self, n: usize, kept: Truncation) -> Self {
        Self::new(n, self.kept.and(kept).and(Truncation::resolved_by(n)), self.ranks, self.rank)
    }

    /// Another rank's share of the same field.
    pub fn of_rank(&self, rank: usize) -> Self {
        Self::new(self.n, self.kept, self.ranks, rank)
    }

    pub fn place(&self) -> (usize, usize) {
        self.ranks.place_of(self.rank)
    }

    /// The k₂ that this rank owns, rising.
    pub fn k2s(&self) -> impl Iterator<Item = i32> + use<> {
        let (reach, p1) = (self.kept.reach[1], self.ranks.0);
        let first = -reach + (self.place().0 as i32 + reach) % p1 as i32;
        (first..=reach).step_by(p1)
    }

    /// The k₃ that this rank owns, rising.
    pub fn k3s(&self) -> impl Iterator<Item = i32> + use<> {
        (self.place().1 as i32..=self.kept.reach[2]).step_by(self.ranks.1)
    }

    /// The x₁ and x₂ of this rank's pencil.
    pub fn pencil(&self) -> [Range<usize>; 2] {
        self.ranks.pencil_of(self.n, self.rank)
    }

    /// This rank's lines, ordered by k₃ and then k₂.
    pub fn lines(&self) -> &[Line] {
        self.lines.get_or_init(|| self.list_lines().collect())
    }

    fn list_lines(&self) -> impl Iterator<Item = Line> {
        let keys = self.k3s().flat_map(|k3| self.k2s().map(move |k2| (k2, k3)));
        let kept = keys.filter_map(|(k2, k3)| Some((k2, k3, self.kept.line_reach(k2, k3)?)));
        kept.scan(0, |end, (k2, k3, reach)| {
            let line = Line { k2, k3, reach, start: *end };
            *end = line.indices().end;
            Some(line)
        })
    }

    pub fn line(&self, k2: i32, k3: i32) -> Option<&Line> {
        let found = self.lines().binary_search_by_key(&(k3, k2), |line| (line.k3, line.k2));
        found.ok().map(|index| &self.lines()[index])
    }

    pub fn mode_count(&self) -> usize {
        self.list_lines().last().map_or(0, |line| line.indices().end)
    }

    /// The wavevectors of this rank's modes, in storage order.
    pub fn wavevectors(&self) -> impl Iterator<Item = Wavevector> {
        self.lines().iter().flat_map(|l| (-l.reach..l.reach + 1).map(|k1| [k1, l.k2, l.k3]))
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::grid::{Dealias, Grid, length_squared};

    proptest! {
        #![proptest_config(crate::seeded(40))]

        #[test]
        fn each_kept_mode_has_one_owner(n in 8..26usize, p1 in 1..7usize, p2 in 1..7usize, cubic: bool) {
            let dealias = if cubic { Dealias::Cubic } else { Dealias::Spherical };
            let (ranks, side) = (Ranks(p1, p2), n as i32);
            let mut owned = Vec::new();
            for rank in 0..ranks.count() {
                for k in (Grid { n, dealias }).layout(ranks, rank).wavevectors() {
                    prop_assert_eq!(ranks.owner_of_line(k[1], k[2]), rank);
                    owned.push(k);
                }
            }
            owned.sort();
            let all = (-side..side).flat_map(|a| (-side..side).flat_map(move |b| (0..side).map(move |c| [a, b, c])));
            let kept: Vec<_> = all
                .filter(|&k| match cubic {
                    true => k.iter().all(|component| 3 * component.abs() < side),
                    false => 9 * length_squared(k) < side * side,
                })
                .collect();
            prop_assert_eq!(owned, kept);
        }

        #[test]
        fn blocks_tile_the_axis_evenly(count in 0..500usize, parts in 1..40usize) {
            let blocks: Vec<_> = (0..parts).map(|index| split(count, parts, index)).collect();
            prop_assert!(blocks.iter().cloned().flatten().eq(0..count));
            prop_assert!(blocks.iter().all(|block| block.len() - count / parts <= 1));
        }
    }

    #[test]
    fn modes_are_dealt_evenly() {
        let grid = Grid { n: 256, dealias: Dealias::Spherical };
        let counts: Vec<_> = (0..16).map(|r| grid.layout(Ranks(4, 4), r).mode_count()).collect();
        let mean = counts.iter().sum::<usize>() as f64 / 16.0;
        assert!(counts.iter().all(|&count| (count as f64) < 1.03 * mean), "{counts:?}");
    }

    #[test]
    fn default_shapes() {
        assert_eq!(Ranks::fastest(4, 256), Ranks(4, 1));
        assert_eq!(Ranks::fastest(128, 256), Ranks(32, 4));
        assert_eq!(Ranks::fastest(7, 16), Ranks(7, 1));
        assert_eq!(Ranks::squarest(12), Ranks(4, 3));
    }
}
