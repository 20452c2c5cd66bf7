"""An ImageJ dialog whose values are text. It is not modal, and is polled: Java never calls back."""

import textwrap
import time
from collections.abc import Callable, Collection, Mapping
from functools import partial

from rltv_fiji.fiji.bridge.java import Java, JavaObject, text
from rltv_fiji.fiji.ui.arrange import place_beside

OK, CANCEL = "OK", "Cancel"
_POLL_S = 0.05
_COLUMNS, _PATH_COLUMNS = 20, 36
_LONGEST_ITEM, _LONGEST_NOTE = 44, 60
_EAST, _WEST, _ALL_COLUMNS = 13, 17, 0  # as GridBagConstraints numbers them
Buttons = Mapping[str, str]  # the label of each button, by the action that `wait` returns for it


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
        self._widgets: dict[str, JavaObject] = {}
        self._readers: dict[str, Callable[[], str]] = {}
        self._browsers: dict[str, Callable[[], None]] = {}  # by the action of their button
        self._pressed = java.type("java.util.concurrent.LinkedBlockingQueue")()
        self._listener = self._handler("java.awt.event.ActionListener", self._pressed, "add", "actionCommand")

    def text(self, name: str, label: str, value: str) -> None:
        widget = self._new("TextField", value, _COLUMNS)
        self._add_field(name, label, widget, lambda: str(widget.getText()).strip())

    def path(self, name: str, label: str, value: str, folder: bool) -> None:
        """Add a text field with a button that chooses a file, and if `folder` is set one for a folder."""
        widget = self._new("TextField", value, _PATH_COLUMNS)
        buttons = {}
        for words, choose in {"File...": choose_file, "Folder...": _choose_folder}.items():
            if folder or choose is choose_file:
                buttons[name + words] = words
                self._browsers[name + words] = partial(self._browse, choose, widget)
        self._add_field(name, label, widget, lambda: str(widget.getText()).strip(), buttons)

    def choice(self, name: str, label: str, items: Mapping[str, str], value: str, button: str = "") -> None:
        """Add a list. `items` maps each value to how it is shown. For its `button`, `wait` returns `name`."""
        values, widget = list(items), self._new("Choice")
        for shown in items.values():
            widget.add(_shortened(shown, _LONGEST_ITEM))
        widget.select(values.index(value))
        buttons = {name: button} if button else None
        self._add_field(name, label, widget, lambda: values[int(widget.getSelectedIndex())], buttons)

    def checkbox(self, name: str, label: str, value: str) -> None:
        widget = self._new("Checkbox", label, value == "true")
        self._add_field(name, "", widget, lambda: "true" if widget.getState() else "false")

    def line(self, words: str) -> None:
        self._next_row()
        self._put(self._new("Label", words), span=_ALL_COLUMNS)

    def note(self, words: str) -> None:
        """Add grey words after the last field."""
        label = self._new("Label", textwrap.shorten(words, _LONGEST_NOTE, placeholder=" ..."))
        label.setForeground(self._new("Color", 90, 90, 90))
        self._put(label)

    def same_row(self) -> None:
        self._stays = True

    def buttons(self, actions: Buttons) -> None:
        self._next_row()
        self._put(self._button_row(actions), span=_ALL_COLUMNS, gap=10)

    def show(self, place: JavaObject = None, beside: JavaObject = None) -> None:
        """Open the dialog at the point `place`, or else beside a window, or else in the screen's middle."""
        self.window.addPanel(self._grid)
        if place is not None:
            self.window.setLocation(int(place.getX()), int(place.getY()))
        self.window.showDialog()
        if place is None and beside is not None:
            place_beside(self._java, self.window, beside)

    def wait(self, meanwhile: Callable[[], object] = lambda: None) -> str:
        """Call `meanwhile` until a button is pressed, and return its action. OK and Cancel also close."""
        while self.is_open:
            action = self._pressed.poll()
            if action is None:
                meanwhile()
                time.sleep(_POLL_S)
            elif str(action) in self._browsers:
                self._browsers[str(action)]()
            else:
                return str(action)
        return OK if self.window.wasOKed() else CANCEL

    @property
    def is_open(self) -> bool:
        return bool(self.window.isVisible())

    def close(self) -> JavaObject:
        """Close the dialog, and return where it was."""
        place = self.window.getLocation()
        # On the event thread: a `dispose` from here that meets the one of OK or Cancel waits forever.
        self.window.setVisible(False)
        dispose = self._handler("java.lang.Runnable", self.window, "dispose")
        self._java.type("java.awt.EventQueue").invokeLater(dispose)
        return place

    def value(self, name: str) -> str:
        return self._readers[name]()

    def enable(self, names: Collection[str], enabled: bool) -> None:
        for name in self._widgets.keys() & names:
            self._widgets[name].setEnabled(enabled)

    def _browse(self, choose: Callable[[Java], str], widget: JavaObject) -> None:
        if path := choose(self._java):
            widget.setText(path)

    def _add_field(
        self,
        name: str,
        label: str,
        widget: JavaObject,
        read: Callable[[], str],
        buttons: Buttons | None = None,
    ) -> None:
        self._next_row()
        self._put(self._new("Label", label), _EAST)
        self._put(
            self._button_row(buttons, widget) if buttons else widget, span=_ALL_COLUMNS if buttons else 1
        )
        widget.setName(name)
        widget.addKeyListener(self.window)  # for Enter and Esc
        self._widgets[name], self._readers[name] = widget, read

    def _button_row(self, actions: Buttons, first: JavaObject = None) -> JavaObject:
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
        cell = self._column, self._row, span, 1
        place = self._new("GridBagConstraints", *cell, 0.0, 0.0, anchor, 0, insets, 0, 0)
        self._grid.getLayout().setConstraints(part, place)
        self._grid.add(part)
        self._column += 1

    def _handler(self, interface: str, *call: object) -> JavaObject:
        """Have Java make a listener that calls a method of a Java object, since it cannot call Python."""
        return self._java.type("java.beans.EventHandler").create(self._java.type(interface), *call)

    def _new(self, kind: str, *arguments: object) -> JavaObject:
        return self._java.type(f"java.awt.{kind}")(*arguments)


def choose_file(java: Java, title: str = "Choose a file") -> str:
    """Return the chosen path, or an empty string if the user cancels."""
    return text(java.type("ij.io.OpenDialog")(title).getPath())


def _choose_folder(java: Java) -> str:
    return text(java.type("ij.io.DirectoryChooser")("Choose a folder").getDirectory())


def _shortened(words: str, length: int) -> str:
    return words if len(words) <= length else f"{words[: length // 2 - 2]}...{words[1 - length // 2 :]}"
