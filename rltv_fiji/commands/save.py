"""Save an outcome: its result under the given name, and each other part beside it as NAME_key."""

from collections.abc import Callable, Iterable
from functools import partial
from pathlib import Path

from rltv_fiji.io.atomic import staged
from rltv_fiji.io.formats import image_stem, image_suffix
from rltv_fiji.io.plots import draw_plot, save_figure
from rltv_fiji.io.tables import write_table
from rltv_fiji.io.write import write_volume
from rltv_fiji.outcome import Outcome
from rltv_fiji.settings.files import WriteOptions


def save_outcome(
    outcome: Outcome, path: Path, options: WriteOptions, inputs: Iterable[Path] = ()
) -> list[Path]:
    """All files appear together or none does. With no image, `path` only gives the others their names."""
    stem = image_stem(path) if image_suffix(path) else path.stem
    settings = outcome.settings.changed() if outcome.settings else None
    writers: dict[Path, Callable[[Path], object]] = {}
    for index, (key, volume) in enumerate(outcome.images.items()):
        name = path.with_name(f"{stem}_{key}{image_suffix(path)}") if index else path
        writers[name] = partial(write_volume, volume, settings=settings, bits=options.bits)
    for key, table in outcome.tables.items():
        writers[path.with_name(f"{stem}_{key}.csv")] = partial(write_table, table)
    drawings = {key: partial(draw_plot, plot) for key, plot in outcome.plots.items()} | outcome.pictures
    for key, draw in drawings.items():
        writers[path.with_name(f"{stem}_{key}.png")] = partial(lambda d, file: save_figure(d(), file), draw)
    with staged(list(writers), options.overwrite, inputs) as temporaries:
        for write, temporary in zip(writers.values(), temporaries, strict=True):
            write(temporary)
    return list(writers)
