//! What the files of a finished run say of it, against its twin's.

use std::collections::BTreeMap;
use std::path::Path;

use anyhow::{Context, Result};
use ndarray::{Array2, s};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::run::Case;
use crate::run::costs::Costs;
use crate::run::outputs::{FINAL, Series};
use crate::store::events::Events;
use crate::store::field::COMPONENTS;
use crate::store::hdf;

/// A squared error below this is the rounding of an f32 run, and has no rate of growth.
const ROUNDING: f64 = 1e-11;

/// Of one fault, with its time; of one moment; or, with neither, of the whole run.
#[derive(Clone, Serialize, Deserialize)]
pub struct Measurement {
    pub fault: Option<usize>,
    pub time: Option<f64>,
    pub quantity: String,
    pub value: f64,
}

/// A value that is not finite, such as a ratio to a flow at rest, is no measurement.
#[derive(Default, Serialize, Deserialize)]
pub struct Measurements(pub Vec<Measurement>);

impl Measurements {
    pub fn add(&mut self, fault: Option<usize>, time: Option<f64>, values: &[(&str, f64)]) {
        for &(quantity, value) in values.iter().filter(|(_, value)| value.is_finite()) {
            self.0.push(Measurement { fault, time, quantity: quantity.into(), value });
        }
    }
}

#[derive(Deserialize)]
struct Means {
    time: f64,
    energy: f64,
    enstrophy: f64,
}

#[derive(Deserialize)]
struct Shell {
    step: u64,
    energy: f64,
}

fn table<T: DeserializeOwned>(path: &Path) -> Result<Vec<T>> {
    let rows = csv::Reader::from_path(path).and_then(|reader| reader.into_deserialize().collect());
    rows.with_context(|| format!("cannot read {}", path.display()))
}

/// The shell energies at each comparison.
fn spectra(run: &Path) -> Result<Vec<Vec<f64>>> {
    let mut by_step = BTreeMap::<u64, Vec<f64>>::new();
    for Shell { step, energy } in table(&run.join("spectra.csv"))? {
        by_step.entry(step).or_default().push(energy);
    }
    Ok(by_step.into_values().collect())
}

/// The rms over the shells of ln(E/E_twin), so that small scales count as much as large ones.
fn spectrum_error(ours: &[f64], twins: &[f64]) -> f64 {
    let floor = ROUNDING * twins.iter().sum::<f64>();
    let logs = ours.iter().zip(twins).skip(1).map(|(a, b)| ((a + floor) / (b + floor)).ln());
    (logs.map(|log| log * log).sum::<f64>() / (twins.len() - 1) as f64).sqrt()
}

/// ⟨|v − v_twin|²⟩/⟨|v_twin|²⟩, read a plane at a time.
fn field_error(ours: &Path, twins: &Path) -> Result<f64> {
    let open = |path| hdf::open(path).with_context(|| format!("cannot read {}", path.display()));
    let (files, mut error, mut size) = ([open(ours)?, open(twins)?], 0.0, 0.0);
    for name in COMPONENTS {
        let (ours, twins) = (files[0].dataset(name)?, files[1].dataset(name)?);
        for x3 in 0..twins.shape()[0] {
            let twin: Array2<f64> = twins.read_slice(s![x3, .., ..])?;
            error += (ours.read_slice_2d::<f64, _>(s![x3, .., ..])? - &twin).pow2().sum();
            size += twin.pow2().sum();
        }
    }
    Ok(error / size)
}

/// The slope of the least-squares line through (time, ln error).
fn growth_rate(errors: &[(f64, f64)]) -> f64 {
    let middle = errors.iter().map(|(time, _)| time).sum::<f64>() / errors.len() as f64;
    let rise: f64 = errors.iter().map(|(time, error)| (time - middle) * error.ln()).sum();
    rise / errors.iter().map(|(time, _)| (time - middle).powi(2)).sum::<f64>()
}

/// The costs that the last checkpoint of a run logged, and the mean time of its checkpoints.
fn costs(run: &Path) -> Result<(Costs, f64)> {
    let mut events = Events::of(run).read();
    events.retain(|event| event.event == "checkpoint");
    let seconds: f64 = events.iter().filter_map(|event| event.details["seconds"].as_f64()).sum();
    let last = events.last().with_context(|| format!("{} logs no checkpoint", run.display()))?;
    Ok((serde_json::from_value(last.details["costs"].clone())?, seconds / events.len() as f64))
}

