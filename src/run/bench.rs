//! Timing whole steps of the forced, rotating flow, as a run takes them.

use std::time::Instant;

use anyhow::Result;
use serde::Serialize;

use super::nudging::bench::{Observation, Rehearsal};
use super::{Case, needs};
use crate::backend::cpu::{self, Engine};
use crate::backend::{self, Device, Precision};
use crate::comm::{Comm, Traffic};
use crate::grid::Ranks;
use crate::memory;
use crate::solver::{Clock, Solver, initial};

#[derive(Serialize)]
pub struct Timing {
    pub n: usize,
    pub ranks: Ranks,
    pub device: Device,
    pub precision: Precision,
    pub steps: usize,
    /// A quarter of the median step.
    pub seconds_per_stage: f64,
    /// With nudging, the same of the plain steps that alternate with the nudged ones.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub plain_seconds_per_stage: Option<f64>,
    /// The sum of the ranks' peaks.
    pub peak_bytes: u64,
    /// What rank 0 sent in one step.
    pub traffic: Traffic,
}

/// The TURB-Rot flow on `n` points a side, with an adaptive step. It is yet to be settled.
pub fn case(n: usize) -> Case {
    let viscosity = 1.6e-6 * (256.0 / n.max(1) as f64).powf(10.0 / 3.0);
    let (n, kmax) = (n.min(i64::MAX as usize), (n as f64 / 4.0).min(5.0));
    let kmin = kmax * 0.6;
    let table = toml::toml! {
        grid = { n = n }
        physics = { omega = 8.0, viscosity = viscosity, viscosity_order = 2, friction = 0.1, friction_kmax = 2.0 }
        forcing = { injection = 2.0, kmin = kmin, kmax = kmax }
        time = { end = 1.0 }
    };
    table.try_into().expect("the keys are those of a case")
}

/// Steps for about `seconds`, and at least three times.
pub fn time(
    comm: &Comm,
    case: &Case,
    engine: Engine,
    nudging: Option<Observation>,
    seconds: f64,
) -> Result<Timing> {
    let (ranks, device, precision) =
        (case.ranks_for(comm.size()), case.compute.device, case.compute.precision);
    let layout = case.grid.layout(ranks, comm.rank());
    memory::require(comm, needs::for_run(case, &layout, false), &format!("--n {}", layout.n))?;
    let backend = match engine {
        Engine::Auto => backend::create(comm, &layout, device, precision)?,
        Engine::Fftw => {
            comm.agree(cpu::create_with(&layout, precision, cpu::Isa::detect(), engine))?
        }
    };
    let start = initial::random(comm, &layout, case.seed, 10.0, layout.n as f64 / 8.0)?;
    let mut solver =
        Solver::new(comm, backend, &case.physics, case.forcing.as_ref(), case.seed, &start)?;
    let mut rehearsal =
        nudging.map(|kind| Rehearsal::new(&mut solver, kind, &start)).transpose()?;
    drop(start);

    let (mut clock, mut traffic) = (Clock::default(), Traffic::default());
    let mut time_step = |rehearsal: Option<&mut Rehearsal>| -> Result<f64> {
        let (began, _) = (Instant::now(), Traffic::take());
        let dt = solver.longest_step(&case.time, &clock)?;
        clock = Clock { step: clock.step + 1, time: clock.time + dt, dt };
        match rehearsal {
            Some(rehearsal) => rehearsal.step(&mut solver, &clock)?,
            None => solver.step(&clock, None)?,
        };
        traffic = Traffic::take();
        Ok(comm.max([began.elapsed().as_secs_f64()])?[0])
    };
    let (mut times, mut plain) = (Vec::new(), Vec::new());
    // The first step also touches new pages, and does not count.
    while times.len() < 4 || times[1..].iter().sum::<f64>() < seconds {
        plain.extend(nudging.map(|_| time_step(None)).transpose()?);
        times.push(time_step(rehearsal.as_mut())?);
    }
    let per_stage = |times: &mut [f64]| {
        times[1..].sort_by(f64::total_cmp);
        times[times.len().div_ceil(2)] / 4.0
    };
    let mut peak = [memory::peak() as f64];
    comm.sum(&mut peak)?;
    let (steps, seconds_per_stage) = (times.len() - 1, per_stage(&mut times));
    Ok(Timing {
        n: layout.n,
        ranks,
        device,
        precision,
        steps,
        seconds_per_stage,
        plain_seconds_per_stage: nudging.map(|_| per_stage(&mut plain)),
        peak_bytes: peak[0] as u64,
        traffic,
    })
}
