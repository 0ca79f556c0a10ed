//! Inexact recovery: a method proposes the lost pencils, and one shared step projects the field.

use anyhow::Result;

use super::coarse::Painter;
use super::remains::Damaged;
use super::{Method, Recovery, kriging, relax};
use crate::backend::{Device, Precision, Transform};
use crate::comm::Comm;
use crate::grid::Modes;
use crate::invalid::Invalid;
use crate::solver::{Physics, Time};

/// What a method may know of the run.
pub struct Flow<'a> {
    pub physics: &'a Physics,
    pub time: &'a Time,
    pub device: Device,
    pub precision: Precision,
    /// Without one, the equation keeps the mean at zero, so a recovery does too.
    pub mean_flow: bool,
    pub seed: u64,
}

pub struct Mender {
    recovery: Recovery,
    painter: Option<Painter>,
}

impl Mender {
    /// Refuses a method that could not work, before any fault.
    pub fn new(recovery: &Recovery) -> Result<Self, Invalid> {
        Ok(Self { recovery: recovery.clone(), painter: Painter::new(recovery)? })
    }

    /// The whole velocity.
    pub fn mend(&self, comm: &Comm, damaged: Damaged, flow: &Flow) -> Result<Modes> {
        let proposal = self.propose(comm, &damaged, flow)?;
        let (layout, sketch) = (&damaged.layout, damaged.sketch());
        let (mut transform, mut modes) = (Transform::new(comm, layout)?, Modes::zeros(layout));
        for (component, mut pencil) in damaged.pencils.into_iter().enumerate() {
            let proposed = transform.to_points(comm, &proposal, component)?;
            let pairs = pencil.values.iter_mut().zip(proposed.values);
            pairs.filter(|(value, _)| value.is_nan()).for_each(|(value, new)| *value = new);
            transform.to_modes(comm, &pencil, &mut modes, component)?;
        }
        modes.make_solenoidal();
        if let Some(line) = layout.line(0, 0).filter(|_| !flow.mean_flow) {
            modes.values[line.index_of(0)] = Default::default();
        }
        if let Some(sketch) = &sketch {
            modes.overwrite_with(sketch);
        }
        Ok(modes)
    }

    /// A field whose points in the gap stand in for the lost ones.
    fn propose(&self, comm: &Comm, damaged: &Damaged, flow: &Flow) -> Result<Modes> {
        let Recovery { method, iterations, polish, .. } = self.recovery;
        let nothing = Modes::zeros(&damaged.layout);
        if method == Method::Zero || damaged.gap.lost.is_empty() {
            return Ok(damaged.sketch().unwrap_or(nothing));
        }
        let rough = match &self.painter {
            Some(painter) => painter.propose(comm, damaged, flow.seed)?,
            None if method == Method::Nudging => {
                let start = kriging::around(comm, damaged, nothing, None)?;
                relax::propose(comm, damaged, flow, start, iterations)?
            }
            None => return kriging::around(comm, damaged, nothing, iterations),
        };
        if polish == Some(false) { Ok(rough) } else { kriging::around(comm, damaged, rough, None) }
    }
}
