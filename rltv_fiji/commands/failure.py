"""Any failure as one sentence."""

import os

from rltv_fiji.errors import RltvError

DEBUG = "RLTV_FIJI_DEBUG"


def sentence(error: Exception) -> str:
    """With the environment variable `DEBUG` set, an unforeseen error is raised again, for its traceback."""
    if isinstance(error, RltvError):
        return str(error)
    if isinstance(error, MemoryError):
        return "There is not enough memory; set the option max_memory below what is free."
    if os.environ.get(DEBUG):
        raise error
    detail = ": ".join(filter(None, (type(error).__name__, " ".join(str(error).split())[:200].rstrip("."))))
    return f"The job failed unexpectedly ({detail}); set {DEBUG}=1 to see where."
