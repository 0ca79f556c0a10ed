// The driver, NVRTC and cuFFT, as strict as their documentation allows them to be: queued work
// waits until the stream is synchronised, memory starts as NaN and ends at an unmapped page, and a
// launch is refused past its limits.

#include <dlfcn.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <complex>
#include <cstring>
#include <fstream>
#include <functional>
#include <map>
#include <string>
#include <vector>

#include "shim.h"

namespace {

enum Result {
    SUCCESS = 0,
    INVALID_VALUE = 1,
    OUT_OF_MEMORY = 2,
    NOT_FOUND = 500,
    LAUNCH_FAILED = 719
};

struct Function {
    const shim::Kernel *kernel;
    unsigned shared_limit = 48 << 10;
};

// CUDA_KERNEL_NODE_PARAMS_v2, up to the fields that matter.
struct Launch {
    Function *function;
    shim::Sides grid, block;
    unsigned shared;
    void **arguments;
};

using Work = std::function<void()>;

struct Node {
    Work work;
    int depth;
};

struct Plan {
    long long n, stride, distance, count;
    int type;
    void *stream;
};

std::vector<Work> queued;
std::map<char *, size_t> allocations;
std::vector<Plan> plans;
void *current_context;

const size_t PAGE = getpagesize();
size_t round_up(size_t bytes, size_t unit) { return (bytes + unit - 1) / unit * unit; }

bool on_device(const void *start, size_t bytes) {
    auto after = allocations.upper_bound((char *)start);
    if (after-- == allocations.begin()) return false;
    return (char *)start + bytes <= after->first + after->second;
}

Result queue(void *stream, bool valid, Work work) {
    if (!stream || !current_context || !valid || !work) return INVALID_VALUE;
    queued.push_back(work);
    return SUCCESS;
}

Work prepare(const Launch &launch) {
    const auto [function, grid, block, shared, arguments] = launch;
    const shim::Kernel &kernel = *function->kernel;
    if (!grid.x || !grid.y || !grid.z || grid.y > 65535 || grid.z > 65535) return nullptr;
    if (block.x > kernel.max_threads || block.y * block.z != 1) return nullptr;
    if (shared > function->shared_limit) return nullptr;
    std::vector<char> argument((char *)*arguments, (char *)*arguments + kernel.argument_bytes);
    return [=, &kernel] {
        shim::run_grid(kernel, argument.data(), launch.grid, launch.block.x, launch.shared);
    };
}

template <class Real>
int transform(int handle, int type, std::complex<Real> *in, std::complex<Real> *out, int sign) {
    const Plan p = plans.at(handle);
    const size_t bytes = ((p.n - 1) * p.stride + (p.count - 1) * p.distance + 1) * sizeof *in;
    return queue(p.stream, p.type == type && on_device(in, bytes) && on_device(out, bytes), [=] {
        std::vector<std::complex<double>> turns(p.n), line(p.n);
        for (int j = 0; j < p.n; j++) turns[j] = std::polar(1.0, sign * 2 * M_PI * j / p.n);
        for (long long first = 0; first < p.count * p.distance; first += p.distance) {
            for (int j = 0; j < p.n; j++) line[j] = in[first + j * p.stride];
            for (int k = 0; k < p.n; k++) {
                std::complex<double> sum;
                for (int j = 0; j < p.n; j++) sum += line[j] * turns[j * k % int(p.n)];
                out[first + k * p.stride] = sum;
            }
        }
    });
}

}  // namespace

