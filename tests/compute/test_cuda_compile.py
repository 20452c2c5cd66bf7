"""NVIDIA's own compilers take each kernel to machine code, which needs no card."""

import re
import subprocess
import sys
from importlib.metadata import files
from importlib.util import find_spec
from types import SimpleNamespace

import numba
import pytest

from tests.compute.cuda_host import HostCard, problem, solver_on
from tests.conftest import skip_outside_ci

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="The test extra has the compilers on Linux.")


@pytest.fixture(scope="module")
def launches():
    """The arguments that the solver gives each kernel."""
    if not find_spec("numba_cuda"):
        skip_outside_ci("No numba-cuda: install the test extra.")
    card = HostCard()
    solver_on(card, problem())
    return card.launches


@pytest.mark.parametrize("name", ["compare", "update", "mirror", "fold", "convolve"])
def test_a_kernel_compiles_to_single_precision_in_registers(name, launches, monkeypatch, tmp_path):
    from numba import cuda

    from rltv_fiji.compute.cuda import kernels

    # Numba asks the card for its generation when one function calls another.
    h100 = SimpleNamespace(compute_capability=(9, 0))
    monkeypatch.setattr("numba.cuda.dispatcher.get_current_device", lambda: h100)
    kernel, signature = getattr(kernels, name), (numba.typeof(launches[name]),)
    ptx, _ = cuda.compile_ptx(kernel.py_func, signature, cc=(9, 0), fastmath=kernel.targetoptions["fastmath"])
    assert "st.global" in ptx
    assert not re.findall(r"\.f64\b|\.local\b|\bcall\b|\b(?:atom|red|bar)\.", ptx)

    (tmp_path / "kernel.ptx").write_text(ptx)
    ptxas = next(file.locate() for file in files("nvidia-cuda-nvcc-cu12") if file.name == "ptxas")
    command = [ptxas, "--verbose", "--gpu-name=sm_90", "kernel.ptx"]
    report = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=True).stderr
    assert " 0 bytes spill stores" in report
    assert int(re.search(r"Used (\d+) registers", report)[1]) <= 80  # three blocks fit a multiprocessor
