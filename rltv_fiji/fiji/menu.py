"""Plugins > RL-TV: every command of the table, and the few that only make sense with windows."""

import re
import traceback
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from rltv_fiji.commands.table import COMMANDS, Command
from rltv_fiji.errors import Cancelled, InputError, RltvError, sentence
from rltv_fiji.fiji.bridge.java import Java, JavaObject, text
from rltv_fiji.fiji.convert.images import Look, info_record, make_image
from rltv_fiji.fiji.convert.spill import remove_unused
from rltv_fiji.fiji.convert.windows import OPENED_FROM, Window, current_window
from rltv_fiji.fiji.macro.call import Call
from rltv_fiji.fiji.macro.options import Texts, to_values
from rltv_fiji.fiji.request import Request
from rltv_fiji.fiji.ui.dialog import CommandDialog
from rltv_fiji.fiji.ui.display import show_outcome
from rltv_fiji.fiji.ui.form import OK, Form, choose_file
from rltv_fiji.fiji.ui.job import run_job
from rltv_fiji.io.atomic import staged
from rltv_fiji.io.formats.imagej import info_text
from rltv_fiji.io.read import list_scenes, read_settings, read_volume
from rltv_fiji.io.settings_file import save_settings_file, settings_text
from rltv_fiji.monitor import Monitor
from rltv_fiji.outcome import Outcome, Table
from rltv_fiji.settings.base import Count, Settings, option
from rltv_fiji.settings.files import ReadOptions
from rltv_fiji.volume import Volume

SUBMENU = "RL-TV"


class OpenOptions(ReadOptions):
    path: Path = option(..., "File", "An LSM, TIFF, CZI, ND2 or LIF file, or an OME-Zarr folder.")


class IterateOptions(Settings):
    frame: Count | None = option(None, "Frame", "The slider's position; by default, where it is.")


class SaveOptions(Settings):
    path: Path = option(..., "File", "The TOML file to write.")
    overwrite: bool = option(False, "Overwrite", "Replace the file if it exists.")


def execute(java: Java, title: str) -> tuple[dict[str, Table], RltvError | None]:
    """Run a menu command, and return its tables and its error. An error is also shown, and stops a macro."""
    call = Call(java, title)
    try:
        if title not in MENU:
            raise RltvError(
                "This version has no such command; run 'rltv-fiji install' again to renew the menu."
            )
        return MENU[title](call) or {}, None
    except Cancelled as error:
        call.cancel()
        return {}, error
    except Exception as error:
        failure = error if isinstance(error, RltvError) else RltvError(_explain(java, error))
        call.fail(str(failure))
        return {}, failure
    finally:
        call.recording.release()


def _explain(java: Java, error: Exception) -> str:
    if isinstance(error, MemoryError):
        return sentence(error)
    thrown: JavaObject = error if isinstance(error, java.error) else None
    if thrown is not None and text(thrown.getClass().getName()) == "java.lang.OutOfMemoryError":
        return "ImageJ's memory is full; close images, or raise it in Edit > Options > Memory & Threads."
    java.type("ij.IJ").log("".join(traceback.format_exception(error)))
    return f"An unexpected error occurred ({type(error).__name__}: {error}); the Log has the details."


def run_table_command(command: Command, call: Call) -> dict[str, Table]:
    remove_unused(call.java)
    if not call.interactive:
        return _run(call, command, call.options())
    dialog = CommandDialog(call, command)
    while True:
        try:
            return _run(call, command, dialog.ask(), dialog.window)
        except InputError as error:  # back to the dialog, with nothing to type again
            call.tell(str(error))


def _run(call: Call, command: Command, texts: Texts, current: Window | None = None) -> dict[str, Table]:
    request = Request(call.java, command, texts, current)
    outcome, images = run_job(call.java, call.title, request.run)
    shown = replace(outcome, tables={}) if request.files.output else outcome
    show_outcome(call, shown, images, request.name, request.window.image if request.window else None)
    call.recording.write(texts, request.window.title if request.window else None)
    if getattr(outcome, "failures", 0):
        summary = outcome.tables["summary"]
        failed = [row["message"] for row in summary if row["status"] == "failed"]
        first = "." if len(failed) == 1 else "; the summary table lists them. The first:"
        raise RltvError(f"{len(failed)} of {len(summary)} images failed{first} {failed[0]}")
    return outcome.tables


def open_file(call: Call) -> None:
    remove_unused(call.java)
    texts = _ask_for_file(call) if call.interactive else call.options()
    options = OpenOptions.build(to_values(texts, OpenOptions.options()))

    def read(monitor: Monitor) -> tuple[Volume, JavaObject]:
        volume = read_volume(options.path, options)
        for note in volume.notes:
            monitor.note(f"{volume.name}: {note}")
        return volume, make_image(call.java, volume, monitor, settings=read_settings(options.path))

    volume, image = run_job(call.java, call.title, read)
    title = options.path.name + (f" scene {options.scene}" if options.scene else "")
    image.setProperty(OPENED_FROM, str(options.path.expanduser().absolute()))
    show_outcome(call, Outcome(), {"": image}, title)
    if len(volume.channels) > 1:
        alone = (replace(volume, channels=(channel,)) for channel in volume.channels)
        Window(call.java, image).prepare_for_split([info_text(info_record(one, None)) for one in alone])
    call.recording.write(texts, None)


