"""Template arguments: those of one call, and those of all instantiations."""

from collections.abc import Sequence
from dataclasses import dataclass

from cuda_refactor.model.code import Function, Kind, Node, TemplateArguments
from cuda_refactor.model.shapes import type_of
from cuda_refactor.model.types import Type, TypeKind
from cuda_refactor.program.launches import template_arguments
from cuda_refactor.program.memo import table
from cuda_refactor.program.names import without_local_aliases
from cuda_refactor.program.program import Program
from cuda_refactor.project.source import SourceFile, Span
from cuda_refactor.project.tokens import Tokens

_WRITTEN = ""
"""A key that marks arguments as read from the text, because Clang made no instantiation."""
_SIZES = {"bool": 1, "char": 1, "short": 2, "int": 4, "unsigned": 4, "float": 4, "double": 8, "long": 8, "size_t": 8}


@dataclass(frozen=True)
class Binding:
    text: str
    """In the caller's terms."""
    value: Type | int | None


def bind(
    function: Function, call: Node | None, arguments: Sequence[Node], explicit: Sequence[str]
) -> dict[str, Binding]:
    """The template parameters that a call gives, resolves or lets us deduce."""
    resolved = call.callee.template_arguments if call and call.callee else ()
    bindings, of_class = {}, _class_arguments(function, call) if call else {}
    for position, name in enumerate(function.template_parameters):
        value = resolved[position] if position < len(resolved) else None
        deduced = _deduce(name, function, arguments)
        if name in of_class:
            bindings[name] = Binding(of_class[name], None)
        elif position < len(explicit):
            bindings[name] = Binding(explicit[position], value)
        elif deduced:
            bindings[name] = Binding(deduced.spelling, deduced)
        elif value is not None:
            bindings[name] = Binding(value.canonical if isinstance(value, Type) else str(value), value)
    return bindings


def _class_arguments(method: Function, call: Node) -> dict[str, str]:
    """From the type of the object, as in `Stack<int>`, if that is the method's own class."""
    given = call.type if call.kind is Kind.CONSTRUCT else type_of(call[0]) if call.receiver else None
    text = (given.pointee if call.op == "->" else given).canonical.removeprefix("const ") if given else ""
    owner, tokens = method.qualified_name.rpartition("::")[0].partition("<")[0], Tokens(text)
    if not text.startswith(f"{owner}<") or "type-parameter" in text:
        return {}
    opener = tokens.at(len(owner))
    if tokens.angle_partner(opener).end != len(text):
        return {}
    inside = Tokens(f"({text[opener.end : -1]})")
    items = [
        text[opener.end + start - 1 : opener.end + end - 1]
        for start, end in inside.split(inside[0], inside.all[-1], angles=True)
    ]
    return dict(zip(reversed(method.template_parameters), reversed(items), strict=False))


def explicit_arguments(call: Node) -> list[str]:
    source = call.function.unit.sources.get(call.spelled_at[0]) if call.spelled_at else None
    if not source or not call.spelled_at or source.tokens.at(call.spelled_at[1]).directive >= 0:
        return []
    spans, _ = template_arguments(source, source.tokens.at(call.spelled_at[1]))
    return [source.slice(span) for span in spans or ()]


def _deduce(name: str, function: Function, arguments: Sequence[Node]) -> Type | None:
    for parameter, argument in zip(function.parameters, arguments, strict=False):
        wanted, given = parameter.type.value, type_of(argument)
        while wanted.is_indexable and given.is_indexable:
            wanted, given = wanted.pointee, given.pointee
        is_named = given.kind is not TypeKind.UNKNOWN or given.spelling.startswith("typename ")
        is_known = is_named and given.kind is not TypeKind.ARRAY and given.const <= wanted.const
        if wanted.kind is TypeKind.PARAMETER and wanted.spelling == name and is_known:
            return given
    return None


def instances(program: Program, function: Function, depth: int = 0) -> list[TemplateArguments] | None:
    """The arguments of every instantiation, or None if some are out of sight. A plain function has one, empty."""
    known: dict[tuple[Function, int], list[TemplateArguments] | None] = table(program, instances)
    if (function, depth) not in known:  # templates that dispatch to each other have exponentially many paths
        found = _instances(program, function, depth)
        known[function, depth] = found and list({tuple(each.items()): each for each in found}.values())
    return known[function, depth]


