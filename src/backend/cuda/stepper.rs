//! The order of kernels in a time step. On one rank the host queues a whole step and then waits
//! once, for the budget and the speed.

use std::ffi::CStr;
use std::rc::Rc;

use anyhow::{Context, Result};
use bytemuck::Zeroable;

use super::driver::{Buffer, Gpu, Kernel, Module};
use super::ferry::Ferry;
use super::geometry::{Geometry, STATE_ARRAYS};
use super::records::{ColumnArguments, Kick, SumArguments};
use super::shape::{MAX_BINS, PLAIN_THREADS, SUM_SHARED};
use super::sweep::{Pace, Sweep, Task};
use crate::backend::{Backend, Bins, Budget, Histogram, Nudge, Observed, Step, Sums};
use crate::comm::Comm;
use crate::grid::{Layout, Mode, Modes, Pencil, Wavevector, length_squared};

/// The fields of a [`Budget`].
const ENTRIES: usize = 5;

/// Those of stage.cu and results.cu.
struct Kernels {
    begin: Kernel<ColumnArguments>,
    advance: Kernel<ColumnArguments>,
    vorticity: Kernel<ColumnArguments>,
    misfit: Kernel<ColumnArguments>,
    pull_points: Kernel<ColumnArguments>,
    pull_modes: Kernel<ColumnArguments>,
    measure: Kernel<ColumnArguments>,
    total_budget: Kernel<SumArguments>,
    sum_by_squared: Kernel<SumArguments>,
    sum_by_ring: Kernel<SumArguments>,
}

pub struct Stepper {
    gpu: Rc<Gpu>,
    geometry: Rc<Geometry>,
    sweep: Sweep,
    ferry: Ferry,
    kernels: Kernels,
    columns: Buffer,
    twiddles: Buffer,
    state: Buffer,
    decay: Buffer,
    /// What `decay` holds.
    host_decay: Vec<f64>,
    kicks: Buffer,
    /// One for each column.
    budgets: Buffer,
    /// The sum of the budgets, and then the speed.
    totals: Buffer,
    bins: Buffer,
    tallies: Buffer,
    references: [Option<Buffer>; 2],
    observed: Option<Buffer>,
    speed: f64,
    /// Last, so that it outlives the graph that uses its kernels.
    _module: Module,
}

impl Stepper {
    pub fn new(
        gpu: &Rc<Gpu>,
        module: Module,
        geometry: Geometry,
        pace: Option<Pace>,
    ) -> Result<Self> {
        let (shape, geometry) = (geometry.shape, Rc::new(geometry));
        let on_columns =
            |name: &CStr| module.kernel(name, shape.tile_threads(), shape.tile_shared());
        let summing = |name: &CStr| module.kernel(name, PLAIN_THREADS, SUM_SHARED);
        let twiddles = gpu.table(&shape.narrowed(&shape.twiddles()))?;
        let (totals, bins) = (gpu.allocate(8 * (ENTRIES + 1))?, Bins::zeros(&shape.kept));
        Ok(Self {
            gpu: gpu.clone(),
            kernels: Kernels {
                begin: on_columns(c"begin")?,
                advance: on_columns(c"advance")?,
                vorticity: on_columns(c"vorticity")?,
                misfit: on_columns(c"misfit")?,
                pull_points: on_columns(c"pull_points")?,
                pull_modes: on_columns(c"pull_modes")?,
                measure: on_columns(c"measure")?,
                total_budget: summing(c"total_budget")?,
                sum_by_squared: summing(c"sum_by_squared")?,
                sum_by_ring: summing(c"sum_by_ring")?,
            },
            sweep: Sweep::new(
                gpu,
                &module,
                &geometry,
                twiddles.start(),
                totals.at(8 * ENTRIES),
                pace,
            )?,
            ferry: Ferry::new(gpu, &module, &geometry)?,
            columns: gpu.table(&geometry.columns)?,
            twiddles,
            state: gpu.allocate(STATE_ARRAYS * geometry.state_cells * shape.cell_bytes())?,
            decay: gpu.allocate(bins.by_squared.len() * shape.precision.bytes())?,
            host_decay: Vec::new(),
            kicks: gpu.allocate(0)?,
            budgets: gpu.allocate(8 * ENTRIES * geometry.columns.len())?,
            totals,
            bins: gpu
                .allocate(size_of_val(&bins.by_squared[..]).max(8 * bins.axisymmetric.len()))?,
            tallies: gpu.allocate(8 * 3 * MAX_BINS)?,
            references: [None, None],
            observed: None,
            speed: 0.0,
            geometry,
            _module: module,
        })
    }

