"""Read a CSV or Parquet file into named columns."""

from argparse import Namespace
from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.fs
import pyarrow.parquet

from gpu_dtree.cli.arguments import DEFAULT_MISSING, PARQUET_SUFFIXES, READ_OPTIONS
from gpu_dtree.cli.csv_file import name_key, read_csv
from gpu_dtree.cli.terminal import listing
from gpu_dtree.cli.values import RawColumn


class InputFile:
    """`options.file`, read with the options that were given and, for the rest, the `stored` ones.

    The `expected` names tell a CSV file's header from the titles above it. `filled` marks the rows
    that are more than bare separators.
    """

    def __init__(self, options: Namespace, expected: Collection[str], stored: Mapping[str, Any]) -> None:
        self.path = path = options.file
        self.is_csv = not (path.suffix.lower() in PARQUET_SUFFIXES or path.is_dir())
        given = {name: value for name in READ_OPTIONS if (value := getattr(options, name)) is not None}
        self.read_options = {"day_first": {}, **stored, **given}
        defaults = dict.fromkeys(READ_OPTIONS) | {"missing": DEFAULT_MISSING if self.is_csv else ()}
        self.options = Namespace(**defaults | self.read_options, given_encoding=options.encoding)
        path.stat()  # so that an absent file is reported as that
        if path.suffix.lower() in (".xlsx", ".xls", ".ods"):
            raise ValueError(f"{path} is a workbook. Save it as CSV.")
        try:
            read = read_csv(path, expected, self.options) if self.is_csv else _read_parquet(path)
        except (ValueError, pa.ArrowException) as error:
            raise ValueError(f"Cannot read {path}: {error}") from error
        self.table, self.filled = read
        if not self.filled.any():
            raise ValueError(f"{path} has no rows of data.")
        self._names: dict[str, list[str]] = {}
        for name in self.table.column_names:
            self._names.setdefault(name_key(name), []).append(name)

    def find(self, name: str) -> str:
        """The file's spelling of the column `name`."""
        alike = self._names.get(name_key(name), [])
        found = [own for own in alike if own == name] or alike
        if len(found) > 1:
            raise ValueError(f"{self.path} has {len(found)} columns named {name!r}. Rename all but one.")
        if not found:
            names = self.table.column_names
            hint = " If its separator is unusual, pass --separator." if len(names) == 1 else ""
            raise ValueError(f"{self.path} has no column {name!r}; it has {listing(names, 30)}.{hint}")
        return found[0]

    def __getitem__(self, name: str) -> RawColumn:
        return RawColumn(name, self.table[self.find(name)], self.options)


def _read_parquet(path: Path) -> tuple[pa.Table, np.ndarray]:
    dataset = pyarrow.parquet.ParquetDataset(path.absolute(), pyarrow.fs.LocalFileSystem())
    if len({frozenset(part.physical_schema.names) for part in dataset.fragments}) > 1:
        raise ValueError("Its files do not all have the same columns.")
    table = dataset.read()
    # pandas stores an unnamed index under a made-up name.
    names = ["" if name.startswith("__index_level_") else name for name in table.column_names]
    return table.rename_columns(names), np.ones(table.num_rows, bool)
