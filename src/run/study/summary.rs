//! Means over the seeds, with confidence intervals; and the best interval between checkpoints.

use std::collections::HashMap;
use std::f64::consts::FRAC_PI_2;

use serde::Serialize;

/// A row of `results.csv`.
#[derive(Serialize)]
pub struct Row<'a> {
    pub method: &'a str,
    pub grid: &'a str,
    pub seed: u64,
    pub fault: Option<usize>,
    pub time: Option<f64>,
    pub quantity: String,
    pub value: f64,
}

/// A row of `summary.csv`. One seed gives no interval.
#[derive(Serialize)]
pub struct Estimate<'a> {
    pub method: &'a str,
    pub grid: &'a str,
    pub time: Option<f64>,
    pub quantity: &'a str,
    pub seeds: usize,
    pub mean: f64,
    pub low: Option<f64>,
    pub high: Option<f64>,
}

fn mean(values: &[f64]) -> f64 {
    values.iter().sum::<f64>() / values.len() as f64
}

/// In the order of first appearance. The faults of a trial are not independent, so each trial
/// counts once, with their mean.
pub fn summarize<'a>(rows: &'a [Row]) -> Vec<Estimate<'a>> {
    let (mut places, mut sets) = (HashMap::new(), Vec::<(Option<f64>, Vec<&Row>)>::new());
    for row in rows {
        let time = row.time.filter(|_| row.fault.is_none());
        let key = (row.method, row.grid, &row.quantity, time.map(f64::to_bits));
        let place = *places.entry(key).or_insert_with(|| {
            sets.push((time, Vec::new()));
            sets.len() - 1
        });
        sets[place].1.push(row);
    }
    let mut quantiles = HashMap::new();
    let estimate = |(time, set): (Option<f64>, Vec<&'a Row>)| {
        let of_trial = |rows: &[&Row]| mean(&rows.iter().map(|row| row.value).collect::<Vec<_>>());
        let values: Vec<f64> = set.chunk_by(|a, b| a.seed == b.seed).map(of_trial).collect();
        let (Row { method, grid, quantity, .. }, seeds, mean) =
            (set[0], values.len(), mean(&values));
        let squares: f64 = values.iter().map(|value| (value - mean).powi(2)).sum();
        let half = (seeds > 1).then(|| {
            let t = *quantiles.entry(seeds).or_insert_with(|| student_95(seeds - 1));
            t * (squares / (seeds * (seeds - 1)) as f64).sqrt()
        });
        let [low, high] = [-1.0, 1.0].map(|side| half.map(|half| mean + side * half));
        Estimate { method, grid, time, quantity, seeds, mean, low, high }
    };
    sets.into_iter().map(estimate).collect()
}

/// The t that Student's variable stays within 95 times in 100. With t = √ν tan θ, the density of θ
/// is cos^(ν−1) θ, whose integral has a recurrence.
fn student_95(freedom: usize) -> f64 {
    let integral = |angle: f64| {
        let (sin, cos) = angle.sin_cos();
        let (first, start) = if freedom % 2 == 1 { (2, angle) } else { (3, sin) };
        (first..freedom).step_by(2).fold(start, |lower, power| {
            (cos.powi(power as i32 - 1) * sin + (power - 1) as f64 * lower) / power as f64
        })
    };
    let (mut low, mut high, wanted) = (0.0, FRAC_PI_2, 0.95 * integral(FRAC_PI_2));
    for _ in 0..50 {
        let middle = (low + high) / 2.0;
        *(if integral(middle) < wanted { &mut low } else { &mut high }) = middle;
    }
    (freedom as f64).sqrt() * low.tan()
}

/// The work between two saves that each take `cost`, with failures `mtbf` apart: Young's √(2 C M),
/// and Daly's estimate of higher order.
pub fn best_intervals(cost: f64, mtbf: f64) -> [f64; 2] {
    let (young, ratio) = ((2.0 * cost * mtbf).sqrt(), cost / (2.0 * mtbf));
    let daly = young * (1.0 + ratio.sqrt() / 3.0 + ratio / 9.0) - cost;
    [young, if ratio < 1.0 { daly } else { mtbf }]
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn quantiles_are_those_of_the_tables() {
        for (freedom, t) in [(1, 12.706), (2, 4.303), (3, 3.182), (10, 2.228), (5000, 1.960)] {
            assert!((student_95(freedom) - t).abs() < 1e-3, "{freedom}");
        }
    }

    #[test]
    fn dalys_interval_minimises_the_expected_time() {
        let (cost, mtbf) = (300.0, 3600.0);
        let slowdown = |work: f64| ((work + cost) / mtbf).exp_m1() / work;
        let [young, daly] = best_intervals(cost, mtbf);
        assert!([young, 0.99 * daly, 1.01 * daly].iter().all(|&w| slowdown(daly) < slowdown(w)));
    }

    #[test]
    fn a_trial_counts_once_however_many_faults_it_has() {
        let rows = [(1, 0.0), (1, 1.0), (1, 2.0), (2, 3.0)].map(|(seed, value)| {
            let (fault, time, quantity) = (Some(0), Some(value), "error".into());
            Row { method: "zero", grid: "2x2", seed, fault, time, quantity, value }
        });
        let [Estimate { seeds: 2, mean: 2.0, high, .. }] = summarize(&rows)[..] else { panic!() };
        assert!((high.unwrap() - 14.706).abs() < 1e-3);
    }
}
