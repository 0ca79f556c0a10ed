//! Kriging of lost pencils, at the run's own resolution.
//!
//! The gap does not depend on x₃, so each k₃ is a problem of its own: a *layer*. The solver's
//! transforms bring the survivors' points to modes, the layers are dealt out whole over the ranks,
//! and each is solved without any message.

use anyhow::Result;
use rayon::ThreadPoolBuilder;
use rayon::prelude::*;

use super::remains::Damaged;
use crate::backend::Transform;
use crate::comm::Comm;
use crate::grid::{Layout, Mode, Modes, Ranks};
use crate::inpaint::kriging::{Wave, krige_band};
use crate::store::redistribute::{lines_of, redistribute};

/// Even the weakest layer gets this many iterations, which close its seam.
const FEWEST: usize = 8;

/// The iterations of the strongest layer. Coarse grids gain most from many, and afford them.
fn default_iterations(n: usize) -> usize {
    (1000.0 * (64.0 / n as f64).powf(1.5)).clamp(100.0, 1000.0) as usize
}

/// `trend`, plus the mean of the flow's departure from it, given the survivors' points.
pub fn around(
    comm: &Comm,
    damaged: &Damaged,
    mut trend: Modes,
    iterations: Option<usize>,
) -> Result<Modes> {
    let Damaged { layout, summary, .. } = damaged;
    // Kriging cannot take away what its spectrum says is not there.
    summary.spectrum.limit(comm, &mut trend)?;
    if let Some(line) = layout.line(0, 0) {
        trend.values[line.index_of(0)] = summary.spectrum.mean();
    }
    damaged.sketch().inspect(|sketch| trend.overwrite_with(sketch));

    let dealt = Layout::new(layout.n, layout.kept, Ranks(1, comm.size()), comm.rank());
    let mut layers = redistribute(comm, lines_of(&departure(comm, damaged, &trend)?), &dealt)?;
    solve(comm, damaged, &mut layers, iterations.unwrap_or(default_iterations(layout.n)))?;
    trend.add_scaled(1.0, &redistribute(comm, lines_of(&layers), layout)?);
    Ok(trend)
}

/// The modes of what `trend` leaves at the known points, with zeros in the gap.
fn departure(comm: &Comm, damaged: &Damaged, trend: &Modes) -> Result<Modes> {
    let mut transform = Transform::new(comm, &damaged.layout)?;
    let mut modes = Modes::zeros(&damaged.layout);
    for (component, known) in damaged.pencils.iter().enumerate() {
        let mut pencil = transform.to_points(comm, trend, component)?;
        for (value, known) in pencil.values.iter_mut().zip(&known.values) {
            *value = if known.is_nan() { 0.0 } else { known - *value };
        }
        transform.to_modes(comm, &pencil, &mut modes, component)?;
    }
    Ok(modes)
}

/// Replaces each layer's modes by those of the kriged field.
fn solve(comm: &Comm, damaged: &Damaged, layers: &mut Modes, iterations: usize) -> Result<()> {
    let (Modes { layout, values }, summary) = (layers, &damaged.summary);
    let (mut rest, mut work) = (&mut values[..], Vec::<(Vec<Wave>, &mut [Mode])>::new());
    for lines in layout.lines().chunk_by(|a, b| a.k3 == b.k3) {
        let all = lines.iter().flat_map(|l| (-l.reach..=l.reach).map(|k1| [k1, l.k2, l.k3]));
        let wave = |k| match summary.holds(k) {
            true => Wave { k, variances: [0.0; 2] },
            false => summary.spectrum.wave(k),
        };
        let waves: Vec<Wave> = all.map(wave).collect();
        let modes = rest.split_off_mut(..waves.len()).expect("the lines tile the modes");
        work.push((waves, modes));
    }
    let size = |waves: &[Wave]| Wave::total_variance(waves).sqrt();
    let [strongest] = comm.max([work.iter().map(|(waves, _)| size(waves)).fold(0.0, f64::max)])?;

    // A GPU run has few ranks on many cores. No layer's result depends on which thread takes it.
    let cores = std::thread::available_parallelism().map_or(1, usize::from);
    let threads = (cores / comm.place_on_node()?.1).clamp(1, work.len().max(1));
    let (mask, pool) = (damaged.gap.mask(layout.n), ThreadPoolBuilder::new().num_threads(threads));
    comm.agree(pool.build().map_err(Into::into))?.install(|| {
        work.into_iter().par_bridge().for_each(|(waves, modes)| {
            let share = (iterations as f64 * size(&waves) / strongest) as usize;
            krige_band(&mask, &waves, modes, share.max(FEWEST).min(iterations));
        })
    });
    // Rank 0 has k₃ = 0, which takes longest.
    Ok(comm.sleep_until(0)?)
}
