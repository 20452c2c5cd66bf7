"""Plugins > RL-TV: every command of the table, and the few that only make sense with windows."""

from collections.abc import Callable
from dataclasses import dataclass, field
from pkgutil import resolve_name
from typing import TYPE_CHECKING

from rltv_fiji.commands.table import COMMANDS, Command
from rltv_fiji.errors import Cancelled, RltvError, sentence

if TYPE_CHECKING:
    from rltv_fiji.fiji.call import Call
    from rltv_fiji.fiji.java import Java
    from rltv_fiji.outcome import Outcome, Table

SUBMENU = "RL-TV"


@dataclass(frozen=True)
class Report:
    error: RltvError | None = None
    tables: dict[str, "Table"] = field(default_factory=dict)


def _action(name: str, *arguments: Command) -> Callable[["Call"], "Outcome | None"]:
    """Imported when it is run, so that building the menu stays quick."""
    return lambda call: resolve_name(f"rltv_fiji.fiji.actions:{name}")(call, *arguments)


MENU = {
    "RL-TV Open LSM/TIFF": _action("open_file"),
    **{command.title: _action("run_table_command", command) for command in COMMANDS.values()},
    "RL-TV Use Iterate": _action("use_iterate"),
    "RL-TV Save Settings": _action("save_settings"),
}


def execute(java: "Java", title: str) -> Report:
    """Run a menu command on the thread that ImageJ gave it. A failure is shown, and stops a macro."""
    from rltv_fiji.fiji.call import Call

    call = Call(java, title)
    try:
        if title not in MENU:
            raise RltvError(
                "This version has no such command; run 'rltv-fiji install' again to renew the menu."
            )
        outcome = MENU[title](call)
    except Cancelled as error:
        call.cancel()
        return Report(error)
    except Exception as error:
        failure = _explained(java, error)
        call.fail(str(failure))
        return Report(failure)
    finally:
        call.recording.release()
    return Report(tables=outcome.tables if outcome else {})


def _explained(java: "Java", error: Exception) -> RltvError:
    if isinstance(error, RltvError):
        return error
    if isinstance(error, java.error) and "OutOfMemoryError" in repr(error):
        return RltvError(
            "ImageJ's memory is full; close images, or raise it in Edit > Options > Memory & Threads."
        )
    if isinstance(error, MemoryError):
        return RltvError(sentence(error))
    import traceback

    java.type("ij.IJ").log("".join(traceback.format_exception(error)))
    return RltvError(
        f"An unexpected error occurred ({type(error).__name__}: {error}); the Log has the details."
    )
