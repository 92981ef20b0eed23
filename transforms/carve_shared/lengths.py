"""Each array's size: from a comment, from its stores' indices, from what the launches pay for, or from its reads."""

from itertools import islice, product

from cuda_refactor.analysis.bounds.factoring import factored, holds_a_count, rounded_up
from cuda_refactor.analysis.bounds.ranges import is_launch_wide
from cuda_refactor.analysis.obstacles import Obstacle
from cuda_refactor.analysis.shared.accesses import SharedArray
from cuda_refactor.analysis.shared.extents import (
    chosen_length,
    ends_beyond,
    extents,
    has_dense_index,
    is_mentioned,
    sizes_holding,
)
from cuda_refactor.analysis.shared.launch_bytes import is_never_negative, launches_of, pay_exactly_for, pay_for
from cuda_refactor.analysis.shared.witnesses import doubt_about_fit, doubt_about_length
from cuda_refactor.analysis.source.render import render
from cuda_refactor.analysis.values.frames import Frame
from cuda_refactor.analysis.values.sizes import at_launch
from cuda_refactor.analysis.values.symbolic import Atom, AtomKind, Poly, maximum, total
from cuda_refactor.model.code import Function
from cuda_refactor.program.program import Program

from .host_lengths import HostLengths, paid_count
from .stated_lengths import stated_length

_MAX_CHOICES = 64
_MAX_DIVISIONS = 6


