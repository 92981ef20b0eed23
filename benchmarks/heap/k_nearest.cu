// The distance to the nth nearest of 256 points.
typedef float Cell;
const int BUFFERS = 1, SPARE = 0;
#define WORK(in, n, a, b, c) k_nearest(in, n, a)

template <typename Row> __device__ __forceinline__ float k_nearest(const float *in, int n, Row nearest) {
    for (int i = 0; i < n; i++) nearest[i] = 1e30f;
    for (int point = 1; point <= 256; point++) {
        const float distance = fabsf(in[point] - in[0]) + fabsf(in[point + 300] - in[300]);
        if (distance >= nearest[n - 1]) continue;
        int j = n - 1;
        for (; j > 0 && nearest[j - 1] > distance; j--) nearest[j] = nearest[j - 1];
        nearest[j] = distance;
    }
    return nearest[n - 1];
}

__global__ void kernel(const float *in, float *out, int n) {
    const int t = blockIdx.x * blockDim.x + threadIdx.x;
    float *nearest = new float[n];
    out[t] = k_nearest(in + t, n, nearest);
    delete[] nearest;
}
