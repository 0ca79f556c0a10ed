//! The linear terms of the equation.

use serde::{Deserialize, Serialize};

use crate::invalid::{Invalid, not_negative, positive, require};

/// The `[physics]` section.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields, default)]
pub struct Physics {
    pub omega: f64,
    pub viscosity: f64,
    pub viscosity_order: f64,
    pub friction: f64,
    /// Friction acts on |k| up to this, or on all modes.
    pub friction_kmax: Option<f64>,
}

impl Default for Physics {
    fn default() -> Self {
        Self {
            omega: 0.0,
            viscosity: 0.0,
            viscosity_order: 1.0,
            friction: 0.0,
            friction_kmax: None,
        }
    }
}

impl Physics {
    pub fn validate(&self) -> Result<(), Invalid> {
        let (omega, order) = (self.omega, self.viscosity_order);
        require!(omega.is_finite(), "physics.omega", "= {omega} must be finite");
        not_negative("physics.viscosity", self.viscosity)?;
        positive("physics.viscosity_order", order)?;
        require!(order <= 32.0, "physics.viscosity_order", "= {order} is past the limit of 32");
        not_negative("physics.friction", self.friction)?;
        self.friction_kmax.map_or(Ok(()), |kmax| not_negative("physics.friction_kmax", kmax))
    }

    /// ν k^(2·order), from |k|².
    pub fn viscous_rate(&self, squared: usize) -> f64 {
        self.viscosity * (squared as f64).powf(self.viscosity_order)
    }

    pub fn friction_rate(&self, squared: usize) -> f64 {
        let acts = self.friction_kmax.is_none_or(|kmax| squared as f64 <= kmax * kmax + 1e-9);
        if acts { self.friction } else { 0.0 }
    }
}
