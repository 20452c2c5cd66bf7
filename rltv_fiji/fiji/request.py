"""One run of a command of the table, from option texts as a dialog or a macro gives them to its windows."""

import math
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from rltv_fiji.commands.run import run_command
from rltv_fiji.commands.table import Command
from rltv_fiji.errors import InputError
from rltv_fiji.fiji.images import Look, make_image
from rltv_fiji.fiji.java import Java, JavaObject
from rltv_fiji.fiji.macro_options import Texts, to_values
from rltv_fiji.fiji.windows import Window, current_window, find_image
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
_SHARE_OF_HEAP = {True: 0.7, False: 0.3}  # for the result, and for what only accompanies it


class FileOptions(WriteOptions):
    """What every command takes in Fiji beside its own options."""

    settings: Path | None = option(
        None, "Settings file", "A file of options, which those given here override."
    )
    output: Path | None = option(
        None, "Save as",
        "Also save the result in this file, with its tables and plots beside it, and open only the result.",
        advanced=True,
    )  # fmt: skip


def file_options(command: Command) -> list[Option]:
    own = {option.name for option in command.settings.options()}
    return [option for option in FileOptions.options() if option.name not in own]


@dataclass(frozen=True)
class Request:
    java: Java
    command: Command
    settings: Settings
    files: FileOptions
    sources: dict[str, list[Window | Path]]
    keeps_by_default: bool

    @property
    def first(self) -> Window | Path | None:
        return next(iter(next(iter(self.sources.values()), [])), None)

    @property
    def name(self) -> str:
        """What the titles of the results begin with."""
        if isinstance(self.first, Window):
            return self.first.name
        return image_stem(self.first) if self.first else ""

    def run(self, monitor: Monitor) -> tuple[Outcome, dict[str, JavaObject]]:
        """The outcome, and its images made ready to be shown."""
        look = Look.of(self.first) if isinstance(self.first, Window) else None
        psf = self._psf_setting()
        outcome = self.compute(monitor.part(0, 0.95))
        recorded = portable(outcome.settings) | psf if outcome.settings else None
        return outcome, {
            key: make_image(
                self.java, volume, monitor.part(0.95, 1), look, recorded, _SHARE_OF_HEAP[not index]
            )
            for index, (key, volume) in enumerate(outcome.images.items())
        }

    def compute(self, monitor: Monitor, part: Volume | None = None) -> Outcome:
        """`part` stands in for the first image, for a preview."""
        images: dict[str, Any] = {}
        for wanted in self.command.settings.inputs:
            loaded = [self._load(wanted.name, source, monitor, part) for source in self.sources[wanted.name]]
            images[wanted.name] = loaded if wanted.many else next(iter(loaded), None)
        settings = self.settings if part else self._with_iterates(next(iter(images.values()), None))
        output, inputs = self.files.output, self._input_files()
        if output:
            check_destination(output, bool(self.command.image), self.files, inputs)
        outcome = run_command(self.command, images, settings, monitor)
        if outcome.settings and self.keeps_by_default:
            outcome.settings = outcome.settings.replace(keep=None)
        if output:
            written = save_outcome(outcome, output.expanduser(), self.files, inputs)
            monitor.note(f"Wrote {', '.join(map(str, written))}.")
            return replace(outcome, images=dict(list(outcome.images.items())[:1]), plots={}, pictures={})
        return outcome

    def _psf_setting(self) -> dict[str, Any]:
        """Settings that lacked their PSF would have the next image restored with a modelled one."""
        names = [_lasting_name(source) for source in self.sources.get("psf", [])]
        return {"psf": names if len(names) > 1 else names[0]} if names else {}

    def _input_files(self) -> list[Path]:
        paths = (s.path if isinstance(s, Window) else s for given in self.sources.values() for s in given)
        return [path for path in paths if path]

    def _load(self, name: str, source: Window | Path, monitor: Monitor, part: Volume | None) -> Volume | Path:
        if isinstance(source, Path):
            return source
        axes = getattr(self.settings, "axes", None)
        if name == "psf" and source.frames_may_be_slices:
            monitor.note(f"{source.name}: Its {source.frames} frames are taken as z slices.")
            return source.snapshot(source.axes.replace("T", "Z"))
        if source is not self.first:  # a truth that ImageJ holds like the image needs the same correction
            alike = isinstance(self.first, Window) and name != "psf" and source.axes == self.first.axes
            return source.snapshot(axes if alike else None)
        if self.command.name != "info":
            source.require_clear_axes(axes)
        return part or source.snapshot(axes)

    def _with_iterates(self, image: Any) -> Settings:
        """Fewer of a large image, so that looking back costs little time and memory."""
        if not self.keeps_by_default:
            return self.settings
        size = 4 * math.prod(image.shape[1:]) if isinstance(image, Volume) else _ITERATES_BYTES
        return self.settings.replace(keep=min(max(_ITERATES_BYTES // size, _FEWEST_ITERATES), _MOST_ITERATES))


def _lasting_name(source: Window | Path) -> str:
    """A path, but for a window that no file holds."""
    if isinstance(source, Path):
        return str(source.absolute())
    return str(source.path) if source.equals_its_file() else source.title


def make_request(java: Java, command: Command, texts: Texts, current: Window | None = None) -> Request:
    """The first image is `current` or else ImageJ's current one, unless the options name another."""
    model, extra = command.settings, file_options(command)
    names = {wanted.name for wanted in model.inputs}
    values = to_values({key: texts[key] for key in texts if key not in names}, [*model.options(), *extra])
    if stored := values.pop("settings", None):
        values = load_settings_file(stored) | values
    files = FileOptions.build({item.name: values.pop(item.name) for item in extra if item.name in values})
    sources: dict[str, list[Window | Path]] = {}
    for index, wanted in enumerate(model.inputs):
        saved = values.pop(wanted.name, [])
        given = texts.get(wanted.name) or (saved if isinstance(saved, list) else [saved])
        if len(given) > 1 and not wanted.many:
            raise InputError(f"The option '{wanted.name}' is given twice.")
        sources[wanted.name] = [find_image(java, str(name)) for name in given]
        if not given and wanted.required and not index:
            sources[wanted.name] = [current or current_window(java)]
    if str(values.get("report")).lower() == "true" and sources and not files.output:
        raise InputError("A report is written beside a saved result; give the option 'output' (Save as) too.")
    unasked = "keep" in model.model_fields and values.get("keep") is None and values.get("keep_every") is None
    if str(values.get("keep")) == "0":
        del values["keep"]
    return Request(
        java, command, model.build(values), files, sources, unasked and bool(sources) and not files.output
    )
