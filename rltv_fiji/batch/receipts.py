"""What a batch remembers of each result, so that a second run can tell which are finished."""

import hashlib
import json
from pathlib import Path
from typing import Any

from pydantic import BaseModel

from rltv_fiji.engine.choice import SharedChoice
from rltv_fiji.io.atomic import write_errors
from rltv_fiji.monitor import Message
from rltv_fiji.settings.batch import BatchSettings, as_paths, portable

_COMPARABLE_SINCE = "0.1.0"  # the oldest version whose results a batch can still be continued from
_MOST_HASHED = 2**25


class Receipt(BaseModel):
    """The fields' names are those of the stored file."""

    job: str  # a digest of the input, the PSFs and the settings
    result: str  # the result's fingerprint
    row: dict[str, Any]  # its figures in the summary
    lock: dict[str, Any] = {}  # this and the rest are its `SharedChoice`
    chosen_on: str = ""
    lock_log: list[Message] = []

    @classmethod
    def of(cls, job: str, result: str, row: dict[str, Any], shared: SharedChoice | None) -> "Receipt":
        shared = shared or SharedChoice({}, "", [])
        return cls(
            job=job,
            result=result,
            row=row,
            lock=shared.values,
            chosen_on=shared.chosen_on,
            lock_log=shared.messages,
        )

    def write(self, path: Path) -> None:
        with write_errors(path):
            path.write_text(json.dumps(self.model_dump(), indent=1), encoding="ascii")


def receipt_path(output: Path) -> Path:
    return output.parent / ".rltv-fiji" / f"{output.name}.json"


def read_receipt(output: Path) -> Receipt | None:
    try:
        return Receipt.model_validate(json.loads(receipt_path(output).read_bytes()))
    except (OSError, ValueError):
        return None


def job_digest(settings: BatchSettings) -> str:
    """Hash the settings and the files that they name, to detect stale results."""
    files = [fingerprint(path) for path in (*settings.other_inputs, *as_paths(settings.reference))]
    return digest(_COMPARABLE_SINCE, portable(settings), settings.bits, settings.choose, files)


def digest(*values: Any) -> str:
    return hashlib.sha256(json.dumps(values, sort_keys=True).encode()).hexdigest()


def fingerprint(path: Path) -> str:
    """Hash a small file's content, or a large one's size and time, since reading it all would take long."""
    if path.is_dir():
        files = sorted(file for file in path.rglob("*") if file.is_file())
        return digest([(file.relative_to(path).as_posix(), _stamp(file)) for file in files])
    if path.stat().st_size > _MOST_HASHED:
        return digest(_stamp(path))
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _stamp(path: Path) -> tuple[int, int]:
    status = path.stat()
    return status.st_size, status.st_mtime_ns
