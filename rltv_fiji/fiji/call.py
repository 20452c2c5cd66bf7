"""How a menu command was called: by a person, who gets a dialog, or by a macro or script, which gets none."""

import os
import textwrap
from contextlib import suppress

from rltv_fiji.fiji.java import Java, is_headless, text
from rltv_fiji.fiji.macro_options import Texts, parse
from rltv_fiji.fiji.recording import Recording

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
        """Plugins > Macros > Run reads a UTF-8 file as Latin-1, which spoils each µ in a path."""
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


def _wrapped(message: str) -> str:
    """ImageJ's dialogs do not wrap, and show text that begins with <html> as a page."""
    lines = textwrap.fill(message, _COLUMNS, break_long_words=False, break_on_hyphens=False)
    return f" {lines}" if lines.startswith("<") else lines
