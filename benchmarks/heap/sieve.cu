// The largest prime factor of a number below n, by a sieve.
typedef int Cell;
const int BUFFERS = 1, SPARE = 0;
#define WORK(in, n, a, b, c) sieve(in, n, a)

template <typename Row> __device__ __forceinline__ float sieve(const float *in, int n, Row factor) {
    for (int i = 0; i < n; i++) factor[i] = 0;
    for (int p = 2; p < n; p++)
        if (!factor[p])
            for (int multiple = p; multiple < n; multiple += p) factor[multiple] = p;
    return factor[(int)in[0] * 11 % n];
}

// The same work, written in the kernel as it usually is, so that a workspace can be interleaved.
__global__ void kernel(const float *in, float *out, int n) {
    const int t = blockIdx.x * blockDim.x + threadIdx.x;
    int *factor = (int *)malloc(n * sizeof(int));
    for (int i = 0; i < n; i++) factor[i] = 0;
    for (int p = 2; p < n; p++)
        if (!factor[p])
            for (int multiple = p; multiple < n; multiple += p) factor[multiple] = p;
    out[t] = factor[(int)in[t] * 11 % n];
    free(factor);
}
