"""What each instruction adds to the points-to graph."""

from cuda_refactor.ir import instructions as ir
from cuda_refactor.model.types import Type, TypeKind

from .calls import add_call
from .cells import (
    HEAP_ALIGNMENT,
    OTHER,
    READ,
    UNKNOWN,
    VARY,
    VOLATILE,
    WRITE,
    Action,
    Cell,
    Effect,
    Object,
    Region,
    alias_class,
)
from .graph import PointsTo, site_of

_PASS_FLAGS = "pass the -D and -I flags under which that code is built"


def add(graph: PointsTo, at: ir.Instruction) -> None:
    match at:
        case ir.Local(slot):
            graph.define(at, [Cell(Object(Region.LOCAL, slot))])
        case ir.Load():
            _load(graph, at)
        case ir.Const() | ir.Symbol() | ir.Compare() | ir.Declare() | ir.Jump() | ir.Branch() | ir.Fork():
            pass
        case ir.Store():
            _store(graph, at)
        case ir.Index(base):
            graph.define(at, graph.targets(base))
        case ir.Field(base, name):
            graph.define(at, [cell.field(name) for cell in graph.targets(base)])
        case ir.Binary() | ir.Unary() | ir.Phi():
            if not at.type.is_arithmetic:  # a template's `p + i`
                operands = [at.when_true, at.when_false] if isinstance(at, ir.Phi) else at.operands
                graph.define(at, [cell for operand in operands for cell in graph[operand]])
        case ir.Convert():
            _convert(graph, at)
        case ir.Builtin(name):
            graph.note(at, [UNKNOWN] if "Idx" in name else [], VARY)
        case ir.Global(slot):
            graph.define(at, [Cell(Object(Region.GLOBAL, slot))])
        case ir.Param():
            _parameter(graph, at)
        case ir.Call():
            add_call(graph, at)
        case ir.Alloc():
            graph.define(at, [Cell(Object(Region.HEAP, site_of(graph.program, at.origin)))])
            graph.note(at, [UNKNOWN], OTHER, VARY)
            graph.note(at, graph[at], Effect(Action.ALIGN, alignment=at.alignment))
            graph.store(at, graph[at], [cell for value in at.sizes for cell in graph[value]])  # a macro's initialiser
        case ir.Free(pointer):
            graph.note(at, graph.targets(pointer), Effect(Action.FREE, site=site_of(graph.program, at.origin)))
        case ir.FunctionAddress():
            graph.define(at, [Cell(Object(Region.FUNCTION, at.index))])
        case ir.Closure():
            _closure(graph, at)
        case ir.Return(result):
            cells = graph[result.value] if result else ()
            if closure := at.block.closure:
                graph.grow(graph.lambda_results.setdefault(closure, set()), cells)
            else:
                graph.define(at, cells)
        case ir.Trap():
            graph.note(at, [UNKNOWN], OTHER)
        case ir.Unseen():
            _unseen(graph, at)
        case _:
            what = "another kernel" if isinstance(at, ir.Launch) else getattr(at, "description", "unknown code")
            cells = {cell for operand in at.operands for cell in graph[operand]}
            graph.leak(at, cells, f"it is passed to {what}")
            graph.note_anything(at)
            graph.define(at, [UNKNOWN])


def _value_in(graph: PointsTo, cells: set[Cell], type_: Type) -> set[Cell]:
    if type_.is_arithmetic:
        return set()
    return graph.held_in(cells) if type_.kind is TypeKind.POINTER else {cell.contents for cell in cells}


def _load(graph: PointsTo, load: ir.Load) -> None:
    cells = graph.targets(load.address)
    graph.note(load, cells, Effect(Action.READ, alias_class(load.type)))
    if load.type.volatile:
        graph.note(load, [UNKNOWN], VOLATILE)
    if isinstance(load.address, ir.Field) and load.address.name == ir.ANY_FIELD and load.type.is_arithmetic:
        _pun(graph, load, cells, "it is read back under another type")
    if not load.type.is_arithmetic:
        graph.define(load, _value_in(graph, cells, load.type))
        if isinstance(load.address, ir.Field) and load.address.name == ir.ANY_FIELD and load.type.pointee.size:
            _require_alignment(graph, load, graph.held_in(cells), load.type.pointee)  # a union can retype it
        if any(cell.object in graph.pinned for cell in cells):
            graph.pinned.add(load)


