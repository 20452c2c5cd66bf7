"""The dialog of any command of the table. It ends with the same option texts that a macro would give."""

import html
import textwrap
from pathlib import Path

from rltv_fiji.commands.table import Command
from rltv_fiji.errors import Cancelled, InputError, RltvError
from rltv_fiji.fiji.bridge.java import JavaObject, text
from rltv_fiji.fiji.convert.windows import current_window
from rltv_fiji.fiji.macro.call import Call
from rltv_fiji.fiji.macro.options import Texts, compose, parse, to_texts
from rltv_fiji.fiji.request import file_options
from rltv_fiji.fiji.ui.fields import add_field, read_field, stated_values
from rltv_fiji.fiji.ui.form import CANCEL, OK, Form, choose_file
from rltv_fiji.fiji.ui.image_fields import ImageField
from rltv_fiji.fiji.ui.preview import close_preview, show_preview
from rltv_fiji.io.settings_file import load_settings_file
from rltv_fiji.settings.base import ImageInput, Option
from rltv_fiji.settings.optics import OpticsOptions

_PREVIEWED = ("deconvolve", "denoise")
# These are right for one image or one run only, so they are never carried to the next.
_NOT_REMEMBERED = {
    "axes",
    "scene",
    "voxel_size",
    "channels",
    "frames",
    "truth",
    "overwrite",
    "reference",
    "region_start",
    "region_size",
}
_OPTICS = [option.name for option in OpticsOptions.options()]
_HINTS = dict.fromkeys(("channels", "frames"), "such as 1, 3 or 2-4; empty: all") | {
    "sharpness": "-1 gentle to 1 sharp; empty: 0",
    "bead_diameter_um": "empty: the PSF keeps the bead's own width",
    "choose": "once: the same for all files, so that they compare",
}
_MOST_ROWS = 12  # of the second page, before it takes two columns


