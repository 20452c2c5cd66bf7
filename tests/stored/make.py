"""Write the files under `v0.1/`, which stand for what users stored with version 0.1 (commit b999f0d).

    PYTHONPATH=CHECKOUT_OF_b999f0d python make.py NEW_FOLDER

The files are committed and must not be made again with a later version. They are as 0.1 wrote them, but
for one edit: 0.1 writes absolute paths into settings files and a batch's summary, and this script makes
those relative. Receipts and images hold no paths, and are untouched.
"""

import os
import shutil
import sys
from pathlib import Path

import numpy as np
from scipy import ndimage

import rltv_fiji
from rltv_fiji.volume import Channel, Optics, Volume

VOXEL = (0.2, 0.068, 0.06)
GREEN = Channel(
    "α-tubulin", (0, 255, 0), Optics("confocal", 1.4, 1.518, 488, 520, 1.0, sources={"na": "lens"})
)
RED = Channel("actin", (255, 0, 64), Optics("confocal", 1.4, 1.518, 561, 600, None, 55, 120))
CAMERA = Channel("DAPI", (0, 0, 255), Optics("widefield", 1.2, 1.333, None, 460))
RUNS = {
    "confocal_auto_modelled": {},
    "confocal_auto_given": {},
    "confocal_rltv_given": {"method": "rltv", "lambda_": 0.004, "iterations": 8},
    "confocal_map_modelled": {"method": "map", "iterations": 8},
    "confocal_classic_given": {"method": "rltv", "lambda_": 0.002, "iterations": 8, "classic": True},
    "widefield_auto_modelled": {},
    "widefield_rltv_given": {"method": "rltv", "lambda_": 0.004, "iterations": 8},
}


def record(path, seed, channels, shape=(8, 20, 20), frames=1, photons=150):
    """Save points and a slab on a faint background, blurred and with photon noise."""
    rng = np.random.default_rng(seed)
    truth = 20.0 * (rng.uniform(size=(frames, len(channels), *shape)) < 4e-3)
    truth[..., shape[1] // 4 : shape[1] // 2, shape[2] // 3 : 2 * shape[2] // 3] += 0.5
    blurred = ndimage.gaussian_filter(truth, (0, 0, 1.2, 1.3, 1.6))
    if channels == (CAMERA,):  # out-of-focus haze
        blurred = ndimage.gaussian_filter(blurred, (0, 0, 2, 1.5, 1.5)) + blurred.mean()
    counts = rng.poisson(photons * (blurred + 0.03)).astype(np.uint16)
    volume = Volume(counts, VOXEL, channels, frame_interval_s=1.5 if frames > 1 else None)
    rltv_fiji.save(volume, path, bits="16")


def write_results():
    """One result of two channels and two time points in every format, and its pixels as NumPy files."""
    record("results/series.tif", 1, (GREEN, RED), shape=(3, 10, 12), frames=2)
    options = {"method": "rltv", "lambda_": [0.004, 0.002], "iterations": [3, 5], "offset": 0}
    arguments = ("results/series.tif", "settings/confocal_psf.tif")
    in_memory = rltv_fiji.deconvolve(*arguments, keep_every=2, **options)
    for name, volume in in_memory.images.items():
        np.save(f"results/{name}.npy", volume.pixels[...])
    for suffix in ("tif", "ome.tif", "ome.zarr"):
        rltv_fiji.deconvolve_files(
            *arguments, f"results/32.{suffix}", keep_every=2, overwrite=True, **options
        )
        rltv_fiji.deconvolve_files(*arguments, f"results/16.{suffix}", bits="16", overwrite=True, **options)


def write_settings():
    """Inputs, PSFs from `psf model`, and a settings file with its result for each of `RUNS`."""
    for seed, (microscope, channel) in enumerate({"confocal": GREEN, "widefield": CAMERA}.items(), 2):
        record(f"settings/{microscope}.tif", seed, (channel,))
        psf = rltv_fiji.model_psf(f"settings/{microscope}.tif", size=(7, 9, 11))
        rltv_fiji.save(psf, f"settings/{microscope}_psf.tif")
    for name, options in RUNS.items():
        microscope, _, origin = name.split("_")
        psf = f"settings/{microscope}_psf.tif" if origin == "given" else None
        rltv_fiji.deconvolve_files(f"settings/{microscope}.tif", psf, f"settings/{name}.tif", **options)


def write_batch():
    """A finished batch of two files, and a much dimmer file to add to it."""
    for seed, name in enumerate("ab", 4):
        record(f"batch/raw/{name}.tif", seed, (GREEN,))
    record("batch/added.tif", 6, (GREEN,), photons=15)
    shutil.copy("settings/confocal_psf.tif", "batch/psf.tif")
    assert not rltv_fiji.deconvolve_files("batch/raw", "batch/psf.tif", "batch/restored").failures


def make_paths_relative():
    for path in [*Path().rglob("*.toml"), Path("batch/restored/rltv_summary.csv")]:
        way_up = "../" * (len(path.parts) - 1)
        content = path.read_bytes().replace(f"{path.parent.absolute()}/".encode(), b"")
        path.write_bytes(content.replace(f"{Path.cwd()}/".encode(), way_up.encode()))


if __name__ == "__main__":
    Path(sys.argv[1]).mkdir()
    os.chdir(sys.argv[1])
    write_settings()
    write_results()
    write_batch()
    make_paths_relative()
