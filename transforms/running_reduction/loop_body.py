"""The body of a reducing loop: what it accumulates, and from what."""

from dataclasses import dataclass
from functools import cached_property

from cuda_refactor.analysis import library
from cuda_refactor.analysis.access import STEPS, is_dereference, root_variable, type_of, whole_use
from cuda_refactor.analysis.effects import side_effect
from cuda_refactor.model.code import Kind, Node
from cuda_refactor.model.types import Storage, TypeKind, Variable
from cuda_refactor.project.tokens import TokenKind

from .array import Array, base_of, subscripts
from .sweep import Sweep

ORDERINGS = {"<": ">", "<=": ">=", ">": "<", ">=": "<="}
_FOLDS = {"+", "*", "|", "&", "^", "||", "&&", "++", "post++"}
_STRUCTURE = (Kind.BLOCK, Kind.IF, Kind.EMPTY, Kind.DECLARATION, Kind.VARIABLE)
_PLACES = (Kind.NAME, Kind.INDEX, Kind.MEMBER, Kind.UNARY)


def spelled(node: Node) -> tuple[str, ...]:
    return tuple(token.text for token in node.tokens)


def _place_key(node: Node) -> tuple[object, ...]:
    """One spelling can name other variables in another scope."""
    return (*spelled(node), *(name.variable for name in node.find(Kind.NAME)))


def is_bit_field(node: Node) -> bool:
    """Whether a member of this name is declared with a width anywhere. The model does not keep widths."""
    sources = node.function.unit.sources.values() if node.kind is Kind.MEMBER else ()
    return any(
        tokens.after(token).text == ":" and (before.kind is TokenKind.WORD or before.text == ",")
        for tokens in (source.tokens for source in sources)
        for token in tokens.spelling(node.name)
        if (before := tokens.after(token, -1)).text != "case" and tokens.enclosing(token).text == "{"
    )


def is_skip(statement: Node) -> bool:
    """`if (…) continue;`"""
    is_plain = statement.kind is Kind.IF and len(statement.children) == 3 and statement[2].kind is Kind.EMPTY
    return is_plain and [each.kind for each in statement[1].statements] == [Kind.CONTINUE]


