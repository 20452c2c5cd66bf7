"""What a command returns, as plain data that each front end shows or saves in its own way."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from rltv_fiji.monitor import Message
from rltv_fiji.settings.base import Settings
from rltv_fiji.volume import Volume

if TYPE_CHECKING:
    from matplotlib.figure import Figure

Row = dict[str, Any]


class Table(Sequence[Row]):
    """Rows of named values. `table[0]` is a row and `table["tau"]` a column; pandas takes it as it is."""

    def __init__(self, rows: Iterable[Mapping[str, Any]] = ()) -> None:
        self.rows = [dict(row) for row in rows]

    @property
    def columns(self) -> list[str]:
        return list(dict.fromkeys(name for row in self.rows for name in row))

    def __getitem__(self, key: Any) -> Any:
        if not isinstance(key, str):
            return self.rows[key]
        if key not in self.columns:
            raise KeyError(f"No column '{key}'; the table has {', '.join(self.columns)}.")
        return np.array([row.get(key, np.nan) for row in self.rows])

    def __iter__(self) -> Iterator[Row]:
        return iter(self.rows)

    def __len__(self) -> int:
        return len(self.rows)

    def __repr__(self) -> str:
        return f"Table({len(self)} rows: {', '.join(self.columns)})"


@dataclass(frozen=True)
class Curve:
    label: str
    x: ArrayLike = field(repr=False)
    y: ArrayLike = field(repr=False)
    marked: int | None = None  # the index of a point to stand out, such as where a run stopped


@dataclass(frozen=True)
class Plot:
    title: str
    x_label: str
    y_label: str
    curves: Sequence[Curve]
    log_x: bool = False
    log_y: bool = False


Picture = Callable[[], "Figure"]
"""Draws a figure when it is wanted, so that a job that shows none never imports matplotlib."""


@dataclass(repr=False)
class Outcome:
    """Keys are short and lower-case: they end file names and titles. The first image is the result."""

    images: dict[str, Volume] = field(default_factory=dict)
    tables: dict[str, Table] = field(default_factory=dict)
    plots: dict[str, Plot] = field(default_factory=dict)
    pictures: dict[str, Picture] = field(default_factory=dict)
    settings: Settings | None = None  # with every automatic choice filled in, to repeat the run
    messages: list[Message] = field(default_factory=list)

    def __repr__(self) -> str:
        parts = {name: getattr(self, name) for name in ("images", "tables", "plots", "pictures")}
        return f"{type(self).__name__}({'; '.join(f'{k}: ' + ', '.join(v) for k, v in parts.items() if v)})"

    @property
    def log(self) -> list[str]:
        """What was done, as lines of text, with the warnings among them."""
        return [str(message) for message in self.messages]

    @property
    def warnings(self) -> list[str]:
        return [message.text for message in self.messages if message.warning]

    @property
    def image(self) -> NDArray[Any]:
        """The result's pixels, with the input's axes."""
        if not self.images:
            raise AttributeError(f"{self!r} has no image.")
        return next(iter(self.images.values())).to_array()

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> NDArray[Any]:
        return np.array(self.image, dtype, copy=copy)

    def recorded(self) -> dict[str, Any] | None:
        """The settings that its saved images carry."""
        return self.settings.changed() if self.settings else None

    def documents(self, with_report: bool = False) -> dict[str, Callable[[], str]]:
        """What makes each text that is saved with it, by the ending of the file's name."""
        return {}
