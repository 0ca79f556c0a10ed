// A stand-in for a GPU, for tests only. One library answers for the CUDA driver, NVRTC and cuFFT,
// so everything above them runs unchanged. Its NVRTC compiles the kernels' source for the host.
#pragma once

namespace shim {

struct Sides {
    unsigned x, y, z;
};

// What a compiled module exports for each kernel.
struct Kernel {
    void (*call)(const void *argument);
    unsigned long argument_bytes;
    unsigned max_threads;
};

constexpr unsigned SHARED_LIMIT = 227 << 10;

void run_grid(const Kernel &, const void *argument, Sides grid, unsigned threads, unsigned shared);

[[noreturn]] void fail(const char *why);

}  // namespace shim

extern shim::Sides threadIdx, blockIdx, blockDim, gridDim;
extern unsigned char shared_bytes[];

void __syncthreads();
void __syncwarp();
double __shfl_xor_sync(unsigned mask, double value, int lanes);
