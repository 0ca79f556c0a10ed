//! The order of sweeps in a time step.

use anyhow::Result;
use num_traits::{AsPrimitive, Zero};

use super::buffer::Buffer;
use super::cell::Cell;
use super::columns::{Column, MAX_FIELDS};
use super::fft::{Cells, Engine, Product, Table};
use super::points::Block;
use super::simd::{Real, Vector};
use super::stage::{Fields, Stored, Triple, Waves};
use super::transform::{Passes, read_block};
use crate::backend::{Backend, Bins, Budget, Nudge, Observed, Step};
use crate::comm::{Comm, MpiResult};
use crate::grid::{Layout, Mode, Modes, Pencil, Wavevector, energy_of};

pub struct Stepper<V: Vector> {
    passes: Passes<V>,
    stored: Buffer<Stored<V>>,
    /// The first n cells of `stored`, through which any stretch of it is prefetched.
    ramp: Table<V>,
    speed: f64,
    references: [Option<Buffer<Triple<V>>>; 2],
    /// 1 at observed points, stored `[x₁][block]` and then in the transform's order of x₃.
    observed: Option<Buffer<Cell<V>>>,
}

impl<V: Vector> Stepper<V> {
    pub fn new(layout: &Layout, engine: Engine) -> Result<Self> {
        let refused = std::env::var_os("PROUDMAN_SHARED_MEMORY").is_some_and(|value| value == "0");
        let passes = Passes::new(layout, MAX_FIELDS, engine, layout.ranks.0 > 1 && !refused)?;
        let cells = passes.columns.list.last().map_or(0, |column| column.cells().end);
        let stored = Buffer::<Stored<V>>::zeros(cells)?;
        let ramp = (0..layout.n).map(|j| stored.at(0).cast::<Cell<V>>().wrapping_add(j)).collect();
        Ok(Self { passes, stored, ramp, speed: 0.0, references: [None, None], observed: None })
    }

    /// Replaces the velocity in the columns by its five products, and notes the largest speed.
    fn form_products(&mut self, comm: &Comm) -> MpiResult<()> {
        let Passes { fft, columns, planes, .. } = &mut self.passes;
        let mut fastest = V::zeroed();
        planes.sweep(comm, fft, columns, (3, 5), |points, block| {
            (0..3).for_each(|field| points.inverse(fft, block, field));
            let [v1, v2, v3] = points.values();
            for (field, (a, b)) in
                [(v1, v3), (v2, v3), (v1, v2), (v1, v3), (v2, v3)].into_iter().enumerate()
            {
                points.forward(fft, block, field, Product { a, b, squares: field < 2 });
            }
            if self.speed.is_nan() {
                fastest = largest_speed(fastest, [v1, v2, v3]);
            }
        })?;
        if self.speed.is_nan() {
            self.speed = fastest.lanes().iter().map(|lane| lane.as_()).fold(0.0, f64::max);
        }
        Ok(())
    }

    /// The products of a new state. The stages in between need no speed.
    fn finish(&mut self, comm: &Comm) -> MpiResult<()> {
        self.speed = f64::NAN;
        self.form_products(comm)
    }

    /// Zeroes the three fields in the columns wherever nothing is observed.
    fn mask(&mut self, comm: &Comm) -> MpiResult<()> {
        let Passes { layout, fft, columns, planes } = &mut self.passes;
        let observed = self.observed.as_ref().expect("observed points are set before nudging");
        planes.sweep(comm, fft, columns, (3, 3), |points, block| {
            let seen = &observed[(block.x1 * points.blocks_per_plane() + block.index) * layout.n..];
            for field in 0..3 {
                points.inverse(fft, block, field);
                let product =
                    Product { a: points.values()[field], b: &seen[..layout.n], squares: false };
                points.forward(fft, block, field, product);
            }
        })
    }

