"""What a load yields: the value of the store that reaches it, in this function, in a callee or in a caller."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property, reduce

from cuda_refactor.analysis.memory.access import Access, access, changes
from cuda_refactor.analysis.memory.pointers.calls import Translation, translation_at
from cuda_refactor.analysis.memory.pointers.cells import UNKNOWN, WRITE, WRITES, Action, Cell, Effect, alias_class
from cuda_refactor.analysis.memory.pointers.graph import PointsTo
from cuda_refactor.analysis.memory.pointers.solver import points_to
from cuda_refactor.ir import instructions as ir
from cuda_refactor.ir.body import Body
from cuda_refactor.ir.instructions import Function, Node
from cuda_refactor.ir.paths import reachable_after
from cuda_refactor.ir.ssa import Definition, Definitions
from cuda_refactor.lowering.function import body_of
from cuda_refactor.model.shapes import root_variable
from cuda_refactor.model.types import ADDRESS, UNKNOWN_TYPE, Type, TypeKind, Variable
from cuda_refactor.program.program import Program

from ..memory.aliasing import Place, may_alias, place_of
from ..memory.pointers.cells import Fields, overlap
from .symbolic import Atom, AtomKind, Poly, TooComplexError

_MAX_SKIPPED_STORES = 64
_MAX_JOINED = 16


@dataclass(frozen=True, eq=False)
class Location:
    root: Poly
    fields: Fields
    type: Type
    is_exact: bool
    home: "Memory"
    address: ir.Instruction
    """In `home`. With `beyond`, it leads to the location."""
    beyond: Fields = ()
    load: ir.Instruction | None = None

    @property
    def slot(self) -> Atom | None:
        """The address of the variable or temporary that it is a part of."""
        atoms = self.root.atoms
        is_slot = len(atoms) == 1 and atoms[0].kind is AtomKind.ADDRESS and not atoms[0].operands
        return atoms[0] if is_slot and self.root == atoms[0].poly else None

    @cached_property
    def places(self) -> frozenset[Place]:
        cells = self.home.graph.targets(self.address) or {UNKNOWN}
        return frozenset(place for cell in cells for place in self.home.places(cell.field(*self.beyond)))


def field_address(base: Poly, name: str) -> Poly:
    return Atom(AtomKind.ADDRESS, f"({base!r}).{name}", name, operands=(base,)).poly


def _split(address: Poly) -> tuple[Poly, Fields]:
    fields: Fields = ()
    while (
        len(atoms := address.atoms) == 1
        and atoms[0].kind is AtomKind.ADDRESS
        and atoms[0].operands
        and address == atoms[0].poly
    ):
        address, fields = atoms[0].operands[0], (atoms[0].name, *fields)
    return address, fields


def _has_namesakes(atom: Atom) -> bool:
    """Whether it is the address of an object whose fields are not told apart by their names."""
    made = atom.instruction
    if not isinstance(made, ir.Local | ir.Global | ir.Alloc):
        return False
    type_ = (
        made.type.pointee if isinstance(made, ir.Alloc) else atom.variable.type if atom.variable else made.origin.type
    )
    return not type_.scalar.has_independent_fields


class Memory(ABC):
    """Where no store is known, the value is an atom for the memory's version. Two such are equal if nothing between
    their loads can write the memory. Programs are taken to have no data races, so other threads write only at barriers.
    """

    def __init__(
        self, program: Program, function: Function, caller: "Memory | None", site: ir.Call | None, key: str
    ) -> None:
        self.program, self.function, self.caller, self.site, self.key = program, function, caller, site, key
        self._places: dict[Cell, set[Place]] = {}
        self._definitions: dict[Hashable, Definitions | None] = {}
        self._joined: dict[Hashable, Poly] = {}

    @abstractmethod
    def of(self, value: ir.Instruction, fields: Fields = (), type_: Type = UNKNOWN_TYPE) -> Poly: ...

    @abstractmethod
    def choice(
        self, condition: ir.Instruction | None, join: ir.Instruction, when_true: Poly, when_false: Poly
    ) -> Poly: ...

    @abstractmethod
    def callee(self, call: ir.Call) -> "Memory | None": ...

    @cached_property
    def body(self) -> Body:
        """Rules make a frame for many a function that turns out to have no site."""
        return body_of(self.program, self.function)

    @cached_property
    def graph(self) -> PointsTo:
        return points_to(self.program, self.function)

    def address_of(self, mention: ir.Local | ir.Global) -> Poly:
        variable = mention.variable
        key = f"&{variable.name}:{variable.span.start}" if variable else f"&{mention.slot}"
        key += f"@{self.key}" * isinstance(mention, ir.Local)
        name = variable.name if variable else ""
        return Atom(AtomKind.ADDRESS, key, name, variable=variable, frame=self, instruction=mention).poly

    def variable_address(self, variable: Variable) -> Poly:
        return self.address_of(self.body.mentions[variable][0])

    def locate(
        self, address: ir.Instruction, beyond: Fields, type_: Type, load: ir.Instruction | None = None
    ) -> Location:
        base, is_exact = address, not type_.volatile
        while isinstance(base, ir.Field):
            is_exact &= base.is_exact
            base = base.base
        root, above = _split(self.of(base))
        is_exact &= not ((above or beyond or base is not address) and any(map(_has_namesakes, root.atoms)))
        return Location(
            root, (*above, *ir.split_fields(address)[1], *beyond), type_, is_exact, self, address, beyond, load
        )

    def locate_variable(self, variable: Variable, fields: Fields, point: ir.Instruction) -> Location | None:
        mentions = self.body.mentions.get(variable, [])
        type_ = self.type_of_field(variable.type.value, fields)
        if not mentions or (
            fields and (variable.type.value.is_union or not variable.type.value.has_independent_fields)
        ):
            return None
        if variable.type.kind is not TypeKind.REFERENCE:
            return self.locate(mentions[0], fields, type_)
        loads = [user for each in mentions for user in self.body.users.get(each, ()) if isinstance(user, ir.Load)]
        root, above = _split(self.read(self.locate(mentions[0], (), ADDRESS), point))
        return Location(root, (*above, *fields), type_, not type_.volatile, self, loads[0], fields) if loads else None

    def type_of_field(self, type_: Type, fields: Fields) -> Type:
        """A class with bases lists no fields, but its loads have their types."""
        for name in fields:
            type_ = next((each.type for each in type_.fields or () if each.name == name), UNKNOWN_TYPE)
        loads = (each for each in self.body.instructions if isinstance(each, ir.Load)) if fields else ()
        namesakes = (each.type for each in loads if ir.split_fields(each.address)[1] == fields)
        return next(namesakes, type_) if type_ is UNKNOWN_TYPE else type_

    # Which instructions may write a location

    def places(self, cell: Cell) -> set[Place]:
        """In the terms of the frames that own the memory."""
        if cell not in self._places:
            if cell.object.is_callers and self.caller and self.site:
                outer = self._translation.of(cell) or {UNKNOWN}
                self._places[cell] = {place for each in outer for place in self.caller.places(each)}
            else:
                self._places[cell] = {place_of(self.graph, self.key, cell)}
        return self._places[cell]

    @cached_property
    def _translation(self) -> Translation:
        assert self.caller and self.site
        return translation_at(self.caller.graph, self.site, self.function)

    @cached_property
    def _writes(self) -> dict[tuple[Place, Effect], list[ir.Instruction]]:
        found: dict[tuple[Place, Effect], list[ir.Instruction]] = {}
        for at in self.body.instructions:
            effects = self.graph.effects_of(at)
            if isinstance(at, ir.Declare):
                effects = {(cell, WRITE) for cell in self.graph[at.address]}
            for cell, effect in (each for each in effects if each[1].action in (*WRITES, Action.DEFERRED, Action.FREE)):
                for place in self.places(cell):
                    found.setdefault((place, effect), []).append(at)
        return found

    def definitions(self, location: Location) -> Definitions | None:
        """None if the location can change anywhere."""
        slot = location.slot
        mention = slot.instruction if slot and slot.frame is self else None
        if isinstance(mention, ir.Local) and mention.slot in self.body.registers:
            key: Hashable = mention.slot, location.fields
            if key not in self._definitions:
                stores = (each for each in self.body.registers[mention.slot] if isinstance(each, ir.Store | ir.Declare))
                writers = [each for each in stores if overlap(ir.split_fields(each.address)[1], location.fields)]
                is_in_lambda = len({each.block.closure for each in writers}) > 1
                self._definitions[key] = self._by_places(location) if is_in_lambda else Definitions(self.body, writers)
            return self._definitions[key]
        key = location.places, alias_class(location.type)
        if key not in self._definitions:
            self._definitions[key] = self._by_places(location)
        return self._definitions[key]

    def _by_places(self, location: Location) -> Definitions | None:
        writers, kind = [], alias_class(location.type)
        for (place, effect), instructions in self._writes.items():
            if any(may_alias(own, kind, place, effect.text) for own in location.places):
                if effect.action is Action.UNSEEN:
                    return None
                writers += instructions
        return Definitions(self.body, writers)

    def changes(self, variable: Variable) -> list[Node] | None:
        """The mentions that assign the variable, or None if it can change in ways that they do not show."""
        if variable.type.kind is TypeKind.REFERENCE:
            return [] if self._is_bound_to_constant(variable) else None
        stores = self.stores_to(variable)
        found = [
            each
            for each in changes(self.program, variable, self.function.root)
            if access(self.program, each) is not Access.ALIAS
        ]
        return None if stores is None or (found and self.function.has_unknown_flow) else found

    def _is_bound_to_constant(self, reference: Variable) -> bool:
        """To a temporary, or to a caller's variable that never changes."""
        location = self.locate_variable(reference, (), self.body.start_of(self.function.body)) if self.caller else None
        slot = location.slot if location else None
        if location is None or slot is None or not isinstance(slot.instruction, ir.Local):
            return False
        definitions = self.definitions(location)
        is_kept = definitions is not None and not definitions.writers
        return is_kept and (slot.variable is None or slot.frame.changes(slot.variable) == [])

    def stores_to(self, variable: Variable) -> list[ir.Store] | None:
        """Of a local that nothing but its own name can change."""
        is_plain = variable.is_automatic and variable.type.kind is not TypeKind.REFERENCE and not variable.type.volatile
        location = self.locate_variable(variable, (), self.body.instructions[0]) if is_plain else None
        definitions = self.definitions(location) if location and isinstance(location.address, ir.Local) else None
        declaration = self.function.declaration(variable)
        if definitions is None or declaration is None:
            return None
        for writer in (each for each in definitions.writers if not declaration.contains(each.origin)):
            is_named = isinstance(writer, ir.Store) and root_variable(writer.origin) is variable
            if not is_named or writer.block.closure is not definitions.writers[0].block.closure:
                return None
        return [each for each in definitions.writers if isinstance(each, ir.Store)]

    # Reading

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
            case None if self.caller and self.site and not self._owns(location):
                return self.caller.read(location, self.site)
            case None:
                return self._version(location, "on entry", self.function.root)
            case ir.Block():
                return self._merged(location, definitions, definition)
            case ir.Store() if (found := self._forwarded(definition, location)) is not None:
                return found
            case ir.Call() if (frame := self.callee(definition)) and not any(
                each.is_exposed for each in location.places
            ):
                with suppress(TooComplexError):
                    return self._remembered(
                        location,
                        definition,
                        lambda: frame.join({end.block: frame.read(location, end) for end in frame.body.returns}),
                    )
        return self._version(location, f"after {definition.index}", definition.origin)

    def _owns(self, location: Location) -> bool:
        """Whether it is in a local of this activation."""
        slot = location.slot
        return slot is not None and slot.frame is self and isinstance(slot.instruction, ir.Local)

    def _cut_off(
        self, location: Location, definitions: Definitions, definition: Definition, point: ir.Instruction
    ) -> Poly | None:
        """A value does not pass out of a loop, nor into a lambda if it can change before that is called."""
        block = definition.block if isinstance(definition, ir.Instruction) else definition
        closure = point.block.closure
        if closure and (block is None or block.closure is not closure):
            fork = next(
                each for each in self.body.code_of(closure) if isinstance(each, ir.Fork) and each.origin is closure
            )
            writers = set(definitions.writers)
            later = reachable_after(fork, lambda each: isinstance(each, ir.Declare) and each in writers)
            is_own = self._owns(location)
            in_lambdas = any(each.block.closure not in (block and block.closure, None) for each in writers)
            if not is_own or in_lambdas or any(each in writers and not isinstance(each, ir.Declare) for each in later):
                return self._version(location, f"in {closure.index}", closure)
        if block and (loop := _loop_left(block, point)):
            number = definition.index if isinstance(definition, ir.Instruction) else f"b{block.number}"
            return self._version(location, f"after loop {number}", loop.origin, loop)
        return None

    def _misses(self, store: ir.Store, location: Location) -> bool:
        """It is to another field or element of the same object."""
        other = self.locate(store.address, (), store.type)
        if not other.is_exact or not self._is_typed(other) or not self._is_typed(location):
            return False
        if other.root == location.root:
            return not overlap(other.fields, location.fields)
        gap, sizes = (other.root - location.root).folded().constant, (other.type.size, location.type.size)
        return (
            gap is not None
            and not other.fields + location.fields
            and None not in sizes
            and abs(gap) >= max(filter(None, sizes))
        )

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
            return (
                None
                if location.slot and any(atom.kind is AtomKind.OPAQUE and not atom.operands for atom in value.atoms)
                else value
            )
        are_integers = stored.type.is_integer and location.type.is_integer
        is_alike = not are_integers or (stored.type.size, stored.type.signed) == (
            location.type.size,
            location.type.signed,
        )
        return self.of(store.value) if is_alike else None

    def _merged(self, location: Location, definitions: Definitions, block: ir.Block) -> Poly:
        if block.loop and block.loop.header is block:
            return self._version(location, f"head of {block.origin.index}", block.origin, block.loop)
        sources = [each for each in block.predecessors if each in self.body.dominators.parent]
        start = block.instructions[0].index
        if len(sources) <= _MAX_JOINED and all(each.instructions[-1].index < start for each in sources):
            ends = [each.instructions[-1] for each in sources]
            if self._owns(location):
                ends = [end for end in ends if definitions.reaching(end)]  # a build that lacks it does not use it
            with suppress(TooComplexError):
                return self._remembered(
                    location, block, lambda: self.join({end.block: self.read(location, end) for end in ends}, block)
                )
        return self._version(location, f"at b{block.number}", block.origin)

    def _remembered(self, location: Location, definition: Definition, work_out: Callable[[], Poly]) -> Poly:
        key = location.root, location.fields, location.type.canonical, definition
        if key not in self._joined:
            self._joined[key] = work_out()
        return self._joined[key]

    def join(self, values: dict[ir.Block, Poly], target: ir.Block | None = None) -> Poly:
        """One value for those that come from several blocks, in terms of the branches that choose among them."""
        if len(set(values.values())) == 1:
            return next(iter(values.values()))
        dominators = self.body.dominators
        fork = dominators.common(values)
        assert fork is not None
        end = fork.instructions[-1]
        sides = [
            {
                each: value
                for each, value in values.items()
                if (
                    successor is target
                    if each is fork
                    else len(successor.predecessors) == 1 and dominators.dominates(successor, each)
                )
            }
            for successor in fork.successors
        ]
        if (
            isinstance(end, ir.Branch)
            and all(sides)
            and sum(map(len, sides)) == len(values)
            and not any(_loop_left(each, end) for each in values)
        ):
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
