"""What library functions do with each argument. Their bodies are never analysed, and one that is absent here has
every effect: it may keep any pointer, write any memory, use shared memory and call the user's code."""

import re
from dataclasses import dataclass
from enum import Enum
from functools import cache

from cuda_refactor.model.types import Callee, TypeKind


class Use(Enum):
    """What a function does with a pointer argument."""

    KEEPS = "."
    """It takes the argument as a value, so it may store a pointer or hand it to another thread."""
    NOTHING = "n"
    READS = "r"
    WRITES = "w"
    UPDATES = "u"
    UPDATES_ATOMICALLY = "a"
    FORMATS = "p"
    FREES = "f"


@dataclass(frozen=True)
class LibraryFunction:
    arguments: str = "."
    """A letter of `Use` for each argument. The last one stands for all further ones."""
    is_pure: bool = False
    """Its result depends on its arguments alone, and nothing else happens."""
    is_observer: bool = False
    """It changes nothing, but its result can depend on memory."""
    takes_copies: bool = True
    """It changes no argument through a reference."""
    may_wait: bool = True
    """Other threads can change memory before it returns, as at a barrier."""
    needs_global_memory: bool = False
    may_return_pointer: bool = False
    """Its result can point where a pointer argument does."""
    is_algorithm: bool = False
    """It runs in the calling thread, and calls only the functors that it is given. Thrust's take a policy first."""

    def use_of(self, position: int) -> Use:
        return Use(self.arguments[min(position, len(self.arguments) - 1)])


def _any_of(names: str) -> str:
    return f"(?:{'|'.join(names.split())})"


_MATH = _any_of("""
    abs acos acosh asin asinh atan atan2 atanh cbrt ceil copysign cos cosh cospi erf erfc erfcinv erfcx erfinv exp exp10
    exp2 expm1 fabs fdim fdivide floor fma fmax fmin fmod hypot ilogb isfinite isinf isnan labs ldexp lgamma llabs llmax
    llmin llrint llround log log10 log1p log2 logb lrint lround max min nan nearbyint nextafter norm3d norm4d normcdf
    normcdfinv pow rcbrt remainder rhypot rint round rsqrt saturate scalbn signbit sin sinh sinpi sqrt tan tanh tgamma
    trunc ullmax ullmin umax umin clamp lowest infinity epsilon quiet_NaN dim3 huge_val inf expect
    brev byte_perm clz ffs funnelshift_[lr]c? hadd mul24 mul64hi mulhi popc sad umul24 umul64hi umulhi usad dp[24]a
""")
_VECTOR = r"(?:u?(?:char|short|int|long|longlong)|float|double|half|bfloat16)\d|cu\w*Complex"
_PURE = (
    rf"(?:__builtin_|__)?{_MATH}(?:f|ll)?|make_(?:{_VECTOR})|cu(?:C|Conj)(?:real|imag|add|sub|mul|div|abs|fma)?f?"
    r"|__[fd](?:add|sub|mul|div|ma|maf|sqrt|rsqrt|rcp)_r[nzud]|__h(?:add|sub|mul|div|fma|neg|abs|max|min|[lg][te]|eq|ne)2?"
    r"|__(?:u?(?:int|short|ll|longlong)|floats?|double|half|halves|bfloat16|low|high)\w*(?:2|_as_)\w+"
)
_NUMBER_CLASS = r"__half2?|__nv_bfloat162?|dim3|(?:\w+::)*complex"
_CONTAINER = r"(?:\w+::)*(?:vector|array|span|basic_string|host_vector|device_vector|device_ptr)"
_ACCESSORS = r"size|length|data|operator\[\]|operator\*|operator->"
_SPAN_MEMBERS = ("span", "front", "back", "first", "last", "subspan", "size_bytes", "empty")
_THREAD_STATE = _any_of(r"""
    __syncthreads\w* __syncwarp __threadfence\w* __shfl\w* __(?:ballot|any|all)(?:_sync)? __activemask __match_\w+_sync
    __reduce_\w+_sync __nanosleep __trap __brkpt __builtin_(?:trap|unreachable|assume) __assert\w* clock clock64
    __pipeline_commit __pipeline_wait_prior this_thread_block thread_rank __nvvm_\w+ __fetch_builtin_[xyz]
    malloc __nv_aligned_device_malloc
""")
_ALGORITHMS = {
    "sort stable_sort reverse unique remove replace": "uu.",
    "sort_by_key stable_sort_by_key swap_ranges": "uuu.",
    "fill sequence iota": "ww.",
    "fill_n": "w.",
    "copy inclusive_scan exclusive_scan adjacent_difference": "rrw.",
    "copy_n": "r.w",
    "reduce accumulate find count is_sorted min_element max_element minmax_element": "rr.",
    "lower_bound upper_bound binary_search": "rr.",
    "equal inner_product": "rrr.",
    "transform": "rruu.",
    "merge": "rrrrw.",
}
_TABLE = {
    _PURE: LibraryFunction(is_pure=True),
    _THREAD_STATE: LibraryFunction(),
    r"tex(?:[123]D|Cubemap)\w*": LibraryFunction(is_observer=True),
    r"__ld(?:g|c[gsav]|lu)": LibraryFunction("r", needs_global_memory=True),
    r"__st(?:w[bt]|c[gs])": LibraryFunction("w.", needs_global_memory=True),
    r"atomic\w+_system": LibraryFunction("a.", needs_global_memory=True),
    r"atomic[A-Z]\w+": LibraryFunction("a."),
    r"(?:__builtin_)?mem(?:cpy|move)": LibraryFunction("wr.", may_wait=False, may_return_pointer=True),
    r"(?:__builtin_)?memset": LibraryFunction("w.", may_wait=False, may_return_pointer=True),
    r"cudaMem(?:cpy|set)\w*": LibraryFunction("u", needs_global_memory=True),
    r"__pipeline_memcpy_async": LibraryFunction("wr.", needs_global_memory=True),
    r"__builtin_assume_aligned": LibraryFunction("n.", is_pure=True, may_return_pointer=True),
    r"(?:__)?(?:sincos|sincospi|modf|frexp|remquo)f?": LibraryFunction("u", may_wait=False),
    r"curand\w*|skipahead\w*": LibraryFunction("u"),  # the Mersenne twister has barriers
    r"r?normf?": LibraryFunction("r", is_observer=True),
    r"printf": LibraryFunction("p", may_wait=False),
    r"free|cudaFree": LibraryFunction("f"),
    r"cudaMalloc": LibraryFunction("w."),
    r"swap|move|forward": LibraryFunction(takes_copies=False),
}
_PATTERNS = [(re.compile(pattern), function) for pattern, function in _TABLE.items()]
_ARITHMETIC = LibraryFunction(is_pure=True)
_UPDATE = LibraryFunction(takes_copies=False)


