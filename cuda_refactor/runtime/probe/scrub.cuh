// Kernels that leave a known byte in the memory that the next kernel gets uninitialised. Fresh memory is mostly zero,
// which would hide a patch that loses a buffer's zeroing.

// Keeps a block resident until the others have started, so that together they cover every multiprocessor.
__device__ void linger() {
    for (const long long start = clock64(); clock64() - start < 20000;) {}
}

extern "C" __global__ void cuda_refactor_scrub_shared(unsigned pattern, size_t bytes) {
    extern __shared__ volatile unsigned words[];
    for (unsigned i = threadIdx.x; i < bytes / 4; i += blockDim.x) words[i] = pattern;
    linger();
}

extern "C" __global__ void cuda_refactor_scrub_local(unsigned pattern, size_t bytes) {
    volatile unsigned words[256];
    for (unsigned i = 0; i < bytes / 4; i++) words[i] = pattern;
    linger();
}

extern "C" __global__ void cuda_refactor_scrub_heap(unsigned pattern, size_t bytes) {
    const int most = 1024;
    __shared__ unsigned *pieces[most];
    int count = 0;
    while (count < most && bytes >= 256) {
        if (threadIdx.x == 0) pieces[count] = (unsigned *)malloc(bytes);
        __syncthreads();
        volatile unsigned *piece = pieces[count];
        for (size_t i = threadIdx.x; piece && i < bytes / 4; i += blockDim.x) piece[i] = pattern;
        if (piece) count++;
        else bytes /= 2;
        __syncthreads();
    }
    // Small allocations come from pools of their own.
    unsigned *small[96];
    int taken = 0;
    for (size_t size = 4096; size >= 16; size /= 4) {
        for (int i = 0; i < 16 && (small[taken] = (unsigned *)malloc(size)); i++, taken++)
            for (size_t word = 0; word < size / 4; word++) ((volatile unsigned *)small[taken])[word] = pattern;
    }
    __syncthreads();
    while (taken) free(small[--taken]);
    while (threadIdx.x == 0 && count) free(pieces[--count]);
}