    fn arguments(&self) -> ColumnArguments {
        ColumnArguments {
            columns: self.columns.start(),
            twiddles: self.twiddles.start(),
            work: self.sweep.work.start(),
            field_cells: self.geometry.field_cells as u64,
            plane_cells: self.geometry.plane_cells() as u32,
            state: self.state.start(),
            state_cells: self.geometry.state_cells as u64,
            decay: self.decay.start(),
            kicks: self.kicks.start(),
            budgets: self.budgets.start(),
            // No transform divides by n, and pairs of real lines come out doubled.
            scale: 0.5 / (self.geometry.layout.n as f64).powi(3),
            ..Zeroable::zeroed()
        }
    }

    fn on_columns(&self, kernel: Kernel<ColumnArguments>, arguments: ColumnArguments) {
        self.gpu.launch(kernel, [self.geometry.columns.len(), 1, 1], arguments);
    }

    fn sum(&self, kernel: Kernel<SumArguments>, grid: [usize; 2], sums: &Buffer) {
        let arguments = SumArguments {
            columns: self.columns.start(),
            state: self.state.start(),
            state_cells: self.geometry.state_cells as u64,
            budgets: self.budgets.start(),
            sums: sums.start(),
            column_count: self.geometry.columns.len() as u64,
        };
        self.gpu.launch(kernel, [grid[0], grid[1], 1], arguments);
    }

    fn send_decay(&mut self, decay: &[f64]) {
        if self.host_decay != decay {
            self.decay.write(0, &self.geometry.shape.narrowed(decay));
            self.host_decay = decay.to_vec();
        }
    }

    fn send_kicks(&mut self, kicks: &[(Wavevector, Mode)]) -> Result<()> {
        let locate = |&(k, change): &(Wavevector, Mode)| {
            Some(Kick { cell: self.geometry.cell_of(k)? as u64, change: bytemuck::cast(change) })
        };
        let kicks: Option<Vec<Kick>> = kicks.iter().map(locate).collect();
        let mut kicks = kicks.context("a kick is not on a mode of this rank")?;
        kicks.sort_by_key(|kick| kick.cell);
        if size_of_val(&kicks[..]) > self.kicks.bytes {
            self.kicks = self.gpu.allocate(size_of_val(&kicks[..]))?;
        }
        self.kicks.write(0, &kicks);
        Ok(())
    }

    fn nudge(&mut self, comm: &Comm, nudge: Nudge) -> Result<()> {
        let mut arguments = ColumnArguments { strength: nudge.strength, ..self.arguments() };
        for (slot, reference) in self.references.iter().enumerate() {
            if let Some(reference) = reference {
                arguments.references[slot] = reference.start();
                arguments.blend[slot] = nudge.blend[slot];
            }
        }
        if let Observed::Modes(observed_squared) = nudge.observed {
            self.on_columns(
                self.kernels.pull_modes,
                ColumnArguments { observed_squared, ..arguments },
            );
            return Ok(());
        }
        let observed = self.observed.as_ref().expect("observed points are set before nudging");
        arguments.observed_squared = self.geometry.layout.kept.max_squared;
        self.on_columns(self.kernels.misfit, arguments);
        self.sweep.run(comm, Task::Mask(observed.start()))?;
        self.on_columns(self.kernels.pull_points, arguments);
        Ok(())
    }

    /// The histograms of the three fields that `source` hands on. It spoils the products.
    fn survey(
        &mut self,
        comm: &Comm,
        source: Kernel<ColumnArguments>,
        bins: usize,
    ) -> Result<[Histogram; 3]> {
        let mut sweep = |bins: usize, extents: [f64; 3]| -> Result<Vec<u64>> {
            let mut found = vec![0; 3 * bins.max(1)];
            self.tallies.clear();
            self.on_columns(source, self.arguments());
            self.sweep.run(comm, Task::Survey { tallies: self.tallies.start(), bins, extents })?;
            self.tallies.read(0, &mut found);
            Ok(found)
        };
        let largest = sweep(0, [1.0; 3])?;
        let extents = comm.max([0, 1, 2].map(|field| f64::from_bits(largest[field])))?;
        let counts = sweep(bins, extents)?;
        Ok([0, 1, 2]
            .map(|f| Histogram { extent: extents[f], counts: counts[f * bins..][..bins].to_vec() }))
    }