    fn stage(&mut self, stage: usize, step: &Step, decay: &[V::Real], budget: &mut Budget) {
        let factors = (self.passes.scale() * step.dt, 2.0 * step.omega * step.dt);
        let mut decays = vec![V::zeroed(); self.passes.layout.kept.reach[0] as usize + 1];
        let mut kicks = self.by_column(if stage == 3 { step.kicks } else { &[] });
        let Self { passes, stored, ramp, references, .. } = self;
        let all_kept = passes.layout.kept.max_squared;
        sweep(passes, stored, ramp, (5, 3), |column, waves, spectrum, stored| {
            waves.gather_decay(decay, &mut decays);
            match stage {
                0 => waves.advance::<0>(spectrum, stored, &decays, factors, budget),
                1 => waves.advance::<1>(spectrum, stored, &decays, factors, budget),
                2 => waves.advance::<2>(spectrum, stored, &decays, factors, budget),
                _ => waves.advance::<3>(spectrum, stored, &decays, factors, budget),
            }
            while let Some(kick) = kicks.pop_if(|kick| column.cells().contains(&kick.cell)) {
                let row = kick.cell - column.start;
                budget.injected += kick.apply(&mut stored[row].velocity);
                spectrum[row][..3].copy_from_slice(&stored[row].velocity);
            }
            let Some(nudge) = step.nudge.filter(|_| stage == 3) else { return };
            let references = blended(references, &nudge, column);
            match nudge.observed {
                Observed::Points => waves.misfit(spectrum, stored, &references, &nudge, all_kept),
                Observed::Modes(limit) if column.k2.pow(2) + column.k3.pow(2) <= limit => {
                    waves.misfit(spectrum, stored, &references, &nudge, limit);
                    budget.nudged += waves.pull(spectrum, stored, 1.0);
                }
                Observed::Modes(_) => {}
            }
        });
    }

    /// The kicks in the reverse of the order in which a sweep meets them.
    fn by_column(&self, kicks: &[(Wavevector, Mode)]) -> Vec<Kick> {
        let (columns, p2) = (&self.passes.columns.list, self.passes.layout.ranks.1);
        let locate = |&(k, change): &(Wavevector, Mode)| {
            let (tile, lane) = (k[2] as usize / p2 / V::LANES, k[2] as usize / p2 % V::LANES);
            let found = columns.binary_search_by_key(&(tile, k[1]), |c| (c.tile, c.k2));
            let cell = columns[found.expect("a kick is on a mode of this rank")].cell_of(k[0]);
            Kick { cell, lane, change, k }
        };
        let mut kicks: Vec<Kick> = kicks.iter().map(locate).collect();
        kicks.sort_by_key(|kick| std::cmp::Reverse(kick.cell));
        kicks
    }
}

struct Kick {
    cell: usize,
    lane: usize,
    change: Mode,
    k: Wavevector,
}

impl Kick {
    /// Returns the energy that it added.
    fn apply<V: Vector>(&self, velocity: &mut Triple<V>) -> f64 {
        let before = velocity.map(|cell| cell.lane(self.lane));
        (0..3).for_each(|c| velocity[c].set_lane(self.lane, before[c] + self.change[c]));
        energy_of(self.k, &velocity.map(|cell| cell.lane(self.lane))) - energy_of(self.k, &before)
    }
}

fn largest_speed<V: Vector>(mut fastest: V, [v1, v2, v3]: [&[Cell<V>]; 3]) -> V {
    V::vectorized(
        #[inline(always)]
        move || {
            for ((a, b), c) in v1.iter().zip(v2).zip(v3) {
                let re = a.re.abs() + b.re.abs() + c.re.abs();
                fastest = fastest.max(re.max(a.im.abs() + b.im.abs() + c.im.abs()));
            }
            fastest
        },
    )
}

/// One column of each reference that has a share in the nudge.
fn blended<'a, V: Vector>(
    references: &'a [Option<Buffer<Triple<V>>>; 2],
    nudge: &Nudge,
    column: Column,
) -> Vec<(f64, &'a [Triple<V>])> {
    let used = nudge.blend.iter().zip(references).filter(|(share, _)| **share != 0.0);
    used.filter_map(|(&share, cells)| Some((share, &cells.as_ref()?[column.cells()]))).collect()
}

/// For every column: transforms `inputs` fields forward, calls `work`, and transforms `outputs`
/// fields back. Meanwhile it prefetches this column's stored modes and the next column's fields.
fn sweep<V: Vector>(
    passes: &mut Passes<V>,
    stored: &mut Buffer<Stored<V>>,
    ramp: &Table<V>,
    (inputs, outputs): (usize, usize),
    mut work: impl FnMut(Column, &Waves<V>, &mut [Fields<V>], &mut [Stored<V>]),
) {
    let Passes { layout, fft, columns, .. } = passes;
    let per_mode = size_of::<Stored<V>>() / size_of::<Cell<V>>();
    for index in 0..columns.list.len() {
        let column = columns.list[index];
        let stretch = column.start * per_mode..column.cells().end * per_mode;
        let mut modes = stretch.step_by(layout.n).map(|first| Cells::new(ramp, first));
        for field in 0..inputs {
            let next = (field < 2).then(|| columns.cells(index + 1, field, true));
            let next = next.or_else(|| modes.next());
            columns.forward(fft, index, field, [modes.next(), next]);
        }
        let waves = Waves::new(layout, column);
        work(column, &waves, columns.spectrum(index), &mut stored[column.cells()]);
        for field in 0..outputs {
            columns.inverse(
                fft,
                index,
                field,
                [Some(columns.cells(index + 1, field + 2, true)), None],
            );
        }
    }
}