def _instances(program: Program, function: Function, depth: int) -> list[TemplateArguments] | None:
    if not function.template_parameters:
        return [{}]
    uses = program.uses(function)
    sites = [(call, call.arguments) for call in uses.calls]
    sites += [(each.node, list(each.arguments)) for launch in uses.launches for each in launch.instances]
    written = uses.explicit_instantiations + [launch.span for launch in uses.launches if not launch.is_fully_seen]
    written += [use.span for use in uses.others if not function.is_special]
    found = []
    for span in written:
        homes = [each for each in function.unit.functions if each.span.covers(span) and each is not function]
        contexts = instances(program, homes[0], depth + 1) if homes and depth < 8 else None
        found += [_written_arguments(function, program.tree.source(span.path), span, each) for each in contexts or [{}]]
    for unit in dict.fromkeys([function.unit, *(site.function.unit for site, _ in sites)]):
        found += unit.instances.get(function.symbol, [])
    for site, arguments in sites:
        outer = instances(program, site.function, depth + 1) if depth < 8 and site.function is not function else []
        if outer is None or depth == 8:
            return None
        # Clang only lists what it instantiated, which leaves out whatever broken code leads to.
        is_broken = site.type.kind is TypeKind.UNKNOWN and not site.function.template_parameters
        for context in outer:
            if is_broken or _WRITTEN in context:
                found.append(_passed_on(function, site, arguments, context))
    return found or None


def _passed_on(function: Function, site: Node, arguments: list[Node], context: TemplateArguments) -> TemplateArguments:
    found: TemplateArguments = {_WRITTEN: None}
    for name, binding in bind(function, site, arguments, explicit_arguments(site)).items():
        is_concrete = isinstance(binding.value, int) or (binding.value is not None and binding.value.size)
        known = binding.value if is_concrete else context.get(binding.text)
        found[name] = _read_argument(binding.text, site.source, site.span.start) if known is None else known
    return found


def _written_arguments(
    function: Function, source: SourceFile, name: Span, context: TemplateArguments
) -> TemplateArguments:
    """`context` has the arguments of the template in which the name is written."""
    spans, _ = template_arguments(source, source.tokens.at(name.start))
    texts = [source.slice(span) for span in spans or ()]
    values = [context[text] if text in context else _read_argument(text, source, name.start) for text in texts]
    return {_WRITTEN: None, **dict(zip(function.template_parameters, values, strict=False))}


def _read_argument(text: str, source: SourceFile, offset: int) -> Type | int | None:
    if text.isdecimal():
        return int(text)
    if text == "scalar_t" and _is_dispatched(source, offset):
        text = "double"
    size = _SIZES.get(text.split()[-1])
    kind = TypeKind.FLOAT if text in ("float", "double") else TypeKind.INTEGER
    return Type(kind, text, text, size, size) if size else None


def _is_dispatched(source: SourceFile, offset: int) -> bool:
    """PyTorch's AT_DISPATCH macros make `scalar_t` a plain number, at most as wide as a double."""
    token = source.tokens.at(offset)
    while (token := source.tokens.enclosing(token)).text:
        macro = source.tokens.after(token, -1).text
        if macro.startswith("AT_DISPATCH"):
            return "COMPLEX" not in macro
    return False


def concrete_types(program: Program, function: Function, type_: Type) -> list[Type] | None:
    """What a type can be in the function's instantiations, or None if that is not known."""
    if type_.kind is TypeKind.UNKNOWN and (type_.canonical.startswith("typename") or ">::" in type_.canonical):
        return _as_instantiated(program, function, type_)
    if type_.kind is not TypeKind.PARAMETER:
        return [type_] if type_.size else None
    name = without_local_aliases(function, type_.spelling)
    found = [arguments.get(name) for arguments in instances(program, function) or []]
    types = [value for value in found if isinstance(value, Type) and value.size]
    return types if types and len(types) == len(found) else None


def types_of(program: Program, node: Node) -> list[Type] | None:
    """What a declaration's or an expression's type can be in the instantiations. None if that is not known."""
    type_, function = type_of(node), node.function
    if not type_.is_dependent or not (function.template_parameters or node.enclosing(Kind.LAMBDA)):
        return [type_]
    if type_.value.kind is TypeKind.PARAMETER and type_.value.spelling in function.template_parameters:
        return concrete_types(program, function, type_.value)
    if node.kind in (Kind.BINARY, Kind.CONDITIONAL) or node.is_op(Kind.UNARY, "+", "-", "~"):  # one of its operands'
        options = [types_of(program, operand) for operand in node.children[-2:]]
        return [each for own in options for each in own or ()] if all(options) else None
    known = function.unit.instantiated_calls
    found = known.types.get(node.variable.span if node.variable else node.span) if known else None
    return [each.value for each in found] if found else None


def _as_instantiated(program: Program, function: Function, type_: Type) -> list[Type] | None:
    """Of a trait such as `typename Wider<T>::type`, from a variable of that type or a pointer to it."""
    known, arguments = function.unit.instantiated_calls, instances(program, function)
    if known is None or not arguments or any(_WRITTEN in each for each in arguments):
        return None
    for variable in function.variables:
        found = list(known.types.get(variable.span, ()))
        types = [each.pointee for each in found] if variable.type.pointee.canonical == type_.canonical else found
        if type_.canonical in (variable.type.canonical, variable.type.pointee.canonical) and types:
            return types if all(each.size for each in types) else None
    return None
