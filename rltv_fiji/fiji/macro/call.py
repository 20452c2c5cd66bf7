"""One call of a menu command: by a person, who gets a dialog, or by a macro or script, which gets none."""

import os
import textwrap
from contextlib import suppress

from rltv_fiji.fiji.bridge.java import Java, is_headless, text
from rltv_fiji.fiji.macro.options import Texts, compose, parse, quoted, run_line

_COLUMNS = 90


class Call:
    def __init__(self, java: Java, title: str) -> None:
        self.java, self.title = java, title
        self._ij = java.type("ij.IJ")
        self._options = java.type("ij.Macro").getOptions()
        # ImageJ reports empty options as none, but renames the thread in which `run` was called.
        thread = str(java.type("java.lang.Thread").currentThread().getName())
        scripted = self._options is not None or (thread.startswith("Run$_") and self._ij.macroRunning())
        self._macro = java.type("ij.macro.Interpreter").getInstance() if scripted else None
        self.interactive = not scripted and not is_headless(java)
        self.recording = Recording(java, title)

    def options(self) -> Texts:
        """Return the options that the calling macro or script gave."""
        texts = parse(text(self._options), self._variable)
        return {name: [self._as_written(value) for value in given] for name, given in texts.items()}

    def tell(self, message: str) -> None:
        self._ij.showMessage(self.title, _wrapped(message))

    def fail(self, message: str) -> None:
        """Show an error and stop the calling macro."""
        with suppress(self.java.error):  # ImageJ stops a macro by throwing
            self._ij.error(self.title, _wrapped(message))

    def cancel(self) -> None:
        """Stop the calling macro without a message."""
        if self._macro is not None:
            self._macro.setIgnoreErrors(True)  # or `abort` would open a dialog
            self._macro.abort("Cancelled")
        self._ij.showStatus(f"{self.title} was cancelled")

    def _as_written(self, value: str) -> str:
        """Mend each µ in a path, which Plugins > Macros > Run spoils by reading a UTF-8 file as Latin-1."""
        try:
            mended = value.encode("latin-1").decode("utf-8")
        except UnicodeError:
            return value
        if mended == value or os.path.lexists(value):  # the macro's own saveAs may have made such a file
            return value
        return mended if self.java.type("ij.WindowManager").getImage(value) is None else value

    def _variable(self, name: str) -> str | None:
        value = None if self._macro is None else self._macro.getVariableAsString(name)
        return None if value is None else str(value)


class Recording:
    """Writes the line that replays a call into ImageJ's Recorder.

    ImageJ's own recording neither escapes text nor tells `iterations` from `max_iterations`. While the
    Recorder holds a command's title, it does not write a `selectImage` for each window that opens.
    """

    def __init__(self, java: Java, title: str) -> None:
        self._recorder, self._title = java.type("ij.plugin.frame.Recorder"), title
        self._is_on = self._is_held()
        self._at_start = self._text() if self._is_on else ""

    def hold(self) -> None:
        """Give the Recorder our title again. Any command that the user has run meanwhile has cleared it."""
        if self._is_on and self._recorder.getCommand() is None:
            self._recorder.setCommand(self._title)

    def write(self, texts: Texts, image: str | None) -> None:
        """Record the call with its options. `image` is the title of the window that it took."""
        if not self._is_on:
            return
        script = bool(self._recorder.scriptMode())
        if image is not None and not script and self._text() != self._at_start:
            self._recorder.recordString(f"selectImage({quoted(image)});\n")  # it may no longer be current
        self._recorder.recordString(run_line(self._title, compose(texts), script, image is not None))

    def release(self) -> None:
        """Keep ImageJ from recording a line of its own when the command ends."""
        if self._is_held():
            self._recorder.disableCommandRecording()

    def _is_held(self) -> bool:
        return text(self._recorder.getCommand()) == self._title

    def _text(self) -> str:
        window = self._recorder.getInstance()
        return "" if window is None else text(window.getText())


def _wrapped(message: str) -> str:
    """ImageJ's dialogs do not wrap, and show text that begins with <html> as a page."""
    lines = textwrap.fill(message, _COLUMNS, break_long_words=False, break_on_hyphens=False)
    return f" {lines}" if lines.startswith("<") else lines
