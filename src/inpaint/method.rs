//! The interface of every gap filler.

use std::fmt;

use anyhow::{Result, bail, ensure};
use clap::ValueEnum;
use ndarray::{Array4, ArrayView4, s};

use super::Mask;

/// How the error of a fill that is not finite begins.
pub const DIVERGED: &str = "the method diverged";

/// What a method may assume about a stack of planes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum)]
pub enum Domain {
    /// Unrelated planes whose opposite edges do not meet.
    Open,
    /// Unrelated planes, periodic in x₁ and x₂.
    Periodic,
    /// All the x₃ levels of one solenoidal velocity field in a periodic cube.
    Volume,
}

impl Domain {
    pub fn is_periodic(self) -> bool {
        self != Self::Open
    }
}

impl fmt::Display for Domain {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.write_str(self.to_possible_value().expect("no variant is hidden").get_name())
    }
}

/// Planes that share one gap, as a method sees them.
#[derive(Clone, Copy)]
pub struct Damaged<'a> {
    /// `[count, x₂, x₁, component]`: finite, contiguous, and zero in the gap.
    pub planes: ArrayView4<'a, f32>,
    /// Neither empty nor full.
    pub mask: &'a Mask,
    pub domain: Domain,
    pub seed: u64,
}

pub trait Method {
    /// Planes of the same shape as the damaged ones. Only their values in the gap are used.
    fn propose(&self, damaged: &Damaged) -> Result<Array4<f32>>;

    /// The most planes worth handing over at once. A slow method takes few, so that progress shows.
    fn batch(&self, _domain: Domain) -> usize {
        usize::MAX
    }
}

/// Leaves zeros in the gap: the baseline of all scores.
pub struct Zero;

impl Method for Zero {
    fn propose(&self, damaged: &Damaged) -> Result<Array4<f32>> {
        Ok(damaged.planes.to_owned())
    }
}

/// Has `propose` work on the surroundings of the gap alone, if the planes are open.
pub(super) fn near_gap(
    damaged: &Damaged,
    propose: impl FnOnce(&Damaged) -> Array4<f32>,
) -> Array4<f32> {
    if damaged.domain.is_periodic() {
        return propose(damaged);
    }
    let ([rows, columns], (height, width)) = (damaged.mask.bounds(), damaged.mask.size());
    let margin = rows.len().min(columns.len()).max(32);
    let [rows, columns] = [(rows, height), (columns, width)]
        .map(|(range, side)| range.start.saturating_sub(margin)..side.min(range.end + margin));
    let mask = Mask::from(damaged.mask.view().slice(s![rows.clone(), columns.clone()]).to_owned());
    let near = s![.., rows, columns, ..];
    let (mut all, planes) = (damaged.planes.to_owned(), damaged.planes.slice(near).to_owned());
    all.slice_mut(near).assign(&propose(&Damaged {
        planes: planes.view(),
        mask: &mask,
        ..*damaged
    }));
    all
}

/// Fills the gap of `planes`. The method never sees what the gap held, and known pixels come back
/// bit for bit.
pub fn fill(
    method: &dyn Method,
    planes: ArrayView4<f32>,
    mask: &Mask,
    domain: Domain,
    seed: u64,
) -> Result<Array4<f32>> {
    let (_, height, width, components) = planes.dim();
    let (rows, columns) = mask.size();
    ensure!(
        (rows, columns) == (height, width),
        "the mask is {columns}×{rows} pixels, but the planes are {width}×{height}"
    );
    ensure!(mask.count() < height * width, "the gap covers the whole plane: nothing is known");
    ensure!(domain != Domain::Volume || components == 3, "a velocity field has three components");
    let blanked = mask.blank(planes);
    if let Some(((_, x2, x1, _), value)) = blanked.indexed_iter().find(|(_, v)| !v.is_finite()) {
        bail!(
            "the data holds {value} outside the gap, at x1 = {x1}, x2 = {x2}; the mask `nan` fills every NaN"
        );
    }
    if mask.count() == 0 || blanked.is_empty() {
        return Ok(blanked);
    }
    let mut filled = method.propose(&Damaged { planes: blanked.view(), mask, domain, seed })?;
    ensure!(filled.dim() == planes.dim(), "the method returned planes of another shape");
    mask.restore(&mut filled, planes);
    ensure!(filled.iter().all(|v| v.is_finite()), "{DIVERGED}: its fill is not finite");
    Ok(filled)
}
