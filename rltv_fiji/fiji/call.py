"""How a menu command was called: by a person, who gets a dialog, or by a macro or script, which gets none."""

import textwrap
from contextlib import suppress

from rltv_fiji.fiji.java import Java, is_headless, text
from rltv_fiji.fiji.macro_options import Texts, compose, parse, run_line

_COLUMNS = 90


class Call:
    def __init__(self, java: Java, title: str) -> None:
        self.java, self.title = java, title
        self._ij, self._recorder = java.type("ij.IJ"), java.type("ij.plugin.frame.Recorder")
        self._options = java.type("ij.Macro").getOptions()
        # ImageJ reports empty options as none, but renames the thread in which `run` was called.
        thread = str(java.type("java.lang.Thread").currentThread().getName())
        scripted = self._options is not None or (thread.startswith("Run$_") and self._ij.macroRunning())
        self._macro = java.type("ij.macro.Interpreter").getInstance() if scripted else None
        self.interactive = not scripted and not is_headless(java)
        # ImageJ's own recording neither escapes text nor tells `iterations` from `max_iterations`.
        self._recording = text(self._recorder.getCommand()) == title
        if self._recording:
            self._recorder.disableCommandRecording()
        self._ij.resetEscape()

    def options(self) -> Texts:
        return parse(text(self._options), self._variable)

    def record(self, texts: Texts, with_image: bool = True) -> None:
        if self._recording:
            script = bool(self._recorder.scriptMode())
            self._recorder.recordString(run_line(self.title, compose(texts), script, with_image))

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

    def _variable(self, name: str) -> str | None:
        value = None if self._macro is None else self._macro.getVariableAsString(name)
        return None if value is None else str(value)


def _wrapped(message: str) -> str:
    """ImageJ's dialogs do not wrap, and show text that begins with <html> as a page."""
    lines = textwrap.fill(message, _COLUMNS, break_long_words=False, break_on_hyphens=False)
    return f" {lines}" if lines.startswith("<") else lines
