//! A rank's Fourier coefficients in host memory.

use num_complex::Complex64;

use super::{Layout, Wavevector, length_squared, shell_of};

/// The three velocity components of one wavevector, scaled so that v(x) = Σ v̂ exp(i k·x).
pub type Mode = [Complex64; 3];

pub fn norm_squared(mode: &Mode) -> f64 {
    mode.iter().map(Complex64::norm_sqr).sum()
}

/// A mode's part of ⟨|v|²⟩/2. One with k₃ > 0 stands for its conjugate too.
pub fn energy_of(k: Wavevector, mode: &Mode) -> f64 {
    norm_squared(mode) * if k[2] == 0 { 0.5 } else { 1.0 }
}

/// The part of `mode` that is perpendicular to `k`.
pub fn project(k: Wavevector, mode: Mode) -> Mode {
    let along: Complex64 = (0..3).map(|c| mode[c] * f64::from(k[c])).sum();
    let along = along / f64::from(length_squared(k).max(1));
    [0, 1, 2].map(|c| mode[c] - along * f64::from(k[c]))
}

/// The form in which a state passes between back ends, files and ranks. It is always f64, which
/// holds an f32 state exactly.
#[derive(Clone, Debug, PartialEq)]
pub struct Modes {
    pub layout: Layout,
    /// In the order of [`Layout::wavevectors`].
    pub values: Vec<Mode>,
}

impl Modes {
    pub fn zeros(layout: &Layout) -> Self {
        Self { layout: layout.clone(), values: bytemuck::zeroed_vec(layout.mode_count()) }
    }

    pub fn from_fn(layout: &Layout, mode: impl FnMut(Wavevector) -> Mode) -> Self {
        Self { layout: layout.clone(), values: layout.wavevectors().map(mode).collect() }
    }

    pub fn iter(&self) -> impl Iterator<Item = (Wavevector, &Mode)> {
        self.layout.wavevectors().zip(&self.values)
    }

    pub fn iter_mut(&mut self) -> impl Iterator<Item = (Wavevector, &mut Mode)> {
        self.layout.wavevectors().zip(&mut self.values)
    }

    /// The mode at `k`, if it is kept and this rank owns it.
    pub fn get(&self, k: Wavevector) -> Option<&Mode> {
        let line = self.layout.line(k[1], k[2]).filter(|line| k[0].abs() <= line.reach)?;
        Some(&self.values[line.index_of(k[0])])
    }

    /// Takes over from `other` the modes that both hold.
    pub fn overwrite_with(&mut self, other: &Self) {
        for from in other.layout.lines() {
            let Some(to) = self.layout.line(from.k2, from.k3) else { continue };
            let reach = from.reach.min(to.reach);
            self.values[to.index_of(-reach)..=to.index_of(reach)]
                .copy_from_slice(&other.values[from.index_of(-reach)..=from.index_of(reach)]);
        }
    }

    /// The same field in `layout`, padded with zeros or truncated.
    pub fn resampled(&self, layout: &Layout) -> Self {
        let mut modes = Self::zeros(layout);
        modes.overwrite_with(self);
        modes
    }

    /// Adds `factor` times `other`, which has the same layout.
    pub fn add_scaled(&mut self, factor: f64, other: &Self) {
        assert_eq!(self.layout, other.layout);
        let pairs = self.values.as_flattened_mut().iter_mut().zip(other.values.as_flattened());
        pairs.for_each(|(value, other)| *value += factor * other);
    }

    pub fn make_solenoidal(&mut self) {
        self.iter_mut().for_each(|(k, mode)| *mode = project(k, *mode));
    }

    /// This rank's part of the energy ⟨|v|²⟩/2.
    pub fn energy(&self) -> f64 {
        self.iter().map(|(k, mode)| energy_of(k, mode)).sum()
    }

    /// This rank's part of the energy of each shell.
    pub fn spectrum(&self) -> Vec<f64> {
        let mut shells = vec![0.0; self.layout.kept.shells()];
        self.iter().for_each(|(k, mode)| shells[shell_of(length_squared(k))] += energy_of(k, mode));
        shells
    }
}
