//! Every method of the back end, against the CPU back end in f64.

use num_complex::Complex64;
use proudman::backend::Precision::{self, F32, F64};
use proudman::backend::cuda::{self, Pace};
use proudman::backend::{Backend, Nudge, Observed, Step, Transform, cpu};
use proudman::comm::Comm;
use proudman::grid::Dealias::{self, Cubic, Spherical};
use proudman::grid::{Grid, Layout, Modes, Pencil, Ranks, Truncation, length_squared};
use proudman::solver::initial;

use crate::harness::Libraries::{Installed, Shim};
use crate::harness::{relaunch, shim_variable};

pub fn layout(comm: &Comm, n: usize, dealias: Dealias, ranks: Ranks) -> Layout {
    Grid { n, dealias }.layout(ranks, comm.rank())
}

/// A field with energy in every kept mode, and a mean flow.
pub fn rough(comm: &Comm, layout: &Layout, seed: u64) -> Modes {
    let mut modes = initial::random(comm, layout, seed, 1.0, layout.kept.reach[0].into()).unwrap();
    for (_, mean) in modes.iter_mut().filter(|(k, _)| *k == [0; 3]) {
        *mean = [0.3, -0.2, 0.1].map(Complex64::from);
    }
    modes
}

/// Named results of this rank.
type Record = Vec<(String, Vec<f64>)>;

fn flat(modes: &Modes) -> Vec<f64> {
    bytemuck::cast_slice(&modes.values).to_vec()
}

/// Loads a field and takes a forced step, then one nudged at modes and one nudged at points.
fn exercise(comm: &Comm, layout: &Layout, backend: &mut dyn Backend) -> Record {
    let coarse = layout.reduced(8, Truncation::sphere(6));
    backend.load(comm, &rough(comm, layout, 1)).unwrap();
    backend.set_reference(0, &rough(comm, layout, 2)).unwrap();
    backend.set_reference(1, &rough(comm, layout, 3).resampled(&coarse)).unwrap();
    let seen = Pencil::from_fn(layout, |[a, b, c]| f64::from((a + 2 * b + c * c) % 5 < 3));
    backend.set_observed_points(&seen).unwrap();

    let mut record = vec![("first speed".into(), vec![backend.speed()])];
    let ways = [None, Some(Observed::Modes(5)), Some(Observed::Points)];
    for (index, observed) in ways.into_iter().enumerate() {
        let dt = (0.2 + 0.1 * index as f64) / layout.n as f64;
        let decay = |squared| (-dt * (0.1 + 0.01 * f64::from(squared))).exp();
        let decay: Vec<f64> = (0..=layout.kept.max_squared).map(decay).collect();
        let force = rough(comm, layout, 4 + index as u64);
        let band =
            force.iter().filter(|(k, _)| (2..5 + 3 * index as i32).contains(&length_squared(*k)));
        let kicks: Vec<_> = band.map(|(k, mode)| (k, *mode)).collect();
        let nudge = observed.map(|observed| Nudge {
            strength: [0.5, 0.3, 0.1],
            blend: [0.7, 0.3],
            observed,
        });
        let b = backend
            .step(comm, &Step { dt, omega: 3.0, decay: &decay, kicks: &kicks, nudge })
            .unwrap();
        let bins = backend.measure().unwrap();
        let results = [
            ("budget", vec![b.before, b.after, b.lost, b.injected, b.nudged]),
            ("loss", vec![b.lost / 100.0 / dt]),
            ("speed", vec![backend.speed()]),
            ("state", flat(&backend.modes(layout).unwrap())),
            ("coarse state", flat(&backend.modes(&coarse).unwrap())),
            ("sums", bytemuck::cast_slice(&bins.by_squared).to_vec()),
            ("energies", bins.by_squared.iter().map(|sums| sums.energy).collect()),
            ("rings", bins.axisymmetric.iter().copied().collect()),
        ];
        record.extend(results.map(|(name, values)| (format!("{name} of step {index}"), values)));
    }
    record
}

