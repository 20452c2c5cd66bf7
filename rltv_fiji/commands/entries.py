"""The images of a batch, each with its result's name and how far it has come."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path

from rltv_fiji.batch.lock import Lock
from rltv_fiji.batch.receipts import digest, fingerprint, read_receipt, receipt_path
from rltv_fiji.batch.sources import Source, names_one_file, result_names
from rltv_fiji.commands.failure import sentence
from rltv_fiji.commands.stream import outputs_of
from rltv_fiji.errors import Cancelled, InputError
from rltv_fiji.io.read import files_of, list_scenes, read_volume
from rltv_fiji.outcome import Row
from rltv_fiji.settings.batch import BatchSettings, portable
from rltv_fiji.version import __version__
from rltv_fiji.volume import Volume

DONE, SKIPPED, FAILED, WAITING = "done", "skipped", "failed", "not run"


@dataclass(eq=False)
class Entry:
    source: Source
    output: Path = Path()  # named once all entries are known
    status: str = WAITING
    message: str = ""
    image: Volume | None = None
    job: str = ""
    overwrite: bool = False
    lock: Lock | None = None
    figures: Row = field(default_factory=dict)

    def row(self) -> Row:
        finished = self.status in (DONE, SKIPPED)
        return {
            "file": str(self.source.path),
            "scene": self.source.scene,
            "status": self.status,
            "output": self.output.name if finished else None,
            **{name: self.figures.get(name) for name in ("iterations", "seconds")},
            "chosen_on": self.lock.chosen_on if self.lock and finished else None,
            "warnings": self.figures.get("warnings"),
            "message": self.message,
        }


@contextmanager
def failing(*entries: Entry) -> Iterator[None]:
    """An error in the block is these entries' alone."""
    try:
        yield
    except Cancelled:
        raise
    except Exception as error:
        for entry in entries:
            entry.status, entry.message = FAILED, sentence(error)


def list_entries(paths: list[Path], folder: Path, settings: BatchSettings) -> list[Entry]:
    """Reads each header. All files of an OME-TIFF set describe the whole set; the first stands for it."""
    unique: dict[object, Entry] = {}
    for entry in (entry for path in paths for entry in _scenes(path, settings)):
        unique.setdefault((*files_of(entry.image), entry.source.scene) if entry.image else entry, entry)
    entries = list(unique.values())
    for entry, name in zip(entries, result_names([entry.source for entry in entries]), strict=True):
        entry.output = folder / f"{name}.{settings.format}"
    return entries


def _scenes(path: Path, settings: BatchSettings) -> list[Entry]:
    """Unless a scene is named, each of a file's scenes is an image."""

    def opened(scene: int | None) -> Entry:
        with failing(entry := Entry(Source(path, scene))):
            if not names_one_file(path):
                raise InputError(f"There is no image in '{path}'.")
            entry.image = read_volume(path, settings.model_copy(update={"scene": scene or settings.scene}))
        return entry

    whole, count = opened(None), 1
    if not whole.image and not settings.scene:
        with suppress(InputError):
            count = len(list_scenes(path))
    return [opened(scene) for scene in range(1, count + 1)] if count > 1 else [whole]


def job_digest(settings: BatchSettings, others: list[Path]) -> str:
    """Of all that decides a result but its input."""
    files = [fingerprint(path) for path in others]
    return digest(__version__, portable(settings), settings.bits, settings.choose, files)


def compare_with_receipt(entry: Entry, job: str, settings: BatchSettings) -> None:
    """Skip what is finished. What this very job left incomplete is made again; all else needs `overwrite`."""
    assert entry.image
    entry.job = digest(job, [fingerprint(file) for file in files_of(entry.image)], entry.source.scene)
    receipt, outputs = read_receipt(entry.output), outputs_of(entry.output, settings)
    same_job = receipt is not None and receipt.job == entry.job
    intact = receipt is not None and entry.output.exists() and fingerprint(entry.output) == receipt.result
    if receipt and same_job and receipt.lock:
        entry.lock = Lock(receipt.lock, receipt.chosen_on, log=receipt.lock_log)
    if receipt and same_job and intact and all(path.exists() for path in outputs):
        entry.status, entry.message, entry.figures = SKIPPED, "Finished by an earlier run.", receipt.row
        return
    entry.overwrite = (
        settings.overwrite or (same_job and intact) or (bool(receipt) and not entry.output.exists())
    )
    if entry.overwrite:
        return
    if entry.output.exists():
        raise in_the_way(entry, "was changed since" if same_job else "is of another input, PSF or settings")
    receipt_path(entry.output).unlink(missing_ok=True)  # one that cannot be read


def in_the_way(entry: Entry, why: str) -> InputError:
    return InputError(f"'{entry.output}' exists and {why}; replace it with the option 'overwrite'.")


def waiting(entries: list[Entry]) -> list[Entry]:
    return [entry for entry in entries if entry.status == WAITING]
