"""Place new windows so that they hide neither the image nor each other."""

from collections.abc import Sequence

from rltv_fiji.fiji.bridge.java import Java, JavaObject

_TITLE_BAR = 28


def place_beside(java: Java, window: JavaObject, anchor: JavaObject) -> None:
    """Put a window to the right of `anchor` if it fits there, and else on the side with more room."""
    left, top, right, bottom = _screen(java, anchor)
    start, width = int(anchor.getX()), int(window.getWidth())
    end = start + int(anchor.getWidth())
    x = end if right - end >= min(width, start - left) else start - width
    y = min(int(anchor.getY()), bottom - int(window.getHeight()))
    window.setLocation(max(left, min(x, right - width)), max(top, y))


def tuck_behind(window: JavaObject, front: JavaObject) -> None:
    window.setLocation(int(front.getX()) + 3 * _TITLE_BAR, int(front.getY()) + 3 * _TITLE_BAR)


def raise_without_focus(window: JavaObject) -> None:
    window.setAutoRequestFocus(False)
    window.toFront()
    window.setAutoRequestFocus(True)


def pile_in_corner(java: Java, windows: Sequence[JavaObject], on_right: bool) -> None:
    """Pile windows at the foot of the screen, with each title bar in view and the last one in front."""
    if not windows:
        return
    left, top, right, bottom = _screen(java, windows[0])
    depth = max(int(window.getHeight()) + _TITLE_BAR * index for index, window in enumerate(windows))
    for index, window in enumerate(windows):
        x = max(left, right - int(window.getWidth())) if on_right else left
        window.setLocation(x, max(top, bottom - depth) + _TITLE_BAR * index)


def _screen(java: Java, window: JavaObject) -> tuple[int, int, int, int]:
    free = java.type("ij.gui.GUI").getMaxWindowBounds(window)
    return int(free.getMinX()), int(free.getMinY()), int(free.getMaxX()), int(free.getMaxY())
