import itertools

import numpy as np
import pytest
from scipy import ndimage, special

import rltv_fiji
from tests import scenes
from tests.restore import thesis

PSF = scenes.gaussian()
TRUTH = scenes.points_and_sphere((12, 33, 38))
IMAGE = scenes.recorded(TRUTH + 20, PSF)


def run(image=IMAGE, psf=PSF, **options):
    return rltv_fiji.deconvolve(image, psf, voxel_size_um=scenes.VOXEL, **options)


@pytest.mark.parametrize("psf", [PSF, scenes.lopsided()], ids=["symmetric", "lopsided"])
@pytest.mark.parametrize(
    ("options", "terms"),
    [
        ({"method": "rl"}, {}),
        ({"method": "rltv", "lambda_": 0.01}, {"tv": 0.01}),
        ({"lambda_": 0.03}, {"tv": 0.03}),
        ({"method": "map", "temperature": 0.02}, {"temperature": 0.02}),
    ],
)
def test_classic_is_the_printed_iteration(psf, options, terms):
    expected = thesis.iterates(IMAGE, psf, scenes.VOXEL, 10, **terms)
    result = run(psf=psf, classic=True, iterations=10, **options)
    assert np.abs(result.image - expected[-1]).max() < 1e-3 * expected[-1].max()
    taus = [np.abs(new - old).sum() / old.sum() for old, new in itertools.pairwise(expected)]
    np.testing.assert_allclose(result.history["tau"], taus, rtol=1e-3)
    np.testing.assert_allclose(result.history["total_intensity"], np.sum(expected[1:], (1, 2, 3)), rtol=1e-4)


def test_classic_in_2d_with_unequal_pixels():
    image, psf = IMAGE[6], PSF[4] / PSF[4].sum()
    expected = thesis.iterates(image, psf, (0.12, 0.08), 8, tv=0.02)[-1]
    result = rltv_fiji.deconvolve(
        image, psf, voxel_size_um=(1, 0.12, 0.08), classic=True, lambda_=0.02, iterations=8
    )
    assert np.abs(result.image - expected).max() < 1e-3 * expected.max()


def test_history_measures_follow_their_formulas():
    result = run(method="rl", classic=True, iterations=3, truth=TRUTH)
    *_, start, last = thesis.iterates(IMAGE, PSF, scenes.VOXEL, 3)
    fit = ndimage.convolve(start, PSF.astype("f8"), mode="wrap")
    row = result.history[-1]
    assert row["iteration"] == 3 and row["seconds"] > 0
    assert row["fit_i_divergence"] == pytest.approx(special.kl_div(IMAGE, fit).sum(), rel=1e-3)
    assert row["mse"] == pytest.approx(np.square(last - TRUTH).sum(), rel=1e-4)
    assert row["i_divergence"] == pytest.approx(special.kl_div(TRUTH, last).sum(), rel=1e-4)


def test_a_threshold_stops_at_the_first_tau_below_it():
    result = run(method="rltv", lambda_=0.01, stop="tau", tau=2e-3)
    taus = result.history["tau"]
    assert taus[-1] < 2e-3 <= taus[:-1].min()
    assert "below 0.002" in result.stop_reason


def test_an_unreached_threshold_says_so():
    result = run(method="rl", stop="tau", tau=1e-9, max_iterations=7)
    assert len(result.history) == 7 and "limit of 7" in result.stop_reason


def test_the_minimum_rule_returns_the_iterate_with_the_least_tau():
    options = {"lambda_": 0.03, "classic": True}
    result = run(stop="tau-minimum", **options)
    least = int(result.history["tau"].argmin()) + 1
    assert least < len(result.history)
    np.testing.assert_array_equal(result.image, run(iterations=least, **options).image)
    assert f"iteration {least}:" in result.stop_reason


def test_kept_iterates_are_those_of_shorter_runs():
    options = {"lambda_": 0.01, "roughness": 0.01, "floor": 1}
    iterates = run(iterations=7, keep_every=3, **options).images["iterates"]
    assert [label.split(",")[0] for label in iterates.frame_labels] == [f"iteration {n}" for n in (3, 6, 7)]
    np.testing.assert_array_equal(iterates.stack(1), run(iterations=6, **options).image)