    /// Forms the products of a new state, and lets every rank know of any rank's failure.
    fn finish(&mut self, comm: &Comm) -> Result<Budget> {
        self.sum(self.kernels.total_budget, [1, 1], &self.totals);
        self.sweep.run(comm, Task::Multiply)?;
        let mut totals = [0.0; ENTRIES + 1];
        self.totals.read(0, &mut totals);
        comm.agree(self.gpu.finish())?;
        let [before, after, lost, injected, nudged, speed] = totals;
        self.speed = speed;
        Ok(Budget { before, after, lost, injected, nudged })
    }
}

impl Backend for Stepper {
    fn load(&mut self, comm: &Comm, state: &Modes) -> Result<()> {
        assert_eq!(state.layout, self.geometry.layout);
        self.gpu.attempt(|| self.ferry.upload(state, &self.state));
        self.on_columns(self.kernels.begin, self.arguments());
        self.finish(comm).map(drop)
    }

    fn step(&mut self, comm: &Comm, step: &Step) -> Result<Budget> {
        self.send_decay(step.decay);
        self.gpu.clone().attempt(|| self.send_kicks(step.kicks));
        let mut arguments = ColumnArguments {
            coriolis: 2.0 * step.omega * step.dt,
            kick_count: step.kicks.len() as u32,
            kicked_squared: step
                .kicks
                .iter()
                .map(|kick| length_squared(kick.0))
                .max()
                .unwrap_or(-1),
            ..self.arguments()
        };
        arguments.scale *= step.dt;
        for stage in 0..4 {
            self.on_columns(self.kernels.advance, ColumnArguments { stage, ..arguments });
            if stage < 3 {
                self.sweep.run(comm, Task::Multiply)?;
            }
        }
        if let Some(nudge) = step.nudge {
            self.nudge(comm, nudge)?;
        }
        self.finish(comm)
    }

    fn speed(&self) -> f64 {
        self.speed
    }

    fn modes(&mut self, layout: &Layout) -> Result<Modes> {
        self.ferry.download(layout, &self.state)
    }

    fn measure(&mut self) -> Result<Bins> {
        let layout = &self.geometry.layout;
        let mut bins = Bins::zeros(&layout.kept);
        self.on_columns(self.kernels.measure, self.arguments());
        self.sum(self.kernels.sum_by_squared, [bins.by_squared.len(), 1], &self.bins);
        self.bins.read::<Sums>(0, &mut bins.by_squared);

        let grid = [bins.axisymmetric.ncols(), layout.k3s().count()];
        let mut rings = vec![0.0; grid[0] * grid[1]];
        self.sum(self.kernels.sum_by_ring, grid, &self.bins);
        self.bins.read(0, &mut rings);
        for (k3, row) in layout.k3s().zip(rings.chunks(grid[0])) {
            bins.axisymmetric.row_mut(k3 as usize).assign(&ndarray::aview1(row));
        }
        self.gpu.finish().map(|()| bins)
    }

    fn histograms(&mut self, comm: &Comm, bins: usize) -> Result<Option<[Histogram; 4]>> {
        assert!((1..=MAX_BINS).contains(&bins));
        let [v1, v2, v3] = self.survey(comm, self.kernels.begin, bins)?;
        let [_, _, vorticity3] = self.survey(comm, self.kernels.vorticity, bins)?;
        self.on_columns(self.kernels.begin, self.arguments());
        self.finish(comm).map(|_| Some([v1, v2, v3, vorticity3]))
    }

    fn set_reference(&mut self, slot: usize, modes: &Modes) -> Result<()> {
        let bytes = 3 * self.geometry.state_cells * self.geometry.shape.cell_bytes();
        let cells = match &mut self.references[slot] {
            Some(cells) => cells,
            empty => empty.insert(self.gpu.allocate(bytes)?),
        };
        self.ferry.upload(modes, cells)
    }

    fn set_observed_points(&mut self, observed: &Pencil) -> Result<()> {
        let (n, width, shape) = (observed.n, self.geometry.width, self.geometry.shape);
        let mut plane = vec![0.0; 2 * self.geometry.pairs() * n];
        let plane_bytes = plane.len() * shape.precision.bytes();
        let cells = match &mut self.observed {
            Some(cells) => cells,
            empty => empty.insert(self.gpu.allocate(self.geometry.planes * plane_bytes)?),
        };
        for (x1, values) in observed.view().axis_iter(ndarray::Axis(2)).enumerate() {
            assert_eq!(values.dim(), (n, width));
            for ((x3, x2), &value) in values.indexed_iter() {
                plane[2 * (x2 / 2 * n + x3) + x2 % 2] = value;
            }
            cells.write(x1 * plane_bytes, &shape.narrowed(&plane));
        }
        self.gpu.finish()
    }
}
