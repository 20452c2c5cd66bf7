"""Work a real ImageJ as a user would: pick menu items, fill in dialogs, press keys and look at windows."""

import os
import time

import jpype
import numpy as np

PATIENCE_S = float(os.environ.get("RLTV_FIJI_TEST_PATIENCE_S", 90))


def until(look, what):
    deadline = time.monotonic() + PATIENCE_S
    while time.monotonic() < deadline:
        if (found := look()) is not None and found is not False:
            return found
        time.sleep(0.02)
    raise AssertionError(f"Waited in vain for {what}.")


def pixels(image):
    """TZCYX without the axes of length 1, by ImageJ's own conversion to float."""
    stack = image.getImageStack()
    planes = [np.array(stack.getProcessor(n + 1).convertToFloat().getPixels()) for n in range(stack.size())]
    shape = image.getNFrames(), image.getNSlices(), image.getNChannels(), image.getHeight(), image.getWidth()
    return np.reshape(planes, shape).squeeze()


def _parts(container):
    for part in container.getComponents():
        yield part
        if isinstance(part, jpype.JClass("java.awt.Container")):
            yield from _parts(part)


def _fire(source, command):
    event = jpype.JClass("java.awt.event.ActionEvent")(source, 1001, command)
    jpype.JClass("java.awt.Toolkit").getDefaultToolkit().getSystemEventQueue().postEvent(event)


class Dialog:
    def __init__(self, window):
        self.window = window

    def field(self, name):
        return next(part for part in _parts(self.window) if part.getName() == name)

    def __getitem__(self, name):
        field = self.field(name)
        getter = next(
            getter for getter in ("getSelectedItem", "getState", "getText") if hasattr(field, getter)
        )
        value = getattr(field, getter)()
        return bool(value) if getter == "getState" else str(value)

    def fill(self, values):
        for name, value in values.items():
            field = self.field(name)
            if hasattr(field, "getSelectedItem"):
                field.select(value)
            else:
                (field.setState if isinstance(value, bool) else field.setText)(value)
            assert self[name] == value
        return self

    def buttons_beside(self, name):
        parts = self.field(name).getParent().getComponents()
        return [str(part.getLabel()) for part in parts if isinstance(part, jpype.JClass("java.awt.Button"))]

    def press(self, label, closes=True):
        buttons = (part for part in _parts(self.window) if isinstance(part, jpype.JClass("java.awt.Button")))
        button = next(button for button in buttons if str(button.getLabel()).strip() == label)
        _fire(button, button.getActionCommand())
        if closes:
            until(lambda: not self.window.isVisible(), "the dialog to close")

    @property
    def words(self):
        lines = []
        for part in _parts(self.window):
            if isinstance(part, jpype.JClass("ij.gui.MultiLineLabel")):
                field = part.getClass().getDeclaredField("lines")
                field.setAccessible(True)
                lines += field.get(part)
            elif isinstance(part, jpype.JClass("java.awt.Label")):
                lines.append(part.getText())
        return " ".join(" ".join(map(str, lines)).split())


