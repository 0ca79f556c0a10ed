//! A study's fault model, and the faults that it gives one seed.

use std::path::PathBuf;

use anyhow::{Context, Result};
use rand::{Rng, SeedableRng};
use rand_chacha::ChaCha8Rng;
use rand_distr::Weibull;
use serde::Deserialize;

use super::trace::Trace;
use crate::invalid::{Invalid, not_negative, positive, require};
use crate::resilience::{Fault, Kind};
use crate::run::casefile::Source;
use crate::solver::tidy;

/// The most faults in one trial.
const MAX_FAULTS: usize = 10_000;

#[derive(Clone, Copy, PartialEq, Deserialize)]
#[serde(rename_all = "lowercase")]
enum Model {
    Listed,
    Exponential,
    Weibull,
    Trace,
}

#[derive(Clone, Deserialize)]
#[serde(deny_unknown_fields)]
struct Arrival {
    time: f64,
    /// By default the seed, modulo their number: consecutive seeds strike each in turn.
    victims: Option<Vec<usize>>,
}

/// The `[faults]` section of a study. Times are the flow's own.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Faults {
    model: Model,
    #[serde(default)]
    kind: Kind,
    /// With it, a victim is a node of this many consecutive ranks, and not a rank.
    pub ranks_per_node: Option<usize>,
    list: Option<Vec<Arrival>>,
    /// The mean time between two faults of the whole job.
    mtbf: Option<f64>,
    shape: Option<f64>,
    path: Option<PathBuf>,
    /// The trace's time at which the run starts.
    start: Option<f64>,
    /// The flow's time that passes in one unit of the trace's.
    scale: Option<f64>,
}

impl Faults {
    /// Checks the keys, and turns a trace into a list.
    pub fn settle(&mut self, source: &Source, end: f64) -> Result<()> {
        use Model::*;
        let keys: [(_, _, &[Model], _); 6] = [
            ("list", self.list.is_some(), &[Listed], true),
            ("mtbf", self.mtbf.is_some(), &[Exponential, Weibull], true),
            ("shape", self.shape.is_some(), &[Weibull], true),
            ("path", self.path.is_some(), &[Trace], true),
            ("start", self.start.is_some(), &[Trace], false),
            ("scale", self.scale.is_some(), &[Trace], false),
        ];
        for (name, given, models, needed) in keys {
            let (key, belongs) = (format!("faults.{name}"), models.contains(&self.model));
            require!(belongs || !given, key, "does not belong to this faults.model");
            require!(given || !(belongs && needed), key, "is missing; this faults.model needs it");
        }
        require!(self.ranks_per_node != Some(0), "faults.ranks_per_node", "= 0 must be at least 1");
        self.mtbf.map_or(Ok(()), |mtbf| positive("faults.mtbf", mtbf))?;
        let shape = self.shape.unwrap_or(1.0);
        require!((0.1..=100.0).contains(&shape), "faults.shape", "= {shape} must be 0.1 to 100");
        require!(self.list.as_ref().is_none_or(|list| !list.is_empty()), "faults.list", "is empty");
        for (index, Arrival { time, victims }) in self.list.iter().flatten().enumerate() {
            let key = |name| format!("faults.list[{index}].{name}");
            not_negative(&key("time"), *time)?;
            require!(*time <= end, key("time"), "= {time} is after the case's time.end = {end}");
            require!(
                victims.as_ref().is_none_or(|all| !all.is_empty()),
                key("victims"),
                "is empty"
            );
        }
        if let Some(path) = &self.path {
            let file = Source::read(&source.resolve("faults.path", path)?, &[])?;
            let trace = super::trace::parse(&file.text);
            let trace = trace.with_context(|| format!("the trace {}", file.path.display()))?;
            self.list = Some(self.replay(trace, end)?);
        }
        Ok(())
    }

    fn replay(&self, trace: Trace, end: f64) -> Result<Vec<Arrival>, Invalid> {
        let (start, scale) = (self.start.unwrap_or(0.0), self.scale.unwrap_or(1.0));
        positive("faults.scale", scale)?;
        require!(
            self.ranks_per_node.is_some() || !trace.of_nodes,
            "faults.ranks_per_node",
            "is missing, but the trace names nodes"
        );
        let size = self.ranks_per_node.filter(|_| !trace.of_nodes).unwrap_or(1);
        let arrivals = trace.rows.iter().map(|&(time, victim)| Arrival {
            time: tidy((time - start) * scale),
            victims: Some(vec![victim / size]),
        });
        let within: Vec<_> = arrivals.filter(|fault| (0.0..=end).contains(&fault.time)).collect();
        require!(
            !within.is_empty(),
            "faults.path",
            "has no fault between its times {start} and {}, which the run covers; set \
             faults.start or faults.scale",
            start + end / scale
        );
        Ok(within)
    }

