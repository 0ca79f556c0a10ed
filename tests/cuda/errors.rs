//! What goes wrong on one rank must be every rank's error.

use proudman::backend::Precision::{F32, F64};
use proudman::backend::{self, Device, Step, cuda};
use proudman::grid::Dealias::{Cubic, Spherical};
use proudman::grid::Ranks;

use crate::agreement::{layout, rough};
use crate::harness::Libraries::Shim;
use crate::harness::{relaunch, shim_variable};

fn message<T>(result: anyhow::Result<T>) -> String {
    format!("{:#}", result.err().expect("it should fail"))
}

#[test]
fn too_little_memory_is_refused_before_anything_is_allocated() {
    relaunch(Shim, 2, |comm| {
        let layout = layout(comm, 512, Spherical, Ranks(2, 1));
        // Enough for one rank, but the two share the GPU.
        let free = shim_variable("shim_free_bytes", |_| 3 << 29);
        assert!(cuda::memory(&layout, F32) < free as usize);
        let message = message(backend::create(comm, &layout, Device::Cuda, F32));
        assert!(
            message.contains("the 2 ranks that share it")
                && message.contains("GiB needed, 1.50 GiB free"),
            "{message}"
        );
        assert_eq!(shim_variable("shim_free_bytes", |bytes| bytes), free);
    });
}

#[test]
fn the_estimate_covers_what_is_allocated_and_all_is_given_back() {
    relaunch(Shim, 1, |comm| {
        let layout = layout(comm, 128, Spherical, Ranks(1, 1));
        let free = || shim_variable("shim_free_bytes", |bytes| bytes) as usize;
        let before = free();
        let backend =
            cuda::create_with(comm, &layout, F64, Some(cuda::Pace::new(128, 1, false))).unwrap();
        let (used, estimate) = (before - free(), cuda::memory(&layout, F64));
        assert!(used <= estimate && estimate < used + (64 << 20), "{used} of {estimate}");
        drop(backend);
        assert_eq!(free(), before);
    });
}

#[test]
fn a_failed_kernel_stops_every_rank() {
    relaunch(Shim, 2, |comm| {
        for aware in ["0", "1"] {
            // SAFETY: MPI has started, and no other thread reads the environment any more.
            unsafe { std::env::set_var("PROUDMAN_CUDA_AWARE_MPI", aware) };
            shim_variable("shim_launches_left", |_| -1);
            let layout = layout(comm, 16, Cubic, Ranks(2, 1));
            let mut backend = backend::create(comm, &layout, Device::Auto, F64).unwrap();
            backend.load(comm, &rough(comm, &layout, 1)).unwrap();
            shim_variable("shim_launches_left", |_| if comm.rank() == 1 { 2 } else { -1 });
            let decay = vec![1.0; layout.kept.max_squared as usize + 1];
            let step = Step { dt: 0.01, omega: 0.0, decay: &decay, kicks: &[], nudge: None };
            let message = message(backend.step(comm, &step));
            assert!(
                message.contains("GPU 0 (shim)") && message.contains("LAUNCH_FAILED"),
                "{message}"
            );
        }
    });
}

#[test]
fn without_a_gpu_cuda_is_refused_and_auto_takes_the_cpu() {
    let comm = proudman::comm::Comm::solo();
    if cuda::available().is_ok() {
        return assert_eq!(Device::Auto.resolve(&comm).unwrap(), Device::Cuda);
    }
    let message =
        message(backend::create(&comm, &layout(&comm, 8, Cubic, Ranks(1, 1)), Device::Cuda, F64));
    assert!(message.starts_with("compute.device = \"cuda\" needs a GPU"), "{message}");
    assert_eq!(Device::Auto.resolve(&comm).unwrap(), Device::Cpu);
}
