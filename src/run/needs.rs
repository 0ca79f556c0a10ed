//! How much memory a run needs.

use super::Case;
use crate::backend::{Device, cpu};
use crate::grid::{Layout, Mode};
use crate::resilience::Method;

/// The bytes of one component on a rank's pencil.
fn pencil(layout: &Layout) -> usize {
    layout.pencil().iter().map(|range| range.len()).product::<usize>() * layout.n * 8
}

/// The peak of reading or writing a field in `layout`: its modes, a transform, and a pencil.
pub fn for_field(layout: &Layout) -> usize {
    layout.mode_count() * size_of::<Mode>() + 2 * pencil(layout)
}

/// The peak of one rank's host memory. A `guarded` run stores generations, and recovers from them.
pub fn for_run(case: &Case, layout: &Layout, guarded: bool) -> usize {
    let on_host = case.compute.device != Device::Cuda;
    let solver = if on_host { cpu::memory(layout, case.compute.precision) } else { 0 };
    let generations = match guarded {
        false => 0,
        true if case.recovery.method.is_exact() => 4 * layout.mode_count() * size_of::<Mode>(),
        // Other methods do their work while the solver's own arrays are still untouched.
        true if case.recovery.method == Method::Nudging => 7 * pencil(layout) + solver,
        true => 6 * pencil(layout),
    };
    let (truths, references) = for_nudging(case, layout);
    let nudging = truths + if on_host { references } else { 0 };
    case.flows() * (solver + generations) + nudging + for_field(layout)
}

/// The truth and its snapshots on the host; and the references and observed points in the back end.
pub fn for_nudging(case: &Case, layout: &Layout) -> (usize, usize) {
    let Some(nudging) = &case.nudging else { return (0, 0) };
    let (modes, streamed) = (layout.mode_count() * size_of::<Mode>(), nudging.snapshots.is_some());
    let copies = if streamed { 3 } else { usize::from(nudging.twin.is_some()) };
    let points = if nudging.kmax.is_none() { pencil(layout) } else { 0 };
    let in_f64 = (1 + usize::from(streamed)) * modes + points;
    (copies * modes, in_f64 * case.compute.precision.bytes() / 8)
}
