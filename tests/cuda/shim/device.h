// The part of CUDA C that the kernels use. The host compiler reads this before their source.
#include "shim.h"

#define __device__
#define __forceinline__ inline

#define KERNEL(name, Arguments, threads, blocks)                                                   \
    static void name##_body(const Arguments a);                                                    \
    extern "C" const shim::Kernel kernel_##name = {                                                \
        [](const void *a) { name##_body(*static_cast<const Arguments *>(a)); }, sizeof(Arguments), \
        threads};                                                                                  \
    static void name##_body(const Arguments a)

struct alignas(8) float2 {
    float x, y;
};

struct alignas(16) double2 {
    double x, y;
};

template <class T> T min(T a, T b) { return a < b ? a : b; }
template <class T> T max(T a, T b) { return a < b ? b : a; }
template <class T> T fabs(T a) { return a < 0 ? -a : a; }
template <class T> void atomicAdd(T *sum, T value) { *sum += value; }
template <class T> T __ldcs(const T *from) { return *from; }
template <class T> void __stcs(T *to, T value) { *to = value; }

inline float fma(float a, float b, float c) { return __builtin_fmaf(a, b, c); }
inline double fma(double a, double b, double c) { return __builtin_fma(a, b, c); }
inline float sqrtf(float a) { return __builtin_sqrtf(a); }

inline long long __double_as_longlong(double value) {
    long long bits;
    __builtin_memcpy(&bits, &value, sizeof bits);
    return bits;
}

inline void atomicMax(unsigned long long *most, unsigned long long value) {
    *most = max(*most, value);
}
