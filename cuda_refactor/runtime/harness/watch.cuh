/* Put before each file of an instrumented build. It brings out faults that an ordinary run can hide: it fills new memory
   with junk, tracks the device heap, checks new arrays' bounds and delays warps. Valid C, for host files. */
#ifndef CUDA_REFACTOR_SKEW
/* The addresses that a pointer into one of a diff's own buffers may reach. */
typedef struct { size_t begin, end; } cuda_refactor_extent;

#ifdef __CUDACC__
#ifndef __CUDACC_RTC__
#include <dlfcn.h>

/* The support header says which storage the next launch gets. */
static __attribute__((unused)) void cuda_refactor_tell_probe(int storage) {
    const char *path = getenv("CUDA_INJECTION64_PATH");
    void *probe = path ? dlopen(path, RTLD_NOW | RTLD_NOLOAD) : 0;
    void *note = probe ? dlsym(probe, "cuda_refactor_note_storage") : 0;
    if (note) ((void (*)(int))note)(storage);
}
#define CUDA_REFACTOR_ON_LAUNCH(kernel, memory) cuda_refactor_tell_probe(memory)
#endif

extern "C++" {
static __device__ cuda_refactor_watch *volatile cuda_refactor_watched; /* set by the probe, if there is one */

static __device__ __forceinline__ int cuda_refactor_junk() {
    const cuda_refactor_watch *watch = cuda_refactor_watched;
    const int junk = watch ? (int)watch->launch.junk : 0xc3;
    if (junk == 0x7c && threadIdx.x % 4 == 1) return 0; /* which an unsigned minimum or a mask does not absorb */
    return junk == 0xc3 && threadIdx.x % 4 == 3 ? 0xff : junk; /* NaN, which even a factor of zero does not absorb */
}

/* A block of the heap is aligned. */
static __device__ __forceinline__ void cuda_refactor_fill(void *block, size_t size) {
    const unsigned junk = cuda_refactor_junk() * 0x01010101u;
#pragma unroll 1
    for (size_t i = 0; i < size / 4; i++) ((volatile unsigned *)block)[i] = junk;
#pragma unroll 1
    for (size_t i = size / 4 * 4; i < size; i++) ((volatile unsigned char *)block)[i] = (unsigned char)junk;
}

/* Replaces `old` by `now` among the slots that a block's address can have. */
static __device__ __forceinline__ void cuda_refactor_swap(void *block, size_t old, size_t now, size_t size) {
    cuda_refactor_watch *watch = cuda_refactor_watched;
    if (!watch || !block) return;
    atomicAdd(&watch->live_blocks, now ? 1ull : ~0ull);
    if (now) watch->launch.allocates = 1;
    const size_t first = (size_t)block * 0x9e3779b97f4a7c15ull >> 40;
#pragma unroll 1
    for (size_t i = first; i < first + 64; i++) {
        cuda_refactor_heap_block *slot = &watch->blocks[i % cuda_refactor_heap_slots];
        if (atomicCAS(&slot->address, (unsigned long long)old, (unsigned long long)now) != old) continue;
        if (now) slot->size = size;
        return;
    }
}

static __host__ __device__ __forceinline__ void *cuda_refactor_malloc(size_t size) {
    void *block = malloc(size);
#ifdef __CUDA_ARCH__
    if (block) cuda_refactor_fill(block, size);
    cuda_refactor_swap(block, 0, (size_t)block, size);
#endif
    return block;
}

static __host__ __device__ __forceinline__ void cuda_refactor_free(void *block) {
#ifdef __CUDA_ARCH__
    cuda_refactor_swap(block, (size_t)block, 0, 0);
#endif
    free(block);
}

/* The compiler may take a variable that was never set for any value that suits it, such as zero. */
template <typename T> static __host__ __device__ __forceinline__ void cuda_refactor_unset(T &variable) {
#ifdef __CUDA_ARCH__
    if (__is_trivial(T)) memset((void *)&reinterpret_cast<const volatile char &>(variable), cuda_refactor_junk(), sizeof(T));
#endif
}

template <typename T, size_t count, typename Index>
static __host__ __device__ __forceinline__ Index cuda_refactor_checked(T (&)[count], Index index, int line, int) {
#ifdef __CUDA_ARCH__
    if ((unsigned long long)index >= count && cuda_refactor_watched) cuda_refactor_watched->overrun_line = line;
#else
    if ((unsigned long long)index >= count) abort();
#endif
    return index;
}

template <typename T, typename Index>
static __host__ __device__ __forceinline__ Index cuda_refactor_checked(const T &, Index index, int, long) {
    return index;
}

/* An array's first element, or for anything else a value that passes any check. */
template <typename T, size_t count> static __host__ __device__ __forceinline__ T &cuda_refactor_row(T (&array)[count], int) {
    return array[0];
}
template <typename T> static __host__ __device__ __forceinline__ int cuda_refactor_row(const T &, long) { return 0; }

static __host__ __device__ __forceinline__ cuda_refactor_extent
cuda_refactor_span(const volatile void *begin, size_t bytes) {
    const cuda_refactor_extent extent = {(size_t)begin, (size_t)begin + bytes};
    return extent;
}

static __host__ __device__ __forceinline__ size_t cuda_refactor_dynamic_bytes() {
    unsigned bytes = 0;
#ifdef __CUDA_ARCH__
    asm("mov.u32 %0, %%dynamic_smem_size;" : "=r"(bytes));
#endif
    return bytes;
}

static __host__ __device__ __forceinline__ void
cuda_refactor_access(cuda_refactor_extent extent, size_t at, size_t bytes, int line) {
    if (at >= extent.begin && at <= extent.end && bytes <= extent.end - at) return;
#ifdef __CUDA_ARCH__
    if (cuda_refactor_watched) cuda_refactor_watched->overrun_line = line;
#else
    abort();
#endif
}

template <typename T, typename Index>
static __host__ __device__ __forceinline__ Index
cuda_refactor_index_in(cuda_refactor_extent extent, T *pointer, Index index, int line) {
    cuda_refactor_access(extent, (size_t)pointer + (size_t)index * sizeof(T), sizeof(T), line);
    return index;
}

template <typename T>
static __host__ __device__ __forceinline__ T *
cuda_refactor_address_in(cuda_refactor_extent extent, int count, T *pointer, int line) {
    cuda_refactor_access(extent, (size_t)pointer, count * sizeof(T), line);
    return pointer;
}

static __host__ __device__ __forceinline__ size_t
cuda_refactor_bytes_in(cuda_refactor_extent extent, const volatile void *pointer, size_t bytes, int line) {
    cuda_refactor_access(extent, (size_t)pointer, bytes, line);
    return bytes;
}

template <typename T>
static __host__ __device__ __forceinline__ T *
cuda_refactor_point(cuda_refactor_extent &own, cuda_refactor_extent extent, T *pointer) {
    own = extent;
    return pointer;
}

/* A thread's row must lie at its offset, so that no two overlap. A workspace's extent has no end. */
template <typename T>
static __host__ __device__ __forceinline__ T *cuda_refactor_point_to_row(
    cuda_refactor_extent &own, cuda_refactor_extent all, size_t offset, size_t bytes, T *pointer, int line) {
    own = cuda_refactor_span(pointer, bytes);
#ifdef __CUDA_ARCH__
    cuda_refactor_watch *watch = cuda_refactor_watched;
    if (watch && own.begin != all.begin + offset) watch->launch.misplaced_line = line;
    if (watch && all.end == ~(size_t)0) {
        watch->launch.row_line = line, watch->launch.workspace = all.begin;
        atomicMax(&watch->launch.rows_end, (unsigned long long)own.end);
    }
#endif
    if (own.end > all.end) own.end = all.end;
    return pointer;
}

static __host__ __device__ __forceinline__ cuda_refactor_extent
cuda_refactor_from(cuda_refactor_extent extent, const volatile void *begin) {
    if ((size_t)begin > extent.begin) extent.begin = (size_t)begin;
    return extent;
}

/* Ends it where another part starts. Two that start together may be meant to, but no run shows that. */
static __host__ __device__ __forceinline__ cuda_refactor_extent
cuda_refactor_until(cuda_refactor_extent extent, const volatile void *other, int line) {
    if ((size_t)other > extent.begin && (size_t)other < extent.end) extent.end = (size_t)other;
#ifdef __CUDA_ARCH__
    if ((size_t)other == extent.begin && cuda_refactor_watched) cuda_refactor_watched->launch.misplaced_line = line;
#endif
    return extent;
}

/* Stands in for a local array, between zones of junk that show a store outside it through any pointer. */
template <typename Array, int alignment, bool is_trivial = __is_trivial(Array)> struct cuda_refactor_guarded {
    enum { zone = alignment > 64 ? alignment : 64 };
    alignas(alignment > 16 ? alignment : 16) unsigned char bytes[zone + sizeof(Array) + zone];
    int line, junk;
    __host__ __device__ cuda_refactor_guarded(Array &declared, int at) : line(at), junk(0xc3) {
#ifdef __CUDA_ARCH__
        junk = cuda_refactor_junk();
        asm volatile("" : : "l"(bytes) : "memory");
#endif
        memset(bytes, junk, zone), memset(bytes + zone + sizeof(Array), junk, zone);
        memcpy(bytes + zone, (const void *)&declared, sizeof(Array));
    }
    __host__ __device__ Array &array() { return *(Array *)(bytes + zone); }
    __host__ __device__ ~cuda_refactor_guarded() {
#ifdef __CUDA_ARCH__
        const volatile unsigned char *seen = bytes;
#pragma unroll 1
        for (int i = 0; i < zone; i++) {
            const bool is_intact = seen[i] == junk && seen[zone + sizeof(Array) + i] == junk;
            if (!is_intact && cuda_refactor_watched) cuda_refactor_watched->overrun_line = line;
        }
#else
        const volatile unsigned char *seen = bytes;
        for (int i = 0; i < zone; i++)
            if (seen[i] != junk || seen[zone + sizeof(Array) + i] != junk) abort();
#endif
    }
};

template <typename Array, int alignment> struct cuda_refactor_guarded<Array, alignment, false> {
    Array &declared;
    __host__ __device__ cuda_refactor_guarded(Array &own, int) : declared(own) {}
    __host__ __device__ Array &array() { return declared; }
};

/* Only the first blocks are delayed, and each launch only so often. */
static __device__ __forceinline__ void cuda_refactor_delay(cuda_refactor_watch *watch, long long cycles) {
    const unsigned long long block = blockIdx.x + gridDim.x * (blockIdx.y + 1ull * gridDim.y * blockIdx.z);
    if (block >= 8 || *(volatile unsigned long long *)&watch->launch.delayed > 1 << 19) return;
    atomicAdd(&watch->launch.delayed, 1024ull / (blockDim.x * blockDim.y * blockDim.z));
    __threadfence();
    for (const long long end = clock64() + cycles; clock64() < end;) {}
    __threadfence();
}

/* Lets warps go on one after another, so that an access which no barrier orders comes too early or too late. */
static __device__ __forceinline__ void cuda_refactor_skew() {
    cuda_refactor_watch *watch = cuda_refactor_watched;
    if (!watch || (watch->launch.skew != 1 && watch->launch.skew != 2)) return;
    const unsigned warp = (threadIdx.x + blockDim.x * (threadIdx.y + blockDim.y * threadIdx.z)) / 32;
    const unsigned last = (blockDim.x * blockDim.y * blockDim.z - 1) / 32;
    cuda_refactor_delay(watch, 10000ll * (watch->launch.skew == 1 ? warp : last - warp));
}

/* Lets the other threads catch up, so that they overwrite what this one takes for its own. */
static __device__ __forceinline__ void cuda_refactor_pause() {
    cuda_refactor_watch *watch = cuda_refactor_watched;
    if (watch && watch->launch.skew == 3) cuda_refactor_delay(watch, 40000);
}

#ifdef __CUDA_ARCH__
#define CUDA_REFACTOR_ON_HEAP(bytes) (void)(cuda_refactor_watched && (cuda_refactor_watched->launch.fell_back = 1))
#pragma nv_diag_suppress 2620
__device__ __forceinline__ void *operator new(size_t size) { return cuda_refactor_malloc(size); }
__device__ __forceinline__ void *operator new[](size_t size) { return cuda_refactor_malloc(size); }
__device__ __forceinline__ void operator delete(void *block) noexcept { cuda_refactor_free(block); }
__device__ __forceinline__ void operator delete[](void *block) noexcept { cuda_refactor_free(block); }
__device__ __forceinline__ void operator delete(void *block, size_t) noexcept { cuda_refactor_free(block); }
__device__ __forceinline__ void operator delete[](void *block, size_t) noexcept { cuda_refactor_free(block); }
#endif
}
#define CUDA_REFACTOR_UNSET(variable) cuda_refactor_unset(variable)
#define CUDA_REFACTOR_CHECKED(array, ...) cuda_refactor_checked(array, +(__VA_ARGS__), __LINE__, 0)
#define CUDA_REFACTOR_ROW(array) cuda_refactor_row(array, 0)
#define CUDA_REFACTOR_ELSEWHERE cuda_refactor_span(0, ~(size_t)0)
#define CUDA_REFACTOR_ARRAY(...) cuda_refactor_span(__VA_ARGS__, sizeof(__VA_ARGS__))
#define CUDA_REFACTOR_DYNAMIC(array) cuda_refactor_span(array, cuda_refactor_dynamic_bytes())
#define CUDA_REFACTOR_INDEX(extent, pointer, ...) cuda_refactor_index_in(extent, pointer, +(__VA_ARGS__), __LINE__)
#define CUDA_REFACTOR_ADDRESS(extent, count, ...) cuda_refactor_address_in(extent, count, __VA_ARGS__, __LINE__)
#define CUDA_REFACTOR_BYTES(extent, pointer, ...) cuda_refactor_bytes_in(extent, pointer, __VA_ARGS__, __LINE__)
#define CUDA_REFACTOR_POINT(own, extent, ...) cuda_refactor_point(own, extent, __VA_ARGS__)
#define CUDA_REFACTOR_POINT_TO_ROW(own, all, offset, bytes, ...) \
    cuda_refactor_point_to_row(own, all, offset, bytes, __VA_ARGS__, __LINE__)
