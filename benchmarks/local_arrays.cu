// What a local array costs: registers if the compiler can unroll every use, device memory if it cannot.
#include <cstdio>

template <int N> __global__ void unrolled(const float *in, float *out) {
    float v[N];
#pragma unroll
    for (int i = 0; i < N; i++) v[i] = in[threadIdx.x + i];
#pragma unroll 1
    for (int pass = 0; pass < (int)in[0]; pass++) {
#pragma unroll
        for (int i = 0; i < N; i++) v[i] = fmaxf(v[i] - 1, v[(i + 7) % N] - 3);
        __syncthreads();
    }
    out[threadIdx.x] = v[0] + v[N / 2];
}

template <int N> __global__ void indexed(const float *in, float *out) {
    float v[N];
    for (int i = 0; i < (int)in[0] + N; i++) v[i] = in[i % 64] + i;
    out[threadIdx.x] = v[(int)in[1]];
}

template <int N> void registers() {
    cudaFuncAttributes attributes;
    cudaFuncGetAttributes(&attributes, unrolled<N>);
    printf("%zu bytes: %d registers, largest block %d\n", N * sizeof(float), attributes.numRegs, attributes.maxThreadsPerBlock);
}

template <int N> void memory(float *data, size_t free_at_first) {
    size_t free, total;
    indexed<N><<<1, 32>>>(data, data + 64);
    cudaDeviceSynchronize();
    cudaMemGetInfo(&free, &total);
    printf("%zu bytes: %zu MB more device memory reserved\n", N * sizeof(float), (free_at_first - free) >> 20);
}

int main() {
    float *data;
    size_t free, total;
    cudaMalloc(&data, 4096);
    cudaMemset(data, 0, 4096);
    registers<8>(), registers<16>(), registers<32>(), registers<48>(), registers<64>(), registers<128>();
    cudaMemGetInfo(&free, &total);
    memory<64>(data, free), memory<256>(data, free), memory<512>(data, free), memory<1024>(data, free);
    return cudaGetLastError() != cudaSuccess;
}
