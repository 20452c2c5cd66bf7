"""How much closer to the truth the default settings come than the recorded image, in dB of squared error.

    python -m benchmarks.quality [GROUP...]      groups: detectors, shapes, wrong-psf, processed, intensity

The limit at which an image counts as too sharp was set on `processed`.
"""

import logging
import sys
import time

import numpy as np
from scipy import ndimage, signal

import rltv_fiji
from benchmarks import phantoms

SHAPE = (24, 100, 110)


def scene(kind, optics="confocal", photons=100, shape=SHAPE, seed=11, psf=None):
    """Truth and noise-free image in photons, the PSF and the voxel size."""
    psf = phantoms.psf(optics) if psf is None else psf
    rng = np.random.default_rng(seed)
    world = OBJECTS[kind](rng, tuple(s + p - 1 for s, p in zip(shape, psf.shape, strict=True))).astype("f4")
    blurred = signal.fftconvolve(world, psf, "valid").clip(0)
    scale, background = 0.97 * photons / blurred.max(), 0.03 * photons
    inside = tuple(slice(p // 2, p // 2 + s) for s, p in zip(shape, psf.shape, strict=True))
    return world[inside] * scale + background, blurred * scale + background, psf, phantoms.OPTICS[optics][0]


def _nuclei(rng, shape):
    """Textured ellipsoids."""
    z, y, x = np.ogrid[: shape[0], : shape[1], : shape[2]]
    inside = np.zeros(shape, bool)
    for cz, cy, cx in rng.uniform(0, 1, (max(3, np.prod(shape) // 150_000), 3)) * shape:
        inside |= ((z - cz) / 9) ** 2 + ((y - cy) / 24) ** 2 + ((x - cx) / 18) ** 2 < 1
    texture = ndimage.gaussian_filter(rng.normal(size=shape), (0.8, 2, 2))
    return ndimage.gaussian_filter(inside * np.exp(0.4 * texture / texture.std()), 0.7)


def _holes(rng, shape):
    """A bright, even dye with a few small dark vesicles."""
    return 1.0 - ndimage.maximum_filter(rng.uniform(size=shape) < 2e-5, (2, 6, 6))


OBJECTS = phantoms.OBJECTS | {"nuclei": _nuclei, "holes": _holes}


def _with_hot_pixels(rng, light):
    image = rng.poisson(light)
    image[:, rng.integers(0, light.shape[1], 6), rng.integers(0, light.shape[2], 6)] = 4000
    return image


def _along_lines(rng, light):
    return ndimage.convolve1d(rng.poisson(light).astype("f4"), [0.12, 0.76, 0.12], axis=2)


DETECTORS = {  # name: what it records of the light, and its gain and offset
    "photon counts": (lambda rng, light: rng.poisson(light), 1, 0),
    "PMT": (lambda rng, light: rng.gamma(3 * rng.poisson(light), 14 / 3).round(), 14, 0),
    "PMT, slow amplifier": (_along_lines, 1, 0),
    "camera": (
        lambda rng, light: (0.5 * rng.poisson(light) + rng.normal(1600, 3, light.shape)).round(),
        0.5,
        1600,
    ),
    "read noise only": (lambda rng, light: light + rng.normal(0, 12, light.shape), 1, 0),
    "8-bit, 4 averaged": (lambda rng, light: (rng.poisson(4 * light) * 0.4).round().astype("u1"), 1.6, 0),
    "clipped at zero": (
        lambda rng, light: (3 * rng.poisson(light) - 12 + rng.normal(0, 3, light.shape)).clip(0),
        3,
        -12,
    ),
    "floats near 1e-7": (lambda rng, light: (rng.poisson(light) * 1e-9).astype("f4"), 1e-9, 0),
    "hot pixels": (_with_hot_pixels, 1, 0),
    "saturated": (lambda rng, light: (4 * rng.poisson(light)).clip(max=255).astype("u1"), 4, 0),
}


def widened(psf, factor):
    centre = np.array(psf.shape) // 2
    return ndimage.affine_transform(psf, np.full(3, 1 / factor), centre - centre / factor).clip(0)


def restored(image, psf, voxel):
    return rltv_fiji.deconvolve(image, psf, voxel_size_um=voxel)


def show(name, image, truth, psf, voxel):
    began = time.perf_counter()
    try:
        result = restored(image, psf, voxel)
    except rltv_fiji.InputError:
        print(f"{name:44}refused", flush=True)
        return
    chosen = result.settings
    print(
        f"{name:44}{phantoms.gain_db(result.image, image, truth):6.2f} dB"
        f"{time.perf_counter() - began:6.1f} s   "
        f"λ {chosen.lambda_:<8g} roughness {chosen.roughness:<8g} floor {chosen.floor:<4g} "
        f"{chosen.iterations:3} iterations",
        flush=True,
    )


def detectors(rng):
    for kind in ("nuclei", "filaments"):
        truth, light, psf, voxel = scene(kind)
        for name, (record, gain, offset) in DETECTORS.items():
            show(f"{kind}, {name}", record(rng, light), gain * truth + offset, psf, voxel)


def shapes(rng):
    for kind, photons in (("holes", 2000), ("cell", 3), ("spots", 20_000)):
        truth, light, psf, voxel = scene(kind, photons=photons)
        show(f"{kind}, {photons} photons", rng.poisson(light), truth, psf, voxel)
    for optics in phantoms.OPTICS:
        truth, light, psf, voxel = scene("cell", optics, shape=(4, 160, 160))
        show(f"{optics}, 4 planes", rng.poisson(light), truth, psf, voxel)
    focus = phantoms.psf("confocal")[10:11]
    truth, light, psf, voxel = scene("cell", shape=(12, 400, 400), psf=focus / focus.sum())
    show("2D", rng.poisson(light[6]), truth[6], psf[0], voxel)


def wrong_psf(rng):
    for kind, optics, photons in (
        ("cell", "confocal", 50),
        ("spots", "confocal", 2000),
        ("nuclei", "widefield", 2000),
    ):
        truth, light, psf, voxel = scene(kind, optics, photons)
        image = rng.poisson(light)
        for factor in (1, 0.9, 1.1):
            show(f"{kind}, {optics}, {photons}, PSF × {factor}", image, truth, widened(psf, factor), voxel)
        model = {"microscope": optics, "na": 1.2, "immersion_index": 1.33, "voxel_size_um": voxel}
        model |= {"excitation_nm": 488, "emission_nm": 520} | (
            {"pinhole_au": 1} if optics == "confocal" else {}
        )
        aberrated = rltv_fiji.model_psf(**model, sample_index=1.38, depth_um=10).image
        truth, light, _, _ = scene(kind, optics, photons, psf=aberrated)
        show(
            f"{kind}, {optics}, {photons}, aberration",
            rng.poisson(light),
            truth,
            rltv_fiji.model_psf(**model),
            voxel,
        )


def processed(rng):
    for kind, photons in (("cell", 15), ("shapes", 15), ("filaments", 500)):
        truth, light, psf, voxel = scene(kind, photons=photons)
        image = rng.poisson(light).astype("f4")
        versions = {
            "smoothed": ndimage.gaussian_filter(image, 1),
            "smoothed in xy": ndimage.gaussian_filter(image, (0, 1.5, 1.5)),
            "median": ndimage.median_filter(image, (1, 3, 3)),
            "resampled": ndimage.shift(
                ndimage.shift(image, (0, 0.4, 0.4), order=1, mode="nearest"), (0, -0.4, -0.4), mode="nearest"
            ),
            "denoised": rltv_fiji.denoise(image).image,
            "deconvolved": restored(image, psf, voxel).image,
            "noise-free": light,
        }
        for name, version in versions.items():
            show(f"{kind}, {photons}, {name}", version, truth, psf, voxel)


def brightness_series(optics, radius):
    """Six isolated spheres over a 1:20 range of brightness, and a box around each."""
    shape, voxel = (40, 110, 160), phantoms.OPTICS[optics][0]
    truth, boxes = np.zeros(shape), []
    z, y, x = np.ogrid[: shape[0], : shape[1], : shape[2]]
    for index, level in enumerate(np.geomspace(1, 20, 6)):
        cy, cx = 30 + 50 * (index // 3), 30 + 50 * (index % 3)
        truth[((z - 20) * voxel[0] / voxel[2]) ** 2 + (y - cy) ** 2 + (x - cx) ** 2 <= radius**2] = level
        boxes.append(np.s_[10:31, cy - 14 : cy + 15, cx - 14 : cx + 15])
    return truth, boxes, voxel


def above_surround(image, box):
    """The sum over a box, less the background that a frame of 8 pixels around it shows in the same planes."""
    inner = image[box].astype("f8")
    outer = image[box[0], *(slice(side.start - 8, side.stop + 8) for side in box[1:])].astype("f8")
    return inner.sum() - inner.size * (outer.sum() - inner.sum()) / (outer.size - inner.size)


def intensity(rng):
    for optics in phantoms.OPTICS:
        for radius in (2, 7):
            truth, boxes, voxel = brightness_series(optics, radius)
            psf = phantoms.psf(optics)
            light = signal.fftconvolve(truth, psf, "same").clip(0)
            for photons in (200, 2000):
                scale, background = photons / light.max(), 0.005 * photons
                image = 2 * rng.poisson(light * scale + background) + rng.normal(100, 2, light.shape)
                found = restored(image, psf, voxel).image / 2
                errors = [
                    100 * (above_surround(found, box) / (truth[box].sum() * scale) - 1) for box in boxes
                ]
                print(
                    f"{optics}, radius {radius}, {photons} photons: ",
                    *(f"{e:+5.1f}%" for e in errors),
                    flush=True,
                )


if __name__ == "__main__":
    logging.disable()
    groups = {f.__name__.replace("_", "-"): f for f in (detectors, shapes, wrong_psf, processed, intensity)}
    for group in sys.argv[1:] or groups:
        groups[group](np.random.default_rng(12))
