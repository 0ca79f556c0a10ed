//! How much memory a run needs, and whether the nodes have it.

use std::fs;

use anyhow::{Result, ensure};
use indicatif::HumanBytes;

use super::Case;
use crate::backend::{Device, cpu};
use crate::comm::Comm;
use crate::grid::{Layout, Mode};

/// The bytes of one component on a rank's pencil.
fn pencil(layout: &Layout) -> usize {
    layout.pencil().iter().map(|range| range.len()).product::<usize>() * layout.n * 8
}

/// The peak of reading or writing a field in `layout`: its modes, a transform, and a pencil.
pub fn for_field(layout: &Layout) -> usize {
    layout.mode_count() * size_of::<Mode>() + 2 * pencil(layout)
}

/// The peak of one rank's host memory. A `guarded` run stores generations.
pub fn for_run(case: &Case, layout: &Layout, guarded: bool) -> usize {
    let on_host = case.compute.device != Device::Cuda;
    let solver = if on_host { cpu::memory(layout, case.compute.precision) } else { 0 };
    let generations = match guarded {
        false => 0,
        true if case.recovery.method.is_exact() => 4 * layout.mode_count() * size_of::<Mode>(),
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

/// The value of `key` in a file of /proc, in bytes.
fn kilobytes(file: &str, key: &str) -> Option<u64> {
    let text = fs::read_to_string(file).ok()?;
    let value = text.lines().find_map(|line| line.strip_prefix(key))?.split_whitespace().next()?;
    Some(value.parse::<u64>().ok()? << 10)
}

/// The most that this process has held at once.
pub fn peak() -> u64 {
    kilobytes("/proc/self/status", "VmHWM:").unwrap_or(0)
}

/// The memory of this node, or of the job's control group if that is less.
fn of_node() -> u64 {
    let group = fs::read_to_string("/proc/self/cgroup").unwrap_or_default();
    let group = group.lines().find_map(|line| line.strip_prefix("0::/")).unwrap_or_default();
    let group = std::path::Path::new("/sys/fs/cgroup").join(group);
    let limit = |folder: &std::path::Path| {
        fs::read_to_string(folder.join("memory.max")).ok()?.trim().parse().ok()
    };
    group
        .ancestors()
        .filter_map(limit)
        .chain(kilobytes("/proc/meminfo", "MemTotal:"))
        .min()
        .unwrap_or(u64::MAX)
}

/// What `ulimit -v` leaves to this process.
fn address_space() -> u64 {
    let mut limit = libc::rlimit { rlim_cur: u64::MAX, rlim_max: u64::MAX };
    // SAFETY: the call only fills `limit`.
    unsafe { libc::getrlimit(libc::RLIMIT_AS, &mut limit) };
    limit.rlim_cur.saturating_sub(kilobytes("/proc/self/status", "VmSize:").unwrap_or(0))
}

/// Refuses `purpose`, which needs `bytes` on this rank, if any node is too small for it.
pub fn require(comm: &Comm, bytes: usize, purpose: &str) -> Result<()> {
    let (_, ranks) = comm.place_on_node()?;
    let each = (of_node() / ranks as u64).min(address_space());
    comm.agree((|| {
        ensure!(
            bytes as u64 <= each,
            "{purpose} needs {} of memory on each of {} ranks, which have {} each; use more nodes",
            HumanBytes(bytes as u64),
            comm.size(),
            HumanBytes(each)
        );
        Ok(())
    })())
}
