// Put before an original file to build the reference for a repair. It shares nothing with what the rules write.
#if !defined(CUDA_REFACTOR_REFERENCE) && defined(__CUDACC__)
#define CUDA_REFACTOR_REFERENCE
extern "C++" {
namespace cuda_refactor_reference {

// A running block holds a slot of global memory. In it each array has a region larger than any shared memory.
static const unsigned slots = 32;
static const size_t region_bytes = 256 << 10, layer_bytes = CUDA_REFACTOR_REGIONS * region_bytes;
static const size_t slot_bytes = CUDA_REFACTOR_LAYERS * layer_bytes;
static __device__ __align__(1024) unsigned char cuda_refactor_pool[slots * slot_bytes];
static __device__ unsigned cuda_refactor_slot_locks[slots], cuda_refactor_update_locks[257 * 32];
static __shared__ unsigned slot, threads_left;

static __device__ __attribute__((unused)) bool try_lock(unsigned *lock) {
    if (!*(volatile unsigned *)lock && !atomicCAS(lock, 0, 1)) return __threadfence(), true;
    return false;
}

static __device__ __attribute__((unused)) void unlock(unsigned *lock) { __threadfence(), atomicExch(lock, 0); }

namespace {

struct Slot {
    __device__ Slot() {
        if (!threadIdx.x && !threadIdx.y && !threadIdx.z) {
            unsigned wanted = blockIdx.x % slots;
            while (!try_lock(&cuda_refactor_slot_locks[wanted])) wanted = (wanted + 1) % slots;
            slot = wanted, threads_left = blockDim.x * blockDim.y * blockDim.z;
        }
        __syncthreads();
    }
    __device__ ~Slot() {
        __threadfence();
        if (atomicSub(&threads_left, 1) == 1) unlock(&cuda_refactor_slot_locks[slot]);
    }
};

// Updates one location under a lock. Threads first queue by multiprocessor, so that few wait for the last lock.
template <typename T> struct Serial {
    volatile T *target;
    template <typename Amount> __device__ T update(Amount amount, bool subtracts) const {
        unsigned processor;
        asm volatile("mov.u32 %0, %%smid;" : "=r"(processor));
        unsigned *near = &cuda_refactor_update_locks[(processor % 256 + 1) * 32], *all = cuda_refactor_update_locks;
        for (;;) {
            if (!try_lock(near)) continue;
            while (!try_lock(all)) {}
            const T old = *target;
            *target = subtracts ? old - amount : old + amount;
            unlock(all), unlock(near);
            return old;
        }
    }
    template <typename Amount> __device__ void operator+=(Amount amount) const { update(amount, false); }
    template <typename Amount> __device__ void operator-=(Amount amount) const { update(amount, true); }
    __device__ void operator++() const { update(1, false); }
    __device__ void operator--() const { update(1, true); }
    __device__ T operator++(int) const { return update(1, false); }
    __device__ T operator--(int) const { return update(1, true); }
};

}  // namespace

template <typename T> static __device__ Serial<T> serial(volatile T &target) {
    const Serial<T> result = {&target};
    return result;
}

template <typename T> static __device__ T *region(T *, unsigned number) {
    return (T *)(cuda_refactor_pool + slot * slot_bytes + number * region_bytes);
}

// A part that is misaligned by n bytes moves up n bytes, and n layers away from the parts that stay.
template <typename T> static __device__ T *part(T *start) {
    const size_t offset = (size_t)start - (size_t)(cuda_refactor_pool + slot * slot_bytes);
    const size_t moved = offset + (0 - offset) % __alignof(T) * (layer_bytes + 1);
    if (offset >= slot_bytes) return start;
    if (moved >= slot_bytes) __trap();
    return (T *)(cuda_refactor_pool + slot * slot_bytes + moved);
}

}  // namespace cuda_refactor_reference
}
#endif
