// The median of a window, by insertion sort.
typedef float Cell;
const int BUFFERS = 1, SPARE = 0;
#define WORK(in, n, a, b, c) median(in, n, a)

template <typename Row> __device__ __forceinline__ float median(const float *in, int n, Row window) {
    for (int i = 0; i < n; i++) {
        const float value = in[i];
        int j = i;
        for (; j > 0 && window[j - 1] > value; j--) window[j] = window[j - 1];
        window[j] = value;
    }
    return window[n / 2];
}

__global__ void kernel(const float *in, float *out, int n) {
    const int t = blockIdx.x * blockDim.x + threadIdx.x;
    float *window = new float[n];
    out[t] = median(in + t, n, window);
    delete[] window;
}