/// Calls `visit` with the cell and lane of each mode of `layout`, and its index there.
fn for_each_mode(
    columns: &[Column],
    layout: &Layout,
    lanes: usize,
    mut visit: impl FnMut(usize, usize, usize),
) {
    for column in columns {
        for (lane, line) in column.lines(layout, lanes).iter().enumerate() {
            for (cell, index) in (column.cell_of(-line.reach)..).zip(line.indices()) {
                visit(cell, lane, index);
            }
        }
    }
}

fn set_lane<V: Vector>(cells: &mut Triple<V>, lane: usize, mode: &Mode) {
    cells.iter_mut().zip(mode).for_each(|(cell, &value)| cell.set_lane(lane, value));
}

impl<V: Vector> Backend for Stepper<V> {
    fn load(&mut self, comm: &Comm, state: &Modes) -> Result<()> {
        assert_eq!(state.layout, self.passes.layout);
        let Self { passes, stored, ramp, .. } = self;
        sweep(passes, stored, ramp, (0, 3), |column, _, spectrum, stored| {
            stored.iter_mut().for_each(|mode| mode.velocity = bytemuck::Zeroable::zeroed());
            for_each_mode(&[column], &state.layout, V::LANES, |cell, lane, index| {
                set_lane(&mut stored[cell - column.start].velocity, lane, &state.values[index]);
            });
            for (fields, mode) in spectrum.iter_mut().zip(stored) {
                fields[..3].copy_from_slice(&mode.velocity);
            }
        });
        Ok(self.finish(comm)?)
    }

    fn step(&mut self, comm: &Comm, step: &Step) -> Result<Budget> {
        let decay: Vec<_> =
            step.decay.iter().map(|&e| Real::of(e)).chain([V::Real::zero()]).collect();
        let mut budget = Budget::default();
        for stage in 0..3 {
            self.stage(stage, step, &decay, &mut budget);
            self.form_products(comm)?;
        }
        self.stage(3, step, &decay, &mut budget);
        if step.nudge.is_some_and(|nudge| nudge.observed == Observed::Points) {
            self.mask(comm)?;
            let scale = self.passes.scale();
            let Self { passes, stored, ramp, .. } = self;
            sweep(passes, stored, ramp, (3, 3), |_, waves, spectrum, stored| {
                budget.nudged += waves.pull(spectrum, stored, scale);
            });
        }
        self.finish(comm)?;
        Ok(budget)
    }

    fn speed(&self) -> f64 {
        self.speed
    }

    fn modes(&mut self, layout: &Layout) -> Result<Modes> {
        let mut modes = Modes::zeros(layout);
        for_each_mode(&self.passes.columns.list, layout, V::LANES, |cell, lane, index| {
            let [a, b, c] = &self.stored[cell].velocity;
            modes.values[index] = [a.lane(lane), b.lane(lane), c.lane(lane)];
        });
        Ok(modes)
    }

    fn measure(&mut self) -> Result<Bins> {
        let (mut bins, scale) = (Bins::zeros(&self.passes.layout.kept), self.passes.scale());
        let Self { passes, stored, ramp, .. } = self;
        sweep(passes, stored, ramp, (5, 0), |_, waves, spectrum, stored| {
            waves.measure(spectrum, stored, scale, &mut bins);
        });
        Ok(bins)
    }

    fn set_reference(&mut self, slot: usize, modes: &Modes) -> Result<()> {
        let cells = match &mut self.references[slot] {
            Some(cells) => cells,
            empty => empty.insert(Buffer::zeros(self.stored.len())?),
        };
        for_each_mode(&self.passes.columns.list, &modes.layout, V::LANES, |cell, lane, index| {
            set_lane(&mut cells[cell], lane, &modes.values[index]);
        });
        Ok(())
    }

    fn set_observed_points(&mut self, observed: &Pencil) -> Result<()> {
        let (n, blocks) = (observed.n, observed.x2.len().div_ceil(2 * V::LANES));
        let mut cells = Buffer::zeros(observed.x1.len() * blocks * n)?;
        for (at, line) in cells.chunks_mut(n).enumerate() {
            let block = Block { plane: 0, x1: at / blocks, index: at % blocks };
            read_block(observed, block, &self.passes.fft.order, line);
        }
        self.observed = Some(cells);
        Ok(())
    }
}
