"""What a menu command leaves in ImageJ's Recorder: lines that replay it, and no others.

ImageJ's own recording neither escapes text nor tells `iterations` from `max_iterations`, so the line is ours.
While a command is the one being recorded, ImageJ does not write a `selectImage` for each window that opens.
"""

from rltv_fiji.fiji.java import Java, text
from rltv_fiji.fiji.macro_options import Texts, compose, quoted, run_line


class Recording:
    def __init__(self, java: Java, title: str) -> None:
        self._recorder, self._title = java.type("ij.plugin.frame.Recorder"), title
        self._is_on = self._is_held()
        self._at_start = self._text() if self._is_on else ""

    def hold(self) -> None:
        """Again, since any command that the user runs meanwhile ends it."""
        if self._is_on and self._recorder.getCommand() is None:
            self._recorder.setCommand(self._title)

    def write(self, texts: Texts, image: str | None) -> None:
        """`image` is the title of the window that the command took."""
        if not self._is_on:
            return
        script = bool(self._recorder.scriptMode())
        if image is not None and not script and self._text() != self._at_start:
            self._recorder.recordString(f"selectImage({quoted(image)});\n")  # it may no longer be current
        self._recorder.recordString(run_line(self._title, compose(texts), script, image is not None))

    def release(self) -> None:
        if self._is_held():
            self._recorder.disableCommandRecording()

    def _is_held(self) -> bool:
        return text(self._recorder.getCommand()) == self._title

    def _text(self) -> str:
        window = self._recorder.getInstance()
        return "" if window is None else text(window.getText())
