"""A kernel's arena: the memory that each launch plans for its buffers, and from which its `Scratch` takes them."""

from collections import Counter
from dataclasses import dataclass
from functools import reduce
from operator import or_

from cuda_refactor.analysis.heap.kernel_limits import is_launched_by_script, rules_out_shared, rules_out_stack
from cuda_refactor.analysis.source.render import RUNTIME
from cuda_refactor.analysis.values.symbolic import Poly
from cuda_refactor.findings.naming import fresh_name, scratch_name
from cuda_refactor.findings.requests import Need, Option, ScratchRequest
from cuda_refactor.model.code import Function
from cuda_refactor.program.launches import BLOCK, GRID, STREAM
from cuda_refactor.program.program import Program

from .launch_editor import LaunchEditor
from .phases import phase_starts


def _text(options: Option) -> list[str]:
    return [" | ".join(f"{RUNTIME}{each.name}" for each in options)] if options else []


@dataclass
class Arena:
    program: Program
    kernel: Function
    requests: list[ScratchRequest]

    @property
    def needs(self) -> list[Need]:
        return [need for each in self.requests for need in each.needs if need.kernel.name_span == self.kernel.name_span]

    @property
    def options(self) -> Option:
        options = reduce(or_, (request.options for request in self.requests))
        if rules_out_shared(self.program, self.kernel):
            options |= Option.NoShared
        if rules_out_stack(self.program, self.kernel):
            options |= Option.NoStack
        is_agreed = all(Option.PreferStack in request.options for request in self.requests)
        return (
            options if is_agreed and not options & (Option.NoShared | Option.NoStack) else options & ~Option.PreferStack
        )

    @property
    def name(self) -> str:
        wanted = "block_arena" if Option.PerBlock in self.options else "arena"
        return fresh_name(self.program, wanted, [self.kernel], owner=(Arena, wanted))

    @property
    def _stack_room(self) -> str:
        """A script cannot set the header's variable. It gets the stack only if all launches are edited."""
        if Option.NoStack in self.options:
            return "0"
        return "~0u" if is_launched_by_script(self.program, self.kernel) else f"{RUNTIME}stack_room()"

    def kernel_lines(self, is_parameter: bool) -> list[str]:
        is_per_block = Option.PerBlock in self.options
        scratch = scratch_name(self.program, self.kernel, is_per_block)
        arguments = self._stack_room + ", true" * is_per_block
        from_bytes = f"{RUNTIME}Arena {self.name} = {RUNTIME}arena_from_bytes({arguments});"
        return [*([] if is_parameter else [from_bytes]), f"{RUNTIME}Scratch {scratch}({self.name});"]

    def _arguments(self, editor: LaunchEditor, options: Option, added_parameters: int) -> list[str]:
        address = editor.names.kernel_address([f"{RUNTIME}Arena"] * added_parameters)
        need = self._need(editor)
        need = f"({need})" if options and f" + {RUNTIME}" in need else need  # -Wparentheses asks for them
        need = " | ".join([need, *_text(options)])
        return [address, need, editor.configuration(GRID), editor.configuration(BLOCK)]

    def coded_bytes(self, editor: LaunchEditor) -> str:
        """For a kernel that keeps its signature."""
        return f"{RUNTIME}scratch_bytes({', '.join(self._arguments(editor, self.options & ~Option.NoGlobal, 0))})"

    def plan(self, editor: LaunchEditor, own_bytes: str, added_parameters: int) -> None:
        """For a kernel that has the arena as a parameter."""
        options = self.options
        arguments = [*self._arguments(editor, options, added_parameters), own_bytes, editor.configuration(STREAM)]
        while arguments[-1] == "0" and len(arguments) > 4:
            arguments.pop()
        name = editor.new_name("block_plan" if Option.PerBlock in self.options else "plan")
        editor.statements.append(f"const {RUNTIME}Plan {name}({', '.join(arguments)});")
        editor.bytes = f"{name}.shared_bytes"
        editor.extra_arguments.append(f"{name}.arena()")

    def _layers(self) -> list[list[list[Need]]]:
        """Buffers of different functions at one depth of calls, or of different phases, are never in use together."""
        program, layers = self.program, dict[int, dict[object, list[Need]]]()
        for request in self.requests:
            function = request.function
            depth = sum(function in program.reach(each.function).functions for each in self._one_for_each_function())
            first = min(each.allocation.index for each in request.lifetimes)
            phase = sum(start.index <= first for start in phase_starts(program, function, self.requests))
            key = None if Option.PerBlock in request.options else (function.name_span, phase)
            needs = [need for need in request.needs if need.kernel.name_span == self.kernel.name_span]
            layers.setdefault(depth, {}).setdefault(key, []).extend(needs)
        return [list(layer.values()) for _, layer in sorted(layers.items())]

    def _one_for_each_function(self) -> list[ScratchRequest]:
        return list({request.function.name_span: request for request in self.requests}.values())

    def _need(self, editor: LaunchEditor) -> str:
        layers = self._layers()
        together = [need for layer in layers if len(layer) == 1 for need in layer[0]]
        terms = [self._sum(editor, together)] if together else []
        for layer in (layer for layer in layers if len(layer) > 1):
            sums = dict.fromkeys(self._sum(editor, needs) for needs in layer)
            terms.append(reduce(lambda first, second: f"{RUNTIME}larger_need({first}, {second})", sums))
        return " + ".join(terms)

    @staticmethod
    def _sum(editor: LaunchEditor, needs: list[Need]) -> str:
        alike: Counter[tuple[str, str, Poly, int]] = Counter()
        for need in needs:
            element = editor.names.in_host_terms(need.element_text, need.element)
            alike[element, editor.text_of(need.count), need.buffers, need.alignment] += 1
        terms = []
        for (element, count, buffers, alignment), times in alike.items():
            rest = [editor.text_of(buffers * times), str(alignment)]
            rest = rest if alignment else rest[:1] if rest[0] != "1" else []
            terms.append(f"{RUNTIME}need<{element}>({', '.join([count, *rest])})")
        return " + ".join(terms)
