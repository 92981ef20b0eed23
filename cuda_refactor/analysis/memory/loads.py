"""Loads and stores, and when two loads give the same value."""

from collections.abc import Collection
from functools import cache

from cuda_refactor.model.code import LOOPS, Function, Kind, Node
from cuda_refactor.model.shapes import STEPS, is_dereference, root_variable, subscripted, type_of
from cuda_refactor.model.types import Storage, TypeKind, Variable
from cuda_refactor.program.library import library_function
from cuda_refactor.program.library_calls import library_name
from cuda_refactor.program.program import Program
from cuda_refactor.project.tokens import TokenKind

from ..values.frames import Frame
from ..values.symbolic import Atom, AtomKind, Poly, formula
from .effects import has_implicit_effect, side_effect
from .hidden_reads import hidden_reader

_MAY_WRITE = (Kind.CALL, Kind.CONSTRUCT, Kind.NEW, Kind.DELETE, Kind.ASM, Kind.LAUNCH, Kind.OPAQUE, Kind.LAMBDA)


def _may_be_declared(member: Node, before: Collection[str], after: Collection[str]) -> bool:
    """Whether its name stands between such tokens in any braces, where '' is any word. The model keeps no widths."""
    for tokens in (source.tokens for source in member.function.unit.sources.values()):
        for token in tokens.spelling(member.name):
            previous = tokens.after(token, -1)
            is_word = previous.kind is TokenKind.WORD and previous.text != "case"
            fits = tokens.after(token).text in after and ("" if is_word else previous.text) in before
            if fits and tokens.enclosing(token).text == "{" and tokens.after(token, -2).text != "=":
                return True
    return False


def is_bit_field(node: Node) -> bool:
    return node.kind is Kind.MEMBER and _may_be_declared(node, ("", ","), (":",))


def is_load(node: Node) -> bool:
    """Whether it names memory that is not a variable of the function."""
    if is_dereference(node) or (node.kind is Kind.OPAQUE and node.value is None):
        return True
    variable = node.variable if node.kind is Kind.NAME and node.value is None else None
    if variable is None or variable.storage is Storage.TEMPLATE or variable.type.kind is TypeKind.ARRAY:
        return False
    return variable.type.kind is TypeKind.REFERENCE or not (variable.is_automatic or variable.type.const)


def callee_loads(program: Program, node: Node) -> bool:
    """Whether it calls, by name or implicitly, something that reads more than its arguments."""
    parts = [part for part in program.nodes_run_by(node) if not _is_copy(part, node.function)]
    return any(map(is_load, parts)) or any(_reads_unseen(program, part) for part in (node, *parts))


def _is_copy(node: Node, caller: Function) -> bool:
    """The caller has the load that gives a parameter its value."""
    return node.function is not caller and node.variable in node.function.parameters


def _reads_unseen(program: Program, node: Node) -> bool:
    callees = [node.callee, *(call.callee for call in program.implicit_calls(node))]
    known = [library_function(callee) for callee in callees if callee and not callee.is_implicit]
    return program.calls_unknown(node) or any(each is not None and each.is_observer for each in known)


def reads_memory(program: Program, code: Node) -> bool:
    return any(is_load(node) or callee_loads(program, node) for node in code.walk())


def writes_memory(frame: Frame, node: Node, private: Collection[Variable] = ()) -> bool:
    """Whether the node itself may change what a load gives. Nothing else points into the `private` buffers."""
    if has_implicit_effect(frame.program, node):
        return True
    if node.kind is Kind.ASSIGN or node.is_op(Kind.UNARY, *STEPS):
        variable = root_variable(node[0])
        if variable is None or frame.changes(variable) is None:
            return subscripted(node[0]).variable not in private
        return hidden_reader(frame.program, variable, node) is not None
    only_fetches = library_name(node).startswith(("__ldg", "tex1D", "tex2D", "tex3D")) and not node.is_statement
    may_write = node.kind in _MAY_WRITE and not only_fetches
    return may_write and side_effect(frame.program, node) is not None


class MemoryFrame(Frame):
    """Gives two loads like `p->count` one value if nothing between them writes memory."""

    def __init__(self, program: Program, function: Function, private: Collection[Variable] = ()) -> None:
        super().__init__(program, function)
        self._private = private
        self._writes = cache(lambda code: any(writes_memory(self, node, private) for node in code.walk()))

    def value(self, node: Node) -> Poly:
        type_ = type_of(node)
        if not (type_.is_integer or type_.kind is TypeKind.POINTER) or type_.volatile or not self._is_in_memory(node):
            return super().value(node)
        loaded = formula(f"{{0}}@{{1}} as {type_.size}{type_.signed}", [self._place(node), self._state(node)])
        return self.converted(loaded, node, type_, node.converted)

    def _is_in_memory(self, node: Node) -> bool:
        while node.is_op(Kind.MEMBER, "."):
            node = node[0]
        base, span = subscripted(node), self.function.span
        is_own = base.variable in self._private or (base.variable and base.variable.type.kind is TypeKind.ARRAY)
        return is_load(node) and not is_own and not node.source.directives.branches_within(span.start, span.end)

    def _place(self, node: Node) -> Poly:
        if node.variable:  # a reference that is declared in a loop names other memory in each pass
            declaration = self.function.declaration(node.variable)
            return self.opaque(declaration) if declaration else self.address_of(node.variable)
        if node.kind is not Kind.MEMBER:
            return self.location(node)
        owner = Poly(0) if node[0].kind is Kind.THIS else (self.value if node.op == "->" else self._place)(node[0])
        return formula(f"{{0}}.{node.name}", [owner])

    def _state(self, load: Node) -> Poly:
        """Stands for what memory holds: it is named after the last statement that wrote, or the loop that does."""
        for part in (load, *load.ancestors()):
            parent = part.parent
            if part.kind in (Kind.FUNCTION, Kind.LAMBDA) or (part.kind in LOOPS and self._writes(part)):
                break
            if parent.kind is Kind.FOR and part.position in (0, 2) and self._writes(parent):
                break
            if earlier := next(filter(self._writes, reversed(parent.children[: part.position])), None):
                return Atom(AtomKind.OPAQUE, f"<after {earlier.index}>", node=earlier, frame=self).poly
        return Atom(AtomKind.OPAQUE, f"<in {part.index}>", node=part, frame=self).poly
