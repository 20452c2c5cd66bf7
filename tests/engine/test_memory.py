import gc
import socket
import subprocess
import sys
import tracemalloc
from types import SimpleNamespace

import numpy as np
import pytest

import rltv_fiji
from rltv_fiji.engine import memory, targets
from rltv_fiji.engine.memory import free_in_cgroups
from rltv_fiji.errors import InputError
from tests.cli.jobs import peak_bytes
from tests.engine.scenes import FIXED, FLAGS, apart, recorded, restored, small_psf, write


def group(folder, files):
    folder.mkdir(parents=True, exist_ok=True)
    for name, text in files.items():
        (folder / f"memory.{name}").write_text(f"{text}\n")


def test_the_limit_of_a_parent_group_counts_and_its_file_cache_is_free(tmp_path):
    (tmp_path / "own").write_text("0::/slurm/job/step\n")
    group(
        tmp_path / "slurm/job",
        {"max": 1000, "current": 700, "stat": "anon 200\nactive_file 400\ninactive_file 100"},
    )
    group(tmp_path / "slurm/job/step", {"max": "max", "current": 700, "stat": "inactive_file 500"})
    assert list(free_in_cgroups(tmp_path / "own", tmp_path)) == [800]


def test_a_container_of_version_1_has_its_limit_at_the_root(tmp_path):
    (tmp_path / "own").write_text("5:cpu,cpuacct:/docker/a\n4:memory:/docker/a\n")
    group(
        tmp_path / "memory", {"limit_in_bytes": 900, "usage_in_bytes": 300, "stat": "total_inactive_file 100"}
    )
    assert list(free_in_cgroups(tmp_path / "own", tmp_path)) == [700]
    assert list(free_in_cgroups(tmp_path / "absent", tmp_path)) == []


def test_a_limit_with_no_unit_is_explained():
    with pytest.raises(InputError, match=r"limit of 2 bytes .* such as 2GB"):
        restored(recorded(), max_memory=2)


def test_one_limit_gives_one_room_however_the_process_started(monkeypatch):
    monkeypatch.setattr(memory, "free_bytes", lambda: 10**12)

    def room(held):
        monkeypatch.setattr(memory.psutil.Process, "memory_info", lambda _: SimpleNamespace(rss=held))
        return memory.room_in_process(2 * 10**9)

    assert room(120e6) == room(180e6) == memory.room_within(2 * 10**9) > room(1e9) + 600e6


@pytest.fixture
def short_of_memory(monkeypatch, tmp_path):
    """A container that leaves 20 MB for arrays."""
    monkeypatch.setattr(targets.platformdirs, "user_cache_path", lambda *_, **__: tmp_path)
    return lambda: monkeypatch.setattr(memory, "free_in_cgroups", lambda: [1])


def test_by_default_a_job_fits_what_is_free_and_large_results_lie_on_disk(short_of_memory, tmp_path):
    image = recorded((24, 290, 300))
    whole = restored(image, keep_every=2, **FIXED)
    with subprocess.Popen([sys.executable, "-c", ""]) as ended:
        (tmp_path / "results" / f"{socket.gethostname()}@{ended.pid}@left" / "over").mkdir(parents=True)
    short_of_memory()
    tiled = restored(image, keep_every=2, **FIXED)
    assert tiled.plan.tiling.divided and len(list(tmp_path.glob("results/*/*"))) == 3
    assert apart(tiled.image, whole.image) < 1e-3
    assert apart(tiled.images["iterates"].to_array(), whole.images["iterates"].to_array()) < 1e-3
    np.testing.assert_array_equal(restored(image, settings=tiled.settings).image, tiled.image)
    del tiled
    gc.collect()
    assert not list(tmp_path.glob("results/*"))


def test_a_plane_in_a_few_tiles_draws_no_warning(short_of_memory):
    short_of_memory()
    result = restored(recorded((1, 800, 800))[0], **FIXED)
    assert result.plan.tiling.divided and not any("Memory is short" in line for line in result.log)


def traced_peak(job):
    job()  # imports and kernels
    tracemalloc.start()
    try:
        job()
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


def test_a_call_on_an_array_stays_within_32_bytes_a_voxel():
    image = np.tile(recorded((64, 64, 64)), (1, 8, 8))
    assert traced_peak(lambda: restored(image, threads=2, **FIXED | {"iterations": 2})) < 32 * image.size


def test_memory_is_flat_over_a_time_series(tmp_path):
    stack, psf = recorded((32, 64, 64)), write(tmp_path / "psf.tif", small_psf())

    def peak(count):
        path = write(tmp_path / "series.tif", np.tile(stack, (count, 1, 1, 1)), "TZYX")
        options = FIXED | {"iterations": 2, "overwrite": True, "threads": 1}
        return traced_peak(lambda: rltv_fiji.deconvolve_files(sources=path, psf=psf, **options))

    assert peak(50) - peak(2) < 8 * stack.size  # less than two results more, for 48 time points more


@pytest.mark.skipif(sys.platform != "linux", reason="Reads the peak as Linux reports it.")
@pytest.mark.parametrize("more", [[], ["--keep", "2", "--bits", "16", "--report"]])
def test_the_process_stays_under_its_limit(tmp_path, more):
    image = write(tmp_path / "in.tif", np.tile(recorded((48, 128, 128)), (1, 5, 5)))
    common = ["deconvolve", image, "--psf", write(tmp_path / "psf.tif", small_psf()), *FLAGS]
    free = peak_bytes(*common, "-o", tmp_path / "whole.tif")
    assert peak_bytes(*common, "-o", tmp_path / "tiled.tif", "--max-memory", "420MB", *more) < 420e6 < free
    tiled, whole = (rltv_fiji.read(tmp_path / name).to_array() for name in ("tiled.tif", "whole.tif"))
    assert apart(tiled, whole) < 1e-3
