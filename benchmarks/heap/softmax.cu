// A mean of n values under the weights of a softmax, in three passes.
// Sizes up to 16384 bytes.
typedef float Cell;

__global__ void kernel(const float *in, float *out, int n) {
    const int t = blockIdx.x * blockDim.x + threadIdx.x;
    Cell *scores = new Cell[n];
    float most = 0, sum = 0, mean = 0;
    for (int i = 0; i < n; i++) most = fmaxf(most, scores[i] = in[t + i] / 64);
    for (int i = 0; i < n; i++) sum = __fadd_rn(sum, scores[i] = __expf(__fsub_rn(scores[i], most)));
    for (int i = 0; i < n; i++) mean = fmaf(__fdividef(scores[i], sum), in[t + i + 1], mean);
    out[t] = mean;
    delete[] scores;
}
