"""Channels and time points: one choice for each, side by side, with solvers used again."""

import threading

import numpy as np
import pytest

import rltv_fiji
from rltv_fiji.engine import solvers, task
from rltv_fiji.engine.lanes import lanes_for
from tests.engine.scenes import FIXED, recorded, restored


def series(count, shape=(1, 48, 48)):
    return np.stack([recorded(shape, seed) for seed in range(count)])


def test_one_choice_serves_all_time_points_even_if_the_middle_one_is_blank():
    frames = np.stack([recorded(photons=photons) for photons in (400, 0, 20)])
    result = restored(frames, axes="TZYX")
    assert result.settings.iterations == restored(frames[0]).settings.iterations > 0
    for frame, image in zip(frames, result.image, strict=True):
        alone = restored(frame, settings=result.settings, axes=None).image
        np.testing.assert_array_equal(image, alone)


def test_planes_run_side_by_side_on_few_solvers_with_the_same_numbers(monkeypatch):
    made, both_running = [], threading.Barrier(2, timeout=60)
    make, restore = solvers.make_solver, task.restore_stack
    in_turn = restored(series(12), axes="TZYX", threads=1, **FIXED)

    def together(*arguments, **options):
        if len(made) <= 2 and threading.current_thread() not in met:
            met.add(threading.current_thread())
            both_running.wait()
        return restore(*arguments, **options)

    met = set()
    monkeypatch.setattr(solvers, "make_solver", lambda *arguments: made.append(1) or make(*arguments))
    monkeypatch.setattr(task, "restore_stack", together)
    callers = set()
    together_run = restored(
        series(12),
        axes="TZYX",
        threads=2,
        progress=lambda *_: callers.add(threading.current_thread()),
        **FIXED,
    )
    np.testing.assert_array_equal(together_run.image, in_turn.image)
    np.testing.assert_array_equal(together_run.history["frame"], np.repeat(np.arange(1, 13), 6))
    assert len(made) == 2 and len(callers) == 1 and not callers & met


@pytest.mark.parametrize(
    ("count", "shape", "room", "lanes"),
    [
        (200, (1, 512, 512), 10**10, 16),
        (200, (1, 512, 512), 3 * 10**7, 3),
        (200, (64, 512, 512), 10**10, 1),
        (2, (32, 256, 256), 10**10, 1),
        (1, (1, 512, 512), 10**10, 1),
    ],
)
def test_stacks_go_side_by_side_only_where_that_keeps_more_threads_busy(count, shape, room, lanes):
    assert lanes_for(count, shape, 10**7, 16, room) == lanes


def test_cancelling_stops_every_lane():
    seen = []
    with pytest.raises(rltv_fiji.Cancelled):
        restored(
            series(8), axes="TZYX", threads=2, **FIXED | {"iterations": 100_000},
            progress=lambda fraction, label: seen.append(label), cancel=lambda: "Iteration" in seen[-1],
        )  # fmt: skip
    assert not any(thread.name.startswith("rltv-lane") for thread in threading.enumerate())


def test_a_late_nan_is_named_before_anything_is_restored(monkeypatch):
    frames = series(6).astype(np.float32)
    frames[4, 0, 3, 3] = np.nan
    monkeypatch.setattr(task, "restore_stack", None)
    with pytest.raises(rltv_fiji.InputError, match=r"^Time point 5: The image has NaN"):
        restored(frames, axes="TZYX", **FIXED)


def test_each_iterate_is_the_result_of_stopping_there():
    image = np.stack([recorded(seed=seed) for seed in range(2)])
    options = FIXED | {"axes": "CZYX", "remove_background": True}
    iterates = restored(image, keep_every=2, **options | {"iterations": (5, 2)}).images["iterates"]
    assert [label.split(",")[0] for label in iterates.frame_labels] == [
        f"iteration {n} | 2" for n in (2, 4, 5)
    ]
    for pixels, count in zip(iterates.to_array(), (2, 4, 5), strict=True):
        np.testing.assert_array_equal(pixels, restored(image, **options | {"iterations": (count, 2)}).image)


def test_under_a_tau_rule_the_kept_iterates_spread_over_the_run():
    result = restored(recorded(), method="rl", stop="tau", tau=0.004, keep=8)
    numbers = [int(label.split()[1].rstrip(",")) for label in result.images["iterates"].frame_labels]
    assert 4 <= len(numbers) <= 9 and numbers[-1] == len(result.history) > 16
    assert len(set(np.diff(numbers[:-1]))) == 1
