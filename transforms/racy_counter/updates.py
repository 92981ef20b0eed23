"""The ways to write a read-modify-write of one location."""

from dataclasses import dataclass

from cuda_refactor.model.code import Kind, Node
from cuda_refactor.model.shapes import STEPS
from cuda_refactor.program.library_calls import MAXIMA, MINIMA, library_name

_BITWISE = {"|": "Or", "&": "And", "^": "Xor"}


@dataclass(frozen=True)
class Update:
    node: Node
    """All of it: an expression, or the `if` of `if (x > *top) *top = x;`."""
    target: Node
    operation: str
    """As in the atomic's name: `Add`, `Sub`, `Max`…"""
    amount: Node | None
    """None for `++` and `--`."""
    old_value: Node | None = None
    """The `count` in `int slot = count;`, if that is the statement before."""

    @property
    def is_sum(self) -> bool:
        return self.operation in ("Add", "Sub")

    def contains(self, node: Node) -> bool:
        return self.node.contains(node) or (self.old_value is not None and self.old_value.contains(node))


def is_same(left: Node, right: Node) -> bool:
    return left.exact and right.exact and [t.text for t in left.tokens] == [t.text for t in right.tokens]


def read_update(node: Node) -> Update | None:
    if node.is_op(Kind.UNARY, *STEPS):
        return Update(node, node[0], "Add" if "+" in node.op else "Sub", None, _read_just_before(node, node[0]))
    if node.kind is Kind.ASSIGN and (operation := _operation(node.op.removesuffix("="))):
        return Update(node, node[0], operation, node[1], _read_just_before(node, node[0]))
    if node.is_op(Kind.ASSIGN, "="):
        return _assignment(node)
    return _conditional_store(node) if node.kind is Kind.IF else None


def _operation(operator: str) -> str:
    return {"+": "Add", "-": "Sub", **_BITWISE}.get(operator, "")


def _assignment(node: Node) -> Update | None:
    """`x = x + e`, `x = e + x`, `x = max(x, e)`, or `slot = x; x = slot + e`."""
    target, value = node.children
    name = library_name(value)
    extreme = "Max" if name in MAXIMA else "Min" if name in MINIMA else ""
    operation = _operation(value.op) if value.kind is Kind.BINARY else extreme
    if not operation or len(value.children) != 2:
        return None
    old_value = _read_just_before(node, target)
    for old, amount in [value.children] if operation == "Sub" else [value.children, value.children[::-1]]:
        if is_same(old, target) or (old_value and old.names(old_value.parent.variable)):
            return Update(node, target, operation, amount, old_value)
    return None


def _conditional_store(node: Node) -> Update | None:
    """`if (e > x) x = e;`"""
    match node.children:
        case [test, then, otherwise] if test.is_op(Kind.BINARY, "<", "<=", ">", ">=") and not otherwise.statements:
            stores = then.statements
            if len(stores) == 1 and stores[0].is_op(Kind.ASSIGN, "="):
                target, amount = stores[0].children
                smaller, larger = test.children if test.op[0] == "<" else test.children[::-1]
                if is_same(smaller, target) and is_same(larger, amount):
                    return Update(node, target, "Max", amount)
                if is_same(larger, target) and is_same(smaller, amount):
                    return Update(node, target, "Min", amount)
    return None


def _read_just_before(update: Node, target: Node) -> Node | None:
    earlier = update.parent[update.position - 1] if update.parent.kind is Kind.BLOCK and update.position else None
    value = earlier[-1].initialiser if earlier and earlier.kind is Kind.DECLARATION and earlier.children else None
    return value if value and is_same(value, target) and value.parent.type.canonical == target.type.canonical else None
