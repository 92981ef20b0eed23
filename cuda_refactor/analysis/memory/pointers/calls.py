"""What a call adds to the points-to graph: by the callee's summary, by a lambda's body, or as an unknown."""

from collections.abc import Iterable
from dataclasses import dataclass, replace

from cuda_refactor.ir import instructions as ir
from cuda_refactor.ir.instructions import THIS, Function, Node
from cuda_refactor.model.types import TypeKind
from cuda_refactor.program.indirect import possible_callees
from cuda_refactor.program.library import library_function
from cuda_refactor.program.library_calls import aligns_pointer, tests_for_heap
from cuda_refactor.program.linker import Targets
from cuda_refactor.program.program import Program

from .cells import READ, UNKNOWN, WRITE, Action, Cell, Effect, Invocation, Object, Passed, Region, Returned
from .graph import PointsTo, node_at, site_of
from .library import add_library_call, add_unknown_call

_MAX_HOST_CALLEE_BYTES = 16_000
_MAX_TEMPLATE_REACH = 200


@dataclass(frozen=True)
class _Call:
    at: ir.Call
    node: Node
    """Where it is written, which is in a callee if that leaves the call to its caller."""
    arguments: tuple[Passed, ...]
    receiver: Passed | None = None

    @property
    def is_deferred(self) -> bool:
        return self.node is not self.at.origin

    @property
    def operands(self) -> list[Passed]:
        return [*self.arguments, *filter(None, [self.receiver])]


def targets_of(program: Program, call: ir.Call) -> Targets:
    """For host code, other files are not parsed, and a very long function, which is mostly a table, is not followed."""
    function, callee = call.origin.function, call.callee
    if callee is None:
        return Targets()
    is_here = all(any(symbol in function.unit.definitions for symbol in chain) for chain in callee.candidates)
    if not function.on_device and not is_here:
        return Targets()
    found = program.implicit_targets(call.origin, call.implicit) if call.implicit else program.targets(call.origin)
    is_long = any(each.span.end - each.span.start > _MAX_HOST_CALLEE_BYTES for each in found.functions)
    return Targets() if is_long and not function.on_device else found


def add_call(graph: PointsTo, at: ir.Call) -> None:
    def passed(operand: ir.Operand) -> Passed:
        cells = graph.targets(operand.value) if operand.is_address else graph[operand.value]
        return Passed(frozenset(cells), operand.is_address, operand.is_const)

    call = _Call(at, at.origin, tuple(map(passed, at.arguments)), at.receiver and passed(at.receiver))
    callee = at.callee
    if not at.implicit and (aligns_pointer(at.origin) or tests_for_heap(at.origin)):
        graph.define(at, call.arguments[0].cells if aligns_pointer(at.origin) else ())
    elif not (callee and callee.library) and _leads_too_far(graph.program, graph.body.function):
        add_unknown_call(graph, at, call.node, call.operands)
    elif call.receiver and not at.implicit and _may_call_a_value(graph, at):
        _call_value(graph, call, call.receiver)
    elif call.receiver and callee and callee.name.startswith("operator ") and "(lambda" in _receiver_type(at):
        graph.define(at, graph.held_in(call.receiver.cells))  # it turns into a function pointer
    elif callee and callee.library and not callee.candidates:
        _call_library(graph, call)
    elif _is_worth_following(graph, call) and (targets := targets_of(graph.program, at)).complete:
        for function in targets.functions:
            _apply_summary(graph, call, function)
        if callee and callee.library:
            _call_library(graph, call)
    else:
        _call_unknown(graph, call)


def _leads_too_far(program: Program, function: Function) -> bool:
    """In a library such as CuTe, each dependent call may mean dozens of overloads, which all call each other."""
    is_candidate = function.on_device and len(function.unit.functions) > _MAX_TEMPLATE_REACH
    return (
        is_candidate
        and bool(function.template_parameters)
        and len(program.reach(function).functions) > _MAX_TEMPLATE_REACH
    )


def _receiver_type(call: ir.Call) -> str:
    return "" if call.implicit else call.origin[0].type.canonical


