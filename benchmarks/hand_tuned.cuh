// Every layout that an expert would try for a benchmark's `work`. The size stays a run-time argument, as in the original.
#pragma once

template <int Stride> struct Spread {
    Cell *first;
    __device__ Cell &operator[](int index) const { return first[index * Stride]; }
};

template <typename Row> __device__ __forceinline__ void run_work(const float *in, float *out, int n, Row a, Row b, Row c) {
    const int t = blockIdx.x * blockDim.x + threadIdx.x;
    out[t] = WORK(in + t, n, a, b, c);
}

template <int Capacity> __global__ void in_local(const float *in, float *out, int n) {
    Cell a[Capacity], b[Capacity], c[Capacity];
    run_work<Cell *>(in, out, n, a, b, c);
}

__global__ void in_padded_shared(const float *in, float *out, int n) {
    extern __shared__ Cell cells[];
    const int stride = (n + SPARE) | 1;
    Cell *a = cells + threadIdx.x * stride;
    run_work(in, out, n, a, a + THREADS * stride, a + 2 * THREADS * stride);
}

__global__ void in_interleaved_shared(const float *in, float *out, int n) {
    extern __shared__ Cell cells[];
    Cell *a = cells + threadIdx.x;
    const int gap = THREADS * (n + SPARE);
    run_work<Spread<THREADS>>(in, out, n, {a}, {a + gap}, {a + 2 * gap});
}

__global__ void in_interleaved_global(const float *in, float *out, int n, Cell *cells) {
    const size_t t = blockIdx.x * blockDim.x + threadIdx.x, gap = 32 * (n + SPARE);
    Cell *a = cells + t / 32 * gap * BUFFERS + t % 32;
    run_work<Spread<32>>(in, out, n, {a}, {a + gap}, {a + 2 * gap});
}

template <int N> void measure_hand_tuned() {
    measure("local", N, [] { in_local<N + SPARE><<<BLOCKS, THREADS>>>(in, out, N); });
    const size_t bytes = BUFFERS * THREADS * ((N + SPARE) | 1) * sizeof(Cell);
    if (bytes <= 227 * 1024) {
        cudaFuncSetAttribute(in_padded_shared, cudaFuncAttributeMaxDynamicSharedMemorySize, bytes);
        cudaFuncSetAttribute(in_interleaved_shared, cudaFuncAttributeMaxDynamicSharedMemorySize, bytes);
        measure("padded-shared", N, [=] { in_padded_shared<<<BLOCKS, THREADS, bytes>>>(in, out, N); });
        measure("interleaved-shared", N, [=] { in_interleaved_shared<<<BLOCKS, THREADS, bytes>>>(in, out, N); });
    }
    measure("interleaved-global", N, [=] {
        Cell *cells;
        cudaMallocAsync(&cells, BLOCKS * bytes, 0);
        in_interleaved_global<<<BLOCKS, THREADS>>>(in, out, N, cells);
        cudaFreeAsync(cells, 0);
    });
}
