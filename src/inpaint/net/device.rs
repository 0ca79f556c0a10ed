//! Where tensors live, and their passage to and from arrays.

use std::sync::OnceLock;

use ndarray::{Array4, ArrayView4};
use rand::Rng;
use rand_distr::StandardNormal;
use tch::{Device, Kind, Tensor};

use crate::inpaint::Mask;
use crate::inpaint::mask::Pixel;

/// Our layers are too small to keep more threads busy.
const MAX_THREADS: usize = 16;

/// Pixels that pass through a network together, on a CPU and on a GPU.
const BATCH_PIXELS: [i64; 2] = [1 << 16, 1 << 20];

/// The GPU if libtorch sees one, else the CPU.
pub fn device() -> Device {
    static DEVICE: OnceLock<Device> = OnceLock::new();
    *DEVICE.get_or_init(|| {
        // The linker drops this library because no symbol of it is named.
        // SAFETY: its initialisers only register kernels with libtorch, and it is never unloaded.
        if let Ok(library) = unsafe { libloading::Library::new("libtorch_cuda.so") } {
            std::mem::forget(library);
        }
        Device::cuda_if_available()
    })
}

pub fn device_name() -> &'static str {
    if device().is_cuda() { "GPU" } else { "CPU" }
}

/// libtorch frees its tensors after every step. glibc would hand that memory back to the system,
/// and pay a page fault for each page in the next step.
pub fn keep_freed_memory() {
    // SAFETY: these only set thresholds of the allocator.
    #[cfg(target_env = "gnu")]
    unsafe {
        libc::mallopt(libc::M_MMAP_THRESHOLD, 32 << 20);
        libc::mallopt(libc::M_TRIM_THRESHOLD, 512 << 20);
    }
}

/// Gives libtorch the cores that this process may use, or `OMP_NUM_THREADS`, but at most `useful`.
pub fn use_threads(useful: usize) {
    let asked = std::env::var("OMP_NUM_THREADS").ok().and_then(|text| text.parse().ok());
    let cores = std::thread::available_parallelism().map_or(1, usize::from);
    tch::set_num_threads(asked.unwrap_or(cores.min(MAX_THREADS)).min(useful).max(1) as i32);
}

pub fn tensor_from(values: &[f32], shape: &[i64]) -> Tensor {
    Tensor::from_slice(values).view(shape).to_device(device())
}

pub fn tensor_of(planes: ArrayView4<f32>) -> Tensor {
    let shape: Vec<i64> = planes.shape().iter().map(|&side| side as i64).collect();
    tensor_from(planes.as_standard_layout().as_slice().expect("standard layout"), &shape)
}

pub fn array_of(tensor: &Tensor) -> Array4<f32> {
    let (count, height, width, channels) = tensor.size4().expect("planes have four axes");
    let mut values = vec![0.0; tensor.numel()];
    tensor.to_kind(Kind::Float).contiguous().copy_data(&mut values, tensor.numel());
    let shape = [count, height, width, channels].map(|side| side as usize);
    Array4::from_shape_vec(shape, values).expect("one value per element")
}

/// Ones in the gap and zeros elsewhere, `[1, x₂, x₁, 1]`.
pub fn gap_of(mask: &Mask) -> Tensor {
    let (height, width) = mask.size();
    let values: Vec<f32> = mask.view().iter().map(|&missing| f32::from(missing)).collect();
    tensor_from(&values, &[1, height as i64, width as i64, 1])
}

/// The mask of a `[x₂, x₁]` tensor, if it has this size and a gap.
pub fn mask_of(gap: &Tensor, size: Pixel) -> Option<Mask> {
    let missing = Vec::<bool>::try_from(gap.to_kind(Kind::Bool).flatten(0, -1)).ok()?;
    Some(Mask::from(ndarray::Array2::from_shape_vec(size, missing).ok()?))
        .filter(|mask| mask.count() > 0)
}

/// Applies a network to a few planes at a time, without gradients.
pub fn in_batches(planes: &Tensor, apply: impl Fn(&Tensor) -> Tensor) -> Tensor {
    keep_freed_memory();
    let _guard = tch::no_grad_guard();
    let count =
        BATCH_PIXELS[usize::from(device().is_cuda())] / (planes.size()[1] * planes.size()[2]);
    Tensor::cat(&planes.split(count.max(1), 0).iter().map(apply).collect::<Vec<_>>(), 0)
}

/// Gaussian noise. libtorch's own generator is global, and differs between devices.
pub fn noise(shape: &[i64], deviation: f32, rng: &mut impl Rng) -> Tensor {
    let values: Vec<f32> = (0..shape.iter().product())
        .map(|_| deviation * rng.sample::<f32, _>(StandardNormal))
        .collect();
    tensor_from(&values, shape)
}
