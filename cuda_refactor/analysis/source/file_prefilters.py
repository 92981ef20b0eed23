"""Whether a rule may apply in a file that has not been parsed. Each holds where its namesake in `prefilters` can."""

from cuda_refactor.program.file_outline import FileOutline

from . import prefilters


def may_allocate(file: FileOutline) -> bool:
    return any(prefilters.spells_allocation(each) or each.may_spell("delete") for each in file.device_functions)


def may_have_own_array(file: FileOutline) -> bool:
    return any(map(prefilters.spells_own_array, file.device_functions))


def may_update_memory(file: FileOutline) -> bool:
    return any(prefilters.spells_update(function, file.variables) for function in file.device_functions)


def may_declare_shared(file: FileOutline) -> bool:
    return any(function.may_spell("__shared__") for function in file.device_functions)


def may_meet_dynamic_shared(file: FileOutline) -> bool:
    """A function that is only declared here can lead to any other file."""
    if not file.device_functions and not prefilters.spells_launch(file.code):
        return False
    return (
        may_declare_shared(file) or any(map(prefilters.has_dynamic_shared, file.sources)) or file.may_call_other_files
    )


def may_lay_out_shared(file: FileOutline) -> bool:
    has_shared = file.code.may_spell("__shared__")
    return has_shared or prefilters.spells_launch_bytes(file.code) or may_meet_dynamic_shared(file)
