"""Time the PSF model, the distilling of beads and the preparing of a given PSF.

Run `python -m benchmarks.psf`. psfmodels is timed on the same grid where it is installed.
"""

import time
from contextlib import suppress
from functools import partial

import numpy as np

from benchmarks import phantoms
from rltv_fiji.commands.psf import distil_psf
from rltv_fiji.monitor import Monitor
from rltv_fiji.psf.model import Model
from rltv_fiji.psf.prepare import prepare_psf
from rltv_fiji.psf.psf import Psf
from rltv_fiji.psf.select import modelled_psf
from rltv_fiji.settings.psf import BeadSettings
from rltv_fiji.volume import Optics, Volume

VOXEL = (0.2, 0.065, 0.065)
QUIET = Monitor(on_message=lambda message: None)


def report(name, work):
    times = []
    for _ in range(3):
        wall, cpu = time.perf_counter(), time.process_time()
        shape = work().shape
        times.append((time.perf_counter() - wall, time.process_time() - cpu))
    wall, cpu = min(times)
    print(f"{name:44}{shape!s:>18}{wall:9.3f}{cpu:9.3f}", flush=True)


def model(kind, reach=(999, 999, 999), fill=False, **sample):
    optics = Optics(kind, 1.4, 1.518, 900 if kind == "two-photon" else 488, 520, 1.0)
    return Model(optics, **sample).kernel(VOXEL, reach, fill=fill)


def by_depth(kind):
    sample = Model(Optics(kind, 1.4, 1.518, 488, 520, 1.0), 1.33, 10)
    return np.array(modelled_psf(sample, VOXEL, (64, 512, 512), QUIET, by_depth=True).kernels)


def prepare(kernel):
    return prepare_psf(Psf((kernel,), VOXEL, "given"), VOXEL, (64, 512, 512), QUIET).kernel


def bead_field(side, count):
    rng = np.random.default_rng(0)
    bead = phantoms.psf("widefield")[3:37]
    light = np.zeros((34, side + 60, side + 60), "f4")
    for y, x in rng.integers(0, side, (count, 2)):
        light[:, y : y + 61, x : x + 61] += 1000 * bead / bead.max()
    counts = rng.poisson(light[:, 30:-30, 30:-30] + 5).astype("u2")
    return Volume.from_array(counts, voxel_size_um=phantoms.OPTICS["widefield"][0])


def distil(field):
    return distil_psf(BeadSettings(), QUIET, [field]).image


if __name__ == "__main__":
    print(f"{'':44}{'PSF':>18}{'seconds':>9}{'CPU':>9}")
    for kind in ("confocal", "widefield", "spinning-disk", "two-photon"):
        report(f"model, {kind}", partial(model, kind))
        report("  the same, 10 µm into water", partial(model, kind, sample_index=1.33, depth_um=10))
    for kind in ("confocal", "widefield"):
        report(f"model, {kind}, 64 planes by depth", partial(by_depth, kind))
    report("model, widefield, on a fixed grid", partial(model, "widefield", (32, 64, 64), True))
    with suppress(ImportError):
        import psfmodels

        lens = {"NA": 1.4, "ni": 1.518, "ni0": 1.518, "ns": 1.518}
        grid = {"nz": 65, "nx": 129, "dz": VOXEL[0], "dxy": VOXEL[2], "wvl": 0.52}
        report("  psfmodels", partial(psfmodels.vectorial_psf_centered, **grid, params=lens))
    for side, count in ((512, 40), (1024, 160)):
        report(f"beads, {count} in 34 × {side} × {side}", partial(distil, bead_field(side, count)))
    clean = phantoms.psf("widefield")
    raw = np.random.default_rng(0).poisson(2000 * clean / clean.max() + 100)
    for name, psf in (("clean", clean), ("raw", raw)):
        report(f"prepare a {name} PSF", partial(prepare, psf))
