"""Generates a program around kernels that have no `main`."""

import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from cuda_refactor.analysis.obstacles import Obstacle
from cuda_refactor.engine.analyser import Analyser
from cuda_refactor.model.code import Function, Kind, Node
from cuda_refactor.model.types import Variable
from cuda_refactor.program.launches import LaunchInstance
from cuda_refactor.program.program import Program
from cuda_refactor.project.folders import CUDA_SUFFIXES, HOST_SUFFIXES

from ..changes.counters import Site
from ..changes.definitions import Sort, definitions
from ..changes.element_types import device_variables, records_of
from ..instrumented.counting import counting_head, visit
from ..instrumented.text import prelude
from .generators import generators
from .launch_parts import Launcher, Side
from .launch_text import INPUTS, quoted
from .launchers import write_launchers

ROUNDS = 72
"""Cases for each launch: each size of driver.cuh in a plain block and in odd ones, as many mixtures, and 9 of links."""
_MAX_CALLERS, _MAX_DEPTH = 4, 3
_MAX_VARIABLE = 16 << 20


@dataclass
class Driver:
    """One file for each of the user's, which it includes. `versions` has their texts."""

    kernels: list[str] = field(default_factory=list)
    """The kernel of each case."""
    roots: dict[str, str] = field(default_factory=dict)
    versions: dict[str, dict[str, bytes]] = field(default_factory=dict)
    doubts: list[str] = field(default_factory=list)


def kernels_named(analyser: Analyser, roots: Sequence[str], names: Sequence[str]) -> list[Function]:
    units = filter(None, map(analyser.unit, roots))
    found = {each.name_span: each for unit in units for each in unit.functions if each.is_kernel and each.name in names}
    return list(found.values())


def generate_driver(
    before: Analyser, after: Analyser, roots: Sequence[str], names: Sequence[str], sites: Sequence[Site]
) -> Driver:
    """Raises `Obstacle` if no kernel can be launched."""
    old, new = (kernels_named(analyser, roots, names) for analyser in (before, after))
    if not old or [each.name for each in old] != [each.name for each in new]:
        raise Obstacle("no kernel that runs the change was found in both versions")
    driver, launchers = Driver(), []
    for pair in zip(old, new, strict=True):
        own = _launchers(Side(before.program, pair[0]), Side(after.program, pair[1]))
        launchers += own
        driver.kernels += [pair[0].name] * ROUNDS * len(own)
        driver.doubts += [doubt for launcher in own for doubt in launcher.doubts]
    stood_for = [
        [at for at, site in enumerate(sites) if site.is_on_host and any(map(site.span.overlaps, each.copied))]
        for each in launchers
    ]
    if any(site.is_on_host and not any(at in own for own in stood_for) for at, site in enumerate(sites)):
        driver.doubts.append("the patch changes host code that a generated driver does not run")
    for root in dict.fromkeys([*(launcher.home.unit.path for launcher in launchers), *roots]):
        path = f"{root}.cuda_refactor_driver.cu"
        here = {number: each for number, each in enumerate(launchers) if each.home.unit.path == root}
        launched = [kernel for kernel in old if any(driver.kernels[number * ROUNDS] == kernel.name for number in here)]
        variables = _unset_variables(before.program, [kernel for kernel in old if kernel.unit.path == root])
        head = _head(root, len(launchers), not driver.roots, launched, variables)
        for version in ("before", "after", "counted-original", "counted"):
            is_counted = version == "counted"
            lines = [counting_head(sites), *head] if version.startswith("counted") else list(head)
            for number, launcher in here.items():
                body = launcher.after if version in ("after", "counted") else launcher.before
                lines += _function(number, launcher, body + [f"{visit(at)};" for at in stood_for[number] if is_counted])
            driver.versions.setdefault(version, {})[path] = "\n".join([*lines, ""]).encode("latin-1", errors="replace")
        driver.roots[root] = path
    return driver


def _unset_variables(program: Program, kernels: Sequence[Function]) -> list[Variable]:
    """Left at zero, they could make every result the same whatever the patch does."""
    found = []
    for variable in device_variables(program, kernels):
        tokens, element = program.tree.source(variable.span.path).tokens, variable.type.scalar
        following = tokens.after(tokens.at(variable.span.start))
        while following.text == "[":
            following = tokens.after(tokens.partner(following))
        is_simple = element.is_arithmetic or element.fields is not None or element.pointee.is_arithmetic
        is_nameable = variable.at_file_scope and "(" not in variable.qualified_name
        if (
            is_simple
            and is_nameable
            and following.text in (";", ",")
            and 0 < (variable.type.size or 0) <= _MAX_VARIABLE
        ):
            found.append(variable)
    return found


