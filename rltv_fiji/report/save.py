"""Save an outcome: its result under the given name, and each other part beside it as NAME_key."""

from collections.abc import Callable, Iterable
from functools import partial
from pathlib import Path

from rltv_fiji.errors import InputError
from rltv_fiji.io.atomic import staged, write_text
from rltv_fiji.io.plots import draw_plot, save_figure
from rltv_fiji.io.suffixes import image_stem, image_suffix
from rltv_fiji.io.tables import write_table
from rltv_fiji.io.write import check_output_format, write_volume
from rltv_fiji.outcome import Outcome, Picture
from rltv_fiji.settings.files import WriteOptions

Writer = Callable[[Path], object]
_OTHER_SUFFIXES = (".csv", ".png")


def save_outcome(
    outcome: Outcome, path: Path, options: WriteOptions, inputs: Iterable[Path] = ()
) -> list[Path]:
    """Save all parts of `outcome` or none, never over `inputs`, and return their paths, the main one first.

    A `path` that ends in .csv, .png or .html takes the first table, drawing or the report of an outcome.
    """
    writers = writers_for(outcome, path, options)
    if not writers:
        raise InputError("There is nothing to save.")
    with staged(list(writers), options.overwrite, inputs) as temporaries:
        for write, temporary in zip(writers.values(), temporaries, strict=True):
            write(temporary)
    return list(writers)


def check_destination(
    path: Path, for_image: bool, options: WriteOptions, inputs: Iterable[Path] = ()
) -> None:
    """Refuse now what saving would refuse after the work. `for_image` says that the result is an image."""
    if for_image:
        check_output_format(path)
    elif path.suffix and not image_suffix(path) and path.suffix.lower() not in _OTHER_SUFFIXES:
        raise InputError(f"The output '{path.name}' must end in .csv for a table, or .png for a picture.")
    if for_image or path.suffix.lower() in _OTHER_SUFFIXES:
        with staged([path], options.overwrite, inputs):
            pass


def writers_for(outcome: Outcome, path: Path, options: WriteOptions) -> dict[Path, Writer]:
    """Map each file of the outcome, the main one first, to a function that writes it to a given path."""
    suffix = image_suffix(path) or path.suffix.lower()
    documents = outcome.documents(with_report=suffix == ".html")
    if outcome.images and not (suffix == ".html" and documents):
        check_output_format(path)
    parts: dict[str, Writer] = {
        key + image_suffix(path): partial(
            write_volume, volume, settings=outcome.recorded(), bits=options.bits
        )
        for key, volume in outcome.images.items()
    }
    parts |= {f"{key}.csv": partial(write_table, table) for key, table in outcome.tables.items()}
    drawings = outcome.pictures | {
        key: partial(draw_plot, plot) for key, plot in outcome.plots.items() if key not in outcome.pictures
    }
    parts |= {f"{key}.png": partial(_save_drawing, draw) for key, draw in drawings.items()}
    parts |= {ending: partial(_save_text, make) for ending, make in documents.items()}
    main = next((ending for ending in parts if suffix and ending.endswith(suffix)), None)
    first = {path: parts.pop(main)} if main else {}
    if first and suffix == ".html":
        return first
    return first | {beside(path, ending): write for ending, write in parts.items()}


def beside(path: Path, ending: str) -> Path:
    """Name a file beside the result: cell_tau.csv for cell.ome.tif and the ending tau.csv."""
    known = image_suffix(path) or path.suffix.lower() in _OTHER_SUFFIXES
    return path.with_name(f"{image_stem(path) if known else path.name}_{ending}")


def _save_drawing(draw: Picture, path: Path) -> None:
    save_figure(draw(), path)


def _save_text(make: Callable[[], str], path: Path) -> None:
    write_text(make(), path)
