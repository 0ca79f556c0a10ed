//! Kriging: the conditional mean of a homogeneous Gaussian field with the flow's cross-spectrum.
//!
//! The spectrum comes from intact data. Without any, the gap is filled under a power law, the
//! spectrum is measured on the result, and that is repeated.

mod conditioner;
mod descent;
mod planes;
mod spectrum;
mod truncated;
mod volume;

use anyhow::{Result, ensure};
use conditioner::Conditioner;
use ndarray::{Array1, Array4, ArrayView4};
pub use planes::{PlaneKriging, spectrum_across, spectrum_of_intact};
pub use spectrum::Spectrum;
pub use truncated::{Frame, Wave, krige_band};
pub use volume::reconcile;
use volume::{field_of, fill_each, layers_of, modes_of, noise_of, solenoidal};

use super::fourier::Fourier;
use super::method::near_gap;
use super::{Damaged, Domain, Mask, Method};

/// Times that the spectrum is measured on filled data.
const ROUNDS: usize = 2;

#[derive(Default)]
pub struct Kriging {
    prior: Option<Prior>,
}

struct Prior {
    /// The shape of the training data.
    shape: Vec<usize>,
    mean: Array1<f32>,
    of_planes: Spectrum,
    /// One spectrum for each k₃, if the training data is a volume.
    of_layers: Vec<Spectrum>,
}

impl Kriging {
    /// Measures the spectrum on `training`, which must be finite.
    pub fn trained_on(training: ArrayView4<f32>, domain: Domain) -> Self {
        let size = (training.dim().1, training.dim().2);
        let mean = Mask::from_fn(size, |_| false).known_mean(training);
        let centred = &training - &mean;
        let fourier = Fourier::new(size);
        let measure = |layer| Spectrum::measure([modes_of(&fourier, layer)].into_iter());
        let layers = (domain == Domain::Volume).then(|| layers_of(centred.view()));
        let of_layers = layers.into_iter().flatten().map(measure).collect();
        let of_planes = spectrum_of_intact(centred.view(), domain.is_periodic());
        Self { prior: Some(Prior { shape: training.shape().to_vec(), mean, of_planes, of_layers }) }
    }
}

fn fill_volume(blanked: ArrayView4<f32>, mask: &Mask, spectra: Option<&[Spectrum]>) -> Array4<f32> {
    let fourier = Fourier::new(mask.size());
    let mut layers = layers_of(blanked);
    fill_each(&mut layers, |k3, layer, iterations| {
        let fill = |spectrum: &Spectrum, layer: &mut _| {
            Conditioner::new(spectrum, mask, 0).fill_layer(layer, iterations)
        };
        fill(&Spectrum::power_law(mask.size(), 3, k3 as f64), layer);
        for _ in 0..if spectra.is_some() { 1 } else { ROUNDS + 1 } {
            let modes = modes_of(&fourier, layer.clone());
            let noise = noise_of(&modes, mask, k3, &fourier);
            let spectrum = spectra
                .map_or_else(|| Spectrum::measure([modes].into_iter()), |all| all[k3].clone());
            fill(&solenoidal(&spectrum, k3).with_noise(noise), layer);
        }
    });
    field_of(&layers, blanked.dim().0)
}

/// Kriging with a spectrum taken from the damaged data itself.
fn fill_untrained(damaged: &Damaged) -> Array4<f32> {
    let (Damaged { planes, mask, domain, .. }, periodic) = (*damaged, damaged.domain.is_periodic());
    let mean = mask.known_mean(planes);
    let blanked = mask.blank((&planes - &mean).view());
    if domain == Domain::Volume {
        return fill_volume(blanked.view(), mask, None) + &mean;
    }
    let spectrum = spectrum_across(blanked.view(), mask, periodic);
    PlaneKriging::new(&spectrum, mask, periodic, planes.dim().0).fill(blanked.view()) + &mean
}

impl Method for Kriging {
    fn propose(&self, damaged: &Damaged) -> Result<Array4<f32>> {
        let Some(prior) = &self.prior else { return Ok(near_gap(damaged, fill_untrained)) };
        let Damaged { planes, mask, domain, .. } = *damaged;
        ensure!(
            prior.shape[1..] == planes.shape()[1..],
            "the training planes have the shape {:?}, and the data's planes {:?}",
            &prior.shape[1..],
            &planes.shape()[1..]
        );
        let blanked = mask.blank((&planes - &prior.mean).view());
        let layered = !prior.of_layers.is_empty() && prior.shape == planes.shape();
        let filled = if domain == Domain::Volume && layered {
            fill_volume(blanked.view(), mask, Some(&prior.of_layers))
        } else {
            PlaneKriging::fill_once(&prior.of_planes, blanked.view(), mask, domain.is_periodic())
        };
        Ok(filled + &prior.mean)
    }
}
