"""The one owner of a kernel's dynamic shared memory and arenas: picks their form, and sizes every launch."""

from dataclasses import dataclass, field
from functools import cached_property

from cuda_refactor.analysis.heap.kernel_limits import (
    is_launched_by_script,
    launches_elsewhere,
    require_free_signature,
    rules_out_shared,
)
from cuda_refactor.analysis.obstacles import Obstacle
from cuda_refactor.analysis.shared import shared_memory
from cuda_refactor.analysis.source.render import RUNTIME, summand
from cuda_refactor.findings.edit import Edit, prologue
from cuda_refactor.findings.requests import ArrayRequest, BytesRequest, Change, Option, ScratchRequest, Slice
from cuda_refactor.model.code import Function
from cuda_refactor.program.launches import BYTES, Launch
from cuda_refactor.program.program import Program

from .arenas import Arena
from .array_slices import array_bytes
from .launch_editor import LaunchEditor, edited
from .plain_slices import PlainSlices
from .signatures import Signatures

_RESERVE = 1024
"""For the alignment of static shared variables."""
_NOWHERE = Option.NoShared | Option.NoStack | Option.NoGlobal


@dataclass
class KernelMemory:
    program: Program
    kernel: Function
    requests: list[ScratchRequest] = field(default_factory=list)
    own: BytesRequest | None = None
    arrays: list[ArrayRequest] = field(default_factory=list)
    added_static: int = 0
    plain: PlainSlices | None = None
    """Set if the buffers take that form. Otherwise they are in arenas."""
    has_arena_parameters: bool = False

    def add_static(self, size: int) -> None:
        self.added_static += size
        if self.added_static + _RESERVE > shared_memory.room_without_opt_in(self.program, self.kernel):
            raise Obstacle(f"`{self.kernel.name}` has no room for more static shared memory", self.kernel.name_span)

    @property
    def launches(self) -> list[Launch]:
        return self.program.uses(self.kernel).launches

    @cached_property
    def arenas(self) -> list[Arena]:
        """That of the block's buffers, then that of each thread's."""
        kinds = (
            [each for each in self.requests if (Option.PerBlock in each.options) is kind] for kind in (True, False)
        )
        return [Arena(self.program, self.kernel, requests) for requests in kinds if requests]

    @property
    def can_stride(self) -> bool:
        """Interleaved buffers only keep apart if all have elements of one size."""
        elements = {need.element_text for arena in self.arenas for need in arena.needs}
        pays = any(request.is_scattered for request in self.requests)
        pays = pays or any(Option.NoStack in arena.options for arena in self.arenas)
        return pays and len(elements) == 1 and all(request.can_stride for request in self.requests)

    def as_plain_slices(self, is_interleaved: bool) -> PlainSlices | None:
        program, kernel = self.program, self.kernel
        if not all(request.slices for request in self.requests) or self.own or not self.launches:
            return None
        is_alone = not shared_memory.may_use_dynamic(program, kernel) and not launches_elsewhere(program, kernel)
        if not is_alone or rules_out_shared(program, kernel) or any(len(each.targets) > 1 for each in self.launches):
            return None
        buffers = [
            (each, need)
            for request in self.requests
            for each in request.slices
            for need in each.needs
            if need.kernel.name_span == kernel.name_span
        ]
        slices = PlainSlices(program, kernel, buffers)
        slices.is_interleaved = is_interleaved and slices.axes == 1
        is_assumed = any(request.is_assumed_to_fit for request in self.requests)
        if not slices.can_be_laid_out or not (is_assumed or slices.fits(self.added_static)):
            return None
        self.plain = slices
        is_editable = all(each.passes_no_bytes and self._obstacle_at(each) is None for each in self.launches)
        self.plain = None
        return slices if is_editable else None

    def choose_arena_form(self) -> None:
        """A parameter can bring any memory. The shared bytes alone bring no workspace, but keep the signature."""
        program, kernel = self.program, self.kernel
        needs_parameter = self.own or len(self.arenas) > 1 or shared_memory.may_use_dynamic(program, kernel)
        needs_parameter = needs_parameter or any(Option.NoShared | Option.NoStack in r.options for r in self.requests)
        if len(self.arenas) > 1 and (export := program.uses(kernel).export):
            raise Obstacle(f"`{kernel.name}` would need parameters, but it is {export.description}", export.span)
        in_python = is_launched_by_script(program, kernel)
        try:
            if needs_parameter or (self.launches and not in_python and not program.uses(kernel).export):
                self._use_parameters()
        except Obstacle:
            self.has_arena_parameters = False
            if needs_parameter:
                raise
        if not self.has_arena_parameters:
            shared_memory.require_size_unobserved(program, kernel)
        per_block = [each for each in self.requests if Option.PerBlock in each.options]
        if len(per_block) > 1 and not all(each.is_uniform for each in per_block):
            raise Obstacle(f"different threads of `{kernel.name}` allocate buffers for the block", kernel.name_span)
        lacking = Option(0) if self.has_arena_parameters else Option.NoGlobal
        if any(_NOWHERE in arena.options | lacking for arena in self.arenas):
            raise Obstacle(f"no kind of memory suits all the buffers of `{kernel.name}`", kernel.name_span)

    def _use_parameters(self) -> None:
        require_free_signature(self.program, self.kernel)
        self.has_arena_parameters = True
        self._add_parameters(Signatures(self.program))
        for obstacle in filter(None, map(self._obstacle_at, self.launches)):
            raise obstacle

    def _obstacle_at(self, launch: Launch) -> Obstacle | None:
        try:
            edited(self.program, launch, {self.kernel: self.edit_launch}, {})
        except Obstacle as obstacle:
            return obstacle
        return None

    def launches_to_edit(self) -> list[Launch]:
        """A launch that gives no bytes is still right where the kernel checks what it was given."""
        if self.arrays and (self.own or self.requests):
            raise Obstacle(f"another fix uses the dynamic shared memory of `{self.kernel.name}`", self.kernel.name_span)
        if self.own and not self.own.parameters and not self.requests:
            return [each for each in self.launches if self.own.changes.get(each.span, Change.KEEP) is not Change.KEEP]
        if self.own or self.plain or self.has_arena_parameters:
            return self.launches
        if not self.requests and not self.arrays:
            return []
        found = [each for each in self.launches if not each.passes_no_bytes or self._obstacle_at(each) is None]
        return found or self.launches

    def _add_parameters(self, signatures: Signatures) -> None:
        for name in self.own.parameters if self.own else ():
            signatures.add_parameter(self.kernel, f"size_t {name}")
        for arena in self.arenas if self.has_arena_parameters else ():
            signatures.add_parameter(self.kernel, f"{RUNTIME}Arena {arena.name}")

    def kernel_edits(self, signatures: Signatures) -> list[Edit]:
        self._add_parameters(signatures)
        lines = [line for arena in self.arenas for line in arena.kernel_lines(self.has_arena_parameters)]
        lines = self.plain.pointers()[0] if self.plain else lines
        return [prologue(self.kernel, lines)] if lines else []

    def pointer_to(self, each: Slice) -> str:
        assert self.plain is not None
        return self.plain.pointers()[1][each]

    def edit_launch(self, editor: LaunchEditor) -> None:
        own_bytes = self._own_bytes(editor)
        if own_bytes is not None and self.own is not None and self.own.may_pass_default_limit:
            added = ["size_t"] * len(self.own.parameters) + [f"{RUNTIME}Arena"] * len(self.arenas)
            own_bytes = f"{RUNTIME}opt_in_shared({editor.names.kernel_address(added)}, {own_bytes})"
        editor.bytes = own_bytes
        if self.arrays:
            editor.bytes = array_bytes(editor, self.arrays)
        elif self.plain:
            editor.bytes = self.plain.launch_bytes(editor)
        elif self.has_arena_parameters:
            for arena in self.arenas:
                arena.plan(editor, editor.bytes or editor.configuration(BYTES), len(self.arenas))
        elif self.arenas:
            if len(editor.launch.targets) > 1 and not editor.launch.passes_no_bytes:
                raise Obstacle("the launch gives shared memory to other specialisations too", editor.launch.span)
            editor.bytes = self.arenas[0].coded_bytes(editor)

    def _own_bytes(self, editor: LaunchEditor) -> str | None:
        if self.own is None:
            return None
        lengths = {name: texts[editor.launch.span] for name, texts in self.own.host_lengths.items()}
        editor.extra_arguments += [lengths[name] for name in self.own.parameters]
        change = self.own.changes.get(editor.launch.span, Change.KEEP)
        if change is Change.KEEP:
            return None
        if change is Change.OPT_IN:
            return editor.configuration(BYTES)
        size = editor.text_of(self.own.size, lengths, exact=True)
        if change is Change.REPLACE:
            return size
        given = editor.configuration(BYTES)
        if change is Change.ADD:
            return f"{summand(given)} + {size}"
        return f"{RUNTIME}max_of({given}, {size})"