def is_pure_name(name: str) -> bool:
    """For code that has only tokens to go by."""
    return re.fullmatch(_PURE, name) is not None


def library_function(callee: Callee | None) -> LibraryFunction | None:
    """None unless the call can go to a library function that is in the table."""
    if callee is None or not callee.library:
        return None
    if callee.name in ("min", "max", "clamp") and _runs_a_comparison(callee):
        return None
    operands = " ".join(each.value.canonical for each in callee.parameters or ())
    return _look_up(callee.name, callee.qualified_name.rpartition("::")[0], callee.is_method, callee.is_const, operands)


def _runs_a_comparison(callee: Callee) -> bool:
    """The user's own: a functor, or the `operator<` of a class."""
    types = [each.value for each in callee.parameters or ()]
    classes = (each.canonical for each in types if each.kind is TypeKind.RECORD)
    listed = (re.sub(r".*initializer_list<(.*)>", r"\1", each) for each in classes)
    return len(types) > 2 + (callee.name == "clamp") or not all(map(_are_numbers, listed))


@cache
def _look_up(name: str, scope: str, is_method: bool, is_const: bool, operands: str) -> LibraryFunction | None:
    if re.fullmatch(_NUMBER_CLASS, scope) or (name.startswith("operator") and not is_method and _are_numbers(operands)):
        assigns = re.fullmatch(r"operator(?:(?:[-+*/%&|^]|<<|>>)?=|\+\+|--)", name) or (
            is_method and not is_const and not name.startswith("operator")
        )
        return _UPDATE if assigns else _ARITHMETIC
    if re.fullmatch(r"(?:cuda::)?std::(?:\w+::)*span", scope) and name in _SPAN_MEMBERS:
        return LibraryFunction(is_observer=True)
    if is_method:
        is_accessor = re.fullmatch(_ACCESSORS, name) and (is_const or re.fullmatch(_CONTAINER, scope))
        if is_accessor or (is_const and name in ("get", "num_threads", "thread_rank")):
            return LibraryFunction(is_observer=True)
        return LibraryFunction() if name == "sync" and scope.endswith("thread_block") else None
    if "std" in scope.split("::") or scope.startswith("thrust"):
        for names, arguments in _ALGORITHMS.items():
            if name in names.split():
                policy = "." if scope.startswith("thrust") else ""
                return LibraryFunction(policy + arguments, may_return_pointer=True, is_algorithm=True)
    return next((function for pattern, function in _PATTERNS if pattern.fullmatch(name)), None)


def _are_numbers(types: str) -> bool:
    words = re.sub(r"<[^<>]*>", "", types).split()
    number = rf"{_NUMBER_CLASS}|{_VECTOR}|unsigned|int|long|short|float|double"
    return bool(words) and all(re.fullmatch(number, word) for word in words)