#define CUDA_REFACTOR_WORKSPACE(pointer) cuda_refactor_from(CUDA_REFACTOR_ELSEWHERE, pointer)
#define CUDA_REFACTOR_FROM cuda_refactor_from
#define CUDA_REFACTOR_UNTIL(extent, other) cuda_refactor_until(extent, other, __LINE__)
#define CUDA_REFACTOR_THREADS ((size_t)blockDim.x * blockDim.y * blockDim.z)
#define CUDA_REFACTOR_BLOCK (blockIdx.x + gridDim.x * (blockIdx.y + (size_t)gridDim.y * blockIdx.z))
#define CUDA_REFACTOR_IN_BLOCK (threadIdx.x + blockDim.x * (threadIdx.y + (size_t)blockDim.y * threadIdx.z))
#define CUDA_REFACTOR_IN_GRID (CUDA_REFACTOR_BLOCK * CUDA_REFACTOR_THREADS + CUDA_REFACTOR_IN_BLOCK)
#define CUDA_REFACTOR_GUARDED(name) \
    cuda_refactor_guarded<decltype(cuda_refactor_declared_##name), __alignof(cuda_refactor_declared_##name)> \
        cuda_refactor_guard_##name(cuda_refactor_declared_##name, __LINE__); \
    auto &name = cuda_refactor_guard_##name.array()
#else
#define cuda_refactor_malloc malloc
#define cuda_refactor_free free
#define CUDA_REFACTOR_UNSET(variable) (void)0
#define CUDA_REFACTOR_CHECKED(array, ...) (__VA_ARGS__)
static __attribute__((unused)) cuda_refactor_extent cuda_refactor_elsewhere;
#define CUDA_REFACTOR_ELSEWHERE cuda_refactor_elsewhere
#define CUDA_REFACTOR_ARRAY(...) cuda_refactor_elsewhere
#define CUDA_REFACTOR_INDEX(extent, pointer, ...) (__VA_ARGS__)
#define CUDA_REFACTOR_ADDRESS(extent, count, ...) (__VA_ARGS__)
#define CUDA_REFACTOR_BYTES(extent, pointer, ...) (__VA_ARGS__)
#define CUDA_REFACTOR_POINT(own, extent, ...) (__VA_ARGS__)
#define CUDA_REFACTOR_GUARDED(name) __typeof__(&cuda_refactor_declared_##name[0]) name = cuda_refactor_declared_##name
#endif

#ifdef __CUDA_ARCH__
#define CUDA_REFACTOR_SKEW cuda_refactor_skew()
#define CUDA_REFACTOR_PAUSE cuda_refactor_pause()
#else
#define CUDA_REFACTOR_SKEW (void)0
#define CUDA_REFACTOR_PAUSE (void)0
#endif
#endif
