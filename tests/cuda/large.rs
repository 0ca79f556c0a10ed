//! The fused kernels of sizes too large to run whole on the host: one column and one plane of
//! each, against sums written out.

use std::collections::HashMap;
use std::f64::consts::TAU;
use std::rc::Rc;

use bytemuck::Zeroable;
use num_complex::Complex64;
use proudman::backend::Precision::{F32, F64};
use proudman::backend::cuda::driver::{Buffer, Gpu, Module};
use proudman::backend::cuda::geometry::Geometry;
use proudman::backend::cuda::records::{Column, ColumnArguments};
use proudman::backend::cuda::shape::{HOPPER_SHARED, Shape};
use proudman::backend::cuda::sweep::{Pace, Sweep, Task};
use proudman::backend::cuda::{available, compile};
use proudman::comm::Comm;
use proudman::grid::{Dealias, Grid, Layout, Ranks};
use rand::{Rng, SeedableRng};
use rand_chacha::ChaCha8Rng;

use crate::harness::Libraries::{Installed, Shim};
use crate::harness::relaunch;

struct Bench {
    gpu: Rc<Gpu>,
    module: Module,
    layout: Layout,
    shape: Shape,
    twiddles: Buffer,
    random: ChaCha8Rng,
}

impl Bench {
    fn value(&mut self) -> Complex64 {
        Complex64::new(self.random.random_range(-1.0..1.0), self.random.random_range(-1.0..1.0))
    }

    fn write(&self, buffer: &Buffer, cells: &[Complex64]) {
        buffer.write(0, &self.shape.narrowed(bytemuck::cast_slice(cells)));
    }

    /// Checks the first cells of `buffer`.
    fn expect(&self, what: &str, buffer: &Buffer, expected: &[Complex64]) {
        let mut found = expected.to_vec();
        if self.shape.precision == F32 {
            let mut narrow = vec![[0f32; 2]; found.len()];
            buffer.read(0, &mut narrow);
            found = narrow.iter().map(|&[re, im]| Complex64::new(re.into(), im.into())).collect();
        } else {
            buffer.read(0, &mut found);
        }
        self.gpu.finish().unwrap();
        let size: f64 = expected.iter().map(Complex64::norm_sqr).sum();
        let error: f64 = expected.iter().zip(&found).map(|(a, b)| (a - b).norm_sqr()).sum();
        let (error, tolerance) =
            ((error / size).sqrt(), if self.shape.precision == F32 { 2e-6 } else { 1e-14 });
        assert!(error < tolerance, "{what} is off by {error:e} with {:?}", self.shape);
    }

    /// v₂ along the k₁ axis is solenoidal, so pulling it by its own transform doubles it.
    fn check_column(&mut self) {
        let Shape { n, lanes, kept, .. } = self.shape;
        let (reach, cell) = (kept.reach[0], self.shape.cell_bytes());
        let cells = (2 * reach as usize + 1) * lanes;
        let (mut modes, mut points) =
            (vec![Complex64::ZERO; 3 * cells], vec![Complex64::ZERO; 3 * n * lanes]);
        for (row, k1) in (-reach..=reach).enumerate() {
            let mode = self.value();
            modes[cells + row * lanes] = mode;
            for x1 in 0..n {
                let turn = (k1 * x1 as i32).rem_euclid(n as i32);
                points[(n + x1) * lanes] += mode * Complex64::cis(TAU * f64::from(turn) / n as f64);
            }
        }
        let columns = self.gpu.table(&[Column { k2: 0, k3: 0, reach, start: 0 }]).unwrap();
        let [state, work, budgets] = [modes.len() * cell, points.len() * cell, 40]
            .map(|bytes| self.gpu.allocate(bytes).unwrap());
        let arguments = ColumnArguments {
            columns: columns.start(),
            twiddles: self.twiddles.start(),
            work: work.start(),
            field_cells: (n * lanes) as u64,
            plane_cells: lanes as u32,
            state: state.start(),
            state_cells: cells as u64,
            budgets: budgets.start(),
            scale: 1.0 / n as f64,
            ..Zeroable::zeroed()
        };
        self.write(&state, &modes);
        for name in [c"begin", c"pull_points"] {
            let kernel =
                self.module.kernel(name, self.shape.tile_threads(), self.shape.tile_shared());
            self.gpu.launch(kernel.unwrap(), [1; 3], arguments);
            self.expect("the modes of a column", &state, &modes);
            self.expect("the points of a column", &work, &points);
            modes.iter_mut().chain(&mut points).for_each(|value| *value *= 2.0);
        }
    }

