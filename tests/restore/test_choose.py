import numpy as np
import pytest
from scipy import ndimage, signal

import rltv_fiji
from benchmarks import phantoms, quality
from rltv_fiji.monitor import Monitor
from rltv_fiji.psf.psf import Psf
from rltv_fiji.restore.auto.regions import informative_regions, noise_sample
from rltv_fiji.restore.auto.risk import SIGNS, RegionRisk
from rltv_fiji.restore.levels import measure
from rltv_fiji.restore.loop import richardson_lucy
from rltv_fiji.restore.noise.detector import Detector
from rltv_fiji.restore.recipe import Recipe
from tests import scenes

SHAPE = (16, 64, 64)


def scene(kind, photons=100):
    truth, light, psf, voxel = quality.scene(kind, photons=photons, shape=SHAPE, seed=21)
    return truth, np.random.default_rng(22).poisson(light), light, psf, voxel


def gain(image, truth, psf, voxel, **options):
    return phantoms.gain_db(
        rltv_fiji.deconvolve(image, psf, voxel_size_um=voxel, **options).image, image, truth
    )


@pytest.mark.parametrize(("kind", "photons"), [("shapes", 200), ("filaments", 40), ("nuclei", 15)])
def test_the_default_beats_plain_rl_stopped_with_the_truth(kind, photons):
    truth, image, _, psf, voxel = scene(kind, photons)
    plain = rltv_fiji.deconvolve(image, psf, truth, voxel_size_um=voxel, method="rl", iterations=40)
    tuned = 10 * np.log10(np.square(image - truth).sum() / plain.history["mse"].min())
    assert gain(image, truth, psf, voxel) > tuned + 0.5


def test_the_estimated_error_follows_the_true_one():
    truth, image, _, psf, voxel = scene("nuclei", 30)
    problem, counts = scenes.problem(image, psf, voxel), [2, 4, 8, 16, 32, 64]
    risk = RegionRisk(problem, np.ones(SHAPE[1:], "f4"), Detector(), Recipe(), lambda stack: stack)
    twins = [risk.twins(problem.solver(Recipe()), Recipe(), sign, counts) for sign in SIGNS]
    estimated = [terms.misfit + terms.followed_noise for terms in map(risk.terms, *twins)]
    true = [
        np.square(richardson_lucy(problem, Recipe(iterations=n), Monitor()).image - truth).sum()
        for n in counts
    ]
    assert np.argmin(estimated) == np.argmin(true) not in (0, len(counts) - 1)


def test_edges_get_tv_and_spots_get_smoothness():
    shapes, spots = (
        rltv_fiji.deconvolve(image, psf, voxel_size_um=voxel).settings
        for _, image, _, psf, voxel in (scene("shapes", 300), scene("spots", 300))
    )
    assert shapes.lambda_ > 0 and spots.lambda_ == 0 and spots.roughness > 0


def test_the_chosen_settings_repeat_the_result_with_any_number_of_threads():
    _, image, _, psf, voxel = scene("cell")
    first = rltv_fiji.deconvolve(image, psf, voxel_size_um=voxel, threads=1)
    again = rltv_fiji.deconvolve(image, psf, settings=first.settings)
    assert "tuning" in first.tables and "tuning" not in again.tables
    np.testing.assert_array_equal(again.image, first.image)
    np.testing.assert_array_equal(
        rltv_fiji.deconvolve(image, psf, voxel_size_um=voxel, threads=3).image, first.image
    )


@pytest.mark.parametrize(
    ("given", "expected"),
    [
        ({"method": "rltv"}, {"roughness": None, "floor": 0}),
        ({"lambda_": 0.004}, {"lambda_": 0.004}),
        ({"iterations": 6, "floor": 0.3}, {"iterations": 6, "floor": 0.3}),
        ({"method": "rl"}, {"lambda_": None}),
    ],
)
def test_what_is_given_stays_and_the_rest_is_chosen(given, expected):
    truth, image, _, psf, voxel = scene("shapes")
    result = rltv_fiji.deconvolve(image, psf, voxel_size_um=voxel, **given)
    assert {name: getattr(result.settings, name) for name in expected} == expected
    assert len(result.history) == result.settings.iterations
    assert given.get("method") == "rl" or result.settings.lambda_ > 0
    assert phantoms.gain_db(result.image, image, truth) > 1


@pytest.mark.parametrize("name", quality.DETECTORS)
def test_every_detector_gains(name):
    truth, _, light, psf, voxel = scene("filaments")
    record, scale, offset = quality.DETECTORS[name]
    assert (
        gain(record(np.random.default_rng(0), light), scale * truth + offset, psf, voxel, max_iterations=15)
        > 4
    )


