"""The `apply` command."""

from .options import Request, with_common_options
from .running import finish, run_analysis


@with_common_options
def apply(request: Request) -> None:
    """Make the edits of `diff` in place."""
    from cuda_refactor.patch.write import write_changes

    result = run_analysis(request)
    write_changes(result.changes)
    finish(result, "Fixed")
