"""The body of a reducing loop: what it accumulates, and whether the order of the elements matters."""

from dataclasses import dataclass

from cuda_refactor.analysis import library
from cuda_refactor.analysis.access import STEPS, is_dereference, root_variable, type_of, whole_use
from cuda_refactor.analysis.effects import side_effect
from cuda_refactor.analysis.loops import CountedLoop
from cuda_refactor.analysis.values import Frame
from cuda_refactor.model.code import Kind, Node
from cuda_refactor.model.types import TypeKind, Variable

from .array import Array, reads_memory_in_calls

_ORDERINGS = {"<": ">", "<=": ">=", ">": "<", ">=": "<="}
_STRUCTURE = (Kind.BLOCK, Kind.IF, Kind.EMPTY, Kind.DECLARATION, Kind.VARIABLE)


@dataclass(frozen=True)
class Selection:
    """A statement that keeps the element whose key wins a comparison, and never takes a NaN."""

    key: Node
    """`array[i]`, or a field of it."""
    wins: str
    """The operator under which a new key beats the kept one, or the name of a function that picks one."""
    keeps_more: bool
    """It also keeps an index or another field, so ties show."""


@dataclass(frozen=True)
class LoopBody:
    array: Array
    frame: Frame
    """Of the array's function, or of a helper that it calls."""
    subject: Variable
    """The array, or the helper's parameter for it."""
    loop: CountedLoop

    @property
    def updates(self) -> list[Node]:
        return [node for node in self.loop.body.walk() if node.kind is Kind.ASSIGN or node.is_op(Kind.UNARY, *STEPS)]

    @property
    def accumulators(self) -> list[Variable]:
        targets = filter(None, (root_variable(update[0]) for update in self.updates))
        return [target for target in dict.fromkeys(targets) if target not in self.temporaries]

    @property
    def temporaries(self) -> list[Variable | None]:
        return [node.variable for node in self.loop.body.find(Kind.VARIABLE)]

    def elements(self, within: Node) -> list[Node]:
        return [node for node in within.find(Kind.INDEX) if node[0].names(self.subject)]

    def is_current(self, node: Node) -> bool:
        return node.kind is Kind.INDEX and node[0].names(self.subject) and node[1].names(self.loop.variable)

    @property
    def is_reducer(self) -> bool:
        """It reads the current element and changes nothing but local accumulators."""
        body, program, accumulators = self.loop.body, self.frame.program, self.accumulators
        elements = self.elements(body)
        if not accumulators or not any(map(self.is_current, elements)) or reads_memory_in_calls(self.frame, body):
            return False
        if not all(self.is_current(element) or element[1].variable in accumulators for element in elements):
            return False
        for update in self.updates:
            target = root_variable(update[0])
            if (
                not update.is_statement
                or target is None
                or self.frame.changes(target) is None
                or target.type.is_indexable
            ):
                return False
        for node in body.walk():
            if (is_dereference(node) and node not in elements) or (
                node.names(self.subject) and node.parent not in elements
            ):
                return False
            if node.is_statement and node.kind not in _STRUCTURE and node not in self.updates:
                return False
            is_whole_value = node.parent.kind in (Kind.IF, Kind.VARIABLE) or node.parent in self.updates
            if is_whole_value and not node.is_statement and side_effect(program, node):
                return False
        names = [node for node in body.find(Kind.NAME) if node.variable in accumulators]
        feeds_back = any(
            not (whole_use(name).parent.is_op(Kind.ASSIGN, "=") and whole_use(name).position == 0) for name in names
        )
        return feeds_back and self._compares_or_adds()

    def _compares_or_adds(self) -> bool:
        """Some accumulator takes part in a comparison, or all are sums."""
        accumulators = self.accumulators
        for node in self.loop.body.walk():
            if any(name.variable in accumulators for name in node.find(Kind.NAME)):
                parts = self._with_callees(node) if node.kind is Kind.CALL else [node]
                if any(p.is_op(Kind.BINARY, *_ORDERINGS) or p.name in library.MINIMA + library.MAXIMA for p in parts):
                    return True
        return all("+" in (update[1].op if update.op == "=" else update.op) for update in self.updates)

    def _with_callees(self, body: Node) -> list[Node]:
        callees = self.frame.program.run_by(*body.find(Kind.CALL))
        return body.walk() + [node for callee in callees for node in callee.nodes]

    @property
    def may_contract(self) -> bool:
        """Whether the compiler could fuse an addition here with a multiplication in a store."""
        sums = [
            node
            for node in self._with_callees(self.loop.body)
            if node.kind in (Kind.BINARY, Kind.ASSIGN) and node.op in ("+", "-", "+=", "-=")
        ]
        return any(not type_of(node).is_integer for node in sums) and self.array.may_be_floating(self.array.element)

    @property
    def ignores_order(self) -> bool:
        statements = self.loop.body.statements
        targets = [root_variable(update[0]) for update in self.updates]
        return len(set(targets)) == len(statements) == len(targets) and all(map(self._commutes, statements))

    def _commutes(self, statement: Node) -> bool:
        if statement.is_op(Kind.ASSIGN, "+=") and statement[0].type.kind is TypeKind.INTEGER:
            return self._is_key(statement[1]) and type_of(statement[1]).is_integer
        selection = self.selection(statement)
        if selection is None or selection.keeps_more:
            return False
        return selection.wins not in _ORDERINGS or not self.array.may_be_floating(type_of(selection.key))

    def _is_key(self, node: Node) -> bool:
        while node.is_op(Kind.MEMBER, "."):
            node = node[0]
        return self.is_current(node)

    def selection(self, statement: Node) -> Selection | None:
        if statement.kind is Kind.IF and len(statement.children) == 3 and statement[2].kind is Kind.EMPTY:
            return self._selection_by_branch(statement[0], statement[1].statements)
        if not statement.is_op(Kind.ASSIGN, "=") or statement[0].kind is not Kind.NAME:
            return None
        kept, value = statement[0], statement[1]
        if value.kind is Kind.CONDITIONAL and (found := self._comparison(value[0])) and found[2].names(kept.variable):
            key, wins, _ = found
            if _same(value[1], key) and value[2].names(kept.variable):
                return self._typed(key, wins, kept, False)
            if _same(value[2], key) and value[1].names(kept.variable) and not self.array.may_be_floating(type_of(key)):
                return self._typed(key, _ORDERINGS[wins], kept, False)
        name = library.library_name(value)
        if name in library.MINIMA + library.MAXIMA and len(value.children) == 2 and value.callee:
            keys = [child for child in value.children if self._is_key(child)]
            if len(keys) == 1 and value[1 - keys[0].position].names(kept.variable):
                is_floating = self.array.may_be_floating(type_of(keys[0]))
                if is_floating and "::" not in value.text.partition("(")[0]:
                    return self._typed(keys[0], name, kept, False)
                if not is_floating or keys[0].position == 1:
                    return self._typed(keys[0], "<" if name in library.MINIMA else ">", kept, False)
        return None

    def _comparison(self, condition: Node) -> tuple[Node, str, Node] | None:
        """As (key, operator, what it is compared with)."""
        if not condition.is_op(Kind.BINARY, *_ORDERINGS):
            return None
        if self._is_key(condition[0]):
            return condition[0], condition.op, condition[1]
        return (condition[1], _ORDERINGS[condition.op], condition[0]) if self._is_key(condition[1]) else None

    def _selection_by_branch(self, condition: Node, taken: list[Node]) -> Selection | None:
        found = self._comparison(condition)
        if found is None or not all(node.is_op(Kind.ASSIGN, "=") and node[0].kind is Kind.NAME for node in taken):
            return None
        key, wins, kept = found
        if not all(self._is_key(node[1]) or node[1].names(self.loop.variable) for node in taken):
            return None
        for node in taken:
            index = node[0].text
            keeps_key = kept.names(node[0].variable) and _same(node[1], key)
            keeps_index = node[1].names(self.loop.variable) and _words(kept) == [
                index if word == self.loop.variable.name else word for word in _words(key)
            ]
            if keeps_key or keeps_index:
                return self._typed(key, wins, kept, keeps_index or len(taken) > 1)
        return None

    @staticmethod
    def _typed(key: Node, wins: str, kept: Node, keeps_more: bool) -> Selection | None:
        """Only if keeping the key loses nothing of it."""
        source, target = type_of(key), type_of(kept)
        holds = bool(
            source.limits
            and target.limits
            and target.limits[0] <= source.limits[0]
            and source.limits[1] <= target.limits[1]
        )
        is_same = source.canonical == target.canonical and source.kind is not TypeKind.UNKNOWN
        return Selection(key, wins, keeps_more) if is_same or holds else None


def _words(node: Node) -> list[str]:
    return [token.text for token in node.tokens]


def _same(left: Node, right: Node) -> bool:
    return left.exact and right.exact and _words(left) == _words(right)
