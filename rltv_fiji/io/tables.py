"""Tables as CSV that spreadsheets and programs read alike."""

import csv
from pathlib import Path
from typing import Any

import numpy as np

from rltv_fiji.io.atomic import write_errors
from rltv_fiji.io.suffixes import PathLike
from rltv_fiji.outcome import Table


def write_table(table: Table, path: PathLike) -> None:
    """Write UTF-8. Text beyond ASCII gets a byte-order mark, or Excel would assume a local code page."""
    columns = table.columns
    rows = [[_cell(name) for name in columns], *([_cell(row.get(name)) for name in columns] for row in table)]
    encoding = "ascii" if all(cell.isascii() for row in rows for cell in row) else "utf-8-sig"
    with write_errors(path), Path(path).open("w", encoding=encoding, errors="replace", newline="") as file:
        csv.writer(file).writerows(rows)


def _cell(value: Any) -> str:
    if value is None or (isinstance(value, float | np.floating) and np.isnan(value)):
        return ""
    text = str(value)
    is_formula = text.startswith(("\t", "\r")) or text.lstrip().startswith(tuple("=+-@"))  # to a spreadsheet
    return f"'{text}" if is_formula and not isinstance(value, int | float | np.number) else text