/// Returns what the GPU found.
fn compare(comm: &Comm, layout: &Layout, precision: Precision, pace: Option<Pace>) -> Record {
    let expected = exercise(comm, layout, &mut *cpu::create(layout, F64).unwrap());
    let found =
        exercise(comm, layout, &mut *cuda::create_with(comm, layout, precision, pace).unwrap());
    let (case, mut worst) = (format!("n = {} in {precision:?} on {}", layout.n, layout.ranks), 0.0);
    for ((name, expected), (_, found)) in expected.iter().zip(&found) {
        assert_eq!(expected.len(), found.len());
        let size: f64 = expected.iter().map(|value| value * value).sum();
        let error: f64 = expected.iter().zip(found).map(|(a, b)| (a - b).powi(2)).sum();
        let [size, error] = comm.max([size.sqrt(), error.sqrt()]).unwrap();
        let tolerance = if precision == F32 { 1e-5 } else { 1e-13 };
        assert!(
            size > 0.0 && error <= tolerance * size,
            "{case}: {name} is off by {error:e} of {size:e}"
        );
        worst = f64::max(worst, error / size);
    }
    if comm.is_root() {
        println!("{case}: {worst:.1e}");
    }
    found
}

const ALONE: Ranks = Ranks(1, 1);

#[test]
fn fused_kernels_match_the_cpu() {
    relaunch(Shim, 1, |comm| {
        compare(comm, &layout(comm, 16, Cubic, ALONE), F64, None);
        compare(comm, &layout(comm, 32, Spherical, ALONE), F32, None);
        compare(comm, &layout(comm, 64, Spherical, ALONE), F64, Some(Pace::new(8, 2, true)));
    });
}

#[test]
fn kernels_around_cufft_match_the_cpu() {
    relaunch(Shim, 1, |comm| {
        compare(comm, &layout(comm, 15, Spherical, ALONE), F64, Some(Pace::new(4, 1, false)));
        compare(comm, &layout(comm, 26, Cubic, ALONE), F32, None);
    });
}

#[test]
fn two_by_two_ranks_match_the_cpu() {
    relaunch(Shim, 4, |comm| {
        let uneven = Some(Pace::new(3, 1, false));
        compare(comm, &layout(comm, 32, Spherical, Ranks(2, 2)), F64, uneven);
        compare(comm, &layout(comm, 16, Spherical, Ranks(2, 2)), F32, None);
        compare(comm, &layout(comm, 27, Spherical, Ranks(2, 2)), F64, None);
        compare(comm, &layout(comm, 10, Cubic, Ranks(2, 2)), F32, uneven);
    });
}

#[test]
fn uneven_splits_match_the_cpu_with_or_without_staging() {
    relaunch(Shim, 3, |comm| {
        for (n, dealias, ranks) in
            [(16, Cubic, Ranks(3, 1)), (16, Cubic, Ranks(1, 3)), (15, Spherical, Ranks(3, 1))]
        {
            let runs = ["0", "1"].map(|aware| {
                // SAFETY: MPI has started, and no other thread reads the environment any more.
                unsafe { std::env::set_var("PROUDMAN_CUDA_AWARE_MPI", aware) };
                compare(comm, &layout(comm, n, dealias, ranks), F64, None)
            });
            assert!(runs[0] == runs[1]);
        }
    });
}

#[test]
fn ranks_may_own_no_mode_and_no_point() {
    relaunch(Shim, 9, |comm| {
        for ranks in [Ranks(9, 1), Ranks(1, 9)] {
            compare(comm, &layout(comm, 8, Spherical, ranks), F64, None);
        }
    });
}

#[test]
fn the_bits_depend_on_neither_the_pace_nor_an_earlier_state() {
    relaunch(Shim, 1, |comm| {
        let layout = layout(comm, 16, Cubic, ALONE);
        let run = |pace, spoiled: bool| {
            let mut backend = cuda::create_with(comm, &layout, F64, Some(pace)).unwrap();
            if spoiled {
                backend.load(comm, &Modes::from_fn(&layout, |_| [f64::NAN.into(); 3])).unwrap();
                let decay = vec![1.0; layout.kept.max_squared as usize + 1];
                let step = Step { dt: 0.1, omega: 1.0, decay: &decay, kicks: &[], nudge: None };
                assert!(backend.step(comm, &step).unwrap().after.is_nan());
            }
            exercise(comm, &layout, &mut *backend)
        };
        let whole = run(Pace::new(16, 1, false), false);
        assert!(run(Pace::new(3, 4, true), false) == whole);
        assert!(run(Pace::new(1, 2, false), true) == whole);
    });
}

