// What nvcc gives every .cu file, for g++. Types and the runtime's declarations come from NVIDIA's own headers.
#include <alloca.h>
#include <assert.h>
#include <float.h>
#include <limits.h>
#include <math.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include <new>
#include <type_traits>
#include <utility>
#include <vector>

#include <cuda_runtime.h>

#include "cpu_runtime.h"

// translate.py replaces these three once macros are expanded.
#undef __global__
#undef __shared__
#undef __launch_bounds__

#undef __forceinline__
#define __forceinline__ inline
#undef __align__
#define __align__(bytes) __attribute__((aligned(bytes)))
#undef alloca
#define alloca(bytes) __builtin_alloca(cpu::count_alloca(bytes))
#define __builtin_assume(condition) ((condition) ? (void)0 : __builtin_unreachable())
#define __CUDACC__ 1
#define __CUDACC_VER_MAJOR__ 13
#define __CUDACC_VER_MINOR__ 0

namespace cpu {
template <typename Body> void run_kernel_body(const void *body) { Body(*(const Body *)body)(); }

// Always inlined, since the runtime knows a kernel by the address that it is called from.
template <typename Body> __attribute__((always_inline)) inline void kernel(const Body &body) {
    launch(run_kernel_body<Body>, &body, sizeof body);
}

// Calls a kernel with its arguments in an array, as cudaLaunchKernel() has them.
template <typename Signature> struct Caller;
template <typename... Parameter> struct Caller<void(Parameter...)> {
    template <size_t... At> static void spread(const void *kernel, void **arguments, std::index_sequence<At...>) {
        ((void (*)(Parameter...))kernel)(*(Parameter *)arguments[At]...);
    }
    static void call(const void *kernel, void **arguments) { spread(kernel, arguments, std::index_sequence_for<Parameter...>()); }
};

constexpr int first(int threads, int = 0, int = 0) { return threads; }
template <typename T> struct Same { typedef T type; };

// Unchecked, so that no other thread runs between the load and the store.
template <typename T, typename F> __attribute__((no_sanitize_address)) T atomic(T *address, F next) {
    check_atomic(address, sizeof(T));
    const T old = *address;
    *address = next(old);
    return old;
}

template <typename T> T shuffle(unsigned mask, T value, int source) {
    unsigned long long bits = 0;
    memcpy(&bits, &value, sizeof value);
    bits = warp_values(mask, bits)[source];
    memcpy(&value, &bits, sizeof value);
    return value;
}

template <typename To, typename From> To bit_cast(From value) { return __builtin_bit_cast(To, value); }
}  // namespace cpu

template <typename T> cudaError_t cudaFuncGetAttributes(cudaFuncAttributes *attributes, T *kernel) {
    return cudaFuncGetAttributes(attributes, (const void *)kernel);
}
template <typename T>
cudaError_t cudaOccupancyMaxPotentialBlockSize(int *grid, int *block, T *kernel, size_t = 0, int most = 0) {
    cudaFuncAttributes attributes;
    const cudaError_t status = cudaFuncGetAttributes(&attributes, kernel);
    *block = most && most < attributes.maxThreadsPerBlock ? most : attributes.maxThreadsPerBlock;
    *grid = 2048 / *block * 132;
    return status;
}
template <typename T> cudaError_t cudaFuncSetAttribute(T *kernel, cudaFuncAttribute attribute, int value) {
    return cudaFuncSetAttribute((const void *)kernel, attribute, value);
}
template <typename T>
cudaError_t cudaMemcpyToSymbol(const T &symbol, const void *from, size_t bytes, size_t offset = 0,
                               cudaMemcpyKind = cudaMemcpyHostToDevice) {
    return cudaMemcpy((char *)&symbol + offset, from, bytes, cudaMemcpyDefault);
}
template <typename T>
cudaError_t cudaMemcpyFromSymbol(void *to, const T &symbol, size_t bytes, size_t offset = 0,
                                 cudaMemcpyKind = cudaMemcpyDeviceToHost) {
    return cudaMemcpy(to, (const char *)&symbol + offset, bytes, cudaMemcpyDefault);
}

const int warpSize = 32;
// The stand-in heap has no alignment above 16 bytes.
inline void *__nv_aligned_device_malloc(size_t size, size_t) { return malloc(size); }
inline void __syncthreads() { cpu::barrier(0); }
inline int __syncthreads_count(int vote) { return cpu::barrier(vote != 0); }
inline int __syncthreads_or(int vote) { return cpu::barrier(vote != 0) != 0; }
inline int __syncthreads_and(int vote) { return cpu::barrier(vote == 0) == 0; }
inline void __threadfence() {}
inline void __threadfence_block() {}
inline void __threadfence_system() {}
inline void __nanosleep(unsigned) {}
inline void __trap() { cpu::fault("trap"); }

inline unsigned __activemask() { return 1u << cpu::lane(); }
inline void __syncwarp(unsigned mask = ~0u) { cpu::warp_values(mask, 0); }
inline unsigned __ballot_sync(unsigned mask, int vote) {
    const unsigned long long *votes = cpu::warp_values(mask, vote != 0);
    unsigned ballot = 0;
    for (int lane = 0; lane < 32; lane++) ballot |= (unsigned)votes[lane] << lane;
    return ballot;
}
inline int __any_sync(unsigned mask, int vote) { return __ballot_sync(mask, vote) != 0; }
inline int __all_sync(unsigned mask, int vote) { return __ballot_sync(mask, !vote) == 0; }
template <typename T> T __shfl_sync(unsigned mask, T value, int source, int width = 32) {
    return cpu::shuffle(mask, value, cpu::lane() / width * width + (source & (width - 1)));
}
template <typename T> T __shfl_up_sync(unsigned mask, T value, int step, int width = 32) {
    return cpu::shuffle(mask, value, cpu::lane() - (cpu::lane() % width >= step ? step : 0));
}
template <typename T> T __shfl_down_sync(unsigned mask, T value, int step, int width = 32) {
    return cpu::shuffle(mask, value, cpu::lane() + (cpu::lane() % width + step < width ? step : 0));
}
template <typename T> T __shfl_xor_sync(unsigned mask, T value, int bits, int width = 32) {
    const int source = cpu::lane() ^ bits;
    return cpu::shuffle(mask, value, source / width <= cpu::lane() / width ? source : cpu::lane());
}

