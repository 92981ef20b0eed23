class UserError(Exception):
    """Bad input or a missing tool. The message names the cause and is shown without a traceback."""
