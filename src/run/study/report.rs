//! The report: the estimates as Markdown tables, one set for each process grid.

use std::fmt::Write;

use super::settings::Group;
use super::summary::Estimate;

/// A heading, a quantity, and the factor to its unit.
type Column = (&'static str, &'static str, f64);

const TABLES: [(&str, &[Column]); 4] = [
    (
        "Error at a recovery, and its growth",
        &[
            ("failures", "failures", 1.0),
            ("survived, %", "survived", 100.0),
            ("gap error", "gap_error", 1.0),
            ("box error", "error", 1.0),
            ("growth rate", "growth_rate", 1.0),
        ],
    ),
    (
        "Errors at the end",
        &[
            ("field", "field_error", 1.0),
            ("energy, %", "energy_error", 100.0),
            ("enstrophy, %", "enstrophy_error", 100.0),
            ("spectrum", "spectrum_error", 1.0),
        ],
    ),
    (
        "Cost of a failure",
        &[
            ("detect, ms", "detect_seconds", 1e3),
            ("repair, ms", "repair_seconds", 1e3),
            ("recover, s", "recover_seconds", 1.0),
            ("steps lost", "steps_lost", 1.0),
            ("work lost, s", "lost_seconds", 1.0),
            ("fell back, %", "fell_back", 100.0),
        ],
    ),
    (
        "Cost when nothing fails",
        &[
            ("overhead, %", "overhead", 100.0),
            ("MB a rank", "peak_bytes", 1e-6),
            ("checkpoint, ms", "checkpoint_seconds", 1e3),
            ("generation, ms", "generation_seconds", 1e3),
            ("Young, s", "young_seconds", 1.0),
            ("Daly, s", "daly_seconds", 1.0),
        ],
    ),
];

fn rounded(value: f64, digits: usize) -> String {
    let short = format!("{value:.*e}", digits - 1);
    let plain = value == 0.0 || (1e-4..1e6).contains(&value.abs());
    short.parse::<f64>().ok().filter(|_| plain).map_or(short, |value| value.to_string())
}

fn cell(estimate: &Estimate, factor: f64) -> String {
    let half = estimate.high.map(|high| high - estimate.mean).filter(|&half| half > 0.0);
    let half = half.map(|half| format!(" ± {}", rounded(half * factor, 2)));
    rounded(estimate.mean * factor, 3) + &half.unwrap_or_default()
}

/// `done` counts the trials that have a result.
pub fn text(groups: &[Group], estimates: &[Estimate], done: usize, mtbf_hours: f64) -> String {
    let (first, all) = (&groups[0], groups.iter().map(|group| group.trials.len()).sum::<usize>());
    let (n, end) = (first.twin.case.grid.n, first.twin.case.time.end);
    let mut text = format!(
        "# Resilience study\n\n{done} of {all} trials, at {n}³ up to time {end}. Each cell is a \
         mean over the seeds, with its 95% confidence interval.\nYoung's and Daly's intervals are \
         for a failure every {mtbf_hours} hours: between disk checkpoints in the twin's row, and \
         between generations in a method's.\n"
    );
    let at_end = |time: Option<f64>| time.is_none_or(|time| time >= end * (1.0 - 1e-11));
    for group in groups.iter().filter(|group| group.seed == first.seed) {
        let ours = estimates.iter().filter(|e| e.grid == group.grid && at_end(e.time));
        let ours: Vec<&Estimate> = ours.collect();
        for (title, columns) in TABLES {
            let mut rows = String::new();
            for trial in [&group.twin].into_iter().chain(&group.trials) {
                let found = columns.iter().map(|&(_, quantity, factor)| {
                    let is_it = |e: &&&Estimate| e.method == trial.name && e.quantity == quantity;
                    ours.iter().find(is_it).map_or(String::new(), |e| cell(e, factor))
                });
                let cells: Vec<String> = found.collect();
                if cells.iter().any(|cell| !cell.is_empty()) {
                    writeln!(rows, "| {} | {} |", trial.name, cells.join(" | ")).ok();
                }
            }
            let headings: Vec<&str> = columns.iter().map(|column| column.0).collect();
            let (headings, rule) = (headings.join(" | "), " --- |".repeat(columns.len() + 1));
            write!(text, "\n## {title}: {} ranks\n\n", group.grid).ok();
            write!(text, "| method | {headings} |\n|{rule}\n{rows}").ok();
        }
    }
    text
}
