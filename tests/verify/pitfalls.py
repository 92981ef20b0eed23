"""Right patches in programs where a wrong one could hide from equal runs, or a right one could look wrong."""

from .programs import program
from .surroundings import around_pick

EXCHANGE = around_pick("""
__global__ void exchange(int *scratch, int *out) {
    int t = threadIdx.x;
    scratch[t] = pick(t);
    __syncthreads();
    out[t] = scratch[t ^ 32];
}
int main() { exchange<<<1, 64>>>(device_output<int>(64), device_output<int>(64)); }
""")

NEEDLESS_BARRIER = program(
    """
__global__ void square(const int *in, int *out) {
    __shared__ int own[64];
    own[threadIdx.x] = in[THREAD];
    __syncthreads();
    out[THREAD] = own[threadIdx.x] * own[threadIdx.x];
}
int main() { square<<<4, 64>>>(device_input<int>(256), device_output<int>(256)); }
""",
    ("    __syncthreads();\n", ""),
)

STAYS_ON_THE_HEAP = program(
    """
__global__ void tally(const int *in, int *out) {
    int *bins = new int[8]();
    float *tops = (float *)malloc(8 * sizeof(float));
    for (int i = 0; i < 8; i++) tops[i] = 0;
    for (int i = 0; i < 20; i++) bins[in[THREAD + i] % 8]++, tops[i % 8] = fmaxf(tops[i % 8], in[i]);
    out[THREAD] = bins[in[THREAD] % 8] + tops[in[THREAD] % 8];
    free(tops);
    delete[] bins;
}
int main() { tally<<<1, 32>>>(device_input<int>(256), device_output<int>(32)); }
""",
    ("= bins[in[THREAD] % 8] + tops[in[THREAD] % 8]", "= tops[in[THREAD] % 8] + bins[in[THREAD] % 8]"),
)

KEEPS_BLOCKS = around_pick("""
__global__ void keep(int **kept) {
    int *pair = new int[2];
    pair[0] = pick(threadIdx.x), pair[1] = 5;
    kept[threadIdx.x] = pair;
}
int main() { keep<<<1, 32>>>(device_output<int *>(32)); }
""")

MENDS_A_LEAK = program(
    """
__global__ void sums(const float *in, float *out) {
    float *parts = new float[2]();
    for (int i = 0; i < 8; i++) parts[i % 2] += in[THREAD + i];
    out[THREAD] = parts[0] - parts[1];
}
int main() { sums<<<1, 32>>>(device_input<float>(64), device_output<float>(32)); }
""",
    ("float *parts = new float[2]();", "float parts[2] = {};"),
)

FUSES = program(
    """
__global__ void dot(const float *in, float *out, int n) {
    float *products = new float[n], sum = 0;
    for (int i = 0; i < n; i++) products[i] = in[THREAD + i] / 7 * (in[i] / 3);
    for (int i = 0; i < n; i++) sum += products[i];
    out[THREAD] = sum;
    delete[] products;
}
int main(int argc, char **) { dot<<<2, 64>>>(device_input<float>(4096), device_output<float>(128), 40 * argc); }
""",
    ("float *products = new float[n], sum", "float sum"),
    ("products[i] = in", "sum += in"),
    ("    for (int i = 0; i < n; i++) sum += products[i];\n", ""),
    ("    delete[] products;\n", ""),
)

PRINTS_A_COARSE_TIME = around_pick("""
__global__ void slowly(int *out) {
    for (int i = 0; i < 300; i++) out[THREAD] += pick(THREAD + i);
}
int main() {
    int *out = device_output<int>(8192);
    cudaEvent_t start, stop;
    float milliseconds;
    cudaEventCreate(&start), cudaEventCreate(&stop);
    cudaEventRecord(start);
    slowly<<<32, 256>>>(out);
    cudaEventRecord(stop), cudaEventSynchronize(stop), cudaEventElapsedTime(&milliseconds, start, stop);
    printf("%4d\\n", (int)milliseconds / 20);
}
""")

EXITS_WITH_1 = around_pick("""
__global__ void fill(int *out) { out[THREAD] = pick(THREAD); }
int main() { return fill<<<1, 32>>>(device_output<int>(32)), 1; }
""")

PRINTS_THE_FREE_SPACE = around_pick("""
__global__ void fill(int *out) { out[THREAD] = pick(THREAD); }
int main() {
    int *out = device_output<int>(32), host[32];
    fill<<<1, 32>>>(out);
    cudaMemcpy(host, out, sizeof host, cudaMemcpyDeviceToHost);
    printf("free time: %d ms\\n", host[3]);
    cudaFree(out);
}
""")

