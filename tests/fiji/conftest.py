import os
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest
import tifffile
from scipy.ndimage import gaussian_filter

import rltv_fiji
from rltv_fiji.errors import RltvError
from rltv_fiji.fiji.setup.hosts import find_runtime, has_display
from rltv_fiji.fiji.setup.jvm import IMAGEJ, fetch_jar
from tests.conftest import skip_outside_ci
from tests.fiji.build_classes import compile_classes
from tests.fiji.hosting import Hosted

VOXEL = (0.2, 0.08, 0.08)


@pytest.fixture(scope="session")
def ij_jar():
    try:
        find_runtime(None)
        return fetch_jar(IMAGEJ)
    except RltvError as error:
        skip_outside_ci(str(error))


@pytest.fixture(scope="session")
def display():
    """A screen of the tests' own where there is Xvfb, so that no window takes the developer's focus."""
    if not shutil.which("Xvfb"):
        if not has_display():
            skip_outside_ci("No display: install Xvfb, for example with 'apt install xvfb'.")
        yield {}
        return
    command = ["Xvfb", "-displayfd", "1", "-screen", "0", "1400x1000x24", "-nolisten", "tcp", "-noreset"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, text=True) as server:
        yield {"DISPLAY": f":{server.stdout.readline().strip()}"}
        server.terminate()


@pytest.fixture(scope="session")
def fiji_home():
    if "FIJI_HOME" not in os.environ:
        pytest.skip("Set FIJI_HOME to the folder of an ImageJ2 or a Fiji.")
    return Path(os.environ["FIJI_HOME"])


def private_home(folder, heap="400m"):
    """Keeps ImageJ's preferences and our files out of the developer's own."""
    return {
        "JAVA_TOOL_OPTIONS": f'"-Duser.home={folder}" -Xmx{heap} -XX:TieredStopAtLevel=1',
        "PYTHONDONTWRITEBYTECODE": "",  # or each command of the installed menu would compile its modules anew
        "XDG_CACHE_HOME": str(folder / "cache"),
        "XDG_DATA_HOME": str(folder / "data"),
    }


def make_host(kind, request, parent):
    """A copy to install into: 'plain' is ImageJ as it is downloaded, 'imagej2' is FIJI_HOME's jars."""
    folder = parent / "Fiji µ [x]"
    (folder / "plugins").mkdir(parents=True)
    if kind == "plain":
        shutil.copy(request.getfixturevalue("ij_jar"), folder / "ij.jar")
    else:
        shutil.copytree(request.getfixturevalue("fiji_home") / "jars", folder / "jars")
    return folder


HOSTS = ["plain", pytest.param("imagej2", marks=pytest.mark.imagej2)]


@pytest.fixture(params=HOSTS)
def host(request, tmp_path):
    return make_host(request.param, request, tmp_path)


DESKS = [
    pytest.param((kind, route), id=f"{kind}-{route}", marks=marks)
    for kind, marks in {"plain": (), "imagej2": pytest.mark.imagej2}.items()
    for route in ("in-process", "installed")
]


def only(route):
    """For a test that the other route adds nothing to. Parameters of its own would restart ImageJ."""

    def decorate(test):
        test.route = route
        return test

    return decorate


def pytest_collection_modifyitems(items):
    def is_wanted(item):
        route = getattr(getattr(item, "function", None), "route", None)
        return route is None or route in item.callspec.params["desk"]

    items[:] = filter(is_wanted, items)


@pytest.fixture(scope="session")
def classes(ij_jar, tmp_path_factory):
    """Compiled from the Java source. The tests that start `rltv-fiji` itself run the shipped ones."""
    if not shutil.which("javac"):
        skip_outside_ci("No Java compiler: install a JDK, for example with 'apt install default-jdk'.")
    folder = tmp_path_factory.mktemp("classes")
    compile_classes(folder)
    return folder


@pytest.fixture(scope="session", params=DESKS)
def desk(request, display, classes, tmp_path_factory):
    kind, route = request.param
    home = tmp_path_factory.mktemp("imagej")
    hosted = Hosted(route, make_host(kind, request, home), display | private_home(home), classes)
    yield hosted
    hosted.stop()


@pytest.fixture
def headless(request, tmp_path):
    hosted = Hosted("headless", make_host("plain", request, tmp_path), private_home(tmp_path))
    yield hosted
    hosted.stop()


@pytest.fixture(scope="module")
def gateway(fiji_home, tmp_path_factory):
    hosted = Hosted("gateway", fiji_home, private_home(tmp_path_factory.mktemp("gateway")))
    yield hosted
    hosted.stop()


def save_stack(path, array, axes="ZYX", voxel=VOXEL, **metadata):
    metadata = {"axes": axes, "unit": "micron", "spacing": voxel[0]} | metadata
    tifffile.imwrite(path, array, imagej=True, resolution=(1 / voxel[2], 1 / voxel[1]), metadata=metadata)
    return path


def blurred_points(shape=(10, 32, 40), seed=0):
    rng = np.random.default_rng(seed)
    truth = np.zeros(shape)
    truth[tuple(rng.integers(2, size - 2, 12) for size in shape)] = 20_000
    return rng.poisson(gaussian_filter(truth, 1.3) + 5).astype(np.uint16)


def gaussian_psf(sigma=1.3):
    point = np.zeros((11, 13, 13), np.float32)
    point[5, 6, 6] = 1
    return gaussian_filter(point, sigma)


@pytest.fixture
def files(tmp_path):
    """A folder with cell.tif and psf.tif, whose name is a trial for any quoting."""
    folder = tmp_path / "day 1 [5 µm] it's"
    folder.mkdir()
    save_stack(folder / "cell.tif", blurred_points())
    save_stack(folder / "psf.tif", gaussian_psf())
    return folder


FIXED = {"method": "rltv", "lambda_": 0.01, "iterations": 5}
FIXED_OPTIONS = "method=rltv lambda=0.01 iterations=5"


def restored(stack, psf=None, **options):
    """What the Python call gives."""
    psf = gaussian_psf() if psf is None else psf
    return rltv_fiji.deconvolve(stack, psf, voxel_size_um=VOXEL, **FIXED | options).image
