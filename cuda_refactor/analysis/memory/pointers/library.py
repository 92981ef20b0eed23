"""What calls with no body in sight do with pointers: those in the table of library functions, and all others."""

import re
from collections.abc import Sequence

from cuda_refactor.ir import instructions as ir
from cuda_refactor.ir.instructions import Node
from cuda_refactor.model.shapes import strip_casts, type_of
from cuda_refactor.model.types import TypeKind
from cuda_refactor.program.library import LibraryFunction, Use
from cuda_refactor.program.library_calls import (
    MAXIMA,
    MINIMA,
    doubt_about_algorithm,
    is_sequential_algorithm,
    printed_as,
)
from cuda_refactor.program.unseen_calls import may_only_borrow
from cuda_refactor.project import annotations

from .cells import HEAP_ALIGNMENT, OTHER, READ, UNKNOWN, VARY, WRITE, Action, Cell, Effect, Passed
from .graph import PointsTo, site_of

_ALIGNMENT_ARGUMENTS = {"__builtin_assume_aligned": 1, "__pipeline_memcpy_async": 2}
_SPAN_MEMBER = re.compile(r"(?:cuda::)?std::(?:\w+::)*span::[^:]+")
_LAUNCH = re.compile(r"cudaLaunch\w*Kernel\w*")


def add_unknown_call(
    graph: PointsTo, at: ir.Call, node: Node, operands: Sequence[Passed], assumption: str = ""
) -> None:
    """With an assumption, the callees that it names have been applied."""
    name = node[0].text if node.op == "()" else at.callee.name if at.callee else node.name or node.type.spelling
    function, remedy = graph.body.function, ""
    if at.implicit and node is at.origin:
        reason = f"it is passed to {at.implicit.description}, which may keep it"
    elif at.callee and (at.callee.library or graph.program.targets(node).complete if function.on_device else True):
        reason = f"it is passed to `{name}`, which may keep it or hand it to another thread"
    else:
        reason = f"it is passed to `{name}`, whose body is not in sight"
        remedy = "pass the -I flags, or the folder, under which its definition is found"
    leak = Effect(Action.LEAK, reason, span=node.span, remedy=remedy, assumption=assumption)
    graph.note_anything(at)
    graph.define(at, [] if assumption else [UNKNOWN])
    if _LAUNCH.fullmatch(name) and not function.on_device:
        return  # it only copies the kernel's arguments
    given = node.arguments if node is at.origin and not at.implicit else []
    may_borrow = (function.on_device or at.block.closure) and given and _stays_in_thread(at) and may_only_borrow(name)
    borrower = name if may_borrow and not graph.program.targets(node).functions else ""  # that can parse other files
    for position, operand in enumerate(operands):
        if not operand.is_address:
            _pass_pointer(graph, at, name, graph.pointers(operand.cells), leak._replace(borrower=borrower))
            continue
        is_pointer = position < len(given) and type_of(given[position]).kind is TypeKind.POINTER
        lent = leak._replace(borrower=borrower) if is_pointer else leak  # an undeclared callee gets it by reference
        own = lent._replace(is_read_only=operand.is_const)
        if position < len(given) and type_of(given[position]).is_arithmetic and not assumption:
            own = own._replace(
                assumption=f"assumes that `{name}` does not keep the address of `{given[position].text}`"
            )
        graph.note(at, operand.cells if own.assumption else (), READ, *[WRITE] * (not operand.is_const))
        graph.leak(at, operand.cells, own)
        _pass_pointer(graph, at, name, graph.held_in(operand.cells), lent)


def _stays_in_thread(at: ir.Call) -> bool:
    """As a rule. CUDA's runtime, CUB and cooperative groups hand memory to other threads."""
    return at.callee is None or not at.callee.library or at.callee.qualified_name.startswith(("thrust::", "std::"))


def _pass_pointer(graph: PointsTo, at: ir.Call, name: str, cells: set[Cell], leak: Effect) -> None:
    """It escapes, unless a comment says that this callee only uses it during the call."""
    sources = graph.body.function.unit.sources.values()
    if cells and name.isidentifier() and any(name in annotations.noescape_callees(source) for source in sources):
        cells = {cell.anywhere for cell in cells}
        graph.note(at, cells, READ, WRITE, Effect(Action.ALIGN, alignment=HEAP_ALIGNMENT))
        graph.leak(at, [cell.contents for cell in cells], leak)
        graph.store(at, cells, [UNKNOWN])
        return
    comment = f"if it only reads and writes through it, say `// cuda-refactor: noescape({name})`"
    remedies = [leak.remedy, comment if name.isidentifier() and not at.implicit else ""]
    graph.leak(at, cells, leak._replace(remedy="; or ".join(filter(None, remedies))))


