// A tridiagonal system a thread, by the Thomas algorithm.
typedef float Cell;
const int BUFFERS = 2, SPARE = 0;
#define WORK(in, n, a, b, c) tridiagonal(in, n, a, b)

template <typename Row> __device__ __forceinline__ float tridiagonal(const float *in, int n, Row upper, Row values) {
    upper[0] = 0.25f;
    values[0] = in[0];
    for (int i = 1; i < n; i++) {
        const float pivot = 1 / (4 + in[i + 1] - upper[i - 1]);
        upper[i] = pivot;
        values[i] = __fmul_rn(in[i] - values[i - 1], pivot);
    }
    for (int i = n - 2; i >= 0; i--) values[i] = fmaf(-upper[i], values[i + 1], values[i]);
    return values[0];
}

__global__ void kernel(const float *in, float *out, int n) {
    const int t = blockIdx.x * blockDim.x + threadIdx.x;
    float *upper = (float *)malloc(n * sizeof(float));
    float *values = (float *)malloc(n * sizeof(float));
    out[t] = tridiagonal(in + t, n, upper, values);
    free(upper);
    free(values);
}
