//! Nudged runs: the reference, what is observed of it, and the step that pulls the flow toward it.
//! [`crate::solver::nudging`] has the term itself.

pub mod bench;
pub mod method;
pub mod plane;
mod reference;
mod settings;
mod snapshots;

use std::f64::consts::TAU;

use anyhow::{Context, Result};
use reference::Kind;
pub use reference::Reference;
pub use settings::Nudging;
use snapshots::Stream;

use super::Case;
use crate::backend;
use crate::grid::{Layout, Modes, Pencil};
use crate::solver::nudging::{Average, Noise, Relaxation, probes};
use crate::solver::{Clock, Ledger, Solver, Time};
use crate::store::checkpoint::Fields;

/// The names of a nudged run's own fields in a state.
const TWIN: &str = "twin";
const AVERAGE: &str = "average";

enum Source<'a> {
    Frozen,
    Snapshots(Box<Stream>),
    Twin(Box<Solver<'a>>),
}

/// Turns a reference into what the back end pulls toward.
struct Observer {
    /// The modes that the back end needs.
    seen: Layout,
    noise: Noise,
    /// The rms speed of each of the back end's two references.
    speeds: [f64; 2],
}

impl Observer {
    /// Makes `modes`, with the noise number `draw`, the back end's reference `slot`.
    fn observe(
        &mut self,
        solver: &mut Solver,
        slot: usize,
        draw: u64,
        modes: &Modes,
    ) -> Result<()> {
        let mut seen = modes.resampled(&self.seen);
        self.noise.add_to(&mut seen, draw);
        solver.comm.agree(solver.backend.set_reference(slot, &seen))?;
        let mut energy = [seen.energy()];
        solver.comm.sum(&mut energy)?;
        self.speeds[slot] = (2.0 * energy[0]).sqrt();
        Ok(())
    }

    fn follow(&mut self, solver: &mut Solver, stream: &mut Stream, time: f64) -> Result<()> {
        stream.seek(solver.comm, time, |index, modes| {
            self.observe(solver, index % 2, index as u64, modes)
        })
    }
}

/// All that a nudged run has beyond its solver. It is a function of the case and the state alone,
/// so the run resumes and recovers bit for bit.
pub struct Nudger<'a> {
    pub reference: Reference,
    relaxation: Relaxation,
    observer: Observer,
    source: Source<'a>,
    pub average: Option<Average>,
}

impl<'a> Nudger<'a> {
    /// Takes up the `fields` of a state at `time`, whose velocity `solver` holds.
    pub fn new(
        solver: &mut Solver<'a>,
        case: &Case,
        reference: Reference,
        fields: &Fields,
        time: f64,
    ) -> Result<Self> {
        let nudging = case.nudging.as_ref().expect("a reference is of a nudged case");
        let (comm, layout) = (solver.comm, solver.layout.clone());
        if let Some(points) = observed_points(case, &reference, &layout) {
            comm.agree(solver.backend.set_observed_points(&points))?;
        }
        let field = |name| fields.get(name).with_context(|| format!("the state has no {name}"));
        let mut observer = Observer {
            seen: layout.reduced(layout.n, nudging.seen_modes(&case.grid)),
            noise: Noise { seed: case.seed, rms: nudging.noise },
            speeds: [0.0; 2],
        };
        let source = match &reference.kind {
            Kind::Plane(plane) => {
                observer.seen = Average::layout_in(&observer.seen);
                observer.observe(solver, 0, 0, &plane.modes(&observer.seen))?;
                Source::Frozen
            }
            Kind::Snapshots(series) => {
                let mut stream = Stream::new(series, &layout);
                observer.follow(solver, &mut stream, time)?;
                Source::Snapshots(Box::new(stream))
            }
            Kind::Twin => {
                let backend =
                    backend::create(comm, &layout, case.compute.device, case.compute.precision)?;
                let (physics, forcing) = (&case.physics, case.forcing.as_ref());
                Source::Twin(Box::new(Solver::new(
                    comm,
                    backend,
                    physics,
                    forcing,
                    case.seed,
                    field(TWIN)?,
                )?))
            }
        };
        let average = match nudging.average_from {
            Some(from) => Some(Average { from, integral: field(AVERAGE)?.clone() }),
            None => None,
        };
        Ok(Self { reference, relaxation: nudging.relaxation(), observer, source, average })
    }

    /// The longest step that suits both the flow in `solver` and the reference.
    pub fn longest_step(&self, solver: &Solver, time: &Time, clock: &Clock) -> Result<f64> {
        let own = solver.longest_step(time, clock)?;
        Ok(own.min(match &self.source {
            _ if time.dt.is_some() => own,
            Source::Twin(twin) => twin.longest_step(time, clock).context("the twin")?,
            // A flow at rest sets no limit, but is soon as fast as the reference.
            _ => {
                let [a, b] = self.observer.speeds;
                (time.cfl * TAU / solver.layout.n as f64 / a.max(b)).max(time.min_dt)
            }
        }))
    }

    /// Brings the reference to `clock`, and then the flow in `solver`.
    pub fn step(&mut self, solver: &mut Solver, clock: &Clock) -> Result<Ledger> {
        let blend = match &mut self.source {
            Source::Frozen => [1.0, 0.0],
            Source::Snapshots(stream) => {
                self.observer.follow(solver, stream, clock.time)?;
                stream.blend
            }
            Source::Twin(twin) => {
                twin.step(clock, None).context("the twin")?;
                self.observer.observe(solver, 0, clock.step, &twin.modes(&self.observer.seen)?)?;
                [1.0, 0.0]
            }
        };
        let ledger = solver.step(clock, Some(self.relaxation.over(clock.dt, blend)))?;
        self.average.as_mut().map_or(Ok(()), |average| average.add(solver, clock))?;
        Ok(ledger)
    }

    /// Adds its part to the `fields` of a state.
    pub fn save(&mut self, fields: &mut Fields) -> Result<()> {
        fields.extend(self.twin()?.map(|twin| (TWIN.into(), twin)));
        fields.extend(self.average.as_ref().map(|mean| (AVERAGE.into(), mean.integral.clone())));
        Ok(())
    }

    /// The whole reference at the present time, without noise. A plane is no such truth.
    pub fn truth(&mut self) -> Result<Option<Modes>> {
        if let Source::Snapshots(stream) = &self.source {
            Ok(Some(stream.modes()))
        } else {
            self.twin()
        }
    }

    pub fn twin(&mut self) -> Result<Option<Modes>> {
        if let Source::Twin(twin) = &mut self.source { twin.state().map(Some) } else { Ok(None) }
    }
}

/// 1 where the reference is observed, unless modes are.
fn observed_points(case: &Case, reference: &Reference, layout: &Layout) -> Option<Pencil> {
    if let Some(missing) = &reference.missing {
        return Some(Pencil::from_fn(layout, |[x1, x2, _]| {
            f64::from(missing.spares(layout.n, x1, x2))
        }));
    }
    let nudging = case.nudging.as_ref()?;
    Some(probes(layout, case.seed, nudging.probes?, nudging.probe_radius?))
}
