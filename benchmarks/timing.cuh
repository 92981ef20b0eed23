// Inputs, timing and a digest for one variant of a benchmark kernel.
#pragma once
#include <algorithm>
#include <cstdio>
#include <cstdlib>
#include <vector>

const int BLOCKS = 1024, THREADS = 128, INPUTS = BLOCKS * THREADS + 8192;
static float *in, *out;

inline void set_up() {
    cudaDeviceSetLimit(cudaLimitMallocHeapSize, 8ull << 30);
    cudaMemPool_t pool;
    unsigned long long keep_everything = ~0ull;
    cudaDeviceGetDefaultMemPool(&pool, 0);
    cudaMemPoolSetAttribute(pool, cudaMemPoolAttrReleaseThreshold, &keep_everything);
    std::vector<float> host(INPUTS);
    unsigned state = 1;
    for (float &value : host) value = ((state = state * 1664525u + 1013904223u) >> 16) % 251;
    cudaMalloc(&in, INPUTS * sizeof(float));
    cudaMalloc(&out, BLOCKS * THREADS * sizeof(float));
    cudaMemcpy(in, host.data(), INPUTS * sizeof(float), cudaMemcpyHostToDevice);
}

template <typename Launch> float milliseconds(Launch launch, int repeats) {
    cudaEvent_t start, stop;
    cudaEventCreate(&start);
    cudaEventCreate(&stop);
    cudaEventRecord(start);
    for (int i = 0; i < repeats; i++) launch();
    cudaEventRecord(stop);
    cudaEventSynchronize(stop);
    float elapsed = 0;
    cudaEventElapsedTime(&elapsed, start, stop);
    return elapsed / repeats;
}

// Prints "variant n milliseconds digest": the median of five batches, host calls included.
template <typename Launch> void measure(const char *variant, int n, Launch launch) {
    cudaMemset(out, 0, BLOCKS * THREADS * sizeof(float));
    const float first = milliseconds(launch, 1);
    std::vector<float> times;
    for (int batch = 0; batch < (first > 300 ? 1 : 5); batch++) times.push_back(milliseconds(launch, first > 5 ? 1 : 20));
    std::sort(times.begin(), times.end());
    std::vector<unsigned> words(BLOCKS * THREADS);
    cudaMemcpy(words.data(), out, words.size() * sizeof(float), cudaMemcpyDeviceToHost);
    if (cudaError_t error = cudaGetLastError()) {
        fprintf(stderr, "%s at %d: %s\n", variant, n, cudaGetErrorName(error));
        exit(1);
    }
    unsigned digest = 2166136261u;
    for (unsigned word : words) digest = (digest ^ word) * 16777619u;
    printf("%s %d %.4f %08x\n", variant, n, times[times.size() / 2], digest);
}
