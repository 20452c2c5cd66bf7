"""Each fault ends with one sentence, the inputs untouched, and no file that looks finished."""

import errno
import os
import shutil
import signal
import tempfile
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
import tifffile
import zarr

from rltv_fiji.compute.cpu import CpuSolver
from rltv_fiji.compute.solver import Sums
from rltv_fiji.io.atomic import staged
from rltv_fiji.io.write import Output
from tests.cli.jobs import names, run, start, summary, wait_until
from tests.engine.scenes import FLAGS, recorded, write

pytestmark = pytest.mark.usefixtures("here")
posix = pytest.mark.skipif(os.name != "posix", reason="Uses POSIX signals, limits or permissions.")
JOB = ["deconvolve", "cell.tif", "--psf", "psf.tif", "-q", "-o", "x.tif"]
ENDLESS = ["--method", "rl", "--iterations", "100000"]
INPUTS = ["cell.tif", "psf.tif"]


def contents():
    return {name: Path(name).read_bytes() for name in names()}


def fails_cleanly(words, capsys, *more):
    before = contents()
    assert run(*JOB, *FLAGS, *more) == 1
    (line,) = capsys.readouterr().err.splitlines()
    assert line.startswith("Error: ") and words in line and contents() == before


@pytest.mark.parametrize("name", INPUTS)
@pytest.mark.parametrize(("kept", "words"), [(0, "is empty"), (3000, "cut short"), (None, "not an image")])
def test_a_truncated_or_non_image_file(name, kept, words, capsys):
    Path(name).write_bytes(b"<html>Not found</html>" if kept is None else Path(name).read_bytes()[:kept])
    fails_cleanly(words, capsys)


@pytest.mark.parametrize("name", INPUTS)
@pytest.mark.parametrize("value", [np.nan, np.inf, -np.inf])
def test_pixels_that_are_not_finite(name, value, capsys):
    pixels = tifffile.imread(name).astype(np.float32)
    pixels[-1, -1, -1] = value
    write(Path(name), pixels)
    fails_cleanly("NaN", capsys)


def test_an_empty_psf(capsys):
    write(Path("psf.tif"), np.zeros((5, 9, 9), np.float32))
    fails_cleanly("PSF", capsys)


@pytest.mark.parametrize("tiles", [[], ["--tile-size", 10, 8, 44]])
@pytest.mark.parametrize(
    ("fault", "words"),
    [
        (None, "failed at iteration 3"),
        (MemoryError(), "not enough memory"),
        (ZeroDivisionError("a\nb"), "failed unexpectedly (ZeroDivisionError: a b)"),
    ],
)
def test_a_failure_at_iteration_3_leaves_the_earlier_result(fault, words, tiles, monkeypatch, capsys):
    run(*JOB, *FLAGS)
    step = CpuSolver.step

    def failing(solver, *arguments):
        solver.steps = getattr(solver, "steps", 0) + 1
        if solver.steps == 3 and fault:
            raise fault
        return Sums(np.nan, 1, 1) if solver.steps == 3 else step(solver, *arguments)

    monkeypatch.setattr(CpuSolver, "step", failing)
    fails_cleanly(words, capsys, "--overwrite", *tiles)


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="Needs the device that is always full.")
def test_a_disk_that_fills_midway(here, monkeypatch, capsys):
    locate = Output._locate
    monkeypatch.setattr(Output, "_locate", lambda *a: (Path("/dev/full"), 0) if a[3] > 5 else locate(*a))
    fails_cleanly(f"Cannot write '{here / 'x.tif'}': the disk is full", capsys)


def test_a_result_that_no_disk_holds_is_refused_before_a_pixel_is_read(monkeypatch, capsys):
    zarr.create_array("vast.zarr", shape=(8192,) * 3, chunks=(64,) * 3, dtype="u2")
    monkeypatch.setattr(shutil, "disk_usage", lambda path: SimpleNamespace(total=10**12, free=10**12))
    assert run("deconvolve", "vast.zarr", "--psf", "psf.tif", "-q") == 1
    assert "2,199,023.3 MB needed" in capsys.readouterr().err and names() == [*INPUTS, "vast.zarr"]


