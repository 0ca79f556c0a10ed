// The threads of a block, as fibers. Each runs alone from one barrier to the next, and a warp runs
// alone until the whole block must meet; the order flips from block to block. So a missing barrier
// gives a wrong result every time. Shared memory starts as NaN, and writing past its end fails.

#include <setjmp.h>
#include <ucontext.h>

#include <cstdio>
#include <cstdlib>
#include <cstring>

#include "shim.h"

constexpr unsigned MAX_THREADS = 1024, STACK_BYTES = 64 << 10, MARGIN = 4096;

shim::Sides threadIdx, blockIdx, blockDim, gridDim;
alignas(16) unsigned char shared_bytes[shim::SHARED_LIMIT + MARGIN];

void shim::fail(const char *why) {
    fprintf(stderr, "CUDA shim: %s\n", why);
    abort();
}

namespace {

enum class Waiting { ForWarp, ForBlock, Done };

// ucontext only starts a fiber: its own switch makes a system call, and _longjmp does not.
struct Fiber {
    jmp_buf resume;
    bool started;
    Waiting waiting;
    // Shuffles use these in turn, so a lane can offer its next value before all read the last.
    double offered[2];
    unsigned shuffles;
} fibers[MAX_THREADS];

jmp_buf scheduler;
const shim::Kernel *kernel;
const void *argument;

void yield(Waiting waiting) {
    fibers[threadIdx.x].waiting = waiting;
    if (!_setjmp(fibers[threadIdx.x].resume)) _longjmp(scheduler, 1);
}

void serve() {
    for (;;) {
        fibers[threadIdx.x].shuffles = 0;
        kernel->call(argument);
        yield(Waiting::Done);
    }
}

void run_thread(unsigned thread) {
    threadIdx = {thread, 0, 0};
    if (_setjmp(scheduler)) return;
    Fiber &fiber = fibers[threadIdx.x];
    if (fiber.started) _longjmp(fiber.resume, 1);
    fiber.started = true;
    static ucontext_t start;
    getcontext(&start);
    start.uc_stack = {malloc(STACK_BYTES), 0, STACK_BYTES};
    makecontext(&start, serve, 0);
    setcontext(&start);
}

Waiting all_alike(unsigned first, unsigned count) {
    for (unsigned thread = first; thread < first + count; thread++) {
        if (fibers[thread].waiting != fibers[first].waiting)
            shim::fail("a thread missed a barrier");
    }
    return fibers[first].waiting;
}

void run_block(unsigned threads, bool backward) {
    do {
        for (unsigned index = 0; index < threads; index += 32) {
            const unsigned first = backward ? threads - 32 - index : index;
            do {
                for (unsigned lane = 0; lane < 32; lane++)
                    run_thread(first + (backward ? 31 - lane : lane));
            } while (all_alike(first, 32) == Waiting::ForWarp);
        }
    } while (all_alike(0, threads) == Waiting::ForBlock);
}

}  // namespace

void __syncthreads() { yield(Waiting::ForBlock); }
void __syncwarp() { yield(Waiting::ForWarp); }

double __shfl_xor_sync(unsigned mask, double value, int lanes) {
    if (mask != 0xffffffff || lanes >= 32) shim::fail("a shuffle must be among one whole warp");
    const unsigned turn = fibers[threadIdx.x].shuffles++ % 2;
    fibers[threadIdx.x].offered[turn] = value;
    __syncwarp();
    return fibers[threadIdx.x ^ lanes].offered[turn];
}

void shim::run_grid(const Kernel &what, const void *with, Sides grid, unsigned threads,
                    unsigned shared) {
    if (threads % 32 != 0 || threads > MAX_THREADS) fail("a block must be of 1 to 32 whole warps");
    kernel = &what, argument = with, gridDim = grid, blockDim = {threads, 1, 1};
    static bool backward;
    for (unsigned long block = 0; block < 1ul * grid.x * grid.y * grid.z; block++) {
        blockIdx = {unsigned(block % grid.x), unsigned(block / grid.x % grid.y),
                    unsigned(block / grid.x / grid.y)};
        memset(shared_bytes, 0xff, shared + MARGIN);
        run_block(threads, backward = !backward);
        const unsigned char *past = shared_bytes + shared;
        if (past[0] != 0xff || memcmp(past, past + 1, MARGIN - 1))
            fail("a write past shared memory");
    }
}
