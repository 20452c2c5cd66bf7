"""The dialog of any command of the table. It ends with the same option texts that a macro would give."""

import textwrap
from contextlib import suppress
from pathlib import Path

from rltv_fiji.commands.table import Command
from rltv_fiji.errors import Cancelled, InputError, RltvError
from rltv_fiji.fiji.call import Call
from rltv_fiji.fiji.fields import PATH_SEPARATOR, add_field, default_text, field_texts, help_page
from rltv_fiji.fiji.form import CANCEL, OK, Form, choose_file
from rltv_fiji.fiji.image_fields import ImageFields
from rltv_fiji.fiji.java import JavaObject, text
from rltv_fiji.fiji.macro_options import Texts, compose, parse, to_texts
from rltv_fiji.fiji.preview import close_preview, show_preview
from rltv_fiji.fiji.request import file_options
from rltv_fiji.fiji.stated import Stated, fill_placeholders, stated_values
from rltv_fiji.fiji.windows import current_window
from rltv_fiji.io.settings_file import load_settings_file
from rltv_fiji.settings.base import Option
from rltv_fiji.settings.optics import OpticsOptions

_PREVIEWED = ("deconvolve", "denoise")
# Right for one image or one run only, so never carried to the next.
_NOT_REMEMBERED = {
    "axes", "scene", "voxel_size", "channels", "frames", "truth", "overwrite",
}  # fmt: skip
_OPTICS = [option.name for option in OpticsOptions.options()]
_HINTS = dict.fromkeys(("channels", "frames"), "such as 1, 3 or 2-4; empty: all") | {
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
        extra = {option.name: option for option in file_options(command) if option.name != "settings"}
        self._options = self._own | extra
        if self.window:
            self._options.pop("scene", None)
        stated = stated_values(self.window) if self.window else {}
        self._stated = {name: stated[name] for name in stated if name in self._own}
        self._images = ImageFields(call.java, inputs[bool(self.window) :], self.window)
        self._key = f"rltv.{command.name.replace(' ', '_')}"
        self._texts = self._remembered()
        self._place: JavaObject = None

    def ask(self) -> Texts:
        """Raises `Cancelled` for the Cancel button. Asked again, it shows the values as they were left."""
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
        kept = {name: self._texts[name] for name in self._texts if self._is_remembered(name)}
        self._java.type("ij.Prefs").set(self._key, compose(kept))
        return self._effective()

    def _main_page(self) -> str:
        options = [option for option in self._options.values() if self._is_on_main_page(option)]
        form = Form(self._java, self._command.title, self._help())
        if self.window:
            form.line(f"{self._command.settings.inputs[0].label}: {self.window.title}")
        elif "sources" in self._own:
            form.line("With no PSF, one is modelled from each file's optics, or from those that you enter.")
        self._images.add(form, self._texts, advanced=False)
        for option in options:
            self._add(form, option)
        shown = {option.name for option in options} | self._images.names(advanced=False)
        hidden = compose({name: self._texts[name] for name in self._texts if name not in shown})
        for line in textwrap.wrap(hidden, 80, initial_indent="More options: ", max_lines=4):
            form.line(line)
        actions = {"preview": "Preview"} if self._command.name in _PREVIEWED else {}
        form.buttons(actions | {"more": "More options...", "load": "Load settings...", "reset": "Defaults"})
        form.show(self._place, self.window.image.getWindow() if self.window else None)
        try:
            while True:
                action = form.wait(lambda: form.enable(_OPTICS, not self._images.has_psf(form)))
                if action != CANCEL:
                    self._read(form, options, advanced=False)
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
        elif action == "load":
            if path := choose_file(self._java, "Load settings"):
                self._load(path)
        else:
            self._images.browse(action, self._texts)

    def _more_page(self) -> None:
        options = [option for option in self._options.values() if not self._is_on_main_page(option)]
        form = Form(self._java, f"{self._command.title}: more options", self._help())
        self._images.add(form, self._texts, advanced=True)
        fields = [option for option in options if option.kind not in (bool, Path)]
        switches = [option for option in options if option.kind is bool]
        for group in (fields, switches):
            for index, option in enumerate(group):
                if index % 2 and len(options) > _MOST_ROWS:
                    form.same_row()
                add_field(form, option, self._shown(option))
        for option in options:
            if option.kind is Path:
                add_field(form, option, self._shown(option))
        form.show()
        if form.wait() == OK:
            self._read(form, options, advanced=True)

    def _preview(self, form: Form) -> None:
        assert self.window is not None
        try:
            with suppress(Cancelled):
                show_preview(self._call, self.window, self._command, self._effective(), form)
        except RltvError as error:
            self._call.tell(str(error))

    def _is_on_main_page(self, option: Option) -> bool:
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

    def _add(self, form: Form, option: Option) -> None:
        value = self._shown(option)
        if option.name == "axes" and self.window:
            held = self.window.axes
            kinds = {"": "(choose)", held.replace("T", "Z"): "z slices", held: "time points"}
            form.choice("axes", f"The {self.window.frames} frames are", {value: value} | kinds, value)
            return
        add_field(form, option, value)
        if stated := self._stated.get(option.name):
            form.note("as entered" if option.name in self._texts else stated.source)
        elif option.name in _HINTS:
            form.note(_HINTS[option.name])
        elif option.default is None and not option.required and "automatic" in option.help.lower():
            form.note("empty: automatic")

    def _shown(self, option: Option) -> str:
        stated = self._stated.get(option.name, Stated("", "")).text
        return PATH_SEPARATOR.join(self._texts.get(option.name, ())) or stated or default_text(option)

    def _read(self, form: Form, options: list[Option], advanced: bool) -> None:
        """A value that still is the image's own is no option, so a recorded line suits other files too."""
        values = form.values()
        for option in options:
            value, stated = values[option.name], self._stated.get(option.name)
            if stated:
                value = "" if value == stated.text else fill_placeholders(value)
            self._texts[option.name] = field_texts(option, value)
        self._texts |= self._images.read(values, advanced)
        self._texts = {name: given for name, given in self._texts.items() if given}

    def _effective(self) -> Texts:
        """The optics are greyed out while a PSF is given."""
        unused = _OPTICS if self._images.is_psf_given(self._texts) else []
        return {
            name: given for name, given in self._images.complete(self._texts).items() if name not in unused
        }

    def _load(self, path: str) -> None:
        """The file's values replace the fields'. The images and the folders stay unless it names them."""
        paths = {name for name, option in self._own.items() if option.kind is Path} | self._images.names()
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
        self._texts = {name: given for name, given in texts.items() if given}

    def _remembered(self) -> Texts:
        try:
            texts = parse(text(self._java.type("ij.Prefs").get(self._key, "")))
        except InputError:  # anyone can edit ImageJ's preferences
            return {}
        images = self._images.still_there(texts)
        stated = {name for name, stated in self._stated.items() if stated.text}
        return images | {name: texts[name] for name in texts if name in self._own and name not in stated}

    def _is_remembered(self, name: str) -> bool:
        return name not in _NOT_REMEMBERED or (name == "voxel_size" and self.window is None)

    def _help(self) -> str:
        return help_page(self._command, [*self._command.settings.inputs, *self._options.values()])
