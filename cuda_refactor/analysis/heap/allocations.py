"""Reads the parts of a heap allocation."""

from dataclasses import dataclass
from enum import Enum

from cuda_refactor.analysis.source.render import parenthesised
from cuda_refactor.model.code import Kind, Node
from cuda_refactor.model.shapes import initialised_member, is_member_initialiser, strip_casts, type_of
from cuda_refactor.model.types import BYTE, Type, TypeKind
from cuda_refactor.program.library_calls import ALLOCATORS, library_name
from cuda_refactor.program.names import TYPE_WORDS, Names, words
from cuda_refactor.project.directives import Macro
from cuda_refactor.project.tokens import Token, TokenKind

from ..obstacles import Obstacle
from ..values.frames import Frame
from ..values.symbolic import Poly, operation

_CAST_WORDS = ("sizeof", "static_cast", "reinterpret_cast", "struct", "std", "size_t")


class Form(Enum):
    """The value is how memory of that form is to be released."""

    ARRAY = "delete[]"
    OBJECT = "delete"
    MALLOC = "free"
    CUDA_MALLOC = "cudaFree"


@dataclass(frozen=True)
class Allocation:
    node: Node
    form: Form
    element: Type
    element_text: str
    """With the further dimensions of `new float[n][3]`."""
    size: Node | None
    """Elements for `new[]`, bytes for the others; None for a single object."""
    initialiser: str = ""
    """As written after the type, with its brackets."""
    is_read_unset: bool = False
    """The initialiser is not the user's: the code relies on zeroes that it never stored."""
    unset_part: str = ""
    """What the code may read before it is set, and no initialiser can zero."""

    @property
    def constructs(self) -> bool:
        return self.form in (Form.ARRAY, Form.OBJECT)

    @property
    def expression(self) -> Node:
        """The allocation with the cast around it."""
        cast = self.node.parent
        is_typed = self.form is Form.MALLOC and cast.kind is Kind.CAST and cast.type.pointee.kind is not TypeKind.ARRAY
        return cast if is_typed else self.node

    @property
    def target(self) -> Node | None:
        return target_of(self.node)

    @property
    def name(self) -> str:
        return allocated_name(self.node)

    @property
    def is_zeroed(self) -> bool:
        value = "".join(self.initialiser.split())[1:-1]
        is_zero = value in ("false", "NULL", "nullptr", "'\\0'") or (
            value.rstrip("fFuUlL").strip("0.") == "" and "0" in value
        )
        return bool(self.initialiser) and (not value or (is_zero and self.element.scalar.kind is not TypeKind.RECORD))

    @property
    def has_arguments(self) -> bool:
        """As in `new Node(key)`, where the `new` has to stay to construct the object."""
        return self.form is Form.OBJECT and bool(self.initialiser) and not self.is_zeroed

    @property
    def first_values(self) -> list[Node]:
        """The literals of `new int[n]{1, 2}`, after which come zeroes."""
        values = self.node[-1].children if self.form is Form.ARRAY and self.node[-1].kind is Kind.INIT_LIST else []
        are_literals = all(each.kind is Kind.LITERAL and each.exact for each in values)
        return values if are_literals and self.element.is_arithmetic and not self.is_zeroed else []

    def _count_factors(self) -> list[Node] | None:
        """The factors of a byte count other than its `sizeof`."""
        factors, pending = [], [self.size] if self.size else []
        while pending:
            factor = pending.pop()
            if factor.is_op(Kind.BINARY, "*") and all(child.exact for child in factor.children):
                pending += reversed(factor.children)
            else:
                factors.append(factor)
        unit = next(filter(self._is_element_size, factors), None)
        return None if unit is None else [factor for factor in factors if factor is not unit]

    def _is_element_size(self, factor: Node) -> bool:
        operand = factor[0] if factor.kind is Kind.SIZEOF and factor.children else None
        if operand and factor.exact and factor.tokens[0].text == "sizeof" and operand.outer.end == factor.span.end:
            return type_of(operand).canonical == self.element.canonical
        name = self.element_text.removeprefix("struct ")
        return "".join(factor.text.split()) in ("".join(f"sizeof({tag}{name})".split()) for tag in ("", "struct"))

    def count(self, frame: Frame) -> Poly:
        """The number of elements."""
        if self.size is None:
            return Poly(1)
        if self.form is Form.ARRAY:
            return frame.value(self.size)
        factors = self._count_factors()
        if factors is not None:
            count = Poly(1)
            for factor in factors:
                count *= frame.value(factor)
            return count
        size, unit = frame.value(self.size), frame.size_of(self.element)
        exact = size.divided(unit) or size.folded().divided(unit.folded())
        return exact if exact is not None else operation("/", [size + unit - 1, unit])

    @property
    def count_text(self) -> str:
        """The number of elements, in the user's own words."""
        if self.size is None:
            return "1"
        if not self.size.exact:
            raise Obstacle("its size is written in a macro's body", self.node, "write it out in the function")
        factors = None if self.form is Form.ARRAY else self._count_factors()
        if factors is not None:
            texts = [factor.source.slice(factor.outer if len(factors) > 1 else factor.span) for factor in factors]
            return " * ".join(texts) or "1"
        if self.form is Form.ARRAY or self.element.canonical.endswith(("char", "bool")):
            return self.size.text
        unit = f"sizeof({self.element_text})"
        if self.size.text.isdecimal() and self.element.canonical in ("int", "float") and not int(self.size.text) % 4:
            return f"{self.size.text} / {unit}"
        return f"({parenthesised(self.size.text)} + {unit} - 1) / {unit}"


