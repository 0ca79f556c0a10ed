//! Means and spectra of the flow at one moment.

use anyhow::Result;
use ndarray::Array2;

use super::Physics;
use crate::backend::{Bins, Sums};
use crate::comm::Comm;
use crate::grid::{Truncation, shell_of};

pub struct Diagnostics {
    /// ⟨|v|²⟩/2.
    pub energy: f64,
    /// The energy of the modes with k₃ = 0.
    pub energy_2d: f64,
    /// ⟨|ω|²⟩/2.
    pub enstrophy: f64,
    /// ⟨v·ω⟩.
    pub helicity: f64,
    /// The rate at which viscosity takes energy.
    pub dissipation: f64,
    /// The rate at which friction does.
    pub friction: f64,
    /// k_max·η, with η = (ν³/ε)^(1/(6·order − 2)). A run is resolved above about 1.
    pub resolution: f64,
    pub shells: Vec<Sums>,
    /// Energy, indexed `[k₃, round(k⊥)]`.
    pub axisymmetric: Array2<f64>,
}

impl Diagnostics {
    pub(super) fn new(
        comm: &Comm,
        bins: Bins,
        physics: &Physics,
        kept: &Truncation,
    ) -> Result<Self> {
        let Bins { by_squared, mut axisymmetric } = bins;
        let (mut shells, mut means) = (vec![[0.0; 4]; kept.shells()], [0.0; 3]);
        for (squared, &sums) in by_squared.iter().enumerate() {
            let values: [f64; 4] = bytemuck::cast(sums);
            shells[shell_of(squared as i32)].iter_mut().zip(values).for_each(|(to, v)| *to += v);
            means[0] += squared as f64 * sums.energy;
            means[1] += 2.0 * physics.viscous_rate(squared) * sums.energy;
            means[2] += 2.0 * physics.friction_rate(squared) * sums.energy;
        }
        comm.sum(shells.as_flattened_mut())?;
        comm.sum(&mut means)?;
        comm.sum(axisymmetric.as_slice_mut().expect("a new array is contiguous"))?;
        let (shells, [enstrophy, dissipation, friction]) =
            (bytemuck::cast_vec::<_, Sums>(shells), means);
        let kolmogorov = (physics.viscosity.powi(3) / dissipation)
            .powf(1.0 / (6.0 * physics.viscosity_order - 2.0));
        Ok(Self {
            energy: shells.iter().map(|shell| shell.energy).sum(),
            energy_2d: axisymmetric.row(0).sum(),
            enstrophy,
            helicity: shells.iter().map(|shell| shell.helicity).sum(),
            dissipation,
            friction,
            resolution: if physics.viscosity > 0.0 {
                f64::from(kept.reach[0]) * kolmogorov
            } else {
                0.0
            },
            shells,
            axisymmetric,
        })
    }

    /// Π(k): the rate at which advection takes energy out of the shells up to and including k.
    pub fn flux(&self) -> impl Iterator<Item = f64> {
        self.shells.iter().scan(0.0, |flux, shell| {
            *flux -= shell.energy_transfer;
            Some(*flux)
        })
    }
}
