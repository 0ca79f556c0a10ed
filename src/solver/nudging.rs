//! The nudging term, −γ P O (v − v_ref), where P projects and O keeps what is observed.
//!
//! The term is split off and applied after each step, as v ← v + s P O (v_ref − v) with
//! s = 1 − exp(−γ dt). For whole observed modes that is its exact solution. For any observation,
//! s P O P is symmetric with eigenvalues in [0, 1], so the update never moves two flows apart,
//! whatever γ and dt are.

use std::f64::consts::TAU;

use rand::seq::index;

use super::random::{Purpose, Random};
use super::{Clock, Solver};
use crate::backend::{Nudge, Observed};
use crate::grid::{Layout, Modes, Pencil};

#[derive(Clone, Copy)]
pub struct Relaxation {
    /// γ for each component; 0 for one that is not observed.
    pub rates: [f64; 3],
    pub observed: Observed,
}

impl Relaxation {
    /// The term over a step `dt`, toward this `blend` of the back end's two references.
    pub fn over(&self, dt: f64, blend: [f64; 2]) -> Nudge {
        let strength = self.rates.map(|rate| -(-rate * dt).exp_m1());
        Nudge { strength, blend, observed: self.observed }
    }
}

/// The error of an observation: a Gaussian field, with the same power in every mode.
#[derive(Clone, Copy)]
pub struct Noise {
    pub seed: u64,
    /// Of each component, at a point.
    pub rms: f64,
}

impl Noise {
    /// Adds the field number `draw`, spread over the modes that `modes` keeps.
    pub fn add_to(&self, modes: &mut Modes, draw: u64) {
        if self.rms == 0.0 {
            return;
        }
        let size = self.rms / (modes.layout.kept.wavevector_count() as f64).sqrt();
        let mut random = Random::new(self.seed, Purpose::Noise, draw);
        for (k, mode) in modes.iter_mut() {
            mode.iter_mut().zip(random.mode(k)).for_each(|(value, error)| *value += size * error);
        }
    }
}

/// 1 within `radius` of `count` distinct grid points, which only `seed` and n decide.
pub fn probes(layout: &Layout, seed: u64, count: usize, radius: f64) -> Pencil {
    let (n, mut pencil) = (layout.n, Pencil::zeros(layout));
    let cells = radius * n as f64 / TAU + 1e-9;
    let offsets = || -(cells as i64)..=cells as i64;
    let wrap = |x: usize, offset: i64| (x as i64 + offset).rem_euclid(n as i64) as usize;
    let (own1, own2) = (pencil.x1.clone(), pencil.x2.clone());
    let mut points = pencil.stored_mut();
    let mut random = Random::new(seed, Purpose::Probes, 0);
    for centre in index::sample(random.at(0), n.pow(3), count) {
        for (d1, d2) in offsets().flat_map(|d1| offsets().map(move |d2| (d1, d2))) {
            let (x1, x2) = (wrap(centre % n, d1), wrap(centre / n % n, d2));
            if own1.contains(&x1) && own2.contains(&x2) {
                let inside = |d3: &i64| (d1 * d1 + d2 * d2 + d3 * d3) as f64 <= cells * cells;
                for x3 in offsets().filter(inside).map(|d3| wrap(centre / (n * n), d3)) {
                    points[[x1 - own1.start, x3, x2 - own2.start]] = 1.0;
                }
            }
        }
    }
    pencil
}

/// The mean of the flow along x₃, and over the time since `from`.
pub struct Average {
    pub from: f64,
    /// ∫ v dt of the modes with k₃ = 0. Each step counts with the state at its end.
    pub integral: Modes,
}

impl Average {
    /// The modes of `layout` that a mean along x₃ leaves.
    pub fn layout_in(layout: &Layout) -> Layout {
        layout.reduced(layout.n, layout.kept.horizontal())
    }

    /// Takes in the step that ended at `clock`.
    pub fn add(&mut self, solver: &mut Solver, clock: &Clock) -> anyhow::Result<()> {
        let span = clock.dt.min(clock.time - self.from);
        if span > 0.0 {
            let modes = solver.modes(&self.integral.layout)?;
            self.integral.add_scaled(span, &modes);
        }
        Ok(())
    }

