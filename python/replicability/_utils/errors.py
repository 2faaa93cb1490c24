"""One exception marks every fault that the user can correct."""


class InputError(ValueError):
    """The data or a setting cannot be used. The message names the cause and the remedy.

    The command prints it as one line. It reports any other `ValueError` as a bug.
    """
