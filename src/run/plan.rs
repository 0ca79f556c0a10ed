//! What a run will need, worked out without running it.

use std::fmt;

use indicatif::HumanBytes;

use super::nudging::Reference;
use super::outputs::Series;
use super::{Case, needs, start};
use crate::backend::{Device, cpu, cuda};
use crate::comm::Traffic;
use crate::grid::{Layout, Mode};
use crate::invalid::Invalid;
use crate::resilience::Mender;

pub struct Plan<'a> {
    case: &'a Case,
    /// Rank 0's, which has the largest pencil.
    layout: Layout,
}

impl<'a> Plan<'a> {
    /// Also checks the files that the settled `case` names.
    pub fn new(case: &'a Case) -> Result<Self, Invalid> {
        start::inspect(&case.initial, "initial")?;
        Reference::open(case)?;
        Mender::new(&case.recovery)?;
        Ok(Self { case, layout: case.grid.layout(case.compute.ranks.expect("settled"), 0) })
    }
}

impl fmt::Display for Plan<'_> {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        let (case, layout) = (self.case, &self.layout);
        let (n, ranks, [x1, x2]) = (layout.n, layout.ranks, layout.pencil());
        let (precision, modes) = (case.compute.precision, layout.kept.mode_count());
        let bytes = |count: usize| HumanBytes(count as u64);
        writeln!(
            out,
            "grid         {n}³ points, {modes} stored modes, wavenumbers up to {}",
            layout.kept.reach[0]
        )?;
        writeln!(out, "ranks        {ranks} working and {} spare", case.compute.spares)?;
        writeln!(
            out,
            "each rank    a pencil of up to {}×{}×{n} points, and about {} modes",
            x1.len(),
            x2.len(),
            modes / ranks.count()
        )?;
        let [plain, guarded] =
            [false, ranks.count() > 1].map(|guarded| needs::for_run(case, layout, guarded));
        writeln!(
            out,
            "memory       {} a rank, {} in all",
            bytes(plain),
            bytes(plain * ranks.count())
        )?;
        if guarded > plain {
            writeln!(out, "             {} a rank with faults or under ULFM", bytes(guarded))?;
        }
        if case.compute.device != Device::Cpu {
            let (_, nudging) = needs::for_nudging(case, layout);
            let need = case.flows() * cuda::memory(layout, precision) + nudging;
            writeln!(out, "GPU memory   {} a rank", bytes(need))?;
        }
        let masked = case.nudging.as_ref().is_some_and(|nudging| nudging.kmax.is_none());
        let Traffic { messages, bytes: sent } = cpu::traffic(layout, precision);
        let (messages, sent) = (case.flows() * messages, case.flows() * sent);
        writeln!(
            out,
            "traffic      {messages} messages and {} from each rank in a step, if no two share a node{}{}",
            bytes(sent),
            if case.compute.device == Device::Cpu { "" } else { " and all use the CPU" },
            if masked { "; nudging adds to that" } else { "" }
        )?;

        let field = |n: usize, real: usize| 3.0 * (n as f64).powi(3) * real as f64;
        let mut files = vec![("final.h5", 1, field(n, precision.bytes()))];
        files.extend((case.flows() > 1).then_some(("twin.h5", 1, files[0].2)));
        files.push(("checkpoints", 3, (case.flows() * modes * size_of::<Mode>()) as f64));
        for series in Series::all(case) {
            let count = series.schedule.count_until(case.time.end);
            files.push((series.name, count, field(series.n, series.precision.bytes())));
        }
        let rows = case
            .output
            .table_schedules()
            .map(|schedule| schedule.count_until(case.time.end) as f64);
        let shells = layout.kept.shells() as f64;
        files.push((
            "tables",
            1,
            300.0 * rows[0] + (14e3 + 80.0 * shells + 22.0 * shells * shells) * rows[1],
        ));
        let total: f64 = files.iter().map(|&(_, count, each)| count as f64 * each).sum();
        write!(out, "disk         {}", HumanBytes(total as u64))?;
        for (name, count, each) in files {
            write!(out, "\n             {name}: {count} × {}", HumanBytes(each as u64))?;
        }
        Ok(())
    }
}
