"""An ImageJ dialog whose values are text. It is not modal, and is polled: Java never calls back."""

import textwrap
import time
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass

from rltv_fiji.fiji.arrange import place_beside
from rltv_fiji.fiji.java import Java, JavaObject

OK, CANCEL = "OK", "Cancel"
_POLL_S = 0.05
_COLUMNS, _PATH_COLUMNS = 20, 36
_LONGEST_ITEM, _LONGEST_NOTE = 44, 60
_EAST, _WEST, _ALL_COLUMNS = 13, 17, 0  # as GridBagConstraints numbers them
_BROWSE = "browse "


@dataclass(frozen=True)
class _Field:
    widget: JavaObject
    read: Callable[[], str]


class Form:
    """The fields lie on a grid of our own, since GenericDialog cannot put anything beside a text field."""

    def __init__(self, java: Java, title: str, help_page: str = "") -> None:
        self._java = java
        self.window = java.type("ij.gui.GenericDialog")(title)
        self.window.setModal(False)
        if help_page:
            self.window.addHelp(help_page)
        self._grid = self._new("Panel", self._new("GridBagLayout"))
        self._row, self._column, self._stays = -1, 0, False
        self._fields: dict[str, _Field] = {}
        self._pressed = java.type("java.util.concurrent.LinkedBlockingQueue")()
        self._listener = self._handler("java.awt.event.ActionListener", self._pressed, "add", "actionCommand")

    def text(self, name: str, label: str, value: str) -> None:
        widget = self._new("TextField", value, _COLUMNS)
        self._add_field(name, label, widget, lambda: str(widget.getText()).strip())

    def path(self, name: str, label: str, value: str, kinds: Collection[str]) -> None:
        """With a button for each of `kinds`: "File" and "Folder"."""
        widget = self._new("TextField", value, _PATH_COLUMNS)
        row = self._button_row({f"{_BROWSE}{kind} {name}": f"{kind}..." for kind in kinds}, widget)
        self._add_field(name, label, widget, lambda: str(widget.getText()).strip(), row)

    def choice(
        self,
        name: str,
        label: str,
        items: Mapping[str, str],
        value: str,
        actions: Mapping[str, str] | None = None,
    ) -> None:
        """`items` maps each value to how it is shown."""
        values, widget = list(items), self._new("Choice")
        for shown in items.values():
            widget.add(_shortened(shown, _LONGEST_ITEM))
        widget.select(values.index(value))
        row = self._button_row(actions, widget) if actions else None
        self._add_field(name, label, widget, lambda: values[int(widget.getSelectedIndex())], row)

    def checkbox(self, name: str, label: str, value: str) -> None:
        widget = self._new("Checkbox", label, value == "true")
        self._add_field(name, "", widget, lambda: "true" if widget.getState() else "false")

    def line(self, words: str) -> None:
        self._next_row()
        self._put(self._new("Label", words), span=_ALL_COLUMNS)

    def note(self, words: str) -> None:
        """Grey words after the last field."""
        label = self._new("Label", textwrap.shorten(words, _LONGEST_NOTE, placeholder=" ..."))
        label.setForeground(self._new("Color", 90, 90, 90))
        self._put(label)

    def same_row(self) -> None:
        self._stays = True

    def buttons(self, actions: Mapping[str, str]) -> None:
        """`actions` maps what `wait` returns to each button's label."""
        self._next_row()
        self._put(self._button_row(actions), span=_ALL_COLUMNS, gap=10)

    def show(self, place: JavaObject = None, beside: JavaObject = None) -> None:
        """At the point `place`, or else beside a window, or else in the middle of the screen."""
        self.window.addPanel(self._grid)
        if place is not None:
            self.window.setLocation(int(place.getX()), int(place.getY()))
        self.window.showDialog()
        if place is None and beside is not None:
            place_beside(self._java, self.window, beside)

    def wait(self, meanwhile: Callable[[], object] = lambda: None) -> str:
        """The next button that is pressed. OK and Cancel close the dialog."""
        while self.is_open:
            action = self._pressed.poll()
            if action is None:
                meanwhile()
                time.sleep(_POLL_S)
            elif str(action).startswith(_BROWSE):
                self._browse(*str(action).split()[1:])
            else:
                return str(action)
        return OK if self.window.wasOKed() else CANCEL

    @property
    def is_open(self) -> bool:
        return bool(self.window.isVisible())

    def close(self) -> JavaObject:
        """Returns where the dialog was."""
        place = self.window.getLocation()
        # On the event thread: a `dispose` from here that meets the one of OK or Cancel waits forever.
        self.window.setVisible(False)
        dispose = self._handler("java.lang.Runnable", self.window, "dispose")
        self._java.type("java.awt.EventQueue").invokeLater(dispose)
        return place

    def value(self, name: str) -> str:
        return self._fields[name].read()

    def values(self) -> dict[str, str]:
        return {name: field.read() for name, field in self._fields.items()}

    def enable(self, names: Collection[str], enabled: bool) -> None:
        for name in self._fields.keys() & names:
            self._fields[name].widget.setEnabled(enabled)

    def _browse(self, kind: str, name: str) -> None:
        if kind == "Folder":
            path = self._java.type("ij.io.DirectoryChooser")("Choose a folder").getDirectory()
        else:
            path = choose_file(self._java, "Choose a file")
        if path is not None:
            self._fields[name].widget.setText(str(path))

    def _add_field(
        self, name: str, label: str, widget: JavaObject, read: Callable[[], str], row: JavaObject = None
    ) -> None:
        self._next_row()
        self._put(self._new("Label", label), _EAST)
        self._put(widget if row is None else row, span=1 if row is None else _ALL_COLUMNS)
        widget.setName(name)
        widget.addKeyListener(self.window)  # for Enter and Esc
        self._fields[name] = _Field(widget, read)

    def _button_row(self, actions: Mapping[str, str], first: JavaObject = None) -> JavaObject:
        row = self._new("Panel", self._new("FlowLayout", 0, 0, 0))
        if first is not None:
            row.add(first)
        for action, label in actions.items():
            button = self._new("Button", label)
            button.setActionCommand(action)
            button.addActionListener(self._listener)
            if row.getComponentCount():
                row.add(self._java.type("javax.swing.Box").createHorizontalStrut(6))
            row.add(button)
        return row

    def _next_row(self) -> None:
        if not self._stays:
            self._row, self._column = self._row + 1, 0
        self._stays = False

    def _put(self, part: JavaObject, anchor: int = _WEST, span: int = 1, gap: int = 0) -> None:
        insets = self._new("Insets", 2 + gap, 3, 2, 3)
        place = self._new(
            "GridBagConstraints", self._column, self._row, span, 1, 0.0, 0.0, anchor, 0, insets, 0, 0
        )
        self._grid.getLayout().setConstraints(part, place)
        self._grid.add(part)
        self._column += 1

    def _handler(self, interface: str, *call: object) -> JavaObject:
        """A listener, made by Java itself, that calls a method of an object."""
        return self._java.type("java.beans.EventHandler").create(self._java.type(interface), *call)

    def _new(self, kind: str, *arguments: object) -> JavaObject:
        return self._java.type(f"java.awt.{kind}")(*arguments)


def choose_file(java: Java, title: str) -> str | None:
    path = java.type("ij.io.OpenDialog")(title).getPath()
    return None if path is None else str(path)


def _shortened(words: str, length: int) -> str:
    return words if len(words) <= length else f"{words[: length // 2 - 2]}...{words[1 - length // 2 :]}"
