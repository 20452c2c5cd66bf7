from itertools import islice

import numpy as np

from benchmarks import gpu
from rltv_fiji.compute.cuda import card as cards
from rltv_fiji.monitor import Monitor
from rltv_fiji.restore.loop import richardson_lucy
from rltv_fiji.restore.recipe import Recipe
from tests.compute.cuda_host import HostCard, problem


def test_the_plain_rl_is_our_classic_rl(monkeypatch):
    monkeypatch.setattr(cards, "open_card", HostCard)
    case = problem()
    *_, plain = islice(gpu.plain_rl(np, case.image, case.psf.kernel), 10)
    ours = richardson_lucy(case, Recipe(classic=True, iterations=10), Monitor(), device="cuda").image
    assert plain.dtype == np.float32
    np.testing.assert_allclose(ours, plain, rtol=1e-3)


def test_the_report_runs_and_finds_the_cpus_result(monkeypatch, capsys):
    monkeypatch.setattr(cards, "open_card", HostCard)
    gpu.report(np, lambda: None, (16, 48, 48), count=1)
    lines = capsys.readouterr().out.splitlines()
    differences = [float(line.split()[-1]) for line in lines if "from the CPU" in line]
    assert len(differences) == 2 and max(differences) < 1e-3
