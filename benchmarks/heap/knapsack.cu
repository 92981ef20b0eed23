// The best value of 32 items for a knapsack that holds n.
// Sizes up to 16384 bytes.
typedef int Cell;

__global__ void kernel(const float *in, float *out, int n) {
    const int t = blockIdx.x * blockDim.x + threadIdx.x;
    Cell *best = new Cell[n + 1];
    for (int room = 0; room <= n; room++) best[room] = 0;
    for (int item = 0; item < 32; item++) {
        const int weight = 1 + (int)in[t + item] % 8, value = in[t + item + 32];
        for (int room = n; room >= weight; room--) best[room] = max(best[room], best[room - weight] + value);
    }
    out[t] = best[n];
    delete[] best;
}
