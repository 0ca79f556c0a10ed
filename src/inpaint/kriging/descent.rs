//! Preconditioned conjugate gradients for the values in a gap.

use num_complex::Complex64;

fn dot(a: &[Complex64], b: &[Complex64]) -> f64 {
    a.iter().zip(b).map(|(a, b)| a.re * b.re + a.im * b.im).sum()
}

/// Solves Q_gg g = `residual` from g = 0, preconditioned by `covariance`.
///
/// `is_done` gets an estimate of how far vᴴ Q v is above its minimum, and how far it has fallen.
/// With S_gg as the preconditioner the estimate is a bound, because S_gg ≥ Q_gg⁻¹.
pub fn descend(
    mut residual: Vec<Complex64>,
    precision: impl Fn(&[Complex64]) -> Vec<Complex64>,
    covariance: impl Fn(&[Complex64]) -> Vec<Complex64>,
    iterations: usize,
    is_done: impl Fn(f64, f64) -> bool,
) -> Vec<Complex64> {
    let (mut values, mut direction) =
        (vec![Complex64::ZERO; residual.len()], covariance(&residual));
    let (mut excess, mut fallen) = (dot(&residual, &direction), 0.0);
    for _ in 0..iterations {
        if is_done(excess, fallen) {
            break;
        }
        let change = precision(&direction);
        let length = excess / dot(&direction, &change);
        values.iter_mut().zip(&direction).for_each(|(value, d)| *value += length * d);
        residual.iter_mut().zip(&change).for_each(|(value, c)| *value -= length * c);
        fallen += length * excess;
        let smoothed = covariance(&residual);
        let previous = std::mem::replace(&mut excess, dot(&residual, &smoothed));
        direction.iter_mut().zip(smoothed).for_each(|(d, s)| *d = s + *d * (excess / previous));
    }
    values
}