def _may_call_a_value(graph: PointsTo, call: ir.Call) -> bool:
    return call.callee is None or (call.callee.name == "operator()" and "(lambda" in _receiver_type(call))


def _is_worth_following(graph: PointsTo, call: _Call) -> bool:
    """A host function calls much of its program. What gets none of its pointers can only matter for its result."""
    if graph.body.function.on_device or call.at.origin.type.is_arithmetic:
        return True
    cells = (cell for each in call.operands for cell in graph.pointers(each.cells))
    return any(not graph.is_exposed(cell.object) for cell in cells)


def _call_library(graph: PointsTo, call: _Call) -> None:
    known = library_function(call.at.callee)
    if known is None:
        add_unknown_call(graph, call.at, call.node, call.operands)
        return
    arguments, lambdas = list(call.arguments), set[Cell]()
    for position, argument in enumerate(arguments) if known.is_algorithm else ():
        values = graph.held_in(argument.cells) if argument.is_address else graph.pointers(argument.cells)
        if values and all(cell.object.region is Region.CLOSURE for cell in values):
            lambdas |= values
            arguments[position] = Passed(frozenset())
    elements = Passed(frozenset(cell for each in arguments for cell in graph.pointers(each.cells)), True)
    for closure in lambdas:
        _run_lambda(graph, replace(call, arguments=(elements, elements)), closure.object, keeps_result=False)
    add_library_call(graph, call.at, known, arguments, call.receiver, lambdas)


def _call_unknown(graph: PointsTo, call: _Call) -> None:
    """A virtual method, a functor of a template or a function pointer may have few enough possible targets."""
    found = (
        possible_callees(graph.program, call.node)
        if (graph.body.function.on_device and not call.at.implicit) or call.is_deferred
        else None
    )
    if found is None:
        add_unknown_call(graph, call.at, call.node, call.operands)
        return
    for function in found.functions:
        _apply_summary(graph, call, function)
    objects = {cell.object for cell in call.receiver.cells} if call.receiver and call.at.callee else {UNKNOWN.object}
    is_made_here = all(each.region in (Region.HEAP, Region.LOCAL) for each in objects)  # so its class is in this file
    if found.doubt and not is_made_here:
        add_unknown_call(graph, call.at, call.node, call.operands, found.doubt)


def _call_value(graph: PointsTo, call: _Call, holder: Passed) -> None:
    found = possible_callees(graph.program, call.node) if call.at.callee is None else None
    if found and not found.doubt:
        _call_unknown(graph, call)
    else:
        _invoke(
            graph, call, graph.held_in(holder.cells) | {c for c in holder.cells if c.object.region is Region.FUNCTION}
        )


def _invoke(graph: PointsTo, call: _Call, callables: set[Cell]) -> None:
    direct = replace(call, receiver=None)
    if not callables and graph.is_settled:
        _call_unknown(graph, call)
    for cell in callables:
        made = graph.body.instructions[cell.object.key] if isinstance(cell.object.key, int) else None
        if cell.object.region is Region.CLOSURE:
            _run_lambda(graph, direct, cell.object, keeps_result=not call.is_deferred)
        elif cell.object.region is Region.FUNCTION and isinstance(made, ir.FunctionAddress):
            targets = graph.program.targets(made.origin)
            for function in targets.functions:
                _apply_summary(graph, direct, function)
            if not targets.complete or made.callee.library:
                add_unknown_call(graph, call.at, call.node, direct.operands)
        elif not cell.object.is_callers or graph.body.function.is_kernel or not _defer(graph, call, cell):
            _call_unknown(graph, call)