    /// The products of a few waves are their convolution.
    fn check_plane(&mut self) {
        let Shape { n, lanes, kept, .. } = self.shape;
        let mut geometry = Geometry::new(&self.layout, self.shape);
        (geometry.planes, geometry.band, geometry.field_cells) = (1, 1, geometry.plane_cells());
        let (geometry, speed) = (Rc::new(geometry), self.gpu.allocate(8).unwrap());
        let (twiddles, pace) = (self.twiddles.start(), Some(Pace::new(1, 1, false)));
        let mut sweep =
            Sweep::new(&self.gpu, &self.module, &geometry, twiddles, speed.start(), pace).unwrap();

        let (reach, mut waves) = (kept.reach[1], HashMap::new());
        let mut places = vec![(reach, 0), (0, reach), (1, 0), (-1, 1)];
        places.extend((0..40).map(|_| {
            (self.random.random_range(-reach..reach), self.random.random_range(1..reach))
        }));
        for (k2, k3) in places.into_iter().filter(|&(k2, k3)| kept.keeps([0, k2, k3])) {
            let v = [self.value(), self.value(), self.value()];
            waves.extend([((k2, k3), v), ((-k2, -k3), v.map(|v| v.conj()))]);
        }
        let mut products = HashMap::<_, [Complex64; 5]>::new();
        for ((p, a), (q, b)) in waves.iter().flat_map(|a| waves.iter().map(move |b| (a, b))) {
            let terms = [
                a[0] * b[0] - a[2] * b[2],
                a[1] * b[1] - a[2] * b[2],
                a[0] * b[1],
                a[0] * b[2],
                a[1] * b[2],
            ];
            // The padding of the last tile is past the kept modes, and gets their aliases.
            let sums = products.entry((p.0 + q.0, (p.1 + q.1).rem_euclid(n as i32))).or_default();
            sums.iter_mut().zip(terms).for_each(|(sum, term)| *sum += term * (2 * n * n) as f64);
        }
        let cells = || {
            geometry.columns.iter().flat_map(|c| (0..lanes as i32).map(|lane| (c.k2, c.k3 + lane)))
        };
        let field = |f: usize| {
            cells().map(|k| waves.get(&k).map_or(Complex64::ZERO, |v| v[f])).collect::<Vec<_>>()
        };
        self.write(&sweep.work, &(0..3).flat_map(field).collect::<Vec<_>>());
        sweep.run(&Comm::solo(), Task::Multiply).unwrap();
        let field = |f: usize| {
            cells().map(|k| products.get(&k).map_or(Complex64::ZERO, |t| t[f])).collect::<Vec<_>>()
        };
        self.expect(
            "a plane of products",
            &sweep.work,
            &(0..5).flat_map(field).collect::<Vec<_>>(),
        );
    }
}

fn check_all_sizes() {
    available().unwrap();
    let gpu = Gpu::open(0).unwrap();
    let all =
        [128, 256, 512, 1024].into_iter().flat_map(|n| [F32, F64].map(|p| (n, p, HOPPER_SHARED)));
    // With the shared memory of an A100, the largest size takes half tiles.
    for (n, precision, shared) in all.chain([(1024, F32, 163 << 10)]) {
        let layout = Grid { n, dealias: Dealias::Spherical }.layout(Ranks(1, 1), 0);
        let shape = Shape::new(&layout, precision, shared.min(gpu.shared_limit));
        assert!(shape.fused);
        let module =
            gpu.load(&compile::cached(&shape.source(), gpu.architecture).unwrap()).unwrap();
        let twiddles = gpu.table(&shape.narrowed(&shape.twiddles())).unwrap();
        let random = ChaCha8Rng::seed_from_u64(n as u64);
        let mut bench = Bench { gpu: gpu.clone(), module, layout, shape, twiddles, random };
        bench.check_column();
        bench.check_plane();
    }
}

#[test]
fn a_column_and_a_plane_of_each_size_are_right() {
    relaunch(Shim, 1, |_| check_all_sizes());
}

#[test]
#[ignore = "needs a GPU"]
fn a_column_and_a_plane_are_right_on_a_real_gpu() {
    relaunch(Installed, 1, |_| check_all_sizes());
}
