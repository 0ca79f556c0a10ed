//! One GPU, through the CUDA driver: memory, modules, launches and graphs, all on one stream.
//!
//! Work is queued, so its failure can show much later, and meanwhile other ranks are waiting for
//! this one's messages. Therefore queueing never returns an error. The first failure is kept, all
//! later work is skipped, and [`Gpu::finish`] reports it.

use std::cell::OnceCell;
use std::ffi::{CStr, c_int, c_void};
use std::ptr::null_mut;
use std::rc::Rc;

use anyhow::{Result, anyhow, ensure};
use bytemuck::Pod;
use cudarc::driver::sys::{self, CUdevice_attribute as Attribute, CUfunction_attribute, CUresult};

use super::records::Pointer;

/// Graphs of kernels are built with calls that came with CUDA 12.0.
const OLDEST_DRIVER: c_int = 12_000;

fn check(call: &str, code: CUresult) -> Result<()> {
    code.result().map_err(|error| {
        let cause = error.error_string().map_or("unknown error".into(), CStr::to_string_lossy);
        anyhow!("{call} failed: {cause} ({code:?})")
    })
}

/// Calls the driver and checks its code.
macro_rules! call {
    ($function:ident($($argument:expr),*)) => {
        // SAFETY: handles come from the driver, and host pointers from live references.
        check(stringify!($function), unsafe { sys::$function($($argument),*) })
    };
}

/// The number of GPUs that this process sees, or why there is none.
pub fn gpu_count() -> Result<usize> {
    // SAFETY: it only tries to load the driver's library.
    ensure!(unsafe { sys::is_culib_present() }, "the NVIDIA driver (libcuda.so.1) was not found");
    let (mut version, mut count) = (0, 0);
    call!(cuInit(0))?;
    call!(cuDriverGetVersion(&mut version))?;
    ensure!(version >= OLDEST_DRIVER, "the NVIDIA driver is older than CUDA 12");
    call!(cuDeviceGetCount(&mut count))?;
    ensure!(count > 0, "the NVIDIA driver sees no GPU");
    Ok(count as usize)
}

pub struct Gpu {
    pub ordinal: usize,
    pub name: String,
    pub uuid: [u8; 16],
    /// 90 for sm_90.
    pub architecture: usize,
    /// The most bytes of shared memory that a block can have.
    pub shared_limit: usize,
    pub l2_bytes: usize,
    context: sys::CUcontext,
    pub stream: sys::CUstream,
    failure: OnceCell<String>,
}

impl Gpu {
    /// The context is never released: a back end made after a recovery finds it ready.
    pub fn open(ordinal: usize) -> Result<Rc<Self>> {
        let (mut device, mut context, mut stream) = (0, null_mut(), null_mut());
        let (mut name, mut uuid) = ([0u8; 256], [0u8; 16]);
        call!(cuDeviceGet(&mut device, ordinal as c_int))?;
        call!(cuDeviceGetName(name.as_mut_ptr().cast(), 255, device))?;
        call!(cuDeviceGetUuid_v2(uuid.as_mut_ptr().cast(), device))?;
        let attribute = |which| {
            let mut value = 0;
            call!(cuDeviceGetAttribute(&mut value, which, device)).map(|()| value as usize)
        };
        let major = attribute(Attribute::CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR)?;
        let minor = attribute(Attribute::CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR)?;
        let shared_limit =
            attribute(Attribute::CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN)?;
        let l2_bytes = attribute(Attribute::CU_DEVICE_ATTRIBUTE_L2_CACHE_SIZE)?;
        call!(cuDevicePrimaryCtxRetain(&mut context, device))?;
        call!(cuCtxSetCurrent(context))?;
        call!(cuStreamCreate(&mut stream, sys::CUstream_flags::CU_STREAM_NON_BLOCKING as u32))?;
        Ok(Rc::new(Self {
            ordinal,
            name: CStr::from_bytes_until_nul(&name)?.to_string_lossy().into_owned(),
            uuid,
            architecture: 10 * major + minor,
            shared_limit,
            l2_bytes,
            context,
            stream,
            failure: OnceCell::new(),
        }))
    }

    /// Makes this GPU the thread's own. libtorch may have chosen another since the last call.
    pub fn bind(&self) -> Result<()> {
        call!(cuCtxSetCurrent(self.context))
    }

    /// Does `work` unless something has failed, and keeps its error.
    pub fn attempt(&self, work: impl FnOnce() -> Result<()>) {
        if self.failure.get().is_none()
            && let Err(error) = self.bind().and_then(|()| work())
        {
            self.failure.get_or_init(|| format!("{self}: {error:#}"));
        }
    }

    /// Waits for all queued work.
    pub fn wait(&self) {
        self.attempt(|| call!(cuStreamSynchronize(self.stream)));
    }

    /// Waits for all queued work, and returns the first failure that there has ever been.
    pub fn finish(&self) -> Result<()> {
        self.wait();
        self.failure.get().map_or(Ok(()), |failure| Err(anyhow!("{failure}")))
    }

