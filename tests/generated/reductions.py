"""Kernels that fill an array `v` and then reduce it, for running-reduction."""

from .carriers import carry
from .case import TYPES, block
from .launches import Launch, add_launcher

# `{count}` is the loops' limit, `{bias}` is read by the reducer, `{scale}` by the fill and `{start}` by the seed.
_HAZARDS = {
    "nothing": "",
    "unrelated code": "r += in[t + 1]",
    "count shrinks": "{count} -= {count} > 2",
    "count grows": "{count} += {count} < 12",
    "reducer's operand changes": "{bias} += 17",
    "fill's operand changes": "{scale} += 3",
    "seed's operand changes": "{start} = ({start} + 1) % 2",
    "element is stored": "v[1] = 3",
    "element is updated": "v[0] += 50",
    "element is read": "r += (int)v[0]",
    "result is read": "r = r * 31 + (int){best}",
    "result is stored": "{best} = 60",
    "element is stored through a pointer": "kept[1] = 120",
    "neighbour changes the reducer's operand": "{{ __syncthreads(); slots@[THREAD ^ 1] += 9; __syncthreads(); }}",
}
_STEPS = [
    "if (v[i] {compare} {best}) {best} = v[i];",
    "if (v[i] {compare} {best}) {{ {best} = v[i]; at = i; }}",
    "if (v[i] {compare} {best} && v[i] > {bias}) {{ {best} = v[i]; at = i; }}",
    "if (v[i] + {bias} {compare} {best}) {best} = v[i] + {bias};",
    "{best} = max((int){best}, (int)v[i] - {bias});",
    "{best} += (int)v[i] % 7 * ({bias} % 5);",
    "if (v[i] {compare} v[at]) at = i;",
    "if (v[i] > {bias} + 100) break; if (v[i] {compare} {best}) {best} = v[i];",
    "{best} ^= (int)v[i] / ({bias} + 1);",
]


def _reducer(case, loop):
    if "carrier" not in loop and "#" not in loop and case.chance(0.2):
        case.labels.append("carried reducer")
        return carry(case, " ".join(loop.splitlines()))
    return block("if (in[t] % 2)", loop) if "__syncthreads" not in case.text + loop and case.chance(0.1) else loop


def _hazard_near_the_loops(case):
    type_, hazard = case.pick(*TYPES), case.labelled(_HAZARDS)
    setup, reads, writes = [], {}, {}
    for name, value in {"count": case.pick("n", "6"), "bias": "in[t] % 9", "scale": "2", "start": "in[t] % 2"}.items():
        if f"{{{name}}}" in hazard or (name == "count" and case.chance(0.3)):
            declaration, reads[name], writes[name] = case.variable(name, value)
        else:
            declaration, reads[name] = f"const int {name} = {value};", name
            case.declare(f"int {name}")
        setup.append(declaration)
    if "slots@" in hazard:
        case.define("__shared__ int slots@[OUTPUTS];")
        setup += ["slots@[t] = bias;", "__syncthreads();"]
        reads["bias"] = "slots@[t]"

    steps = [step for step in _STEPS if "{bias}" in step or not ("{bias}" in hazard or "slots@" in hazard)]
    step = case.pick(*(step for step in steps if "break" not in step or "slots@" not in hazard))
    seed = case.pick("v[0]", "v[1] - v[0] / 2", "v[{start}]", "{start} * 90", "in[t + at++]", "90")
    seed = case.pick("v[{start}]", "{start} * 90") if "{start}" in hazard else seed
    where = case.pick("before the fill", "in the fill", *["between"] * 3, "after the seed", "in the reducer", "after")
    case.labels.append(where)
    if "{best}" in hazard or case.chance(0.3):
        declaration, reads["best"], writes["best"] = case.variable("best", "70")
        setup.append(declaration)
        seed = case.pick("", f"{{best}} = {seed};")
    else:
        reads["best"], seed = "best", f"int best = {seed};"
        case.declare("int &best")

    # An element that the fill may not have stored yet needs a value.
    is_preset = "+= {count}" in hazard or case.chance(0.1) or ("v[0]" in hazard and where == "before the fill")
    is_on_heap = case.chance(0.25)
    array = f"{type_} *v = new {type_}[12]{'()' * is_preset};" if is_on_heap else f"{type_} v[12]{' = {}' * is_preset};"
    case.declare(f"{type_} *v", f"{type_} *kept", "int &at")
    # A jump cannot be carried, and would leave elements unset or threads at different barriers.
    jump = case.pick("", "", "", "if (in[t + i] % 5 == 0) continue;", "if (i > 1 && in[t + i] % 5 == 0) break;")
    jump *= is_preset and "slots@" not in hazard
    carried = {where: carry(case, hazard.format(**writes))} if hazard else {}
    fields = reads | {"compare": case.pick("<", ">", "<=", ">=")}
    loop = f"for (int i = 0; i < {reads['count']}; i++)"
    case.kernel(
        *setup,
        "int at = 0;",
        array,
        f"{type_} *kept = v;" * ("kept" in hazard),
        carried.get("before the fill", ""),
        block(loop, jump, f"v[i] = in[t + i] * {reads['scale']} % 120;", carried.get("in the fill", "")),
        carried.get("between", ""),
        seed.format(**fields),
        carried.get("after the seed", ""),
        _reducer(case, block(loop, step.format(**fields), carried.get("in the reducer", ""))),
        carried.get("after", ""),
        f"r = r * 31 + {reads['best']} * 16 + at;",
        "delete[] v;" * is_on_heap,
    )
    add_launcher(Launch(case), unusual=0)


