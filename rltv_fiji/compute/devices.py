"""Make the solver of a device, and say how much memory it needs and how much the device has."""

from rltv_fiji.compute.geometry import Geometry
from rltv_fiji.compute.solver import Solver, spare_planes
from rltv_fiji.compute.threads import allowed_threads


def make_solver(geometry: Geometry, device: str = "cpu", threads: int | None = None) -> Solver:
    if device == "cuda":
        from rltv_fiji.compute.cuda.card import open_card
        from rltv_fiji.compute.cuda.solver import CudaSolver

        return CudaSolver(geometry, open_card())
    from rltv_fiji.compute.cpu import CpuSolver

    return CpuSolver(geometry, threads or allowed_threads())


def free_device_bytes(device: str) -> int | None:
    """What solvers may take of the card's memory, or None for the CPU. An unusable card is refused."""
    if device != "cuda":
        return None
    from rltv_fiji.compute.cuda.card import usable_bytes

    return usable_bytes()


def bytes_needed(geometry: Geometry, threads: int, device: str = "cpu") -> int:
    """A solver's peak memory on its device, without the caller's image and result."""
    if device == "cuda":
        from rltv_fiji.compute.cuda.solver import card_bytes

        return card_bytes(geometry)
    depth, height, width = geometry.shape
    rows, columns = geometry.lengths
    spectrum = 8 * (columns // 2 + 1) * (rows + 16)
    otf = len(geometry.psf) * spectrum // (2 if geometry.symmetric else 1)
    planes = 4 * (2 * depth + spare_planes(geometry, threads)) * (height + 4) * (width + 20)
    coverage = (24 * depth + 8 * len(geometry.psf)) * geometry.psf[0].size  # with its float64 sums
    buffers = 7 * geometry.slab_planes * (threads + 2 * (geometry.slab_planes > 1))  # last slabs are shorter
    return (depth + buffers) * spectrum + otf + planes + coverage