def _defer(graph: PointsTo, call: _Call, callable_: Cell) -> bool:
    """Leaves the call to the caller, who knows the callee. That needs arguments which the caller knows too."""
    arguments = []
    for each in call.arguments:
        is_copy = each.is_address and all(cell.object.region is Region.LOCAL for cell in each.cells)
        cells = graph.held_in(each.cells) if is_copy else graph.pointers(each.cells)
        if not all(cell.object.is_callers or graph.is_exposed(cell.object) for cell in cells):
            return False
        arguments.append(Passed(frozenset(cells), each.is_address and not is_copy))
    for each in (each for each in call.arguments if each.is_address):
        locals_ = [cell for cell in each.cells if cell.object.region is Region.LOCAL]
        graph.note(call.at, locals_, READ, WRITE)
        graph.store(call.at, locals_, [UNKNOWN])
    given = {callable_, *(cell for each in arguments for cell in each.cells if cell.object.is_callers)}
    beyond = [
        Cell(Object(Region.REACHABLE, cell.anywhere)) for cell in given if cell.object.region is not Region.REACHABLE
    ]
    graph.note(call.at, [cell.anywhere for cell in (*given, *beyond)], Effect(Action.DEFERRED))
    graph.invocations.add(Invocation(frozenset([callable_]), tuple(arguments), site_of(graph.program, call.node)))
    graph.note_anything(call.at)
    graph.define(call.at, [UNKNOWN])
    return True


def _bound(graph: PointsTo, call: _Call, argument: Passed, is_reference: bool) -> set[Cell]:
    """The value that a parameter gets. An array is passed as its address either way."""
    if is_reference and call.is_deferred and not argument.is_address:  # to a local of the callee that made the call
        graph.leak(call.at, argument.cells, "it is passed by reference to a lambda")
        return {UNKNOWN}
    if is_reference or not argument.is_address:
        return set(argument.cells)
    graph.note(call.at, argument.cells, READ)
    return {cell.contents for cell in argument.cells}


def _run_lambda(graph: PointsTo, call: _Call, closure: Object, keeps_result: bool) -> None:
    assert isinstance(closure.key, int)
    node = graph.body.instructions[closure.key].origin
    code = [each for each in graph.body.code_of(node) if each.block.closure is node]
    graph.lambdas_run.setdefault(call.at, set()).add(node)
    for parameter in (each for each in code if isinstance(each, ir.Param) and each.position != THIS):
        given = call.arguments[parameter.position : parameter.position + 1] or (Passed(frozenset([UNKNOWN])),)
        if "..." in parameter.origin.type.spelling or not call.at.is_positional:
            graph.leak(call.at, [cell for each in call.arguments for cell in each.cells], "it is passed in a pack")
            given = (Passed(frozenset([UNKNOWN])),)
        cells = _bound(graph, call, given[0], parameter.origin.type.kind is TypeKind.REFERENCE)
        graph.grow(graph.lambda_arguments.setdefault((node, parameter.position), set()), cells)
    result = graph.lambda_results.get(node, set())
    returns_address = any(isinstance(each, ir.Return) and each.result and each.result.is_address for each in code)
    if keeps_result:
        _yield(graph, call.at, result, returns_address)
    else:
        graph.leak(call.at, result, "it is returned from a lambda")


def _yield(graph: PointsTo, call: ir.Call, cells: Iterable[Cell], is_address: bool) -> None:
    if is_address == call.returns_address:
        graph.define(call, cells)
    elif is_address:
        graph.note(call, cells, READ)
        graph.define(call, [cell.contents for cell in cells])
    else:
        temporary = Cell(Object(Region.LOCAL, ("result", call.index)))
        graph.store(call, [temporary], cells)
        graph.define(call, [temporary])


def _apply_summary(graph: PointsTo, call: _Call, function: Function) -> None:
    at = call.at
    summary = None if function.is_kernel or _hides_a_reference(call, function) else graph.summary_of(function)
    if summary is None:
        add_unknown_call(graph, at, call.node, call.operands)
        return
    count = sum("..." not in parameter.type.spelling for parameter in function.parameters)
    has_pack = count < len(function.parameters)
    for argument in call.arguments[count:] if at.is_positional else call.arguments if has_pack else ():
        graph.leak(at, argument.cells, f"it is passed to `{function.name}` as a variadic argument")
    translation = Translation(graph, at, _arguments(graph, call, function))
    values: dict[Cell, list[Cell]] = {}
    for target, value in summary.stores:
        values.setdefault(target, []).append(value)
    for target, own in values.items():
        graph.store(at, translation.of(target), translation.of_all(own))
    for cell, effect in summary.effects:
        cells = translation.of(cell) if cell != UNKNOWN else {UNKNOWN}
        if effect.action in (Action.LEAK, Action.SHARE):
            graph.leak(at, cells, effect._replace(action=Action.LEAK))
        elif effect.action is not Action.DEFERRED:
            graph.note(at, cells, effect)
    for each in summary.invocations:
        arguments = tuple(given._replace(cells=frozenset(translation.of_all(given.cells))) for given in each.arguments)
        _invoke(graph, _Call(at, node_at(graph.program, each.site), arguments), translation.of_all(each.callables))
    if call.is_deferred:
        graph.leak(at, translation.of_all(summary.result), f"it is returned from `{function.name}`")
    else:
        _yield(graph, at, translation.of_all(summary.result), summary.returns_address)
    if summary.pins_result:
        graph.pinned.add(at)


