"""A running reduction is loop fusion, then scalar replacement: the reducers move to the stores, and the array goes."""

from collections.abc import Iterator

from cuda_refactor.analysis.heap.allocations import runs_on_device
from cuda_refactor.analysis.obstacles import Inapplicable, Obstacle
from cuda_refactor.analysis.values.frames import Frame
from cuda_refactor.findings.finding import Finding, Fix, declined, fixable
from cuda_refactor.model.code import Function, Kind
from cuda_refactor.program.program import Program

from .array import Array, Needed, read_array
from .coverage import require_known_starts, require_nothing_missed
from .fill import read_fill
from .preset import with_preset
from .reducers import find_region
from .reduction import Reducer, Reduction
from .region import FusionRegion
from .scalar_replacement import replace_by_scalars, value_name
from .visibility import require_in_sight

NAME = "running-reduction"


def check(program: Program, function: Function) -> Iterator[Finding]:
    frame, findings = Frame(program, function), list[Finding]()
    for declaration in function.root.find(Kind.VARIABLE) if not function.has_unknown_flow else ():
        array = read_array(frame, declaration) if declaration.type.is_indexable else None
        if array and runs_on_device(declaration) and not any(f.fix and f.span == array.site.span for f in findings):
            findings += _check_array(with_preset(array))
    return iter(findings)


def _check_array(array: Array) -> list[Finding]:
    # 1. Every use of the array belongs to a fill, or to a reducer that comes after the fill.
    region, reducers = find_region(array)
    if region is None or any(each.has_objects for each in region.arrays):
        return []
    try:
        fix, doubts = _fuse(region, reducers)
    except Obstacle as obstacle:
        if isinstance(obstacle, Needed) or not reducers or not all(reducer.is_plain(region) for reducer in reducers):
            return []
        minor = Inapplicable(obstacle.reason, obstacle.span, obstacle.remedy)
        return [declined(NAME, array.site, f"`{array.variable.name}` is only reduced, but stays an array", minor)]
    message = "is only reduced, so each element can go straight into the result"
    return [fixable(NAME, each.site, f"`{each.variable.name}` {message}", fix, doubts) for each in region.arrays]


def _fuse(region: FusionRegion, reducers: list[Reducer]) -> tuple[Fix, list[str | None]]:
    # 2. No other build and no lambda has a part in it.
    require_in_sight(region, [part for reducer in reducers for part in reducer.parts] or [region.first])

    # 3. The fill stores each element once, in a known order, and builds on nothing that an earlier pass has left.
    fill = read_fill(region, any(each.preset for each in region.arrays) or any(each.acts_alone for each in reducers))
    require_known_starts(fill)

    reductions, steps = list[Reduction](), {slot: list[str]() for slot in fill.slots}
    for reducer in reducers:
        try:
            # 4. The reducer does not depend on the code that it moves across: see `FusionRegion.require_movable`.
            #    It takes the elements in the fill's order, or the order cannot show.
            reduction = reducer.reduction(fill)

            # 5. It will run only at the stores, so the elements that are not stored must not matter to it.
            require_nothing_missed(fill, reducer, reduction)

            # 6. Each store can tell whether its element is among those that are reduced.
            for slot, lines in steps.items():
                lines += reduction.lines(fill, slot, value_name(fill, slot), reducer.parts[0])
        except Obstacle as obstacle:  # a second pass usually builds on the result of the first
            raise obstacle if reducer is reducers[0] else Needed(obstacle.reason) from None
        reductions.append(reduction)

    # 7. Each element now dies where it is made, so a variable can hold it.
    fix = replace_by_scalars(fill, reducers, reductions, steps)
    return fix, [*(array.doubt for array in region.arrays), *(doubt for each in reductions for doubt in each.doubts)]