class CommandDialog:
    def __init__(self, call: Call, command: Command) -> None:
        self._call, self._java, self._command = call, call.java, command
        inputs = command.settings.inputs
        self.window = current_window(call.java) if inputs and inputs[0].required else None
        self._own = {option.name: option for option in command.settings.options()}
        self._options = self._own | {o.name: o for o in file_options(command) if o.name != "settings"}
        if self.window:
            self._options.pop("scene", None)
            inputs = inputs[1:]
        stated = stated_values(self.window) if self.window else {}
        self._stated = {name: stated[name] for name in stated if name in self._own}
        self._images = {wanted.name: ImageField(call.java, wanted, self.window) for wanted in inputs}
        self._preference = f"rltv.{command.name.replace(' ', '_')}"
        self._texts = self._remembered()
        self._place: JavaObject = None

    def ask(self) -> Texts:
        """Return the options, or raise `Cancelled`. Asked again, it shows the values as they were left."""
        try:
            while (action := self._main_page()) != OK:
                if action == CANCEL:
                    raise Cancelled
                try:
                    self._act(action)
                except InputError as error:
                    self._call.tell(str(error))
        finally:
            close_preview(self._java)
        forgotten = _NOT_REMEMBERED if self.window else _NOT_REMEMBERED - {"voxel_size"}
        kept = {name: given for name, given in self._texts.items() if name not in forgotten}
        self._java.type("ij.Prefs").set(self._preference, compose(kept))
        return self._effective()

    def _main_page(self) -> str:
        """Show the first page until a button other than Preview is pressed, and return its action."""
        options = [option for option in self._options.values() if self._is_on_main_page(option)]
        form = Form(self._java, self._command.title, self._help())
        if self.window:
            form.line(f"{self._command.settings.inputs[0].label}: {self.window.title}")
        elif "sources" in self._own:
            form.line("With no PSF, one is modelled from each file's optics, or from those that you enter.")
        images = self._add_images(form, advanced=False)
        for option in options:
            self._add_with_note(form, option)
        shown = {*images, *(option.name for option in options)}
        hidden = compose({name: given for name, given in self._texts.items() if name not in shown})
        for line in textwrap.wrap(hidden, 80, initial_indent="More options: ", max_lines=4):
            form.line(line)
        actions = {"preview": "Preview"} if self._command.name in _PREVIEWED else {}
        form.buttons(actions | {"more": "More options...", "load": "Load settings...", "reset": "Defaults"})
        form.show(self._place, self.window.image.getWindow() if self.window else None)
        psf = self._images.get("psf")
        try:
            while True:
                action = form.wait(lambda: form.enable(_OPTICS, not (psf and psf.is_chosen(form))))
                if action != CANCEL:
                    self._read(form, options, images)
                if action != "preview":
                    return action
                self._preview(form)
        finally:
            self._place = form.close()

    def _act(self, action: str) -> None:
        if action == "more":
            self._more_page()
        elif action == "reset":
            self._texts = {}
        elif action == "load" and (path := choose_file(self._java, "Load settings")):
            self._load(path)
        for name, field in self._images.items():
            if action in field.rows:
                self._update({name: field.browse(action, self._texts.get(name, []))})

    def _more_page(self) -> None:
        options = [option for option in self._options.values() if not self._is_on_main_page(option)]
        form = Form(self._java, f"{self._command.title}: more options", self._help())
        images = self._add_images(form, advanced=True)
        values = [option for option in options if option.kind not in (bool, Path)]
        switches = [option for option in options if option.kind is bool]
        paths = [option for option in options if option.kind is Path]
        for group in (values, switches, paths):
            for index, option in enumerate(group):
                if index % 2 and len(options) > _MOST_ROWS and group is not paths:
                    form.same_row()
                add_field(form, option, self._texts.get(option.name, []), self._stated.get(option.name))
        form.show()
        if form.wait() == OK:
            self._read(form, options, images)

    def _preview(self, form: Form) -> None:
        assert self.window is not None
        try:
            show_preview(self._call, self.window, self._command, self._effective(), form)
        except Cancelled:
            return
        except RltvError as error:
            self._call.tell(str(error))

    def _is_on_main_page(self, option: Option) -> bool:
        """An advanced option moves to the first page where the current image calls for it."""
        if option.name not in self._own:
            return False
        if not option.advanced or self.window is None:
            return not option.advanced
        return {
            "voxel_size": "na" in self._own or None in self.window.voxel_size_um,
            "axes": self.window.frames_may_be_slices,
            "channels": self.window.channel_count > 1,
            "frames": self.window.frames > 1,
        }.get(option.name, False)

    def _add_images(self, form: Form, advanced: bool) -> dict[str, ImageField]:
        images = {name: field for name, field in self._images.items() if field.advanced == advanced}
        for name, field in images.items():
            field.add(form, self._texts.get(name, []))
        return images

    def _add_with_note(self, form: Form, option: Option) -> None:
        given, stated = self._texts.get(option.name, []), self._stated.get(option.name)
        if option.name == "axes" and self.window:
            held, value = self.window.axes, "".join(given)
            kinds = {"": "(choose)", held.replace("T", "Z"): "z slices", held: "time points"}
            form.choice("axes", f"The {self.window.frames} frames are", {value: value} | kinds, value)
            return
        add_field(form, option, given, stated)
        if stated:
            form.note("as entered" if given else stated.note)
        elif option.name in _HINTS:
            form.note(_HINTS[option.name])
        elif option.automatic:
            form.note("empty: automatic")

    def _read(self, form: Form, options: list[Option], images: dict[str, ImageField]) -> None:
        self._update({o.name: read_field(form, o, self._stated.get(o.name)) for o in options})
        self._update({name: field.read(form) for name, field in images.items()})

    def _update(self, texts: Texts) -> None:
        self._texts = {name: given for name, given in (self._texts | texts).items() if any(given)}

    def _effective(self) -> Texts:
        """Return the texts for the command. A PSF replaces the optics, which are then greyed out."""
        if "psf" not in self._images or "psf" not in self._texts:
            return self._texts
        texts = {name: given for name, given in self._texts.items() if name not in _OPTICS}
        return texts | {"psf": self._images["psf"].complete(texts["psf"])}

    def _load(self, path: str) -> None:
        """Replace the fields' values by a settings file's. Images and folders stay unless it names them."""
        paths = {*self._images, *(name for name, option in self._own.items() if option.kind is Path)}
        texts = {name: given for name, given in self._texts.items() if name in paths}
        known = {name: option for option in self._options.values() for name in (option.field, option.name)}
        for name, value in load_settings_file(path).items():
            if name in known:
                texts[known[name].name] = to_texts(value, known[name])
            elif name in paths:
                texts[name] = list(map(str, value if isinstance(value, list) else [value]))
            else:
                raise InputError(
                    f"The settings file '{path}' has the option '{name}', which this command has not."
                )
        self._texts = {name: given for name, given in texts.items() if any(given)}

    def _remembered(self) -> Texts:
        """Return the last run's texts, without images that have gone and values that this image states."""
        try:
            texts = parse(text(self._java.type("ij.Prefs").get(self._preference, "")))
        except InputError:  # anyone can edit ImageJ's preferences
            return {}
        usable = [name for name, field in self._images.items() if field.is_usable(texts.get(name, []))]
        unstated = self._own.keys() - {name for name, stated in self._stated.items() if stated.text}
        return {name: texts[name] for name in usable} | {n: texts[n] for n in texts if n in unstated}

    def _help(self) -> str:
        command = self._command
        described: list[ImageInput | Option] = [*command.settings.inputs, *self._options.values()]
        rows = "".join(
            f"<tr valign=top><td><b>{html.escape(item.label)}</b></td><td>{html.escape(item.help)}</td>"
            f"<td><tt>{item.name}</tt></td></tr>"
            for item in described
        )
        return (
            f"<html><h2>{html.escape(command.title)}</h2><p>{html.escape(command.summary)} An empty field is "
            "automatic, or taken from the image. Separate the values of a list with commas.</p>"
            "<table width=720><tr><th align=left>Field<th align=left>Meaning<th align=left>In macros</tr>"
            f"{rows}</table>"
        )
