"""Questions about the shape of a piece of syntax, which the lowering and the edits both ask."""

from .code import LOOPS, Kind, Node
from .types import Type, TypeKind, Variable

STEPS = ("++", "--", "post++", "post--")


def type_of(node: Node) -> Type:
    """The node's type, worked out from its operands where a template hides it."""
    if node.type.kind is not TypeKind.UNKNOWN:
        return node.type
    if node.kind is Kind.NAME and node.variable:
        return node.variable.type.value
    if node.kind is Kind.INDEX or node.is_op(Kind.UNARY, "*"):
        return type_of(node[0]).pointee
    if node.is_op(Kind.UNARY, "&"):
        target = type_of(node[0])
        return Type(TypeKind.POINTER, f"{target.spelling} *", f"{target.canonical} *", 8, 8, target)
    if node.is_op(Kind.BINARY, "+", "-"):
        left, right = node[0], node[1]
        while left.is_op(Kind.BINARY, "+", "-") and left.type.kind is TypeKind.UNKNOWN:
            left = left[0]
        pointers = [type_ for type_ in (type_of(left), right.type) if type_.is_indexable]
        return pointers[0] if len(pointers) == 1 else node.type
    return node.type


def strip_casts(node: Node) -> Node:
    while node.kind is Kind.CAST:
        node = node[0]
    return node


def strip_copies(node: Node) -> Node:
    while node.kind is Kind.CONSTRUCT and node.callee and node.callee.is_implicit and len(node.children) == 1:
        node = node[0]
    return node


def is_null(node: Node) -> bool:
    node = strip_casts(node)
    return node.kind is Kind.NULL or (node.kind is Kind.LITERAL and node.value == 0)


def is_dereference(node: Node) -> bool:
    return node.kind is Kind.INDEX or node.is_op(Kind.UNARY, "*") or node.is_op(Kind.MEMBER, "->")


def is_part_of(node: Node) -> bool:
    """Whether the parent names a field or an element stored inside this object."""
    parent = node.parent
    if parent.is_op(Kind.MEMBER, "."):
        return True
    return parent.kind is Kind.INDEX and node.position == 0 and type_of(node).kind is TypeKind.ARRAY


def whole_use(node: Node) -> Node:
    """From `s` in `s.a[i].b`, the whole of it."""
    while is_part_of(node):
        node = node.parent
    return node


def root_variable(node: Node) -> Variable | None:
    """The variable that an lvalue is stored in, or None if it is reached through a pointer."""
    while node.child_indices and is_part_of(node[0]):
        node = node[0]
    return node.variable if node.kind is Kind.NAME else None


def subscripted(node: Node) -> Node:
    """From `a[i][j].x`, the `a`."""
    while node.is_op(Kind.MEMBER, "."):
        node = node[0]
    while node.kind is Kind.INDEX:
        node = node[0]
    return node


def is_placement(node: Node) -> bool:
    words = [token.text for token in node.tokens if token.text != "::"]
    return words[:2] == ["new", "("] and "nothrow" not in words[2:5]


def is_parenthesised_list(node: Node) -> bool:
    """The arguments of `T object(…)`, `new T(…)` or `member(…)`, where a template hides what they are for."""
    is_untyped = node.kind is Kind.OPAQUE and not node.type.canonical and not node.name and not node.op
    return is_untyped and node.parent.kind in (Kind.VARIABLE, Kind.NEW, Kind.FUNCTION) and node.text[:1] == "("


def has_no_ifdef(node: Node) -> bool:
    """No `#if` makes a part of it optional."""
    source, end = node.source, node.span.end
    if node.kind in (Kind.VARIABLE, Kind.ASSIGN, Kind.RETURN):
        end = max(end, source.tokens.at(node.outer.end).end)  # an inactive branch can add to its value
    return not source.directives.branches_within(node.span.start, end)


def is_built_with(part: Node, node: Node) -> bool:
    """Whether every build that compiles `node` reaches the start of `part` too."""
    branch_at = part.source.directives.branch_at
    branch = branch_at(part.span.start)
    return branch < 0 or any(branch == branch_at(above.span.start) for above in (node, *node.ancestors()))


def is_member_initialiser(value: Node) -> bool:
    """Whether it is the whole value in a constructor's `member(value)`."""
    return bool(initialised_member(value)) and value.kind is not Kind.CONSTRUCT


def initialised_member(value: Node) -> str:
    """For `n` in a constructor's `size(n)`, the `size`. In a template, the member must be a pointer."""
    parent = value.parent
    is_alone = is_parenthesised_list(parent) and len(parent.children) == 1
    if is_alone and parent.initialises and parent.initialises.type.kind is TypeKind.POINTER:
        return parent.initialises.name
    return value.initialises.name if value.initialises else ""


_STRUCTURED = (Kind.BLOCK, Kind.IF, Kind.SWITCH, Kind.CASE, Kind.LABEL, *LOOPS)


def step_of(node: Node) -> Node:
    """The step that evaluates `node`."""
    while node.parent.kind not in (*_STRUCTURED, Kind.FUNCTION):
        node = node.parent
    return node


def escapes_from(region: Node) -> list[Node]:
    """The jumps that leave a statement other than through its end."""
    found = []
    for jump in region.find(Kind.RETURN, Kind.GOTO, Kind.BREAK, Kind.CONTINUE):
        stoppers = {Kind.BREAK: (Kind.SWITCH, *LOOPS), Kind.CONTINUE: LOOPS}.get(jump.kind, ())
        target = jump.enclosing(*stoppers, Kind.LAMBDA)
        if target is None or not region.contains(target):
            found.append(jump)
    return found
