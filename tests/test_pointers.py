"""Ways for a buffer to be used after, or apart from, where the analysis first sees it."""

import pytest

HEAD = """\
__device__ int *kept;
struct Braced { int *p; __device__ Braced(int *x) : p{x} {} };
struct Derived : Braced { __device__ Derived(int *x) : Braced(x) {} };
struct Reference { int &r; };
struct Either { union { int *a; int *b; }; };
struct Sizes { union { int n; int m; }; };
struct Growing { mutable int n; __device__ void grow() const { n *= 8; } };
struct Pair { int n; };
struct Bits { unsigned n : 3; };
__device__ int *choose(int *a, int *b, int c) { return c ? a : b; }
"""
NEW = "int *p = new int[4]; "
LOOP = "int *now = 0; for (int k = 0; k < *o; k++) {{ {} now = new int[4]; now[0] = k; {} }}"
SIZED = " int *p = new int[n]; *o = p[*o];"
STAYS = [
    NEW + "auto f = [q = p] { delete[] q; }; f();",
    NEW + "Braced b(p); kept = b.p;",
    NEW + "Derived d(p); kept = d.p;",
    NEW + "kept = ({ p[1] = 2; p; });",
    NEW + "int &r = ++p[0]; kept = &r;",
    NEW + "kept = &(p[0] = 2);",
    NEW + "Reference r{p[0]}; kept = &r.r;",
    NEW + "auto f = [&]() -> int & { return p[0]; }; kept = &f();",
    NEW + "Either e; e.a = p; kept = e.b;",
    NEW + "*(long long *)o = *(long long *)&p;",
]
UNBOUNDED = [
    LOOP.format("int &old = now ? now[0] : *o;", "old = 1;"),
    "Sizes s; s.n = 4; s.m = *o; int n = s.n;" + SIZED,
    "Growing g; g.n = 4; g.grow(); int n = g.n;" + SIZED,
    "Pair c; c.n = 4; auto &[m] = c; m = *o; int n = c.n;" + SIZED,
    "Bits b; b.n = 0; b.n--; int n = b.n + 2;" + SIZED,
]
TESTED = [
    NEW + "delete[] choose(p, kept, *o);",
    NEW + "auto f = [](int *s) { delete[] s; }; f(p); f(kept);",
]
GOES = [
    LOOP.format("int *old = now;", "if (old) o[k] = old[0]; delete[] old;"),
    LOOP.format("delete[] now;", "o[k] = now[0];"),
    LOOP.format("int *same;", "same = now; o[k] = same[0];"),
    NEW + "auto f = [p, &o] { *o = p[*o]; }; f();",
    NEW + "*o = (p[0] = 2) + ++p[1];",
]


@pytest.mark.parametrize("code", STAYS + UNBOUNDED + TESTED + GOES)
def test_only_private_buffers_leave_the_heap(project, code):
    project.write("a.cu", f"{HEAD}__global__ void k(int *o) {{ {code} }}\nvoid run(int *o) {{ k<<<1, 1>>>(o); }}\n")
    result = project.analyse()
    assert result.files[0].problems == ()
    wanted = "declined" if code in STAYS else "review" if code in UNBOUNDED else "safe"
    assert [finding.status for finding in result.findings] == [wanted]
    assert (b"on_heap" in result.diff()) == (code in TESTED)


@pytest.mark.parametrize("allocation", ["cudaMalloc((void))", "new Missing[4]", "(float *)malloc()"])
def test_an_allocation_with_an_error_is_reported(project, allocation):
    project.write("a.cu", f"__global__ void k(float *o) {{ float *p = {allocation}; *o = 1; }}\n")
    (finding,) = project.analyse().findings
    assert (finding.status, finding.reason.partition(":")[0]) == ("declined", "the code around it has an error")


NOESCAPE = """%s
__device__ int dot(const int *a, int n);
__global__ void pick(const int *in, int *out) {
    int *v = new int[4];
    for (int i = 0; i < 4; i++) v[i] = in[i];
    *out = dot(v, 4);
    delete[] v;
}
"""


def test_a_comment_vouches_for_a_callee_that_is_out_of_sight(project):
    project.write("a.cu", NOESCAPE % "// cuda-refactor: noescape(other)")
    (finding,) = project.analyse().findings
    assert finding.status == "review"
    project.write("a.cu", NOESCAPE % finding.reason.split("`")[-2])
    assert project.outcomes() == [("local-array", "safe")]