@posix
def test_a_read_only_folder():
    run(*JOB, *FLAGS)
    # Root may write anywhere, so it steps down, once a first run has imported everything.
    before = f"""import os; from rltv_fiji.cli.main import main; main({JOB + FLAGS + ["--overwrite"]})
os.chdir(sys.argv.pop()); os.getuid() or os.setuid(65534)"""
    with tempfile.TemporaryDirectory() as folder:
        for name in INPUTS:
            write(Path(folder, name), tifffile.imread(name))
        Path(folder).chmod(0o555)
        process = start(*JOB, *FLAGS, folder, before=before)
        (line,) = process.communicate()[1].splitlines()
        assert (
            process.returncode == 1 and "x.tif': the folder is read-only" in line and names(folder) == INPUTS
        )


@posix
def test_an_absurd_header_is_refused_under_a_memory_cap():
    with tifffile.TiffFile("cell.tif", mode="r+b") as tiff:
        for code in ("ImageWidth", "ImageLength", "RowsPerStrip"):
            tiff.pages.first.tags[code].overwrite(2**30, dtype=4)
    cap = "import resource; resource.setrlimit(resource.RLIMIT_DATA, (2**30, 2**30))"
    process = start(*JOB, before=cap, env=os.environ | {"OPENBLAS_NUM_THREADS": "1"})
    (line,) = process.communicate()[1].splitlines()
    assert process.returncode == 1 and "past the limit" in line and names() == INPUTS


@pytest.fixture
def running():
    processes = []

    def begin(*arguments, folder="."):
        # A shell that runs the tests in the background has Ctrl-C ignored, and nohup the hang-up.
        listen = "import signal; signal.signal(signal.SIGINT, signal.default_int_handler)"
        listen += "; signal.signal(signal.SIGHUP, signal.SIG_DFL)" * (os.name == "posix")
        processes.append(process := start(*arguments, *ENDLESS, before=listen))
        wait_until(lambda: list(Path(folder).glob(".*.work.partial/*/.*")), process)
        return process

    yield begin
    for process in processes:
        process.kill()
        process.communicate()


@posix
@pytest.mark.parametrize(
    ("sent", "status", "frames"),
    [("SIGINT", 130, 1), ("SIGINT", 130, 4), ("SIGTERM", 143, 4), ("SIGHUP", 129, 1)],
)
def test_ctrl_c_and_other_signals(running, sent, status, frames):
    write(Path("cell.tif"), np.stack([recorded()] * frames), "TZYX")
    before, process = contents(), running(*JOB)
    process.send_signal(getattr(signal, sent))
    assert (process.communicate()[1], process.returncode, contents()) == ("Cancelled.\n", status, before)


def test_a_second_run_is_refused_and_kill_9_leaves_nothing_that_looks_finished(running, capsys):
    process = running(*JOB)
    assert run(*JOB, *FLAGS, "--overwrite") == 1 and "Another run is writing" in capsys.readouterr().err
    assert process.poll() is None
    process.kill()
    process.wait()
    assert sorted(path.name for path in Path().rglob("*") if path.is_file() and path.name[0] != ".") == INPUTS
    assert run(*JOB, *FLAGS) == 0 and names() == [*INPUTS, "x.tif", "x_settings.toml", "x_tau.csv"]


@posix
def test_a_share_with_no_locks_still_keeps_a_second_run_out(monkeypatch, capsys):
    def unsupported(*_):
        raise OSError(errno.ENOTSUP, "Operation not supported")

    monkeypatch.setattr("fcntl.flock", unsupported)
    with staged(["x.tif"]):
        fails_cleanly("Another run is writing", capsys)
    assert run(*JOB, *FLAGS) == 0 and names() == [*INPUTS, "x.tif", "x_settings.toml", "x_tau.csv"]


def test_the_same_holds_for_a_batch(running, capsys):
    write(Path("other.tif"), recorded(seed=1))
    batch = ["deconvolve", ".", "--psf", "psf.tif", "-o", "out"]
    process = running(*batch, folder="out")
    assert run(*batch, *FLAGS) == 1 and "Another run is writing" in capsys.readouterr().err
    process.kill()
    process.wait()
    assert all(name.startswith(".") for name in names("out"))
    assert run(*batch, *FLAGS) == 0 and [row["status"] for row in summary()] == ["done"] * 2
    assert [name for name in names("out") if name.startswith(".")] == [".rltv-fiji"]
