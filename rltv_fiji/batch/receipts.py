"""What a batch remembers of each result, so that a second run can tell which are finished."""

import hashlib
import json
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from pydantic import BaseModel

from rltv_fiji.io.atomic import write_errors
from rltv_fiji.monitor import Message
from rltv_fiji.restore.recipe import Trial
from rltv_fiji.settings.batch import BatchSettings, portable
from rltv_fiji.version import __version__

_MOST_HASHED = 2**25


@dataclass(frozen=True)
class SharedChoice:
    """The automatic choice that all files of a group get."""

    values: dict[str, Any]  # of the options that were chosen
    chosen_on: str  # names the file or files
    messages: list[Message]  # what was logged while choosing
    trials: dict[int, tuple[Trial, ...]] = field(default_factory=dict)  # by channel; receipts hold none


class Receipt(BaseModel):
    """The fields' names are those of the stored file."""

    job: str  # a digest of the input, the PSFs, the settings and the program's version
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
    """Hash the version, the settings and the PSF files, to detect stale results."""
    files = [fingerprint(path) for path in settings.other_inputs]
    return digest(__version__, portable(settings), settings.bits, settings.choose, files)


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
