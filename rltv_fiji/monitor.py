"""How a running job talks to its caller: log lines, progress and cancelling."""

import logging
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple, TypeVar

from rltv_fiji.errors import Cancelled

Item = TypeVar("Item")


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
        self.say(Message(text))

    def warn(self, text: str) -> None:
        self.say(Message(text, warning=True))

    def say(self, *messages: Message) -> None:
        for text, warning in messages:
            self.log.append(message := Message(self._subject + text, warning))
            self.on_message(message)

    def progress(self, fraction: float, label: str = "") -> None:
        """Report how much of this part is done. Raises `Cancelled` once the caller asks to stop."""
        self.on_progress(self._overall(fraction), self._subject + label)
        self.check_cancelled()

    def check_cancelled(self) -> None:
        if self.cancelled():
            raise Cancelled

    def part(self, start: float, end: float, subject: str = "") -> "Monitor":
        """A monitor for the share of the work from `start` to `end`, whose lines begin with `subject`."""
        prefix = self._subject + (f"{subject}: " if subject else "")
        return replace(self, _span=(self._overall(start), self._overall(end)), _subject=prefix)

    def each(self, items: Sequence[Item]) -> Iterator[tuple[Item, "Monitor"]]:
        """Each item, with a monitor for its equal share of the work."""
        for index, item in enumerate(items):
            yield item, self.part(index / len(items), (index + 1) / len(items))

    def silenced(self) -> "Monitor":
        """A monitor that reports progress, but keeps its lines in a log of its own and shows none."""
        return replace(self, on_message=lambda message: None, log=[])

    def _overall(self, fraction: float) -> float:
        start, end = self._span
        return start + (end - start) * fraction
