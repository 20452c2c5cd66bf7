"""The images of a batch, each with its result's name and how far it has come."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from enum import StrEnum
from pathlib import Path

import numpy as np

from rltv_fiji.batch.finding import names_one_file, result_names
from rltv_fiji.batch.receipts import digest, fingerprint, read_receipt, receipt_path
from rltv_fiji.engine.choice import SharedChoice
from rltv_fiji.errors import Cancelled, InputError, sentence
from rltv_fiji.io.read import files_of, list_scenes, read_volume
from rltv_fiji.io.suffixes import image_suffix
from rltv_fiji.io.write import check_output_format
from rltv_fiji.outcome import Row
from rltv_fiji.report.save import beside
from rltv_fiji.settings.batch import BatchSettings
from rltv_fiji.volume import Volume


class Status(StrEnum):
    DONE = "done"
    SKIPPED = "skipped"
    FAILED = "failed"
    WAITING = "not run"


@dataclass(eq=False)
class Entry:
    path: Path
    scene: int | None = None  # where the file holds several and each is taken
    image: Volume | None = None  # None if it cannot be read
    output: Path = Path()  # is named once all entries are known
    overwrite: bool = False
    job: str = ""  # the digest for its receipt; one image that goes to one file has none
    shared: SharedChoice | None = None
    status: Status = Status.WAITING
    message: str = ""
    figures: Row = field(default_factory=dict)

    def __str__(self) -> str:
        return self.path.name + (f", scene {self.scene}" if self.scene else "")

    def row(self) -> Row:
        """Its line in the summary."""
        finished = self.status in (Status.DONE, Status.SKIPPED)
        return {
            "file": str(self.path),
            "scene": self.scene,
            "status": self.status.value,
            "output": self.output.name if finished else None,
            **{name: self.figures.get(name) for name in ("iterations", "seconds", "not_restored")},
            "chosen_on": self.shared.chosen_on if self.shared and finished else None,
            "warnings": self.figures.get("warnings"),
            "message": self.message,
        }

    def refusal(self, why: str) -> InputError:
        return InputError(f"'{self.output}' exists and {why}; replace it with the option 'overwrite'.")


@contextmanager
def failing(*entries: Entry) -> Iterator[None]:
    """Mark these entries as failed if the block raises an error, and let the batch go on."""
    try:
        yield
    except Cancelled:
        raise
    except Exception as error:
        for entry in entries:
            entry.status, entry.message = Status.FAILED, sentence(error)


def waiting(entries: list[Entry]) -> list[Entry]:
    return [entry for entry in entries if entry.status == Status.WAITING]


def list_entries(paths: list[Path], folder: Path, settings: BatchSettings) -> list[Entry]:
    """Read each header. All files of an OME-TIFF set describe the whole set, and the first stands for it."""
    unique: dict[object, Entry] = {}
    for entry in (entry for path in paths for entry in _scenes(path, settings)):
        unique.setdefault((*files_of(entry.image), entry.scene) if entry.image else entry, entry)
    entries = list(unique.values())
    for entry, name in zip(entries, result_names([(e.path, e.scene) for e in entries]), strict=True):
        entry.output = folder / f"{name}.{settings.format}"
    return entries


def _scenes(path: Path, settings: BatchSettings) -> list[Entry]:
    """Unless a scene is named, each of a file's scenes is an image."""

    def opened(scene: int | None) -> Entry:
        with failing(entry := Entry(path, scene)):
            if not names_one_file(path):
                raise InputError(f"There is no image in '{path}'.")
            entry.image = read_volume(path, settings.model_copy(update={"scene": scene or settings.scene}))
        return entry

    whole, count = opened(None), 1
    if not whole.image and not settings.scene:
        with suppress(InputError):
            count = len(list_scenes(path))
    return [opened(scene) for scene in range(1, count + 1)] if count > 1 else [whole]


def outputs_of(output: Path, settings: BatchSettings) -> list[Path]:
    """A result's file, and the files that these settings put beside it."""
    check_output_format(output)
    endings = ["tau.csv", "settings.toml"]
    if settings.report:
        endings.append("report.html")
    if settings.keeps_iterates:
        endings.append(f"iterates{image_suffix(output)}")
    return [output, *(beside(output, ending) for ending in endings)]


def _has_widefield_model(image: Volume, settings: BatchSettings) -> bool:
    kinds = np.ravel(settings.microscope or [channel.optics.microscope for channel in image.channels])
    return not settings.psf and image.stack_shape[0] > 1 and "widefield" in kinds.tolist()


def compare_with_receipt(entry: Entry, job: str, settings: BatchSettings) -> None:
    """Skip what is finished. What this very job left incomplete is made again; all else needs `overwrite`."""
    assert entry.image
    entry.job = digest(job, [fingerprint(file) for file in files_of(entry.image)], entry.scene)
    if _has_widefield_model(entry.image, settings):  # version 0.1 scaled those results by the stack's size
        entry.job = digest(entry.job, "scaled by the optics")
    receipt, outputs = read_receipt(entry.output), outputs_of(entry.output, settings)
    same_job = receipt is not None and receipt.job == entry.job
    if receipt and settings.iterations is None and "0" in str(receipt.row.get("iterations")).split("; "):
        same_job = False  # version 0.1 copied an image that it refused, and called that done
    intact = receipt is not None and entry.output.exists() and fingerprint(entry.output) == receipt.result
    if receipt and same_job and receipt.lock:
        entry.shared = SharedChoice(receipt.lock, receipt.chosen_on, receipt.lock_log)
    if receipt and same_job and intact and all(path.exists() for path in outputs):
        entry.status, entry.message, entry.figures = (
            Status.SKIPPED,
            "Finished by an earlier run.",
            receipt.row,
        )
        return
    entry.overwrite = (
        settings.overwrite or (same_job and intact) or (bool(receipt) and not entry.output.exists())
    )
    if entry.overwrite:
        return
    if entry.output.exists():
        raise entry.refusal("was changed since" if same_job else "is of another input, PSF or settings")
    receipt_path(entry.output).unlink(missing_ok=True)  # one that cannot be read
