"""A seeded generator of kernels that mix the forms and the traps that the rules meet. Each is well defined."""

import random

HEAD = """\
#include <cmath>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#define SIX 2 * 3
#define SMALLER(a, b) ((a) < (b) ? (a) : (b))
template <typename T> __device__ T sample(int code) {
    const float special[] = {NAN, INFINITY, -INFINITY, 0.0f, -0.0f, 1.5f, 1.5f, -2.0f};
    return T(0.5) == T(0) ? T(code % 7 * 50 - 100) : T(special[code % 8]);
}
template <typename T> __device__ unsigned bits(T value) {
    unsigned long long raw = 0;
    memcpy(&raw, &value, sizeof value);
    return value == value ? (unsigned)(raw ^ raw >> 32) : 77u;
}
template <typename T> __device__ T *skip(T *values, int count) { return values + count; }
template <typename T> __device__ void exchange(T *&a, T *&b) { T *spare = a; a = b; b = spare; }
"""
TYPES = ["int", "short", "unsigned char", "long long", "float", "double"]
SIZES = [
    ("", "5"),
    ("", "SIX"),
    ("int m = 4;", "m"),
    ("int m = 2; m += 3;", "m"),
    ("int m = in[3] % 6 + 2;", "m"),
    ("int m = in[3] + 2; if (m > 8) m = 8;", "m"),
    ("int m = n; if (in[3] % 2) m = 2;", "m"),
    ("int m = 2; for (int j = 0; j < in[3] % 4; j++) m++;", "m"),
    ("const int m = SMALLER(in[3] + 2, n);", "m"),
    ("", "n"),
    ("", "(n / 2 + 2)"),
]


def _allocation(rng, type_, size, zeroed):
    if zeroed:
        return f"new {type_}[{size}]()", "delete[] {};"
    return rng.choice(
        [(f"new {type_}[{size}]", "delete[] {};"), (f"({type_} *)malloc(sizeof({type_}) * {size})", "free({});")]
    )


def _buffer(rng):
    type_, (setup, size), zeroed = rng.choice(TYPES), rng.choice(SIZES), rng.random() < 0.3
    new, free = _allocation(rng, type_, size, zeroed)
    loop = f"for (int i = 0; i < {size}; i++)"
    fill = f"{loop} {'if (in[i] % 2) ' * zeroed}v[i] = sample<{type_}>(in[i + pass]);"
    use = rng.choice([f"v[in[9] % ({size})]", f"*skip(v, {size} - 1)", "(sizeof(v) + v[1])"])
    use, carried = f"r = r * 31 + bits({use});", f"if (old) r += bits(old[0]); {free.format('old')} old = v;"
    swap = rng.choice(["exchange(v, w);", f"{{ {type_} *spare = v; v = w; w = spare; }}"])
    shapes = [
        f"{type_} *v = 0; for (int pass = 0; pass < 3; pass++) {{ {type_} *old = v; v = {new}; {fill} "
        f"if (old) r += bits(old[0]); {free.format('old')} }} {free.format('v')}",
        f"const int pass = 0; {type_} *v = {new}; if (!v) return 0; {fill} {use} {free.format('v')}",
        f"for (int pass = 0; pass < 3; pass++) {{ {type_} *v = {new}; {fill} {use} {free.format('v')} }}",
        f"{type_} *v; for (int pass = 0; pass < 3; pass++) {{ v = {new}; {fill} {use} {free.format('v')} }}",
        f"const int pass = 1; {type_} *v = 0; if (in[8] % 2) v = {new}; if (v) {{ {fill} {use} }} {free.format('v')}",
        f"{type_} *old = 0; for (int pass = 0; pass < 3; pass++) "
        f"{{ {type_} *v = {new}; {fill} {carried} }} {free.format('old')}",
        f"{type_} *v = {new}, *w = {new}; for (int pass = 0; pass < 3; pass++) {{ {fill} {swap} if (pass) {use} }} "
        f"{free.format('v')} {free.format('w')}",
        f"{type_} *rows[2]; for (int pass = 0; pass < 2; pass++) "
        f"{{ rows[pass] = {new}; {type_} *v = rows[pass]; {fill} }} "
        f"for (int k = 0; k < 2; k++) {{ {type_} *v = rows[k]; {use} {free.format('rows[k]')} }}",
    ]
    return f"{setup} {rng.choice(shapes)}"


