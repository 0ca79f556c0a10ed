//! The files that a `[nudging]` section names, checked before the run starts, and its part of the
//! state at time 0.

use anyhow::Result;
use serde::{Deserialize, Serialize};

use super::plane::{Intact, Missing, Plane};
use super::snapshots::Snapshots;
use super::{AVERAGE, Nudging, TWIN};
use crate::comm::Comm;
use crate::grid::Modes;
use crate::invalid::{Invalid, require};
use crate::resilience::VELOCITY;
use crate::run::simulation::Progress;
use crate::run::{Case, start};
use crate::solver::nudging::Average;
use crate::solver::{Initial, initial};
use crate::store::checkpoint::State;

#[derive(Clone, Serialize, Deserialize)]
pub enum Kind {
    Plane(Plane),
    Snapshots(Snapshots),
    Twin,
}

/// Rank 0 opens it, and every rank gets a copy. It holds no three-dimensional data.
#[derive(Clone, Serialize, Deserialize)]
pub struct Reference {
    pub kind: Kind,
    /// The gap of `nudging.mask`.
    pub missing: Option<Missing>,
    pub intact: Option<Intact>,
}

impl Reference {
    /// That of a settled case, if it is nudged. It involves no other rank.
    pub fn open(case: &Case) -> Result<Option<Self>, Invalid> {
        let Some(nudging) = &case.nudging else { return Ok(None) };
        let (gap, n) = (nudging.gap()?, case.grid.n);
        if let Some(path) = &nudging.plane {
            let read =
                Plane::read(path, nudging.plane_index.expect("settled"), gap.as_ref(), case.seed);
            let (plane, missing, intact) = read.map_err(Invalid::unusable("nudging.plane"))?;
            require_resolved(nudging, plane.side)?;
            return Ok(Some(Self {
                kind: Kind::Plane(plane),
                missing: gap.and(Some(missing)),
                intact,
            }));
        }
        let kind = if let Some(folder) = &nudging.snapshots {
            let start = nudging.snapshots_start.expect("settled");
            let series = Snapshots::inspect(folder, start, nudging.snapshots_every)
                .map_err(Invalid::unusable("nudging.snapshots"))?;
            series.require_cover(start, case.time.end)?;
            require_resolved(nudging, series.n)?;
            Kind::Snapshots(series)
        } else {
            start::inspect(twin_of(nudging), "nudging.twin")?;
            Kind::Twin
        };
        let mask = gap.map(|gap| gap.mask((n, n), case.seed)).transpose();
        let missing = mask.map_err(Invalid::unusable("nudging.mask"))?.as_ref().map(Missing::of);
        Ok(Some(Self { kind, missing, intact: None }))
    }

    pub fn plane_side(&self) -> Option<usize> {
        if let Kind::Plane(plane) = &self.kind { Some(plane.side) } else { None }
    }

    /// Adds the twin and an empty average to the state at time 0, and perturbs its velocity.
    /// Returns warnings.
    pub fn join(
        &self,
        comm: &Comm,
        case: &Case,
        State { record, fields }: &mut State<Progress>,
    ) -> Result<Vec<String>> {
        let nudging = case.nudging.as_ref().expect("a reference is of a nudged case");
        let (layout, mut warnings) = (fields[VELOCITY].layout.clone(), Vec::new());
        if let Some(missing) = &self.missing {
            let n = layout.n;
            require!(
                (0..n * n).any(|point| missing.spares(n, point % n, point / n)),
                "grid.n",
                "= {n} has no point on or between the known pixels of the mask"
            );
        }
        let mut energy = [match &self.kind {
            Kind::Plane(plane) => plane.modes(&Average::layout_in(&layout)).energy(),
            Kind::Snapshots(series) => {
                start::require_memory(comm, &layout, series.n, "nudging.snapshots")?;
                series.read(comm, series.around(0.0)[0].0, &layout)?.energy()
            }
            Kind::Twin => {
                // A seed of its own, or a random twin would start as the nudged flow does.
                let twin =
                    start::field(comm, &layout, twin_of(nudging), !case.seed, "nudging.twin")?;
                warnings.extend(twin.warning);
                fields.entry(TWIN.into()).or_insert(twin.modes).energy()
            }
        }];
        comm.sum(&mut energy)?;
        let energy = energy[0] * nudging.perturbation.expect("settled");
        if energy > 0.0 {
            let peak = f64::from(layout.kept.reach[0]).min(4.0);
            let stir = initial::random(comm, &layout, case.seed ^ (1 << 63), energy, peak)?;
            fields.get_mut(VELOCITY).expect("read above").add_scaled(1.0, &stir);
        }
        if let Some(from) = nudging.average_from {
            fields.insert(AVERAGE.into(), Modes::zeros(&Average::layout_in(&layout)));
            warnings.extend((from >= case.time.end).then(|| {
                format!("warning: the run ends before the average begins, at nudging.average_from = {from}")
            }));
        }
        // The term acts on the mean too.
        record.mean_flow = true;
        Ok(warnings)
    }
}

fn twin_of(nudging: &Nudging) -> &Initial {
    nudging.twin.as_ref().expect("a settled section names one reference")
}

/// Modes that the files cannot hold would be nudged to zero, as if that had been observed.
fn require_resolved(nudging: &Nudging, side: usize) -> Result<(), Invalid> {
    let kmax = nudging.kmax.unwrap_or(0.0);
    require!(
        kmax < side.div_ceil(2) as f64,
        "nudging.kmax",
        "= {kmax} must be below {}, as the reference has {side} points a side",
        side.div_ceil(2)
    );
    Ok(())
}
