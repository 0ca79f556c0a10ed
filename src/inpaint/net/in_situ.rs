//! How each network proposes a lost pencil, wherever it lies and whatever its shape.

use std::path::Path;

use anyhow::{Result, ensure};
use ndarray::{Array4, ArrayView4};

use super::ce1::Ce1;
use super::dip::Dip;
use super::model::{Card, Model};
use super::unet::Unet;
use crate::inpaint::kriging::Kriging;
use crate::inpaint::pencil::{Filler, Network, Proposer};
use crate::inpaint::recipe::{Architecture, Symmetry};
use crate::inpaint::{Damaged, Domain, Method, fill};

/// A flow stronger or weaker than the model's by more than this factor is rescaled to it.
const SIZE_TOLERANCE: f64 = 1.25;

pub fn filler(network: Network, model: Option<&Path>, iterations: Option<usize>) -> Result<Filler> {
    let Some(path) = model else {
        return Ok(Filler { proposer: Box::new(Dip { iterations }), side: None });
    };
    let method = if network == Network::Ce1 { Architecture::Ce1 } else { Architecture::Unet };
    let model = Model::load(path, method)?;
    let Card { size: (height, width), symmetry, .. } = model.card;
    ensure!(
        model.card.components() == 3 && height == width && symmetry != Symmetry::None,
        "the model {} cannot recover a pencil: it must have learnt from square, periodic planes \
         of three velocity components, with shifts",
        path.display()
    );
    let proposer: Box<dyn Proposer> = match network {
        Network::Ce1 => Box::new(Ce1::load(&model)?),
        _ => Box::new(Unet::load(&model)?),
    };
    Ok(Filler { proposer, side: Some(height) })
}

/// Runs `draw` on the flow at a strength that the model knows.
fn at_known_size(
    card: &Card,
    damaged: &Damaged,
    draw: impl FnOnce(&Damaged) -> Result<Array4<f32>>,
) -> Result<Array4<f32>> {
    let ratio = damaged.mask.known_size(damaged.planes, &card.mean) / f64::from(card.scale);
    let factor = (ratio / ratio.clamp(1.0 / SIZE_TOLERANCE, SIZE_TOLERANCE)).max(1e-30) as f32;
    let planes = &damaged.planes / factor;
    Ok(draw(&Damaged { planes: planes.view(), ..*damaged })? * factor)
}

impl Proposer for Dip {
    fn draw(&self, damaged: &Damaged, guess: Option<ArrayView4<f32>>) -> Result<Array4<f32>> {
        let Some(guess) = guess else { return self.propose(damaged) };
        let rest = damaged.mask.blank((&damaged.planes - &guess).view());
        Ok(self.propose(&Damaged { planes: rest.view(), ..*damaged })? + guess)
    }
}

impl Proposer for Unet {
    fn draw(&self, damaged: &Damaged, _: Option<ArrayView4<f32>>) -> Result<Array4<f32>> {
        at_known_size(&self.card, damaged, |damaged| {
            let mut planes = self.propose(damaged)?;
            damaged.mask.restore(&mut planes, damaged.planes);
            Ok(planes)
        })
    }
}

impl Proposer for Ce1 {
    /// Moves the model's gap over the lost pixels, once if they fit in it. If they do not, kriging
    /// stands in for those that a move leaves in the network's view.
    fn draw(&self, damaged: &Damaged, _: Option<ArrayView4<f32>>) -> Result<Array4<f32>> {
        at_known_size(&self.card, damaged, |damaged| {
            let (Damaged { planes, mask, seed, .. }, mut left) = (*damaged, damaged.mask.clone());
            let mut planes = match self.shift_onto(mask) {
                Ok(shift) => return Ok(self.redraw(planes, shift)),
                Err(_) => fill(&Kriging::default(), planes, mask, Domain::Volume, seed)?,
            };
            while left.count() > 0 {
                let shift = self.mask.best_shift_onto(&left);
                planes = self.redraw(planes.view(), shift);
                mask.restore(&mut planes, damaged.planes);
                left = left.without(&self.mask.shifted(shift));
            }
            Ok(planes)
        })
    }
}
