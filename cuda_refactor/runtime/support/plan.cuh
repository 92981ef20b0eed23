#include <atomic>
#ifndef CUDA_REFACTOR_MAX_BYTES  // The most device memory that the stacks, or the workspaces, may hold.
#define CUDA_REFACTOR_MAX_BYTES(device_bytes) ((device_bytes) / 8)
#endif
namespace cuda_refactor {
enum Option { NoShared = 1, NoStack = 2, NoGlobal = 4, PreferStack = 8, PerBlock = 16 };
struct Need {  // A thread's bytes, as a double so that no size wraps. They are a hint: the kernel checks each buffer.
    double bytes, buffers;
    unsigned alignments, options;  // One bit for each.
    Need operator+(Need b) const { return {bytes + b.bytes, buffers + b.buffers, alignments | b.alignments, 0}; }
    Need operator|(Option option) const { return {bytes, buffers, alignments, options | option}; }
};
template <typename Item> Need need(long long count, long long buffers = 1, unsigned alignment = alignof(Item)) {
    const double number = buffers > 0 ? (double)buffers : 0, items = count > 0 ? (double)count : 1;
    return {number * items * (double)sizeof(Item), number, alignment | (unsigned)alignof(Item), 0};
}
struct Guard {  // Keeps threads from racing on the stack's limit, and our calls from ending another stream's capture.
    cudaStreamCaptureMode mode = cudaStreamCaptureModeRelaxed;
    static std::atomic_flag &is_held() { static std::atomic_flag flag = ATOMIC_FLAG_INIT; return flag; }
    Guard() { cudaThreadExchangeStreamCaptureMode(&mode); while (is_held().test_and_set()) {} }
    ~Guard() { is_held().clear(), cudaThreadExchangeStreamCaptureMode(&mode); }
};
struct Plan {  // Chooses the memory for one launch: shared where that pays, else the stack, else a workspace.
    size_t shared_bytes;
    cudaStream_t stream;
    Arena given = {};
    int device = 0;
    template <typename Kernel>
    Plan(Kernel *kernel, Need need, dim3 grid, dim3 block, size_t own_bytes = 0, cudaStream_t launch_stream = 0)
        : shared_bytes(own_bytes), stream(launch_stream) {
        const bool had_error = cudaPeekAtLastError(), is_mixed = need.alignments & (need.alignments - 1);
        const unsigned word = need.alignments >= 16 ? 16 : need.alignments >= 8 ? 8 : 4;
        const double bytes = need.bytes + (is_mixed ? need.buffers * word : 0);  // With room for padding.
        given.size = bytes < 2e9 ? (((unsigned)bytes + word - 1) / word | 1) * word : 0;  // Odd, to spread over banks.
        given.per_block = need.options & PerBlock, given.top = (unsigned)(own_bytes + 15) / 16 * 16;
        const size_t owners = given.per_block ? 1 : block.x * block.y * block.z;
        given.memory = choose((const void *)kernel, (double)grid.x * grid.y * grid.z, owners, need.options);
        if (given.memory == Shared) shared_bytes = given.top + owners * given.size;
        if (!had_error) cudaGetLastError();
#ifdef CUDA_REFACTOR_ON_LAUNCH
        CUDA_REFACTOR_ON_LAUNCH((const void *)kernel, given.memory);
#endif
    }
    struct Lease {  // The kernel's argument. After the launch, it returns a workspace in the stream's order.
        const Plan &plan;
        operator Arena() const { return plan.given; }
        ~Lease() { if (plan.given.memory == Global) Guard(), cudaFreeAsync(plan.given.base, plan.stream); }
    };
    Lease arena() const { return {*this}; }
    size_t query(cudaDeviceAttr name, int n = 0) const { return cudaDeviceGetAttribute(&n, name, device), (size_t)n; }
    Memory choose(const void *kernel, double blocks, size_t owners, unsigned options) {
        cudaFuncAttributes function;
        if (!given.size || !owners || cudaGetDevice(&device) || cudaFuncGetAttributes(&function, kernel)) return Heap;
        const size_t bytes = given.top + owners * given.size, processors = query(cudaDevAttrMultiProcessorCount);
        const size_t room = query(cudaDevAttrMaxSharedMemoryPerBlockOptin) - function.sharedSizeBytes;
        const bool fits = !(options & NoShared) && bytes <= room &&  // Opting in would clear an unread error.
                          (bytes <= (size_t)function.maxDynamicSharedSizeBytes || !(cudaPeekAtLastError() ||
                           cudaFuncSetAttribute(kernel, cudaFuncAttributeMaxDynamicSharedMemorySize, (int)room)));
        const bool starves = room / bytes * owners < 128 && blocks > (double)(room / bytes * processors);
        if (fits && !(starves && options & PreferStack)) return Shared;
        const Guard guard;
        const size_t stack = function.localSizeBytes + (given.size + 2047) / 1024 * 1024;  // With 1 KB for calls.
        const bool may_stack = !(options & NoStack) && function.ptxVersion >= 52 && stack < 500000;
        size_t limit = 0, unused = 0, total = 0;
        if (may_stack && !cudaDeviceGetLimit(&limit, cudaLimitStackSize) && stack <= limit) return Stack;
        const double cap = (cudaMemGetInfo(&unused, &total), (double)(CUDA_REFACTOR_MAX_BYTES(total)));
        const double stacks = (double)(stack * processors * query(cudaDevAttrMaxThreadsPerMultiProcessor));
        const double used = blocks * (double)(owners * given.size), half = (double)unused / 2;
        const bool may_pool = !fits && !(options & NoGlobal) && used <= cap && (used < half || !cudaPeekAtLastError());
        if (may_pool && stacks > cap / 8 && stacks > 1000 * used && allocate(used, cap)) return Global;  // A tiny grid.
        if (may_stack && stacks <= cap && stacks < half && !cudaDeviceSetLimit(cudaLimitStackSize, stack)) return Stack;
        return fits ? Shared : may_pool && allocate(used, cap) ? Global : Heap;
    }
    bool allocate(double bytes, double cap) {
        static cudaMemPool_t pools[64];   // Of our own, as the default pool gives its memory back at every wait.
        cudaStreamCaptureStatus capture;  // A graph would gain nodes, and could no longer be cloned.
        cudaMemPoolProps properties = {};
        properties.allocType = cudaMemAllocationTypePinned, properties.location = {cudaMemLocationTypeDevice, device};
        unsigned long long kept = (unsigned long long)cap;
        return device < 64 && query(cudaDevAttrMemoryPoolsSupported) && !cudaStreamIsCapturing(stream, &capture) &&
               !capture && (pools[device] || !cudaMemPoolCreate(&pools[device], &properties)) &&
               !cudaMemPoolSetAttribute(pools[device], cudaMemPoolAttrReleaseThreshold, &kept) &&
               !cudaMallocFromPoolAsync((void **)&given.base, (size_t)bytes, pools[device], stream);
    }
};
}  // namespace cuda_refactor