def target_of(node: Node) -> Node | None:
    """The declaration or lvalue that receives a fresh pointer."""
    if library_name(node) == "cudaMalloc":
        return pointed_to(node[0]) if strip_casts(node[0]).is_op(Kind.UNARY, "&") else None
    while node.parent.kind is Kind.CAST:
        node = node.parent
    if node.parent.is_op(Kind.ASSIGN, "=") and node.position == 1:
        return node.parent[0]
    return node.parent if node.parent.kind is Kind.VARIABLE else None


def pointed_to(argument: Node) -> Node:
    """The lvalue that a callee sets, whether it takes a pointer or a reference."""
    argument = strip_casts(argument)
    return argument[0] if argument.is_op(Kind.UNARY, "&") else argument


def allocated_name(node: Node) -> str:
    while node.parent.kind is Kind.CAST:
        node = node.parent
    member = initialised_member(node) if is_member_initialiser(node) else ""
    return member if member.isidentifier() else name_of(target_of(strip_casts(node)))


def name_of(target: Node | None) -> str:
    while target and target.kind in (Kind.INDEX, Kind.UNARY, Kind.BINARY):
        target = target[0]
    if target is None or not (target.variable or target.name.isidentifier()):
        return "buffer"
    return target.variable.name if target.variable else target.name


def runs_on_device(node: Node) -> bool:
    if node.function.on_device:
        return True
    closures = [above for above in node.ancestors() if above.kind is Kind.LAMBDA]
    heads = (node.source.tokens.between(closure.span.start, closure[-1].span.start) for closure in closures)
    return any(token.text == "__device__" for head in heads for token in head)


def read_allocation(node: Node) -> Allocation:
    _require_no_error(node)
    tokens, cast = node.tokens, node.parent
    is_typed = cast.kind is Kind.CAST and cast.type.pointee.kind not in (
        TypeKind.VOID,
        TypeKind.ARRAY,
        TypeKind.UNKNOWN,
    )
    if not node.exact and node.name == "malloc" and is_typed and cast.exact and cast.span == node.span:
        _require_plain_macro(cast)
        return Allocation(node, Form.MALLOC, cast.type.pointee, cast.type.pointee.spelling, node[0])
    if node.kind is Kind.NEW and node.exact and (allocation := _read_new_macro(node)):
        return allocation
    if not node.exact or not tokens or tokens[0].text not in ("new", "::", "std", *ALLOCATORS):
        raise Obstacle("the allocation is written in a macro's body", node, "write it out in the function")
    if node.source.directives.branches_within(node.span.start, node.span.end):
        raise Obstacle("the allocation has an #if inside it", node)
    if node.kind is Kind.NEW:
        return _read_new(node, tokens)
    if not node.children or not node[-1].exact:
        raise Obstacle("the size is part of a macro that expands to more than the size", node)
    if node.name == "cudaMalloc":
        target = target_of(node)
        if target is None or not target.exact:
            raise Obstacle("cudaMalloc's result goes to a place that is not understood", node)
        if cast.kind is Kind.CAST and cast.type.kind is TypeKind.POINTER:
            raise Obstacle("cudaMalloc returns a status, which is taken for a pointer here", cast, "drop that use")
        element = type_of(target).pointee
        element = BYTE if element.kind is TypeKind.VOID else element
        return Allocation(node, Form.CUDA_MALLOC, element, element.spelling, node[1])
    if cast.kind is not Kind.CAST or cast.type.pointee.kind in (TypeKind.VOID, TypeKind.ARRAY):
        return Allocation(node, Form.MALLOC, BYTE, BYTE.spelling, node[0])
    if not cast.exact or cast.type.kind is not TypeKind.POINTER:
        raise Obstacle("the cast of the allocation is not understood", cast)
    return Allocation(node, Form.MALLOC, cast.type.pointee, _pointee_text(cast), node[0])


