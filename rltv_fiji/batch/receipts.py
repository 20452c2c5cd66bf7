"""What a batch remembers of each result, so that a second run can tell which are finished."""

import hashlib
import json
from pathlib import Path
from typing import Any

from pydantic import BaseModel

from rltv_fiji.io.atomic import write_errors
from rltv_fiji.monitor import Message

_MOST_HASHED = 2**25


class Receipt(BaseModel):
    job: str  # a digest of the input, the PSFs, the settings and the program's version
    result: str  # the result's fingerprint
    row: dict[str, Any]  # its figures in the summary
    lock: dict[str, Any] = {}
    chosen_on: str = ""
    lock_log: list[Message] = []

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


def digest(*values: Any) -> str:
    return hashlib.sha256(json.dumps(values, sort_keys=True).encode()).hexdigest()


def fingerprint(path: Path) -> str:
    """Of a small file's content; of a large one's size and time, since reading it all would take long."""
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
