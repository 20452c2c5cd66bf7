"""Run a macro with no window, and find out whether it ran to its end: ImageJ returns normally either way."""

import re
import sys
import threading

import jpype

from rltv_fiji.errors import Cancelled
from rltv_fiji.fiji.bridge.embedded import JAVA
from rltv_fiji.fiji.bridge.java import JavaObject, text

_STOPPED = "Macro canceled"  # the message of what ImageJ throws to end a macro, for whatever reason
_EXIT_WITH_MESSAGE = re.compile(r"\bexit\s*\(\s*[^\s)]")
_FAILED_COMMAND = b"\tat ij.Executer.run("
_ESCAPE = 27


class HeadlessMacro:
    def __init__(self, code: str, argument: str) -> None:
        self._code, self._argument = code, argument
        self._ij, self._interpreter = JAVA.type("ij.IJ"), JAVA.type("ij.macro.Interpreter")()
        self._problems: list[str] = []

    def run(self) -> str:
        """Run the macro. Return why it failed, or an empty string if it did not."""
        self._watch_output()
        handler = jpype.JProxy("ij.IJ$ExceptionHandler", dict={"handle": self._stop})
        self._ij.setExceptionHandler(handler)
        thread = threading.Thread(target=self._interpret, daemon=True)  # the main thread must hear Ctrl-C
        thread.start()
        try:
            while thread.is_alive():
                thread.join(0.1)
        except KeyboardInterrupt:
            self._ij.setKeyDown(_ESCAPE)
            self._stop("Cancelled")
            thread.join(5)
            raise Cancelled from None
        reasons = *self._problems, text(self._interpreter.getErrorMessage()), text(self._ij.getErrorMessage())
        return next((" ".join(reason.split()) for reason in reasons if reason.strip()), "")

    def _interpret(self) -> None:
        JAVA.type("java.lang.Thread").currentThread().setName("Run$_Macro$")
        try:
            self._interpreter.run(self._code, self._argument)
        except Exception as error:
            if _STOPPED not in str(error):
                self._problems.append(_explained(error))
            elif not self._interpreter.wasError() and _EXIT_WITH_MESSAGE.search(self._line()):
                self._problems.append("it called exit with a message")

    def _line(self) -> str:
        number = self._interpreter.getLineNumber()
        return "".join(self._code.splitlines()[number - 1 : number])

    def _stop(self, reason: object) -> None:
        if _STOPPED not in str(reason):
            self._problems.append(_explained(reason))
            self._interpreter.setIgnoreErrors(True)
            self._interpreter.abort(str(reason))

    def _watch_output(self) -> None:
        """Stop the macro when one of ImageJ's commands throws. ImageJ only prints the trace, and goes on."""
        unread = bytearray()

        def write(buffer: JavaObject) -> int:
            data = jpype.JByte[int(buffer.remaining())]
            buffer.get(data)
            sys.stdout.buffer.write(bytes(data))
            sys.stdout.buffer.flush()
            unread.extend(bytes(data))
            if _FAILED_COMMAND in unread:
                self._stop(unread.decode(errors="replace").strip().splitlines()[0])
            if unread.endswith(b"\n"):
                unread.clear()
            return len(data)

        methods = {"write": write, "isOpen": lambda: True, "close": lambda: None}
        channel = jpype.JProxy("java.nio.channels.WritableByteChannel", dict=methods)
        stream = JAVA.type("java.nio.channels.Channels").newOutputStream(channel)
        JAVA.type("java.lang.System").setOut(JAVA.type("java.io.PrintStream")(stream, True, "UTF-8"))


def _explained(reason: object) -> str:
    if "headless" in str(reason).lower():
        return "it needs a window or a dialog, and this command shows none; run it in Fiji instead"
    return str(reason)