def test_a_virtual_callee_is_followed_into_another_file(project):
    project.make_application()
    classes = "struct Base { __device__ virtual void fill(int *p) = 0; };\n"
    project.write("fill.h", classes + "struct Ones : Base { __device__ void fill(int *p) override; };\n")
    project.write("a.cu", f'#include "fill.h"\n__global__ void k(Base *b, int *o) {{ {NEW}b->fill(p); *o = p[*o]; }}\n')
    definition = '#include "fill.h"\n__device__ int *kept;\n__device__ void Ones::fill(int *p) {{ {} }}\n'
    project.write("fill.cu", definition.format("for (int i = 0; i < 4; i++) p[i] = 1;"))
    [finding] = project.analyse().findings
    assert (finding.status, finding.reason) == ("review", "assumes that `fill` can only be `Ones::fill`")
    project.write("fill.cu", definition.format("kept = p;"))
    assert project.outcomes() == [("local-array", "declined")]


def test_a_printed_address_is_an_assumption(project):
    project.write("a.cu", f'#include <cstdio>\n__global__ void k() {{ {NEW}printf("%p", p); }}\n')
    [finding] = project.analyse().findings
    assert (finding.status, finding.reason) == (
        "review",
        "assumes that the address which `printf` prints does not matter",
    )


def test_small_arrays_that_together_need_a_cap_on_registers_are_reviewed(project):
    arrays = "".join(f"int *{name} = new int[12](); {name}[*o] = 1; *o = {name}[o[1]]; " for name in "ab")
    helper = "__device__ __noinline__ int apart(int x) { return x; }\n"
    kernel = f"__global__ void k(int *o) {{ {arrays}*o = apart(*o); }}\n"
    project.write("a.cu", helper + kernel + "int main(int n, char **) { k<<<1, n>>>(0); }\n")
    findings = project.analyse(select=("local-array",)).findings
    assert [(each.status, each.reason) for each in findings] == [
        ("safe", ""),
        ("review", "assumes that the blocks of `k` still have enough registers"),
    ]


def test_a_linked_structure_is_traced_without_listing_its_every_path(project):
    pushes = "".join(f"push(queue, o[{position}]); " for position in range(12))
    project.write(
        "a.cu",
        f"""struct Node {{ Node *next, *last; int value; }};
        struct Queue {{ Node *first, *last; }};
        __device__ Queue *make() {{ return new Queue(); }}
        __device__ void push(Queue *q, int value) {{
            Node *node = new Node{{q->first, q->last, value}};
            q->first = q->last = node;
        }}
        __global__ void k(int *o) {{ Queue *queue = make(); {pushes} *o = queue->first->next->value; }}
        int main() {{ k<<<1, 1>>>(0); }}""",
    )
    assert [file.state for file in project.analyse(max_file_seconds=60).files] == ["ok"]


def test_the_librarys_min_yields_a_copy_beside_a_namesake_of_the_users(project):
    own = "namespace arrays { template <typename T> __device__ T min(T *all, int n) { return all[n]; } }\n"
    kernel = "template <class T> __global__ void k(T *o) { T *v = new T[4](); *o = ::min(v[0], v[1]); delete[] v; }\n"
    project.write("a.cu", own + kernel + "int main() { k<float><<<1, 1>>>(0); }\n")
    assert project.outcomes() == [("local-array", "safe")]


def test_recursion_over_a_tree_with_many_links_ends(project):
    project.write(
        "a.cu",
        """struct Node; struct Body { Node *node; Body *next; float x; };
        struct Node { Node *parent, *children, *spare; Body *body; int count; };
        __device__ void insert(Body *body, Node *node) {
            if (!node->count++) { node->body = body; body->node = node; return; }
            if (!node->children) {
                node->children = node->spare;
                node->spare = node->children->spare;
                node->children->parent = node;
                Body *old = node->body;
                body->next = old;
                insert(old, &node->children[old->x > 0]);
            }
            insert(body, &node->children[body->x > 0]);
        }
        __global__ void k(Body *bodies, Node *root) { insert(bodies + threadIdx.x, root); root->count++; }
        int main() { k<<<1, 32>>>(0, 0); }""",
    )
    assert [file.state for file in project.analyse(max_file_seconds=60).files] == ["ok"]
