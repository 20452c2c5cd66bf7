"""What a user sees of a PSF: its widths beside the theory's, its symmetry, profile and projections."""

from collections.abc import Mapping
from functools import partial

import numpy as np

from rltv_fiji.monitor import Monitor
from rltv_fiji.outcome import Curve, Outcome, Plot, Row, Table
from rltv_fiji.psf.measure import asymmetry, find_peak, fwhm, fwhm_um, profiles, tilt_degrees
from rltv_fiji.psf.model import Model
from rltv_fiji.psf.pictures import Shown, draw_projections
from rltv_fiji.psf.prepare import spell
from rltv_fiji.psf.psf import Psf
from rltv_fiji.psf.resample import cut_centred
from rltv_fiji.psf.select import about_channel


def report_psfs(
    psfs: Mapping[int, Psf], count: int, monitor: Monitor, theories: Mapping[int, Model] | None = None
) -> Outcome:
    """Measure and draw PSFs, keyed by their channel among `count`, beside any model in `theories`."""
    rows: list[Row] = []
    shown: list[Shown] = []
    for index, psf in psfs.items():
        kernel, voxel, peak = psf.kernel, psf.proportions, find_peak(psf.kernel)
        unit, column = ("µm", "fwhm_um") if psf.voxel_um else ("voxels", "fwhm_voxels")
        widths = fwhm(kernel, peak) * voxel
        figures, axial = {column: widths}, [_axial_profile("this PSF", psf)]
        if theories and (theory := theories.get(index)):
            # On the same voxels, so that the pixel's own blur is on both sides of the comparison.
            reach = (np.ceil(np.array([3, 1, 1]) * theory.fwhm_um() / voxel) + 4) * np.greater(
                kernel.shape, 1
            )
            ideal = Psf((theory.kernel(voxel, reach, fill=True),), voxel, theory)
            figures["theory_um"] = fwhm_um(ideal.kernel, voxel)
            figures["ratio"] = widths / figures["theory_um"]
            axial.append(_axial_profile("theory", ideal))
        figures["asymmetry"] = asymmetry(kernel)
        figures["tilt_deg"] = np.array([np.nan, *tilt_degrees(kernel, voxel)])
        first = 0 if len(kernel) > 1 else 1
        for axis in reversed(range(first, 3)):
            values = {name: round(float(figure[axis]), 4) + 0.0 for name, figure in figures.items()}
            rows.append({"channel": index + 1, "axis": "zyx"[axis], **values})
        about_channel(monitor, index, count).note(
            f"The PSF's FWHM is {spell(widths[first:])} {unit} in {', '.join('ZYX'[first:])}."
        )
        room = np.maximum(peak, np.array(kernel.shape) - 1 - peak)
        core = cut_centred(kernel, peak, np.fmin(room, 8 * widths / voxel).round())
        shown.append(Shown(f"Channel {index + 1}", core, voxel, unit, axial))
    curves = [Curve(f"{each.title}: {line.label}", line.x, line.y) for each in shown for line in each.axial]
    return Outcome(
        tables={"fwhm": Table(rows)},
        plots={"axial": Plot("Axial profile", f"z ({unit})", "intensity / peak", curves)},
        pictures={"projections": partial(draw_projections, shown)},
    )


def _axial_profile(label: str, psf: Psf) -> Curve:
    offsets, values = profiles(psf.kernel, find_peak(psf.kernel))[0]
    return Curve(label, offsets * psf.proportions[0], values.clip(0) / values.max())
