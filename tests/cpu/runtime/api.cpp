// The part of CUDA's runtime API that is simulated.
#include <algorithm>
#include <cstdlib>
#include <cstring>
#include <set>
#include <utility>

#include "device.h"

using namespace cpu;

static cudaError_t last_error;
static std::set<cudaStream_t> streams = {0, cudaStreamLegacy, cudaStreamPerThread};
static uintptr_t last_handle = 100;

size_t cpu::stack_limit = 1024, cpu::heap_limit = 8 << 20;
cudaError_t cpu::fail(cudaError_t error) { return last_error = error; }
bool cpu::is_stream(cudaStream_t stream) { return streams.count(stream); }

template <typename T, typename U> static cudaError_t give(T *result, U value) { return *result = (T)value, cudaSuccess; }
static cudaError_t use(cudaStream_t stream) { return is_stream(stream) ? cudaSuccess : fail(cudaErrorInvalidResourceHandle); }

static Kernel *kernel_named(const void *address) {
    Kernel *kernel = kernel_at(address);
    return kernel && kernel->address == address ? kernel : nullptr;
}

cudaError_t cudaGetLastError() { return std::exchange(last_error, cudaSuccess); }
cudaError_t cudaPeekAtLastError() { return last_error; }
const char *cudaGetErrorString(cudaError_t error) { return cudaGetErrorName(error); }
const char *cudaGetErrorName(cudaError_t error) {
    switch (error) {
    case cudaSuccess: return "cudaSuccess";
    case cudaErrorInvalidValue: return "cudaErrorInvalidValue";
    case cudaErrorMemoryAllocation: return "cudaErrorMemoryAllocation";
    case cudaErrorInvalidConfiguration: return "cudaErrorInvalidConfiguration";
    case cudaErrorInvalidDevice: return "cudaErrorInvalidDevice";
    case cudaErrorInvalidResourceHandle: return "cudaErrorInvalidResourceHandle";
    case cudaErrorStreamCaptureUnsupported: return "cudaErrorStreamCaptureUnsupported";
    case cudaErrorStreamCaptureInvalidated: return "cudaErrorStreamCaptureInvalidated";
    default: return "cudaErrorUnknown";
    }
}

cudaError_t cudaGetDevice(int *device) { return give(device, 0); }
cudaError_t cudaGetDeviceCount(int *count) { return give(count, 1); }
cudaError_t cudaSetDevice(int device) { return device ? fail(cudaErrorInvalidDevice) : cudaSuccess; }
cudaError_t cudaDeviceSynchronize() { return invalidate_captures(); }
cudaError_t cudaDeviceReset() { return stack_limit = 1024, heap_limit = 8 << 20, cudaSuccess; }
cudaError_t cudaMemGetInfo(size_t *free, size_t *total) { return *free = *total = 80ull << 30, cudaSuccess; }

cudaError_t cudaDeviceGetAttribute(int *value, cudaDeviceAttr attribute, int) {
    switch (attribute) {
    case cudaDevAttrMaxThreadsPerBlock: return give(value, MAX_THREADS);
    case cudaDevAttrMaxSharedMemoryPerBlock: return give(value, DEFAULT_SHARED);
    case cudaDevAttrMaxSharedMemoryPerBlockOptin: return give(value, MAX_SHARED);
    case cudaDevAttrMaxSharedMemoryPerMultiprocessor: return give(value, MAX_SHARED + 1024);
    case cudaDevAttrReservedSharedMemoryPerBlock: return give(value, 1024);
    case cudaDevAttrMultiProcessorCount: return give(value, MULTIPROCESSORS);
    case cudaDevAttrMaxThreadsPerMultiProcessor: return give(value, 2048);
    case cudaDevAttrMaxBlocksPerMultiprocessor: return give(value, 32);
    case cudaDevAttrMaxRegistersPerBlock:
    case cudaDevAttrMaxRegistersPerMultiprocessor: return give(value, 65536);
    case cudaDevAttrWarpSize: return give(value, 32);
    case cudaDevAttrL2CacheSize: return give(value, 50 << 20);
    case cudaDevAttrComputeCapabilityMajor: return give(value, 9);
    case cudaDevAttrComputeCapabilityMinor: return give(value, 0);
    case cudaDevAttrMemoryPoolsSupported: return give(value, 1);
    default: fault("unsupported: a device attribute");
    }
}

