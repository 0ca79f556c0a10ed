//! What is fixed when the kernels are compiled. All ranks have the same shape, so they share one
//! compiled module. It follows from rules alone, because it decides the bits of the results.

use std::f64::consts::TAU;

use super::records;
use crate::backend::Precision;
use crate::grid::{Layout, Truncation};

/// Threads in a block of the kernels that only copy and add.
pub const PLAIN_THREADS: usize = 128;
/// Threads in a block of the pass along x₃.
pub const PAIR_THREADS: usize = 64;
/// Bytes of shared memory that are enough for a sum over a block of [`PLAIN_THREADS`].
pub const SUM_SHARED: usize = 256;

/// The most bins that a histogram has.
pub const MAX_BINS: usize = 256;

/// The bytes of shared memory that a block may have on an H100.
pub const HOPPER_SHARED: usize = 227 << 10;

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Shape {
    pub n: usize,
    pub kept: Truncation,
    pub p2: usize,
    pub precision: Precision,
    /// Whether our kernels do the transforms. Otherwise cuFFT does.
    pub fused: bool,
    /// The k₃ in a tile.
    pub lanes: usize,
    /// The threads that share a line.
    pub team: usize,
}

impl Shape {
    /// The fastest shape whose blocks need at most `shared_limit` bytes of shared memory.
    pub fn new(layout: &Layout, precision: Precision, shared_limit: usize) -> Self {
        // A tile of 64 bytes is one access to the device's memory; half of that is one sector.
        let (n, lanes) = (layout.n, 32 / precision.bytes());
        let (kept, p2, team) = (layout.kept, layout.ranks.1, PLAIN_THREADS / lanes);
        let unfused = Self { n, kept, p2, precision, fused: false, lanes, team };
        let fused = |lanes| Self { fused: true, lanes, team: (n / 16).max(8), ..unfused };
        let fits = |shape: &Self| shape.tile_threads() >= 32 && shape.tile_shared() <= shared_limit;
        let served = n.is_power_of_two() && (16..=1024).contains(&n);
        [lanes, lanes / 2].map(fused).into_iter().find(|s| served && fits(s)).unwrap_or(unfused)
    }

    pub fn cell_bytes(&self) -> usize {
        2 * self.precision.bytes()
    }

    /// `values` as the device stores them.
    pub fn narrowed(&self, values: &[f64]) -> Vec<u8> {
        match self.precision {
            Precision::F32 => {
                values.iter().flat_map(|&value| (value as f32).to_ne_bytes()).collect()
            }
            Precision::F64 => bytemuck::cast_slice(values).to_vec(),
        }
    }

    /// Cells for the k₃ of any one rank, in whole tiles.
    pub fn pitch(&self) -> usize {
        (self.kept.reach[2] as usize + 1).div_ceil(self.p2).next_multiple_of(self.lanes)
    }

    /// Whether a band is stored plane by plane. Messages and cuFFT need x₂ outermost instead.
    pub fn by_plane(&self) -> bool {
        self.fused && self.p2 == 1
    }

    pub fn tile_threads(&self) -> usize {
        self.team * self.lanes
    }

    /// The pairs of lines that a block of the pass along x₃ takes.
    pub fn pairs_per_block(&self) -> usize {
        if self.fused { PAIR_THREADS / self.team } else { 1 }
    }

    /// Bytes of shared memory in a block of the pass along x₁.
    pub fn tile_shared(&self) -> usize {
        let rows = 2 * self.kept.reach[0] as usize + 1;
        self.crossing_shared() + self.shared(3 * rows * self.lanes)
    }

    /// The same along x₂.
    pub fn crossing_shared(&self) -> usize {
        self.shared((self.n + self.team) * self.lanes).max(SUM_SHARED)
    }

    /// The same along x₃.
    pub fn pair_shared(&self) -> usize {
        self.shared((2 * self.n + self.team) * self.pairs_per_block()).max(4 * MAX_BINS)
    }

    fn shared(&self, cells: usize) -> usize {
        if self.fused { cells * self.cell_bytes() } else { 0 }
    }

    /// The real and imaginary parts of exp(2πi·q·b/L), for a pass of radix R that completes
    /// transforms of length L, at cell 2n·(log₂R − 1) + L + q·L/R + b.
    pub fn twiddles(&self) -> Vec<f64> {
        let turn = |radix: usize, index: usize| {
            let length = 1 << index.max(1).ilog2();
            let (done, within) = ((length / radix).max(1), index % length);
            let angle = TAU * ((within / done) * (within % done)) as f64 / length as f64;
            [angle.cos(), angle.sin()]
        };
        let table = |radix| (0..2 * self.n).flat_map(move |index| turn(radix, index));
        [2, 4, 8, 16].into_iter().flat_map(table).collect()
    }

    /// The CUDA source of all kernels.
    pub fn source(&self) -> String {
        // How many blocks should fit on a multiprocessor, which has 256 kB of registers, if each
        // thread is to have this many of the run's precision.
        let blocks = |threads: usize, registers: usize| {
            ((256 << 10) / (threads * registers * self.precision.bytes())).clamp(1, 16)
        };
        let [reach1, reach2, reach3] = self.kept.reach.map(|reach| reach as usize);
        let constants = [
            ("N", self.n),
            ("REACH1", reach1),
            ("REACH2", reach2),
            ("REACH3", reach3),
            ("MAX_SQUARED", self.kept.max_squared as usize),
            ("P2", self.p2),
            ("LANES", self.lanes),
            ("TEAM", self.team),
            ("PITCH", self.pitch()),
            ("BY_PLANE", self.by_plane().into()),
            ("MAX_BINS", MAX_BINS),
            ("PLAIN_THREADS", PLAIN_THREADS),
            ("TILE_THREADS", self.tile_threads()),
            ("PAIR_THREADS", PAIR_THREADS),
            ("TILE_SHARED", self.tile_shared()),
            ("CROSSING_SHARED", self.crossing_shared()),
            ("PAIR_SHARED", self.pair_shared()),
            ("TILE_BLOCKS", blocks(self.tile_threads(), 128)),
            ("CROSSING_BLOCKS", blocks(self.tile_threads(), 64)),
            ("PAIR_BLOCKS", blocks(PAIR_THREADS, 128)),
        ];
        let real = if self.precision == Precision::F32 { "float" } else { "double" };
        let mut source = format!("using Real = {real};\nusing Real2 = {real}2;\n");
        source
            .extend(constants.map(|(name, value)| {
                format!("[[maybe_unused]] constexpr int {name} = {value};\n")
            }));
        macro_rules! append {
            ($($file:literal),*) => {{
                $(
                    source += concat!("#line 1 \"", $file, "\"\n");
                    source += include_str!(concat!("kernels/", $file));
                )*
            }};
        }
        append!("cell.cu");
        source += &records::declarations();
        match self.fused {
            true => append!("places.cu", "fft.cu", "fused.cu"),
            false => append!("places.cu", "unfused.cu"),
        }
        append!("stage.cu", "results.cu");
        source
    }
}
