//! What happens to the modes of one column between its forward and inverse transforms.

use bytemuck::{Pod, Zeroable};
use num_traits::AsPrimitive;
use seq_macro::seq;

use super::cell::Cell;
use super::columns::{Column, MAX_FIELDS};
use super::simd::{MAX_LANES, Real, Vector};
use crate::backend::{Bins, Budget, Nudge, Sums};
use crate::grid::{Layout, shell_of};

pub type Triple<V> = [Cell<V>; 3];
pub type Fields<V> = [Cell<V>; MAX_FIELDS];

/// What is stored of one cell of modes.
#[derive(Clone, Copy, Zeroable)]
#[repr(C)]
pub struct Stored<V> {
    pub velocity: Triple<V>,
    sum: Triple<V>,
    /// The horizontal velocity of the stage in work, for the Coriolis term.
    next: [Cell<V>; 2],
}

// SAFETY: arrays of one plain type leave no padding.
unsafe impl<V: Pod> Pod for Stored<V> {}

/// The wavevectors of one column.
pub struct Waves<V> {
    column: Column,
    k2: V,
    k3: V,
    /// k₂² + k₃², or more than any kept |k|² in lanes that hold no k₃.
    across: V,
    max_squared: V,
    /// Turns |v|² into energy: ½ where k₃ = 0, and 1 where a mode stands for its conjugate too.
    weight: V,
    /// `across` and k₃ as indices.
    whole: [(usize, usize); MAX_LANES],
    last: usize,
}

/// The wavevectors of one cell.
struct Wave<V> {
    k: [V; 3],
    squared: V,
    /// 1 in the lanes that are kept, and 0 in the others.
    kept: V,
}

impl<V: Vector> Waves<V> {
    pub fn new(layout: &Layout, column: Column) -> Self {
        let last = layout.kept.max_squared as usize;
        let mut waves = Self {
            column,
            k2: Self::plain(column.k2.into()),
            k3: V::zeroed(),
            across: Self::plain(4.0 * last as f64 + 4.0),
            max_squared: Self::plain(last as f64),
            weight: V::zeroed(),
            whole: [(last + 1, 0); MAX_LANES],
            last,
        };
        let k3s = (column.k3..=layout.kept.reach[2]).step_by(layout.ranks.1);
        for (lane, k3) in k3s.take(V::LANES).enumerate() {
            let across = column.k2 * column.k2 + k3 * k3;
            waves.k3.lanes_mut()[lane] = Real::of(k3.into());
            waves.across.lanes_mut()[lane] = Real::of(across.into());
            waves.weight.lanes_mut()[lane] = Real::of(if k3 == 0 { 0.5 } else { 1.0 });
            waves.whole[lane] = (across as usize, k3 as usize);
        }
        waves
    }

    /// A splat for code that is not compiled for the vector's instructions.
    fn plain(value: f64) -> V {
        let mut vector = V::zeroed();
        vector.lanes_mut().fill(Real::of(value));
        vector
    }

    #[inline(always)]
    fn at(&self, row: usize) -> Wave<V> {
        let k1 = V::of(row as f64 - f64::from(self.column.reach));
        let squared = k1.mul_add(k1, self.across);
        Wave { k: [k1, self.k2, self.k3], squared, kept: at_most(squared, self.max_squared) }
    }

    /// Looks up the decay of each lane for |k₁| = 0, 1, …. The table's last entry is a zero.
    pub fn gather_decay(&self, table: &[V::Real], decay: &mut [V]) {
        let table = &table[..=self.last + 1];
        for (k1, decay) in decay[..=self.column.reach as usize].iter_mut().enumerate() {
            for (lane, (across, _)) in decay.lanes_mut().iter_mut().zip(&self.whole) {
                *lane = table[(across + k1 * k1).min(self.last + 1)];
            }
        }
    }

