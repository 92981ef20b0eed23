// How many distinct values fit a hash table of n slots, out of n, with linear probing.
// Sizes up to 16384 bytes.
typedef int Cell;

__device__ bool insert(Cell *slots, int n, int key) {
    int slot = key * 97 % n;
    for (int probes = 0; probes < 8; probes++, slot = slot + 1 < n ? slot + 1 : 0) {
        if (slots[slot] == key) return false;
        if (slots[slot] < 0) return slots[slot] = key, true;
    }
    return false;
}

__global__ void kernel(const float *in, float *out, int n) {
    const int t = blockIdx.x * blockDim.x + threadIdx.x;
    Cell *slots = new Cell[n];
    for (int i = 0; i < n; i++) slots[i] = -1;
    int count = 0;
    for (int i = 0; i < n; i++) count += insert(slots, n, (int)in[t + i]);
    out[t] = count;
    delete[] slots;
}