def _ask_for_file(call: Call) -> Texts:
    if not (chosen := choose_file(call.java, call.title)):
        raise Cancelled
    # A file chooser cannot pick a folder, so any file inside an OME-Zarr stands for it.
    path = next((folder for folder in Path(chosen).parents if folder.suffix.lower() == ".zarr"), Path(chosen))
    scenes = list_scenes(path)
    if len(scenes) == 1:
        return {"path": [str(path)]}
    form = Form(call.java, call.title)
    form.line(f"{path.name} holds {len(scenes)} images.")
    form.choice("scene", "Scene", {str(n): f"{n}: {scene}" for n, scene in enumerate(scenes, 1)}, "1")
    form.show()
    if form.wait() != OK:
        raise Cancelled
    return {"path": [str(path)], "scene": [form.value("scene")]}


def use_iterate(call: Call) -> None:
    """Copy one position of the slider of an iterate stack or a sweep into an image of its own."""
    window = current_window(call.java)
    options = IterateOptions.build(to_values(call.options(), IterateOptions.options()))
    labels = window.record.get("frame_labels")
    if not isinstance(labels, list) or len(labels) != window.frames:
        raise InputError(
            f"'{window.title}' is not a stack of iterates; select that window and move its slider."
        )
    frame = options.frame or int(window.image.getT())
    if frame > window.frames:
        raise InputError(f"The option 'frame' is {frame}, but '{window.title}' has {window.frames}.")
    label = labels[frame - 1]
    iterations = window.record.get("frame_iterations")  # a sweep has none
    counts = iterations[frame - 1] if isinstance(iterations, list) and len(iterations) == len(labels) else []
    settings = window.record.get("settings")
    settings = _with_counts(settings, counts, window) if counts and isinstance(settings, dict) else None

    def copy(monitor: Monitor) -> JavaObject:
        volume = window.volume()
        monitor.note(f"{volume.name}: Took {label}.")
        iterate = replace(volume, pixels=volume.pixels[frame - 1 : frame])
        return make_image(call.java, iterate, monitor, Look.of(window), settings)

    key = f"iteration_{max(counts)}" if counts else f"frame_{frame}"
    name = re.sub(r"_iterates(-\d+)?$", "", window.name)
    show_outcome(call, Outcome(), {key: run_job(call.java, call.title, copy)}, name)
    call.recording.write({"frame": [str(frame)]}, window.title)


def _with_counts(settings: dict[str, Any], counts: list[int], window: Window) -> dict[str, Any]:
    """Set the option `iterations`, which has a count for every channel, from those of the restored ones."""
    chosen = np.atleast_1d(settings.get("channels") or range(1, window.channel_count + 1))
    restored = (number in chosen and not c.transmitted for number, c in enumerate(window.channels, 1))
    unused = iter(counts)
    iterations = [next(unused, counts[0]) if is_restored else 0 for is_restored in restored]
    return settings | {"iterations": iterations}


def save_settings(call: Call) -> None:
    """Write the settings that made the current image, with every automatic choice filled in."""
    window = current_window(call.java)
    settings = window.record.get("settings")
    if not isinstance(settings, dict):
        raise InputError(f"'{window.title}' was not made by an RL-TV command, so it carries no settings.")
    texts = call.options()
    if call.interactive:
        chooser = call.java.type("ij.io.SaveDialog")(call.title, window.name, ".toml")
        if chooser.getFileName() is None:
            raise Cancelled
        texts = {"path": [f"{chooser.getDirectory()}{chooser.getFileName()}"]}
    options = SaveOptions.build(to_values(texts, SaveOptions.options()))
    if not _already_holds(options.path, settings):  # so that a recorded macro can be run again
        # The file chooser has asked before replacing.
        with staged([options.path], overwrite=options.overwrite or call.interactive) as (draft,):
            save_settings_file(settings, draft)
    call.recording.write(texts, window.title)
    unsaved = [str(name) for name in np.atleast_1d(settings.get("psf", [])) if not Path(name).is_absolute()]
    if unsaved and call.interactive:
        call.tell(
            f"The settings name their PSF by its window, '{unsaved[0]}', since no file held it. Save that "
            "window too, and choose its file for a batch or after a restart."
        )


def _already_holds(path: Path, settings: dict[str, Any]) -> bool:
    with suppress(OSError, UnicodeError):
        return path.expanduser().read_text(encoding="utf-8") == settings_text(settings)
    return False


MENU: dict[str, Callable[[Call], dict[str, Table] | None]] = {
    "RL-TV Open LSM/TIFF": open_file,
    **{command.title: partial(run_table_command, command) for command in COMMANDS.values()},
    "RL-TV Use Iterate": use_iterate,
    "RL-TV Save Settings": save_settings,
}