def _hides_a_reference(call: _Call, function: Function) -> bool:
    """A template's `T` is a reference in this instantiation, and its body was lowered as if it were a value."""
    callee = call.at.callee
    if callee is None or callee.parameters is None or not function.template_parameters or call.is_deferred:
        return False
    result = function.result
    is_declared = result.kind is TypeKind.REFERENCE or "decltype" in result.spelling
    pairs = zip(callee.parameters, (parameter.type for parameter in function.parameters), strict=False)
    return (callee.returns_reference and not is_declared) or any(
        actual.kind is TypeKind.REFERENCE and written.kind is not TypeKind.REFERENCE for actual, written in pairs
    )


def _arguments(graph: PointsTo, call: _Call, function: Function) -> dict[int, set[Cell]]:
    values = {THIS: set(call.receiver.cells)} if call.receiver else {}
    for position, parameter in enumerate(function.parameters):
        given = call.arguments[position : position + 1] if call.at.is_positional else call.arguments
        is_reference = parameter.type.kind is TypeKind.REFERENCE
        values[position] = {cell for each in given for cell in _bound(graph, call, each, is_reference)}
        if not given and not parameter.type.is_arithmetic:  # a default argument
            values[position] = {UNKNOWN}
    return values


def translation_at(graph: PointsTo, at: ir.Call, function: Function) -> "Translation":
    def passed(operand: ir.Operand) -> Passed:
        return Passed(frozenset(graph[operand.value]), operand.is_address)

    call = _Call(at, at.origin, tuple(map(passed, at.arguments)), at.receiver and passed(at.receiver))
    return Translation(graph, at, _arguments(graph, call, function))


class Translation:
    """From a callee's cells to its caller's."""

    def __init__(self, graph: PointsTo, call: ir.Call, arguments: dict[int, set[Cell]]) -> None:
        self._graph, self._call, self._arguments = graph, call, arguments
        self._objects: dict[Object, set[Cell]] = {}

    def of_all(self, cells: Iterable[Cell]) -> set[Cell]:
        return {each for cell in cells for each in self.of(cell)}

    def of(self, cell: Cell) -> set[Cell]:
        object_ = cell.object
        if object_.region is Region.ARGUMENT:  # only ever copied
            given = self._arguments.get(object_.key, {UNKNOWN}) if isinstance(object_.key, int) else set()
            return {each.field(*cell.fields) if each.is_contents else each for each in given}
        if object_ not in self._objects:
            self._objects[object_] = self._of_object(object_)
        is_whole = cell.fields[:1] == (ir.ANY_FIELD,)  # a cast can leave the part that the caller points to
        found = (each.anywhere if is_whole else each.field(*cell.fields) for each in self._objects[object_])
        return {each.contents if cell.is_contents else each for each in found}

    def _of_object(self, object_: Object) -> set[Cell]:
        graph, key = self._graph, object_.key
        if isinstance(key, Returned):
            return {Cell(Object(Region.RETURNED, key._replace(call=self._call.origin.index)))}
        if not isinstance(key, Cell):
            return {Cell(Object(Region.FOREIGN, self._call.index))}
        found = graph.pointers(self.of(key.contents))
        pending = list(found) if object_.region is Region.REACHABLE else []
        while pending:
            fresh = {cell.anywhere for cell in graph.held_in([pending.pop().anywhere])} - found
            found |= fresh
            pending += fresh
        return found
