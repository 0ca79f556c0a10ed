//! From the columns to the points and back: both exchanges, and the passes along x₂ and x₃.

use std::cell::RefCell;
use std::rc::Rc;
use std::time::{Duration, Instant};

use anyhow::Result;
use bytemuck::Zeroable;

use super::cufft::{Direction, Plan};
use super::driver::{Buffer, Gpu, Graph, Kernel, Launch, Module};
use super::exchange::Exchange;
use super::geometry::{FIELDS, Geometry};
use super::records::{Cell, PlaneArguments, Pointer};
use super::shape::{PAIR_THREADS, Shape};
use crate::comm::{Comm, MpiResult};

/// What is done at the points.
#[derive(Clone, Copy)]
pub enum Task {
    /// The velocity becomes its five products.
    Multiply,
    /// Three fields are multiplied by these values, stored `[x₁][pair][x₃]`.
    Mask(Pointer<Cell>),
    /// Three fields are counted into histograms from −extent to extent, and nothing comes back.
    /// With no bins, their largest magnitudes are found instead.
    Survey { tallies: Pointer<u64>, bins: usize, extents: [f64; 3] },
}

/// How a graph takes the planes: in bands of so many, and so many bands at a time. No line's
/// arithmetic depends on it, so it may be chosen by timing and still give the same bits.
#[derive(Clone, Copy, PartialEq)]
pub struct Pace {
    pub planes: usize,
    pub chains: usize,
    /// Whether the columns are marked as first to leave the L2 cache.
    pub streaming: bool,
}

impl Pace {
    pub fn new(planes: usize, chains: usize, streaming: bool) -> Self {
        Self { planes, chains, streaming }
    }
}

thread_local! {
    /// The fastest pace for a shape and a number of planes, kept for after a recovery.
    static PACES: RefCell<Vec<(Shape, usize, Pace)>> = const { RefCell::new(Vec::new()) };
}

/// What the unfused passes need besides.
struct Unfused {
    lines: Buffer,
    to_pairs: Kernel<PlaneArguments>,
    from_pairs: Kernel<PlaneArguments>,
    /// Along x₁, x₂ and x₃.
    plans: [Option<Plan>; 3],
}

pub struct Sweep {
    gpu: Rc<Gpu>,
    geometry: Rc<Geometry>,
    /// The whole of [`Task::Multiply`] between the exchanges, if no message interrupts it.
    graph: Option<Graph>,
    pub work: Buffer,
    band: Buffer,
    rows: Buffer,
    twiddles: Pointer<Cell>,
    speed: Pointer<u64>,
    to_band: Kernel<PlaneArguments>,
    from_band: Kernel<PlaneArguments>,
    multiply: Kernel<PlaneArguments>,
    mask: Kernel<PlaneArguments>,
    survey: Kernel<PlaneArguments>,
    unfused: Option<Unfused>,
    column_exchange: Exchange,
    band_exchange: Exchange,
}

