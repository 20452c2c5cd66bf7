"""The errors that a user can act on. Front ends show their text as it is, with no traceback."""

import os

DEBUG = "RLTV_FIJI_DEBUG"


class RltvError(Exception):
    """A failure with one plain sentence that names the cause and, where there is one, the remedy."""


class InputError(RltvError, ValueError):
    """A file, an array or an option cannot be used."""


class Cancelled(RltvError):
    """The user stopped the job."""

    def __init__(self, message: str = "Cancelled.") -> None:
        super().__init__(message)


def sentence(error: Exception) -> str:
    """Word any failure as one sentence. If the variable `DEBUG` is set, raise an unforeseen one instead."""
    if isinstance(error, RltvError):
        return str(error)
    if isinstance(error, MemoryError):
        return "There is not enough memory; set the option max_memory below what is free."
    if os.environ.get(DEBUG):
        raise error
    detail = ": ".join(filter(None, (type(error).__name__, " ".join(str(error).split())[:200].rstrip("."))))
    return f"The job failed unexpectedly ({detail}); set {DEBUG}=1 to see where."