def _head(root: str, launchers: int, has_main: bool, kernels: list[Function], variables: list[Variable]) -> list[str]:
    calls = [f"{INPUTS}.set(::{each.qualified_name}, {quoted(each.name)});" for each in variables]
    return [
        "#define CUDA_REFACTOR_DRIVER_MAIN" if has_main else "",
        prelude("driver.cuh", ROUNDS=ROUNDS, LAUNCHERS=launchers),
        "#define main cuda_refactor_users_main",
        f'#include "{os.fsencode(Path(root).name).decode("latin-1")}"',
        "namespace cuda_refactor_driver {",
        *generators(records_of(kernels, variables)),
        f"static bool cuda_refactor_set(Inputs &{INPUTS}) {{ {' '.join(calls)} return true; }}",
        "static bool cuda_refactor_set_is_listed = (setters().push_back(cuda_refactor_set), true);",
        "}",
    ]


def _function(number: int, launcher: Launcher, lines: list[str]) -> Iterator[str]:
    home, name = launcher.home, f"cuda_refactor_launch_{number}"
    namespaces = next((each.namespaces for each in definitions(home.source) if each.holds(home.name_span.start)), ())
    yield from (f"namespace {namespace} {{" for namespace in namespaces)
    yield f"static bool {name}(cuda_refactor_driver::Inputs &{INPUTS}) {{"
    yield from (f"    {line}" for line in [*lines, "return true;"])
    yield f"}}\nstatic bool {name}_is_listed = (cuda_refactor_driver::launchers()[{number}] = {name});"
    yield "}" * len(namespaces)


def _launchers(before: Side, after: Side) -> list[Launcher]:
    """From the launches that can be copied, or else from the signature."""
    old, new = _launches(before), _launches(after)
    found: list[Launcher] = []
    obstacle = None
    for first, second in zip(old, new, strict=True) if len(old) == len(new) else ():
        chains = (_callers(side.program, launch.node.function) for side, launch in ((before, first), (after, second)))
        for calls in zip(*chains, strict=False):
            try:
                found += write_launchers(
                    replace(before, launch=first, calls=calls[0]), replace(after, launch=second, calls=calls[1])
                )
            except Obstacle as error:
                obstacle = error
    if not found:
        found = list(write_launchers(before, after))
        if before.program.uses(before.kernel).launches:
            found[0].doubts.append(
                f"its launches cannot be copied into a driver{f', as {obstacle.reason}' if obstacle else ''}"
            )
    return list({(*each.before, *each.after): each for each in found}.values())


def _launches(side: Side) -> list[LaunchInstance]:
    instances = [instance for launch in side.program.uses(side.kernel).launches for instance in launch.instances]
    return [
        each
        for each in instances
        if each.node.kind is Kind.LAUNCH and each.node.exact and not each.node.function.on_device
    ]


def _is_called_elsewhere(program: Program, function: Function) -> bool:
    tree, name = program.tree, function.name
    others = set(tree.containing(name)) - set(tree.closure(function.unit.path))
    for path in (path for path in others if path.endswith(CUDA_SUFFIXES + HOST_SUFFIXES)):
        found = [each for each in definitions(tree.source(path)) if each.sort is Sort.FUNCTION and name in each.words]
        if found and not any(name in each.names for each in found):
            return not function.is_internal
    return False


def _callers(program: Program, function: Function, depth: int = 0) -> list[tuple[Node, ...]]:
    """The ways into a function whose callers are all known, since a fix may rest on what they pass."""
    if _is_called_elsewhere(program, function):  # spares parsing those files
        return [()]
    uses = program.uses(function)
    calls = [call for call in uses.calls if call.function is not function and call.exact]
    is_plain = not any(each.template_parameters for each in (function, *(call.function for call in calls)))
    is_visible = all(
        call.function.unit is function.unit and list(program.targets(call).functions) == [function] for call in calls
    )
    if not calls or uses.unfollowed or depth == _MAX_DEPTH or not is_plain or not is_visible:
        return [()]
    return [(call, *outer) for call in calls for outer in _callers(program, call.function, depth + 1)][:_MAX_CALLERS]
