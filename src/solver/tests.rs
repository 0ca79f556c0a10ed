//! The solver against exact solutions and conservation laws.

use num_complex::Complex64;
use proptest::prelude::*;

use super::*;
use crate::backend::cpu::{self, Engine, Isa};
use crate::backend::{Precision, Transform};
use crate::grid::{Dealias, Grid, Ranks, length_squared, norm_squared};

fn layout(n: usize, dealias: Dealias) -> Layout {
    Grid { n, dealias }.layout(Ranks(1, 1), 0)
}

fn turbulent(layout: &Layout, seed: u64) -> Modes {
    initial::random(&Comm::solo(), layout, seed, 1.0, 2.0).unwrap()
}

fn solver<'a>(
    comm: &'a Comm,
    physics: &Physics,
    forcing: Option<&Forcing>,
    start: &Modes,
) -> Solver<'a> {
    let backend = cpu::create(&start.layout, Precision::F64).unwrap();
    Solver::new(comm, backend, physics, forcing, 3, start).unwrap()
}

fn advance(solver: &mut Solver, end: f64, dt: f64) -> Ledger {
    let (mut clock, mut ledger) = (Clock::default(), Ledger::default());
    while !clock.has_reached(end) {
        clock = clock.toward(end, dt);
        ledger += solver.step(&clock, None).unwrap();
    }
    ledger
}

fn distance(mut a: Modes, b: &Modes) -> f64 {
    a.add_scaled(-1.0, b);
    (a.energy() / b.energy()).sqrt()
}

fn rotating() -> Physics {
    Physics {
        omega: 3.0,
        viscosity: 0.02,
        friction: 0.3,
        friction_kmax: Some(2.0),
        ..Physics::default()
    }
}

const FORCING: Forcing = Forcing { injection: 0.7, kmin: 1.0, kmax: 3.0 };

#[test]
fn an_inertial_wave_has_its_exact_frequency_and_decay() {
    // v = h exp(i k·x) with i k×h = |k| h turns as exp(2iΩ t k₃/|k|), at any height.
    let (k, comm, layout) = ([2, -1, 2], Comm::solo(), layout(16, Dealias::Spherical));
    let (a, b) = ([1.0, 2.0, 0.0], [-4.0 / 3.0, 2.0 / 3.0, 5.0 / 3.0]);
    let wave = |factor: Complex64| {
        let mode = [0, 1, 2].map(|c| factor * Complex64::new(a[c], b[c]));
        Modes::from_fn(&layout, |at| if at == k { mode } else { Default::default() })
    };
    let physics =
        Physics { viscosity: 1e-3, viscosity_order: 2.0, friction_kmax: Some(3.0), ..rotating() };
    let mut solver = solver(&comm, &physics, None, &wave(0.1.into()));
    advance(&mut solver, 1.0, 1e-3);
    let exact = wave(0.1 * Complex64::new(-1e-3 * 81.0 - 0.3, 2.0 * 3.0 * 2.0 / 3.0).exp());
    let error = distance(solver.state().unwrap(), &exact);
    assert!(error < 2e-11, "{error}");
}

#[test]
fn the_error_falls_with_the_fourth_power_of_the_step() {
    let (comm, start) = (Comm::solo(), turbulent(&layout(16, Dealias::Cubic), 1));
    let end = |dt: f64| {
        let mut solver = solver(&comm, &rotating(), None, &start);
        advance(&mut solver, 0.4, dt);
        solver.state().unwrap()
    };
    let exact = end(0.000_625);
    let errors = [0.02, 0.01, 0.005].map(|dt| distance(end(dt), &exact));
    for pair in errors.windows(2) {
        assert!(((pair[0] / pair[1]).log2() - 4.0).abs() < 0.1, "{errors:?}");
    }
}

#[test]
fn the_mean_injection_does_not_depend_on_the_step() {
    // Strong friction keeps the velocity, and with it the scatter of the injection, small.
    let physics = Physics { friction: 20.0, ..Physics::default() };
    let (comm, rest) = (Comm::solo(), Modes::zeros(&layout(10, Dealias::Spherical)));
    for dt in [0.004, 0.02, 0.1] {
        let ledger = advance(&mut solver(&comm, &physics, Some(&FORCING), &rest), 20.0, dt);
        assert!((ledger.injected / 20.0 / 0.7 - 1.0).abs() < 0.02, "{dt}: {ledger:?}");
    }
}

