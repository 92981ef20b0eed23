"""Bounds on symbolic values, from guards, loops, types and the user's assumptions."""

from collections.abc import Callable, Iterator

from cuda_refactor.analysis.flow.guards import split
from cuda_refactor.analysis.flow.loops import is_invariant, updates_in
from cuda_refactor.ir import instructions as ir
from cuda_refactor.ir.instructions import Node
from cuda_refactor.model.types import TypeKind, Variable
from cuda_refactor.program.library_calls import library_name
from cuda_refactor.program.memo import table
from cuda_refactor.project import annotations

from ..flow.contexts import call_chain
from ..flow.guards import Guard, guards
from ..flow.loops import most_counted
from ..values.frames import Frame
from ..values.symbolic import Atom, AtomKind, Poly, TooComplexError, builtin, maximum, operation

MAX_BLOCK_THREADS = 1024
_STEP_BUDGET = 1500
_MAX_ORDERED = 6
"""Of more unknowns than this, only one order of elimination is tried."""
_MAX_SHIFT = 24
"""A larger shift may overflow."""
_OPPOSITES = {"<": ">=", "<=": ">", ">": "<=", ">=": "<", "==": "!=", "!=": "=="}
Keep = Callable[[Atom], bool]


def is_constant(atom: Atom) -> bool:
    return atom.kind is AtomKind.CONSTANT


def is_launch_wide(atom: Atom) -> bool:
    """The same for every thread of a launch and known to the host: a constant, a dimension or a kernel parameter."""
    if atom.kind is AtomKind.VARIABLE:
        return atom.node is None and atom.frame.function.is_kernel and atom.type.kind is not TypeKind.POINTER
    return is_constant(atom) or (atom.name.startswith(("blockDim", "gridDim")) and atom.kind is AtomKind.BUILTIN)


def may_be_a_size(atom: Atom, no_sizes: frozenset[Atom]) -> bool:
    return atom not in no_sizes and (atom.value or 0) >= 0


