"""Takes a pointer from each expression to the one around it."""

from functools import partial

from cuda_refactor.model.code import ANY_MEMBER, LOOPS, Function, Kind, Node
from cuda_refactor.model.shapes import STEPS, is_placement, type_of
from cuda_refactor.model.types import TypeKind, Variable
from cuda_refactor.program.library_calls import library_name
from cuda_refactor.program.program import Program

from ..access import Access, access, returns_a_reference
from ..stores import initialised_member, is_member_initialiser
from .calls import Summarise, follow_call, inherit
from .flow import HEAP_ALIGNMENT, POINTER, THIS, Path
from .implicit import follow_implicit_calls
from .tracker import PointerTracker, not_understood

_ONLY_TEST = ("==", "!=", "<", "<=", ">", ">=", "&&", "||", ",")
_DISCARDS = (Kind.BLOCK, Kind.IF, Kind.CASE, Kind.LABEL, Kind.SWITCH, Kind.LAMBDA, *LOOPS)


class Stepper(PointerTracker):
    def __init__(self, program: Program, function: Function, summarise: Summarise) -> None:
        super().__init__(program, function)
        self.summarise = summarise

    def step_on_element(self, node: Node) -> None:
        parent = node.parent
        follow_implicit_calls(self, self.summarise, node, ())
        if type_of(node).kind is TypeKind.ARRAY or parent.is_op(Kind.UNARY, "&"):
            self.follow(parent if parent.is_op(Kind.UNARY, "&") else node, POINTER)
        elif parent.is_op(Kind.MEMBER, ".") or (parent.kind is Kind.CONDITIONAL and node.position):
            self.follow(parent, ())
        elif parent.kind is Kind.VARIABLE and parent.variable and parent.type.kind is TypeKind.REFERENCE:
            self.hold(parent.variable, ())
        elif parent.kind is Kind.RETURN and returns_a_reference(parent) and not node.is_loaded:
            self._return(parent, ())
        elif parent.kind in (Kind.CALL, Kind.CONSTRUCT) and not (parent.callee and parent.callee.is_implicit):
            follow_call(self, self.summarise, parent, node, ())
        elif parent.kind is Kind.ASM and type_of(node).is_arithmetic and not self.function.on_host:
            self.touch(node, reads=True, writes=not node.is_loaded)  # PTX takes its operands in registers
        else:
            how = access(self.program, node)
            if how is Access.ALIAS:
                self.escape("an element is used in a way that is not understood", parent)
            yields_itself = parent.is_op(Kind.UNARY, "++", "--") or (parent.kind is Kind.ASSIGN and node.position == 0)
            if yields_itself and not parent.is_statement and access(self.program, parent) is Access.ALIAS:
                self.escape("an element is used in a way that is not understood", parent.parent)
            self.touch(node, reads=how in (Access.READ, Access.UPDATE), writes=how in (Access.WRITE, Access.UPDATE))

    def step(self, node: Node, path: Path) -> None:
        parent, position = node.parent, node.position
        kind = parent.kind
        if kind is Kind.SIZEOF or node.enclosing(Kind.SIZEOF):
            return
        follow_implicit_calls(self, self.summarise, node, path)
        if kind is Kind.RANGE_FOR and position == 1 and parent[0].variable:
            for pointer in [path] if path[0] == "*" else self._iterators(parent, path):
                self.hold(parent[0].variable, pointer[1:])
        elif _takes_it_unseen(node):
            self.escape("it is passed to code that is not understood", parent)
        elif kind in _DISCARDS or parent.is_op(Kind.UNARY, "!"):
            return
        elif (kind is Kind.INDEX and position == 0) or parent.is_op(Kind.UNARY, "*"):
            self._dereference(parent, path)
        elif kind is Kind.MEMBER:
            self._member(parent, path[1:] if parent.op == "->" else path)
        elif parent.is_op(Kind.UNARY, "&"):
            self.follow(parent, ("*", *path))
        elif parent.is_op(Kind.UNARY, "+", *STEPS) or parent.is_op(Kind.ASSIGN, "+=", "-="):
            self.follow(parent, path)
        elif kind is Kind.BINARY:
            if parent.op in ("+", "-") or (parent.op == "," and position):
                self.follow(parent, path)
            elif parent.op not in _ONLY_TEST:
                self.escape(f"it is an operand of `{parent.op}`", parent)
        elif kind is Kind.CONDITIONAL:
            if position:
                self.merges.append((parent[3 - position], partial(PointerTracker.follow, node=parent, path=path)))
                self.follow(parent, path)
        elif kind is Kind.CAST:
            self._cast(parent, path)
        elif parent.is_op(Kind.ASSIGN, "="):
            self._assign(parent, position, path)
        elif kind is Kind.VARIABLE and parent.variable:
            self._initialise(parent, parent.variable, path)
        elif kind is Kind.INIT_LIST:
            self._aggregate(parent, path)
        elif kind is Kind.RETURN:
            self._return(parent, path)
        elif kind is Kind.DELETE:
            self.flow.frees += [parent] * (path == POINTER)
        elif kind in (Kind.CALL, Kind.CONSTRUCT):
            follow_call(self, self.summarise, parent, node, path)
        elif kind is Kind.NEW and node.kind is Kind.CONSTRUCT and not is_placement(parent):
            self.follow(parent, ("*", *path))
        elif is_member_initialiser(node):
            member = initialised_member(node)
            self.flow.stores.add((THIS, ("*", f".{member}", *path)))
            self.hold_this(("*", f".{member}", *path))
        else:
            what = {Kind.ASM: "inline assembly", Kind.LAUNCH: "another kernel"}.get(kind)
            self.escape(f"it is passed to {what or not_understood(parent)}", parent)

    def _iterators(self, loop: Node, path: Path) -> list[Path]:
        """How the results of the range's `begin` and `end` lead to the memory."""
        targets = [self.program.implicit_targets(loop, call) for call in self.program.implicit_calls(loop)]
        summaries = [self.summarise(self.program, f, THIS, ("*", *path)) for each in targets for f in each.functions]
        followed = [each for each in summaries if each and not (each.stores or each.overwrites_holder)]
        if not summaries or len(followed) < len(summaries) or not all(each.complete for each in targets):
            self.escape("a range `for` passes it to `begin` and `end`, which are not followed", loop[1])
        for summary in followed:
            inherit(self.flow, summary)
            self.touch(loop[1], reads=bool(summary.reads), writes=bool(summary.writes))
        return [returned for summary in followed for _, returned in summary.returns]

    def _dereference(self, node: Node, path: Path) -> None:
        if path[0] == "*":
            self.follow(node, path[1:])
        else:
            self.escape("it is reached through an operator that is not understood", node)

    def _member(self, member: Node, path: Path) -> None:
        owner = type_of(member[0])
        if not path:
            self.follow(member, ())
        elif ANY_MEMBER in (member.name, path[0][1:]) or path[0] == f".{member.name}":
            self.follow(member, path[1:])
        elif owner.is_union or owner.pointee.is_union or path[0] == "*":
            self.escape("it is read back under another type", member)

    def _cast(self, cast: Node, path: Path) -> None:
        target = cast.type
        if target.kind is TypeKind.POINTER or target.kind is TypeKind.RECORD:
            pointee, before = target.pointee, type_of(cast[0]).pointee
            is_retyped = pointee.kind is not TypeKind.VOID and pointee.canonical != before.canonical
            names_the_element = library_name(cast[0]) == "malloc" and pointee.kind is not TypeKind.ARRAY
            if path == POINTER and is_retyped and not names_the_element:
                self.flow.alignment = max(self.flow.alignment, pointee.alignment or HEAP_ALIGNMENT)
            elif (
                len(path) > 1 and is_retyped and before.kind is TypeKind.POINTER
            ):  # a table of rows, seen as one of other rows
                self.flow.alignment = max(self.flow.alignment, pointee.pointee.alignment or HEAP_ALIGNMENT)
            if len(path) > 1 and pointee.is_arithmetic:
                self.escape("the variable that holds it is read as a number", cast)
            self.follow(cast, path)
        elif target.kind not in (TypeKind.VOID, TypeKind.BOOL):
            self.escape("its address is turned into a number", cast)

    def _assign(self, assignment: Node, position: int, path: Path) -> None:
        if position:
            self.store(assignment[0], path)
        else:
            self.flow.overwrites_holder = True
            self.merges.append((assignment[1], partial(PointerTracker.store, target=assignment[0], path=path)))
        self.follow(assignment, path)

    def _initialise(self, declaration: Node, variable: Variable, path: Path) -> None:
        if not variable.is_automatic:
            self.escape(f"it is kept in `{variable.name}`, which outlives the call", declaration)
        elif not variable.type.is_arithmetic:
            self.hold(variable, path)

    def _aggregate(self, values: Node, path: Path) -> None:
        step = {TypeKind.ARRAY: POINTER, TypeKind.POINTER: ()}.get(values.type.kind, (f".{ANY_MEMBER}",))
        for other in values.children:
            if not type_of(other).is_arithmetic:
                self.merges.append((other, partial(PointerTracker.follow, node=values, path=step + path)))
        self.follow(values, step + path)

    def _return(self, statement: Node, path: Path) -> None:
        if statement.enclosing(Kind.LAMBDA):
            self.escape("it is returned from a lambda", statement)
        elif not self.function.result.is_arithmetic:
            self.flow.returns.append((statement, path))


def _takes_it_unseen(node: Node) -> bool:
    """The value of a statement expression, or of a capture like `[q = p]`."""
    parent, tokens = node.parent, node.source.tokens
    if parent.kind is Kind.LAMBDA:
        before = tokens.before(node.outer.start)
        return (tokens.after(before, -1) if before.text == "&" else before).text not in ("[", ",")
    return parent.kind is Kind.BLOCK and parent.parent.kind is Kind.OPAQUE and node is parent[-1]