def _fill(rng, type_, size):
    def value(index):
        return rng.choice([f"sample<{type_}>(in[{index} + pass])", f"in[{index} + pass] * 3 % 120"])

    up = f"for (int i = 0; i < {size}; i++)"
    return rng.choice(
        [
            f"{up} v[i] = {value('i')};",
            f"{up} v[i] = {value('i')};",
            f"for (int i = {size} - 1; i >= 0; i--) v[i] = {value('i')};",
            f"{up} v[{size} - 1 - i] = {value('i')};",
            f"{up} {{ if (in[i] % 3) v[i] = {value('i')}; else v[i] = 2; r += i; }}",
            f"{up} {{ v[i] = 0; for (int j = 0; j < 2; j++) v[i] += in[i + j] % 5; }}",
            f"int k = 0; {up} v[k++] = {value('i')};",
            f"v[0] = {value('0')}; for (int i = 1; i < {size}; i++) v[i] = {value('i')};",
            f"for (int i = 0; i < 2; i++) v[i] = {value('i')}; for (int i = 2; i < {size}; i++) v[i] = {value('i')};",
            f"{up} v[i] = {value('i')}; v[1] = 3;",
            f"for (int i = 0; i < (pass ? 2 : {size}); i++) v[i] = {value('i')};",
        ]
    )


def _reducer(rng, type_, size):
    low, high = rng.choice(["0", "0", "1", "1", "2"]), rng.choice([size, size, f"{size} - 1"])
    loop = rng.choice([f"for (int i = {low}; i < {high}; i++)"] * 4 + [f"for (int i = {high} - 1; i >= {low}; i--)"])
    at, compare = rng.choice(["0", "0", "1", f"{size} - 1"]), rng.choice(["<", "<=", ">", ">="])
    seed = rng.choice([f"v[{at}]", f"v[{at}]", "1", "r % 5", f"sample<{type_}>(in[20])"])
    kept = rng.choice([type_, type_, type_, "double"])
    pick = {"float": "fminf", "double": "fmax"}.get(type_)
    step = rng.choice(
        [
            f"if (v[i] {compare} best) best = v[i];",
            f"if (best {compare} v[i]) {{ best = v[i]; at = i; }}",
            f"best = v[i] {compare} best ? v[i] : best;",
            f"best = best {compare} v[i] ? best : v[i];",
            "best = SMALLER(best, v[i]);",
            f"best = {pick}(best, ({type_})v[i]);"
            if pick and kept == type_
            else f"if (!(v[i] {compare} best)) best = v[i];",
        ]
    )
    by_index = (
        f"int at = {at}; {loop} if (v[i] {compare} v[at]) at = i; r = r * 31 + at{rng.choice(['', ' + bits(v[at])'])};"
    )
    return rng.choice(
        [f"{kept} best = {seed}; int at = -1; {loop} {step} r = r * 31 + bits(best) + at;"] * 3 + [by_index]
    )


def _reduction(rng):
    type_, size = rng.choice(TYPES), rng.choice(["6", "SIX", "n"])
    declaration, release = rng.choice(
        [(f"{type_} v[12];", "")] * 2 + [(f"{type_} *v = new {type_}[{size}];", "delete[] v;")]
    )
    fill, reducer = _fill(rng, type_, size), _reducer(rng, type_, size)
    if rng.random() < 0.3:
        return f"{declaration} for (int pass = 0; pass < 2; pass++) {{ {fill} {reducer} }} {release}"
    return f"const int pass = 0; {declaration} {fill} {reducer} {release}"


def functions(seed, count):
    """`unsigned caseN(const int *in, int n)` for 3 <= n <= 12, each on one line."""
    rng = random.Random(seed)
    bodies = [rng.choice([_buffer, _reduction])(rng) for _ in range(count)]
    head = "__device__ unsigned case{}(const int *in, int n) {{ unsigned r = in[30]; {} return r; }}\n"
    return HEAD + "".join(head.format(number, body) for number, body in enumerate(bodies))


def gpu_program(seed, count):
    kernel = (
        "__global__ void kernel{0}(const int *in, unsigned *out, int n) {{ out[THREAD] += case{0}(in + THREAD, n); }}\n"
    )
    launch = "    for (int n = 3; n < 12; n += 4) kernel{0}<<<4, 63>>>(in, out, n);\n    print_digest(out, 256);\n"
    kernels, launches = ("".join(text.format(number) for number in range(count)) for text in (kernel, launch))
    setup = "    int *in = device_input<int>(4096);\n    unsigned *out = device_output<unsigned>(256);\n"
    return f'#include "case.h"\n{functions(seed, count)}{kernels}int main() {{\n{setup}{launches}}}\n'


def host_main(count):
    """Runs the functions on the host, where sanitizers see every overrun."""
    calls = "".join(f'        printf("{number} %u\\n", case{number}(in + t, 3 + t % 10));\n' for number in range(count))
    return f"""
int main() {{
    int in[256];
    unsigned state = 1;
    for (int &value : in) value = ((state = state * 1664525u + 1013904223u) >> 16) % 251;
    for (int t = 0; t < 60; t++) {{
{calls}    }}
}}
"""