    /// The mean up to `time`, if any of it has been taken.
    pub fn mean(&self, time: f64) -> Option<Modes> {
        (time > self.from).then(|| {
            let mut mean = Modes::zeros(&self.integral.layout);
            mean.add_scaled(1.0 / (time - self.from), &self.integral);
            mean
        })
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::backend::{self, Device, Precision, Transform};
    use crate::comm::Comm;
    use crate::grid::{Dealias, Grid, Ranks, length_squared};
    use crate::solver::{Physics, initial};

    fn layout(n: usize, ranks: Ranks, rank: usize) -> Layout {
        Grid { n, dealias: Dealias::Spherical }.layout(ranks, rank)
    }

    /// One step from `start`, toward a blend of two `references`.
    fn step(start: &Modes, references: &[Modes; 2], seen: &Pencil, nudge: Option<Nudge>) -> Modes {
        let (comm, physics) = (Comm::solo(), Physics { viscosity: 0.01, ..Physics::default() });
        let backend = backend::create(&comm, &start.layout, Device::Cpu, Precision::F64).unwrap();
        let mut solver = Solver::new(&comm, backend, &physics, None, 1, start).unwrap();
        solver.backend.set_observed_points(seen).unwrap();
        for (slot, modes) in references.iter().enumerate() {
            solver.backend.set_reference(slot, modes).unwrap();
        }
        let ledger = solver.step(&Clock { step: 1, time: 0.01, dt: 0.01 }, nudge).unwrap();
        let end = solver.state().unwrap();
        assert!((start.energy() - ledger.lost + ledger.nudged - end.energy()).abs() < 1e-7);
        end
    }

    proptest! {
        #![proptest_config(crate::seeded(12))]

        #[test]
        fn a_step_applies_the_formula(n in 9..22usize, rates: [u8; 3], share in 0.0..1.0, by_points: bool) {
            let (comm, layout) = (Comm::solo(), layout(n, Ranks(1, 1), 0));
            let field = |seed| initial::random(&comm, &layout, seed, 0.5, 2.0).unwrap();
            let (start, mut references) = (field(1), [field(2), field(3)]);
            Noise { seed: 1, rms: 0.3 }.add_to(&mut references[0], 0);
            let seen = probes(&layout, 1, 10, 1.0);
            let observed = if by_points { Observed::Points } else { Observed::Modes(5) };
            let relaxation = Relaxation { rates: rates.map(f64::from), observed };
            let nudge = relaxation.over(0.01, [share, 1.0 - share]);

            let (mut expected, mut change) = (step(&start, &references, &seen, None), Modes::zeros(&layout));
            (0..2).for_each(|slot| change.add_scaled(nudge.blend[slot], &references[slot]));
            change.add_scaled(-1.0, &expected);
            let mut transform = Transform::new(&comm, &layout).unwrap();
            for (c, rate) in relaxation.rates.into_iter().enumerate() {
                if by_points {
                    let mut points = transform.to_points(&comm, &change, c).unwrap();
                    points.values.iter_mut().zip(&seen.values).for_each(|(v, seen)| *v *= seen);
                    transform.to_modes(&comm, &points, &mut change, c).unwrap();
                }
                for (k, mode) in change.iter_mut() {
                    mode[c] *= f64::from(by_points || length_squared(k) <= 5) * (1.0 - (-rate * 0.01).exp());
                }
            }
            change.make_solenoidal();
            expected.add_scaled(1.0, &change);
            expected.add_scaled(-1.0, &step(&start, &references, &seen, Some(nudge)));
            prop_assert!(expected.energy() < 1e-28 && change.energy() > 1e-5);
        }

        #[test]
        fn probes_are_the_same_on_any_ranks(n in 8..20usize, p1 in 1..4usize, p2 in 1..4usize, count in 1..200usize, radius in 0.0..1.0) {
            let whole = layout(n, Ranks(1, 1), 0);
            prop_assert_eq!(probes(&whole, 3, count, 0.0).values.iter().sum::<f64>(), count as f64);
            let all = probes(&whole, 3, count, radius);
            for rank in 0..p1 * p2 {
                let part = probes(&layout(n, Ranks(p1, p2), rank), 3, count, radius);
                prop_assert!(part.points().zip(&part.values).all(|([x1, x2, x3], &v)| v == all.view()[[x3, x2, x1]]));
            }
        }
    }

    #[test]
    fn a_probe_of_one_spacing_sees_its_six_neighbours() {
        let seen = probes(&layout(12, Ranks(1, 1), 0), 1, 1, TAU / 12.0);
        assert_eq!(seen.values.iter().sum::<f64>(), 7.0);
    }

    #[test]
    fn noise_has_the_size_asked_for() {
        let all = layout(96, Ranks(1, 1), 0);
        for layout in [Average::layout_in(&all), all] {
            let mut modes = Modes::zeros(&layout);
            Noise { seed: 1, rms: 0.2 }.add_to(&mut modes, 4);
            let rms = (2.0 * modes.energy() / 3.0).sqrt();
            assert!((rms - 0.2).abs() < 0.005, "{rms}");
        }
    }
}
