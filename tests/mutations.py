"""The safety checks that mutate.py switches off, each with the generated cases among which to look."""

from typing import NamedTuple


class Edit(NamedTuple):
    path: str
    old: str
    new: str


class Mutation(NamedTuple):
    name: str
    edits: tuple[Edit, ...]
    family: str
    labels: tuple[str, ...]


def _off(name, path, check, replacement, family, *labels, backed_by=None):
    """`backed_by` switches off a later check that would stop the same patches."""
    root = "" if path.startswith("transforms/") else "cuda_refactor/"
    return Mutation(name, (Edit(root + path, check, replacement), *filter(None, [backed_by])), family, labels)


_SAME_MEANINGS = Edit("cuda_refactor/engine/recheck.py", "require_same_resolutions(before,", "(before,")
_REDUCTION, _PRIVATE = "transforms/running_reduction/", "transforms/private_shared/"

# fmt: off
MUTATIONS = [
    _off("a pointer escapes", "analysis/heap/buffers.py",
         "if group.flow.escapes:", "if False:", "heap", "neighbour reads|next launch"),
    _off("an earlier pass's buffer is alive", "analysis/heap/buffers.py",
         "if holder not in expected:", "if False:", "heap", "pointer is kept"),
    _off("elements have their own operator new", "analysis/heap/buffers.py",
         "if type_.has_allocator:", "if False:", "heap", "own operator new", "nothing|unrelated",
         backed_by=Edit("cuda_refactor/frontend/implicit.py",
                        "if self.entities.types.lower(element).scalar.has_allocator:", "if False:")),
    _off("elements have a destructor", "analysis/heap/buffers.py",
         "if type_.has_destructor:", "if False:", "heap", "counted destructor", "nothing|unrelated"),
    _off("a destructor gets the pointer", "lowering/implicit.py",
         "if calls := destructors(b, node, type_):",
         "if calls := []:", "heap", "owner|guard"),
    _off("a cast needs the heap's alignment", "analysis/memory/pointers/transfer.py",
         "graph.note(at, cells, Effect(Action.ALIGN, alignment=type_.alignment or HEAP_ALIGNMENT))",
         "pass", "heap", "needs global"),
    _off("a variable is changed through an alias", "analysis/values/locations.py",
         "writers += instructions",
         "writers += [each for each in instructions if each.origin.variable]",
         "heap", "size changes"),
    _off("a variable is changed in another build", "analysis/values/locations.py",
         "if effect.action is Action.UNSEEN:",
         "if False:", "heap", "size changes", "inactive"),
    _off("a callee changes its argument", "analysis/memory/pointers/calls.py",
         "elif effect.action is not Action.DEFERRED:",
         "elif effect.action not in (Action.DEFERRED, Action.WRITE):",
         "heap", "size changes", "function$|overload|functor"),
    _off("an implicit call has an effect", "lowering/implicit.py",
         "if call.role in roles and not",
         "if False and not", "reduction", "operand changes", "destructor|conversion"),
    _off("a callee has an effect", "analysis/memory/pointers/solver.py",
         "    effect = WRITE if effect.action is Action.UNSEEN else effect",
         "    effect = Effect(Action.READ) if effect.action is Action.WRITE else effect",
         "reduction", "operand changes", "function$|method|overload"),
    _off("atomics need other than local memory", "transforms/local_array/stack.py",
         "flow.atomics + flow.global_only", "()", "heap", "needs global"),
    _off("recursion limits the stack", "transforms/local_array/stack.py",
         "if owner in program.reach(owner).recursive and size", "if False and size", "heap", "enters again",
         backed_by=Edit("transforms/local_array/stack.py", "if owner in program.reach(owner).recursive:", "if False:")),
    _off("a buffer is read before it is set", "analysis/heap/unset_reads.py",
         "            yield access", "            pass", "heap", "before set"),
    _off("a call needs global memory", "transforms/regions.py",
         "for call in flow.global_only)", "for call in ())", "heap", "needs global",
         backed_by=Edit("transforms/scratch.py", "if any(flow.global_only for flow in flows):", "if False:")),
    _off("the kernel has dynamic shared memory of its own", "analysis/shared/shared_memory.py",
         "def may_use_dynamic(", "def may_use_dynamic(*_): return False\ndef unused(", "heap", "dynamic shared"),
    _off("plain slices fit", "rewrite/plain_slices.py",
         "needed is None or needed > room or", "needed is None or", "heap", "nothing", "constant argument"),
    _off("a buffer fits its arena", "runtime/support/scratch.cuh",
         "if (aligned() + (unsigned)bytes > arena->size) return nullptr;", "",
         "heap", "differs on the host|second buffer",
         backed_by=Edit("cuda_refactor/runtime/support/scratch.cuh", " || bytes > arena->size", "")),
    _off("an unread error stays", "runtime/support/plan.cuh",
         "if (!had_error) cudaGetLastError();", "cudaGetLastError();", "heap", "unread error"),
    _off("another stream's capture stays valid", "runtime/support/plan.cuh",
         "const Guard guard;", "", "heap", "beside a capture"),
    _off("a launch's arguments are evaluated once", "rewrite/launch_editor.py",
         "    def _is_pure(", "    def _is_pure(*_): return True\n    def unused(", "heap", "with an effect"),
    _off("a temporary lasts until after the launch", "rewrite/launch_editor.py",
         'raise Obstacle(reason, span, "keep that object in a variable")', "pass", "heap", "temporary stream"),
    _off("a lambda would change what a block means", "rewrite/specialization.py",
         "_CHANGED_BY_A_LAMBDA.intersection(", "set().intersection(", "heap",
         "function's name", "device function|both sides", backed_by=_SAME_MEANINGS),
    _off("the reducer's operand is written", _REDUCTION + "region.py",
         "self.crossed(at)):", "[]):", "reduction", "reducer's operand changes", "between"),
    _off("a barrier lets other threads write it", "analysis/flow/dependence.py",
         "and not _is_local_to_a_lambda(frame, at, cell)", "and cell != UNKNOWN", "reduction", "neighbour changes"),
    _off("the reducer may divide by zero", _REDUCTION + "region.py",
         "and not self._always_reaches(at):", "and False:", "reduction", "divisor"),
    _off("a name means something else at the stores", _REDUCTION + "visibility.py",
         "    if clashes:", "    if False:", "reduction", "name means", backed_by=_SAME_MEANINGS),
    _off("a macro is redefined on the way", _REDUCTION + "visibility.py",
         "if token.text in _REDEFINERS and", "if False and", "reduction", "name means"),
    _off("another build uses the array", _REDUCTION + "visibility.py",
         "program.mentions(block.function).hidden(array.variable)", "()", "reduction", "element is", "inactive"),
    _off("threads share a slot", _PRIVATE + "rule.py",
         "if not all(is_own_at(launch, slot) for launch in launches):", "if False:", "private", "may share"),
    _off("a thread uses several slots", _PRIVATE + "rule.py",
         "len(slots) != 1 or", "not slots or", "private", "neighbour|slot changes"),
    _off("a slot's value outlives its scope", _PRIVATE + "rule.py",
         " and not can_repeat(program, declaration)", "", "private", "outlives"),
    _off("dynamic shared memory has another name", _PRIVATE + "rule.py",
         "len(shared_variables(program, kernel, Storage.DYNAMIC_SHARED)) > 1 or ", "", "private", "another name"),
    _off("one thread updates the counter", "transforms/racy_counter/writers.py",
         "_two_pass(sample, frame, node, among) for", "True for",
         "counter", "one writer|take turns"),
    _off("an overlap needs a witness", "transforms/carve_shared/rule.py",
         'doubts.append("assumes that some input makes a block store to both")', "pass", "layout", "different inputs"),
    _off("a carved length covers every access", "transforms/carve_shared/lengths.py",
         "self.doubts.append(doubt_about_length(array, length, launches, is_confirmed))", "pass",
         "layout", "overlapping", "from data|wider|pointer"),
    _off("a short launch needs a witness", "transforms/shared_layout/short_launches.py",
         "    if (witness := overrun(frame, store))", "    return suspicion\n    if (witness := overrun(frame, store))",
         "layout", "few threads"),
    _off("a launch's new count covers every access", "transforms/shared_layout/short_launches.py",
         "frames, False) for array in arrays]", "frames, False) for array in ()]",
         "layout", "short launch", "from data|wider|pointer"),
]
# fmt: on
