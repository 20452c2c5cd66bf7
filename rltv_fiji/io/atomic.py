"""Outputs appear whole or not at all, and replace nothing unasked."""

import errno
import os
import shutil
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from filelock import BaseFileLock, FileLock, SoftFileLock, Timeout

from rltv_fiji.errors import InputError, RltvError
from rltv_fiji.io.suffixes import UNFINISHED, PathLike, final_name, is_zarr_folder

_REASONS = {
    errno.ENOSPC: "the disk is full",
    errno.EDQUOT: "the disk quota is used up",
    errno.EFBIG: "the file is larger than this disk or account allows",
    errno.EROFS: "the disk is read-only",
    errno.EACCES: "the folder is read-only, or the file is open in another program",
    errno.ENAMETOOLONG: "its name is too long",
    errno.EEXIST: "a file stands where its folder should be",
    errno.ENOTDIR: "a file stands where its folder should be",
}
_NO_LOCKS = (errno.ENOLCK, errno.ENOTSUP, errno.EOPNOTSUPP)  # network shares; filelock itself expects ENOSYS


@contextmanager
def staged(
    paths: Sequence[PathLike], overwrite: bool = False, inputs: Iterable[PathLike] = ()
) -> Iterator[list[Path]]:
    """Yield a temporary path for each of `paths`, and publish those that were written if the block succeeds.

    The first path is the main one. It appears last, so where it exists the whole set does. An existing
    output is refused unless `overwrite` is set, and one that would change any of `inputs` always is.
    """
    outputs = [Path(path).expanduser().absolute() for path in paths]
    sources = [Path(path).expanduser().resolve() for path in inputs]
    if len({os.path.normcase(output.resolve()) for output in outputs}) < len(outputs):
        raise InputError(f"Two of the outputs beside '{outputs[0]}' have the same name.")
    with write_errors(outputs[0]), ExitStack() as cleanup:
        for output in outputs:
            _check(output, overwrite, sources)
        for output in outputs:
            output.parent.mkdir(parents=True, exist_ok=True)
            cleanup.enter_context(_reserved(output))
            _check(output, overwrite, sources)  # another run may have finished just now
        yield [_beside(output, UNFINISHED) for output in outputs]
        written = [output for output in outputs if _beside(output, UNFINISHED).exists()]
        for output in written:
            if (temporary := _beside(output, UNFINISHED)).is_file():
                with temporary.open("r+b") as file:
                    os.fsync(file.fileno())  # a network disk may report only now that it is full
            _check(output, overwrite, sources)
        _publish(written)


@contextmanager
def write_errors(path: PathLike) -> Iterator[None]:
    """Turn a failure of the disk into a sentence about the output `path`."""
    try:
        yield
    except OSError as error:
        if error.errno is None or isinstance(error, ConnectionError):  # not the disk's doing
            raise
        reason = _REASONS.get(error.errno) or str(error.strerror).lower()
        raise RltvError(f"Cannot write '{Path(path).with_name(final_name(path))}': {reason}.") from error


def write_text(text: str, path: PathLike) -> None:
    """Write `text` as UTF-8. Undecodable bytes of a file name in it become '?', and do not fail the run."""
    with write_errors(path):
        Path(path).write_text(text, encoding="utf-8", errors="replace")


def _check(output: Path, overwrite: bool, inputs: list[Path]) -> None:
    real = output.resolve()
    for source in inputs:
        same = output.exists() and source.exists() and output.samefile(source)
        if same or real in source.parents or (source in real.parents and is_zarr_folder(source)):
            raise InputError(f"The output '{output}' would change the input '{source}'; choose another name.")
    if output.exists() and not (output.is_file() or (output.suffix == ".zarr" and is_zarr_folder(output))):
        raise InputError(f"'{output}' is a folder or a device; the output needs the name of a file.")
    if os.path.lexists(output) and not overwrite:
        raise InputError(
            f"'{output}' exists; choose another name, or replace it with the option 'overwrite'."
        )


@contextmanager
def _reserved(output: Path) -> Iterator[None]:
    """Lock `output` against other runs, and remove what a killed run, whose lock died with it, left."""
    try:
        lock = _take_lock(output)
    except Timeout:
        raise RltvError(f"Another run is writing '{output}'; wait for it or choose another name.") from None
    try:
        _remove_leftovers(output)
        yield
    finally:
        with suppress(OSError):
            _remove_leftovers(output)
        with suppress(OSError):  # Windows refuses while the lock is held; there, releasing removes it
            Path(lock.lock_file).unlink()
        lock.release()


def _take_lock(output: Path) -> BaseFileLock:
    lock: BaseFileLock = FileLock(_beside(output, ".lock"), blocking=False, thread_local=False)
    try:
        lock.acquire()
    except OSError as error:
        if error.errno not in _NO_LOCKS:
            raise
        Path(lock.lock_file).unlink(missing_ok=True)
        lock = SoftFileLock(_beside(output, ".owner"), blocking=False, thread_local=False)
        lock.acquire()
    return lock


def _publish(outputs: list[Path]) -> None:
    """Move old outputs aside and new ones in, so that the two never mix and a failure can be undone."""
    moves = [(output, _beside(output, ".replaced")) for output in outputs if os.path.lexists(output)]
    moves += [(_beside(output, UNFINISHED), output) for output in reversed(outputs)]
    with ExitStack() as undo:
        for old, new in moves:
            undo.callback(_move_back, old, new)
            old.replace(new)
        undo.pop_all()


def _move_back(old: Path, new: Path) -> None:
    if not os.path.lexists(old):
        new.replace(old)


def _remove_leftovers(output: Path) -> None:
    for path in (_beside(output, UNFINISHED), _beside(output, ".replaced")):
        if path.is_dir() and not path.is_symlink():
            shutil.rmtree(path)
        else:
            path.unlink(missing_ok=True)


def _beside(output: Path, ending: str) -> Path:
    return output.with_name(f".{output.name}{ending}")
