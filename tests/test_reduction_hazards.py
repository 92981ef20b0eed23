"""Programs that running-reduction must leave alone, or rewrite so that they print the same."""

import pytest

from .cpu.programs import needs_cpu

FILL = "int a[8];\nfor (int j = 0; j < 8; j++) a[j] = in[j];\n"
MAX = "for (int i = 0; i < 8; i++) m = max(m, a[i]);\n"
CASES = {
    "a winner that all threads cleared before a barrier": """
        __device__ void test(const int *in, int *out) {
            *out = -1;
            __syncthreads();
            int a[8];
            for (int j = 0; j < 8; j++) a[j] = in[j] + 3 - threadIdx.x;
            int best = 11;
            for (int i = 0; i < 8; i++)
                if (a[i] > best) { best = a[i]; *out = i; }
        }""",
    "a structured binding that hides a constant": """
        struct Pair { int floor, other; };
        constexpr int limit = 2;
        __device__ int clipped(const int *a) {
            int m = 0;
            for (int i = 0; i < 8; i++) m = max(m, min(a[i], limit));
            return m;
        }
        __device__ void test(const int *in, int *out) {
            auto [limit, other] = Pair{5, 0};
            int a[8];
            for (int j = 0; j < 8; j++) a[j] = in[j];
            out[threadIdx.x] = clipped(a) + limit;
        }""",
    "a second declarator whose type is a local alias": f"""
        typedef char Value;
        __device__ void test(const int *in, int *out) {{
            {FILL}
            using Value = int;
            Value scale = in[0], m = 0;
            for (int i = 0; i < 8; i++) m = max(m, a[i] * 100);
            out[threadIdx.x] = m + scale;
        }}""",
    "a destructor that reads the result on an early return": f"""
        struct Best {{ int value, *to; __device__ ~Best() {{ *to = value; }} }};
        __device__ void test(const int *in, int *out) {{
            Best best{{-1, out + threadIdx.x}};
            {FILL}
            if (threadIdx.x) return;
            for (int i = 0; i < 8; i++) best.value = max(best.value, a[i]);
        }}""",
    "a pointer to the result that a later statement of the loop takes": f"""
        __device__ void test(const int *in, int *out) {{
            int m = 0, zero = 0, *last = &zero;
            for (int pass = 0; pass < 3; pass++) {{
                int a[8];
                for (int j = 0; j < 8; j++) a[j] = in[j] + *last;
                {MAX}
                last = &m;
            }}
            out[threadIdx.x] = m;
        }}""",
    "a recursion that ends only for what is reduced": """
        __device__ int depth(int n) { return n == 0 ? 0 : 1 + depth(n - 1); }
        __device__ void test(const int *in, int *out) {
            int a[8], least = 0;
            for (int j = 0; j < 8; j++) { a[j] = in[j] - 3; least = min(least, in[j] - 3); }
            if (least < 0) return;
            int m = 0;
            for (int i = 0; i < 8; i++) m = max(m, depth(a[i]));
            out[threadIdx.x] = m;
        }""",
    "a count of -1 that is compared with an unsigned limit": f"""
        __device__ int run(const int *in, int first, unsigned n) {{
            {FILL}
            int m = 0;
            for (int i = first; i < n; i++) m = max(m, a[i]);
            return m;
        }}
        __device__ void test(const int *in, int *out) {{ out[threadIdx.x] = run(in, in[0] - 4, 8); }}""",
    "max runs the operator of a class": """
        #include <algorithm>
        struct Ranked { const int *score; };
        __host__ __device__ bool operator<(Ranked a, Ranked b) { return *a.score < *b.score; }
        __device__ void test(const int *in, int *out) {
            int scores[4] = {};
            Ranked all[4], best{in + 1};
            for (int i = 0; i < 4; i++) all[i] = Ranked{scores + i};
            for (int i = 0; i < 4; i++) scores[i] = in[i + threadIdx.x];
            for (int i = 0; i < 4; i++) best = std::max(best, all[i]);
            out[threadIdx.x] = *best.score;
        }""",
    "the pointer is tested after it is cleared": """
        __device__ void test(const int *in, int *out) {
            int *d = new int[4], best = 0;
            for (int i = 0; i < 4; i++) d[i] = in[i];
            for (int i = 0; i < 4; i++) best = max(best, d[i]);
            delete[] d;
            d = nullptr;
            if (d == nullptr) out[threadIdx.x] = best;
        }""",
    **{
        f"a template's {wanted} parameter gets {given}": f"""
            constexpr size_t WINDOW = 4;
            template <{wanted} N> __device__ int top(const int *a) {{
                int m = -9;
                for (int i = 0; i < 4; i++) m = max(m, (a[i] < N) + (int)(a[i] / N % 1000));
                return m;
            }}
            __device__ void test(const int *in, int *out) {{
                int d[4];
                for (int i = 0; i < 4; i++) d[i] = -in[i] * 9;
                out[threadIdx.x] = top<{given}>(d);
            }}"""
        for wanted, given in (("int", "WINDOW"), ("unsigned", "4"))
    },
}
MAIN = """
__device__ int inputs[8] = {3, 1, 4, 1, 5, 9, 2, 6}, outputs[4];
__global__ void run_all() { test(inputs, outputs); }
__global__ void print() { printf("%d %d %d %d\\n", outputs[0], outputs[1], outputs[2], outputs[3]); }
int main() { run_all<<<1, 4>>>(); print<<<1, 1>>>(); }
"""


@needs_cpu
@pytest.mark.parametrize("case", CASES)
def test_the_output_stays_the_same(project, case):
    source = project.write("a.cu", CASES[case] + MAIN)
    result = project.apply()
    assert result.files[0].problems == ()
    if result.changes:
        after = project.run_on_cpu("a.cu")
        source.write_text(CASES[case] + MAIN)
        assert after == project.run_on_cpu("a.cu")