class Lengths:
    def __init__(self, program: Program, kernel: Function, arrays: list[SharedArray]) -> None:
        self.frame = Frame(program, kernel)
        self.doubts: list[str | None] = []
        uses = program.uses(kernel)
        launches = [
            (launch, Frame(program, instance.node.function).launched(instance, kernel))
            for launch in uses.launches
            for instance in launch.instances
        ]
        self._frames = [frame for _, frame in launches]
        self._all_pass_bytes = bool(launches) and not any(launch.passes_no_bytes for launch in uses.launches)
        self._are_in_sight = bool(launches) and not uses.unfollowed and all(e.is_fully_seen for e in uses.launches)
        self.host = HostLengths(self.frame, launches)
        direct = [extents(array, direct_only=True)[:1] for array in arrays]
        is_confirmed = all(direct) and pay_exactly_for(self._frames, total(sizes[0] for sizes in direct))
        options = {array: self._options(array, is_confirmed or not self._all_pass_bytes) for array in arrays}
        choices = islice(product(*options.values()), _MAX_CHOICES)
        paid = next((choice for choice in choices if pay_for(self._frames, total(choice))), None)
        unpaid = [chosen_length(sizes, self._frames) if sizes else None for sizes in options.values()]
        known = dict(zip(arrays, paid or unpaid, strict=True))
        if not paid and self._all_pass_bytes and self._are_in_sight:  # then the launch's figure reads better
            known |= {array: None for array, size in known.items() if size and _divisions(size) > _MAX_DIVISIONS}
        self.sizes = {
            array: self._unbounded(array, known) if size is None else self._simplified(size)
            for array, size in known.items()
        }
        """In bytes, in the kernel's terms."""
        self._check(known)

    def _check(self, indexed: dict[SharedArray, Poly | None]) -> None:
        """Each length must hold every access. Launches that pay for exactly their sum vouch for those with no bound."""
        is_paid = pay_for(self._frames, total(self.sizes.values()))
        is_confirmed = None not in indexed.values() and pay_exactly_for(self._frames, total(self.sizes.values()))
        launches = launches_of(self.frame.program, self.frame.function)
        for array, length in indexed.items():
            if stated_length(self.frame, array) is not None:
                continue
            if length is None:
                self.doubts.append(f"assumes that `{array.name}` has {render(factored(self.sizes[array]))} bytes")
            else:
                self.doubts.append(doubt_about_length(array, length, launches, is_confirmed))
                self.doubts.append(None if is_paid else doubt_about_fit(array, length))

    def _options(self, array: SharedArray, direct_only: bool) -> list[Poly]:
        """A store under `i < n` is bounded both by `n` and by the block. First comes what the launches have in mind."""
        if (length := stated_length(self.frame, array)) is not None:
            return [length * array.unit]
        if array.has_unseen_uses:
            self.doubts.append(f"assumes that code which this build leaves out stays within `{array.name}`")
        if not array.accesses and not array.escapes:
            return [Poly(0)]
        options = extents(array, direct_only)
        options.sort(key=lambda size: not all(is_mentioned(size, frame) for frame in self._frames))
        return list(dict.fromkeys([*_generous(array, options[:1]), *options]))

    def _simplified(self, size: Poly) -> Poly:
        """`tile * blockDim.y + blockDim.x - tile` is `tile * tile` where every launch has such blocks."""

        def twin(atom: Atom) -> Poly | None:
            others = [other.poly for other in size.leaves() if other.kind is not AtomKind.BUILTIN]
            same = (other for other in others if all(at_launch(f, other - atom.poly) == 0 for f in self._frames))
            return next(same, None) if atom.kind is AtomKind.BUILTIN else None

        simpler = size.replace(twin) if self._are_in_sight else size
        return simpler if _complexity(simpler) < _complexity(size) else size

    def _unbounded(self, array: SharedArray, known: dict[SharedArray, Poly | None]) -> Poly:
        """The size of an array with a store whose index has no bound."""
        unit, bounded = array.unit, [store for store in array.writes if store.ends]
        as_read = sizes_holding(array.reads + bounded)[:1] if array.reads and not array.escapes else []
        if self._all_pass_bytes and self._are_in_sight:
            counts = [paid_count(frame, array, known) for frame in self._frames]
            paid = [(frame, count * at_launch(frame, unit)) for frame, count in zip(self._frames, counts, strict=True)]
            is_short = any(is_never_negative(f, at_launch(f, size) - own - 1) for size in as_read for f, own in paid)
            if not is_short and (count := self.host.in_kernel(array, counts)) is not None:
                unpaid = [
                    store
                    for store in bounded
                    if not any(all(is_never_negative(f, own - at_launch(f, e)) for f, own in paid) for e in store.ends)
                ]
                return _covering(count * unit, sizes_holding(unpaid)[:1])
        if not as_read:
            raise Obstacle(
                f"the length of `{array.name}` follows neither from its indices nor from a launch",
                array.users[0][1].span,
                f"state it with `// cuda-refactor: length({array.name}) = …`",
            )
        return as_read[0]


def _covering(paid: Poly, indexed: list[Poly]) -> Poly:
    """A bound with divisions in it is too long to write out beside the launch's own figure."""
    return paid if any(atom.operands for size in indexed for atom in size.atoms) else maximum([paid, *indexed])


def _complexity(size: Poly) -> int:
    return len(size.terms) + sum(len(atom.operands) for atom in size.atoms)


def _divisions(size: Poly) -> int:
    return sum((atom.name == "/") + sum(map(_divisions, atom.operands)) for atom in size.atoms)


def _generous(array: SharedArray, stored: list[Poly]) -> list[Poly]:
    """With a halo that is read though it is not filled, and in whole rows: `(w + 2) * (h + 2)` lacks no corner."""
    beyond = [read for read in array.reads if ends_beyond(read, stored) and has_dense_index(read)]
    sizes = [size for size in sizes_holding(beyond)[:1] if holds_a_count(size - stored[0])] or stored
    offsets = [store.offset for store in array.writes if store.offset is not None]
    strides = {offset.split(atom)[0] for offset in offsets for atom in offset.atoms if not is_launch_wide(atom)}
    rows = sorted(
        (each for each in strides if len(each.terms) > 1 and each.only(is_launch_wide)),
        key=lambda row: (len(row.terms), repr(row)),
    )
    return [rounded_up(size, row) or size for size in sizes for row in rows[-1:]] + sizes
