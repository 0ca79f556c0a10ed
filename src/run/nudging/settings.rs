//! The `[nudging]` section.

use std::f64::consts::{PI, TAU};
use std::path::PathBuf;

use serde::{Deserialize, Deserializer, Serialize};

use crate::backend::Observed;
use crate::grid::{Grid, Truncation};
use crate::inpaint::layout::Layout as Gap;
use crate::invalid::{Invalid, not_negative, positive, require};
use crate::solver::Initial;
use crate::solver::nudging::Relaxation;

const MAX_PROBES: usize = 1 << 26;

/// It names one reference (`plane`, `snapshots` or `twin`), and one way to observe it (`kmax`,
/// `mask` or `probes`).
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Nudging {
    pub gamma: f64,

    /// A stack of planes, of which one is repeated along x₃ and frozen in time.
    pub plane: Option<PathBuf>,
    pub plane_index: Option<usize>,
    /// A folder of field files.
    pub snapshots: Option<PathBuf>,
    /// The time of the series that is the run's time 0.
    pub snapshots_start: Option<f64>,
    /// The spacing of files that state no time.
    pub snapshots_every: Option<f64>,
    /// Where the twin starts.
    pub twin: Option<Initial>,
    /// Whether the forcing acts on the twin alone.
    #[serde(default)]
    pub blind: bool,

    pub kmax: Option<f64>,
    /// What is *not* observed, as `inpaint --mask` names it. That may be a file.
    #[serde(default, deserialize_with = "mask_name")]
    pub mask: Option<PathBuf>,
    pub probes: Option<usize>,
    pub probe_radius: Option<f64>,
    /// Counted from 1.
    pub components: Option<Vec<usize>>,
    #[serde(default)]
    pub noise: f64,

    /// The energy of a random field that is added to the start, over the reference's energy.
    pub perturbation: Option<f64>,
    pub average_from: Option<f64>,
}

/// Without its quotes, TOML reads the mask `nan` as a number.
fn mask_name<'de, D: Deserializer<'de>>(input: D) -> Result<Option<PathBuf>, D::Error> {
    #[derive(Deserialize)]
    #[serde(untagged, expecting = "write the name of a mask, in quotes")]
    enum Name {
        Text(PathBuf),
        Number(f64),
    }
    Ok(Option::<Name>::deserialize(input)?.map(|name| match name {
        Name::Text(text) => text,
        Name::Number(number) => number.to_string().to_lowercase().into(),
    }))
}

/// Requires exactly one of the `keys` that are alternatives.
fn one_of(keys: [(&str, bool); 3], purpose: &str) -> Result<(), Invalid> {
    let [a, b, c] = keys.map(|(name, _)| name);
    let given: Vec<_> = keys.iter().filter(|(_, given)| *given).map(|(name, _)| name).collect();
    require!(!given.is_empty(), "nudging", "needs one of `{a}`, `{b}` and `{c}`, to say {purpose}");
    require!(
        given.len() == 1,
        format!("nudging.{}", given[1]),
        "and nudging.{0} both say {purpose}; remove one, as `--set nudging.{0}=` does",
        given[0]
    );
    Ok(())
}

impl Nudging {
    pub fn settle(&mut self, grid: &Grid) -> Result<(), Invalid> {
        let references = [
            ("plane", self.plane.is_some()),
            ("snapshots", self.snapshots.is_some()),
            ("twin", self.twin.is_some()),
        ];
        let observations = [
            ("kmax", self.kmax.is_some()),
            ("mask", self.mask.is_some()),
            ("probes", self.probes.is_some()),
        ];
        one_of(references, "what the reference is")?;
        one_of(observations, "what is observed")?;
        let ([plane, snapshots, twin], [.., probes]) = (references, observations);
        for (key, given, (owner, present)) in [
            ("plane_index", self.plane_index.is_some(), plane),
            ("snapshots_start", self.snapshots_start.is_some(), snapshots),
            ("snapshots_every", self.snapshots_every.is_some(), snapshots),
            ("blind", self.blind, twin),
            ("probe_radius", self.probe_radius.is_some(), probes),
        ] {
            require!(present || !given, format!("nudging.{key}"), "needs nudging.{owner}");
        }

        not_negative("nudging.gamma", self.gamma)?;
        not_negative("nudging.noise", self.noise)?;
        self.average_from.map_or(Ok(()), |from| not_negative("nudging.average_from", from))?;
        // A plane is uniform along x₃, and so would the flow be for ever after a uniform start.
        let usual = if self.plane.is_some() { 0.01 } else { 0.0 };
        not_negative("nudging.perturbation", *self.perturbation.get_or_insert(usual))?;
        self.settle_reference(grid)?;
        self.settle_observation(grid)
    }

