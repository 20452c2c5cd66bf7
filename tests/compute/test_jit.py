import os
import subprocess
import sys

SURVEY = "import numpy, rltv_fiji.restore.levels as s; print(s.measure(numpy.full((4, 9, 9), 7))[0].mean)"


def survey(**environment):
    done = subprocess.run(
        [sys.executable, "-c", SURVEY],
        env=os.environ | environment,
        capture_output=True,
        text=True,
        check=True,
    )
    assert round(float(done.stdout)) == 7
    return done.stderr


def test_compiling_is_announced_and_then_skipped(tmp_path):
    assert survey(NUMBA_CACHE_DIR=str(tmp_path)).count("Compiling") == 1
    assert survey(NUMBA_CACHE_DIR=str(tmp_path)) == ""


def test_kernels_run_with_nowhere_to_keep_them():
    only_in_cache_dir = {"NUMBA_CACHE_LOCATOR_CLASSES": "UserProvidedCacheLocator", "NUMBA_CACHE_DIR": ""}
    assert "Compiling" in survey(**only_in_cache_dir)