TWO_STREAMS = around_pick("""
__global__ void fill(int *out) { out[THREAD] = pick(THREAD); }
__global__ void twice(int *out) { out[THREAD] *= 2; }
int main() {
    int *out = device_output<int>(32);
    cudaStream_t first, second;
    cudaStreamCreate(&first), cudaStreamCreate(&second);
    fill<<<1, 32, 0, first>>>(out);
    twice<<<1, 32, 0, first>>>(out);
}
""")

GUARDED = around_pick("""
__global__ void fill(int *out, int n) {
    if (THREAD >= n) return;
    out[THREAD] = pick(THREAD);
}
int main() { fill<<<2, 32>>>(device_output<int>(64), 64); }
""")

OLD_CODE = around_pick("""
#include <cutil_inline.h>
#include <conio.h>
#include "/opt/database/client.h"
__global__ void fill(int *out) { out[THREAD] = __shfl(pick(THREAD), 3); }
int main() {
    fill<<<1, 32>>>(device_output<int>(32));
    cutilSafeCall(cudaThreadSynchronize());
    getch();
}
""")

LOST_LIBRARY = around_pick("""
#include <imaging/imaging.h>
using namespace imaging;
struct Viewer { Image image; void show() { image.show(); } };
struct Size { int count; int twice() const { return library_call(count); } };
__global__ void fill(int *out, Size size) { if (THREAD < size.count) out[THREAD] = pick(THREAD); }
void run(int *out, Size size) { fill<<<(size.count + 31) / 32, 32>>>(out, size); }
int main() { Image image = load("in.png"); run(image.data, image.size); }
""")

ALLOCATION_NODE = around_pick("""
__global__ void fill(int *seen, int *unseen) { seen[THREAD] = pick(THREAD), unseen[THREAD] = THREAD; }
int main() {
    cudaGraph_t graph;
    cudaGraphExec_t ready;
    cudaGraphNode_t node;
    cudaMemAllocNodeParams memory = {};
    memory.poolProps.allocType = cudaMemAllocationTypePinned;
    memory.poolProps.location.type = cudaMemLocationTypeDevice;
    memory.bytesize = 128;
    cudaGraphCreate(&graph, 0);
    cudaGraphAddMemAllocNode(&node, graph, nullptr, 0, &memory);
    cudaGraphInstantiateWithFlags(&ready, graph, 0);
    cudaGraphLaunch(ready, 0);
    fill<<<1, 32>>>(device_output<int>(32), (int *)memory.dptr);
}
""")

STORES_NOTHING = around_pick("""
__global__ void idle(const int *in) {
    __shared__ int picked[32];
    picked[threadIdx.x] = pick(in[THREAD]);
}
int main() { idle<<<1, 32>>>(device_input<int>(32)); }
""")

FOLLOWS_LINKS = around_pick("""
struct Link { int value, next; };
__global__ void total(const Link *links, int *out, int n) {
    int sum = 0, steps = 0;
    for (int at = THREAD % n; at != -1; at = links[at].next) {
        if (++steps > n) __trap();
        sum += pick(at) + links[at].value;
    }
    out[THREAD] = sum;
}
int main() {}
""")

BYTES_FROM_THE_USER = around_pick("""
__global__ void reverse(int *out) {
    extern __shared__ int staged[];
    staged[threadIdx.x * 16] = pick(THREAD);
    __syncthreads();
    out[THREAD] = staged[(blockDim.x - 1 - threadIdx.x) * 16];
}
void run(int *out, int bytes) { reverse<<<2, 64, bytes>>>(out); }
""")

RACES_IN_A_FEW_CASES = program(
    """
__global__ void last(const int *in, int *out, int n) {
    __shared__ int slot[8];
    __syncthreads();
    if (threadIdx.x < (n == 7 ? 4 : 1)) *slot = in[THREAD] + threadIdx.x;
    __syncthreads();
    if (threadIdx.x == 0) out[blockIdx.x] = *slot + n;
}
void run(const int *in, int *out, int n) { last<<<2, 32>>>(in, out, n); }
""",
    ("slot[8]", "slot[1]"),
)

FILLS_THE_HEAP = program(
    """
__global__ void fill(int *out) {
    int *v = new int[200];
    for (int i = 0; i < 200; i++) v[i] = THREAD + i;
    out[THREAD] = v[THREAD % 200];
}
int main() { fill<<<64, 256>>>(device_output<int>(64 * 256)); }
""",
    ("int *v = new int[200];", "int v[200];"),
)

WIDE_ROWS = around_pick("""
#define WIDTH 5000
__global__ void ends(const int *rows, int *out) { out[THREAD] = pick(THREAD) + rows[THREAD * WIDTH + WIDTH - 1]; }
void run(const int *rows, int *out) { ends<<<2, 64>>>(rows, out); }
""")