def test_momentum_fits_in_15_iterations_better_than_30_without():
    def misfit(**options):
        return run(method="rl", **options).history[-1]["fit_i_divergence"]

    assert misfit(iterations=15) < misfit(iterations=30, stop="tau")


@pytest.mark.parametrize("classic", [False, True])
@pytest.mark.parametrize(
    "options", [{"lambda_": 0.3}, {"lambda_": 1e4}, {"method": "map", "temperature": 50}]
)
def test_any_weight_gives_finite_light(options, classic):
    result = run(**{"method": "rltv"} | options, iterations=40, classic=classic).image
    assert np.isfinite(result).all() and result.min() >= 0


@pytest.mark.parametrize("classic", [False, True])
def test_map_at_a_high_temperature_settles_at_the_mean(classic):
    result = run(method="map", temperature=100, iterations=60, classic=classic, offset=0)
    np.testing.assert_allclose(result.image, IMAGE.mean(), rtol=0.1)
    assert result.history[-1]["tau"] < 1e-4


@pytest.mark.parametrize("factor", [3e-12, 7.0, 5e14])
@pytest.mark.parametrize(
    "options", [{"method": "rltv", "lambda_": 0.01}, {"method": "map", "temperature": 0.02}]
)
def test_the_result_scales_with_the_image(options, factor):
    plain = run(iterations=12, **options).image
    scaled = run((IMAGE * factor).astype("f4"), iterations=12, **options).image
    np.testing.assert_allclose(scaled / factor, plain, atol=1e-3 * plain.max())


def test_the_number_of_threads_changes_no_bit():
    results = [run(lambda_=0.01, roughness=0.01, floor=1, iterations=8, threads=n).image for n in (1, 2, 7)]
    assert all(np.array_equal(result, results[0]) for result in results)


@pytest.mark.parametrize("shape", [(1, 1, 1), (1, 1, 9), (2, 3, 1), (3, 2, 2), (40, 5, 4)])
@pytest.mark.parametrize("options", [{}, {"classic": True, "lambda_": 0.01, "iterations": 3}])
def test_the_smallest_shapes_run(shape, options):
    result = run(np.random.default_rng(0).poisson(50, shape), **options).image
    assert result.shape == shape and 25 < result.mean() < 75


def test_progress_rises_and_a_cancel_ends_the_run():
    seen = []
    with pytest.raises(rltv_fiji.Cancelled):
        run(
            method="rl",
            iterations=10_000,
            progress=lambda done, _: seen.append(done),
            cancel=lambda: len(seen) > 5,
        )
    assert seen == sorted(seen) and seen[0] < seen[-1] < 0.5


@pytest.mark.parametrize("value", [np.nan, np.inf])
def test_pixels_that_are_no_numbers_are_refused(value):
    image = IMAGE.astype("f4")
    image[5, 5, 5] = value
    with pytest.raises(rltv_fiji.InputError, match="NaN or infinite"):
        run(image)


def test_both_penalties_settle_under_a_psf_narrower_than_a_pixel():
    image = np.random.default_rng(0).poisson(np.kron([[20, 200], [200, 60]], np.ones((24, 24))))
    psf = scenes.gaussian((1, 3, 3), (1, 0.3, 0.3))[0]
    result = rltv_fiji.deconvolve(image, psf, lambda_=0.035, roughness=0.02, floor=0, iterations=40)
    assert result.history["tau"][-1] < 1e-3 and result.image.max() < image.max()


@pytest.mark.parametrize("threads", [3, 16])
def test_many_threads_over_many_slabs_change_no_bit(threads, monkeypatch):
    monkeypatch.setattr("rltv_fiji.compute.geometry._SLAB_PIXELS", 5000)
    image = np.tile(IMAGE, (12, 1, 1))
    options = {"voxel_size_um": scenes.VOXEL, "lambda_": 0.01, "roughness": 0.01, "floor": 1, "iterations": 6}
    one, many = (rltv_fiji.deconvolve(image, PSF, threads=count, **options) for count in (1, threads))
    np.testing.assert_array_equal(one.image, many.image)
    np.testing.assert_array_equal(one.history["tau"], many.history["tau"])
