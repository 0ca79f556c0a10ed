//! Nudging as a gap filler: the experiment of `input/nudging.toml`, once for each plane.

use anyhow::{Result, ensure};
use ndarray::{Array3, Array4, ArrayView3, Axis};

use super::plane::{Missing, Plane, pixels_of};
use super::reference::Kind;
use super::{Nudger, Reference};
use crate::backend;
use crate::comm::Comm;
use crate::grid::Ranks;
use crate::inpaint::{Damaged, Domain, Mask, Method};
use crate::invalid::require;
use crate::memory;
use crate::resilience::VELOCITY;
use crate::run::casefile::Source;
use crate::run::{Case, needs, start};
use crate::solver::{Clock, Solver};
use crate::store::checkpoint::State;

const CASE: &str = include_str!("../../../input/nudging.toml");
pub const USUAL_RESOLUTION: usize = 64;
/// The sections and keys of the case that a filler uses.
const ADJUSTABLE: [&str; 8] = [
    "physics.",
    "time.",
    "compute.device",
    "compute.precision",
    "nudging.gamma",
    "nudging.components",
    "nudging.perturbation",
    "nudging.average_from",
];

pub struct Filler(Case);

impl Filler {
    /// On `n` points a side, with `settings` as `--set` takes them.
    pub fn new(n: usize, settings: &[String]) -> Result<Self> {
        for setting in settings {
            ensure!(
                setting.contains('=')
                    && ADJUSTABLE.iter().any(|key| setting.trim().starts_with(key)),
                "--set {setting}: write KEY=VALUE, with a key that starts with one of {}",
                ADJUSTABLE.join(" ")
            );
        }
        let shipped: Case = toml::from_str(CASE)?;
        // This keeps the dissipation scale at the same fraction of the grid.
        let power = 2.0 * shipped.physics.viscosity_order - 2.0 / 3.0;
        let viscosity = shipped.physics.viscosity * (shipped.grid.n as f64 / n as f64).powf(power);
        let own = [
            format!("grid.n={n}"),
            format!("physics.viscosity={viscosity:e}"),
            "compute.precision=f32".into(),
            // On small grids the flow is steady by the time that the average starts.
            "time.end=4".into(),
        ];
        let overrides = own.iter().chain(settings).map(|text| text.parse().expect("it has a ="));
        let mut case: Case = Source::of_text("nudging", CASE, overrides.collect()).parse()?;
        case.settle(1)?;
        let (from, end) = (case.nudging.as_ref().and_then(|all| all.average_from), case.time.end);
        require!(
            from.is_some_and(|from| from < end),
            "nudging.average_from",
            "must be before time.end = {end}, as the fill is the average between the two"
        );
        let need = needs::for_run(&case, &case.grid.layout(Ranks(1, 1), 0), false);
        memory::require_alone(need, &format!("--resolution {n}"), "choose a lower one")?;
        Ok(Self(case))
    }
}

/// The average over time and x₃ of a flow that is nudged toward the known pixels of `plane`.
fn average(case: &Case, plane: ArrayView3<f32>, mask: &Mask) -> Result<Array3<f32>> {
    let (comm, layout) = (Comm::solo(), case.grid.layout(Ranks(1, 1), 0));
    let backend = backend::create(&comm, &layout, case.compute.device, case.compute.precision)?;
    let kind = Kind::Plane(Plane::continued(plane, mask)?);
    let reference = Reference { kind, missing: Some(Missing::of(mask)), intact: None };
    let (State { fields, .. }, _) = start::state(&comm, case, Some(&reference), &layout)?;
    let mut solver =
        Solver::new(&comm, backend, &case.physics, None, case.seed, &fields[VELOCITY])?;
    let mut nudger = Nudger::new(&mut solver, case, reference, &fields, 0.0)?;
    let mut clock = Clock::default();
    while !clock.has_reached(case.time.end) {
        clock = clock.toward(case.time.end, nudger.longest_step(&solver, &case.time, &clock)?);
        nudger.step(&mut solver, &clock)?;
    }
    let mean = nudger.average.and_then(|average| average.mean(case.time.end));
    pixels_of(&comm, &mean.expect("the average starts before the end"), plane.dim().0)
}

impl Method for Filler {
    fn propose(&self, damaged: &Damaged) -> Result<Array4<f32>> {
        let (_, height, width, components) = damaged.planes.dim();
        Plane::check_shape((height, width, components))?;
        ensure!(
            damaged.domain.is_periodic(),
            "nudging needs periodic planes; if the edges of these do meet, add --domain periodic"
        );
        let case = Case { seed: damaged.seed, ..self.0.clone() };
        let mut filled = Array4::zeros((0, height, width, components));
        for plane in damaged.planes.outer_iter() {
            filled.push(Axis(0), average(&case, plane, damaged.mask)?.view())?;
        }
        Ok(filled)
    }

    fn batch(&self, _: Domain) -> usize {
        1
    }
}