cudaError_t cudaDeviceGetLimit(size_t *value, cudaLimit limit) {
    if (limit != cudaLimitStackSize && limit != cudaLimitMallocHeapSize) fault("unsupported: a limit");
    return give(value, limit == cudaLimitStackSize ? stack_limit : heap_limit);
}
cudaError_t cudaDeviceSetLimit(cudaLimit limit, size_t value) {
    if (limit == cudaLimitStackSize && value > 512 << 10) return fail(cudaErrorInvalidValue);
    if (const cudaError_t status = invalidate_captures()) return status;
    if (limit == cudaLimitStackSize) stack_limit = value;
    if (limit == cudaLimitMallocHeapSize) heap_limit = value;
    return cudaSuccess;
}

cudaError_t cudaFuncGetAttributes(cudaFuncAttributes *attributes, const void *address) {
    const Kernel *kernel = kernel_named(address);
    if (!kernel) return fail(cudaErrorInvalidResourceHandle);
    *attributes = {};
    attributes->sharedSizeBytes = kernel->static_bytes();
    attributes->maxDynamicSharedSizeBytes = kernel->max_dynamic_bytes();
    attributes->maxThreadsPerBlock = kernel->max_threads;
    attributes->numRegs = 32, attributes->ptxVersion = attributes->binaryVersion = 90;
    return cudaSuccess;
}
cudaError_t cudaFuncSetAttribute(const void *address, cudaFuncAttribute attribute, int value) {
    Kernel *kernel = kernel_named(address);
    if (!kernel) return fail(cudaErrorInvalidResourceHandle);
    if (attribute == cudaFuncAttributeMaxDynamicSharedMemorySize) {
        if (value < 0 || value + kernel->static_bytes() > MAX_SHARED) return fail(cudaErrorInvalidValue);
        kernel->opted_in = value + 1;
    }
    // The real one clears an unread error too.
    return last_error = cudaSuccess;
}
cudaError_t cudaGetFuncBySymbol(cudaFunction_t *function, const void *address) { return give(function, address); }
// Of the driver's calls, only cuFuncSetAttribute is there. It leaves the runtime's last error alone.
cudaError_t cudaGetDriverEntryPointByVersion(const char *name, void **entry, unsigned, unsigned long long,
                                             cudaDriverEntryPointQueryResult *) {
    if (strcmp(name, "cuFuncSetAttribute")) fault("unsupported: a call of the driver");
    return give(entry, +[](cudaFunction_t function, int attribute, int value) -> int {
        const cudaError_t unread = last_error, status = cudaFuncSetAttribute(function, (cudaFuncAttribute)attribute, value);
        return last_error = unread, status;
    });
}
cudaError_t cudaLaunchKernel(const void *address, dim3 grid, dim3 block, void **arguments, size_t bytes, cudaStream_t stream) {
    const Kernel *kernel = kernel_named(address);
    if (!kernel) return fail(cudaErrorInvalidResourceHandle);
    if (!kernel->call) fault("unsupported: a kernel with default arguments, launched by its address");
    const cudaError_t unread = cudaGetLastError();
    configure(grid, block, bytes, stream);
    kernel->call(address, arguments);
    const cudaError_t status = last_error;
    last_error = status ?: unread;
    return status;
}
cudaError_t cudaLaunchKernelExC(const cudaLaunchConfig_t *config, const void *address, void **arguments) {
    return cudaLaunchKernel(address, config->gridDim, config->blockDim, arguments, config->dynamicSmemBytes, config->stream);
}
cudaError_t cudaOccupancyMaxActiveBlocksPerMultiprocessorWithFlags(int *blocks, const void *address, int threads,
                                                                   size_t bytes, unsigned) {
    const Kernel *kernel = kernel_named(address);
    if (!kernel || threads <= 0) return fail(cudaErrorInvalidValue);
    if (bytes > kernel->max_dynamic_bytes() || (size_t)threads > kernel->max_threads) return give(blocks, 0);
    const int by_shared = (MAX_SHARED + 1024) / (bytes + kernel->static_bytes() + 1024);
    return give(blocks, std::min({32, 64 / ((threads + 31) / 32), by_shared}));
}
cudaError_t cudaOccupancyMaxActiveBlocksPerMultiprocessor(int *blocks, const void *kernel, int threads, size_t bytes) {
    return cudaOccupancyMaxActiveBlocksPerMultiprocessorWithFlags(blocks, kernel, threads, bytes, 0);
}

