"""A helper function that only reduces the array that it is given."""

from cuda_refactor.analysis.access import root_variable, strip_copies, type_of
from cuda_refactor.analysis.effects import side_effect
from cuda_refactor.analysis.render import parenthesised
from cuda_refactor.findings.edit import Edit, replace, replace_statement
from cuda_refactor.model.code import LOOPS, Function, Kind, Node
from cuda_refactor.model.types import Type, TypeKind

from .array import Array, base_of
from .loop_body import LoopBody, is_bit_field
from .moved_code import MovedCode
from .outputs import write_back
from .sweep import read_sweep

_IN_RESULTS = (Kind.BINARY, Kind.CAST, Kind.LITERAL, Kind.MEMBER, Kind.CONSTRUCT)


def read_helper(array: Array, call: Node) -> tuple[MovedCode, list[Node], list[Node]] | None:
    """Its code, seeds and `array[best]`, if it is nothing but seeds, one reducing loop and handing back results."""
    program, helper = array.frame.program, _only_target(array, call)
    loops = [statement for statement in helper.body.statements if statement.kind in LOOPS] if helper else []
    if helper is None or len(loops) != 1:
        return None
    frame = array.frame.enter(call, helper)
    subject = helper.parameters[[argument.names(array.variable) for argument in call.arguments].index(True)]
    sweep = read_sweep(array, frame, subject, loops[0])
    body = LoopBody(array, sweep) if sweep else None
    if body is None or not body.is_reducer or set(helper.template_parameters) - frame.bindings.keys():
        return None
    opening, closing = _around(body)
    if helper.result.kind is not TypeKind.VOID and [each.kind for each in closing[-1:]] != [Kind.RETURN]:
        return None
    seeds, results = body.seeds_in(opening), body.elements(*closing)
    parts = [node for each in opening for node in (each.children if each.kind is Kind.DECLARATION else [each])]
    starts = [part if part.kind is not Kind.ASSIGN else part[0] for part in parts if part not in seeds]
    if any(start.variable not in body.sweep.counters for start in starts):
        return None
    if not all(_hands_back(body, each, each is closing[-1]) for each in closing) or not _keeps_parameters(body, call):
        return None
    if {base_of(element) for element in body.elements(helper.body)} != set(helper.mentions(subject)):
        return None
    if any(side_effect(program, node) for node in (*call.arguments, *(part[-1] for part in parts if part.children))):
        return None
    code = MovedCode(body, call)
    for variable in (each for each in (*body.accumulators, *body.temporaries) if each not in body.outputs):
        code.renames[variable] = array.name(variable.name, (call.span, variable.span))
    for parameter, argument in zip(helper.parameters, call.arguments, strict=True):
        code.renames[parameter] = _as_passed(code, parameter.type, argument)
    return code, seeds, results


def _as_passed(code: MovedCode, parameter: Type, argument: Node) -> str:
    """The argument's text, with the conversion that the call makes."""
    wanted, given, text = parameter.value, strip_copies(argument), parenthesised(argument.text)
    if wanted.is_indexable or (parameter.kind is TypeKind.REFERENCE and not wanted.const):
        return text
    if given.kind is Kind.CONSTRUCT and given.children and given[0].span == given.span:
        given = given[0]
    type_, cast = type_of(given), code.cast(wanted)
    if (cast in (f"({type_.canonical})", f"({type_.spelling})")) and not is_bit_field(given):
        return text
    return cast + text if wanted.is_arithmetic else f"({cast}{text})"


def _only_target(array: Array, call: Node) -> Function | None:
    targets = array.frame.program.targets(call)
    uses = [node for node in call.walk() if node.names(array.variable)]
    if len(targets.functions) != 1 or not targets.complete or call.receiver or not call.exact:
        return None
    helper = targets.functions[0]
    is_seen = not helper.source.directives.branches_within(helper.span.start, helper.span.end)
    is_usable = (
        call.is_statement if helper.result.kind is TypeKind.VOID else helper.result.kind is not TypeKind.REFERENCE
    )
    is_given_once = len(uses) == 1 and uses[0] in call.arguments and len(call.arguments) == len(helper.parameters)
    return helper if is_seen and is_usable and is_given_once else None


def _around(body: LoopBody) -> tuple[list[Node], list[Node]]:
    loop = body.sweep.node
    statements = loop.parent.statements
    return statements[: statements.index(loop)], statements[statements.index(loop) + 1 :]


def _hands_back(body: LoopBody, statement: Node, is_last: bool) -> bool:
    """`return best;` or `*out = best;`"""
    if statement.is_op(Kind.ASSIGN, "="):
        target = statement[0][0] if statement[0].is_op(Kind.UNARY, "*") else statement[0]
        is_out = target is not statement[0] or (target.variable and target.variable.type.kind is TypeKind.REFERENCE)
        if not is_out or target.variable not in statement.function.parameters or body.output_at(statement[0]):
            return False
    elif statement.kind is not Kind.RETURN or not is_last or not statement.children:
        return False
    value, elements = statement[-1], body.elements(statement[-1])
    is_kept = all(body.sweep.counter and element[1].variable in body.accumulators for element in elements)
    return (
        is_kept
        and side_effect(body.sweep.frame.program, value) is None
        and all(
            node.kind in _IN_RESULTS
            or node.variable in body.accumulators
            or any(each.contains(node) for each in elements)
            for node in value.walk()
        )
    )


def _keeps_parameters(body: LoopBody, call: Node) -> bool:
    """It changes none, and what it stores through them changes no argument."""
    helper, frame = body.sweep.node.function, body.sweep.frame
    places = [*body.outputs.values(), *(each[0] for each in _around(body)[1] if each.kind is Kind.ASSIGN)]
    outs = {node.variable for place in places for node in place.find(Kind.NAME)}
    for parameter, argument in zip(helper.parameters, call.arguments, strict=True):
        is_reference = parameter.type.kind is TypeKind.REFERENCE and parameter in outs
        if parameter is not body.sweep.subject and not is_reference and frame.changes(parameter) != []:
            return False
        stored = root_variable(argument[0] if argument.is_op(Kind.UNARY, "&") else argument)
        is_place = parameter in outs and (is_reference or argument.is_op(Kind.UNARY, "&"))
        if is_place and stored and sum(node.names(stored) for node in call.walk()) > 1:
            return False
    return True


def helper_edit(code: MovedCode, call: Node) -> Edit:
    """Puts what the helper hands back in the place of its call."""
    helper, closing = code.body.sweep.node.function, _around(code.body)[1]
    stores = [write_back(code, output) for output in code.body.outputs]
    stores += [code.text(each) for each in closing if each.kind is Kind.ASSIGN]
    if call.is_statement:
        return replace_statement(call, [f"{store};" for store in stores])
    returned = closing[-1][0]
    text = parenthesised(code.text(returned))
    if type_of(strip_copies(returned)).canonical != helper.result.canonical:
        text = f"({code.in_callers_terms(helper.result.spelling)}){text}"
    return replace(call, f"({', '.join([*stores, text])})" if stores else text)
