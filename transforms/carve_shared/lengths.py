"""Each array's size: from a comment, from its indices, or from what the launches pay for."""

import ast
from dataclasses import dataclass, field
from itertools import islice, product

from cuda_refactor.analysis.effects import side_effect
from cuda_refactor.analysis.expressing import expressed
from cuda_refactor.analysis.obstacles import Obstacle
from cuda_refactor.analysis.render import parenthesised
from cuda_refactor.analysis.shared_accesses import SharedArray
from cuda_refactor.analysis.shared_extents import extents, surplus_is_at_least
from cuda_refactor.analysis.shared_memory import is_dynamic_array, shared_variables
from cuda_refactor.analysis.sizes import at_launch, given_bytes
from cuda_refactor.analysis.symbolic import Atom, AtomKind, Poly, builtin, operation, total
from cuda_refactor.analysis.values import Frame
from cuda_refactor.findings.naming import derived_name, fresh_name
from cuda_refactor.model.code import Function
from cuda_refactor.model.types import UNKNOWN_TYPE, Storage
from cuda_refactor.program.launches import BYTES, Launch
from cuda_refactor.program.program import Program
from cuda_refactor.project import annotations
from cuda_refactor.project.source import Span

_MAX_CHOICES = 64
_DIMENSIONS = [f"{vector}.{axis}" for vector in ("blockDim", "gridDim") for axis in "xyz"]


