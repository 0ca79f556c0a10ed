//! Random numbers as a function of (seed, purpose, step, index). They are the same whichever rank
//! draws them, and however often.

use num_complex::Complex64;
use rand::{Rng, SeedableRng};
use rand_chacha::ChaCha8Rng;
use rand_distr::StandardNormal;

use crate::grid::{Mode, Wavevector};

#[derive(Clone, Copy)]
pub enum Purpose {
    Forcing,
    Start,
    Noise,
    Probes,
}

pub struct Random(ChaCha8Rng);

impl Random {
    pub fn new(seed: u64, purpose: Purpose, step: u64) -> Self {
        let mut key = [0; 32];
        key[..8].copy_from_slice(&seed.to_le_bytes());
        key[8] = purpose as u8;
        let mut generator = ChaCha8Rng::from_seed(key);
        generator.set_stream(step);
        Self(generator)
    }

    /// The generator at the start of the 256 words that belong to `index`.
    pub fn at(&mut self, index: u64) -> &mut impl Rng {
        self.0.set_word_pos(u128::from(index) << 8);
        &mut self.0
    }

    /// The mode `k` of a real Gaussian field, whose components each have mean square 1.
    pub fn mode(&mut self, k: Wavevector) -> Mode {
        if (k[2], k[1], k[0]) < (0, 0, 0) {
            return self.mode(k.map(|k| -k)).map(|value| value.conj());
        }
        let generator = self.at(k.iter().fold(0, |index, &k| index << 16 | u64::from(k as u16)));
        let mut draw = || generator.sample::<f64, _>(StandardNormal);
        [(); 3].map(|()| match k {
            [0, 0, 0] => Complex64::new(draw(), 0.0),
            _ => Complex64::new(draw(), draw()) * std::f64::consts::FRAC_1_SQRT_2,
        })
    }
}
