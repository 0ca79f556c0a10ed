//! The CUDA back end: the CPU back end's three pruned passes, as kernels that NVRTC compiles for
//! the grid at hand. The driver is loaded at run time, so the program also starts without one.
//!
//! For n a power of two from 16 to 1024, the kernels do the transforms in registers, fused with
//! what surrounds them. For any other n the same arrays go through cuFFT between simpler kernels.
//! `geometry` describes the arrays, and `stepper` the order of work.

pub mod compile;
mod cufft;
pub mod driver;
mod exchange;
mod ferry;
pub mod geometry;
pub mod records;
pub mod shape;
mod stepper;
pub mod sweep;

use anyhow::{Context, Result};
use driver::Gpu;
use geometry::Geometry;
use shape::{HOPPER_SHARED, Shape};
use stepper::Stepper;
pub use sweep::Pace;

use super::{Backend, Precision};
use crate::comm::Comm;
use crate::grid::Layout;

/// Tables, the module and the graph take less than this.
const SMALL_BYTES: usize = 32 << 20;

/// The number of GPUs that this process can use, or why there is none.
pub fn available() -> Result<usize> {
    let count = driver::gpu_count()?;
    compile::require_nvrtc().map(|()| count)
}

/// The bytes of device memory that this rank needs, besides the driver's own and those of nudging.
pub fn memory(layout: &Layout, precision: Precision) -> usize {
    need(&Geometry::new(layout, Shape::new(layout, precision, HOPPER_SHARED)))
}

fn need(geometry: &Geometry) -> usize {
    geometry.bytes() + ferry::LOAD_BYTES + SMALL_BYTES
}

/// Collective. The ranks of a node take its GPUs in turn.
pub fn create(comm: &Comm, layout: &Layout, precision: Precision) -> Result<Box<dyn Backend>> {
    create_with(comm, layout, precision, None)
}

/// A back end whose bands have a given size, for comparisons.
pub fn create_with(
    comm: &Comm,
    layout: &Layout,
    precision: Precision,
    pace: Option<Pace>,
) -> Result<Box<dyn Backend>> {
    let (place, _) = comm.place_on_node()?;
    let gpu = available().and_then(|count| Gpu::open(place % count));
    let gpu = comm.agree(gpu.context("compute.device = \"cuda\" needs a GPU on every rank"))?;
    // Messages hold whole tiles, so the GPU with the least shared memory sets the shape for all.
    let [least] = comm.max([-(gpu.shared_limit as f64)])?;
    let mut geometry = Geometry::new(layout, Shape::new(layout, precision, -least as usize));
    geometry.band = pace.map_or(geometry.band, |pace| pace.planes * pace.chains);
    check_memory(comm, &gpu, need(&geometry))?;

    // One rank of each node goes first, and the others find its work in the cache.
    let cubin = || compile::cached(&geometry.shape.source(), gpu.architecture);
    let early = comm.agree((place == 0).then(cubin).transpose())?;
    let stepper = early.map_or_else(cubin, Ok).and_then(|cubin| {
        let module = gpu.load(&cubin).context("the NVIDIA driver may be older than NVRTC")?;
        let stepper = Stepper::new(&gpu, module, geometry, pace)?;
        gpu.finish().map(|()| stepper)
    });
    Ok(Box::new(comm.agree(stepper)?))
}

/// Refuses a run unless each GPU has room for all the ranks that share it.
fn check_memory(comm: &Comm, gpu: &Gpu, need: usize) -> Result<()> {
    let [high, low]: [u64; 2] = bytemuck::cast(gpu.uuid);
    let all = comm.all_gather([high, low, need as u64])?;
    let sharing: Vec<_> = all.iter().filter(|rank| rank[..2] == [high, low]).collect();
    let need = sharing.iter().map(|rank| rank[2] as usize).sum();
    let purpose = match sharing.len() {
        1 => "this grid".into(),
        ranks => format!("the {ranks} ranks that share it"),
    };
    let room = |free| if need <= free { Ok(()) } else { Err(gpu.lacks(need, free, &purpose)) };
    comm.agree(gpu.free_bytes().and_then(room))
}
