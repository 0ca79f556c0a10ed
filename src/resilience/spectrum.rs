//! The mean and the spectrum of the velocity: all that kriging assumes of it.

use anyhow::Result;
use serde::{Deserialize, Serialize};

use crate::comm::Comm;
use crate::grid::{Mode, Modes, Wavevector, shell_of};
use crate::inpaint::kriging::{Frame, Wave};

/// E(k⊥, k₃), apart for the two directions of a [`Frame`]: in a rotating flow, the vortices and the
/// vertical velocity have very different spectra.
#[derive(Clone, Serialize, Deserialize)]
pub struct Spectrum {
    mean: [f64; 3],
    rings: usize,
    /// The mean square of a mode in each direction, stored `[k₃][round(k⊥)]`.
    variances: Vec<[f64; 2]>,
}

impl Spectrum {
    pub fn measure(comm: &Comm, velocity: &Modes) -> Result<Self> {
        let [reach1, reach2, reach3] = velocity.layout.kept.reach;
        let rings = shell_of(reach1 * reach1 + reach2 * reach2) + 1;
        let mean = velocity.get([0; 3]).map_or([0.0; 3], |mode| mode.map(|value| value.re));
        let mut spectrum = Self { mean, rings, variances: Vec::new() };
        let mut sums = vec![[0.0; 3]; rings * (reach3 as usize + 1)];
        for (k, mode) in velocity.iter() {
            let [first, second] = Frame::across(k).split(mode).map(|part| part.norm_sqr());
            let sum = &mut sums[spectrum.index_of(k)];
            *sum = [sum[0] + first, sum[1] + second, sum[2] + 1.0];
        }
        comm.sum(sums.as_flattened_mut())?;
        comm.sum(&mut spectrum.mean)?;
        spectrum.variances = sums.iter().map(|s| [s[0], s[1]].map(|v| v / s[2].max(1.0))).collect();
        Ok(spectrum)
    }

    fn index_of(&self, [k1, k2, k3]: Wavevector) -> usize {
        k3 as usize * self.rings + shell_of(k1 * k1 + k2 * k2)
    }

    pub fn mean(&self) -> Mode {
        self.mean.map(Into::into)
    }

    /// Makes `field` solenoidal, and scales down its rings that hold more energy than ours.
    pub fn limit(&self, comm: &Comm, field: &mut Modes) -> Result<()> {
        let theirs = Self::measure(comm, field)?.variances;
        for (k, mode) in field.iter_mut() {
            let ring = self.index_of(k);
            let gains = [0, 1].map(|i| (self.variances[ring][i] / theirs[ring][i]).min(1.0).sqrt());
            *mode = Frame::across(k).scale(mode, gains);
        }
        Ok(())
    }

    pub fn wave(&self, k: Wavevector) -> Wave {
        Wave { k, variances: self.variances[self.index_of(k)] }
    }
}
