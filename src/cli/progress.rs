//! Progress: a bar on a terminal and, for a run, plain lines in a log.

use std::fs;
use std::io::{IsTerminal, Write};
use std::iter::successors;
use std::time::{Duration, Instant};

use indicatif::{HumanDuration, ProgressBar, ProgressDrawTarget, ProgressStyle};

use crate::run::Watcher;
use crate::solver::Clock;

const TICKS: f64 = 1e6;

/// The bar of a command on one process. It shows only on a terminal.
pub fn bar(length: u64) -> ProgressBar {
    let style = ProgressStyle::with_template("{wide_bar} {percent}% {eta} left {msg}");
    let bar = ProgressBar::new(length).with_style(style.expect("a valid template"));
    bar.enable_steady_tick(Duration::from_secs(1));
    bar
}

#[derive(Default)]
pub struct Display {
    /// From the first step on.
    running: Option<Running>,
}

struct Running {
    bar: ProgressBar,
    began: Instant,
    first: Clock,
    next_line: Duration,
}

/// Open MPI gives every rank a terminal, even in a batch job. So ask where the launcher writes: it
/// is the first ancestor, past any wrapper, that does not share our output.
fn is_watched() -> bool {
    let output_of = |process: &str| fs::read_link(format!("/proc/{process}/fd/1")).ok();
    let parent_of = |process: &String| {
        let status = fs::read_to_string(format!("/proc/{process}/status")).ok()?;
        Some(status.lines().find_map(|line| line.strip_prefix("PPid:"))?.trim().to_owned())
    };
    let mut outputs = successors(Some("self".into()), parent_of).map_while(|id| output_of(&id));
    let ours = outputs.next();
    let launcher = outputs.find(|output| Some(output) != ours.as_ref()).unwrap_or_default();
    let is_terminal =
        ["/dev/pts/", "/dev/tty"].map(|start| launcher.to_string_lossy().starts_with(start));
    std::io::stdout().is_terminal()
        && (!super::parallel::is_launched() || is_terminal.contains(&true))
}

impl Watcher for Display {
    fn note(&mut self, text: &str) {
        // A closed pipe is no reason to end a run.
        let print = || match text.starts_with("warning") {
            true => drop(writeln!(std::io::stderr(), "{text}")),
            false => drop(writeln!(std::io::stdout(), "{text}")),
        };
        match &self.running {
            Some(running) => running.bar.suspend(print),
            None => print(),
        }
    }

    fn progress(&mut self, clock: &Clock, end: f64, energy: f64) {
        let running = self.running.get_or_insert_with(|| {
            let target = if is_watched() {
                ProgressDrawTarget::stdout()
            } else {
                ProgressDrawTarget::hidden()
            };
            let style = ProgressStyle::with_template("{bar:20} {percent:>3}% {msg}")
                .expect("a valid template");
            let bar = ProgressBar::with_draw_target(Some(TICKS as u64), target).with_style(style);
            Running { bar, began: Instant::now(), first: *clock, next_line: Duration::ZERO }
        });
        let (elapsed, last) = (running.began.elapsed(), clock.has_reached(end));
        if elapsed < running.next_line && !last {
            return;
        }
        let mut line =
            format!("step {}  time {:.3} of {end}  energy {energy:.5}", clock.step, clock.time);
        let left = elapsed.as_secs_f64() * (end - clock.time) / (clock.time - running.first.time);
        if let (Ok(left), false) = (Duration::try_from_secs_f64(left), last) {
            line += &format!("  {} left", HumanDuration(left));
        }
        if running.bar.is_hidden() {
            // Often at first, and once a minute in a long run.
            running.next_line =
                elapsed + elapsed.clamp(Duration::from_secs(5), Duration::from_secs(60));
            self.note(&line);
        } else {
            running.next_line = elapsed + Duration::from_millis(200);
            running.bar.set_position((TICKS * clock.time / end) as u64);
            running.bar.set_message(line);
        }
    }
}
