"""What a user sees of a PSF: its figures beside the theory's, its profiles and its projections."""

from collections.abc import Sequence
from functools import partial

import numpy as np

from rltv_fiji.monitor import Monitor
from rltv_fiji.outcome import Curve, Outcome, Plot, Row, Table
from rltv_fiji.psf.measure import asymmetry, find_peak, fwhm, profiles, tilt_degrees
from rltv_fiji.psf.model import Model
from rltv_fiji.psf.pictures import Shown, draw_projections
from rltv_fiji.psf.prepare import spell
from rltv_fiji.psf.resample import cut_centred
from rltv_fiji.volume import Spacing, Stack


class Report:
    """Collects the PSFs of an image's channels. With no voxel size, lengths are in voxels."""

    def __init__(self, voxel: Spacing | None) -> None:
        self._voxel = voxel or (1.0, 1.0, 1.0)
        self._unit, self._suffix = ("µm", "um") if voxel else ("voxels", "voxels")
        self._rows: list[Row] = []
        self._shown: list[Shown] = []

    def add(self, channel: int, psf: Stack, theory: Model | None, monitor: Monitor) -> None:
        peak = find_peak(psf)
        widths = fwhm(psf, peak) * self._voxel
        figures = {f"fwhm_{self._suffix}": widths}
        axial = [self._axial("this PSF", psf)]
        if theory:
            # On the same voxels, so that the pixel's own blur is on both sides of the comparison.
            reach = np.ceil(np.array([3, 1, 1]) * theory.fwhm_um() / self._voxel) + 4
            ideal = theory.psf(self._voxel, np.where(np.array(psf.shape) > 1, reach, 0), fill=True)
            figures["theory_um"] = fwhm(ideal, find_peak(ideal)) * self._voxel
            figures["ratio"] = widths / figures["theory_um"]
            axial.append(self._axial("theory", ideal))
        figures["asymmetry"] = asymmetry(psf)
        figures["tilt_deg"] = np.array([np.nan, *tilt_degrees(psf, self._voxel)])
        first = 0 if len(psf) > 1 else 1
        for axis in range(2, first - 1, -1):
            values = {name: round(float(figure[axis]), 4) + 0.0 for name, figure in figures.items()}
            self._rows.append({"channel": channel + 1, "axis": "zyx"[axis], **values})
        monitor.note(f"The PSF's FWHM is {spell(widths[first:])} {self._unit} in {', '.join('ZYX'[first:])}.")
        room = np.maximum(peak, np.array(psf.shape) - 1 - peak)
        half = np.fmin(room, 8 * widths / self._voxel).round()
        self._shown.append(
            Shown(f"Channel {channel + 1}", cut_centred(psf, peak, half), self._voxel, self._unit, axial)
        )

    def _axial(self, label: str, psf: Stack) -> Curve:
        offsets, values = profiles(psf, find_peak(psf))[0]
        return Curve(label, offsets * self._voxel[0], values.clip(0) / values.max())

    def outcome(self) -> Outcome:
        curves: Sequence[Curve] = [
            Curve(f"{shown.title}: {curve.label}", curve.x, curve.y)
            for shown in self._shown
            for curve in shown.axial
        ]
        return Outcome(
            tables={"fwhm": Table(self._rows)},
            plots={"axial": Plot("Axial profile", f"z ({self._unit})", "intensity / peak", curves)},
            pictures={"projections": partial(draw_projections, self._shown)},
        )
