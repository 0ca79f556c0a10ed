//! Transforms, products, transposes and stage updates. A back end knows no case and draws no
//! random number: the solver hands it everything that a step needs, as data.
//!
//! With N(v) the projected advection and Coriolis terms, h = dt·N, and e the decay over half a
//! step, a step of Runge-Kutta 4 with an integrating factor is
//!
//! ```text
//! stage   h of     next velocity      sum
//!   0      v       e (v + h/2)        e² (v + h/6)
//!   1     next     e v + h/2          sum + e h/3
//!   2     next     e (e v + h)        sum + e h/3
//!   3     next     v ← sum + h/6
//! ```
//!
//! followed by the forcing kick and then by nudging. Advection is −i k·T, with Basdevant's stress
//! T = v v − v₃² I. Its five products are, in order, v₁²−v₃², v₂²−v₃², v₁v₂, v₁v₃ and v₂v₃.

pub mod cpu;
pub mod cuda;

use anyhow::Result;
pub use cpu::Transform;
use serde::{Deserialize, Serialize};

use crate::comm::Comm;
use crate::grid::{Layout, Mode, Modes, Pencil, Truncation, Wavevector, shell_of};

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, clap::ValueEnum)]
#[serde(rename_all = "lowercase")]
pub enum Device {
    #[default]
    Cpu,
    Cuda,
    /// CUDA if every rank has a GPU, and otherwise the CPU.
    Auto,
}

impl Device {
    /// Collective. Turns `Auto` into one of the others.
    pub fn resolve(self, comm: &Comm) -> Result<Self> {
        if self != Self::Auto {
            return Ok(self);
        }
        let [lacking] = comm.max([f64::from(cuda::available().is_err())])?;
        Ok(if lacking > 0.0 { Self::Cpu } else { Self::Cuda })
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, clap::ValueEnum)]
#[serde(rename_all = "lowercase")]
pub enum Precision {
    F32,
    #[default]
    F64,
}

impl Precision {
    pub fn bytes(self) -> usize {
        match self {
            Self::F32 => 4,
            Self::F64 => 8,
        }
    }
}

/// Everything that one time step needs.
pub struct Step<'a> {
    pub dt: f64,
    pub omega: f64,
    /// The decay over half a step, indexed by |k|². It changes only when `dt` does.
    pub decay: &'a [f64],
    /// Added to modes of this rank after the last stage.
    pub kicks: &'a [(Wavevector, Mode)],
    pub nudge: Option<Nudge>,
}

/// v ← v + P O (s (v_ref − v)), where P projects and O keeps what is observed.
#[derive(Clone, Copy)]
pub struct Nudge {
    /// s, for each component, from 0 to 1.
    pub strength: [f64; 3],
    /// v_ref is this combination of the two references.
    pub blend: [f64; 2],
    pub observed: Observed,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Observed {
    /// The modes whose |k|² is at most this.
    Modes(i32),
    /// The points given to [`Backend::set_observed_points`].
    Points,
}

/// This rank's part of the energy changes of one step.
#[derive(Clone, Copy, Debug, Default)]
pub struct Budget {
    pub before: f64,
    /// After the four stages, before the kick.
    pub after: f64,
    /// To viscosity and friction: Σ (before + after)(1 − e⁴)/(1 + e⁴) over the modes, which is
    /// exact for a freely decaying mode however stiff, and of second order otherwise.
    pub lost: f64,
    pub injected: f64,
    pub nudged: f64,
}

/// Sums over a set of modes and their conjugates.
#[derive(Clone, Copy, Debug, Default, bytemuck::Pod, bytemuck::Zeroable)]
#[repr(C)]
pub struct Sums {
    /// |v|²/2.
    pub energy: f64,
    /// v·ω.
    pub helicity: f64,
    /// v·N, with N the projected advection term.
    pub energy_transfer: f64,
    /// 2 ω·N.
    pub helicity_transfer: f64,
}

/// This rank's part of the spectra, from which all statistics follow.
pub struct Bins {
    /// Indexed by |k|².
    pub by_squared: Vec<Sums>,
    /// Energy, indexed `[k₃, round(k⊥)]`.
    pub axisymmetric: ndarray::Array2<f64>,
}

impl Bins {
    pub fn zeros(kept: &Truncation) -> Self {
        let widest = kept.max_squared.min(kept.reach[0].pow(2) + kept.reach[1].pow(2));
        Self {
            by_squared: vec![Sums::default(); kept.max_squared as usize + 1],
            axisymmetric: ndarray::Array2::zeros((
                kept.reach[2] as usize + 1,
                shell_of(widest) + 1,
            )),
        }
    }
}

/// The values of one quantity in this rank's pencil, counted in equal bins.
#[derive(Clone, Debug, PartialEq)]
pub struct Histogram {
    /// The largest magnitude on any rank. The bins go from −extent to extent.
    pub extent: f64,
    pub counts: Vec<u64>,
}

/// Holds a velocity field and advances it. `load` and `step` end by forming the products of the
/// new field, so its speed and its transfer are known before the next step is chosen.
///
/// Methods that take a communicator are collective, and return an error on all ranks or on none,
/// unless it is MPI's. The others are local.
pub trait Backend {
    fn load(&mut self, comm: &Comm, state: &Modes) -> Result<()>;

    fn step(&mut self, comm: &Comm, step: &Step) -> Result<Budget>;

    /// The largest |v₁| + |v₂| + |v₃| in this rank's pencil.
    fn speed(&self) -> f64;

    /// The modes of the state that `layout` keeps. It keeps no more than the state's layout does.
    fn modes(&mut self, layout: &Layout) -> Result<Modes>;

    fn measure(&mut self) -> Result<Bins>;

    /// Those of v₁, v₂, v₃ and ω₃. `None` leaves it to the caller to transform the modes.
    fn histograms(&mut self, _comm: &Comm, _bins: usize) -> Result<Option<[Histogram; 4]>> {
        Ok(None)
    }

    /// Sets, in nudging reference 0 or 1, the modes that `modes` keeps. The others start as zero.
    fn set_reference(&mut self, slot: usize, modes: &Modes) -> Result<()>;

    /// `observed` is 1 where the reference is known and 0 elsewhere.
    fn set_observed_points(&mut self, observed: &Pencil) -> Result<()>;
}

pub fn create(
    comm: &Comm,
    layout: &Layout,
    device: Device,
    precision: Precision,
) -> Result<Box<dyn Backend>> {
    match device.resolve(comm)? {
        Device::Cuda => cuda::create(comm, layout, precision),
        _ => comm.agree(cpu::create(layout, precision)),
    }
}