// Only for the types that CUDA has them for, so that a patch which asks for another does not build.
#define CPU_ATOMIC(name, T, next) \
    inline T name(T *address, T value) { return cpu::atomic(address, [value](T old) -> T { return next; }); }
#define CPU_INTEGER_ATOMIC(name, next) \
    CPU_ATOMIC(name, int, next) CPU_ATOMIC(name, unsigned, next) CPU_ATOMIC(name, unsigned long long, next)
CPU_INTEGER_ATOMIC(atomicAdd, old + (unsigned long long)value)
CPU_INTEGER_ATOMIC(atomicExch, value)
CPU_INTEGER_ATOMIC(atomicMin, old < value ? old : value)
CPU_INTEGER_ATOMIC(atomicMax, old > value ? old : value)
CPU_INTEGER_ATOMIC(atomicAnd, old & value)
CPU_INTEGER_ATOMIC(atomicOr, old | value)
CPU_INTEGER_ATOMIC(atomicXor, old ^ value)
CPU_ATOMIC(atomicAdd, float, old + value)
CPU_ATOMIC(atomicAdd, double, old + value)
CPU_ATOMIC(atomicSub, int, old - (unsigned)value)
CPU_ATOMIC(atomicSub, unsigned, old - value)
CPU_ATOMIC(atomicExch, float, value)
CPU_ATOMIC(atomicMin, long long, old < value ? old : value)
CPU_ATOMIC(atomicMax, long long, old > value ? old : value)
CPU_ATOMIC(atomicInc, unsigned, old >= value ? 0 : old + 1)
CPU_ATOMIC(atomicDec, unsigned, old == 0 || old > value ? value : old - 1)
inline float2 atomicAdd(float2 *address, float2 value) {
    if (!__isGlobal(address)) cpu::fault("a vector atomic outside global memory");
    return cpu::atomic(address, [value](float2 old) { return float2{old.x + value.x, old.y + value.y}; });
}
template <typename T> T atomicCAS(T *address, typename cpu::Same<T>::type expected, typename cpu::Same<T>::type value) {
    return cpu::atomic(address, [=](T old) { return old == expected ? value : old; });
}

#define CPU_MIN_MAX(T, A, B)                                    \
    inline T min(A a, B b) { return (T)a < (T)b ? (T)a : (T)b; } \
    inline T max(A a, B b) { return (T)a > (T)b ? (T)a : (T)b; }
#define CPU_INTEGER_MIN_MAX(T)                                           \
    CPU_MIN_MAX(T, T, T) CPU_MIN_MAX(unsigned T, unsigned T, unsigned T) \
    CPU_MIN_MAX(unsigned T, T, unsigned T) CPU_MIN_MAX(unsigned T, unsigned T, T)
#define CPU_FLOAT_MIN_MAX(T, A, B)                      \
    inline T min(A a, B b) { return fmin((T)a, (T)b); } \
    inline T max(A a, B b) { return fmax((T)a, (T)b); }
CPU_INTEGER_MIN_MAX(int)
CPU_INTEGER_MIN_MAX(long)
CPU_INTEGER_MIN_MAX(long long)
CPU_FLOAT_MIN_MAX(float, float, float)
CPU_FLOAT_MIN_MAX(double, double, double)
CPU_FLOAT_MIN_MAX(double, float, double)
CPU_FLOAT_MIN_MAX(double, double, float)

template <typename T> T __ldg(const T *address) {
    if (!__isGlobal(address)) cpu::fault("__ldg outside global memory");
    return *address;
}
inline int __popc(unsigned bits) { return __builtin_popcount(bits); }
inline int __popcll(unsigned long long bits) { return __builtin_popcountll(bits); }
inline int __clz(int bits) { return bits ? __builtin_clz(bits) : 32; }
inline int __ffs(int bits) { return __builtin_ffs(bits); }
inline int __mul24(int a, int b) { return a * b; }
inline unsigned __umul24(unsigned a, unsigned b) { return a * b; }
inline int __float_as_int(float value) { return cpu::bit_cast<int>(value); }
inline unsigned __float_as_uint(float value) { return cpu::bit_cast<unsigned>(value); }
inline float __int_as_float(int bits) { return cpu::bit_cast<float>(bits); }
inline float __uint_as_float(unsigned bits) { return cpu::bit_cast<float>(bits); }
inline long long __double_as_longlong(double value) { return cpu::bit_cast<long long>(value); }
inline double __longlong_as_double(long long bits) { return cpu::bit_cast<double>(bits); }
inline float __fadd_rn(float a, float b) { return a + b; }
inline float __fmul_rn(float a, float b) { return a * b; }
inline float __fmaf_rn(float a, float b, float c) { return fmaf(a, b, c); }
inline float __fdividef(float a, float b) { return a / b; }
inline float __saturatef(float value) { return fminf(fmaxf(value, 0), 1); }
inline float rsqrtf(float value) { return 1 / sqrtf(value); }
inline double rsqrt(double value) { return 1 / sqrt(value); }
#define __expf expf
#define __logf logf
#define __powf powf
#define __sinf sinf
#define __cosf cosf
