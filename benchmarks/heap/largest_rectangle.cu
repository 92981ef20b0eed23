// The largest rectangle under a histogram of n bars, with a stack of the rising ones.
// Sizes up to 16384 bytes.
typedef int Cell;

__global__ void kernel(const float *in, float *out, int n) {
    const int t = blockIdx.x * blockDim.x + threadIdx.x;
    Cell *heights = new Cell[n];
    Cell *starts = new Cell[n];
    int top = 0, largest = 0;
    for (int i = 0; i < n; i++) {
        const int height = in[t + i];
        int start = i;
        for (; top > 0 && heights[top - 1] >= height; top--) {
            start = starts[top - 1];
            largest = max(largest, heights[top - 1] * (i - start));
        }
        heights[top] = height;
        starts[top++] = start;
    }
    out[t] = largest + top;
    delete[] heights;
    delete[] starts;
}
