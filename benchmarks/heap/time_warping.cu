// Dynamic time warping of 16 numbers against n others, with two rows of the table.
// Sizes up to 16384 bytes.
typedef float Cell;

__global__ void kernel(const float *in, float *out, int n) {
    const int t = blockIdx.x * blockDim.x + threadIdx.x;
    Cell *above = new Cell[n];
    Cell *row = new Cell[n];
    for (int j = 0; j < n; j++) above[j] = j;
    for (int i = 0; i < 16; i++) {
        row[0] = above[0] + fabsf(in[t + i] - in[t + 16]);
        for (int j = 1; j < n; j++)
            row[j] = fabsf(in[t + i] - in[t + 16 + j]) + fminf(row[j - 1], fminf(above[j], above[j - 1]));
        for (int j = 0; j < n; j++) above[j] = row[j];
    }
    out[t] = above[n - 1];
    delete[] above;
    delete[] row;
}