    /// Does stage `STAGE` of the table in [`crate::backend`]. `spectrum` holds the products, to be
    /// multiplied by `scale`, and is left holding the next velocity.
    pub fn advance<const STAGE: usize>(
        &self,
        spectrum: &mut [Fields<V>],
        stored: &mut [Stored<V>],
        decay: &[V],
        (scale, coriolis): (f64, f64),
        budget: &mut Budget,
    ) {
        V::vectorized(
            #[inline(always)]
            || {
                let (scale, coriolis, one) = (V::of(scale), V::of(coriolis), V::of(1.0));
                let (half, third, sixth) = (V::of(0.5), V::of(1.0 / 3.0), V::of(1.0 / 6.0));
                let (mut before, mut after, mut lost) = (V::zeroed(), V::zeroed(), V::zeroed());
                for (row, (fields, mode)) in spectrum.iter_mut().zip(stored).enumerate() {
                    let (wave, e) = (self.at(row), decay[row.abs_diff(self.column.reach as usize)]);
                    let now = if STAGE == 0 { &mode.velocity[..2] } else { &mode.next[..] };
                    let mut h = wave.advection(fields, scale);
                    (h[0], h[1]) = (h[0].plus(coriolis, now[1]), h[1].minus(coriolis, now[0]));
                    let (h, old) = (wave.project(h), mode.velocity);
                    seq!(c in 0..3 {
                        fields[c] = match STAGE {
                            0 => old[c].plus(half, h[c]).scaled(e),
                            1 => old[c].scaled(e).plus(half, h[c]),
                            2 => h[c].plus(e, old[c]).scaled(e),
                            _ => mode.sum[c].plus(sixth, h[c]),
                        };
                        match STAGE {
                            0 => mode.sum[c] = old[c].plus(sixth, h[c]).scaled(e * e),
                            1 | 2 => mode.sum[c] = mode.sum[c].plus(e * third, h[c]),
                            _ => mode.velocity[c] = fields[c],
                        }
                    });
                    if STAGE < 3 {
                        mode.next = [fields[0], fields[1]];
                    } else {
                        let (start, end) = (dot(&old, &old), dot(&mode.velocity, &mode.velocity));
                        let fourth = (e * e) * (e * e);
                        lost = (start + end).mul_add((one - fourth) / (one + fourth), lost);
                        (before, after) = (before + start, after + end);
                    }
                }
                if STAGE == 3 {
                    budget.before += (before * self.weight).total();
                    budget.after += (after * self.weight).total();
                    budget.lost += (lost * self.weight).total();
                }
            },
        );
    }

    /// Leaves s (v_ref − v) in `spectrum`, for the modes whose |k|² is at most `max_squared`.
    pub fn misfit(
        &self,
        spectrum: &mut [Fields<V>],
        stored: &[Stored<V>],
        references: &[(f64, &[Triple<V>])],
        nudge: &Nudge,
        max_squared: i32,
    ) {
        V::vectorized(
            #[inline(always)]
            || {
                for (row, (fields, mode)) in spectrum.iter_mut().zip(stored).enumerate() {
                    let seen = at_most(self.at(row).squared, V::of(max_squared.into()));
                    seq!(c in 0..3 {
                        let mut target = Cell::zeroed();
                        for &(share, reference) in references {
                            target = Cell::plus(target, V::of(share), reference[row][c]);
                        }
                        let strength = V::of(nudge.strength[c]) * seen;
                        fields[c] = (target - mode.velocity[c]).scaled(strength);
                    });
                }
            },
        );
    }

    /// Adds the projection of `spectrum`·`scale` to the velocity, and leaves the velocity in
    /// `spectrum`. Returns the energy that this added.
    pub fn pull(&self, spectrum: &mut [Fields<V>], stored: &mut [Stored<V>], scale: f64) -> f64 {
        V::vectorized(
            #[inline(always)]
            || {
                let (scale, mut added) = (V::of(scale), V::zeroed());
                for (row, (fields, mode)) in spectrum.iter_mut().zip(stored).enumerate() {
                    let change = self.at(row).project([fields[0], fields[1], fields[2]]);
                    seq!(c in 0..3 {
                        fields[c] = mode.velocity[c].plus(scale, change[c]);
                        added = change[c].dot(fields[c] + mode.velocity[c]).mul_add(scale, added);
                        mode.velocity[c] = fields[c];
                    });
                }
                (added * self.weight).total()
            },
        )
    }

