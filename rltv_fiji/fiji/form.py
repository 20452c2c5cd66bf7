"""An ImageJ dialog whose values are text. It is not modal, and is polled: Java never calls back."""

import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

from rltv_fiji.fiji.java import Java, JavaObject

OK, CANCEL = "OK", "Cancel"
_POLL_S = 0.05
_COLUMNS, _PATH_COLUMNS = 16, 32
_LONGEST_ITEM, _LONGEST_NOTE = 40, 60
_WEST = 17  # GridBagConstraints.WEST


@dataclass(frozen=True)
class _Field:
    widget: JavaObject
    read: Callable[[], str]


class Form:
    def __init__(self, java: Java, title: str, help_page: str = "") -> None:
        self._java = java
        self._dialog = java.type("ij.gui.GenericDialog")(title)
        self._dialog.setModal(False)
        if help_page:
            self._dialog.addHelp(help_page)
        self._fields: dict[str, _Field] = {}
        self._pressed = java.type("java.util.concurrent.LinkedBlockingQueue")()
        self._listener = java.type("java.beans.EventHandler").create(
            java.type("java.awt.event.ActionListener"), self._pressed, "add", "actionCommand"
        )

    def text(self, name: str, label: str, value: str, browse: str = "") -> None:
        """`browse` is "file" or "folder" for a path."""
        add = {"": "addStringField", "file": "addFileField", "folder": "addDirectoryField"}[browse]
        getattr(self._dialog, add)(label, value, _PATH_COLUMNS if browse else _COLUMNS)
        widget = self._dialog.getStringFields().lastElement()
        self._keep(name, widget, lambda: str(widget.getText()).strip())

    def choice(self, name: str, label: str, items: Mapping[str, str], value: str) -> None:
        """`items` maps each value to how it is shown."""
        values = list(items)
        shown = [_shortened(items[item], _LONGEST_ITEM) for item in values]
        self._dialog.addChoice(label, shown, shown[0])
        widget = self._dialog.getChoices().lastElement()
        widget.select(values.index(value))
        self._keep(name, widget, lambda: values[int(widget.getSelectedIndex())])

    def checkbox(self, name: str, label: str, value: str) -> None:
        self._dialog.addCheckbox(label, value == "true")
        widget = self._dialog.getCheckboxes().lastElement()
        self._keep(name, widget, lambda: "true" if widget.getState() else "false")

    def heading(self, words: str) -> None:
        self._dialog.setInsets(8, 0, 2)
        self._dialog.addMessage(words)

    def note(self, words: str) -> None:
        """Small grey words after the last field."""
        self.same_row()
        self._dialog.addMessage(_shortened(words, _LONGEST_NOTE))
        self._dialog.getMessage().setForeground(self._java.type("java.awt.Color")(96, 96, 96))

    def same_row(self) -> None:
        self._dialog.addToSameRow()

    def buttons(self, actions: Mapping[str, str], same_row: bool = False) -> None:
        """`actions` maps what `wait` returns to each button's label."""
        panel = self._java.type("java.awt.Panel")(self._java.type("java.awt.FlowLayout")(0, 4, 0))
        for action, label in actions.items():
            button = self._java.type("java.awt.Button")(label)
            button.setActionCommand(action)
            button.addActionListener(self._listener)
            panel.add(button)
        if same_row:
            self.same_row()
        self._dialog.addPanel(
            panel, _WEST, self._java.type("java.awt.Insets")(0 if same_row else 12, 0, 0, 0)
        )

    def show(self, place: JavaObject = None) -> None:
        if place is not None:
            self._dialog.setLocation(int(place.getX()), int(place.getY()))
        self._dialog.showDialog()

    def wait(self, meanwhile: Callable[[], object] = lambda: None) -> str:
        """The next button that is pressed. OK and Cancel close the dialog."""
        while self.is_open:
            if (action := self._pressed.poll()) is not None:
                return str(action)
            meanwhile()
            time.sleep(_POLL_S)
        return OK if self._dialog.wasOKed() else CANCEL

    @property
    def is_open(self) -> bool:
        return bool(self._dialog.isVisible())

    def close(self) -> JavaObject:
        """Returns where the dialog was."""
        place = self._dialog.getLocation()
        self._dialog.dispose()
        return place

    def value(self, name: str) -> str:
        return self._fields[name].read()

    def values(self) -> dict[str, str]:
        return {name: field.read() for name, field in self._fields.items()}

    def enable(self, names: Sequence[str], enabled: bool) -> None:
        for name in self._fields.keys() & names:
            self._fields[name].widget.setEnabled(enabled)

    def _keep(self, name: str, widget: JavaObject, read: Callable[[], str]) -> None:
        widget.setName(name)
        self._fields[name] = _Field(widget, read)


def choose_file(java: Java, title: str) -> str | None:
    path = java.type("ij.io.OpenDialog")(title).getPath()
    return None if path is None else str(path)


def _shortened(words: str, length: int) -> str:
    return words if len(words) <= length else f"{words[: length // 2 - 2]}...{words[1 - length // 2 :]}"