    /// Waits until nothing uses a resource any more, even after a failure, and then frees it.
    pub fn release(&self, free: impl FnOnce() -> Result<()>) {
        self.bind().and_then(|()| call!(cuStreamSynchronize(self.stream))).ok();
        free().ok();
    }

    pub fn free_bytes(&self) -> Result<usize> {
        let mut free = 0;
        self.bind()?;
        call!(cuMemGetInfo_v2(&mut free, &mut 0))?;
        Ok(free)
    }

    /// The error of needing `bytes` of device memory for `purpose`.
    pub fn lacks(&self, bytes: usize, free: usize, purpose: &str) -> anyhow::Error {
        let [need, free] = [bytes, free].map(|bytes| indicatif::HumanBytes(bytes as u64));
        anyhow!(
            "{self} has too little memory for {purpose}: {need} needed, {free} free. Use more \
             GPUs, compute.precision = \"f32\", a smaller grid.n, or compute.device = \"cpu\""
        )
    }

    /// Zeroed device memory.
    pub fn allocate(self: &Rc<Self>, bytes: usize) -> Result<Buffer> {
        let mut address = 0;
        self.bind()?;
        if let Err(error) = call!(cuMemAlloc_v2(&mut address, bytes.max(1))) {
            let free = self.free_bytes().ok().filter(|&free| free < bytes);
            return Err(free.map_or(error, |free| self.lacks(bytes, free, "another array")));
        }
        let buffer = Buffer { gpu: self.clone(), address, bytes };
        buffer.clear();
        Ok(buffer)
    }

    /// A copy of `values` in device memory.
    pub fn table<T: Pod>(self: &Rc<Self>, values: &[T]) -> Result<Buffer> {
        let buffer = self.allocate(size_of_val(values))?;
        buffer.write(0, values);
        Ok(buffer)
    }

    pub fn pinned(self: &Rc<Self>, bytes: usize) -> Result<Pinned> {
        let mut start = null_mut();
        self.bind()?;
        call!(cuMemHostAlloc(&mut start, bytes.max(1), 0))?;
        // SAFETY: the driver gave at least this many bytes.
        unsafe { start.cast::<u8>().write_bytes(0, bytes) };
        Ok(Pinned { gpu: self.clone(), start, bytes })
    }

    pub fn load(self: &Rc<Self>, cubin: &[u8]) -> Result<Module> {
        let mut raw = null_mut();
        self.bind()?;
        call!(cuModuleLoadData(&mut raw, cubin.as_ptr().cast()))?;
        Ok(Module { gpu: self.clone(), raw })
    }

    /// Queues a kernel. A grid with no block is no work.
    pub fn launch<A: Pod>(&self, kernel: Kernel<A>, grid: [usize; 3], mut arguments: A) {
        let ([x, y, z], mut list) = (grid.map(|side| side as u32), (&raw mut arguments).cast());
        let (Kernel { raw, threads, shared, .. }, stream) = (kernel, self.stream);
        if !grid.contains(&0) {
            self.attempt(|| {
                call!(cuLaunchKernel(
                    raw,
                    x,
                    y,
                    z,
                    threads,
                    1,
                    1,
                    shared,
                    stream,
                    &mut list,
                    null_mut()
                ))
            });
        }
    }

    /// A graph in which the launches of a chain follow each other, and chains run side by side.
    pub fn graph<A: Pod>(self: &Rc<Self>, chains: &[Vec<Launch<A>>]) -> Result<Graph> {
        let mut graph = Graph { gpu: self.clone(), nodes: null_mut(), ready: null_mut() };
        self.bind()?;
        call!(cuGraphCreate(&mut graph.nodes, 0))?;
        for chain in chains {
            let mut last = None;
            for &(kernel, grid, mut arguments) in chain.iter().filter(|(_, g, _)| !g.contains(&0)) {
                let mut list = (&raw mut arguments).cast();
                let parameters = sys::CUDA_KERNEL_NODE_PARAMS {
                    func: kernel.raw,
                    gridDimX: grid[0] as u32,
                    gridDimY: grid[1] as u32,
                    gridDimZ: grid[2] as u32,
                    blockDimX: kernel.threads,
                    blockDimY: 1,
                    blockDimZ: 1,
                    sharedMemBytes: kernel.shared,
                    kernelParams: &mut list,
                    extra: null_mut(),
                    kern: null_mut(),
                    ctx: null_mut(),
                };
                let (mut node, count) = (null_mut(), usize::from(last.is_some()));
                let after = last.as_ref().map_or(std::ptr::null(), std::ptr::from_ref);
                call!(cuGraphAddKernelNode_v2(&mut node, graph.nodes, after, count, &parameters))?;
                last = Some(node);
            }
        }
        call!(cuGraphInstantiateWithFlags(&mut graph.ready, graph.nodes, 0))?;
        Ok(graph)
    }
}

impl std::fmt::Display for Gpu {
    fn fmt(&self, out: &mut std::fmt::Formatter) -> std::fmt::Result {
        write!(out, "GPU {} ({})", self.ordinal, self.name)
    }
}