impl Sweep {
    /// Each sweep that multiplies raises the f64 at `speed` to the largest |v₁| + |v₂| + |v₃|.
    pub fn new(
        gpu: &Rc<Gpu>,
        module: &Module,
        geometry: &Rc<Geometry>,
        twiddles: Pointer<Cell>,
        speed: Pointer<u64>,
        pace: Option<Pace>,
    ) -> Result<Self> {
        let (shape, band_cells) = (&geometry.shape, geometry.band_cells(geometry.band));
        let cell = shape.cell_bytes();
        let fields = |cells: usize| gpu.allocate(FIELDS * cells * cell);
        // Kernels can share a multiprocessor only if they split its cache alike.
        let alike =
            |kernel: Kernel<_>| if shape.fused { kernel.with_carveout(70) } else { Ok(kernel) };
        let on_tiles =
            |name| alike(module.kernel(name, shape.tile_threads(), shape.crossing_shared())?);
        let on_pairs = |name| alike(module.kernel(name, PAIR_THREADS, shape.pair_shared())?);
        let unfused = || -> Result<_> {
            Ok(Unfused {
                lines: fields(geometry.line_cells())?,
                to_pairs: on_pairs(c"to_pairs")?,
                from_pairs: on_pairs(c"from_pairs")?,
                plans: [
                    Plan::across(gpu, shape, geometry.plane_cells())?,
                    Plan::across(gpu, shape, geometry.band * shape.pitch())?,
                    Plan::along(gpu, shape, geometry.band * geometry.pairs())?,
                ],
            })
        };
        let mut sweep = Self {
            gpu: gpu.clone(),
            geometry: geometry.clone(),
            graph: None,
            work: fields(geometry.field_cells)?,
            band: fields(band_cells)?,
            rows: gpu.table(&geometry.rows)?,
            twiddles,
            speed,
            to_band: on_tiles(c"to_band")?,
            from_band: on_tiles(c"from_band")?,
            multiply: on_pairs(c"multiply_pairs")?,
            mask: on_pairs(c"mask_pairs")?,
            survey: on_pairs(c"survey_pairs")?,
            unfused: (!shape.fused).then(unfused).transpose()?,
            column_exchange: Exchange::new(
                gpu,
                &geometry.column_trades,
                geometry.field_cells,
                cell,
            )?,
            band_exchange: Exchange::new(gpu, &geometry.band_trades(), band_cells, cell)?,
        };
        if shape.by_plane() && geometry.planes > 0 {
            sweep.graph = Some(sweep.record(pace.map_or_else(|| sweep.fastest_pace(), Ok)?)?);
        }
        Ok(sweep)
    }

    /// Takes three fields from the columns through `task`, and leaves its results there.
    pub fn run(&mut self, comm: &Comm, task: Task) -> MpiResult<()> {
        let (geometry, outputs) = (self.geometry.clone(), task.outputs());
        self.library(0, 3, Direction::Inverse);
        self.column_exchange.run(comm, &self.work, 3, false)?;
        if let (Some(graph), Task::Multiply) = (&self.graph, task) {
            graph.launch();
        } else {
            let pace = Pace::new(geometry.band, 1, false);
            for band in 0..geometry.planes.div_ceil(pace.planes) {
                let [inverse, at_points, forward] = self.launches(task, pace, band);
                self.launch(inverse);
                self.library(1, 3, Direction::Inverse);
                self.band_exchange.run(comm, &self.band, 3, false)?;
                self.visit_points(at_points, outputs);
                self.band_exchange.run(comm, &self.band, outputs, true)?;
                self.library(1, outputs, Direction::Forward);
                self.launch(forward);
            }
        }
        self.column_exchange.run(comm, &self.work, outputs, true)?;
        self.library(0, outputs, Direction::Forward);
        Ok(())
    }

    fn launch(&self, (kernel, grid, arguments): Launch<PlaneArguments>) {
        self.gpu.launch(kernel, grid, arguments);
    }

    fn visit_points(&self, launch: Launch<PlaneArguments>, outputs: usize) {
        let (Some(unfused), (_, [pairs, planes, _], arguments)) = (&self.unfused, launch) else {
            return self.launch(launch);
        };
        self.launch((unfused.to_pairs, [pairs, planes, 3], arguments));
        self.library(2, 3, Direction::Inverse);
        self.launch(launch);
        self.library(2, outputs, Direction::Forward);
        self.launch((unfused.from_pairs, [pairs, planes, outputs], arguments));
    }

    /// Has cuFFT transform some fields along an axis, unless the kernels do that themselves.
    fn library(&self, axis: usize, fields: usize, direction: Direction) {
        let Some(Unfused { lines, plans, .. }) = &self.unfused else { return };
        let (Some(plan), array) = (&plans[axis], [&self.work, &self.band, lines][axis]) else {
            return;
        };
        (0..fields).for_each(|field| plan.run(array.at(field * array.bytes / FIELDS), direction));
    }

