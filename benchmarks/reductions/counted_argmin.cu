// A run-time count keeps the array in local memory.
__global__ void kernel(const float *in, float *out, int n) {
    const int t = blockIdx.x * blockDim.x + threadIdx.x;
    float distance[256];
    for (int i = 0; i < n; i++) distance[i] = fabsf(in[t + i + 1] - in[t]);
    int nearest = 0;
    for (int i = 1; i < n; i++)
        if (distance[i] < distance[nearest]) nearest = i;
    out[t] = nearest;
}
