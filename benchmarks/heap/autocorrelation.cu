// The strongest of 12 lags in a window of n numbers, once its mean is taken out.
// Sizes up to 16384 bytes.
typedef float Cell;

__global__ void kernel(const float *in, float *out, int n) {
    const int t = blockIdx.x * blockDim.x + threadIdx.x;
    Cell *window = new Cell[n];
    float sum = 0, strongest = 0;
    for (int i = 0; i < n; i++) sum += window[i] = in[t + i];
    const float mean = __fdiv_rn(sum, n);
    for (int i = 0; i < n; i++) window[i] -= mean;
    for (int lag = 1; lag <= 12; lag++) {
        float product = 0;
        for (int i = lag; i < n; i++) product = fmaf(window[i], window[i - lag], product);
        strongest = fmaxf(strongest, product);
    }
    out[t] = strongest;
    delete[] window;
}