    /// Adds this column's modes to `bins`. `spectrum` holds the products, as for `advance`.
    pub fn measure(
        &self,
        spectrum: &[Fields<V>],
        stored: &[Stored<V>],
        scale: f64,
        bins: &mut Bins,
    ) {
        V::vectorized(
            #[inline(always)]
            || {
                let (one, two) = (self.weight, self.weight + self.weight);
                for (row, (fields, mode)) in spectrum.iter().zip(stored).enumerate() {
                    let (wave, v) = (self.at(row), &mode.velocity);
                    let (force, curl) =
                        (wave.project(wave.advection(fields, V::of(scale))), wave.curl(v));
                    let (energy, helicity) = (one * dot(v, v), two * dot(v, &curl));
                    let transfers = (two * dot(v, &force), (two + two) * dot(&curl, &force));
                    let k1 = row as i32 - self.column.reach;
                    let ring = shell_of(k1 * k1 + self.column.k2 * self.column.k2);
                    for (lane, &(across, k3)) in self.whole[..V::LANES].iter().enumerate() {
                        let bin = bins.by_squared.get_mut(across + (k1 * k1) as usize);
                        let Some(bin): Option<&mut Sums> = bin else { break };
                        bin.energy += energy.lanes()[lane].as_();
                        bin.helicity += helicity.lanes()[lane].as_();
                        bin.energy_transfer += transfers.0.lanes()[lane].as_();
                        bin.helicity_transfer += transfers.1.lanes()[lane].as_();
                        bins.axisymmetric[[k3, ring]] += energy.lanes()[lane].as_();
                    }
                }
            },
        );
    }
}

impl<V: Vector> Wave<V> {
    /// −i k·T·`scale`, from Basdevant's five products.
    #[inline(always)]
    fn advection(&self, stress: &Fields<V>, scale: V) -> Triple<V> {
        let (k1, k2, k3) = (self.k[0] * scale, self.k[1] * scale, self.k[2] * scale);
        let [t11, t22, t12, t13, t23] = *stress;
        [
            t11.scaled(k1).plus(k2, t12).plus(k3, t13).times_minus_i(),
            t12.scaled(k1).plus(k2, t22).plus(k3, t23).times_minus_i(),
            t13.scaled(k1).plus(k2, t23).times_minus_i(),
        ]
    }

    /// The kept, solenoidal part.
    #[inline(always)]
    fn project(&self, f: Triple<V>) -> Triple<V> {
        let ([k1, k2, k3], one) = (self.k, V::of(1.0));
        let along =
            f[0].scaled(k1).plus(k2, f[1]).plus(k3, f[2]).scaled(one / self.squared.max(one));
        [
            f[0].minus(k1, along).scaled(self.kept),
            f[1].minus(k2, along).scaled(self.kept),
            f[2].minus(k3, along).scaled(self.kept),
        ]
    }

    /// i k×v, written as −i v×k.
    #[inline(always)]
    fn curl(&self, v: &Triple<V>) -> Triple<V> {
        let [k1, k2, k3] = self.k;
        [
            v[1].scaled(k3).minus(k2, v[2]).times_minus_i(),
            v[2].scaled(k1).minus(k3, v[0]).times_minus_i(),
            v[0].scaled(k2).minus(k1, v[1]).times_minus_i(),
        ]
    }
}

#[inline(always)]
fn dot<V: Vector>(a: &Triple<V>, b: &Triple<V>) -> V {
    a[0].dot(b[0]) + a[1].dot(b[1]) + a[2].dot(b[2])
}

/// 1 where `value` ≤ `limit` and 0 elsewhere, for whole numbers.
#[inline(always)]
fn at_most<V: Vector>(value: V, limit: V) -> V {
    (V::of(1.0) - (value - limit).max(V::zeroed())).max(V::zeroed())
}
