"""The most that a thread can ask for, in terms that the kernel's launches can evaluate."""

from dataclasses import dataclass
from math import prod

from cuda_refactor.ir.instructions import Function, Node

from ..memory.access import Access, access
from ..obstacles import Obstacle
from ..values.frames import Frame
from ..values.symbolic import Atom, AtomKind, Poly, maximum, total
from .formulas import formula_for
from .ranges import Ranges, is_launch_wide
from .stored_values import stored_value

_ASSIGNS = (Access.WRITE, Access.UPDATE)


@dataclass
class LaunchSizes:
    kernel: Function
    doubts: list[str | None]
    """Gets the assumptions that the bounds rest on."""
    takes_first_values: bool = False
    """A variable that no statement in sight assigns counts as unchanged. The result is then no proven bound."""

    def of(self, frame: Frame, node: Node, count: Poly) -> Poly:
        """Raises if there is none. Bounds that cost nothing come first."""
        count = count.replace(_first_value) if self.takes_first_values else count
        if count.only(is_launch_wide):
            return count
        ranges = Ranges(frame, node)
        for keep in (_is_block_wide, is_launch_wide, self._can_be_evaluated):
            bound = ranges.upper_bound(count, keep)
            grows_with_grid = bound is not None and any(map(_is_grid, set(bound.atoms) - set(count.atoms)))
            if bound is not None and not grows_with_grid and _is_rising_in_formulas(bound):
                return total(self._term(ranges, atoms) * factor for atoms, factor in bound.terms.items())
        culprit = min((atom for atom in count.leaves() if not is_launch_wide(atom)), key=self._can_be_evaluated)
        what = culprit.name if culprit.name not in ("", "either") else culprit.node.text if culprit.node else "a value"
        reason = f"its size depends on `{what}`, which a launch of `{self.kernel.name}` cannot bound"
        remedy = "pass the largest size as a kernel parameter and clamp to it with min(), or give --assume 'n<=32'"
        raise Obstacle(reason, culprit.node or node, remedy)

    def _term(self, ranges: Ranges, atoms: tuple[Atom, ...]) -> Poly:
        """A formula's spare one only enlarges a product whose factors are not negative, so those go by magnitude."""
        spares = [not atom.poly.only(self._is_exact) for atom in atoms]
        is_scaled = any(not spare and not ranges.proves(atom.poly) for atom, spare in zip(atoms, spares, strict=True))
        needs_magnitudes, factors = sum(spares) > 1 or (any(spares) and is_scaled), []
        for atom, has_spare in zip(atoms, spares, strict=True):
            value = atom.poly.replace(self._evaluated)
            if needs_magnitudes and not ranges.proves(atom.poly):
                value = maximum([value, -value])
            factors.append(value + has_spare)
        return prod(factors, start=Poly(1))

    def _is_exact(self, atom: Atom) -> bool:
        return is_launch_wide(atom) or stored_value(self.kernel, atom) is not None

    def _can_be_evaluated(self, atom: Atom) -> bool:
        return self._is_exact(atom) or formula_for(atom, self._operand) is not None

    def _operand(self, value: Poly) -> Poly | None:
        return value if value.only(self._is_exact) else None

    def _evaluated(self, atom: Atom) -> Poly | None:
        if stored := stored_value(self.kernel, atom):
            self.doubts.append(
                f"assumes that each launch can wait to read `{stored.name}` from the device, "
                "outside any stream capture and even if no thread would"
            )
            return stored.poly
        found = formula_for(atom, self._operand)
        return found.value.replace(self._evaluated) if found else None


def _first_value(atom: Atom) -> Poly | None:
    variable, frame = atom.variable, atom.frame
    if atom.kind is not AtomKind.VARIABLE or variable is None or frame is None or atom.name != variable.name:
        return None
    declaration = frame.function.declaration(variable)
    if declaration is None or any(access(frame.program, use) in _ASSIGNS for use in frame.function.mentions(variable)):
        return None
    if variable in frame.function.parameters:
        value = frame.on_entry(variable)
    else:
        value = frame.value(declaration.initialiser) if declaration.initialiser else atom.poly
    return None if atom in value.leaves() else value.replace(_first_value)


def _is_grid(atom: Atom) -> bool:
    return atom.kind is AtomKind.BUILTIN and atom.name.startswith("gridDim")


def _is_block_wide(atom: Atom) -> bool:
    return is_launch_wide(atom) and not _is_grid(atom)


def _is_rising_in_formulas(bound: Poly) -> bool:
    """A formula gets one added for its rounding, which must make the bound larger."""
    nested = (leaf for atom in bound.atoms for operand in atom.operands for leaf in operand.leaves())
    lowering = (atom for atoms, factor in bound.terms.items() if factor < 0 for atom in atoms)
    return not any(atom.kind is AtomKind.OPAQUE for atom in (*nested, *lowering))
