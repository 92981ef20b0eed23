"""What a load yields: the value of the store that reaches it, in this function, in a callee or in a caller."""

from abc import abstractmethod
from collections.abc import Callable, Hashable
from contextlib import suppress
from functools import cached_property, reduce

from cuda_refactor.ir import instructions as ir
from cuda_refactor.ir.instructions import Node
from cuda_refactor.ir.paths import reachable_after
from cuda_refactor.ir.ssa import Definition, Definitions
from cuda_refactor.model.types import TypeKind

from ..memory.pointers.cells import overlap
from .locations import Location, Locations, field_address
from .symbolic import Atom, AtomKind, Poly, TooComplexError

_MAX_SKIPPED_STORES = 64
_MAX_JOINED = 16


class Memory(Locations):
    """Where no store is known, the value is an atom for the memory's version. Two such are equal if nothing between
    their loads can write the memory. Programs are taken to have no data races, so other threads write only at barriers.
    """

    @abstractmethod
    def choice(
        self, condition: ir.Instruction | None, join: ir.Instruction, when_true: Poly, when_false: Poly
    ) -> Poly: ...

    @cached_property
    def _joined(self) -> dict[Hashable, Poly | None]:
        return {}

    def stored_value(self, load: ir.Load) -> ir.Instruction | None:
        """For a local with one definition that reaches the load."""
        location = self.locate(load.address, (), load.type)
        definitions = self.definitions(location) if isinstance(load.address, ir.Local) and location.is_exact else None
        store = definitions.reaching(load) if definitions else None
        if not isinstance(store, ir.Store) or self.of(store.address) != location.root:
            return None
        return store.value if store.block.closure is load.block.closure and not _loop_left(store.block, load) else None

    def read(self, location: Location, point: ir.Instruction) -> Poly:
        """What the location holds just before `point`."""
        definitions = self.definitions(location) if location.is_exact else None
        if definitions is None:
            return self._version(location, f"at {point.index}", point.origin)
        definition = definitions.reaching(point)
        for _ in range(_MAX_SKIPPED_STORES):
            if (found := self._cut_off(location, definitions, definition, point)) is not None:
                return found
            if not isinstance(definition, ir.Store) or not self._misses(definition, location):
                break
            point, definition = definition, definitions.reaching(definition)
        match definition:
            case None if self.caller and self.site and not self.owns(location):
                return self.caller.read(location, self.site)
            case None:
                return self._version(location, "on entry", self.function.root)
            case ir.Block():
                return self._merged(location, definitions, definition)
            case ir.Store() if (found := self._forwarded(definition, location)) is not None:
                return found
            case ir.Call() if (found := self._left_by_callee(definition, location)) is not None:
                return found
        return self._version(location, f"after {definition.index}", definition.origin)

    def _left_by_callee(self, call: ir.Call, location: Location) -> Poly | None:
        """An implicit call is only one that may be made."""
        is_followed = not (call.implicit or call.is_caught or any(place.is_exposed for place in location.places))
        frame = self.callee(call) if is_followed else None
        if frame is None:
            return None
        return self._remembered(
            location, call, lambda: frame.join({end.block: frame.read(location, end) for end in frame.body.returns})
        )

    def _cut_off(
        self, location: Location, definitions: Definitions, definition: Definition, point: ir.Instruction
    ) -> Poly | None:
        """A value does not pass out of a loop, nor into a lambda if it can change before that is called."""
        block = definition.block if isinstance(definition, ir.Instruction) else definition
        closure = point.block.closure
        if (
            closure
            and (block is None or block.closure is not closure)
            and self._may_change_later(location, definitions, closure)
        ):
            return self._version(location, f"in {closure.index}", closure)
        if block and (loop := _loop_left(block, point)):
            number = definition.index if isinstance(definition, ir.Instruction) else f"b{block.number}"
            return self._version(location, f"after loop {number}", loop.origin, loop)
        return None

    def _may_change_later(self, location: Location, definitions: Definitions, closure: Node) -> bool:
        fork = next(each for each in self.body.code_of(closure) if isinstance(each, ir.Fork) and each.origin is closure)
        writers = {each for each in definitions.writers if not isinstance(each, ir.Declare)}
        if not self.owns(location) or len({each.block.closure for each in definitions.writers}) > 1:
            return True
        return not writers.isdisjoint(reachable_after(fork, (set(definitions.writers) - writers).__contains__))

    def _misses(self, store: ir.Store, location: Location) -> bool:
        """It is to another field or element of the same object."""
        other = self.locate(store.address, (), store.type)
        if not other.is_exact or not self._is_typed(other) or not self._is_typed(location):
            return False
        if other.root == location.root:
            return not overlap(other.fields, location.fields)
        gap = (other.root - location.root).folded().constant
        if gap is None or other.fields or location.fields or not other.type.size or not location.type.size:
            return False
        return abs(gap) >= max(other.type.size, location.type.size)

    def _is_typed(self, location: Location) -> bool:
        """No cast lies on the way to it."""
        return isinstance(ir.split_fields(location.address)[0], ir.Local) or all(
            ir.ANY_FIELD not in place.fields for place in location.places
        )

    def _forwarded(self, store: ir.Store, location: Location) -> Poly | None:
        stored = self.locate(store.address, (), store.type)
        count = len(stored.fields)
        if (stored.root, stored.fields) != (location.root, location.fields[:count]) or not stored.is_exact:
            return None
        if not self._is_typed(stored) or not self._is_typed(location):
            return None
        if rest := location.fields[count:]:
            value = self.of(store.value, rest, location.type)
            is_nameless = any(atom.kind is AtomKind.OPAQUE and not atom.operands for atom in value.atoms)
            return None if location.slot and is_nameless else value  # the variable's own version can be written out
        if stored.type.is_integer and location.type.is_integer and stored.type.limits != location.type.limits:
            return None
        return self.of(store.value)

    def _merged(self, location: Location, definitions: Definitions, block: ir.Block) -> Poly:
        if block.loop and block.loop.header is block:
            return self._version(location, f"head of {block.origin.index}", block.origin, block.loop)
        sources = [each for each in block.predecessors if each in self.body.dominators.parent]
        start = block.instructions[0].index
        if len(sources) <= _MAX_JOINED and all(each.instructions[-1].index < start for each in sources):
            ends = [each.instructions[-1] for each in sources]
            if self.owns(location):
                ends = [end for end in ends if definitions.reaching(end)]  # a build that lacks it does not use it
            found = self._remembered(
                location, block, lambda: self.join({end.block: self.read(location, end) for end in ends}, block)
            )
            if found is not None:
                return found
        return self._version(location, f"at b{block.number}", block.origin)

    def _remembered(self, location: Location, definition: Definition, work_out: Callable[[], Poly]) -> Poly | None:
        key = location.root, location.fields, location.type.canonical, definition
        if key not in self._joined:
            self._joined[key] = None
            with suppress(TooComplexError):
                self._joined[key] = work_out()
        return self._joined[key]

    def join(self, values: dict[ir.Block, Poly], target: ir.Block | None = None) -> Poly:
        """One value for those that come from several blocks, in terms of the branches that choose among them."""
        if len(set(values.values())) == 1:
            return next(iter(values.values()))
        fork = self.body.dominators.common(values)
        assert fork is not None
        end = fork.instructions[-1]

        def lies_behind(successor: ir.Block, source: ir.Block) -> bool:
            if source is fork:
                return successor is target
            return len(successor.predecessors) == 1 and self.body.dominators.dominates(successor, source)

        sides = [
            {source: value for source, value in values.items() if lies_behind(each, source)} for each in fork.successors
        ]
        is_split = all(sides) and sum(map(len, sides)) == len(values)
        if isinstance(end, ir.Branch) and is_split and not any(_loop_left(source, end) for source in values):
            return self.choice(end.condition, end, *(self.join(side, target) for side in sides))
        (first, value), *others = values.items()
        return self.choice(None, first.instructions[-1], value, self.join(dict(others), target))

    def _version(self, location: Location, when: str, origin: Node | None, loop: ir.Loop | None = None) -> Poly:
        slot, type_ = location.slot, location.type
        variable = slot.variable if slot else None
        if variable and variable.type.kind is not TypeKind.ARRAY:
            name = ".".join((variable.name, *location.fields))
            key = f"{name}:{variable.span.start} {when} {type_.size}@{self.key}"
            return Atom(AtomKind.VARIABLE, key, name, type_, variable=variable, node=origin, frame=self, loop=loop).poly
        place = ".".join((repr(location.root), *location.fields))
        key = f"<{place} as {type_.canonical.removeprefix('const ')} {when}@{self.key}>"
        at = location.load or location.address
        key = key if len(key) < 1000 else f"<%{at.index} {when}@{location.home.key}>"
        address = reduce(field_address, location.fields, location.root)
        version = Atom(AtomKind.OPAQUE, when, node=origin, frame=self)
        return Atom(
            AtomKind.OPAQUE,
            key,
            "",
            type_,
            node=at.origin,
            frame=location.home,
            instruction=location.load,
            address=address,
            version=version,
        ).poly


def _loop_left(block: ir.Block, point: ir.Instruction) -> ir.Loop | None:
    """The outermost loop around the block that `point` is outside of."""
    found, loop = None, block.loop
    while loop and not loop.contains(point.block):
        found, loop = loop, loop.parent
    return found