#[test]
fn only_what_is_asked_for_leaves_the_device() {
    relaunch(Shim, 1, |comm| {
        let layout = layout(comm, 32, Spherical, ALONE);
        let mut backend =
            cuda::create_with(comm, &layout, F32, Some(Pace::new(32, 1, false))).unwrap();
        backend.load(comm, &rough(comm, &layout, 1)).unwrap();
        let mut moved = |work: &dyn Fn(&mut dyn Backend)| {
            shim_variable("shim_bytes_to_host", |_| 0);
            work(&mut *backend);
            shim_variable("shim_bytes_to_host", |bytes| bytes) as usize
        };
        let (decay, coarse) = (vec![1.0; 114], layout.reduced(8, layout.kept));
        let step = Step { dt: 0.01, omega: 1.0, decay: &decay, kicks: &[], nudge: None };
        assert_eq!(moved(&|backend| _ = backend.step(comm, &step).unwrap()), 48);
        assert_eq!(moved(&|backend| _ = backend.modes(&coarse).unwrap()), 48 * coarse.mode_count());
        assert_eq!(moved(&|backend| _ = backend.measure().unwrap()), 114 * 32 + 11 * 12 * 8);
    });
}

#[test]
fn histograms_count_the_points_and_leave_the_run_as_it_was() {
    relaunch(Shim, 4, |comm| {
        for n in [32, 27] {
            let layout = layout(comm, n, Spherical, Ranks(2, 2));
            let decay = vec![0.99; layout.kept.max_squared as usize + 1];
            let step = Step { dt: 0.01, omega: 1.0, decay: &decay, kicks: &[], nudge: None };
            let mut pair = [0, 1].map(|_| cuda::create(comm, &layout, F64).unwrap());
            for backend in &mut pair {
                backend.load(comm, &rough(comm, &layout, 1)).unwrap();
                backend.step(comm, &step).unwrap();
            }
            let found = pair[0].histograms(comm, 101).unwrap().unwrap();

            let (mut modes, mut transform) =
                (pair[0].modes(&layout).unwrap(), Transform::new(comm, &layout).unwrap());
            for (index, found) in found.iter().enumerate() {
                for (k, v) in modes.iter_mut().filter(|_| index == 3) {
                    v[2] = Complex64::I * (v[1] * f64::from(k[0]) - v[0] * f64::from(k[1]));
                }
                let values = transform.to_points(comm, &modes, index.min(2)).unwrap().values;
                let [extent] =
                    comm.max([values.iter().fold(0.0, |most, v| v.abs().max(most))]).unwrap();
                let mut counts = vec![0; 101];
                values
                    .iter()
                    .for_each(|v| counts[(((v / extent + 1.0) * 50.5) as usize).min(100)] += 1);
                assert!((found.extent / extent - 1.0).abs() < 1e-14);
                assert_eq!(found.counts, counts);
            }
            let [surveyed, plain] = pair.map(|mut backend| {
                backend.step(comm, &step).unwrap();
                backend.modes(&layout).unwrap()
            });
            assert!(surveyed == plain);
        }
    });
}

fn on_a_gpu(comm: &Comm, ranks: Ranks) {
    for n in [16, 32, 45, 64, 96, 128, 256] {
        for (dealias, precision) in [(Spherical, F32), (Spherical, F64), (Cubic, F64)] {
            let layout = layout(comm, n, dealias, ranks);
            assert!(
                compare(comm, &layout, precision, None) == compare(comm, &layout, precision, None)
            );
        }
    }
}

#[test]
#[ignore = "needs a GPU"]
fn a_real_gpu_matches_the_cpu() {
    relaunch(Installed, 1, |comm| {
        on_a_gpu(comm, ALONE);
    });
}

#[test]
#[ignore = "needs a GPU"]
fn real_gpus_match_the_cpu_on_two_by_two_ranks() {
    relaunch(Installed, 4, |comm| {
        on_a_gpu(comm, Ranks(2, 2));
    });
}
