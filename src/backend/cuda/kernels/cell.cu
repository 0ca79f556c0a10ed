// Complex numbers, and sums whose order is fixed.
//
// shape.rs joins the files into one source. It puts `Real` and the constants in capitals before
// this file, and the records of records.rs after it.

// The tests' host compiler brings its own version of these two.
#ifndef KERNEL
#define KERNEL(name, Arguments, threads, blocks) \
    extern "C" __global__ void __launch_bounds__(threads, blocks) name(const Arguments a)
extern __shared__ __align__(16) unsigned char shared_bytes[];
#endif

#define INLINE __device__ __forceinline__
#define UNROLLED _Pragma("unroll")
#define ROLLED _Pragma("unroll 1")

using Index = unsigned long long;

template <class Value, int COUNT> struct Array {
    Value at[COUNT];
    INLINE Value &operator[](int index) { return at[index]; }
    INLINE const Value &operator[](int index) const { return at[index]; }
};

struct alignas(2 * sizeof(Real)) Cell {
    Real re, im;
};

INLINE Cell operator+(Cell a, Cell b) { return {a.re + b.re, a.im + b.im}; }
INLINE Cell operator-(Cell a, Cell b) { return {a.re - b.re, a.im - b.im}; }
INLINE Cell operator*(Real factor, Cell a) { return {factor * a.re, factor * a.im}; }
INLINE Cell conjugate(Cell a) { return {a.re, -a.im}; }
INLINE Cell times_i(Cell a) { return {-a.im, a.re}; }
INLINE Cell times_minus_i(Cell a) { return {a.im, -a.re}; }

// a + factor·b. The compiler fuses nothing by itself, since it might choose differently in two
// kernels, and then a state that was loaded would not go on as one that was reached by steps.
INLINE Cell plus(Cell a, Real factor, Cell b) {
    return {fma(factor, b.re, a.re), fma(factor, b.im, a.im)};
}

// For a cell that holds two real points.
INLINE Cell pointwise(Cell a, Cell b) { return {a.re * b.re, a.im * b.im}; }

INLINE Real larger(Real a, Real b) { return b > a ? b : a; }
INLINE int magnitude(int k) { return k < 0 ? -k : k; }

// The wavenumber at an index of a transform, and back.
INLINE int wavenumber(int index) { return 2 * index < N ? index : index - N; }
INLINE int index_of(int k) { return k < 0 ? k + N : k; }

INLINE Cell *shared_cells() { return reinterpret_cast<Cell *>(shared_bytes); }

constexpr unsigned WHOLE_WARP = 0xffffffff;

// Writes to `sums` each value's sum over the block. It overwrites the start of shared memory.
template <int COUNT> INLINE void sum_over_block(Array<double, COUNT> values, double *sums) {
    double *of_warps = reinterpret_cast<double *>(shared_bytes);
    __syncthreads();
    UNROLLED
    for (int i = 0; i < COUNT; i++) {
        UNROLLED
        for (int span = 16; span > 0; span /= 2) {
            values[i] += __shfl_xor_sync(WHOLE_WARP, values[i], span);
        }
        if (threadIdx.x % 32 == 0) of_warps[threadIdx.x / 32 * COUNT + i] = values[i];
    }
    __syncthreads();
    if (threadIdx.x < COUNT) {
        double sum = 0;
        for (unsigned warp = 0; warp < blockDim.x / 32; warp++) {
            sum += of_warps[warp * COUNT + threadIdx.x];
        }
        sums[threadIdx.x] = sum;
    }
}
