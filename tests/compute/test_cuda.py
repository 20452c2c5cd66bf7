"""The GPU solver against the CPU's: on a stand-in everywhere, and on the card where there is one."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
import pytest
import scipy.signal

from rltv_fiji.compute.cuda import card as cards
from rltv_fiji.compute.cuda.solver import CudaSolver
from rltv_fiji.compute.devices import bytes_needed, free_device_bytes, make_solver
from rltv_fiji.compute.geometry import Geometry
from rltv_fiji.errors import InputError, RltvError
from rltv_fiji.monitor import Monitor
from rltv_fiji.restore.loop import EVERYTHING, richardson_lucy
from rltv_fiji.restore.recipe import Recipe
from rltv_fiji.restore.step import weights_for
from tests.compute.cuda_host import ALL_TERMS, GUARD, SPACING, HostCard, problem, solver_on

RECIPES = {
    "rl": Recipe(iterations=8, momentum=False),
    "rltv": Recipe(lambda_=0.002, offset=20, floor=0.5, iterations=6),
    "roughness": Recipe(roughness=0.05, offset=20, iterations=8),
    "map": Recipe(temperature=0.05, iterations=8),
    "classic": Recipe(lambda_=0.002, classic=True, iterations=6),
}


@pytest.fixture(params=["stand-in", pytest.param("card", marks=pytest.mark.gpu)])
def card(request, monkeypatch):
    """What the device "cuda" opens."""
    if request.param == "card":
        yield real_card()
    else:
        card = HostCard()
        monkeypatch.setattr(cards, "open_card", lambda: card)
        yield card
        assert card.guards_intact()


def real_card():
    try:
        return cards.open_card()
    except RltvError as error:
        pytest.skip(str(error))


def weights(case):
    still = weights_for(ALL_TERMS, case.levels, case.psf, SPACING, len(case.image))
    return still._replace(momentum=np.float32(0.25))


def assert_same_as_cpu(case, recipe):
    expected, found = (richardson_lucy(case, recipe, Monitor(), device=device) for device in ("cpu", "cuda"))
    assert found.image.dtype == np.float32
    np.testing.assert_allclose(found.image, expected.image, rtol=0, atol=1e-3 * expected.image.max())
    assert np.linalg.norm(found.image - expected.image) <= 1e-4 * np.linalg.norm(expected.image)
    for name in ("change", "previous_total", "total", "fit"):
        sums = [[getattr(step, name) for step in result.steps] for result in (found, expected)]
        np.testing.assert_allclose(*sums, rtol=1e-3, atol=1e-6 * expected.steps[0].total)


@pytest.mark.parametrize("method", RECIPES)
def test_each_method_matches_the_cpu(card, method):
    assert_same_as_cpu(problem(), RECIPES[method])


@pytest.mark.parametrize("classic", [False, True])
@pytest.mark.parametrize(
    ("shape", "psf_shape"),
    [
        ((1, 33, 47), (1, 9, 7)),  # a 2D image
        ((1, 12, 12), (5, 3, 3)),
        ((3, 9, 11), (41, 13, 15)),  # a PSF larger than the stack, whose end planes fold over several tiles
        ((41, 2, 3), (21, 1, 1)),
        ((16, 8, 32), (1, 1, 3)),  # whole blocks and slabs
        ((17, 67, 5), (3, 7, 1)),
    ],
)
def test_awkward_shapes_match_the_cpu(card, shape, psf_shape, classic):
    recipe = replace(ALL_TERMS, classic=classic)
    assert_same_as_cpu(problem(shape, psf_shape), recipe)


@pytest.mark.parametrize("seed", range(12))
def test_random_tiles_match_the_cpu(card, seed):
    rng = np.random.default_rng(seed)
    shape, halves = rng.integers(4, 36, 3).tolist(), rng.integers(0, [14, 5, 5])
    counted = tuple(slice(rng.integers(size // 2), size - rng.integers(size // 2)) for size in shape)
    recipe = replace(ALL_TERMS, classic=seed % 3 == 0)
    assert_same_as_cpu(problem(tuple(shape), tuple(2 * halves + 1), counted, seed), recipe)


def test_the_blurred_estimate_is_a_plain_convolution(card):
    case = problem()
    solver, blurred = solver_on(card, case, RECIPES["classic"]), np.empty(case.image.shape, np.float32)
    wrapped = np.pad(solver.estimate(), [(size // 2,) * 2 for size in case.psf.kernel.shape], "wrap")
    solver.step(weights(case), blurred)
    np.testing.assert_allclose(blurred, scipy.signal.convolve(wrapped, case.psf.kernel, "valid"), rtol=1e-4)


def test_the_blurred_estimate_matches_the_cpu_with_true_edges(card):
    case = problem()
    blurred = np.empty((2, *case.image.shape), np.float32)
    for device, into in zip(("cpu", "cuda"), blurred, strict=True):
        solver = case.solver(ALL_TERMS, device)
        solver.start(case.image, ALL_TERMS.for_solver(case.levels), EVERYTHING)
        solver.step(weights(case))
        solver.step(weights(case), into)
    np.testing.assert_allclose(*blurred, atol=1e-4)


def test_a_restarted_solver_repeats_itself_exactly(card):
    first, second = problem(seed=1), problem(counted=(slice(17, 19), slice(3, 9), slice(None)))
    used = solver_on(card, replace(first, psf=second.psf))
    used.step(weights(first))
    used.start(second.image, ALL_TERMS.for_solver(second.levels), second.core)
    fresh = solver_on(card, second)
    assert [used.step(weights(second)) for _ in range(3)] == [fresh.step(weights(second)) for _ in range(3)]
    np.testing.assert_array_equal(used.estimate(), fresh.estimate())


def test_solvers_in_several_threads_keep_apart(card):
    def run(seed):
        return richardson_lucy(problem(seed=seed), ALL_TERMS, Monitor(), device="cuda").image

    with ThreadPoolExecutor(4) as pool:
        np.testing.assert_array_equal(list(pool.map(run, range(4))), list(map(run, range(4))))


def test_values_that_are_not_finite_show_in_the_sums(card):
    case = problem()
    image = case.image.astype(np.float32)
    image[3, 4, 5] = np.inf
    solver = solver_on(card, replace(case, image=image))
    assert not np.isfinite(sum(solver.step(weights(case))))


def test_the_order_of_the_threads_changes_no_bit():
    case = problem((20, 9, 40), (27, 3, 5))
    solvers = [solver_on(HostCard(backwards), case) for backwards in (False, True)]
    forwards, backwards = ([solver.step(weights(case)) for _ in range(3)] for solver in solvers)
    assert forwards == backwards
    np.testing.assert_array_equal(*(solver.estimate() for solver in solvers))


def test_a_step_allocates_nothing_and_makes_one_small_transfer():
    card, case = HostCard(), problem()
    solver = solver_on(card, case)
    buffers, card.downloads = len(card.buffers), []
    solver.step(weights(case))
    assert len(card.buffers) == buffers
    assert len(card.downloads) == 1 and card.downloads[0] < 16384


@pytest.mark.parametrize(
    ("shape", "psf_shape"),
    [((40, 100, 120), (15, 9, 9)), ((1, 500, 400), (1, 31, 31)), ((5, 9, 9), (65,) * 3)],
)
def test_the_memory_bound_covers_the_arrays(shape, psf_shape):
    card, geometry = HostCard(), Geometry(shape, np.ones(psf_shape, np.float32))
    CudaSolver(geometry, card)
    arrays = sum(buffer.nbytes - 2 * GUARD for buffer in card.buffers)
    assert arrays < bytes_needed(geometry, 1, "cuda") < 3 * arrays


def test_free_memory_is_the_cards_and_none_for_the_cpu(card):
    assert free_device_bytes("cpu") is None
    with card.reserved():
        free = card.free_bytes()
    assert 0 < free_device_bytes("cuda") < free


def test_a_single_row_is_refused():
    with pytest.raises(InputError, match="at least 2 × 2 pixels"):
        CudaSolver(Geometry((1, 1, 9), np.ones((1, 1, 3), np.float32), periodic=True), HostCard())


def test_without_the_libraries_the_error_says_what_to_install(monkeypatch):
    cards.open_card.cache_clear()
    monkeypatch.setattr(cards, "find_spec", lambda name: None)
    geometry = Geometry((4, 8, 8), np.ones((1, 1, 1), np.float32))
    for call in (lambda: free_device_bytes("cuda"), lambda: make_solver(geometry, "cuda")):
        with pytest.raises(RltvError, match=r'pip install "rltv-fiji\[cuda\]"'):
            call()


@pytest.mark.gpu
@pytest.mark.parametrize("classic", [False, True])
def test_a_large_stack_matches_the_cpu_within_the_memory_bound(classic):
    card, case = real_card(), problem((61, 509, 499), (31, 15, 15))  # prime sizes need cuFFT's largest plans
    recipe = Recipe(lambda_=0.002, iterations=5, classic=classic)
    assert_same_as_cpu(case, recipe)
    before = free_device_bytes("cuda")
    solver = solver_on(card, case, recipe)
    used = before - free_device_bytes("cuda")
    assert 0 < used < bytes_needed(Geometry(case.image.shape, case.psf.kernel, classic), 1, "cuda")
    del solver


@pytest.mark.gpu
def test_running_out_of_memory_is_a_sentence():
    card = real_card()
    with pytest.raises(RltvError, match="ran out of memory"), card.reserved():
        card.zeros((2**42,), np.uint8)
