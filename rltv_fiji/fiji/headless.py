"""Run a macro with no window, and find out whether it ran to its end: ImageJ returns normally either way."""

import re
import threading
from pathlib import Path

import jpype

from rltv_fiji.errors import Cancelled, RltvError
from rltv_fiji.fiji.embedded import JAVA, add_commands
from rltv_fiji.fiji.hosts import Host
from rltv_fiji.fiji.java import text
from rltv_fiji.fiji.jvm import start_java

_STOPPED = "Macro canceled"  # the message of what ImageJ throws to end a macro, for whatever reason
_EXIT_WITH_MESSAGE = re.compile(r"\bexit\s*\(\s*[^\s)]")
_ESCAPE = 27


def run_macro(code: str, argument: str, file: Path, host: Host | None) -> None:
    """Raises if the macro stopped with an error, or with `exit("a message")`."""
    start_java(host, headless=True)
    if host and host.is_imagej2:
        import imagej

        imagej.init(str(host.folder), mode="headless")
    commands = add_commands()
    ij, interpreter = JAVA.type("ij.IJ"), JAVA.type("ij.macro.Interpreter")()
    problems: list[str] = []

    def note_exception(error: object) -> None:
        problems.append(str(error))

    def run() -> None:
        JAVA.type("java.lang.Thread").currentThread().setName("Run$_Macro$")
        try:
            interpreter.run(code, argument)
        except JAVA.error as error:
            if text(error.getMessage()) != _STOPPED:
                problems.append(str(error))
            elif _EXIT_WITH_MESSAGE.search(_line(code, interpreter.getLineNumber())):
                problems.append("it called exit with a message")

    ij.setExceptionHandler(jpype.JProxy("ij.IJ$ExceptionHandler", dict={"handle": note_exception}))
    thread = threading.Thread(target=run, daemon=True)  # so that this one hears Ctrl-C
    thread.start()
    try:
        while thread.is_alive():
            thread.join(0.1)
    except KeyboardInterrupt:
        ij.setKeyDown(_ESCAPE)
        interpreter.setIgnoreErrors(True)
        interpreter.abort("Cancelled")
        thread.join(5)
        raise Cancelled from None
    reasons = [commands.error, interpreter.getErrorMessage(), ij.getErrorMessage(), *problems]
    if reason := next((" ".join(str(reason).split()) for reason in reasons if reason is not None), None):
        raise RltvError(f"'{file}' stopped in line {interpreter.getLineNumber()}: {reason.rstrip('.')}.")


def _line(code: str, number: int) -> str:
    return "".join(code.splitlines()[number - 1 : number])
