"""Read a CSV or Parquet file into named columns. The cells of a CSV file stay text."""

import errno
import glob
import os
import unicodedata
from argparse import Namespace
from collections.abc import Collection
from dataclasses import dataclass
from functools import reduce
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.fs
import pyarrow.parquet

from gpu_dtree.cli.arguments import DEFAULT_MISSING
from gpu_dtree.cli.cells import Notation
from gpu_dtree.cli.database import connect
from gpu_dtree.cli.terminal import listing

PARQUET_SUFFIXES = (".parquet", ".pq", ".parq")
HEADER_SEARCH_ROWS = 50
UNEVEN_ROWS = "its rows do not all have the same number of cells (a line of only spaces has one)"
CURE = "Mend the file or, if its separator is unusual, pass --separator."


@dataclass(frozen=True)
class Sheet:
    path: Path
    table: pa.Table
    notation: Notation
    filled: np.ndarray
    """Which rows hold anything. The others are bare separators between rows of data."""

    def find(self, name: str) -> str:
        """The file's spelling of the column `name`."""
        names = self.table.column_names
        found = [own for own in names if own == name] or [own for own in names if _key(own) == _key(name)]
        if len(found) > 1:
            raise ValueError(f"{self.path} has {len(found)} columns named {name!r}. Rename all but one.")
        if found:
            return found[0]
        if len(names) == 1 and _key(name) in _key(names[0]):
            raise ValueError(
                f"{self.path} reads as one column, {listing(names)}, probably because {UNEVEN_ROWS}. {CURE}"
            )
        misread = len(names) == 1 or not all(map(_has_letter, names))
        advice = f" Perhaps {UNEVEN_ROWS}. {CURE}" if misread else ""
        raise ValueError(f"{self.path} has no column {name!r}; it has {listing(names, 30)}.{advice}")


def read_sheet(options: Namespace, expected: Collection[str]) -> Sheet:
    """`options.file`. The names in `expected` tell a CSV file's header from the titles above it."""
    path = options.file
    if not path.exists():
        raise FileNotFoundError(errno.ENOENT, os.strerror(errno.ENOENT), str(path))
    suffix = path.suffix.lower()
    if suffix in (".xlsx", ".xls", ".ods"):
        raise ValueError(f"{path} is a workbook. Save its sheet as CSV.")
    parquet = suffix in PARQUET_SUFFIXES or path.is_dir()
    try:
        table, filled = _read_parquet(path) if parquet else _read_csv(path, options, expected)
    except ValueError as error:
        raise ValueError(f"Cannot read {path}: {error}") from error
    if not filled.any():
        raise ValueError(f"{path} has no rows of data.")
    missing = options.missing or (() if parquet else DEFAULT_MISSING)
    return Sheet(path, table, Notation(tuple(missing), options.decimal, options.date_format), filled)


def _read_parquet(path: Path) -> tuple[pa.Table, np.ndarray]:
    table = pyarrow.parquet.read_table(str(path.absolute()), filesystem=pyarrow.fs.LocalFileSystem())
    # pandas stores an unnamed index under a made-up name.
    names = ["" if name.startswith("__index_level_") else name for name in table.column_names]
    return table.rename_columns(names), np.ones(table.num_rows, bool)


def _read_csv(path: Path, options: Namespace, expected: Collection[str]) -> tuple[pa.Table, np.ndarray]:
    grid = _read_grid(path, options)
    top = [[cell or "" for cell in row.values()] for row in grid.slice(0, HEADER_SEARCH_ROWS).to_pylist()]
    if not top:
        raise ValueError("The file is empty.")
    header = _header_row(top, expected)
    table = grid.slice(header + 1).rename_columns([name.strip() for name in top[header]])
    filled = reduce(pc.or_, (column.is_valid() for column in table.columns)).to_numpy()
    stop = np.flatnonzero(filled).max(initial=-1) + 1
    return table.slice(0, stop), filled[:stop]


def _read_grid(path: Path, options: Namespace) -> pa.Table:
    """Every cell as text, the header's too."""
    # An absolute path is never taken for a URL, nor an escaped one for a pattern.
    parameters = {"path": glob.escape(str(path.absolute())), "encoding": options.encoding}
    if options.separator:
        parameters["separator"] = options.separator
    query = f"""
        FROM read_csv(
            $path, encoding = $encoding, {"sep = $separator," if options.separator else ""}
            header = false, all_varchar = true, quote = '"', comment = '', hive_partitioning = false
        )
    """
    try:
        with connect() as connection:
            return connection.sql(query, params=parameters).to_arrow_table()
    except ValueError as error:
        raise ValueError(_explain(str(error).rstrip("."))) from error


def _explain(complaint: str) -> str:
    """DuckDB's complaint with the hint. When it finds no dialect it names no cause, so we do."""
    if "encoded" in complaint:
        return f"{complaint}. Pass --encoding, or save it as UTF-8."
    causes = f"Either it mixes line ends (CRLF and LF), a quote is left open, or {UNEVEN_ROWS}. {CURE}"
    return causes if "parsing dialect" in complaint else f"{complaint}. {causes}"


def _header_row(rows: list[list[str]], expected: Collection[str]) -> int:
    """The first row that holds the most of the expected names. A title has only one cell."""
    keys = set(map(_key, expected))
    merits = [(len(keys.intersection(map(_key, row))), sum(map(bool, row)) > 1) for row in rows]
    return merits.index(max(merits))


def _key(name: str) -> str:
    return unicodedata.normalize("NFKC", name).strip().casefold()


def _has_letter(name: str) -> bool:
    return not name or any(map(str.isalpha, name))
