"""Uses of dynamic shared memory that look faulty, and that a `repair` would break or change for nothing."""

import pytest

PARTS = """__global__ void k(int *out, int n) {{
    extern __shared__ int counts[];
    double *sums = (double *)(counts + n);
    {parts}
    if (threadIdx.x < n) {{ counts[threadIdx.x] = 1; sums[threadIdx.x] = 2; {stores} }}
    __syncthreads();
    if (threadIdx.x < n) out[threadIdx.x] = counts[threadIdx.x] + sums[threadIdx.x] {reads};
}}
int main(int argc, char **argv) {{
    int n = atoi(argv[1]);
    {test}
    k<<<1, 64, n * 32>>>(nullptr, n);
}}"""
LARGE = """__global__ void k(int *out) {{
    extern __shared__ int row[];
    row[threadIdx.x * 200] = out[threadIdx.x];
    __syncthreads();
    out[threadIdx.x] = row[0];
}}
int main() {{
    k<<<1, 64, 60000>>>(nullptr);
    {}
}}"""


def parts(parts="", stores="", reads="", test=""):
    return PARTS.format(parts=parts, stores=stores, reads=reads, test=test)


CORRECT = {
    "views whose launch happens to pass their sum": """
        __global__ void k(unsigned *out) {
            extern __shared__ unsigned words[];
            extern __shared__ float reals[];
            words[threadIdx.x] = out[threadIdx.x];
            float real = reals[threadIdx.x];
            reals[threadIdx.x] = -real;
            __syncthreads();
            out[threadIdx.x] = words[63 - threadIdx.x];
        }
        int main() { k<<<1, 64, 64 * 8>>>(nullptr); }""",
    "a byte view that changes one word": """
        __global__ void k(unsigned *out) {
            extern __shared__ unsigned words[];
            extern __shared__ unsigned char bytes[];
            words[threadIdx.x] = out[threadIdx.x];
            bytes[threadIdx.x * 4] = out[threadIdx.x + 64];
            __syncthreads();
            out[threadIdx.x] = words[63 - threadIdx.x] + bytes[0];
        }
        int main() { k<<<1, 64, 256>>>(nullptr); }""",
    "a length from a parameter that is negative": """
        __global__ void k(int *out, int shift) {
            extern __shared__ int a[];
            extern __shared__ int b[];
            a[threadIdx.x] = out[threadIdx.x];
            if (threadIdx.x < 8) a[blockDim.x + shift + threadIdx.x] = 0;
            b[threadIdx.x] = threadIdx.x;
            __syncthreads();
            out[threadIdx.x] = a[threadIdx.x] + b[threadIdx.x];
        }
        int main() { k<<<1, 64, 512>>>(nullptr, -16); }""",
    "a refusal that the program expects": LARGE.format('puts(cudaGetLastError() ? "refused" : "ran");'),
    "an odd size that the host refuses": parts(test="if (n % 2) return 1;"),
    "an odd size that a helper refuses": "void require(bool ok) { if (!ok) exit(1); }\n"
    + parts(test="require(n % 2 == 0);"),
    "a distance between two parts": parts(reads="+ ((int *)sums - counts)"),
    "an index from the start that names a part which moves": parts(
        stores="counts[3 * n + threadIdx.x + (sums == nullptr)] = 3;"
    ),
    "a scalar whose address is the base of a buffer": """
        __device__ void fill(int *row) { row[threadIdx.x] = threadIdx.x; }
        __global__ void k(int *out) {
            extern __shared__ int first;
            fill(&first);
            __syncthreads();
            out[threadIdx.x] = first;
        }
        int main() { k<<<1, 64, 256>>>(nullptr); }""",
    "a specialisation that the launch does not reach": """
        template <bool Cached> __device__ int fetch(const int *in);
        template <> __device__ int fetch<true>(const int *in) {
            extern __shared__ int s[];
            s[threadIdx.x] = in[threadIdx.x];
            __syncthreads();
            return s[0];
        }
        template <> __device__ int fetch<false>(const int *in) { return in[0]; }
        template <bool Cached> __global__ void k(int *out) { out[threadIdx.x] = fetch<Cached>(out); }
        int main() { k<false><<<1, 64>>>(nullptr); k<true><<<1, 64, 256>>>(nullptr); }""",
    "a method that is overridden": """
        struct Cached {
            __device__ virtual int get() { extern __shared__ int s[]; s[threadIdx.x] = 1; return s[threadIdx.x]; }
        };
        struct Direct : Cached { __device__ int get() override { return 1; } };
        __device__ int use(Cached &loader) { return loader.get(); }
        __global__ void k(int *out) { Direct loader; out[threadIdx.x] = use(loader); }
        int main() { k<<<1, 64>>>(nullptr); }""",
    "an odd size only with the narrow type": """
        template <typename T> __global__ void k(int *out, int n) {
            extern __shared__ int keys[];
            T *values = (T *)(keys + n);
            if (threadIdx.x < n) keys[threadIdx.x] = 1, values[threadIdx.x] = 2;
            __syncthreads();
            out[threadIdx.x] = keys[0] + values[0];
        }
        int main() { k<float><<<1, 64, 33 * 8>>>(nullptr, 33); k<double><<<1, 64, 32 * 12>>>(nullptr, 32); }""",
    "a factorisation in place": """
        __global__ void k(const int *in, int *out) {
            extern __shared__ int L[];
            extern __shared__ int U[];
            const int r = threadIdx.y, c = threadIdx.x, n = blockDim.x;
            L[r * n + c] = in[r * n + c];
            __syncthreads();
            if (c >= r) U[r * n + c] = in[r * n + c] * 2;
            __syncthreads();
            out[r * n + c] = L[r * n + r] * U[c * n + c];
        }
        int main() { k<<<1, dim3(8, 8), 64 * sizeof(int)>>>(nullptr, nullptr); }""",
    "threads that exit in PTX": """
        __global__ void k(int *out, int n) {
            extern __shared__ int a[];
            if (threadIdx.x >= n) asm volatile("exit;");
            a[threadIdx.x] = out[threadIdx.x];
            __syncthreads();
            out[threadIdx.x] = a[0];
        }
        int main() { k<<<1, 64, 32 * sizeof(int)>>>(nullptr, 32); }""",
    "a block that an attribute sets": """
        __global__ void __block_size__((32, 4, 1)) k(const int *in, int *out) {
            __shared__ int s[32];
            if (threadIdx.y == 0) s[threadIdx.x] = in[threadIdx.x];
            __syncthreads();
            out[threadIdx.y * 32 + threadIdx.x] = s[threadIdx.x];
        }
        int main() { k<<<1, 1>>>(nullptr, nullptr); }""",
}
FAULTY = {
    "a refusal that ends the program": LARGE.format("if (cudaGetLastError() != cudaSuccess) exit(1);"),
    "an odd size from the command line": parts(),
}


