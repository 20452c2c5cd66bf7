"""Add the menu to an ImageJ that runs in this process."""

import time
from dataclasses import dataclass, field
from functools import cache

from rltv_fiji.errors import RltvError
from rltv_fiji.fiji.bridge.embedded import FORWARDER, JAVA, define_forwarder
from rltv_fiji.fiji.menu import MENU, SUBMENU, execute
from rltv_fiji.outcome import Table

_WATCH_S = 0.5
_REBUILD_S = 1.0  # for ImageJ to finish its new menus


@dataclass
class LatestCommand:
    """The tables or the error of the latest RL-TV command. ImageJ itself hands a caller neither."""

    tables: dict[str, Table] = field(default_factory=dict)
    error: RltvError | None = None

    def check(self) -> None:
        """Raise the latest command's error, if it had one."""
        if self.error:
            raise self.error


@cache
def _connect() -> LatestCommand:
    latest = LatestCommand()

    def run(title: str) -> None:
        latest.tables, latest.error = execute(JAVA, title)

    define_forwarder(run)
    return latest


def add_commands() -> LatestCommand:
    """Put the commands into ImageJ's table and menu, in place of installed ones. This can be repeated."""
    latest = _connect()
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
    return latest


def _add_item(title: str) -> None:
    plugins = JAVA.type("ij.Menus").getImageJMenu("Plugins")
    if plugins is None:  # the menus are being rebuilt
        return
    items = (plugins.getItem(index) for index in range(plugins.getItemCount()))
    submenu = next((item for item in items if item.getLabel() == SUBMENU), None)
    if submenu is None:
        submenu = plugins.add(JAVA.type("java.awt.Menu")(SUBMENU))
    submenu.add(JAVA.type("java.awt.MenuItem")(title)).addActionListener(JAVA.type("ij.IJ").getInstance())


def keep_commands() -> None:
    """Until ImageJ's main window closes, add the commands again whenever Refresh Menus has dropped them."""
    while JAVA.type("ij.IJ").getInstance() is not None:
        table = JAVA.type("ij.Menus").getCommands()
        if table is not None and not all(str(table.get(title)).startswith(FORWARDER) for title in MENU):
            time.sleep(_REBUILD_S)
            add_commands()
        time.sleep(_WATCH_S)
