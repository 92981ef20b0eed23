// The median of a window, by taking half the numbers out of a binary heap.
// Sizes up to 4096 bytes.
typedef float Cell;

__device__ void sift_down(Cell *keys, int at, int size) {
    const float key = keys[at];
    for (int child; (child = 2 * at + 1) < size; at = child) {
        child += child + 1 < size && keys[child + 1] > keys[child];
        if (keys[child] <= key) break;
        keys[at] = keys[child];
    }
    keys[at] = key;
}

__global__ void kernel(const float *in, float *out, int n) {
    const int t = blockIdx.x * blockDim.x + threadIdx.x;
    Cell *keys = new Cell[n];
    for (int i = 0; i < n; i++) keys[i] = in[t + i];
    for (int i = n / 2 - 1; i >= 0; i--) sift_down(keys, i, n);
    for (int size = n - 1; size >= n / 2 && size > 0; size--) {
        keys[0] = keys[size];
        sift_down(keys, 0, size);
    }
    out[t] = keys[0];
    delete[] keys;
}
