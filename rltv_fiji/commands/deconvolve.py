"""Deconvolve a volume, and give back the result with its τ table, plots and iterates."""

from rltv_fiji.engine.job import restore_image
from rltv_fiji.engine.plan import PsfCache
from rltv_fiji.engine.targets import Target
from rltv_fiji.engine.workers import open_workers
from rltv_fiji.monitor import Monitor
from rltv_fiji.report.deconvolution import Deconvolution, describe
from rltv_fiji.settings.deconvolve import DeconvolveSettings
from rltv_fiji.volume import Volume


def deconvolve(
    settings: DeconvolveSettings,
    monitor: Monitor,
    image: Volume,
    psf: list[Volume],
    truth: Volume | None = None,
) -> Deconvolution:
    target = Target()
    with open_workers(settings, monitor) as workers:
        plan, results = restore_image(image, PsfCache(psf), truth, settings, target, workers, monitor)
    return describe(plan, results, target.pixels, target, psf)