def _fill_and_reduce(case, *, before, between, reducer, value="in[t + i]"):
    fill = f"for (int i = 0; i < n; i++) v[i] = {value};"
    case.kernel("int v[12], best = 0;", before, fill, between, reducer, "r = r * 31 + best;")
    add_launcher(Launch(case), unusual=0)


def _divisor_is_tested_late(case):
    loop = "for (int i = 0; i < n; i++) if (v[i] / divisor > best) best = v[i] / divisor;"
    between, reducer = case.pick(("", f"if (divisor) {loop}"), ("if (!divisor) return;", loop))
    _fill_and_reduce(case, before="const int divisor = in[t] % 3;", between=between, reducer=reducer)


def _name_means_something_else_later(case):
    case.define("typedef int Unit@;", "enum { LIMIT@ = 200 };", "#define STEP@ 1")
    between = case.pick(
        "typedef signed char Unit@;",
        "enum { LIMIT@ = 90 };",
        "const int LIMIT@ = 90;",
        "#undef STEP@\n#define STEP@ 50",
    )
    reducer = "for (int i = 0; i < n; i++) if ((Unit@)v[i] > best + STEP@ && v[i] < LIMIT@) best = v[i];"
    _fill_and_reduce(case, before="", between=between, reducer=reducer)


def _result_is_in_memory(case):
    case.declare("unsigned *result")
    between = case.pick("", carry(case, "*result = 100"), carry(case, "r += out[t]"), carry(case, "out[t] += 9"))
    _fill_and_reduce(
        case,
        before="unsigned *result = out + t;\n*result = 3;",
        value=case.pick("in[t + i]", "in[t + i] + out[t]"),
        between=between,
        reducer="for (int i = 0; i < n; i++) if (v[i] > *result) *result = v[i];",
    )


def _pointer_steps_through_it(case):
    store = case.pick("*p++ = in[t + i];", "*p = in[t + i]; p++;", "*p = in[t + i]; if (in[t + i] % 3) p++;")
    step = case.pick("if (v[i] > best) best = v[i];", "best += v[i] * i;", "best = max(best, v[i]);")
    between = case.pick("", "", "r += p - v;", "if (p - v > 2) p--;", "*p = 200;", carry(case, "r += in[t + 1]"))
    case.kernel(
        "int v[14] = {}, *p = v, best = 0;" if case.chance(0.2) else "int v[14], *p = v, best = 0;",
        case.pick("", "*p++ = 7;"),
        block("for (int i = 0; i < n; i++)", case.pick("", "if (in[t + i] % 4 == 0) continue;"), store),
        between,
        f"for (int i = {case.pick(0, 1)}; i < {case.pick('p - v', 'p - v', 'p - v - 1')}; i++) {step}",
        "r = r * 31 + best;",
    )
    add_launcher(Launch(case), unusual=0)


def reduction(case):
    others = [
        _pointer_steps_through_it,
        _divisor_is_tested_late,
        _name_means_something_else_later,
        _result_is_in_memory,
    ]
    form = case.one_of(others) if case.chance(0.2) else _hazard_near_the_loops
    form(case)
