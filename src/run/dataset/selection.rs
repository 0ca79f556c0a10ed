//! Which planes each set holds, and in what order. It touches no file.

use anyhow::{Result, ensure};
use rand::SeedableRng;
use rand::seq::{SliceRandom, index};
use rand_chacha::ChaCha8Rng;

use super::MAX_PLANES;
use super::settings::{Settings, Split};

const USUAL_LEVELS: usize = 16;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Plane {
    pub snapshot: u32,
    /// An index into [`Selection::levels`].
    pub cut: u32,
    /// Along x₂ and x₁. The value at index i of the cut moves to i + shift.
    pub shift: [u32; 2],
}

pub struct Selection {
    /// The indices along x₃ at which every snapshot is cut.
    pub levels: Vec<usize>,
    /// The training set and the test set.
    pub sets: [Vec<Plane>; 2],
    /// Whether each snapshot has planes in a set.
    pub used: Vec<bool>,
}

impl Selection {
    /// For `snapshots` fields of `n` points a side, which are in the order of time.
    pub fn new(snapshots: usize, n: usize, settings: &Settings) -> Result<Self> {
        ensure!(snapshots > 0, "no snapshot is left");
        let (cuts, shifts) = (settings.planes.unwrap_or(USUAL_LEVELS.min(n)), settings.shifts);
        ensure!((1..=n).contains(&cuts), "--planes {cuts} must be between 1 and the field's {n}");
        ensure!(
            shifts <= n * n,
            "--shifts {shifts} is more than the {} that {n}² points have",
            n * n
        );
        let each = cuts * shifts.max(1);
        let count = snapshots.saturating_mul(each);
        ensure!(
            count <= MAX_PLANES,
            "{count} planes are past the limit of {MAX_PLANES}; lower --planes or --shifts"
        );

        let mut random = ChaCha8Rng::seed_from_u64(settings.seed);
        let mut planes = Vec::with_capacity(count);
        for snapshot in 0..snapshots as u32 {
            for cut in 0..cuts as u32 {
                let moves = match shifts {
                    0 => vec![0],
                    _ => index::sample(&mut random, n * n, shifts).into_vec(),
                };
                let shifts = moves.into_iter().map(|by| [(by / n) as u32, (by % n) as u32]);
                planes.extend(shifts.map(|shift| Plane { snapshot, cut, shift }));
            }
        }

        let test_share =
            |count: usize| ((settings.test * count as f64).round() as usize).clamp(1, count - 1);
        let (train, test) = match settings.split {
            Split::Time => {
                let gap = (settings.gap * snapshots as f64 * (1.0 - 1e-12)).ceil() as usize;
                ensure!(
                    snapshots >= gap + 2,
                    "a split by time needs {} snapshots, one for each set and {gap} for --gap, but has {snapshots}",
                    gap + 2
                );
                let test = test_share(snapshots - gap);
                ((snapshots - gap - test) * each, test * each)
            }
            Split::Shuffled => {
                ensure!(count >= 2, "one plane cannot make two sets; raise --planes or --shifts");
                planes.shuffle(&mut random);
                (count - test_share(count), test_share(count))
            }
        };
        let test = planes.split_off(count - test);
        planes.truncate(train);
        let mut sets = [planes, test];
        sets.iter_mut().for_each(|set| set.shuffle(&mut random));
        let mut used = vec![false; snapshots];
        sets.iter().flatten().for_each(|plane| used[plane.snapshot as usize] = true);
        Ok(Self { levels: (0..cuts).map(|cut| cut * n / cuts).collect(), sets, used })
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use clap::{Args, Command, FromArgMatches};
    use proptest::prelude::*;

    use super::*;

    fn defaults() -> Settings {
        Settings::from_arg_matches(&Settings::augment_args(Command::new("")).get_matches_from([""]))
            .unwrap()
    }

    fn sizes(settings: &Settings) -> [usize; 2] {
        Selection::new(600, 64, settings).unwrap().sets.map(|set| set.len())
    }

    #[test]
    fn the_papers_600_snapshots_give_its_105600_planes() {
        assert_eq!(sizes(&Settings { split: Split::Shuffled, ..defaults() }), [84_480, 21_120]);
        assert_eq!(sizes(&defaults()), [466 * 176, 116 * 176]);
    }

    proptest! {
        #![proptest_config(crate::seeded(100))]

        #[test]
        fn a_split_by_time_keeps_the_sets_apart_and_no_plane_twice(
            snapshots in 4..60usize, n in 4..20usize, shifts in 0..17usize,
            test in 0.001..0.999, gap in 0.0..0.5, seed: u64,
        ) {
            let settings = Settings { shifts, test, gap, seed, ..defaults() };
            let Selection { levels, sets, .. } = Selection::new(snapshots, n, &settings).unwrap();
            prop_assert!(levels.is_sorted_by(|a, b| a < b) && levels[levels.len() - 1] < n);
            let [train, test] = sets.each_ref().map(|set| set.iter().collect::<BTreeSet<_>>());
            prop_assert_eq!([train.len(), test.len()], sets.each_ref().map(Vec::len));
            let between = test.first().unwrap().snapshot - train.last().unwrap().snapshot - 1;
            prop_assert!((0.0..1.0).contains(&(f64::from(between) - gap * snapshots as f64)));
            let each = levels.len() * shifts.max(1);
            prop_assert_eq!(train.len() + test.len(), (snapshots - between as usize) * each);
        }
    }
}