def _store(graph: PointsTo, store: ir.Store) -> None:
    cells = graph.targets(store.address)
    is_null = store.type.kind is TypeKind.POINTER and ir.is_zero(store.value)
    graph.note(store, cells, Effect(Action.CLEAR if is_null else Action.WRITE, alias_class(store.type)))
    if store.type.volatile:
        graph.note(store, [UNKNOWN], VOLATILE)
    if not store.type.is_arithmetic:
        graph.store(store, cells, graph[store.value])
    if store.value in graph.pinned:
        graph.pinned.update(cell.object for cell in cells)
        graph.leak(store, cells, "it is in an object that a pointer from its maker can reach")


def _pun(graph: PointsTo, at: ir.Instruction, cells: set[Cell], reason: str) -> None:
    """Pointers in these cells can turn into numbers, and numbers into pointers."""
    graph.leak(at, [cell.contents for cell in cells], reason)
    graph.store(at, [cell for cell in cells if not cell.object.is_callers], [UNKNOWN])


def _convert(graph: PointsTo, cast: ir.Convert) -> None:
    source, target = cast.value.type, cast.type
    if target.is_arithmetic:
        if target.kind is not TypeKind.BOOL and graph[cast.value]:
            graph.leak(cast, graph[cast.value], "its address is turned into a number")
    elif target.kind is not TypeKind.POINTER:
        graph.define(cast, graph[cast.value])
    elif source.is_arithmetic:
        graph.define(cast, [] if ir.is_zero(cast) else [UNKNOWN])
    else:
        cells = graph.targets(cast.value)
        if cast.reinterprets:
            cells = {cell.anywhere for cell in cells}
            _require_alignment(graph, cast, cells, target.pointee)
            if target.pointee.is_arithmetic and not cast.origin.op:  # unlike `&s.x`
                _pun(graph, cast, cells, "the variable that holds it is read as a number")
        elif isinstance(cast.value, ir.Alloc) and target.pointee.kind is TypeKind.ARRAY:
            _require_alignment(graph, cast, cells, target.pointee)
        elif (
            source.pointee.kind is target.pointee.kind is TypeKind.POINTER
            and source.pointee.canonical != target.pointee.canonical
        ):
            for row in (source.pointee.pointee, target.pointee.pointee):  # a table of rows, seen as one of other rows
                if row.size:
                    _require_alignment(graph, cast, graph.held_in(cells), row)
        graph.define(cast, cells)


def _require_alignment(graph: PointsTo, at: ir.Instruction, cells: set[Cell], type_: Type) -> None:
    graph.note(at, cells, Effect(Action.ALIGN, alignment=type_.alignment or HEAP_ALIGNMENT))


def _parameter(graph: PointsTo, parameter: ir.Param) -> None:
    closure = parameter.block.closure
    if closure and parameter.position != ir.THIS:
        graph.define(parameter, graph.lambda_arguments.get((closure, parameter.position), ()))
    else:
        graph.define(parameter, _value_in(graph, {Cell(Object(Region.ARGUMENT, parameter.position))}, parameter.type))


def _closure(graph: PointsTo, closure: ir.Closure) -> None:
    """Its value is a pointer to its captures."""
    cell, node = Cell(Object(Region.CLOSURE, closure.index)), closure.origin
    graph.define(closure, [cell])
    graph.store(closure, [cell], [each for capture in closure.captures for each in graph[capture]])
    if cell.object in graph.leaked:
        for parameter in (each for each in graph.body.code_of(node) if isinstance(each, ir.Param)):
            graph.grow(graph.lambda_arguments.setdefault((node, parameter.position), set()), [UNKNOWN])
        graph.leak(closure, graph.lambda_results.get(node, ()), "it is returned from a lambda")


def _unseen(graph: PointsTo, text: ir.Unseen) -> None:
    cells = graph.targets(text.pointer) if text.pointer else {UNKNOWN}
    graph.note(text, cells, Effect(Action.UNSEEN))
    if text.pointer is None:
        graph.note(text, cells, READ, WRITE, OTHER, VARY)
    elif (
        isinstance(text.pointer, ir.Local)
        and text.pointer.variable
        and not text.pointer.variable.type.scalar.is_arithmetic
    ):
        graph.store(text, cells, [UNKNOWN])
    if text.keeps:
        leak = Effect(Action.LEAK, text.keeps, span=text.span, remedy=_PASS_FLAGS, assumption=text.assumption)
        graph.leak(text, cells, leak._replace(borrower=text.borrower))