def _macros_named(node: Node, name: str) -> list[Macro]:
    return [macro for _, macro in Names(node.function.unit).macros.get(name, ())]


def _read_new_macro(node: Node) -> Allocation | None:
    """`NEW_ARRAY(int, n)`, where the macro is `new type[count]` and no more."""
    tokens, (name, *rest) = node.source.tokens, node.tokens
    macros = _macros_named(node, name.text) if rest and name.text not in ("new", "::") else []
    if len(macros) != 1 or len(parameters := macros[0].parameters or ()) != 2 or len(node.children) != 1:
        return None
    body = [token.text for token in macros[0].body if token.text not in "()"]
    arguments = dict(zip(parameters, tokens.split(rest[0], rest[-1]), strict=False))
    is_plain = body[::2] == ["new", "[", "]"] and len(body) == 5 and sorted(body[1::2]) == sorted(arguments)
    has_initialiser = "()" in "".join(token.text for token in macros[0].body)
    if not is_plain or has_initialiser or not node[0].exact:
        return None
    return Allocation(node, Form.ARRAY, node.type.pointee, node.source.text[slice(*arguments[body[1]])], node[0])


def _require_plain_macro(cast: Node) -> None:
    """Its type and size are written out again from the nodes, where a further macro has left only its value."""
    name, *arguments = cast.tokens
    macros = _macros_named(cast, name.text)
    if len(macros) != 1:
        raise Obstacle("the allocation is written in a macro that another build defines otherwise", cast)
    known = {*_CAST_WORDS, *TYPE_WORDS, *words(cast.type.pointee.spelling)}
    known |= {node.variable.name if node.variable else node.name for node in cast.walk()}
    for token in (*arguments, *macros[0].free_words):
        if token.kind is TokenKind.WORD and token.text not in known:
            reason = f"the allocation is written in a macro, which hides what `{token.text}` stands for"
            raise Obstacle(reason, cast, "write it out in the function")


def _require_no_error(node: Node) -> None:
    """Clang drops what it cannot read, so that `new float[N]` with no `N` in sight looks like `new float`."""
    end = node.source.skim.code.find(";", node.span.end)
    statement = node.span._replace(start=node.statement.span.start, end=max(end, node.span.end))
    for problem in node.function.problems:
        if statement.covers(problem.span):
            remedy = "give the flags that the file needs, with -I, -D or -p"
            raise Obstacle(f"the allocation has an error: {problem.message}", problem.span, remedy)


def _pointee_text(cast: Node) -> str:
    head = cast.source.tokens.between(cast.span.start, cast[0].outer.start)
    first = next((token for token in head if token.text in ("(", "<")), None)
    star = next((token for token in reversed(head) if token.text == "*"), None)
    if first is None or star is None or cast.type.pointee.const:
        return cast.type.pointee.spelling
    return cast.source.text[first.end : star.start].strip()


def _read_new(node: Node, tokens: list[Token]) -> Allocation:
    source, lexer = node.source, node.source.tokens
    first = lexer.after(next(token for token in tokens if token.text == "new"))
    if first.text == "(":
        first = lexer.after(lexer.partner(first))
    token = first
    while 0 <= token.start < node.span.end and token.text not in ("[", "(", "{"):
        token = lexer.after(lexer.angle_partner(token) if token.text == "<" else token)
    element, text = node.type.pointee, source.text[first.start : lexer.after(token, -1).end]
    if token.text != "[" or token.start >= node.span.end:
        if element.kind is TypeKind.ARRAY or token.start < 0:
            raise Obstacle("the allocated type is not understood", node)
        return Allocation(node, Form.OBJECT, element, text, None, source.text[token.start : node.span.end])
    closer = lexer.partner(token)
    size = next((child for child in node.children if token.end <= child.outer.start < closer.start), None)
    if size is None or not size.exact:
        raise Obstacle("the size is not understood", node)
    last = closer
    while lexer.after(last).text == "[" and last.end < node.span.end:
        last = lexer.partner(lexer.after(last))
    text += source.text[closer.end : last.end].strip()
    return Allocation(node, Form.ARRAY, element, text, size, source.text[last.end : node.span.end].strip())
