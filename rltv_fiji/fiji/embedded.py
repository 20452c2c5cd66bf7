"""Java in this process, and the menu commands that it forwards to Python."""

import os
import time
from dataclasses import dataclass
from functools import cache
from typing import Any

import jpype
import numpy as np
from numpy.typing import DTypeLike, NDArray

from rltv_fiji.errors import RltvError
from rltv_fiji.fiji.java import JavaObject
from rltv_fiji.fiji.menu import MENU, SUBMENU, Report, execute
from rltv_fiji.fiji.plugin_classes import FORWARDER, forwarder_class
from rltv_fiji.outcome import Table

_REBUILD_S = 1.0  # for ImageJ to finish its new menus
_ELEMENTS = {
    "u1": (jpype.JByte, np.int8), "u2": (jpype.JShort, np.int16), "i4": (jpype.JInt, np.int32),
    "f4": (jpype.JFloat, np.float32), "f8": (jpype.JDouble, np.float64),
}  # fmt: skip


class EmbeddedJava:
    error = jpype.JException
    process_id = os.getpid()

    def type(self, name: str) -> JavaObject:
        return jpype.JClass(name)

    def array(self, values: NDArray[Any]) -> JavaObject:
        element, signed = _ELEMENTS[values.dtype.str[1:]]
        return jpype.JArray(element)(np.ascontiguousarray(values).reshape(-1).view(signed))

    def values(self, array: JavaObject, dtype: DTypeLike) -> NDArray[Any]:
        return np.asarray(memoryview(array)).view(dtype)


JAVA = EmbeddedJava()


@dataclass
class Commands:
    """What became of the latest RL-TV command. ImageJ itself hands a caller neither errors nor tables."""

    _latest: Report | None = None

    @property
    def error(self) -> RltvError | None:
        return self._latest.error if self._latest else None

    @property
    def tables(self) -> dict[str, Table]:
        return self._latest.tables if self._latest else {}

    def check(self) -> None:
        """Raise the latest command's error, if it had one."""
        if self.error:
            raise self.error

    def _run(self, title: JavaObject) -> None:
        self._latest = execute(JAVA, str(title))


def add_commands() -> Commands:
    """Put the commands into ImageJ's table and menu, in place of installed ones. Can be repeated."""
    commands = _define_forwarder()
    ij, menus = JAVA.type("ij.IJ"), JAVA.type("ij.Menus")
    if menus.getCommands() is None:
        # With no main window, ImageJ makes its table only for its first command.
        make_table = ij.class_.getDeclaredMethod("init")
        make_table.setAccessible(True)
        make_table.invoke(None)
    table = menus.getCommands()
    for title in MENU:
        if ij.getInstance() is not None and not table.containsKey(title):
            _add_item(title)
        table.put(title, f'{FORWARDER}("{title}")')
    return commands


def _add_item(title: str) -> None:
    plugins = JAVA.type("ij.Menus").getImageJMenu("Plugins")
    if plugins is None:  # the menus are being rebuilt
        return
    items = (plugins.getItem(index) for index in range(plugins.getItemCount()))
    submenu = next((item for item in items if item.getLabel() == SUBMENU), None)
    if submenu is None:
        submenu = plugins.add(JAVA.type("java.awt.Menu")(SUBMENU))
    submenu.add(JAVA.type("java.awt.MenuItem")(title)).addActionListener(JAVA.type("ij.IJ").getInstance())


@cache
def _define_forwarder() -> Commands:
    handles = JAVA.type("java.lang.invoke.MethodHandles")
    package = handles.privateLookupIn(JAVA.type("ij.plugin.PlugIn"), handles.lookup())
    commands = Commands()
    handler = jpype.JProxy("java.util.function.Consumer", dict={"accept": commands._run})
    package.defineClass(forwarder_class()).getField("handler").set(None, handler)
    return commands


def keep_commands() -> bool:
    """Add the commands again if ImageJ has rebuilt its menus. False once its main window has gone."""
    if JAVA.type("ij.IJ").getInstance() is None:
        return False
    table = JAVA.type("ij.Menus").getCommands()
    if table is not None and not all(str(table.get(title)).startswith(FORWARDER) for title in MENU):
        time.sleep(_REBUILD_S)
        add_commands()
    return True