def statuses(project, code):
    project.write("a.cu", "#include <cstdio>\n#include <cstdlib>\n" + code)
    result = project.analyse()
    assert result.files[0].problems == ()
    return {finding.status.value for finding in result.findings}


@pytest.mark.parametrize("case", CORRECT)
def test_no_default_patch(project, case):
    assert statuses(project, CORRECT[case]) <= {"review", "declined"}


SHORT = """__global__ void k(int *out) {
    extern __shared__ int s[];
    s[threadIdx.x] = out[threadIdx.x];
    __syncthreads();
    out[threadIdx.x] = s[0];
}
int size();
int main() {
    k<<<1, 128, 128>>>(nullptr);
    %s
}"""


def test_a_repair_is_not_made_where_a_wider_access_would_still_fault(project):
    code = parts(stores="reinterpret_cast<double2 *>(sums)[threadIdx.x / 2] = make_double2(0, 0);")
    assert statuses(project, code) == {"declined"}


def test_an_occupancy_query_may_keep_the_old_count(project):
    assert statuses(project, SHORT % "int n; cudaOccupancyMaxActiveBlocksPerMultiprocessor(&n, k, 128, 128);") == {
        "review"
    }


def test_a_repair_names_a_launch_that_may_be_short_too(project):
    project.write("a.cu", SHORT % "k<<<1, size(), size()>>>(nullptr);")
    [finding] = project.analyse().findings
    assert "also launched on line 10, which may be short too" in finding.reason


@pytest.mark.parametrize("case", FAULTY)
def test_the_faulty_twin_is_repaired(project, case):
    assert statuses(project, FAULTY[case]) == {"repair"}


def test_a_callee_may_store_further_in_another_build(project):
    code = """
        __device__ void mark(int *bins, int n) {
        #ifdef SPARE_BIN
            bins[n] = 1;
        #endif
            bins[0] += n;
        }
        __global__ void k(int *out, int n) {
            extern __shared__ int a[];
            extern __shared__ int b[];
            for (int i = threadIdx.x; i < n; i += blockDim.x) a[i] = out[i], b[i] = out[i + 9];
            __syncthreads();
            if (threadIdx.x == 0) mark(a, n);
            __syncthreads();
            out[threadIdx.x] = a[0] + b[0];
        }
        int main(int n, char **) { k<<<1, 8, n * sizeof(int) + n * sizeof(int)>>>(nullptr, n); }"""
    assert statuses(project, code) == {"review"}
    assert statuses(project, code.replace("bins[n] = 1;", "")) == {"repair"}
