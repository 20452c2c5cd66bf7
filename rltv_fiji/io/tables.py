"""Tables as CSV that spreadsheets and programs read alike."""

import csv
from pathlib import Path
from typing import Any

import numpy as np

from rltv_fiji.io.atomic import write_errors
from rltv_fiji.io.suffixes import PathLike
from rltv_fiji.outcome import Table


def write_table(table: Table, path: PathLike) -> None:
    """UTF-8, with a byte-order mark if text is beyond ASCII: else Excel assumes a local code page."""
    columns = table.columns
    rows = [[_cell(name) for name in columns], *([_cell(row.get(name)) for name in columns] for row in table)]
    encoding = "ascii" if all(cell.isascii() for row in rows for cell in row) else "utf-8-sig"
    with write_errors(path), Path(path).open("w", encoding=encoding, errors="replace", newline="") as file:
        csv.writer(file).writerows(rows)


def _cell(value: Any) -> str:
    if value is None or (isinstance(value, float | np.floating) and np.isnan(value)):
        return ""
    text = str(value)
    if isinstance(value, int | float | np.number):
        return text
    # A spreadsheet would run such text as a formula.
    return f"'{text}" if text.startswith(("\t", "\r")) or text.lstrip().startswith(tuple("=+-@")) else text
