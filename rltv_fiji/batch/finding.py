"""Which images files, folders and patterns name, and what their results are called."""

import glob
import hashlib
import os
import re
import unicodedata
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path

from rltv_fiji.errors import InputError
from rltv_fiji.io.read import is_image_path, read_settings
from rltv_fiji.io.suffixes import image_stem, image_suffix, is_zarr_folder
from rltv_fiji.monitor import Monitor

RESULT = "_deconvolved"


def names_one_file(source: Path) -> bool:
    if source.is_dir():
        return is_zarr_folder(source)
    return os.path.lexists(source) or not re.search(r"[*?[]", str(source))


def find_images(sources: Sequence[Path], others: Sequence[Path], monitor: Monitor) -> list[Path]:
    """List each image once. A shell's * also brings `others` and earlier results, which are left out.

    A source that names nothing stays in the list, to fail in its turn.
    """
    found = {path.resolve(): path.absolute() for source in sources for path in _expand(source) or [source]}
    not_inputs = {path.resolve() for path in others}
    images = [path for real, path in found.items() if real not in not_inputs and not _is_result(path)]
    if left_out := len(found) - len(images):
        monitor.note(f"Left out {left_out} file(s) that are a PSF or an earlier result.")
    if not any(path.exists() and names_one_file(path) for path in images):
        raise InputError(
            f"There is no image to deconvolve in {', '.join(repr(str(s)) for s in sources[:3])}."
        )
    return images


def result_names(sources: Sequence[tuple[Path, int | None]]) -> list[str]:
    """Name the result of each file and scene as briefly as keeps all apart, ignoring case and accents."""
    choices = [list(_stems(*source)) for source in sources]
    levels = [0] * len(sources)
    while True:
        stems = [own[level] for own, level in zip(choices, levels, strict=True)]
        keys = [unicodedata.normalize("NFC", stem).casefold() for stem in stems]
        counts = Counter(keys)
        clashing = [i for i, key in enumerate(keys) if counts[key] > 1 and levels[i] + 1 < len(choices[i])]
        if not clashing:
            return [stem + RESULT for stem in stems]
        for index in clashing:
            levels[index] += 1


def _stems(path: Path, scene: int | None) -> Iterator[str]:
    """Ever more specific names for one image."""
    stem = image_stem(path) + (f"_scene{scene}" if scene else "")
    typed = stem + image_suffix(path).replace(".", "_")
    yield from (
        stem,
        typed,
        f"{path.parent.name}_{stem}",
        f"{path.parent.parent.name}_{path.parent.name}_{stem}",
    )
    yield f"{stem}_{hashlib.sha256(os.fsencode(path)).hexdigest()[:8]}"


def _expand(source: Path) -> list[Path]:
    if names_one_file(source):
        return [source]
    if source.is_dir():
        try:
            return sorted(filter(is_image_path, source.iterdir()))
        except OSError as error:
            raise InputError(
                f"The folder '{source}' cannot be read: {str(error.strerror).lower()}."
            ) from None
    # The part that exists is no pattern, whatever brackets it has.
    root = next(parent for parent in source.absolute().parents if parent.is_dir())
    matches = glob.glob(str(source.absolute().relative_to(root)), root_dir=root, recursive=True)  # noqa: PTH207
    return sorted(filter(is_image_path, (root / match for match in matches)))


def _is_result(path: Path) -> bool:
    stem = image_stem(path)
    names = {stem, stem.removesuffix("_iterates")}
    if any(name.endswith(RESULT) for name in names):
        return True
    if any(os.path.lexists(path.parent / f"{name}_settings.toml") for name in names):
        with suppress(InputError):  # cell.lsm stands beside the settings of its result cell.tif too
            return read_settings(path) is not None
    return False
