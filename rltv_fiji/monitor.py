"""How a running job talks to its caller: log lines, progress and cancelling."""

import logging
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from rltv_fiji.errors import Cancelled


class Message(NamedTuple):
    text: str
    warning: bool = False

    def __str__(self) -> str:
        return f"Warning: {self.text}" if self.warning else self.text


def _to_logging(message: Message) -> None:
    logging.getLogger("rltv_fiji").log(logging.WARNING if message.warning else logging.INFO, message.text)


@dataclass(frozen=True)
class Monitor:
    on_progress: Callable[[float, str], object] = lambda fraction, label: None
    on_message: Callable[[Message], object] = _to_logging
    cancelled: Callable[[], bool] = lambda: False
    log: list[Message] = field(default_factory=list)
    _span: tuple[float, float] = (0.0, 1.0)
    _subject: str = ""

    def note(self, text: str) -> None:
        self._say(Message(self._subject + text))

    def warn(self, text: str) -> None:
        self._say(Message(self._subject + text, warning=True))

    def progress(self, fraction: float, label: str = "") -> None:
        """Report how much of this part is done. Raises `Cancelled` once the caller asks to stop."""
        self.on_progress(self._overall(fraction), self._subject + label)
        if self.cancelled():
            raise Cancelled

    def part(self, start: float, end: float, subject: str = "") -> "Monitor":
        """A monitor for the share of the work from `start` to `end`, whose lines begin with `subject`."""
        prefix = self._subject + (f"{subject}: " if subject else "")
        return replace(self, _span=(self._overall(start), self._overall(end)), _subject=prefix)

    def _overall(self, fraction: float) -> float:
        start, end = self._span
        return start + (end - start) * fraction

    def _say(self, message: Message) -> None:
        self.log.append(message)
        self.on_message(message)