@dataclass
class Lengths:
    program: Program
    kernel: Function
    arrays: list[SharedArray]
    sizes: dict[SharedArray, Poly] = field(default_factory=dict)
    """In bytes, in the kernel's terms."""
    host_texts: dict[str, dict[Span, str]] = field(default_factory=dict)
    host_values: dict[str, dict[Span, Poly]] = field(default_factory=dict)

    doubts: list[str] = field(default_factory=list)

    def __post_init__(self) -> None:
        self.frame = Frame(self.program, self.kernel)
        self.launches = self.program.uses(self.kernel).launches
        for array in self.arrays:
            if (size := self._annotated(array)) is not None or (size := self._inferred(array)) is not None:
                self.sizes[array] = size
        unknown = [array for array in self.arrays if array not in self.sizes]
        if not unknown:
            self._prefer_what_launches_pay()
        self.sizes |= {array: self._from_launches(array, unknown) for array in unknown}

    def _prefer_what_launches_pay(self) -> None:
        """A store under `i < n` is bounded both by `n` and by the block. A choice that fits needs no more bytes."""
        frames = [frame for _, frame in self._launch_frames()]
        options = [
            [size, *extents(array)] if self._annotated(array) is None else [size] for array, size in self.sizes.items()
        ]
        for choice in islice(product(*options), _MAX_CHOICES):
            if surplus_is_at_least(frames, total(choice)):
                self.sizes = dict(zip(self.sizes, choice, strict=True))
                return

    def unit(self, array: SharedArray) -> Poly:
        frames = [access.frame for access in array.accesses if access.frame.function is array.users[0][0]]
        return (frames or [self.frame])[0].size_of(array.element)

    def _annotated(self, array: SharedArray) -> Poly | None:
        places = [(self.kernel.source, self.kernel.span), *((user.source, user.span) for user, _ in array.users)]
        for _, variable in array.users:
            source = self.program.tree.source(variable.span.path)
            start = source.line_start(variable.span.start)
            places.append((source, Span(source.path, start, source.line_end(start))))
        for source, span in places:
            if text := annotations.lengths(source, span).get(array.name):
                try:
                    return self._read(ast.parse(text.rstrip(";"), mode="eval").body) * self.unit(array)
                except (SyntaxError, ValueError) as error:
                    remedy = "use + - * /, numbers, constants, blockDim, gridDim and the kernel's parameters"
                    raise Obstacle(f"cannot read `length({array.name}) = {text}`: {error}", span, remedy) from error
        return None

    def _read(self, node: ast.expr) -> Poly:
        """The arithmetic that a length needs is written the same way in Python."""
        if isinstance(node, ast.BinOp) and isinstance(node.op, ast.Add | ast.Sub | ast.Mult | ast.Div):
            left, right = self._read(node.left), self._read(node.right)
            results = {ast.Add: left + right, ast.Sub: left - right, ast.Mult: left * right}
            return results.get(type(node.op), operation("/", [left, right]))
        if isinstance(node, ast.Constant) and isinstance(node.value, int):
            return Poly(node.value)
        text = ast.unparse(node)
        root, *fields = text.split(".")
        if text in _DIMENSIONS:
            return builtin(text)
        for parameter in self.kernel.parameters:
            if parameter.name == root:
                return self.frame.on_entry(parameter, tuple(fields))
        if self.program.names(self.kernel.unit).knows(text) or text in self.kernel.template_parameters:
            return self.frame.constant(
                f"({text})" if self.program.names(self.kernel.unit).is_macro(text) else text, None, UNKNOWN_TYPE
            )
        raise ValueError(f"`{text}` is not known where `{self.kernel.name}` starts")

    def _launch_frames(self) -> list[tuple[Launch, Frame]]:
        return [
            (launch, Frame(self.program, instance.node.function).launched(instance, self.kernel))
            for launch in self.launches
            for instance in launch.instances
        ]

    def _inferred(self, array: SharedArray) -> Poly | None:
        """Of several bounds, the one that the launches seem to have in mind."""
        if not array.accesses and not array.escapes:
            return Poly(0)
        frames = [frame for _, frame in self._launch_frames()]

        def is_paid_for(size: Poly) -> bool:
            return bool(frames) and all(set(at_launch(f, size).atoms) <= set(given_bytes(f).atoms) for f in frames)

        is_paid = bool(frames) and not any(launch.passes_no_bytes for launch in self.launches)
        options = extents(array, direct_only=not is_paid)
        if options and array.escapes:
            self.doubts.append(f"assumes that other pointers into `{array.name}` stay within the part that it indexes")
        return next(filter(is_paid_for, options), options[0]) if options else None

    def _from_launches(self, array: SharedArray, unknown: list[SharedArray]) -> Poly:
        remedy = f"state it with `// cuda-refactor: length({array.name}) = …`"
        obstacle = Obstacle(
            f"the length of `{array.name}` follows neither from its indices nor from a launch",
            array.users[0][1].span,
            remedy,
        )
        frames, uses = self._launch_frames(), self.program.uses(self.kernel)
        if (
            not frames
            or not uses.is_closed
            or any(not each.is_fully_seen or each.passes_no_bytes for each in self.launches)
        ):
            raise obstacle
        counts = [self._count_at(frame, array, unknown) for _, frame in frames]
        for parameter in self.kernel.parameters:
            if parameter.type.is_integer and all(
                count == frame.on_entry(parameter) for count, (_, frame) in zip(counts, frames, strict=True)
            ):
                return self.frame.on_entry(parameter) * self.unit(array)
        values = {launch.span: count for count, (launch, _) in zip(counts, frames, strict=True)}
        name = next((name for name, others in self.host_values.items() if others == values), None)
        if name is None:
            name = fresh_name(self.program, derived_name(array.name, "length"), [self.kernel], array.name)
            spelled = {
                launch.span: self._spelled(launch, frame, values[launch.span], array) for launch, frame in frames
            }
            known = {span: pair for span, pair in spelled.items() if pair}
            if not len(known) == len(frames) == len(self.launches):
                raise obstacle
            self.host_values[name] = {span: value for span, (value, _) in known.items()}
            self.host_texts[name] = {span: text for span, (_, text) in known.items()}
        return Atom(AtomKind.OPAQUE, name, name).poly * self.unit(array)

    def _count_at(self, frame: Frame, array: SharedArray, unknown: list[SharedArray]) -> Poly:
        """The terms of the byte count that are multiples of the element's `sizeof`, less what others take of them."""
        given, unit = given_bytes(frame), at_launch(frame, self.unit(array))
        if len(unit.atoms) != 1 or given.split(unit.atoms[0])[0] == 0:
            return operation("/", [given.folded(), unit.folded()])
        count = given.split(unit.atoms[0])[0]
        scalars = [
            variable
            for function, variable in shared_variables(self.program, self.kernel, Storage.DYNAMIC_SHARED)
            if not is_dynamic_array(self.program, function, variable)
            and variable.type.canonical == array.element.canonical
        ]
        count -= min(len(scalars), max(0, count.terms.get((), 0))) if count.constant is None else 0
        alike = [other for other in self.arrays if other.element.canonical == array.element.canonical]
        taken = total(at_launch(frame, self.sizes[other]) for other in alike if other not in unknown).divided(unit)
        if taken is not None and (count - taken).terms and all(factor > 0 for factor in (count - taken).terms.values()):
            count -= taken
        sharing = [other for other in alike if other in unknown]
        are_twins = len({frozenset(store.offset for store in other.writes) for other in sharing}) == 1
        return (count.divided(len(sharing)) if are_twins else None) or count

    def _spelled(self, launch: Launch, frame: Frame, count: Poly, array: SharedArray) -> tuple[Poly, str] | None:
        """The count with its text at the launch. If that has none, as many elements as the whole byte count holds."""
        assert frame.caller and frame.launch
        if launch.syntax is None or launch.syntax.macro:
            return None
        if text := expressed(frame.caller, count, frame.launch.node):
            return count, text
        given, size = frame.launch.configuration[BYTES], array.element.size
        if size is None or not given.exact or side_effect(self.program, given):
            return None
        return operation("/", [given_bytes(frame), Poly(size)]), f"{parenthesised(given.text)} / {size}"

    def at_launch(self, launch: Launch, size: Poly) -> Poly:
        """With this launch's values for the lengths that only the host knows."""
        return size.replace(lambda atom: self.host_values.get(atom.key, {}).get(launch.span))