def add_library_call(
    graph: PointsTo,
    at: ir.Call,
    known: LibraryFunction,
    arguments: Sequence[Passed],
    receiver: Passed | None,
    lambdas: set[Cell],
) -> None:
    assert at.callee is not None
    name = at.callee.name
    only_fetches = known.arguments == "r"
    if known.is_observer or only_fetches:
        graph.note(at, [UNKNOWN], READ)
    elif not known.is_pure and known.takes_copies:
        graph.note(at, [UNKNOWN], OTHER, VARY, *[WRITE] * known.may_wait)
    if name == "swap" and len(arguments) == 2:
        for own, other in (arguments, arguments[::-1]):
            graph.note(at, own.cells, READ, WRITE)
            graph.store(at, own.cells, [cell.contents for cell in other.cells])
        return
    if _SPAN_MEMBER.fullmatch(at.callee.qualified_name) and receiver:  # a span is a pointer and a length
        given = [cell for each in arguments for cell in each.cells]
        graph.store(at, receiver.cells, [*given, *graph.held_in(given)] if name == "span" else [])
        graph.note(at, receiver.cells, WRITE if name == "span" else READ)
        graph.define(at, graph.held_in(receiver.cells))
        return
    if receiver:
        _with_object(graph, at, known, receiver)
    if known.is_algorithm and (not is_sequential_algorithm(at.origin) or doubt_about_algorithm(at.origin)):
        graph.leak(at, lambdas, f"it is passed to `{name}`")
    for position, argument in enumerate(arguments):
        if argument.is_address and known.use_of(position) is Use.KEEPS:
            _with_object(graph, at, known, argument)
        else:
            _with_pointer(graph, at, known, position, graph.pointers(argument.cells))
    if name.endswith(("memcpy", "memmove")) and len(arguments) > 1:
        target, source = ({cell.anywhere for cell in graph.pointers(each.cells)} for each in arguments[:2])
        graph.store(at, target, [cell.contents for cell in source])
        to, from_ = (type_of(strip_casts(each)).pointee.scalar for each in at.origin.arguments[:2])
        if to.kind is TypeKind.VOID or to.canonical.removeprefix("const ") != from_.canonical.removeprefix("const "):
            held = [cell.contents for cell in source if not from_.is_arithmetic]
            graph.leak(at, held, "the variable that holds it is copied as bytes")
            graph.store(at, target, [] if to.is_arithmetic else [UNKNOWN])
    if not at.type.is_arithmetic and not known.may_return_pointer and not known.is_pure:
        graph.define(at, [UNKNOWN])


def _with_object(graph: PointsTo, at: ir.Call, known: LibraryFunction, operand: Passed) -> None:
    """A container, or one of the library's classes of numbers."""
    is_constructor = at.callee is not None and not at.callee.is_method and at.receiver is not None
    is_changed = is_constructor or not (known.is_pure or known.is_observer or operand.is_const)
    graph.note(at, operand.cells, *[READ] * (not is_constructor), *[WRITE] * is_changed)
    if not at.returns_address and at.receiver is None and at.origin.name in MINIMA + MAXIMA:
        graph.define(at, [cell.contents for cell in operand.cells])  # a copy of one operand
    elif at.returns_address or not at.type.is_arithmetic:
        graph.define(at, [*(cell.field(ir.ANY_FIELD) for cell in operand.cells), *graph.held_in(operand.cells)])
    if known.is_algorithm:
        graph.leak(at, operand.cells, f"it is passed to `{at.origin.name}`, which may keep it")


def _with_pointer(graph: PointsTo, at: ir.Call, known: LibraryFunction, position: int, cells: set[Cell]) -> None:
    node, use, name = at.origin, known.use_of(position), at.origin.name
    if not cells:
        return
    if use is Use.KEEPS or at.implicit or (known.is_algorithm and not is_sequential_algorithm(node)):
        reason = f"it is passed to `{name}`, which may keep it or hand it to another thread"
        borrower = name if _stays_in_thread(at) and not at.implicit else ""
        _pass_pointer(graph, at, name, cells, Effect(Action.LEAK, reason, span=node.span, borrower=borrower))
        return
    argument, site = node.arguments[position], site_of(graph.program, node)
    is_one_element = use is Use.UPDATES_ATOMICALLY or name.startswith(("__ld", "__st"))
    cells = cells if is_one_element else {cell.anywhere for cell in cells}
    if use is not Use.NOTHING:
        graph.note(at, cells, *[READ] * (use is not Use.WRITES), *[WRITE] * (use not in (Use.READS, Use.FORMATS)))
    if use is not Use.NOTHING and not name.endswith(("memcpy", "memmove", "memset")):
        graph.leak(at, [cell.contents for cell in cells], f"it is passed to `{name}`, which may keep it")
        graph.store(at, [] if use in (Use.READS, Use.FORMATS) else cells, [UNKNOWN])
    if name in _ALIGNMENT_ARGUMENTS:
        given = node[_ALIGNMENT_ARGUMENTS[name]].value
        graph.note(at, cells, Effect(Action.ALIGN, alignment=given or HEAP_ALIGNMENT))
    if use is Use.FORMATS and printed_as(argument) != "s":  # a string is copied at the call
        reason, remedy = "`printf` may print its address, which would change", "print its elements, or pass it for a %s"
        assumption = "assumes that the address which `printf` prints does not matter" * (printed_as(argument) == "p")
        leak = Effect(Action.LEAK, reason, span=node.span, remedy=remedy, assumption=assumption, is_read_only=True)
        graph.leak(at, cells, leak)
    if use is Use.UPDATES_ATOMICALLY:
        graph.note(at, cells, Effect(Action.ATOMIC, site=site))
    is_vector = type_of(argument).pointee.canonical in ("float2", "float4")  # atomics on those need global memory
    if known.needs_global_memory or (use is Use.UPDATES_ATOMICALLY and is_vector):
        graph.note(at, cells, Effect(Action.GLOBAL_ONLY, site=site))
    if known.is_algorithm and (doubt := doubt_about_algorithm(node)):
        graph.note(at, cells, Effect(Action.DOUBT, doubt))
    if known.may_return_pointer and (known.is_algorithm or use is not Use.READS):
        graph.define(at, cells)
