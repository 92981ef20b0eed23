// The array is on the device heap.
__global__ void kernel(const float *in, float *out, int n) {
    const int t = blockIdx.x * blockDim.x + threadIdx.x;
    float *distance = new float[n];
    for (int i = 0; i < n; i++) distance[i] = fabsf(in[t + i + 1] - in[t]);
    float farthest = 0;
    for (int i = 0; i < n; i++) farthest = fmaxf(farthest, distance[i]);
    out[t] = farthest;
    delete[] distance;
}