extern "C" {

// Tests read and set these.
long shim_free_bytes = 1l << 30, shim_launches_left = -1, shim_bytes_to_host = 0;

// Writes a result and succeeds.
#define GIVE(place, value) return *(place) = (value), SUCCESS

int cuInit(unsigned) { return SUCCESS; }
int cuDriverGetVersion(int *version) { GIVE(version, 13000); }
int cuDeviceGetCount(int *count) { GIVE(count, 1); }
int cuDeviceGet(int *device, int ordinal) { return *device = 0, ordinal ? INVALID_VALUE : SUCCESS; }
int cuDeviceGetName(char *name, int length, int) { return strncpy(name, "shim", length), SUCCESS; }
int cuDeviceGetUuid_v2(char *uuid, int) { return memset(uuid, 1, 16), SUCCESS; }
int cuGetErrorString(int, const char **text) { GIVE(text, "refused by the shim"); }
int cuDevicePrimaryCtxRetain(void **context, int) { GIVE(context, &queued); }
int cuCtxSetCurrent(void *context) { GIVE(&current_context, context); }
int cuStreamCreate(void **stream, unsigned) { GIVE(stream, &queued); }
int cuStreamDestroy_v2(void *) { return SUCCESS; }
int cuMemGetInfo_v2(size_t *free, size_t *) { GIVE(free, shim_free_bytes); }

// L2 bytes, the two parts of the compute capability, and shared bytes in a block.
int cuDeviceGetAttribute(int *value, int which, int) {
    GIVE(
        value,
        (std::map<int, int>{{38, 50 << 20}, {75, 9}, {76, 0}, {97, shim::SHARED_LIMIT}}.at(which)));
}

int cuStreamSynchronize(void *) {
    for (Work &work : queued) work();
    queued.clear();
    return shim_launches_left == 0 ? LAUNCH_FAILED : SUCCESS;
}

int cuMemAlloc_v2(char **start, size_t bytes) {
    if (bytes == 0 || !current_context) return INVALID_VALUE;
    if (long(bytes) > shim_free_bytes) return OUT_OF_MEMORY;
    const size_t mapped = round_up(bytes, PAGE);
    char *pages =
        (char *)mmap(nullptr, mapped + 2 * PAGE, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    mprotect(pages + PAGE, mapped, PROT_READ | PROT_WRITE);
    memset(pages + PAGE, 0xff, mapped);
    *start = pages + PAGE + mapped - round_up(bytes, 16);
    shim_free_bytes -= allocations[*start] = bytes;
    return SUCCESS;
}

int cuMemFree_v2(char *start) {
    const size_t bytes = allocations.at(start);
    munmap(start - size_t(start) % PAGE - PAGE, round_up(bytes, PAGE) + 2 * PAGE);
    shim_free_bytes += bytes;
    return allocations.erase(start), SUCCESS;
}

int cuMemHostAlloc(void **start, size_t bytes, unsigned) { GIVE(start, malloc(bytes)); }
int cuMemFreeHost(void *start) { return free(start), SUCCESS; }

int cuMemsetD8Async(void *to, unsigned char value, size_t bytes, void *stream) {
    return queue(stream, on_device(to, bytes), [=] { memset(to, value, bytes); });
}

int cuMemcpyHtoDAsync_v2(void *to, const void *from, size_t bytes, void *stream) {
    return queue(stream, on_device(to, bytes) && !on_device(from, 1),
                 [=] { memcpy(to, from, bytes); });
}

int cuMemcpyDtoHAsync_v2(void *to, const void *from, size_t bytes, void *stream) {
    shim_bytes_to_host += bytes;
    return queue(stream, on_device(from, bytes) && !on_device(to, 1),
                 [=] { memcpy(to, from, bytes); });
}

// A "cubin" is the path of a shared library.
int cuModuleLoadData(void **module, const char *path) {
    return (*module = dlopen(path, RTLD_NOW)) ? SUCCESS : INVALID_VALUE;
}

int cuModuleUnload(void *module) { return dlclose(module); }

int cuModuleGetFunction(Function **function, void *module, const char *name) {
    *function =
        new Function{(shim::Kernel *)dlsym(module, (std::string("kernel_") + name).c_str())};
    return (*function)->kernel ? SUCCESS : NOT_FOUND;
}

// 8 is the most dynamic shared memory, and 9 the carve-out in percent.
int cuFuncSetAttribute(Function *function, int which, unsigned value) {
    if (which == 8 && value <= shim::SHARED_LIMIT) GIVE(&function->shared_limit, value);
    return which == 9 && value <= 100 ? SUCCESS : INVALID_VALUE;
}

int cuLaunchKernel(Function *function, unsigned gx, unsigned gy, unsigned gz, unsigned bx,
                   unsigned by, unsigned bz, unsigned shared, void *stream, void **arguments,
                   void **extra) {
    shim_launches_left -= shim_launches_left > 0;
    return queue(stream, !extra,
                 prepare({function, {gx, gy, gz}, {bx, by, bz}, shared, arguments}));
}

using Graph = std::vector<Node *>;

int cuGraphCreate(Graph **graph, unsigned) { GIVE(graph, new Graph); }

int cuGraphAddKernelNode_v2(Node **node, Graph *graph, Node **after, size_t count,
                            const Launch *launch) {
    graph->push_back(*node = new Node{prepare(*launch), 0});
    for (size_t i = 0; i < count; i++)
        (*node)->depth = std::max((*node)->depth, after[i]->depth + 1);
    return (*node)->work ? SUCCESS : INVALID_VALUE;
}

// Independent chains take turns, so that any memory which they share spoils the result.
int cuGraphInstantiateWithFlags(std::vector<Node> **ready, Graph *graph, unsigned long long) {
    *ready = new std::vector<Node>;
    for (Node *node : *graph) (*ready)->push_back(*node);
    std::sort((*ready)->begin(), (*ready)->end(),
              [](auto &a, auto &b) { return a.depth < b.depth; });
    return SUCCESS;
}

int cuGraphLaunch(std::vector<Node> *ready, void *stream) {
    return queue(stream, true, [=] {
        for (Node &node : *ready) node.work();
    });
}

int cuGraphExecDestroy(std::vector<Node> *ready) { return delete ready, SUCCESS; }

int cuGraphDestroy(Graph *graph) {
    for (Node *node : *graph) delete node;
    return delete graph, SUCCESS;
}

// A program is the path of its source, and then that of its library. FOLDER holds this shim.
int nvrtcVersion(int *major, int *minor) { GIVE(major, *minor = 0); }

int nvrtcCreateProgram(std::string **program, const char *source, const char *, int, void *,
                       void *) {
    *program = new std::string(FOLDER "/" + std::to_string(getpid()) + "-" +
                               std::to_string(std::hash<std::string>()(source)));
    return std::ofstream(**program + ".cpp") << source ? SUCCESS : INVALID_VALUE;
}

int nvrtcCompileProgram(std::string *program, int, const char **) {
    setenv("SHIM_FOLDER", FOLDER, 1), setenv("SHIM_PROGRAM", program->c_str(), 1);
    *program += ".so";
    return system(R"(cd "$SHIM_FOLDER" && c++ -std=c++17 -O1 -w -fno-strict-aliasing -fPIC -shared \
        -march=native -ffp-contract=off -include device.h "$SHIM_PROGRAM.cpp" "$SHIM_FOLDER/libcuda.so" -o "$SHIM_PROGRAM.so")")
               ? 6
               : SUCCESS;
}

int nvrtcGetProgramLogSize(void *, size_t *size) { GIVE(size, 1); }
int nvrtcGetProgramLog(void *, char *log) { GIVE(log, 0); }
int nvrtcGetCUBINSize(std::string *program, size_t *size) { GIVE(size, program->size() + 1); }
int nvrtcGetCUBIN(std::string *program, char *cubin) {
    return strcpy(cubin, program->c_str()), SUCCESS;
}
int nvrtcDestroyProgram(std::string **program) { return delete *program, SUCCESS; }

int cufftCreate(int *handle) { GIVE(handle, (plans.emplace_back(), plans.size() - 1)); }
int cufftDestroy(int handle) { GIVE(&plans.at(handle), Plan{}); }
int cufftSetStream(int handle, void *stream) { GIVE(&plans.at(handle).stream, stream); }

int cufftMakePlanMany64(int handle, int rank, long long *n, long long *in, long long stride,
                        long long distance, long long *out, long long out_stride,
                        long long out_distance, int type, long long count, size_t *work_bytes) {
    if (rank != 1 || !in || !out || stride != out_stride || distance != out_distance || count < 1) {
        return INVALID_VALUE;
    }
    plans.at(handle) = {*n, stride, distance, count, type, nullptr};
    GIVE(work_bytes, 0);
}

int cufftExecC2C(int handle, std::complex<float> *in, std::complex<float> *out, int sign) {
    return transform(handle, 0x29, in, out, sign);
}

int cufftExecZ2Z(int handle, std::complex<double> *in, std::complex<double> *out, int sign) {
    return transform(handle, 0x69, in, out, sign);
}
}
