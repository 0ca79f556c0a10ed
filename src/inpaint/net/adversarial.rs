//! The discriminator of both context encoders.

use tch::{Kind, Tensor};

use super::layers::{Conv, Edge, Kernel, Weights, leaky};
use super::optimizer::Optimizer;

/// The paper's Adam.
pub const BETAS: [f64; 2] = [0.5, 0.999];

/// Convolutions of stride 2, then one dense layer that gives the log-odds of being real.
pub struct Discriminator {
    pub weights: Weights,
    convs: Vec<Conv>,
    verdict: Tensor,
}

impl Discriminator {
    /// `widths` starts with the components of the planes. A small plane gets fewer layers.
    pub fn new(seed: u64, mut size: [i64; 2], widths: &[i64], side: i64, edge: Edge) -> Self {
        let (mut weights, mut convs) = (Weights::new(!seed), Vec::new());
        while convs.len() + 1 < widths.len() && size[0].min(size[1]) >= 6 {
            let (level, kernel) = (convs.len(), Kernel { side, stride: 2, edge });
            let name = format!("discriminator.down{level}");
            convs.push(weights.conv(&name, [widths[level], widths[level + 1]], kernel, 1.4));
            size = size.map(|length| (length + side % 2) / 2);
        }
        let features = size[0] * size[1] * widths[convs.len()];
        let deviation = 0.1 / (features as f32).sqrt();
        let verdict = weights.random("discriminator.verdict".into(), &[features], deviation);
        Self { weights, convs, verdict }
    }

    pub fn odds(&self, planes: &Tensor) -> Tensor {
        let x = self.convs.iter().fold(planes.shallow_clone(), |x, conv| leaky(&conv.apply(&x)));
        x.flatten(1, 3).mv(&self.verdict)
    }
}

/// −log D: the form of the generator's loss whose gradient does not vanish when D wins.
pub fn unreal(odds: &Tensor) -> Tensor {
    (-odds).softplus().mean(Kind::Float)
}

/// One move of each player, from one pass of the generated planes through the discriminator.
pub fn play(
    [generator, discriminator]: [&mut Optimizer; 2],
    generator_loss: &Tensor,
    [real_odds, fake_odds]: [&Tensor; 2],
    step: usize,
    rates: [f64; 2],
) {
    let slopes = discriminator.gradients(&(unreal(real_odds) + unreal(&-fake_odds)), true);
    generator.descend(generator_loss, step, rates[0]);
    discriminator.follow(slopes, step, rates[1]);
}
