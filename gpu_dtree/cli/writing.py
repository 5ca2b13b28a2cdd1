"""Write a table of results in the format that its name says, whole or not at all."""

import warnings
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
import pyarrow.parquet

from gpu_dtree.cli.arguments import PARQUET_SUFFIXES
from gpu_dtree.cli.values import Values, is_text, matches
from gpu_dtree.model.atomic import replacing

SEPARATORS = {".csv": ",", ".tsv": "\t", ".txt": ",", "": ","}
COMPRESSIONS = {".gz": "gzip", ".bz2": "bz2", ".zst": "zstd"}

_FORMULA = r"(?s)[\s\p{Z}\p{C}]*[-+=@\x{ff0b}\x{ff0d}\x{ff1d}\x{ff20}].*"
_HARMLESS = r"\s*([-+]+|[-+][\d.,]+(e[-+]?\d+)?%?)\s*"
"""Signed numbers and bare signs, which a spreadsheet does not run."""


def check_table_name(path: Path) -> None:
    if path.suffix.lower() not in PARQUET_SUFFIXES and _text_suffix(path) not in SEPARATORS:
        raise ValueError(
            f"Cannot write {path}: its name must end in .parquet, .csv or .tsv. "
            f"The last two may be followed by {', '.join(COMPRESSIONS)}."
        )


def write_table(table: pa.Table, path: Path) -> None:
    with replacing(path) as draft:
        if path.suffix.lower() in PARQUET_SUFFIXES:
            pyarrow.parquet.write_table(table, draft)
            return
        with pa.output_stream(draft.open("wb"), COMPRESSIONS.get(path.suffix.lower())) as file:
            _write_csv(table, file, SEPARATORS[_text_suffix(path)])


def _text_suffix(path: Path) -> str:
    return (path.with_suffix("") if path.suffix.lower() in COMPRESSIONS else path).suffix.lower()


def _write_csv(table: pa.Table, file: pa.NativeFile, separator: str) -> None:
    header = _escape_formulas("the header", pa.chunked_array([table.column_names]))
    columns = list(map(_escape_formulas, table.column_names, table.columns))
    style = pyarrow.csv.WriteOptions(
        delimiter=separator, quoting_header=_quoting([header]), quoting_style=_quoting(columns)
    )
    pyarrow.csv.write_csv(pa.table(columns, names=header.to_pylist()), file, style)


def _quoting(columns: list[Values]) -> str:
    """Arrow quotes all text or none, so quote only where some text calls for it."""
    special = (pc.match_substring_regex(values, '[",;\t\r\n]') for values in columns if is_text(values))
    return "needed" if any(pc.any(found).as_py() for found in special) else "none"


def _escape_formulas(name: str, values: Values) -> Values:
    """Put an apostrophe before each text that a spreadsheet would run."""
    if pa.types.is_primitive(values.type) or pa.types.is_decimal(values.type):
        return values
    text = values.cast(pa.string())
    formulas = pc.and_not(matches(text, _FORMULA), matches(text, _HARMLESS))
    if not pc.any(formulas).as_py():
        return text
    warnings.warn(
        f"Text in {name!r} that a spreadsheet would run as a formula got an apostrophe before it. "
        "A .parquet output keeps it as it is.",
        stacklevel=1,
    )
    return pc.if_else(formulas, pc.binary_join_element_wise("'", text, ""), text)
