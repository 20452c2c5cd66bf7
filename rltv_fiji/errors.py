"""The errors that a user can act on. Front ends show their text as it is, with no traceback."""


class RltvError(Exception):
    """A failure with one plain sentence that names the cause and, where there is one, the remedy."""


class InputError(RltvError, ValueError):
    """A file, an array or an option cannot be used."""


class Cancelled(RltvError):
    """The user stopped the job."""

    def __init__(self, message: str = "Cancelled.") -> None:
        super().__init__(message)
