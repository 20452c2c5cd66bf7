"""Deconvolve a volume, and give back the result with its τ table, plots and iterates."""

from rltv_fiji.engine.job import restore_image
from rltv_fiji.engine.stacks import PsfCache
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
    return deconvolve_with(settings, monitor, image, PsfCache(psf), truth)


def deconvolve_with(
    settings: DeconvolveSettings, monitor: Monitor, image: Volume, psfs: PsfCache, truth: Volume | None
) -> Deconvolution:
    target = Target()
    with open_workers(settings, monitor) as workers:
        plan, results = restore_image(image, psfs, truth, settings, target, workers, monitor)
    return describe(plan, results, target.pixels, target, psfs.given)
