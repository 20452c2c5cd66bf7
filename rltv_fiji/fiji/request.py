"""One run of a command of the table, from the option texts of a dialog or a macro to ImageJ's images."""

import math
from dataclasses import replace
from pathlib import Path
from typing import Any

from rltv_fiji.commands.run import run_command
from rltv_fiji.commands.table import Command
from rltv_fiji.errors import InputError
from rltv_fiji.fiji.bridge.java import Java, JavaObject
from rltv_fiji.fiji.convert.images import Look, make_image
from rltv_fiji.fiji.convert.windows import Window, current_window, find_image
from rltv_fiji.fiji.macro.options import Texts, to_values
from rltv_fiji.io.settings_file import load_settings_file
from rltv_fiji.io.suffixes import image_stem
from rltv_fiji.monitor import Monitor
from rltv_fiji.outcome import Outcome
from rltv_fiji.report.save import check_destination, save_outcome
from rltv_fiji.settings.base import Option, Settings, option
from rltv_fiji.settings.batch import portable
from rltv_fiji.settings.files import WriteOptions
from rltv_fiji.volume import Volume

_ITERATES_BYTES = 2**27
_FEWEST_ITERATES, _MOST_ITERATES = 3, 10
_HEAP_FOR_RESULT, _HEAP_FOR_OTHERS = 0.7, 0.3  # the shares of the free heap that an image may take


class FileOptions(WriteOptions):
    """What every command takes in Fiji beside its own options."""

    settings: Path | None = option(None, "Settings file", "A file of options; those given here override it.")
    output: Path | None = option(
        None, "Save as",
        "Also save the result in this file, with its tables and plots beside it, and open only the result.",
        advanced=True,
    )  # fmt: skip


def file_options(command: Command) -> list[Option]:
    return [option for option in FileOptions.options() if option.field not in command.settings.model_fields]


class Request:
    """The first image is `current`, or else ImageJ's current one, unless the options name another."""

    def __init__(self, java: Java, command: Command, texts: Texts, current: Window | None = None) -> None:
        self._java, self._command = java, command
        model, extra = command.settings, file_options(command)
        names = {wanted.name for wanted in model.inputs}
        values = to_values({key: texts[key] for key in texts if key not in names}, [*model.options(), *extra])
        if stored := values.pop("settings", None):
            values = load_settings_file(stored) | values
        self.files = FileOptions.build({o.name: values.pop(o.name) for o in extra if o.name in values})
        self._inputs: dict[str, list[Window | Path]] = {}
        for index, wanted in enumerate(model.inputs):
            saved = values.pop(wanted.name, [])
            given = texts.get(wanted.name) or (saved if isinstance(saved, list) else [saved])
            if len(given) > 1 and not wanted.many:
                raise InputError(f"The option '{wanted.name}' is given twice.")
            self._inputs[wanted.name] = [find_image(java, str(name)) for name in given]
            if not given and wanted.required and not index:
                self._inputs[wanted.name] = [current or current_window(java)]
        only_shown = bool(model.inputs) and not self.files.output
        if only_shown and str(values.get("report")).lower() == "true":
            raise InputError(
                "A report is written beside a saved result; give the option 'output' (Save as) too."
            )
        unasked = values.get("keep") is None and values.get("keep_every") is None
        self._keeps_by_default = only_shown and unasked and "keep" in model.model_fields
        if str(values.get("keep")) == "0":
            del values["keep"]
        self.settings = model.build(values)
        self.axes = getattr(self.settings, "axes", None)
        first = next(iter(self._inputs[model.inputs[0].name]), None) if model.inputs else None
        self.window = first if isinstance(first, Window) else None
        # The titles of the results begin with this name.
        self.name = first.name if isinstance(first, Window) else image_stem(first) if first else ""

    def run(self, monitor: Monitor) -> tuple[Outcome, dict[str, JavaObject]]:
        """Return the outcome, and each of its images as an `ImagePlus` that is not yet shown."""
        look = Look.of(self.window) if self.window else None
        # Settings that lacked their PSF would have the next image restored with a modelled one.
        psfs = [_lasting_name(source) for source in self._inputs.get("psf", [])]
        psf = {"psf": psfs if len(psfs) > 1 else psfs[0]} if psfs else {}
        outcome = self.compute(monitor.part(0, 0.95))
        recorded = portable(outcome.settings) | psf if outcome.settings else None
        images: dict[str, JavaObject] = {}
        for key, volume in outcome.images.items():
            share = _HEAP_FOR_OTHERS if images else _HEAP_FOR_RESULT
            images[key] = make_image(self._java, volume, monitor.part(0.95, 1), look, recorded, share)
        return outcome, images

    def compute(self, monitor: Monitor, part: Volume | None = None) -> Outcome:
        """Run the command, and save its outcome if asked to. A preview's `part` replaces the first image."""
        images: dict[str, Any] = {}
        for wanted in self._command.settings.inputs:
            loaded = [self._load(wanted.name, source, monitor, part) for source in self._inputs[wanted.name]]
            images[wanted.name] = loaded if wanted.many else next(iter(loaded), None)
        settings = self.settings
        if self._keeps_by_default and not part:
            settings = _with_iterates(settings, next(iter(images.values())))
        paths = (s.path if isinstance(s, Window) else s for given in self._inputs.values() for s in given)
        output, input_files = self.files.output, [path for path in paths if path]
        if output:
            check_destination(output, bool(self._command.image), self.files, input_files)
        outcome = run_command(self._command, images, settings, monitor)
        if outcome.settings and self._keeps_by_default:
            outcome.settings = outcome.settings.replace(keep=None)
        if output:
            written = save_outcome(outcome, output.expanduser(), self.files, input_files)
            monitor.note(f"Wrote {', '.join(map(str, written))}.")
            return replace(outcome, images=dict(list(outcome.images.items())[:1]), plots={}, pictures={})
        return outcome

    def _load(self, name: str, source: Window | Path, monitor: Monitor, part: Volume | None) -> Volume | Path:
        if isinstance(source, Path):
            return source
        if name == "psf" and source.frames_may_be_slices:
            monitor.note(f"{source.name}: Its {source.frames} frames are taken as z slices.")
            return source.snapshot(source.axes.replace("T", "Z"))
        if source is not self.window:  # a truth that ImageJ holds like the image needs the same correction
            alike = self.window and name != "psf" and source.axes == self.window.axes
            return source.snapshot(self.axes if alike else None)
        if self._command.name != "info":
            source.require_clear_axes(self.axes)
        return part or source.snapshot(self.axes)


def _with_iterates(settings: Settings, image: Volume | Path) -> Settings:
    """Keep fewer iterates of a large image, so that looking back costs little time and memory."""
    size = 4 * math.prod(image.shape[1:]) if isinstance(image, Volume) else _ITERATES_BYTES
    return settings.replace(keep=min(max(_ITERATES_BYTES // size, _FEWEST_ITERATES), _MOST_ITERATES))


def _lasting_name(source: Window | Path) -> str:
    """Return the path of an image's file, or the title of a window that no file holds."""
    if isinstance(source, Path):
        return str(source.absolute())
    return str(source.path) if source.equals_its_file() else source.title
