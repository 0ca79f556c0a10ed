//! Probability densities.

use serde::Serialize;

const BINS: usize = 80;

#[derive(Serialize)]
pub struct Histogram {
    pub centres: Vec<f64>,
    pub density: Vec<f64>,
    /// Of the values, to standardise them by.
    pub mean: f64,
    pub deviation: f64,
}

impl Histogram {
    /// Equal bins from the least value to the greatest.
    pub fn of(values: &[f32]) -> Self {
        let (values, count) = (values.iter().map(|&value| f64::from(value)), values.len() as f64);
        let mean = values.clone().sum::<f64>() / count;
        let deviation =
            (values.clone().map(|value| (value - mean).powi(2)).sum::<f64>() / count).sqrt();
        let (low, high) =
            (values.clone().fold(mean, f64::min), values.clone().fold(mean, f64::max));
        let width = if high > low { (high - low) / BINS as f64 } else { 1.0 };
        let mut density = vec![0.0; BINS];
        for value in values {
            density[(((value - low) / width) as usize).min(BINS - 1)] += 1.0 / (count * width);
        }
        let centres = (0..BINS).map(|bin| low + (bin as f64 + 0.5) * width).collect();
        Self { centres, density, mean, deviation }
    }
}