cudaError_t cudaStreamCreate(cudaStream_t *stream) { return give(stream, *streams.insert((cudaStream_t)++last_handle).first); }
cudaError_t cudaStreamCreateWithFlags(cudaStream_t *stream, unsigned) { return cudaStreamCreate(stream); }
cudaError_t cudaStreamDestroy(cudaStream_t stream) { return use(stream) ?: (streams.erase(stream), cudaSuccess); }
cudaError_t cudaStreamSynchronize(cudaStream_t stream) { return use(stream) ?: invalidate_captures(); }
cudaError_t cudaStreamWaitEvent(cudaStream_t stream, cudaEvent_t, unsigned) { return use(stream); }

cudaError_t cudaEventCreate(cudaEvent_t *event) { return give(event, ++last_handle); }
cudaError_t cudaEventCreateWithFlags(cudaEvent_t *event, unsigned) { return cudaEventCreate(event); }
cudaError_t cudaEventRecord(cudaEvent_t, cudaStream_t stream) { return use(stream); }
cudaError_t cudaEventSynchronize(cudaEvent_t) { return cudaSuccess; }
cudaError_t cudaEventDestroy(cudaEvent_t) { return cudaSuccess; }
cudaError_t cudaEventElapsedTime(float *time, cudaEvent_t, cudaEvent_t) { return give(time, 1); }

cudaError_t cudaMalloc(void **address, size_t bytes) {
    if (is_on_device()) return (*address = heap_allocate(bytes)) ? cudaSuccess : cudaErrorMemoryAllocation;
    return invalidate_captures() ?: (*address = device_allocate(bytes)) ? cudaSuccess : fail(cudaErrorMemoryAllocation);
}
cudaError_t cudaFree(void *address) {
    if (is_on_device()) return heap_free(address), cudaSuccess;
    return invalidate_captures() ?: !address || device_free(address) ? cudaSuccess : fail(cudaErrorInvalidValue);
}
// A graph keeps the memory that it allocates.
cudaError_t cudaMallocAsync(void **address, size_t bytes, cudaStream_t stream) {
    return is_capturing(stream) ? give(address, device_allocate(bytes)) : use(stream) ?: cudaMalloc(address, bytes);
}
cudaError_t cudaFreeAsync(void *address, cudaStream_t stream) {
    return is_capturing(stream) ? cudaSuccess : use(stream) ?: cudaFree(address);
}
cudaError_t cudaMemPoolCreate(cudaMemPool_t *pool, const cudaMemPoolProps *) { return give(pool, ++last_handle); }
cudaError_t cudaMemPoolDestroy(cudaMemPool_t) { return cudaSuccess; }
cudaError_t cudaMemPoolSetAttribute(cudaMemPool_t pool, cudaMemPoolAttr, void *) {
    return pool ? cudaSuccess : fail(cudaErrorInvalidValue);
}
cudaError_t cudaMallocFromPoolAsync(void **address, size_t bytes, cudaMemPool_t pool, cudaStream_t stream) {
    return pool ? cudaMallocAsync(address, bytes, stream) : fail(cudaErrorInvalidValue);
}

cudaError_t cudaMemcpy(void *to, const void *from, size_t bytes, cudaMemcpyKind) { return memmove(to, from, bytes), cudaSuccess; }
cudaError_t cudaMemcpyAsync(void *to, const void *from, size_t bytes, cudaMemcpyKind kind, cudaStream_t stream) {
    return enqueue(stream, [=] { cudaMemcpy(to, from, bytes, kind); });
}
cudaError_t cudaMemcpyToSymbolAsync(const void *symbol, const void *from, size_t bytes, size_t offset, cudaMemcpyKind kind,
                                    cudaStream_t stream) {
    return cudaMemcpyAsync((char *)symbol + offset, from, bytes, kind, stream);
}
cudaError_t cudaMemset(void *to, int value, size_t bytes) { return memset(to, value, bytes), cudaSuccess; }
cudaError_t cudaMemsetAsync(void *to, int value, size_t bytes, cudaStream_t stream) {
    return enqueue(stream, [=] { cudaMemset(to, value, bytes); });
}