impl Drop for Gpu {
    fn drop(&mut self) {
        self.release(|| call!(cuStreamDestroy_v2(self.stream)));
    }
}

pub struct Buffer {
    gpu: Rc<Gpu>,
    address: u64,
    pub bytes: usize,
}

impl Buffer {
    pub fn start<T>(&self) -> Pointer<T> {
        self.at(0)
    }

    pub fn at<T>(&self, byte: usize) -> Pointer<T> {
        assert!(byte <= self.bytes);
        Pointer::new(self.address + byte as u64)
    }

    pub fn clear(&self) {
        let (address, bytes, stream) = (self.address, self.bytes.max(1), self.gpu.stream);
        self.gpu.attempt(|| call!(cuMemsetD8Async(address, 0, bytes, stream)));
    }

    /// Copies to the device after all queued work, and waits.
    pub fn write<T: Pod>(&self, byte: usize, values: &[T]) {
        let (from, bytes, stream) = (values.as_ptr().cast(), size_of_val(values), self.gpu.stream);
        self.copy(byte, bytes, |to| call!(cuMemcpyHtoDAsync_v2(to, from, bytes, stream)));
    }

    /// Copies to the host after all queued work, and waits.
    pub fn read<T: Pod>(&self, byte: usize, values: &mut [T]) {
        let (bytes, to, stream) =
            (size_of_val(values), values.as_mut_ptr().cast(), self.gpu.stream);
        self.copy(byte, bytes, |from| call!(cuMemcpyDtoHAsync_v2(to, from, bytes, stream)));
    }

    fn copy(&self, byte: usize, bytes: usize, queue: impl FnOnce(u64) -> Result<()>) {
        assert!(byte + bytes <= self.bytes);
        if bytes > 0 {
            self.gpu.attempt(|| queue(self.address + byte as u64));
            self.gpu.wait();
        }
    }
}

impl Drop for Buffer {
    fn drop(&mut self) {
        self.gpu.release(|| call!(cuMemFree_v2(self.address)));
    }
}

/// Host memory that the device copies at full speed.
pub struct Pinned {
    gpu: Rc<Gpu>,
    start: *mut c_void,
    bytes: usize,
}

impl Pinned {
    pub fn bytes(&mut self) -> &mut [u8] {
        // SAFETY: the memory is ours and initialised, and every copy has ended when it returns.
        unsafe { std::slice::from_raw_parts_mut(self.start.cast(), self.bytes) }
    }
}

impl Drop for Pinned {
    fn drop(&mut self) {
        self.gpu.release(|| call!(cuMemFreeHost(self.start)));
    }
}

pub struct Module {
    gpu: Rc<Gpu>,
    raw: sys::CUmodule,
}

/// A kernel whose one argument is an `A`. Its module must outlive its use.
#[derive(Clone, Copy)]
pub struct Kernel<A> {
    raw: sys::CUfunction,
    threads: u32,
    shared: u32,
    arguments: std::marker::PhantomData<A>,
}

/// A kernel, its grid of blocks, and its argument.
pub type Launch<A> = (Kernel<A>, [usize; 3], A);

impl Module {
    pub fn kernel<A>(&self, name: &CStr, threads: usize, shared: usize) -> Result<Kernel<A>> {
        let mut raw = null_mut();
        call!(cuModuleGetFunction(&mut raw, self.raw, name.as_ptr()))?;
        let limit = CUfunction_attribute::CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES;
        call!(cuFuncSetAttribute(raw, limit, shared as c_int))?;
        let (threads, shared) = (threads as u32, shared as u32);
        Ok(Kernel { raw, threads, shared, arguments: std::marker::PhantomData })
    }
}

impl<A> Kernel<A> {
    /// Asks for this percentage of the most shared memory that a multiprocessor can set aside.
    pub fn with_carveout(self, percent: c_int) -> Result<Self> {
        let carveout = CUfunction_attribute::CU_FUNC_ATTRIBUTE_PREFERRED_SHARED_MEMORY_CARVEOUT;
        call!(cuFuncSetAttribute(self.raw, carveout, percent))?;
        Ok(self)
    }
}

impl Drop for Module {
    fn drop(&mut self) {
        self.gpu.release(|| call!(cuModuleUnload(self.raw)));
    }
}

pub struct Graph {
    gpu: Rc<Gpu>,
    nodes: sys::CUgraph,
    ready: sys::CUgraphExec,
}

impl Graph {
    pub fn launch(&self) {
        self.gpu.attempt(|| call!(cuGraphLaunch(self.ready, self.gpu.stream)));
    }
}

impl Drop for Graph {
    fn drop(&mut self) {
        if !self.ready.is_null() {
            self.gpu.release(|| call!(cuGraphExecDestroy(self.ready)));
        }
        if !self.nodes.is_null() {
            self.gpu.release(|| call!(cuGraphDestroy(self.nodes)));
        }
    }
}
