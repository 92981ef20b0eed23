"""A helper function that only reduces the array that it is given."""

from cuda_refactor.analysis.flow.dependence import is_in_memory, speculation_hazard
from cuda_refactor.analysis.memory.effects import side_effect
from cuda_refactor.analysis.source.render import parenthesised
from cuda_refactor.findings.edit import Edit, replace, replace_statement
from cuda_refactor.model.code import LOOPS, Function, Kind, Node
from cuda_refactor.model.shapes import has_no_ifdef, root_variable, strip_copies, subscripted, type_of
from cuda_refactor.model.types import Type, TypeKind

from .array import Array
from .cursor import is_start_of
from .loop_body import LoopBody
from .moved_code import MovedCode
from .starts import Start, declarators, starts_in
from .traversal import read_traversal


def read_helper(array: Array, call: Node) -> tuple[MovedCode, list[Start], list[Node]] | None:
    """Its code, starts and `array[best]`, if it has only early returns, starts, one reducing loop and results."""
    program, helper = array.frame.program, _only_target(array, call)
    loops = [statement for statement in helper.body.statements if statement.kind in LOOPS] if helper else []
    if helper is None or len(loops) != 1:
        return None
    frame = array.frame.enter(call, helper)
    subject = helper.parameters[[is_start_of(array.variable, argument) for argument in call.arguments].index(True)]
    traversal = read_traversal(array, frame, subject, loops[0])
    body = LoopBody(array, traversal) if traversal else None
    if body is None or not body.is_reducer or set(helper.template_parameters) - frame.bindings.keys():
        return None
    exits, opening, closing = _around(body)
    starts, used = starts_in(body, opening), set(map(subscripted, body.elements(helper.body)))
    others = [part for part in declarators(opening) if all(part is not start.node for start in starts)]
    if any((part[0] if part.kind is Kind.ASSIGN else part).variable not in body.traversal.counters for part in others):
        return None
    if not _hands_back(body) or not _keeps_parameters(body, call) or used != set(helper.mentions(subject)):
        return None
    if any(side_effect(program, node) for node in (*call.arguments, *(part[-1] for part in others if part.children))):
        return None
    if exits and any(speculation_hazard(frame, each, body.elements(each)) for each in (*opening, *loops)):
        return None  # the exits may be what makes it safe
    code = MovedCode(body, call)
    for variable in (each for each in (*body.accumulators, *body.temporaries) if each not in body.outputs):
        code.renames[variable] = array.name(variable.name, (call.span, variable.span))
    for parameter, argument in code.arguments.items():
        code.renames[parameter] = _as_passed(code, parameter.type, argument)
    for position, parameter in list(enumerate(helper.parameters))[len(call.arguments) :]:
        cast = code.cast(parameter.type) if parameter.type.canonical != "int" else ""
        code.renames[parameter] = f"{cast}{frame.default_argument(position)}"
    return code, starts, body.elements(*closing)


def _as_passed(code: MovedCode, parameter: Type, argument: Node) -> str:
    """The argument's text, with the conversion that the call makes."""
    wanted, given, text = parameter.value, strip_copies(argument), parenthesised(argument.text)
    if wanted.is_indexable or (parameter.kind is TypeKind.REFERENCE and not wanted.const):
        return text
    if given.kind is Kind.CONSTRUCT and given.children and given[0].span == given.span:
        given = given[0]
    type_, cast = type_of(given), code.cast(wanted)
    if (cast in (f"({type_.canonical})", f"({type_.spelling})")) and not type_.is_bit_field:
        return text
    return cast + text if wanted.is_arithmetic else f"({cast}{text})"


def _only_target(array: Array, call: Node) -> Function | None:
    targets = array.frame.program.targets(call)
    uses = [node for node in call.walk() if node.names(array.variable)]
    if len(targets.functions) != 1 or not targets.complete or call.receiver or not call.exact:
        return None
    helper = targets.functions[0]
    result = helper.result.kind
    is_usable = has_no_ifdef(helper.root) and (
        call.is_statement if result is TypeKind.VOID else result is not TypeKind.REFERENCE
    )
    is_given_once = len(uses) == 1 and any(is_start_of(array.variable, argument) for argument in call.arguments)
    frame, omitted = array.frame.enter(call, helper), range(len(call.arguments), len(helper.parameters))
    has_all = len(call.arguments) <= len(helper.parameters) and None not in map(frame.default_argument, omitted)
    return helper if is_usable and is_given_once and has_all else None


