//! How much memory this process has, and refusing work that needs more.

use std::fs;

use anyhow::{Result, ensure};
use indicatif::HumanBytes;

use crate::comm::Comm;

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

/// What each of `processes` on this node may hold.
fn share(processes: usize) -> u64 {
    (of_node() / processes as u64).min(address_space())
}

/// Refuses `purpose`, which needs `bytes` on this rank, if any node is too small for it.
pub fn require(comm: &Comm, bytes: usize, purpose: &str) -> Result<()> {
    let each = share(comm.place_on_node()?.1);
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

/// The same for a command on one process. `mend` says how to need less.
pub fn require_alone(bytes: usize, purpose: &str, mend: &str) -> Result<()> {
    let [need, have] = [bytes as u64, share(1)].map(HumanBytes);
    ensure!(need.0 <= have.0, "{purpose} needs {need} of memory, and there are {have}; {mend}");
    Ok(())
}
