// Neville's interpolation through n points, in doubles.
// Sizes up to 2048 bytes.
typedef double Cell;

__global__ void kernel(const float *in, float *out, int n) {
    const int t = blockIdx.x * blockDim.x + threadIdx.x;
    Cell *table = new Cell[n];
    const double x = in[t] / 251;
    for (int i = 0; i < n; i++) table[i] = in[t + i + 1];
    for (int order = 1; order < n; order++)
        for (int i = 0; i < n - order; i++) table[i] = fma(x, table[i + 1] - table[i], table[i]);
    out[t] = table[0];
    delete[] table;
}
