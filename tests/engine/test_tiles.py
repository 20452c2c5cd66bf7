import math

import numpy as np
import pytest
from scipy import signal

from benchmarks import phantoms
from rltv_fiji import Volume
from rltv_fiji.engine import layout, workers
from rltv_fiji.engine.tiles import Axis, Tiling, choose_tiling
from rltv_fiji.errors import RltvError
from tests.engine.scenes import FIXED, apart, recorded, restored


@pytest.mark.parametrize("seed", range(40))
def test_cores_cover_the_stack_once_and_lie_a_halo_inside_their_windows(seed):
    rng = np.random.default_rng(seed)
    shape, periodic = tuple(rng.integers(1, 90, 3).tolist()), bool(seed % 2)
    axes = tuple(
        Axis(length, int(rng.integers(0, 12)), periodic, 1 + 7 * (seed % 3 == 0)) for length in shape
    )
    tiling = choose_tiling(axes, rng.integers(8, 60, 3).tolist(), lambda window: True)
    stack, covered = np.arange(math.prod(shape)).reshape(shape), np.zeros(shape, int)
    for tile in tiling.tiles:
        window = tile.read(stack)
        assert window.shape == tiling.window
        np.testing.assert_array_equal(window[tile.core_in_window], stack[tile.core])
        covered[tile.core] += 1
        for axis, span in zip(axes, tile.spans, strict=True):
            read = np.concatenate([np.arange(axis.length)[run] for run in span.runs])
            needed = np.arange(span.core.start - axis.halo, span.core.stop + axis.halo)
            assert np.isin(needed % axis.length if periodic else needed.clip(0, axis.length - 1), read).all()
    assert (covered == 1).all()
    assert choose_tiling(axes, tiling.size, lambda window: True) == tiling


@pytest.mark.parametrize("most", [60_000, 200_000, 900_000])
def test_the_chosen_tiling_is_the_least_work_that_fits(most):
    axes = (Axis(50, 10, False), Axis(170, 12, False), Axis(130, 12, False))
    every = [Tiling(axes, (z + 1, y + 1, x + 1)) for z, y, x in np.ndindex(6, 12, 12)]
    least = min(tiling.work for tiling in every if math.prod(tiling.window) <= most)
    assert choose_tiling(axes, None, lambda window: math.prod(window) <= most).work == pytest.approx(least)


def with_points_on_the_seams(optics, shape, tile_size):
    """Dense shapes, and bright points on both sides of each seam that these tiles have."""
    _, image, psf = phantoms.case("shapes", optics, 300, 3, shape)
    options = {"voxel_size_um": phantoms.OPTICS[optics][0]}
    tiling = restored(image, psf, tile_size=tile_size, **FIXED | {"iterations": 1}, **options).plan.tiling
    points = np.zeros(shape)
    for tile in tiling.tiles[1:]:
        corner = [part.start or (part.stop - part.start) // 2 for part in tile.core]
        points[tuple(corner)] = points[tuple(place - 1 for place in corner)] = 75 / psf.max()
    light = signal.fftconvolve(points, psf, "same").clip(0)
    return image + np.random.default_rng(0).poisson(light).astype(np.uint16), psf, options


@pytest.mark.parametrize(
    ("optics", "shape", "method"),
    [
        ("confocal", (16, 150, 130), {}),
        ("confocal", (16, 150, 130), {"method": "rltv", "lambda_": 0.01, "iterations": 50}),
        ("confocal", (16, 150, 130), {"method": "map", "temperature": 0.01, "iterations": 30}),
        ("confocal", (16, 200, 160), {"method": "rl", "iterations": 30, "classic": True}),
        ("confocal", (120, 48, 48), {"method": "rl", "iterations": 60}),
        ("widefield", (16, 64, 300), {"method": "rltv", "lambda_": 0.003, "iterations": 40}),
        ("widefield", (200, 32, 32), {"method": "rl", "iterations": 30}),
    ],
)
def test_seams_stay_within_one_percent_of_the_peak(optics, shape, method):
    image, psf, options = with_points_on_the_seams(optics, shape, 64)
    whole, tiled = (restored(image, psf, tile_size=size, **method, **options) for size in (None, 64))
    assert len(tiled.plan.tiling.tiles) > 1 == len(whole.plan.tiling.tiles)
    assert apart(tiled.image, whole.image) < 0.01
    for column in ("tau", "total_intensity", "fit_i_divergence"):
        np.testing.assert_allclose(tiled.history[column], whole.history[column], rtol=0.01)


def test_tiles_are_denoised_on_the_wavelet_grid_of_the_whole():
    image = recorded((16, 150, 130), photons=100)
    whole, tiled = (restored(image, tile_size=size, denoise=True, **FIXED).image for size in (None, 64))
    assert apart(tiled, whole) < 0.01


@pytest.mark.parametrize(
    "rule", [{"stop": "tau", "tau": 0.003}, {"stop": "tau-minimum", "max_iterations": 60}]
)
def test_a_tau_rule_finds_one_count_for_all_tiles(rule):
    image = recorded((8, 90, 70))
    image[:, 45:] = np.random.default_rng(1).poisson(4, image[:, 45:].shape)  # alone, it would stop elsewhere
    whole, tiled = (restored(image, method="rl", tile_size=size, **rule) for size in (None, 32))
    assert tiled.stop_reason[:30] == whole.stop_reason[:30]
    np.testing.assert_allclose(tiled.history["tau"], whole.history["tau"], rtol=0.002)
    assert apart(tiled.image, whole.image) < 0.002


def test_errors_iterates_and_copied_channels_cover_the_whole_stack():
    image = np.stack([recorded((8, 70, 70), seed) for seed in range(2)])
    options = FIXED | {"axes": "CZYX", "channels": 2, "keep_every": 2}
    truth = Volume.from_array(image[::-1], "CZYX")
    whole, tiled = (restored(image, truth=truth, tile_size=size, **options) for size in (None, 32))
    np.testing.assert_array_equal(tiled.image[0], image[0])
    np.testing.assert_allclose(tiled.history["mse"], whole.history["mse"], rtol=1e-3)
    assert apart(tiled.images["iterates"].to_array(), whole.images["iterates"].to_array()) < 1e-3


def test_hot_and_saturated_pixels_in_the_overlap_count_once():
    image = recorded((12, 96, 96), photons=60)
    image[3:6, 46:50, 46:50] = 4095
    image[8, 47, 20] = image[2, 70, 49] = 3000
    logs = [restored(image, tile_size=size, iterations=2).log for size in (None, 48)]
    for words in ("48 voxel(s)", "2 hot or dead"):
        assert [sum(words in line for line in log) for log in logs] == [1, 1]


def test_tiles_fit_the_card(monkeypatch):
    monkeypatch.setattr(layout, "bytes_needed", lambda geometry, *_: 70 * math.prod(geometry.field))
    monkeypatch.setattr(workers, "free_device_bytes", lambda device: 3_000_000)
    tiling = restored(recorded((10, 100, 100)), **FIXED).plan.tiling
    assert tiling.divided and 70 * math.prod(tiling.window) <= 3_000_000
    monkeypatch.setattr(workers, "free_device_bytes", lambda device: 100_000)
    with pytest.raises(RltvError, match=r"smallest tile needs .* free on the card"):
        restored(recorded((10, 100, 100)), **FIXED)