#[test]
fn every_instruction_set_and_precision_gives_the_same_flow() {
    let (comm, start) = (Comm::solo(), turbulent(&layout(20, Dealias::Cubic), 4));
    let end = |precision, isa, engine| {
        let backend = cpu::create_with(&start.layout, precision, isa, engine).unwrap();
        let mut solver =
            Solver::new(&comm, backend, &rotating(), Some(&FORCING), 1, &start).unwrap();
        advance(&mut solver, 0.1, 0.01);
        solver.state().unwrap()
    };
    let by_fftw = end(Precision::F64, Isa::Portable, Engine::Fftw);
    for isa in [Isa::Portable, Isa::Avx2, Isa::Avx512] {
        assert!(distance(end(Precision::F64, isa, Engine::Auto), &by_fftw) < 1e-14);
        assert!(distance(end(Precision::F32, isa, Engine::Auto), &by_fftw) < 2e-6);
    }
}

#[test]
fn taylor_green_has_its_formula_and_speed() {
    let (comm, layout) = (Comm::solo(), layout(12, Dealias::Spherical));
    let modes = initial::taylor_green(&layout);
    let v1 = Transform::new(&comm, &layout).unwrap().to_points(&comm, &modes, 0).unwrap();
    for (at, value) in v1.points().zip(&v1.values) {
        let [x1, x2, x3] = at.map(|j| TAU * j as f64 / 12.0);
        assert!((value - x1.sin() * x2.cos() * x3.cos()).abs() < 1e-14);
    }
    let solver = solver(&comm, &Physics::default(), None, &modes);
    assert!((solver.cfl(TAU / 12.0) - 1.0).abs() < 1e-14);
}

proptest! {
    #![proptest_config(crate::seeded(24))]

    #[test]
    fn advection_conserves_energy_and_helicity(n in 8..40usize, cubic: bool, seed: u64) {
        let layout = layout(n, if cubic { Dealias::Cubic } else { Dealias::Spherical });
        let (comm, peak) = (Comm::solo(), f64::from(layout.kept.reach[0]));
        let start = initial::random(&comm, &layout, seed, 1.0, peak).unwrap();
        let shells = solver(&comm, &rotating(), None, &start).diagnostics().unwrap().shells;
        let energy: Vec<f64> = shells.iter().map(|shell| shell.energy_transfer).collect();
        let helicity: Vec<f64> = shells.iter().map(|shell| shell.helicity_transfer).collect();
        for transfer in [energy, helicity] {
            let size: f64 = transfer.iter().map(|value| value.abs()).sum();
            prop_assert!(size > 1e-3 && transfer.iter().sum::<f64>().abs() < 1e-13 * size);
        }
    }

    #[test]
    fn shells_sum_to_the_energy_of_the_points(n in 8..40usize, cubic: bool, seed: u64) {
        let layout = layout(n, if cubic { Dealias::Cubic } else { Dealias::Spherical });
        let (comm, start) = (Comm::solo(), turbulent(&layout, seed));
        let (mut transform, mut back) = (Transform::new(&comm, &layout).unwrap(), Modes::zeros(&layout));
        let mut energy = 0.0;
        for component in 0..3 {
            let pencil = transform.to_points(&comm, &start, component).unwrap();
            energy += pencil.values.iter().map(|v| v * v / 2.0).sum::<f64>() / n.pow(3) as f64;
            transform.to_modes(&comm, &pencil, &mut back, component).unwrap();
        }
        prop_assert!(distance(back, &start) < 1e-14);
        let found = solver(&comm, &rotating(), None, &start).diagnostics().unwrap();
        prop_assert!((found.energy - energy).abs() < 1e-12);
        prop_assert!((found.axisymmetric.sum() - energy).abs() < 1e-12);
        let second = start.iter().filter(|(k, _)| (3..=6).contains(&length_squared(*k)));
        let second: f64 = second.map(|(k, v)| norm_squared(v) * if k[2] == 0 { 0.5 } else { 1.0 }).sum();
        prop_assert!((found.shells[2].energy - second).abs() < 1e-14);
    }
}