class Ranges:
    """What is known at one node. Each fact is a polynomial that is not negative."""

    def __init__(
        self,
        frame: Frame,
        node: Node,
        trust_asserts: bool = False,
        sizes_are_positive: bool = False,
        no_sizes: frozenset[Atom] = frozenset(),
    ) -> None:
        self.frame = frame
        self.sizes_are_positive = sizes_are_positive
        self._no_sizes = no_sizes
        """Parameters that may have either sign even so."""
        self.facts: list[Poly] = []
        self._proofs: dict[tuple[Poly, int, int], bool] = {}
        self._truncated: set[Atom] = set()
        """64-bit values of which only the low word was tested. That says nothing about their high bits."""
        self._budget = 0
        self._depth = 0
        self._assumed: list[tuple[str, int]] = [(a.name, a.limit) for a in frame.program.settings.assumptions]
        for outer, place in reversed(list(call_chain(frame, node))):
            function = outer.function
            self._assumed += [(a.name, a.limit) for a in annotations.assumptions(function.source, function.span)]
            for guard in guards(outer.program, place):
                if trust_asserts or not guard.is_assertion:
                    self._learn(outer, guard)
            self._assume(outer, place)

    def _assume(self, frame: Frame, place: Node) -> None:
        for name, limit in self._assumed:
            root, *fields = name.split(".")
            for variable in frame.function.variables:
                declaration = frame.function.declaration(variable)
                if variable.name == root and declaration and declaration.index < place.index:
                    self.facts.append(Poly(limit) - frame.variable(variable, tuple(fields), place))

    def _learn(self, frame: Frame, guard: Guard) -> None:
        test = guard.test
        if source := frame.source_of(test):
            for part in split(guard._replace(test=source[1])):
                self._learn(source[0], part)
        if not isinstance(test, ir.Compare):
            return
        compared_as = test.left.type
        if not all(side.type.kind is not TypeKind.FLOAT and frame.is_integer(side.origin) for side in test.operands):
            return
        operator = test.operator if guard.holds else _OPPOSITES[test.operator]
        left, right = frame.of(test.left), frame.of(test.right)
        if compared_as.size == 4:
            self._truncated.update(atom for atom in (left - right).leaves() if atom.type.size == 8)
        if operator == "==":
            self.facts += [left - right, right - left]
        elif operator != "!=":
            smaller, larger = (left, right) if operator[0] == "<" else (right, left)
            # A negative number that is compared as unsigned looks large.
            if compared_as.signed or not compared_as.is_integer or self.proves(larger):
                self.facts.append(larger - smaller - (operator in ("<", ">")))

    def proves(self, poly: Poly) -> bool:
        """Whether `poly >= 0`."""
        constant = poly.folded().constant
        if constant is not None:
            return constant >= 0
        key = poly, self._depth, len(self.facts)
        if key not in self._proofs:
            bounds = self._search(-poly.folded(), lambda atom: False, fold=True)
            self._proofs[key] = any((bound.constant or 0) <= 0 for bound in bounds)
        return self._proofs[key]

    def upper_bounds(self, poly: Poly, keep: Keep) -> list[Poly]:
        """Values that `poly` does not exceed, made only of atoms that `keep` accepts."""
        return list(dict.fromkeys(self._search(poly, keep, fold=False)))

    def upper_bound(self, poly: Poly, keep: Keep) -> Poly | None:
        """The tightest of `upper_bounds`. Of two that cannot be compared, the one that follows the launch."""
        best = None
        for bound in self.upper_bounds(poly, keep):
            gap = (bound - best).in_this_build().constant if best is not None else -1
            if (gap is not None and gap < 0) or (gap is None and best is not None and _is_huge(best) > _is_huge(bound)):
                best = bound
        return best

    def lower_bound(self, poly: Poly, keep: Keep) -> Poly | None:
        bound = self.upper_bound(-poly, keep)
        return None if bound is None else -bound

    def _search(self, poly: Poly, keep: Keep, fold: bool) -> Iterator[Poly]:
        if self._depth == 0:
            self._budget = _STEP_BUDGET
        if self._depth > 4:
            return iter(())
        self._depth += 1
        try:
            found = []
            for bound in self._eliminate(poly, keep, fold, frozenset(), set()):
                found.append(bound)
                if (fold and (bound.constant or 0) <= 0) or len(found) > 12:
                    break
            return iter(found)
        except TooComplexError:
            return iter(())
        finally:
            self._depth -= 1

    def _eliminate(self, poly: Poly, keep: Keep, fold: bool, gone: frozenset[Atom], seen: set[Poly]) -> Iterator[Poly]:
        unwanted = [atom for atom in poly.atoms if not atom.poly.only(keep)]
        if not unwanted:
            yield poly
        for atom in unwanted[: 1 if len(unwanted) > _MAX_ORDERED else None]:
            factor, rest = poly.split(atom)
            sign = 1 if self.proves(factor) else -1 if self.proves(-factor) else 0
            for scale, limit in self._limits(atom, sign, keep) if sign else ():
                self._budget -= 1
                if self._budget < 0:
                    return
                limit = limit.folded() if fold else limit
                scaled = factor.divided(scale)
                if scaled is None and limit.constant is not None:
                    scaled, limit = factor, Poly(limit.constant // scale if sign > 0 else -(-limit.constant // scale))
                if scaled is not None and gone.isdisjoint(limit.atoms) and (bound := scaled * limit + rest) not in seen:
                    seen.add(bound)
                    yield from self._eliminate(bound, keep, fold, gone | ({atom} - set(bound.atoms)), seen)

    def _limits(self, atom: Atom, sign: int, keep: Keep) -> Iterator[tuple[int, Poly]]:
        """(k, p) with k * atom <= p if `sign` is positive, else k * atom >= p."""
        for fact in reversed(self.facts):
            factor, rest = fact.split(atom)
            scale = factor.folded().constant
            if scale and scale * sign < 0:
                yield abs(scale), rest * sign
        if atom.kind is AtomKind.OPERATION or atom.name == "either":
            yield from self._operation_limits(atom, sign, keep)
        for limit in self._own_limits(atom, sign):
            yield 1, limit

    def _own_limits(self, atom: Atom, sign: int) -> Iterator[Poly]:
        if atom.kind is AtomKind.BUILTIN:
            vector, _, axis = atom.name.partition(".")
            if sign < 0:
                yield Poly(int(vector.endswith("Dim")))
            elif vector.endswith("Idx"):
                yield self.frame.builtin(f"{'block' if vector == 'threadIdx' else 'grid'}Dim.{axis}") - 1
            elif vector == "blockDim":
                yield Poly(MAX_BLOCK_THREADS)
        elif atom.kind is AtomKind.CONSTANT:
            if atom.is_fixed and atom.value is not None:
                yield Poly(atom.value)
            elif sign < 0 and (atom.is_sizeof or (atom.value or 0) > 0 or self._is_size(atom)):
                yield Poly(1)
        else:
            if atom.is_loop_variable:
                yield from self._loop_limit(atom, sign)
            if sign > 0 and atom.variable and atom.node and "." not in atom.name:
                most = most_counted(atom.frame, atom.variable, atom.loop) if atom.loop else None
                most = most or _highest_assigned(atom.frame, atom.variable)
                yield from [] if most is None else [most]
            if atom.kind is AtomKind.OPAQUE and atom.node and (bits := _bits_counted(atom.node)):
                yield Poly(bits if sign > 0 else 0)
            for name, limit in self._assumed if sign > 0 else ():
                if name in (atom.name, atom.name.rpartition(".")[2], atom.node.name if atom.node else ""):
                    yield Poly(limit)
            if sign < 0 and self._is_size(atom) and atom.kind is AtomKind.VARIABLE and atom.node is None:
                yield Poly(1)
            # A shared array is seldom as long as its index's type allows.
            limits = None if sign > 0 and self.sizes_are_positive else atom.type.limits
            if (
                limits
                and atom.kind is not AtomKind.OPERATION
                and ((atom.type.size or 0) < 4 or (sign, limits[0]) == (-1, 0))
            ):
                yield Poly(limits[sign > 0])

    def _is_size(self, atom: Atom) -> bool:
        return self.sizes_are_positive and may_be_a_size(atom, self._no_sizes)

    def _loop_limit(self, atom: Atom, sign: int) -> Iterator[Poly]:
        """A variable that only grows in a loop is at least its first value, and the reverse."""
        frame: Frame = atom.frame
        loop, variable = atom.loop, atom.variable
        updates = updates_in(frame, variable, loop) if loop and variable and (variable.type.size or 0) >= 4 else None
        if loop is None or variable is None or updates is None:
            return
        start, test = frame.variable_at(variable, (), loop.entry), loop.test.condition if loop.test else None
        stays_above_zero = variable.type.signed or (isinstance(test, ir.Compare) and test.operator == ">")
        for _, operator, amount in updates:
            proves = self.proves if is_invariant(amount, loop.origin) else self._proves_unguarded
            if operator in ("+", "-"):
                fits = (sign < 0 if operator == "+" else sign > 0 and stays_above_zero) and proves(amount)
            else:
                is_scaled = operator in ("/", ">>", "*", "<<") and proves(amount - 1) and self.proves(start)
                fits = is_scaled and (sign > 0) == (operator in ("/", ">>"))
            if not fits:
                return
        yield start

    def _proves_unguarded(self, poly: Poly) -> bool:
        """The guards speak of this pass of a loop, and not of the earlier ones."""
        facts, self.facts = self.facts, []
        try:
            return self.proves(poly)
        finally:
            self.facts = facts

    def _operation_limits(self, atom: Atom, sign: int, keep: Keep) -> Iterator[tuple[int, Poly]]:
        name, (left, right) = atom.name, atom.operands
        is_unsigned = atom.type.is_integer and not atom.type.signed
        if name == ("min" if sign > 0 else "max"):
            sides = [side for side in (right, left) if not is_unsigned or self.proves(side)]
            yield from ((1, side) for side in sides)
        elif name == "max" and is_unsigned and not (self.proves(left) and self.proves(right)):
            return  # a side that wraps is the larger
        elif name in ("min", "max", "either"):
            bounds = [self.upper_bound(side * sign, keep) for side in (left, right)]
            if bounds[0] is not None and bounds[1] is not None:
                yield 1, maximum([bounds[0], bounds[1]]) * sign
        elif name == "%":
            if sign > 0 and (self.proves(right) or is_unsigned or self.sizes_are_positive):
                yield 1, right - 1
            elif sign < 0 and (is_unsigned or self.sizes_are_positive or self.proves(left)):
                yield 1, Poly(0)
        elif name == "&":
            yield from ((1, side if sign > 0 else Poly(0)) for side in (right, left) if self.proves(side))
        elif name == "<<" and self.proves(left) and self.proves(right):
            shift = self.upper_bound(right, is_constant) if sign > 0 else Poly(0)
            if shift is not None and (bits := shift.folded().constant) is not None and bits < _MAX_SHIFT:
                yield 1, left * (1 << bits)
        elif (
            name in ("/", ">>")
            and self._truncated.isdisjoint(left.leaves())
            and self.proves(left)
            and self.proves(right)
        ):
            yield from self._quotient_limits(atom, sign, keep)

    def _quotient_limits(self, atom: Atom, sign: int, keep: Keep) -> Iterator[tuple[int, Poly]]:
        left, right = atom.operands
        divisor = right.folded().constant
        if divisor is not None and atom.name == ">>":
            divisor = 1 << min(divisor, 62)
        if divisor:
            yield divisor, left if sign > 0 else left - (divisor - 1)
        if sign < 0:
            yield 1, Poly(0)
            return
        if right.only(keep) and not left.only(keep) and (bound := self.upper_bound(left, keep)) is not None:
            yield 1, operation(atom.name, [bound, right], atom.type)
            if bound.atoms:
                return
        yield 1, left


def _bits_counted(call: Node) -> int | None:
    name = library_name(call).removeprefix("__")
    return None if name.removesuffix("ll") not in ("popc", "clz", "ffs") else 64 if name.endswith("ll") else 32


def _highest_assigned(frame: Frame, variable: Variable) -> Poly | None:
    """A bound on every value of a local: the most that any assignment gives it, under that assignment's guards."""
    known = table(frame.program, _highest_assigned)
    if (frame, variable) not in known:
        known[frame, variable] = None  # a value that builds on the variable gets no bound from this
        is_plain = variable.type.kind is TypeKind.INTEGER and (variable.type.size or 0) >= 4
        stores = frame.stores_to(variable) if is_plain else None
        bounds = [_bound_at(frame, variable, store.origin, frame.of(store.value)) for store in stores or ()]
        known[frame, variable] = maximum(filter(None, bounds)) if bounds and None not in bounds else None
    found: Poly | None = known[frame, variable]
    return found


def _bound_at(frame: Frame, variable: Variable, place: Node, value: Poly) -> Poly | None:
    ranges = Ranges(frame, place)
    if not (variable.type.signed or ranges.proves(value)):
        return None
    return ranges.upper_bound(value, is_launch_wide)


def _is_huge(bound: Poly) -> bool:
    """Bounds that grow with the grid or come from a type's range are true but seldom useful."""
    return builtin("gridDim.x").atoms[0] in bound.atoms or (bound.constant or 0) >= 255
