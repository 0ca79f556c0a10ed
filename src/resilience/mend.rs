//! Inexact recovery: a method proposes the lost pencils, and one shared step projects the field.

use anyhow::Result;

use super::remains::Damaged;
use super::{Method, Recovery, coarse};
use crate::backend::Transform;
use crate::comm::Comm;
use crate::grid::Modes;
use crate::inpaint::pencil::{Filler, Network};
use crate::invalid::Invalid;

pub struct Mender {
    filler: Option<Filler>,
}

impl Mender {
    /// Refuses a method that could not work, before any fault.
    pub fn new(recovery: &Recovery) -> Result<Self, Invalid> {
        let network = match recovery.method {
            Method::Dip => Some(Network::Dip),
            Method::Partner | Method::Checkpoint | Method::Zero => None,
        };
        let filler = network.map(|network| Filler::new(network, None, recovery.iterations));
        let filler = filler.transpose().map_err(|error| Invalid {
            key: "recovery.method".into(),
            problem: format!("= \"{}\" cannot be used: {error:#}", recovery.method),
        })?;
        Ok(Self { filler })
    }

    /// The whole velocity. Without `mean_flow` the equation keeps the mean at zero, so this does too.
    pub fn mend(&self, comm: &Comm, damaged: Damaged, mean_flow: bool, seed: u64) -> Result<Modes> {
        let layout = &damaged.layout;
        let sketch = damaged.summary.sketch(layout.n, layout.ranks, layout.rank);
        let proposal = match (&self.filler, &sketch) {
            (Some(filler), _) if !damaged.gap.lost.is_empty() => {
                coarse::propose(comm, &damaged, filler, seed)?
            }
            (_, Some(sketch)) => sketch.resampled(layout),
            _ => Modes::zeros(layout),
        };
        let (mut transform, mut modes) = (Transform::new(comm, layout)?, Modes::zeros(layout));
        for (component, mut pencil) in damaged.pencils.into_iter().enumerate() {
            let proposed = transform.to_points(comm, &proposal, component)?;
            let pairs = pencil.values.iter_mut().zip(proposed.values);
            pairs.filter(|(value, _)| value.is_nan()).for_each(|(value, new)| *value = new);
            transform.to_modes(comm, &pencil, &mut modes, component)?;
        }
        modes.make_solenoidal();
        if let Some(line) = layout.line(0, 0).filter(|_| !mean_flow) {
            modes.values[line.index_of(0)] = Default::default();
        }
        if let Some(sketch) = &sketch {
            modes.overwrite_with(sketch);
        }
        Ok(modes)
    }
}