class Desk:
    def __init__(self, route, gateway):
        self.route, self.gateway = route, gateway
        jpype.JClass("ij.Prefs").useJFileChooser = True  # a native one cannot be answered from here
        self.ij, self.manager = jpype.JClass("ij.IJ"), jpype.JClass("ij.WindowManager")

    def menu_items(self):
        plugins = jpype.JClass("ij.Menus").getImageJMenu("Plugins")
        menus = [plugins.getItem(n) for n in range(plugins.getItemCount())]
        (menu,) = (menu for menu in menus if menu.getLabel() == "RL-TV")
        return [menu.getItem(n) for n in range(menu.getItemCount())]

    def pick(self, title):
        _fire(next(item for item in self.menu_items() if item.getLabel() == title), title)
        until(lambda: self._threads(title) or None, f"'{title}' to start")

    def finish(self, title):
        def messages():
            return [dialog.words for dialog in self.dialogs() if dialog.window.isModal()]

        until(lambda: bool(not self._threads(title) or messages()), f"'{title}' to end")
        assert not messages(), messages()

    def start_macro(self, code, argument=""):
        """On a thread of ImageJ's own making, as from Plugins > Macros > Run."""
        jpype.JClass("ij.macro.MacroRunner")(
            f'{code}\ncall("java.lang.System.setProperty", "ended", "yes");', argument
        )

    def finish_macro(self):
        """Whether it ran to its end."""
        until(lambda: not self._threads("Macro$"), "the macro to end")
        return jpype.JClass("java.lang.System").clearProperty("ended") is not None

    def macro(self, code, argument=""):
        self.start_macro(code, argument)
        until(lambda: bool(not self._threads("Macro$") or self.dialogs()), "the macro to end")
        assert not self.dialogs(), self.dialogs()[0].words + self.log
        assert self.finish_macro(), self.log

    def macro_error(self, code):
        """The words of the dialog with which the macro stops."""
        self.start_macro(code)
        words = self.dismiss()
        assert not self.finish_macro()
        return words

    def dialogs(self):
        windows = jpype.JClass("java.awt.Window").getWindows()
        return [
            Dialog(w) for w in windows if isinstance(w, jpype.JClass("java.awt.Dialog")) and w.isVisible()
        ]

    def dialog(self, title):
        return until(
            lambda: next(
                (d for d in self.dialogs() if d.window.getTitle() == title and not d.window.isModal()), None
            ),
            f"the dialog '{title}'",
        )

    def dismiss(self):
        """Read a message and press its OK."""
        message = until(lambda: next((d for d in self.dialogs() if d.window.isModal()), None), "a message")
        time.sleep(0.5)  # Java can miss the closing of a modal dialog that it is still opening
        words = message.words
        message.press("OK")
        return words

    def choose_file(self, path):
        def choosers():
            parts = (part for dialog in self.dialogs() for part in _parts(dialog.window))
            return (part for part in parts if isinstance(part, jpype.JClass("javax.swing.JFileChooser")))

        chooser = until(lambda: next(choosers(), None), "a file chooser")

        def answer():
            chooser.setSelectedFile(jpype.JClass("java.io.File")(str(path)))
            chooser.approveSelection()

        jpype.JClass("java.awt.EventQueue").invokeAndWait(answer)

    def press_escape(self):
        main = self.ij.getInstance()
        main.keyPressed(jpype.JClass("java.awt.event.KeyEvent")(main, 401, 0, 0, 27, jpype.JChar(27)))

    def open(self, path):
        image = self.ij.openImage(str(path))
        image.show()
        time.sleep(0.2)  # for the focus to settle
        self.manager.setCurrentWindow(image.getWindow())
        return image

    def image(self, title):
        return until(lambda: self.manager.getImage(title), f"the image '{title}'")

    def table(self, title):
        return jpype.JClass("ij.measure.ResultsTable").getResultsTable(title)

    def slider(self, image):
        bars = (
            part for part in _parts(image.getWindow()) if isinstance(part, jpype.JClass("java.awt.Scrollbar"))
        )
        return next(bars).getValue()

    def record(self):
        """Open the Recorder, and return a function that gives its lines."""
        recorder = jpype.JClass("ij.plugin.frame.Recorder")()
        return lambda: str(recorder.getText()).splitlines()

    @property
    def current(self):
        return self.manager.getCurrentImage()

    @property
    def titles(self):
        return [str(title) for title in self.manager.getImageTitles()]

    @property
    def log(self):
        return str(self.ij.getLog() or "")

    def clear(self):
        for dialog in self.dialogs():
            dialog.window.dispose()
        for number in self.manager.getIDList() or ():
            self.manager.getImage(number).changes = False
            self.manager.getImage(number).close()
        for frame in self.manager.getNonImageWindows():
            frame.close(False) if isinstance(frame, jpype.JClass("ij.text.TextWindow")) else frame.close()
        preferences = jpype.JClass("ij.Prefs")
        for command in ("deconvolve", "batch", "psf_model"):
            preferences.set(f"rltv.{command}", "")

    def _threads(self, name):
        threads = jpype.JClass("java.lang.Thread").getAllStackTraces().keySet()
        return [thread for thread in threads if name in str(thread.getName())]