pub fn of_twin(twin: &Path) -> Result<Measurements> {
    let mut found = Measurements::default();
    for Means { time, energy, enstrophy } in table(&twin.join("stats.csv"))? {
        found.add(None, Some(time), &[("energy", energy), ("enstrophy", enstrophy)]);
    }
    let (costs, checkpoint) = costs(twin)?;
    let values = [
        ("step_seconds", costs.steps.mean()),
        ("checkpoint_seconds", checkpoint),
        ("peak_bytes", costs.peak_bytes),
    ];
    found.add(None, None, &values);
    Ok(found)
}

/// A trial that has not `survived` is compared for as long as it lasted.
pub fn of_trial(run: &Path, twin: &Path, case: &Case, survived: bool) -> Result<Measurements> {
    let (mut found, mut errors) = (Measurements::default(), Vec::new());
    let [ours, twins] = [run, twin].map(|folder| table::<Means>(&folder.join("stats.csv")));
    let shells = spectra(run)?.into_iter().zip(spectra(twin)?);
    let snapshots = Series::all(case).swap_remove(0);
    for ((ours, twins), shells) in ours?.iter().zip(twins?).zip(shells) {
        let field = |folder: &Path| match snapshots.schedule.index_at(ours.time) {
            Some(index) => snapshots.path(folder, index),
            None => folder.join(FINAL),
        };
        let error = field_error(&field(run), &field(twin))?;
        let values = [
            ("energy", ours.energy),
            ("enstrophy", ours.enstrophy),
            ("field_error", error),
            ("energy_error", (ours.energy / twins.energy - 1.0).abs()),
            ("enstrophy_error", (ours.enstrophy / twins.enstrophy - 1.0).abs()),
            ("spectrum_error", spectrum_error(&shells.0, &shells.1)),
        ];
        found.add(None, Some(ours.time), &values);
        errors.extend((error > ROUNDING).then_some((ours.time, error)));
    }

    let (events, step_seconds) = (Events::of(run).read(), costs(twin)?.0.steps.mean());
    let of_kind = |kind: &'static str| events.iter().filter(move |event| event.event == kind);
    for (index, event) in of_kind("recovery").enumerate() {
        let number = |name| (name, event.details[name].as_f64().unwrap_or(f64::NAN));
        let logged = ["gap_error", "error", "detect_seconds", "repair_seconds", "recover_seconds"];
        let fell_back = event.details["method"] != case.recovery.method.to_string();
        let lost = number("steps_lost");
        let more = [lost, ("lost_seconds", lost.1 * step_seconds), ("fell_back", fell_back.into())];
        found.add(Some(index), Some(event.time), &[&logged.map(number)[..], &more].concat());
    }
    // A later fault adds an error of its own, so the fit ends before it.
    let first = errors.first().map_or(0.0, |&(time, _)| time);
    let next = of_kind("recovery").map(|event| event.time).find(|&time| time > first);
    errors.retain(|&(time, _)| next.is_none_or(|next| time < next));
    let values = [
        ("survived", survived.into()),
        ("failures", of_kind("failure").count() as f64),
        ("restarts", of_kind("resume").count() as f64),
        ("growth_rate", growth_rate(&errors)),
    ];
    found.add(None, None, &values);
    Ok(found)
}

/// What a method costs when nothing fails, with a generation after `every` steps.
pub fn of_quiet(run: &Path, twin: &Path, every: u64) -> Result<Measurements> {
    let (Costs { steps, generations, peak_bytes }, _) = costs(run)?;
    let share = generations.mean() / (every as f64 * steps.mean());
    let values = [
        ("generation_seconds", generations.mean()),
        ("overhead", if generations.count == 0 { 0.0 } else { share }),
        ("peak_bytes", peak_bytes),
        ("extra_bytes", peak_bytes - costs(twin)?.0.peak_bytes),
    ];
    let mut found = Measurements::default();
    found.add(None, None, &values);
    Ok(found)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_exponential_gives_its_rate_and_one_point_gives_none() {
        let errors = [0.3, 0.4, 0.9].map(|time: f64| (time, 1e-3 * (2.5 * time).exp()));
        assert!((growth_rate(&errors) - 2.5).abs() < 1e-12);
        assert!(growth_rate(&errors[..1]).is_nan() && growth_rate(&[]).is_nan());
    }

    #[test]
    fn a_weak_shell_counts_as_much_as_a_strong_one() {
        let twin = [0.0, 1.0, 1e-4];
        let [strong, weak] =
            [[0.0, 2.0, 1e-4], [0.0, 1.0, 2e-4]].map(|e| spectrum_error(&e, &twin));
        assert!((strong - 2f64.ln() / 2f64.sqrt()).abs() < 1e-9 && (weak - strong).abs() < 1e-6);
    }
}
