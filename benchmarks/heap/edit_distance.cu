// Levenshtein distance between two stretches of the input, with one row of the table.
typedef int Cell;
const int BUFFERS = 1, SPARE = 1;
#define WORK(in, n, a, b, c) edit_distance(in, n, a)

template <typename Row> __device__ __forceinline__ float edit_distance(const float *in, int n, Row row) {
    for (int j = 0; j <= n; j++) row[j] = j;
    for (int i = 1; i <= n; i++) {
        int diagonal = row[0]++;
        for (int j = 1; j <= n; j++) {
            const int best = min(diagonal + (in[i] != in[j + 7]), min(row[j], row[j - 1]) + 1);
            diagonal = row[j];
            row[j] = best;
        }
    }
    return row[n];
}

__global__ void kernel(const float *in, float *out, int n) {
    const int t = blockIdx.x * blockDim.x + threadIdx.x;
    int *row = new int[n + 1];
    out[t] = edit_distance(in + t, n, row);
    delete[] row;
}
