"""What is done to the recorded pixels before they are restored."""

from rltv_fiji.monitor import Monitor
from rltv_fiji.restore.noise import Detector
from rltv_fiji.settings.deconvolve import DeconvolveSettings
from rltv_fiji.volume import Stack


def clean(stack: Stack, detector: Detector | None, settings: DeconvolveSettings, monitor: Monitor) -> Stack:
    if settings.method == "auto" and not settings.classic and detector and detector.reliable:
        from rltv_fiji.restore.hot_pixels import repair_hot_pixels

        stack, count = repair_hot_pixels(stack, detector)
        if count:
            monitor.note(f"Replaced {count:,} hot pixel(s), too narrow to be light, from their neighbours.")
    if settings.denoise:
        from rltv_fiji.restore.denoise import denoise_stack

        stack = denoise_stack(stack, detector, settings.threads)
    return stack
