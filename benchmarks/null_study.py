"""A study with no effect: files with equal puncta that differ only in what must not matter.

    python -m benchmarks.null_study [SEED]

All files go through one batch with default settings. Each line gives a file's puncta against the first's.
"""

import logging
import sys
import tempfile
from pathlib import Path

import numpy as np
from scipy import ndimage, signal

import rltv_fiji
from benchmarks import phantoms

PLACES = [(y, x) for y in range(14, 72, 19) for x in (14, 33, 52)]
PLANES, FIELD = 40, (86, 128)
WIDEFIELD = {"microscope": "widefield", "na": 1.2, "immersion_index": 1.33, "emission_nm": 520}


def light_of(optics, photons):
    """The photons expected of a layer of equal puncta in a dim pool, and those of two distant aggregates."""
    puncta, aggregates = np.zeros((2, PLANES, *FIELD))
    puncta[(PLANES // 2, *np.transpose(PLACES))] = 1
    puncta = ndimage.gaussian_filter(puncta, (0.7, 1.1, 1.1))
    puncta[PLANES // 2 - 3 : PLANES // 2 + 4, 4:82, 4:64] += 0.02 * puncta.max()
    aggregates[19:22, 14:20, 108:114] = aggregates[18:22, 60:68, 106:114] = 5 * puncta.max()
    # The widefield PSF reaches across the whole stack and field, as a real one does.
    psf = (
        phantoms.psf(optics)
        if optics == "confocal"
        else phantoms.debye(0.52, (0.25, 0.1, 0.1), (49, 221, 221))
    )
    puncta, aggregates = (signal.fftconvolve(each, psf, "same").clip(0) for each in (puncta, aggregates))
    return photons * (puncta / puncta.max() + 0.02), photons * aggregates / puncta.max()


def recordings(optics, photons, seed):
    rng, (puncta, aggregates) = np.random.default_rng(seed), light_of(optics, photons)

    def record(light=puncta, planes=28, offset=100):
        light = light[(PLANES - planes) // 2 :][:planes]
        return (2 * rng.poisson(light) + rng.normal(offset, 2.5, light.shape)).round().astype("u2")

    defects = record()
    defects[:, 30, 80], defects[:, 50, 90], defects[14, 10, 76:81], defects[9, 70, 75] = 9000, 0, 30000, 50000
    return {
        "plain": record(),
        "aggregates": record(puncta + aggregates),
        "clipped aggregates": record(puncta + aggregates).clip(max=100 + 6 * photons),
        "hot and dead pixels": defects,
        "another offset": record(offset=700),
        "fewer planes": record(planes=16),
        "more planes": record(planes=PLANES),
    }


def measures(image):
    """The puncta's mean light and lateral half width, and how many there seem to be."""
    middle = image[len(image) // 2 - 3 : len(image) // 2 + 4].sum(axis=0, dtype="f8")
    mean = np.mean([middle[y - 8 : y + 9, x - 8 : x + 9] for y, x in PLACES], axis=0)
    radius = np.hypot(*np.mgrid[-8:9, -8:9])
    ground = mean[(radius > 6) & (radius <= 8)].mean()
    mean -= ground
    fine = ndimage.zoom(mean, 8, order=3)
    width = np.sqrt(np.count_nonzero(fine > fine.max() / 2) / np.pi) / 8
    count = ndimage.label(middle[:, :70] - ground > mean.max() / 3)[1]
    return np.array([mean[radius <= 6].sum(), width, count])


def study(optics, photons, seed):
    """Each file's measures over those of the first."""
    files, voxel = recordings(optics, photons, seed), phantoms.OPTICS[optics][0]
    with tempfile.TemporaryDirectory() as folder:
        paths = [Path(folder, f"{number}.tif") for number in range(len(files))]
        for image, path in zip(files.values(), paths, strict=True):
            rltv_fiji.save(image, path, voxel_size_um=voxel)
        options = WIDEFIELD
        if optics == "confocal":
            options = {
                "psf": rltv_fiji.save(phantoms.psf(optics), Path(folder, "psf.tif"), voxel_size_um=voxel)[0]
            }
        batch = rltv_fiji.deconvolve_files(paths, output=Path(folder, "out"), **options)
        found = [measures(rltv_fiji.read(path).to_array()) for path in batch.outputs]
    return {name: own / found[0] for name, own in zip(files, found, strict=True)}


if __name__ == "__main__":
    logging.disable()
    print(f"{'':44}light  width  count")
    for optics in phantoms.OPTICS:
        for photons in (100, 1000):
            for name, ratios in study(optics, photons, int(sys.argv[1]) if sys.argv[1:] else 0).items():
                print(
                    f"{f'{optics}, {photons} photons':24}{name:20}",
                    *(f"{r:5.3f} " for r in ratios),
                    flush=True,
                )