def test_a_cameras_offset_is_not_light():
    _, image, _, psf, voxel = scene("cell")
    plain, lifted = (rltv_fiji.deconvolve(image + level, psf, voxel_size_um=voxel) for level in (0, 5000))
    locked = rltv_fiji.deconvolve(image + 300, psf, settings=lifted)
    for result, level in ((lifted, 5000), (locked, 300)):
        assert np.linalg.norm(result.image - level - plain.image) < 0.01 * np.linalg.norm(plain.image)


@pytest.mark.parametrize("factor", [0.9, 1.1])
def test_a_psf_of_the_wrong_width_still_gains(factor):
    truth, image, _, psf, voxel = scene("filaments", 500)
    assert gain(image, truth, quality.widened(psf, factor), voxel) > 4


@pytest.mark.parametrize(
    "process", [lambda light, _: light, lambda _, image: ndimage.gaussian_filter(1.0 * image, 1)]
)
def test_data_without_usable_noise_get_cautious_settings(process):
    truth, image, light, psf, voxel = scene("cell", 50)
    given = process(light, image)
    result = rltv_fiji.deconvolve(given, psf, voxel_size_um=voxel)
    assert any("cautious" in line for line in result.log)
    assert phantoms.gain_db(result.image, given, truth) > 1


def test_small_dark_holes_are_not_filled_up_to_the_background():
    truth = np.full(SHAPE, 1000.0)
    truth[7:9, 30:36, 30:36] = 0
    image = scenes.recorded(truth, scenes.gaussian())
    result = rltv_fiji.deconvolve(image, scenes.gaussian(), voxel_size_um=scenes.VOXEL).image
    assert result[7:9, 32:34, 32:34].mean() < 0.7 * image[7:9, 32:34, 32:34].mean()


def test_objects_over_a_1_to_20_range_keep_their_intensity():
    truth, boxes, voxel = quality.brightness_series("confocal", radius=5)
    truth, psf = truth * 40, phantoms.psf("confocal")
    rng = np.random.default_rng(1)
    photons = rng.poisson(signal.fftconvolve(truth, psf, "same").clip(0) + 2)
    result = rltv_fiji.deconvolve(2 * photons + rng.normal(100, 2, truth.shape), psf, voxel_size_um=voxel)
    found = (result.image - 100) / 2 - 2
    np.testing.assert_allclose(
        [found[box].sum() for box in boxes], [truth[box].sum() for box in boxes], rtol=0.05
    )


def test_regions_lie_on_the_structure_and_do_not_grow_with_the_stack():
    sizes = []
    for shape in ((30, 300, 300), (40, 700, 700)):
        image = np.zeros(shape, "u1")
        image[20:28, 200:260:3, 30:90] = 50
        regions = informative_regions(measure(image)[1], Psf((phantoms.psf("confocal"),), None, ""))
        assert image[regions[0]].sum() > 0.8 * image.sum()
        sizes.append(sum(image[region].size for region in regions))
    assert sizes[0] == sizes[1]
    sample = noise_sample(image, measure(image)[1])
    assert sample.size < image.size and sample.max() == 50


def test_sparse_undersampled_photons_keep_their_total():
    image = np.random.default_rng(0).poisson(0.3, (200, 200))
    assert (
        rltv_fiji.deconvolve(image, scenes.gaussian((1, 3, 3), (1, 0.3, 0.3))[0]).image.sum()
        > 0.97 * image.sum()
    )


def test_the_floors_misfit_is_not_blamed_on_the_psf():
    truth = np.zeros((12, 120, 120))
    truth[6, 60, 60] = truth[5, 70, 48] = 20_000
    truth, psf, rng = ndimage.gaussian_filter(truth, 0.7), scenes.gaussian(), np.random.default_rng(0)
    image = 2.2 * scenes.recorded(truth, psf) + rng.normal(500, 3, truth.shape)
    assert gain(image, 2.2 * truth + 500, psf, scenes.VOXEL) > 4


@pytest.mark.parametrize("stated", [0.25, 1])
def test_the_residual_shows_how_much_stronger_the_noise_is_than_modelled(stated):
    _, image, _, psf, voxel = scene("filaments", 300)
    problem, recipe = scenes.problem(image, psf, voxel), Recipe(roughness=0.002)
    risk = RegionRisk(problem, np.ones(SHAPE[1:], "f4"), Detector(stated), recipe, lambda stack: stack)
    twins = [next(risk.twins(problem.solver(recipe), recipe, sign, [40])) for sign in SIGNS]
    assert risk.noise_excess(*twins) == pytest.approx(1 / stated, rel=0.15)
