"""What the core can prove, for rules outside this package. docs/writing-a-rule.md describes these names.

Each answer holds in every build and instantiation. Where there is no proof, it is the one that blocks a rewrite.
"""

from cuda_refactor.analysis.bounds.ranges import Ranges
from cuda_refactor.analysis.flow.uniformity import Varies, variation
from cuda_refactor.analysis.memory.pointers.cells import Action
from cuda_refactor.analysis.memory.pointers.solver import points_to
from cuda_refactor.analysis.memory.pointers.tracing import trace_variable
from cuda_refactor.analysis.values.frames import Frame
from cuda_refactor.ir.instructions import Unseen
from cuda_refactor.ir.printer import printed
from cuda_refactor.lowering.function import body_of
from cuda_refactor.model.code import Function, Kind, Node
from cuda_refactor.model.types import Storage, TypeKind, Variable
from cuda_refactor.program.program import Program

from .flow import guards as dominating
from .flow import running
from .memory import effects
from .obstacles import Obstacle


def constant(program: Program, expression: Node) -> int | None:
    """The value of an integer expression, through variables, fields and calls."""
    return Frame(program, expression.function).value(expression).folded().constant


def upper_bound(program: Program, expression: Node) -> int | None:
    """A number that an integer expression never exceeds, from guards, loops and types."""
    frame = Frame(program, expression.function)
    bound = Ranges(frame, expression).upper_bound(frame.value(expression).folded(), lambda atom: atom.is_fixed)
    return None if bound is None else bound.folded().constant


def are_equal(program: Program, first: Node, second: Node) -> bool:
    """Whether two integers or pointers of one function have the same value, in one pass of the loops around both."""
    frame = Frame(program, first.function)
    return first.function is second.function and frame.value(first).folded() == frame.value(second).folded()


def is_uniform(program: Program, expression: Node) -> bool:
    """Whether all threads of a block that evaluate it get one value."""
    return Varies.BY_THREAD not in variation(Frame(program, expression.function), expression)


def side_effect(program: Program, code: Node) -> Node | None:
    """The first part that may do more than yield a value."""
    return effects.side_effect(program, code)


def may_change(program: Program, variable: Variable, code: Node) -> bool:
    """Whether running `code` can change the variable, also through a pointer, a callee or an inactive `#if` branch."""
    frame = Frame(program, code.function)
    location = frame.locate_variable(variable, (), frame.body.start_of(code))
    definitions = frame.definitions(location) if location and location.is_exact else None
    return definitions is None or not set(definitions.writers).isdisjoint(frame.body.code_of(code))


def escape(program: Program, function: Function, variable: Variable) -> Obstacle | None:
    """Why code that is not followed may get the address of an array, or of what a pointer variable points to."""
    flow = trace_variable(program, function, variable)
    doubts = [Obstacle(doubt, variable.span) for doubt in flow.doubts if doubt]
    handed_out = Obstacle("it goes to the caller", variable.span) if flow.exits else None
    return next(iter([*flow.escapes, *doubts]), handed_out)


def may_read(program: Program, function: Function, variable: Variable) -> bool:
    """Whether any code can read an element through this array or pointer, or through a pointer made from it."""
    return _may_do_more(program, function, variable, {Action.WRITE, Action.CLEAR, Action.ALIGN})


def may_write(program: Program, function: Function, variable: Variable) -> bool:
    """Whether any code can write or free an element through this array or pointer, or through one made from it."""
    return _may_do_more(program, function, variable, {Action.READ, Action.GLOBAL_ONLY, Action.ALIGN})


def _may_do_more(program: Program, function: Function, variable: Variable, allowed: set[Action]) -> bool:
    """Only for the function's own variables: other code can name the rest, and dynamic shared arrays alias."""
    is_array = variable.type.kind is TypeKind.ARRAY and variable.storage in (Storage.LOCAL, Storage.SHARED)
    is_pointer = variable.type.kind is TypeKind.POINTER and variable.is_automatic
    if not (is_array or is_pointer) or not function.declaration(variable) or escape(program, function, variable):
        return True
    objects, graph = trace_variable(program, function, variable).objects, points_to(program, function)
    actions = {effect.action for each in graph.effects.values() for cell, effect in each if cell.object in objects}
    return not actions <= allowed or any(isinstance(at, Unseen) and at.pointer is None for at in graph.effects)


def unseen_use(program: Program, function: Function, variable: Variable) -> Obstacle | None:
    """A use that `function.mentions` lacks: in an inactive `#if` branch, also a macro's, or in a broken statement."""
    spans = program.mentions(function).hidden(variable)
    return Obstacle(f"`{variable.name}` is used in code that was not analysed", spans[0]) if spans else None


def conditions(program: Program, node: Node) -> list[tuple[Node, bool]]:
    """Tests that have had this outcome whenever the node runs, outermost first. Further ones may decide if it does."""
    found = dominating.guards(program, node)
    return [
        (each.condition, each.holds) for each in found if not each.is_assertion and each.condition.kind is not Kind.CASE
    ]


def can_repeat(program: Program, node: Node) -> bool:
    """Whether one call of the function can evaluate the node twice."""
    return running.can_repeat(program, node) or body_of(program, node.function).start_of(node).block.closure is not None


def printed_ir(program: Program, function: Function) -> str:
    """For reading. Its form changes between releases."""
    return printed(body_of(program, function))
