//! `proudman compare`

use std::path::PathBuf;
use std::str::FromStr;

use anyhow::{Context, Result, anyhow};
use clap::ValueEnum;
use ndarray::s;
use serde::Serialize;

use super::filling::{Name, Task, check_output, figure, say};
use crate::inpaint::score::{Portrait, Scores, Truth};
use crate::store::atomic;
use crate::store::tables::csv_of;

const FORMAT_VERSION: u32 = 1;

#[derive(clap::Args)]
pub struct Arguments {
    /// zero, gpr, kriging, dip, dip-published, nudging, ce1=MODEL, ce2=MODEL or unet=MODEL. Repeat it
    #[arg(long = "method", value_name = "METHOD", required = true)]
    methods: Vec<Choice>,
    /// The folder for scores.csv and scores.json, which `python -m postproc.gaps` draws
    #[arg(long, value_name = "DIR")]
    out: PathBuf,
    #[command(flatten)]
    task: Task,
}

#[derive(Clone)]
struct Choice {
    name: Name,
    model: Option<PathBuf>,
}

impl FromStr for Choice {
    type Err = anyhow::Error;

    fn from_str(text: &str) -> Result<Self> {
        let (name, model) =
            text.split_once('=').map_or((text, None), |(name, path)| (name, Some(path.into())));
        let names = || Name::value_variants().iter().map(|name| name.text()).collect::<Vec<_>>();
        let name = Name::from_str(name, false)
            .map_err(|_| anyhow!("the methods are {}", names().join(", ")))?;
        Ok(Self { name, model })
    }
}

#[derive(Serialize)]
struct Entry {
    label: String,
    seconds: f64,
    #[serde(flatten)]
    scores: Scores,
    #[serde(flatten)]
    portrait: Portrait,
}

/// The first columns of the table.
#[derive(Serialize)]
struct Lead<'a> {
    method: &'a str,
    seconds: f64,
}

impl Arguments {
    /// The method's name, and its model's too if the name alone is not unique.
    fn label(&self, Choice { name, model }: &Choice) -> String {
        let twins = self.methods.iter().filter(|other| other.name == *name).count() > 1;
        match model.as_ref().filter(|_| twins) {
            Some(model) => format!("{} {}", name.text(), model.with_extension("").display()),
            None => name.text(),
        }
    }
}

pub fn run(arguments: &Arguments) -> Result<()> {
    let Arguments { methods, out, task } = arguments;
    let choices: Vec<_> =
        methods.iter().map(|choice| (choice.name, choice.model.as_deref())).collect();
    task.check(&choices)?;
    let data = task.read()?;
    let mask = data.gap_with_truth().with_context(|| {
        format!(
            "{} does not hold the truth in the gap, so nothing can be scored",
            task.data.display()
        )
    })?;
    let fillers = choices.iter().map(|&(name, model)| task.method(name, model, &data));
    let fillers = fillers.collect::<Result<Vec<_>>>()?;
    let (table, details) = (out.join("scores.csv"), out.join("scores.json"));
    check_output(&table, task.inputs())?;

    let truth = Truth::new(data.planes.view(), mask, data.domain);
    say!("{} planes, domain {}, mask {}", data.times.len(), data.domain, task.mask);
    let labels: Vec<String> = methods.iter().map(|choice| arguments.label(choice)).collect();
    let widest = labels.iter().map(|label| label.chars().count()).fold(6, usize::max);
    let row = |label: &str, cells: [String; 8]| {
        say!("{label:<widest$}{}", cells.map(|cell| format!("{cell:>11}")).concat());
    };
    let titles =
        ["gap error", "peak", "/variance", "vorticity", "u′", "microscale", "spectrum", "seconds"];
    row("method", titles.map(String::from));
    let mut entries = Vec::new();
    for (label, method) in labels.into_iter().zip(fillers) {
        let (filled, seconds) =
            task.fill(&*method, &data).with_context(|| format!("{label} failed"))?;
        let scores = truth.score(filled.view());
        let s = &scores.summary;
        let vorticity = s.vorticity_gap_error.unwrap_or(f64::NAN);
        let errors = [
            s.gap_error,
            s.profile_peak,
            s.error_over_variance,
            vorticity,
            s.u_prime_error,
            s.microscale_error,
            s.spectrum_error,
            seconds,
        ];
        row(&label, errors.map(figure));
        entries.push(Entry { label, seconds, scores, portrait: truth.portray(filled.view()) });
    }

    let rows = entries.iter().map(|Entry { label, seconds, scores, .. }| {
        (Lead { method: label, seconds: *seconds }, &scores.summary)
    });
    atomic::write(&table, csv_of(rows)?)?;
    let stride = truth.stride();
    let gap = mask.view().slice_move(s![..;stride, ..;stride]);
    let report = serde_json::json!({
        "format_version": FORMAT_VERSION,
        "mask": task.mask.to_string(),
        "shape": data.planes.shape(),
        "stride": stride,
        "gap": gap.outer_iter().map(|row| row.mapv(u8::from).to_vec()).collect::<Vec<_>>(),
        "spectrum": truth.spectrum(),
        "damaged_spectrum": truth.score(mask.blank(data.planes.view()).view()).spectrum,
        "truth": truth.portray(data.planes.view()),
        "methods": entries,
    });
    atomic::write(&details, report.to_string())?;
    say!("wrote {} and {}", table.display(), details.display());
    Ok(())
}
