"""Write a table of results as CSV or Parquet, whole or not at all."""

import warnings
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
import pyarrow.parquet

from gpu_dtree.cli.cells import NUMBER, Cells, is_text, matches
from gpu_dtree.cli.sheet import PARQUET_SUFFIXES
from gpu_dtree.model.atomic import replacing

_FORMULA = r"(?s)\s*(=.|[-+@].*[(|!]|[-+@][\w.]+[-+*/^&=]\w).*"
"""Text that a spreadsheet would run. Labels such as -1, +, -ve and @home are not."""


def write_table(table: pa.Table, path: Path) -> None:
    with replacing(path) as temporary:
        if path.suffix.lower() in PARQUET_SUFFIXES:
            pyarrow.parquet.write_table(table, temporary)
        else:
            _write_csv(table, temporary)


def _write_csv(table: pa.Table, path: Path) -> None:
    header = _defuse("the header", pa.chunked_array([table.column_names]))
    columns = list(map(_defuse, table.column_names, table.columns))
    style = pyarrow.csv.WriteOptions(quoting_header=_quoting([header]), quoting_style=_quoting(columns))
    with path.open("wb") as file:
        pyarrow.csv.write_csv(pa.table(columns, names=header.to_pylist()), file, style)


def _quoting(columns: list[Cells]) -> str:
    """Arrow quotes all text or none, so quote only where some text calls for it."""
    special = (pc.match_substring_regex(cells, '[",;\t\r\n]') for cells in columns if is_text(cells))
    return "needed" if any(pc.any(found).as_py() for found in special) else "none"


def _defuse(name: str, cells: Cells) -> Cells:
    """Put an apostrophe before each text that would run as a formula."""
    if not (is_text(cells) or pa.types.is_dictionary(cells.type)):
        return cells
    text = cells.cast(pa.string())
    formulas = pc.and_not(matches(text, _FORMULA), matches(text, NUMBER))
    if not pc.any(formulas).as_py():
        return text
    warnings.warn(
        f"Text in {name!r} that a spreadsheet would run as a formula got an apostrophe before it. "
        "A .parquet output keeps it as it is.",
        stacklevel=1,
    )
    return pc.if_else(formulas, pc.binary_join_element_wise("'", text, ""), text)