def _around(body: LoopBody) -> tuple[list[Node], list[Node], list[Node]]:
    """Each `if (…) return …;` before the loop, the other statements there, and those after it."""
    loop = body.traversal.node
    before = [each for each in loop.parent.statements if each.index < loop.index]
    tests = [each for each in before if each.kind is Kind.IF and len(each.children) == 3 and not each[2].statements]
    exits = [each for each in tests if [(s.kind, len(s.children)) for s in each[1].statements] == [(Kind.RETURN, 1)]]
    return exits, [each for each in before if each not in exits], loop.parent.statements[len(before) + 1 :]


def _hands_back(body: LoopBody) -> bool:
    """Whether the rest is `*out = best;` and then `return best;`, with values that the caller can work out."""
    helper, (exits, _, stores) = body.traversal.node.function, _around(body)
    returns = [stores.pop()] if stores and stores[-1].kind is Kind.RETURN and stores[-1].children else []
    if (helper.result.kind is TypeKind.VOID) == bool(returns) or (exits and (stores or body.outputs)):
        return False
    for store in stores:
        if not store.is_op(Kind.ASSIGN, "="):
            return False
        target = store[0][0] if store[0].is_op(Kind.UNARY, "*") else store[0]
        is_out = (
            target.variable
            and target.variable in helper.parameters
            and (target is not store[0] or target.variable.type.kind is TypeKind.REFERENCE)
        )
        if not is_out or body.output_at(store[0]):
            return False
    tests = [part for each in exits for part in (each[0], each[1].statements[0][0])]
    if any(body.is_own(node) for test in tests for node in test.walk()):
        return False
    values = tests + [each[-1] for each in stores + returns]
    for value in values:
        elements = body.elements(value)
        others = [node for node in value.walk() if not any(element.contains(node) for element in elements)]
        reads = any(is_in_memory(body.traversal.frame.body, n) or n.variable in helper.parameters for n in others)
        is_stale = (stores or body.outputs) and reads
        if is_stale or body.counters_in(value) or not all(map(body.is_kept, elements)):
            return False
    return not any(side_effect(body.traversal.frame.program, value) for value in values)


def _keeps_parameters(body: LoopBody, call: Node) -> bool:
    """It changes none, and what it stores through them changes no argument."""
    helper, frame = body.traversal.node.function, body.traversal.frame
    places = [*body.outputs.values(), *(each[0] for each in _around(body)[2] if each.kind is Kind.ASSIGN)]
    outs = {node.variable for place in places for node in place.find(Kind.NAME)}
    if any(frame.changes(parameter) != [] for parameter in helper.parameters[len(call.arguments) :]):
        return False
    for parameter, argument in zip(helper.parameters, call.arguments, strict=False):
        is_reference = parameter.type.kind is TypeKind.REFERENCE and parameter in outs
        if parameter is not body.traversal.subject and not is_reference and frame.changes(parameter) != []:
            return False
        stored = root_variable(argument[0] if argument.is_op(Kind.UNARY, "&") else argument)
        is_place = parameter in outs and (is_reference or argument.is_op(Kind.UNARY, "&"))
        if is_place and stored and sum(node.names(stored) for node in call.walk()) > 1:
            return False
    return True


def helper_edit(code: MovedCode, call: Node) -> Edit:
    """Puts what the helper hands back in the place of its call."""
    (exits, _, closing), result = _around(code.body), code.body.traversal.node.function.result
    stores = [code.write_back(output) for output in code.body.outputs]
    stores += [code.text(each) for each in closing if each.kind is Kind.ASSIGN]
    if call.is_statement:
        return replace_statement(call, stores)

    def returned(statement: Node) -> str:
        value, cast = statement[0], f"({code.in_callers_terms(result.spelling)})"
        is_converted = value.kind is Kind.INIT_LIST or type_of(strip_copies(value)).canonical != result.canonical
        return cast * is_converted + parenthesised(code.text(value))

    parts = [store.removesuffix(";") + ", " for store in stores]
    parts += [f"{parenthesised(code.text(each[0]))} ? {returned(each[1].statements[0])} : " for each in exits]
    return replace(call, f"({''.join(parts)}{returned(closing[-1])})" if parts else returned(closing[-1]))
