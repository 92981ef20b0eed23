"""Reads from a function's points-to graph what happens to an allocation, a variable or a call's result."""

from collections.abc import Collection, Iterable
from dataclasses import replace

from cuda_refactor.analysis.obstacles import Inapplicable, Obstacle
from cuda_refactor.ir import instructions as ir
from cuda_refactor.ir.instructions import Function, Node
from cuda_refactor.model.types import TypeKind, Variable
from cuda_refactor.program.program import Program

from .cells import Action, Cell, Effect, Object, Region, Returned, holders
from .flow import POINTER, Flow, Path
from .graph import PointsTo, is_block_pointer, node_at, site_of
from .releases import add_releases
from .solver import points_to

_MAX_PATH = 4
_MAX_PATHS = 256


def trace(program: Program, origins: Iterable[Node], made_at: Collection[Node] = (), may_share: bool = False) -> Flow:
    """Of allocations in one function. With `made_at`, of calls that hand over what their callee gets there.

    With `may_share`, the pointer may go into a `__shared__` pointer of the function's own.
    """
    origins = list(origins)
    graph = points_to(program, origins[0].function)
    calls, inner = {each.index for each in origins}, {each.index for each in made_at}
    objects = {Object(Region.HEAP, site_of(program, origin)) for origin in origins} if not made_at else set()
    stored = (cells for parts in graph.memory.values() for cells in parts.values())
    for cell in (cell for cells in (*graph.values.values(), *stored) for cell in cells) if made_at else ():
        key = cell.object.key
        if isinstance(key, Returned) and key.call in calls and key.origin in inner:
            objects.add(cell.object)
    flow = _Tracer(graph, objects, may_share).flow(origins)
    flow.alias_expressions.update(origins)
    for closure, results in graph.lambda_results.items():
        if any(map(closure.contains, origins)) and not objects.isdisjoint(graph.reachable(results)):
            flow.escapes.append(Obstacle("it is returned from a lambda", closure, "let the caller provide the storage"))
    if not objects or not all(graph.body.code_of(origin) for origin in origins):
        flow.escapes.append(Obstacle("it comes from code that is not followed", origins[0]))
    return flow


def trace_variable(program: Program, function: Function, variable: Variable) -> Flow:
    """Of an array, or of what a pointer variable points to."""
    graph = points_to(program, function)
    cells = {cell for mention in graph.body.mentions.get(variable, ()) for cell in graph[mention]}
    if variable.type.kind is not TypeKind.ARRAY and variable.is_automatic:
        cells = graph.held_in(cells)
    flow = _Tracer(graph, {cell.object for cell in cells}).flow()
    flow.alias_variables.setdefault(variable, {POINTER})
    return replace(flow, escapes=flow.obstacles)


def trace_result(program: Program, node: Node) -> Flow:
    """Of the pointer to escaped memory that a call or a conversion function yields."""
    graph = points_to(program, node.function)
    flow = _Tracer(graph, {Object(Region.FOREIGN, call.index) for call in graph.body.calls_at(node)}).flow()
    return replace(flow, escapes=flow.obstacles)


