"""What the findings of the shared-memory rules say, beyond the statuses and patches that the fixtures check."""

import pytest


def only_finding(project, code):
    project.write("a.cu", code)
    result = project.analyse(unsafe=True)
    assert result.files[0].problems == ()
    [finding] = result.findings
    return finding


@pytest.mark.parametrize("name", ["index", "y1", "time"])
@pytest.mark.parametrize("at_file_scope", [False, True])
def test_an_array_can_have_the_name_of_a_library_function(project, name, at_file_scope):
    arrays = f"extern __shared__ float keys[];\nextern __shared__ int {name}[];"
    finding = only_finding(
        project,
        f"""#include <ctime>
        {arrays if at_file_scope else ""}
        __global__ void k(int *out) {{
            {"" if at_file_scope else arrays}
            keys[threadIdx.x] = out[threadIdx.x];
            {name}[threadIdx.x] = threadIdx.x;
            __syncthreads();
            out[threadIdx.x] = keys[63 - threadIdx.x] + {name}[63 - threadIdx.x];
        }}
        int main() {{ k<<<1, 64, 256>>>(nullptr); }}""",
    )
    assert (finding.rule, finding.status) == ("carve-shared", "repair")
    assert f"`{name}`" in finding.message


def test_a_repaired_launch_names_the_one_through_a_pointer(project):
    finding = only_finding(
        project,
        """__global__ void k(int *out) {
            extern __shared__ int row[];
            row[threadIdx.x] = out[threadIdx.x];
            __syncthreads();
            out[threadIdx.x] = row[63 - threadIdx.x];
        }
        void (*chosen)(int *) = k;
        void run(void (*kernel)(int *)) { kernel<<<1, 64, 64>>>(nullptr); }
        int main() { k<<<1, 64, 64>>>(nullptr); run(chosen); }""",
    )
    assert "which may be short too and needs blockDim.x * sizeof(int) bytes" in finding.reason


def test_an_atomic_names_the_branch_that_it_leaves(project):
    finding = only_finding(
        project,
        """__global__ void k(const int *in, int *count) {
        #ifdef WEIGHTED
            *count += 2 * in[threadIdx.x];
        #else
            *count += in[threadIdx.x];
        #endif
        }
        int main() { k<<<1, 64>>>(nullptr, nullptr); }""",
    )
    assert "line 3, which this build leaves out, also uses `count`" in finding.reason


def test_a_carve_for_review_names_a_read_with_no_bound(project):
    finding = only_finding(
        project,
        """__global__ void k(const int *in, int *out, int n) {
            extern __shared__ int sums[];
            extern __shared__ int weights[];
            if (threadIdx.x < powf(n, 2)) weights[threadIdx.x] = in[threadIdx.x];
            sums[threadIdx.x] = in[0];
            __syncthreads();
            out[threadIdx.x] = sums[threadIdx.x ^ 1] * weights[in[1]];
        }""",
    )
    assert finding.status == "review"
    assert "assumes that `weights[in[1]]` on line 7 stays within" in finding.reason


@pytest.mark.parametrize(("length", "is_reported"), [(33, True), (32, False)])
def test_static_bytes_are_misaligned_only_beside_an_odd_size(project, length, is_reported):
    project.write(
        "a.cu",
        f"""__global__ void k(int *out) {{
            __shared__ char flags[{length}];
            __shared__ char bytes[128];
            flags[threadIdx.x] = ((int *)bytes)[threadIdx.x] = out[threadIdx.x];
            __syncthreads();
            out[threadIdx.x] = flags[0] + bytes[threadIdx.x];
        }}""",
    )
    assert [finding.rule for finding in project.analyse().findings] == ["shared-layout"] * is_reported
