"""Pieces of memory by their symbolic addresses, and the instructions that may write each."""

from abc import ABC, abstractmethod
from collections.abc import Hashable
from dataclasses import dataclass
from functools import cached_property

from cuda_refactor.analysis.memory.access import Access, access, changes
from cuda_refactor.analysis.memory.aliasing import Place, may_alias, place_of
from cuda_refactor.analysis.memory.pointers.calls import Translation, translation_at
from cuda_refactor.analysis.memory.pointers.cells import UNKNOWN, Action, Cell, Effect, alias_class
from cuda_refactor.ir import instructions as ir
from cuda_refactor.ir.instructions import Node
from cuda_refactor.ir.ssa import Definitions
from cuda_refactor.model.shapes import root_variable
from cuda_refactor.model.types import ADDRESS, UNKNOWN_TYPE, Type, TypeKind, Variable

from ..memory.pointers.cells import Fields, overlap
from .activation import Activation
from .symbolic import Atom, AtomKind, Poly

ELEMENTS = "[]"
"""Tells the first element of a member from the member itself."""


@dataclass(frozen=True, eq=False)
class Location:
    root: Poly
    fields: Fields
    type: Type
    is_exact: bool
    home: "Locations"
    address: ir.Instruction
    """In `home`. With `beyond`, it leads to the location."""
    beyond: Fields = ()
    load: ir.Instruction | None = None

    @property
    def slot(self) -> Atom | None:
        """The address of the variable or temporary that it is a part of."""
        atom = _lone_address(self.root)
        return atom if atom and not atom.operands else None

    @cached_property
    def places(self) -> frozenset[Place]:
        cells = self.home.graph.targets(self.address) or {UNKNOWN}
        return frozenset(place for cell in cells for place in self.home.places(cell.field(*self.beyond)))


def field_address(base: Poly, name: str) -> Poly:
    return Atom(AtomKind.ADDRESS, f"({base!r}).{name}", name, operands=(base,)).poly


def _lone_address(value: Poly) -> Atom | None:
    atoms = value.atoms
    return atoms[0] if atoms and atoms[0].kind is AtomKind.ADDRESS and value == atoms[0].poly else None


def _split(address: Poly) -> tuple[Poly, Fields]:
    """Undoes `field_address`."""
    fields: Fields = ()
    while (atom := _lone_address(address)) and atom.operands and atom.name != ELEMENTS:
        address, fields = atom.operands[0], (atom.name, *fields)
    return address, fields


def _has_namesakes(atom: Atom) -> bool:
    """Whether it is the address of an object whose fields are not told apart by their names."""
    made = atom.instruction
    if not isinstance(made, ir.Local | ir.Global | ir.Alloc):
        return False
    type_ = atom.variable.type if atom.variable else made.origin.type
    if isinstance(made, ir.Alloc):
        type_ = type_.pointee
    return not type_.scalar.has_independent_fields


class Locations(Activation, ABC):
    @cached_property
    def _places(self) -> dict[Cell, set[Place]]:
        return {}

    @cached_property
    def _definitions(self) -> dict[Hashable, Definitions | None]:
        return {}

    @abstractmethod
    def read(self, location: Location, point: ir.Instruction) -> Poly: ...

    @abstractmethod
    def of(self, value: ir.Instruction, fields: Fields = (), type_: Type = UNKNOWN_TYPE) -> Poly: ...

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

    def owns(self, location: Location) -> bool:
        """Whether it is in a local of this activation."""
        slot = location.slot
        return slot is not None and slot.frame is self and isinstance(slot.instruction, ir.Local)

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
        for (cell, effect), instructions in self.graph.writes.items():
            for place in self.places(cell):
                found.setdefault((place, effect), []).extend(instructions)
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
                self._definitions[key] = Definitions(self.body, writers)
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

    def stores_at(self, local: ir.Local) -> list[ir.Store] | None:
        """All that can write a variable or a temporary. None if anything but a store can."""
        definitions = self.definitions(self.locate(local, (), UNKNOWN_TYPE))
        if definitions is None or not all(isinstance(each, ir.Store | ir.Declare) for each in definitions.writers):
            return None
        return [each for each in definitions.writers if isinstance(each, ir.Store)]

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