    /// The three kernels of one band. Each chain has its own part of the band's array.
    fn launches(&self, task: Task, pace: Pace, band: usize) -> [Launch<PlaneArguments>; 3] {
        let (geometry, shape) = (&self.geometry, &self.geometry.shape);
        let (first, band_cells) = (band * pace.planes, geometry.band_cells(pace.planes));
        let arguments = PlaneArguments {
            rows: self.rows.start(),
            twiddles: self.twiddles,
            work: self.work.start(),
            field_cells: geometry.field_cells as u64,
            band: self.band.at(band % pace.chains * FIELDS * band_cells * shape.cell_bytes()),
            band_cells: band_cells as u64,
            lines: self.unfused.as_ref().map_or(Pointer::zeroed(), |unfused| unfused.lines.start()),
            line_cells: geometry.line_cells() as u64,
            speed: self.speed,
            plane_stride: (shape.pitch() * if shape.by_plane() { shape.n } else { 1 }) as u32,
            x2_stride: (shape.pitch() * if shape.by_plane() { 1 } else { pace.planes }) as u32,
            first_plane: first as u32,
            place: geometry.layout.place().1 as u32,
            first_x2: geometry.layout.pencil()[1].start as u32,
            width: geometry.width as u32,
            streaming: pace.streaming.into(),
            ..Zeroable::zeroed()
        };
        let (kernel, arguments) = match task {
            Task::Multiply => (self.multiply, arguments),
            Task::Mask(observed) => (self.mask, PlaneArguments { observed, ..arguments }),
            Task::Survey { tallies, bins, extents } => {
                let (bins, per_width) =
                    (bins as u32, extents.map(|extent| bins as f64 / (2.0 * extent)));
                (self.survey, PlaneArguments { tallies, bins, extents, per_width, ..arguments })
            }
        };
        let (tiles, planes) = (geometry.tiles(), pace.planes.min(geometry.planes - first));
        [
            (self.to_band, [tiles, planes, 3], arguments),
            (kernel, [geometry.pairs().div_ceil(shape.pairs_per_block()), planes, 1], arguments),
            (self.from_band, [tiles, planes, task.outputs()], arguments),
        ]
    }

    fn record(&self, pace: Pace) -> Result<Graph> {
        let mut chains = vec![Vec::new(); pace.chains];
        for band in 0..self.geometry.planes.div_ceil(pace.planes) {
            chains[band % pace.chains].extend(self.launches(Task::Multiply, pace, band));
        }
        self.gpu.graph(&chains)
    }

    /// Large bands fill the GPU best. Small ones stay in the L2 cache from the first kernel to the
    /// third, which spares more than half of a stage's traffic; then several run side by side.
    fn paces(&self) -> Vec<Pace> {
        let room = self.geometry.band;
        let in_cache = self.gpu.l2_bytes / (self.band.bytes / room);
        let mut paces = vec![Pace::new(room, 1, false)];
        let footprints = [2, 3, 4, 6].map(|eighths| in_cache * eighths / 8);
        for planes in footprints.into_iter().filter(|&planes| planes < room).chain([room]) {
            for chains in [2, 4] {
                let pace = Pace::new(planes / chains, chains, planes < room);
                if pace.planes > 0 && !paces.contains(&pace) {
                    paces.push(pace);
                }
            }
        }
        paces
    }

    fn fastest_pace(&self) -> Result<Pace> {
        let key = (self.geometry.shape, self.geometry.planes);
        let known = PACES.with_borrow(|all| all.iter().find(|p| (p.0, p.1) == key).map(|p| p.2));
        if let Some(pace) = known {
            return Ok(pace);
        }
        let mut timed = Vec::new();
        for pace in self.paces() {
            let (graph, mut best) = (self.record(pace)?, Duration::MAX);
            // The first launch also uploads the graph, and is never the fastest.
            for _ in 0..3 {
                let start = Instant::now();
                graph.launch();
                self.gpu.finish()?;
                best = best.min(start.elapsed());
            }
            timed.push((best, pace));
        }
        let (_, pace) =
            timed.into_iter().min_by_key(|&(time, _)| time).expect("one pace always fits");
        PACES.with_borrow_mut(|all| all.push((key.0, key.1, pace)));
        Ok(pace)
    }
}

impl Task {
    fn outputs(self) -> usize {
        match self {
            Self::Multiply => FIELDS,
            Self::Mask(_) => 3,
            Self::Survey { .. } => 0,
        }
    }
}