class _Tracer:
    def __init__(self, graph: PointsTo, objects: set[Object], may_share: bool = False) -> None:
        self.graph, self.objects, self.may_share = graph, objects, may_share
        self._known_paths: dict[tuple[Cell, int], list[Path]] = {}
        self._holders = set[Object]()
        """The objects from which one of `objects` can be reached. A lambda has the mentions of what it captures."""
        others = [each for each in graph.memory if each.region is not Region.CLOSURE]
        held = {each: {cell.object for cell in graph.held_in([Cell(each)])} for each in others}
        while fresh := [each for each in held if not held[each].isdisjoint(objects | self._holders)]:
            for each in fresh:
                self._holders.update([each, *(cell.object for cell in holders(each))])
                del held[each]

    def flow(self, origins: Collection[Node] = ()) -> Flow:
        graph, flow = self.graph, Flow(frozenset(self.objects))
        self._add_aliases(flow)
        self._add_exits(flow)
        for at in sorted(graph.effects, key=lambda instruction: instruction.index):
            own = {effect for cell, effect in graph.effects[at] if cell.object in self.objects}
            is_written = at.origin.index > 0 and not any(origin.contains(at.origin) for origin in origins)
            for effect in sorted(own, key=lambda each: (each.action, each.span or (), each.text, each.site or ())):
                self._add_effect(flow, at, effect, is_written)
            if is_written and isinstance(at, ir.Call) and self._gets_it(at, own):
                flow.lends.append(at.origin)
        add_releases(graph, self.objects, flow)
        for nodes in (flow.reads, flow.writes, flow.lends):
            nodes[:] = [node for node in dict.fromkeys(nodes) if node not in flow.frees]
        return flow

    def _gets_it(self, call: ir.Call, effects: set[Effect]) -> bool:
        """Unlike a library function that only gets an element."""
        operands = [*call.arguments, *filter(None, [call.receiver])]
        if call.callee and call.callee.library:
            return any(self._paths(self.graph[each.value]) - {POINTER if each.is_address else ()} for each in operands)
        return bool(effects) or (not call.implicit and any(self._paths(self.graph[each.value]) for each in operands))

    def _add_effect(self, flow: Flow, at: ir.Instruction, effect: Effect, is_written: bool) -> None:
        match effect.action:
            case Action.READ if is_written:
                flow.reads += self._accessed(at)
            case Action.WRITE | Action.CLEAR if is_written:
                flow.writes += self._accessed(at)
            case Action.LEAK if effect.assumption:
                flow.assumptions.append((effect.assumption, Obstacle(effect.text, effect.span, effect.remedy)))
            case Action.LEAK:
                flow.escapes.append(Obstacle(effect.text, effect.span, effect.remedy))
                flow.borrowers[flow.escapes[-1]] = effect.borrower
            case Action.SHARE if not self.may_share:
                flow.escapes.append(Inapplicable(effect.text, effect.span, effect.remedy))
            case Action.ATOMIC | Action.GLOBAL_ONLY if effect.site:
                calls = flow.atomics if effect.action is Action.ATOMIC else flow.global_only
                calls.append(node_at(self.graph.program, effect.site))
            case Action.ALIGN:
                flow.alignment = max(flow.alignment, effect.alignment)
            case Action.DOUBT:
                flow.doubts.append(effect.text)

    def _accessed(self, at: ir.Instruction) -> list[Node]:
        """The elements that a call only copies, as a template's call can, or else the instruction's own origin."""
        if not isinstance(at, ir.Call) or at.implicit:
            return [at.origin]
        given = [each for each in at.arguments if self._paths(self.graph[each.value])]
        is_library = at.callee is not None and at.callee.library
        are_elements = bool(given) and all(each.is_address and self._is_ours(each.value) for each in given)
        if are_elements and (is_library or at.callee is None or at.callee.parameters is None):
            return [each.value.origin for each in given]
        return [at.origin]

    def _is_ours(self, address: ir.Instruction) -> bool:
        return any(cell.object in self.objects for cell in self.graph.targets(address))

    def _paths(self, values: Iterable[Cell], depth: int = 0) -> set[Path]:
        """How these values lead to the memory."""
        return {path for value in values for path in self._paths_from(value, depth)}

    def _paths_from(self, value: Cell, depth: int) -> list[Path]:
        """In a linked structure there is no end to them, and the shortest stand for all."""
        if (value, depth) not in self._known_paths:
            found: set[Path] = set()
            for fields, cell in set(self.graph.entries(value)) if value.is_contents else [((), value)]:
                steps = (*(f".{name}" for name in fields), "*")
                if cell.object in self.objects or (cell.object in self._holders and depth > _MAX_PATH):
                    found.add(steps)
                if cell.object in self._holders and depth <= _MAX_PATH:
                    found.update((*steps, *rest) for rest in self._paths_from(cell.contents, depth + 1))
            self._known_paths[value, depth] = sorted(found, key=lambda path: (len(path), path))[:_MAX_PATHS]
        return self._known_paths[value, depth]

    def _add_aliases(self, flow: Flow) -> None:
        graph, body = self.graph, self.graph.body
        for variable, slot in body.slots.items():
            is_holder = variable.is_automatic or (self.may_share and is_block_pointer(variable))
            cell = Cell(Object(Region.LOCAL if variable.is_automatic else Region.GLOBAL, slot))
            if is_holder and cell.object in self._holders and (paths := self._paths([cell.contents])):
                is_reference, is_array = (variable.type.kind is each for each in (TypeKind.REFERENCE, TypeKind.ARRAY))
                flow.alias_variables[variable] = {("*",) * is_array + path[is_reference:] for path in paths}
                flow.has_other_sources |= self._is_mixed(graph.held_in([cell]))
        for node, value in body.values.items():
            if graph[value] and not node.type.is_arithmetic and self._paths(graph[value]):
                flow.alias_expressions.add(node)
                flow.has_other_sources |= not any(c.is_contents for c in graph[value]) and self._is_mixed(graph[value])
        for node, address in body.addresses.items():
            is_declaration = node.variable is not None and body.function.declaration(node.variable) is node
            cells = () if node.type.is_arithmetic or is_declaration else graph.targets(address)
            if self._paths([cell.contents for cell in cells if cell.object in self._holders]):
                flow.alias_expressions.add(node)

    def _is_mixed(self, cells: Collection[Cell]) -> bool:
        objects = {cell.object for cell in cells}
        return not objects.isdisjoint(self.objects) and not all(map(self._is_initial, objects - self.objects))

    def _is_initial(self, object_: Object) -> bool:
        """What a holder that the caller supplies points to on entry."""
        holder = object_.key.object if isinstance(object_.key, Cell) else None
        return holder is not None and holder in self._holders

    def _add_exits(self, flow: Flow) -> None:
        graph, function = self.graph, self.graph.body.function
        for end in sorted(graph.body.returns, key=lambda instruction: instruction.index):
            is_address = bool(end.result and end.result.is_address)
            flow.returns += [(end.origin, path[is_address:]) for path in sorted(self._paths(graph[end]))]
        for object_ in (each for each in graph.memory if each.is_callers and not function.is_kernel):
            chain = holders(object_)[::-1]
            position = chain[0].object.key
            assert isinstance(position, int)
            above = tuple(step for cell in chain for step in (*(f".{name}" for name in cell.fields), "*"))
            is_reference = position != ir.THIS and function.parameters[position].type.kind is TypeKind.REFERENCE
            for fields, values in graph.memory[object_].items():
                steps = (*above[is_reference:], *(f".{name}" for name in fields))
                flow.stores |= {(position, (*steps, *path)) for path in self._paths(values)}