@dataclass(frozen=True)
class LoopBody:
    array: Array
    sweep: Sweep
    companions: tuple[Array, ...] = ()

    @cached_property
    def updates(self) -> list[Node]:
        return [node for node in self.sweep.nodes if node.kind is Kind.ASSIGN or node.is_op(Kind.UNARY, *STEPS)]

    @cached_property
    def outputs(self) -> dict[Variable, Node]:
        """Results that are kept in memory, like `out[t]`, each with the variable that will stand in for it."""
        found: dict[tuple[object, ...], Node] = {}
        for target in (update[0] for update in self.updates):
            variable = root_variable(target)
            is_local = variable and variable.is_automatic and variable.type.kind is not TypeKind.REFERENCE
            if not is_local or (variable and variable.type.is_indexable):
                found.setdefault(_place_key(target), target)
        return {Variable("", "", type_of(node), Storage.LOCAL, node.span): node for node in found.values()}

    @cached_property
    def accumulators(self) -> list[Variable]:
        targets = filter(None, (self.target_of(update[0]) for update in self.updates))
        return [target for target in dict.fromkeys(targets) if target not in self.temporaries]

    @cached_property
    def temporaries(self) -> list[Variable]:
        return [node.variable for node in self.sweep.nodes if node.kind is Kind.VARIABLE and node.variable]

    def output_at(self, node: Node) -> Variable | None:
        places = self.outputs.items() if node.kind in _PLACES and node.exact else ()
        return next((output for output, place in places if _place_key(place) == _place_key(node)), None)

    def target_of(self, lvalue: Node) -> Variable | None:
        return self.output_at(lvalue) or root_variable(lvalue)

    def accumulators_in(self, within: Node) -> list[Variable]:
        found = (self.output_at(node) or (node.variable if node.kind is Kind.NAME else None) for node in within.walk())
        return [variable for variable in found if variable and variable in self.accumulators]

    def seeds_in(self, statements: list[Node]) -> list[Node]:
        """The declarations and assignments among them that set an accumulator."""
        seeds = []
        for statement in statements:
            if statement.kind is Kind.DECLARATION:
                seeds += [node for node in statement.children if node.variable in self.accumulators]
            elif (
                statement.is_op(Kind.ASSIGN, "=")
                and (self.output_at(statement[0]) or statement[0].variable) in self.accumulators
            ):
                seeds.append(statement)
        return seeds

    def array_at(self, node: Node) -> Array | None:
        """The array of which this is an element."""
        if self.sweep.names_the_element(node):
            return self.array
        pairs = [(self.sweep.subject, self.array), *((each.variable, each) for each in self.companions)]
        is_whole = len(subscripts(node)) == len(self.array.lengths)
        return next((array for variable, array in pairs if is_whole and base_of(node).names(variable)), None)

    def elements(self, *within: Node) -> list[Node]:
        return [node for part in within for node in part.walk() if self.array_at(node)]

    def has_counter(self, expression: Node) -> bool:
        """Outside the subscripts of elements."""
        names = (node for node in expression.find(Kind.NAME) if node.variable in self.sweep.counters)
        return any(not any(element.contains(name) for element in self.elements(expression)) for name in names)

    def is_current(self, node: Node) -> bool:
        return self.array_at(node) is not None and (node.kind is Kind.NAME or self.sweep.is_at_index(node))

    @cached_property
    def loads(self) -> list[Node]:
        """What it reads from memory, other than elements and outputs."""
        own = [*self.elements(*self.sweep.statements), *filter(self.output_at, self.sweep.nodes)]
        loads = (node for node in self.sweep.nodes if is_load(node))
        return [node for node in loads if not any(each.contains(node) for each in own)]

    @property
    def is_reducer(self) -> bool:
        """It reads the current element and changes nothing but accumulators."""
        if not self.accumulators or not self._reads_only_its_elements() or not all(map(self._is_update, self.updates)):
            return False
        skips = [node for each in self.sweep.statements if is_skip(each) for node in each.find(Kind.CONTINUE)]
        for node in self.sweep.nodes:
            if node.is_statement and node.kind not in _STRUCTURE and node not in (*self.updates, *skips):
                return False
            is_whole_value = node.parent.kind in (Kind.IF, Kind.VARIABLE) or node.parent in self.updates
            if is_whole_value and not node.is_statement and side_effect(self.sweep.frame.program, node):
                return False
        uses = [
            whole_use(node) for node in self.sweep.nodes if (self.output_at(node) or node.variable) in self.accumulators
        ]
        feeds_back = any(not (use.parent.is_op(Kind.ASSIGN, "=") and use.position == 0) for use in uses)
        operators = {update[1].op if update.op == "=" else update.op.removesuffix("=") for update in self.updates}
        is_lookup = any(self.elements(load) for load in self.loads)  # the array is a table of places, not of values
        return feeds_back and not is_lookup and (self.compares or operators <= _FOLDS)

    def _reads_only_its_elements(self) -> bool:
        sweep, elements = self.sweep, self.elements(*self.sweep.statements)
        for element in (element for element in elements if not self.is_current(element)):
            is_kept = (
                sweep.counter and self.array_at(element) is self.array and element[1].variable in self.accumulators
            )
            if not is_kept:
                return False
        hidden = [sweep.subject, *(each.variable for each in self.companions)]
        hidden += sweep.counters if sweep.axes[0].loop is None else []
        others = [node for node in sweep.nodes if not any(element.contains(node) for element in elements)]
        has_own = any(self.is_current(element) and self.array_at(element) is self.array for element in elements)
        return has_own and not any(node.kind is Kind.NAME and node.variable in hidden for node in others)

    def _is_update(self, update: Node) -> bool:
        target, place = self.target_of(update[0]), update[0]
        if not update.is_statement or target is None:
            return False
        if target not in self.outputs:
            return self.sweep.frame.changes(target) is not None
        varying = {*self.sweep.counters, *self.temporaries, *self.accumulators}
        is_fixed = not any(node.variable in varying or self.array_at(node) for node in place.walk())
        has_no_loads = not any(
            self.output_at(node) or type_of(node).is_arithmetic for node in place.walk()[1:] if is_dereference(node)
        )
        is_scalar = target.type.is_arithmetic or target.type.kind is TypeKind.PARAMETER
        return place.exact and is_fixed and has_no_loads and is_scalar

    @property
    def compares(self) -> bool:
        """Whether some accumulator takes part in a comparison."""
        for node in filter(self.accumulators_in, self.sweep.nodes):
            parts = self._with_callees([node]) if node.kind is Kind.CALL else [node]
            if any(p.is_op(Kind.BINARY, *ORDERINGS) or p.name in library.MINIMA + library.MAXIMA for p in parts):
                return True
        return False

    def _with_callees(self, parts: list[Node]) -> list[Node]:
        callees = self.sweep.frame.program.run_by(*(call for part in parts for call in part.find(Kind.CALL)))
        return [node for part in parts for node in part.walk()] + [node for callee in callees for node in callee.nodes]

    @property
    def may_contract(self) -> bool:
        """Whether the compiler could fuse an addition here with a multiplication in a store."""
        nodes = self._with_callees(list(self.sweep.statements))
        sums = [node for node in nodes if node.kind in (Kind.BINARY, Kind.ASSIGN) and node.op in ("+", "-", "+=", "-=")]
        is_floating = any(array.may_be_floating(array.element) for array in (self.array, *self.companions))
        return is_floating and any(not type_of(node).is_integer for node in sums)


def is_load(node: Node) -> bool:
    if is_dereference(node):
        return True
    variable = node.variable if node.kind is Kind.NAME and node.value is None else None
    if variable is None or variable.storage is Storage.TEMPLATE or variable.type.is_indexable:
        return False
    return not variable.is_automatic or variable.type.kind is TypeKind.REFERENCE