    fn settle_reference(&mut self, grid: &Grid) -> Result<(), Invalid> {
        if self.plane.is_some() {
            self.plane_index.get_or_insert(0);
        }
        if self.snapshots.is_some() {
            let start = *self.snapshots_start.get_or_insert(0.0);
            require!(start.is_finite(), "nudging.snapshots_start", "= {start} must be finite");
        }
        self.snapshots_every.map_or(Ok(()), |every| positive("nudging.snapshots_every", every))?;
        self.twin.as_ref().map_or(Ok(()), |twin| twin.validate(grid)).map_err(of_twin)
    }

    fn settle_observation(&mut self, grid: &Grid) -> Result<(), Invalid> {
        let n = grid.n;
        let components = self.components.get_or_insert(vec![1, 2, 3]);
        require!(
            !components.is_empty() && components.iter().all(|c| (1..=3).contains(c)),
            "nudging.components",
            "= {components:?} must list some of 1, 2 and 3"
        );
        if let Some(kmax) = self.kmax {
            require!(
                (0.0..=n as f64).contains(&kmax),
                "nudging.kmax",
                "= {kmax} must lie between 0 and grid.n = {n}"
            );
        }
        if let Some(count) = self.probes {
            let (most, radius) = (n.pow(3).min(MAX_PROBES), *self.probe_radius.get_or_insert(0.0));
            require!(
                (1..=most).contains(&count),
                "nudging.probes",
                "= {count} must be 1 to {most}"
            );
            let filled = count as f64 * 4.0 / 3.0 * PI * (radius / TAU).powi(3);
            require!(
                (0.0..=PI).contains(&radius) && filled <= 16.0,
                "nudging.probe_radius",
                "= {radius} must lie between 0 and π, and fill the box at most 16 times over"
            );
        }
        let by_nans = self.gap()?.is_some_and(|gap| gap.is_nan());
        require!(!by_nans || self.plane.is_some(), "nudging.mask", "= nan needs nudging.plane");
        Ok(())
    }

    pub fn gap(&self) -> Result<Option<Gap>, Invalid> {
        let gap = self.mask.as_ref().map(|mask| mask.to_string_lossy().parse());
        gap.transpose().map_err(Invalid::unusable("nudging.mask"))
    }

    /// The files that the section names, with their keys.
    pub fn paths(&mut self) -> Vec<(&'static str, &mut PathBuf)> {
        let is_file = self.gap().is_ok_and(|gap| gap.is_some_and(|gap| gap.file().is_some()));
        let twin =
            if let Some(Initial::File { path, .. }) = &mut self.twin { Some(path) } else { None };
        let paths = [
            ("nudging.plane", self.plane.as_mut()),
            ("nudging.snapshots", self.snapshots.as_mut()),
            ("nudging.twin.path", twin),
            ("nudging.mask", self.mask.as_mut().filter(|_| is_file)),
        ];
        paths.into_iter().filter_map(|(key, path)| Some((key, path?))).collect()
    }

    /// The modes of a reference that an observation depends on.
    pub fn seen_modes(&self, grid: &Grid) -> Truncation {
        self.kmax.map_or(grid.kept(), |kmax| grid.kept().and(Truncation::up_to(kmax)))
    }

    pub fn relaxation(&self) -> Relaxation {
        let observes = |c| self.components.as_ref().is_none_or(|all| all.contains(&c));
        let low_modes = |kmax| Observed::Modes(Truncation::up_to(kmax).max_squared);
        Relaxation {
            rates: [1, 2, 3].map(|c| if observes(c) { self.gamma } else { 0.0 }),
            observed: self.kmax.map_or(Observed::Points, low_modes),
        }
    }
}

/// Moves an error of an `[initial]` section to the twin's.
fn of_twin(Invalid { key, problem }: Invalid) -> Invalid {
    Invalid { key: key.replace("initial", "nudging.twin"), problem }
}