    /// The faults up to time `end` of a job with `workers` ranks. Their times depend on the seed
    /// alone, so all methods and process grids meet the same ones.
    pub fn draw(&self, seed: u64, workers: usize, end: f64) -> Result<Vec<Fault>> {
        let size = self.ranks_per_node.unwrap_or(1);
        let count = workers.div_ceil(size);
        require!(
            count > 1,
            "faults.ranks_per_node",
            "= {size} puts all {workers} ranks on one node"
        );
        let arrivals = match &self.list {
            Some(list) => list.clone(),
            None => {
                let shape = self.shape.unwrap_or(1.0);
                let scale = self.mtbf.expect("settled") / libm::tgamma(1.0 + 1.0 / shape);
                random(seed, Weibull::new(scale, shape)?, count, end)
            }
        };
        require!(
            arrivals.len() <= MAX_FAULTS,
            "faults",
            "gives a trial more than {MAX_FAULTS} faults"
        );
        let mut faults = Vec::new();
        for (index, Arrival { time, victims }) in arrivals.into_iter().enumerate() {
            let victims = victims.unwrap_or(vec![(seed % count as u64) as usize]);
            // A trace may come from a larger machine, but a listed victim past the last is a slip.
            require!(
                self.model == Model::Trace || victims.iter().all(|&victim| victim < count),
                format!("faults.list[{index}].victims"),
                "= {victims:?} names one past the last, {}, of a grid of {workers} ranks",
                count - 1
            );
            let first = victims.iter().map(|victim| victim % count * size);
            let ranks = first.flat_map(|first| first..workers.min(first + size)).collect();
            faults.push(Fault { time, ranks, kind: self.kind });
        }
        faults.sort_by(|a, b| a.time.total_cmp(&b.time).then_with(|| a.ranks.cmp(&b.ranks)));
        faults.dedup();
        Ok(faults)
    }
}

/// A renewal process that starts at time 0, with victims drawn evenly from `count`.
fn random(seed: u64, waits: Weibull<f64>, count: usize, end: f64) -> Vec<Arrival> {
    let (mut random, mut time) = (ChaCha8Rng::seed_from_u64(seed), 0.0);
    let next = || {
        time += random.sample(waits);
        let victim = (random.random::<f64>() * count as f64) as usize;
        (time <= end).then(|| Arrival { time: tidy(time), victims: Some(vec![victim]) })
    };
    std::iter::from_fn(next).take(MAX_FAULTS + 1).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The mean wait, and the standard deviation over it.
    fn waits(model: &str) -> (f64, f64) {
        let faults = toml::from_str::<Faults>(model).unwrap().draw(3, 6, 16_000.0).unwrap();
        let waits = faults.windows(2).map(|pair| pair[1].time - pair[0].time);
        let waits = ndarray::Array1::from_iter(waits);
        (waits.mean().unwrap(), waits.std(1.0) / waits.mean().unwrap())
    }

    #[test]
    fn waits_have_the_mean_and_spread_of_their_law() {
        // A Weibull law of shape 2 is Rayleigh's, whose spread is √(4/π − 1).
        let laws =
            [("model='exponential'\nmtbf=2", 1.0), ("model='weibull'\nmtbf=2\nshape=2", 0.5227)];
        for (model, expected) in laws {
            let (mean, spread) = waits(model);
            assert!((mean / 2.0 - 1.0).abs() < 0.04 && (spread / expected - 1.0).abs() < 0.04);
        }
    }

    #[test]
    fn whole_nodes_fail_at_times_that_no_grid_changes() {
        let faults: Faults =
            toml::from_str("model='exponential'\nmtbf=1\nranks_per_node=4").unwrap();
        let [small, large] = [10, 64].map(|workers| faults.draw(5, workers, 50.0).unwrap());
        assert!(small.iter().map(|fault| fault.time).eq(large.iter().map(|fault| fault.time)));
        let nodes: std::collections::BTreeSet<_> = small.into_iter().map(|f| f.ranks).collect();
        assert_eq!(nodes, [vec![0, 1, 2, 3], vec![4, 5, 6, 7], vec![8, 9]].into());
    }
}
