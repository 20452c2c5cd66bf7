"""Options about how a deconvolution is divided, where it runs, and what is written of it."""

from typing import Any
from weakref import WeakValueDictionary

from pydantic import field_validator

from rltv_fiji.settings.base import Count, Settings, option

CLIENTS: WeakValueDictionary[str, Any] = WeakValueDictionary()
"""Dask clients that were given in place of an address. They hold credentials that an address lacks."""


class WorkOptions(Settings):
    report: bool = option(
        False, "Write a report", "Write a one-page HTML report beside a result that is saved.", advanced=True
    )
    tile_size: tuple[Count, Count, Count] | None = option(
        None, "Tile size",
        "Work in tiles of about Z, Y, X voxels, plus overlap. By default, only where memory is short.",
        advanced=True,
    )  # fmt: skip
    scheduler: str | None = option(
        None, "Dask scheduler",
        "Compute on the workers of the Dask scheduler at this address. Python also takes a client.",
        advanced=True,
    )  # fmt: skip

    @field_validator("tile_size", mode="before")
    @classmethod
    def _one_size_for_all_axes(cls, size: Any) -> Any:
        return (size,) * 3 if isinstance(size, int) else size

    @field_validator("scheduler", mode="before")
    @classmethod
    def _address_of_client(cls, given: Any) -> Any:
        if address := getattr(getattr(given, "scheduler", None), "address", None):
            CLIENTS[address] = given
        return address or given
