"""A real scheduler and two worker processes, all on loopback."""

import pickle
import socket
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pytest
import tifffile

import rltv_fiji
from rltv_fiji.engine import cluster as clusters
from rltv_fiji.engine.remote import Order, carry_out
from rltv_fiji.io.read import FilePixels
from rltv_fiji.io.write import Output
from tests.cli.jobs import names, run, start, summary, wait_until
from tests.engine.scenes import FIXED, FLAGS, recorded, restored, small_psf, write

distributed = pytest.importorskip("distributed")
LOOPBACK = "127.0.0.1"


@contextmanager
def two_workers():
    options = {"host": LOOPBACK, "dashboard_address": None, "scheduler_port": 0, "n_workers": 0}
    options["scheduler_kwargs"] = {"dashboard": False, "dashboard_address": f"{LOOPBACK}:0"}
    with (
        distributed.LocalCluster(**options) as cluster,
        distributed.Client(cluster, set_as_default=False) as client,
    ):
        command = [
            sys.executable,
            "-m",
            "distributed.cli.dask_worker",
            cluster.scheduler_address,
            "--host",
            LOOPBACK,
        ]
        command += [
            "--no-nanny",
            "--no-dashboard",
            "--dashboard-address",
            f"{LOOPBACK}:0",
            "--memory-limit",
            "2GB",
        ]
        workers = [subprocess.Popen([*command, "--nthreads", n], stderr=subprocess.DEVNULL) for n in "12"]
        try:
            client.wait_for_workers(2, timeout=120)
            yield client, workers
        finally:
            for worker in workers:
                worker.kill()
                worker.wait()


@pytest.fixture(scope="module")
def client():
    with two_workers() as (client, _):
        yield client


@pytest.fixture(autouse=True)
def here(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write(Path("psf.tif"), small_psf())


def job(*more):
    return ["deconvolve", "in.tif", "--psf", "psf.tif", *more]


def columns(path):
    return np.genfromtxt(path, delimiter=",", skip_header=1)[:, :-1]  # all but the seconds


def test_a_worker_that_is_killed_midway_changes_no_number():
    write(Path("in.tif"), np.stack([recorded((12, 128, 128), seed) for seed in range(4)]), "TZYX")
    options = ["--iterations", 60, "--tile-size", 12, 64, 64]
    assert run(*job(*options, "-o", "local.tif")) == 0
    with two_workers() as (client, workers):
        process = start(*job(*options, "-o", "far.tif", "--scheduler", client.scheduler.address))

        def midway():
            drafts = list(Path().glob(".*.work.partial/*/.far*"))
            written = np.count_nonzero(np.fromfile(drafts[0], np.uint32)) if drafts else 0
            return written > 12 * 128 * 128 / 2 and all(client.processing().values())

        wait_until(midway, process)
        workers[1].kill()
        assert process.wait() == 0, process.communicate()
    np.testing.assert_array_equal(tifffile.imread("far.tif"), tifffile.imread("local.tif"))
    np.testing.assert_array_equal(columns("far_tau.csv"), columns("local_tau.csv"))


def test_no_pixels_pass_through_the_client_and_one_limit_gives_the_same_tiles(client, monkeypatch):
    for name in "ab":
        write(Path(f"raw/{name}.tif"), recorded((24, 160, 200), ord(name)))
    batch = [
        "deconvolve",
        "raw",
        "--psf",
        "psf.tif",
        *FLAGS,
        "--max-memory",
        "280MB",
        "--keep",
        2,
        "--bits",
        16,
    ]
    local = start(*batch, "-o", "local")
    assert local.wait() == 0, local.communicate()
    with monkeypatch.context() as patch:
        patch.setattr(FilePixels, "__getitem__", None)
        patch.setattr(Output, "__setitem__", None)
        assert run(*batch, "-o", "far", "--report", "--scheduler", client.scheduler.address) == 0
    assert "tile_size" in Path("far/a_deconvolved_settings.toml").read_text()
    for name in ("a_deconvolved.tif", "b_deconvolved.tif", "b_deconvolved_iterates.tif"):
        np.testing.assert_array_equal(tifffile.imread(f"far/{name}"), tifffile.imread(f"local/{name}"))


def test_python_takes_a_client_and_arrays(client):
    image = np.stack([recorded((8, 70, 70), seed) for seed in range(2)])
    options = {"axes": "CZYX", "method": "rl", "stop": "tau", "tau": 0.01, "tile_size": 40, "keep": 4}
    local, far = (restored(image, scheduler=where, **options) for where in (None, client))
    for key in ("deconvolved", "iterates"):
        np.testing.assert_array_equal(far.images[key].to_array(), local.images[key].to_array())
    assert client.status == "running" and any("2 worker(s)" in line for line in far.log)


def test_a_bad_file_fails_alone(client):
    write(Path("raw/a.tif"), recorded())
    write(Path("raw/b.tif"), np.full((10, 40, 44), np.inf, np.float32))
    batch = rltv_fiji.deconvolve_files(sources="raw", psf="psf.tif", output="out", scheduler=client, **FIXED)
    assert batch.failures == 1 and [row["message"][:17] for row in summary()] == ["", "The image has NaN"]


def test_cancelling_frees_the_workers(client):
    write(Path("in.tif"), recorded())

    def iterating():
        return bool(list(Path().glob(".*.work.partial/*/.*"))) and any(client.call_stack().values())

    with pytest.raises(rltv_fiji.Cancelled):
        rltv_fiji.deconvolve_files(
            sources="in.tif",
            psf="psf.tif",
            scheduler=client,
            cancel=iterating,
            **FIXED | {"iterations": 100_000},
        )
    wait_until(lambda: not any(client.run(lambda dask_worker: len(dask_worker.active_keys)).values()))
    assert names() == ["in.tif", "psf.tif"]


def test_a_worker_that_cannot_see_the_files_says_what_it_needs():
    image = rltv_fiji.read(write(Path("in.tif"), recorded()))
    unseen = [pickle.dumps(Order(image.stack)), pickle.dumps(Order(print, file=Path("elsewhere")))]
    Path("in.tif").unlink()
    for order in unseen:
        with pytest.raises(rltv_fiji.RltvError, match="under the same paths"):
            carry_out(rltv_fiji.__version__, order)


def test_a_scheduler_that_goes_away_is_one_sentence():
    write(Path("in.tif"), recorded())
    with two_workers() as (client, _):
        process = start(
            *job("--method", "rl", "--iterations", 100_000, "-q", "--scheduler", client.scheduler.address)
        )
        wait_until(
            lambda: list(Path().glob(".*.work.partial/*/.*")) and any(client.processing().values()), process
        )
    assert process.communicate(timeout=120)[1] == "Error: The connection to the Dask scheduler was lost.\n"
    assert names() == ["in.tif", "psf.tif"]


def test_a_worker_of_another_version_is_named(client, monkeypatch, capsys):
    write(Path("in.tif"), recorded())
    monkeypatch.setattr(clusters, "__version__", "0.0")
    assert run(*job("--scheduler", client.scheduler.address)) == 1
    assert "not 0.0; install the same" in capsys.readouterr().err


def test_an_address_where_no_scheduler_answers(monkeypatch, capsys):
    write(Path("in.tif"), recorded())
    monkeypatch.setattr(clusters, "_CONNECT_S", 0.5)
    with socket.socket() as reserved:
        reserved.bind((LOOPBACK, 0))
        assert run(*job("--scheduler", f"tcp://{LOOPBACK}:{reserved.getsockname()[1]}")) == 1
    assert "No Dask scheduler answers" in capsys.readouterr().err and names() == ["in.tif", "psf.tif"]
