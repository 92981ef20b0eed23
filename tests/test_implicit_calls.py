"""Code that no expression names, and code that is not understood, blocks a fix. Its harmless twin does not."""

import pytest

KEEP = "__device__ const int *kept;\n__device__ int ticks;\n"
BUFFER = """%s
template <typename T> __global__ void pick(const int *in, int *out, T given) {
    int *v = new int[4];
    for (int i = 0; i < 4; i++) v[i] = in[i];
    %s;
    *out = v[in[0]];
    delete[] v;
}
int main() { pick<<<1, 1>>>(0, 0, Box()); }
"""
REDUCTION = """%s
template <typename T> __global__ void pick(const int *in, int *out, T given) {
    int v[4], best = 0;
    for (int i = 0; i < 4; i++) v[i] = in[i];
    %s;
    for (int i = 0; i < ticks; i++) best = max(best, v[i]);
    *out = best;
}
int main() { pick<<<1, 1>>>(0, 0, Box()); }
"""
BOX = "struct Box { int n; };\n"
KEEPS_THE_POINTER = {
    "an operator in a template": (
        "struct Box {};\n__device__ void operator<<(Box, int *p) { kept = p; }",
        "given << v",
    ),
    "an element's operator": (
        "struct Box { __device__ void operator+=(const int &x) { kept = &x; } };",
        "given += v[1]",
    ),
    "a conversion in a template": ("struct Box { Box() = default; __device__ Box(int *p) { kept = p; } };", "T b = v"),
    "a conversion in an aggregate": (
        BOX + "struct Keeper { __device__ Keeper(int *p) { kept = p; } };\nstruct Outer { Keeper k; };",
        "Outer outer = {v}",
    ),
    "a replaced operator new": (BOX + "__device__ void *operator new[](size_t n) { ticks++; return malloc(n); }", ""),
    "a cleanup attribute": (
        BOX + "__device__ void end(int **p) { kept = *p; }",
        "int *q __attribute__((cleanup(end))) = v",
    ),
    "a pointer to a member": (BOX + "struct P { int *a; };", "P p = {v}; int *P::*m = &P::a; kept = p.*m"),
    "a library function not in the table": (BOX, "__prof_trigger(__isGlobal(v))"),
}
CHANGES_THE_LIMIT = {
    "a destructor in a template": ("struct Box { __host__ __device__ ~Box() { ticks = 4; } };", "{ T copy(given); }"),
    "a default argument": (BOX + "__device__ int f(int = ticks++) { return 0; }", "f()"),
    "a member initialiser": (BOX + "struct Tag { int n = ticks++; };", "Tag tag"),
    "a member's constructor": (BOX + "struct In { __device__ In() { ticks++; } };\nstruct Out { In in; };", "Out o{}"),
    "a template constructor": (BOX + "struct T2 { template <class... A> __device__ T2(A...) { ticks++; } };", "T2 t"),
    "an operator in a template": ("struct Box {};\n__device__ void operator-(Box) { ticks++; }", "-given"),
    "a range's iterators": (
        BOX + "struct R { __device__ int *begin() { ticks++; return 0; } __device__ int *end() { return 0; } };",
        "for (int x : R()) {}",
    ),
}


def statuses(project, kernel, declarations, statement):
    project.write("a.cu", kernel % (KEEP + declarations, statement))
    result = project.analyse()
    assert result.files[0].problems == ()
    return [finding.status.value for finding in result.findings if finding.rule != "racy-counter"]


@pytest.mark.parametrize("kind", KEEPS_THE_POINTER)
def test_code_that_may_keep_the_pointer_is_declined(project, kind):
    assert set(statuses(project, BUFFER, *KEEPS_THE_POINTER[kind])) == {"declined"}


@pytest.mark.parametrize("kind", CHANGES_THE_LIMIT)
def test_code_that_may_write_memory_stops_a_reduction(project, kind):
    assert statuses(project, REDUCTION, *CHANGES_THE_LIMIT[kind]) == ["declined"]


@pytest.mark.parametrize(
    ("kernel", "declarations", "statement"),
    [
        (BUFFER, "struct Box { int n; __device__ void operator+=(const int &x) { n += x; } };", "given += v[1]"),
        (BUFFER, BOX, "int *q __attribute__((unused)) = v"),
        (REDUCTION, BOX + "__device__ int f(int n = 2 * 3) { return n; }", "f()"),
        (REDUCTION, BOX + "struct Tag { int n = 1, m = n + 1; };", "Tag tag"),
    ],
)
def test_harmless_implicit_code_is_followed(project, kernel, declarations, statement):
    assert statuses(project, kernel, declarations, statement) == ["safe"]


def test_a_statement_that_starts_in_another_build_is_named(project):
    project.write("a.cu", (BUFFER % (BOX, "")).replace("    int *v", "#ifdef ONCE\n    static\n#endif\n    int *v"))
    [finding] = project.analyse().findings
    assert finding.reason == "it is inside a statement that starts in an #if branch, which is not understood"


def test_recursion_through_a_pointer_keeps_a_buffer_off_the_stack(project):
    project.write(
        "a.cu",
        """__device__ int walk(int (*next)(int), int n) {
            int *v = new int[200];
            for (int i = 0; i < 200; i++) v[i] = i;
            int result = v[next(n - 1)];
            delete[] v;
            return result;
        }
        __device__ int again(int n) { return n ? walk(again, n) : 0; }
        __global__ void k(int *out) { *out = walk(again, 9); }
        int main() { k<<<1, 1>>>(0); }""",
    )
    assert [status for _, status in project.outcomes()] == ["declined"]


POLYMORPHIC = """\
__device__ void *kept;
struct Base { int genes[4]; %s __device__ virtual void print() {} };
template <typename T> struct Tour : Base { T length; };
template <typename T> __global__ void breed(int *out) {
    T *child = new T();
    child->genes[0] = *out;
    *out = child->genes[1] + child->length;
    delete child;
}
int main() { breed<Tour<int>><<<1, 1>>>(0); }
"""


@pytest.mark.parametrize(("member", "is_fixed"), [("", True), ("__device__ Base() { kept = this; }", False)])
def test_a_generated_constructor_runs_only_those_of_its_parts(project, member, is_fixed):
    project.write("a.cu", POLYMORPHIC % member)
    assert bool(project.analyse(unsafe=True).changes) == is_fixed


@pytest.mark.parametrize("arguments", ["(0, v)", "{0, v}"])
@pytest.mark.parametrize(("body", "status"), [("kept = p;", "declined"), ("ticks = *p;", "safe")])
def test_a_constructor_with_a_dependent_argument_is_followed(project, arguments, body, status):
    keeper = f"struct Keeper {{ __device__ Keeper(int, int *p) {{ {body} }} }};\n"
    code = f"T *v = new T[4](); {{ Keeper keeper{arguments}; }} *out = v[*out]; delete[] v;"
    kernel = f"template <typename T> __global__ void k(int *out) {{ {code} }}\n"
    project.write("a.cu", KEEP + keeper + kernel + "int main() { k<int><<<1, 1>>>(0); }\n")
    assert project.outcomes() == [("local-array", status)]
