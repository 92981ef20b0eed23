// A constant count: the compiler already keeps this array in registers.
__global__ void kernel(const float *in, float *out, int) {
    const int t = blockIdx.x * blockDim.x + threadIdx.x;
    float distance[16];
    for (int i = 0; i < 16; i++) distance[i] = fabsf(in[t + i + 1] - in[t]);
    float nearest = distance[0];
    for (int i = 1; i < 16; i++) nearest = fminf(nearest, distance[i]);
    out[t] = nearest;
}
