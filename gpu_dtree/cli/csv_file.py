"""Read a CSV file as columns of text. Titles above the header are skipped, and no row of data is."""

import csv
import logging
import re
import unicodedata
import warnings
from argparse import Namespace
from collections.abc import Collection
from functools import reduce
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from bs4.dammit import UnicodeDammit

from gpu_dtree.cli.database import connect

HEADER_SEARCH_LINES = 50
ONE_TABLE = "Keep one table, with one header, in the file."
logging.getLogger("bs4.dammit").disabled = True  # its failures are reported as errors
csv.field_size_limit(2**31 - 1)  # under the wrong separator, a whole line is one field
_NUMBER_BUT_NO_YEAR = r"(?!20\d\d$)-?[\d.,]+"  # a year may be a title
_NOT_WESTERN = r"\b[À-ÖØ-öø-ÿ]{2,}\b|[^\0-\x7f\xa0]{4}|[ÂÃ][¡-¿]"  # other scripts, and UTF-8
_GROUPED = r"(?<![\w.,])[1-9]\d?\d?\.\d{3}(?![\w.,])"
_FRACTION = rf"(?<![\w.,])(?!{_GROUPED})\d+\.\d+(e[+-]?\d+)?(?![\w.,])"


def _decode(path: Path, given: str | None, stored: str | None) -> str:
    data = pa.input_stream(str(path.absolute())).read()  # decompresses by the name's ending
    if given or not data:
        return data.decode(given or "utf-8")
    decoded = UnicodeDammit(data, user_encodings=["utf-8", stored or "windows-1252"])
    text = decoded.unicode_markup or ""
    used = "" if decoded.contains_replacement_characters else decoded.original_encoding
    if used in ("utf-8", str(stored).lower(), decoded.detector.sniffed_encoding):
        return text
    if used != "windows-1252" or re.search(_NOT_WESTERN, text):
        raise ValueError("It is not UTF-8, and does not look like Windows-1252. Pass --encoding.")
    example = next(re.finditer(r"\b\w*[^\0-\x7f]\w*|[^\0-\x7f]", text))[0]
    warnings.warn(f"{path} was read as {used}. If {example!r} is wrong, pass --encoding.", stacklevel=1)
    return text


def read_csv(path: Path, expected: Collection[str], options: Namespace) -> tuple[pa.Table, np.ndarray]:
    """The rows below the header, and which of them hold anything."""
    text = _decode(path, options.given_encoding, options.encoding)
    text = text.replace("\ufeff", "").replace("\r\n", "\n").replace("\r", "\n")
    if not text.strip() or "\0" in text[:2]:
        raise ValueError("It is empty, or it is not text in this encoding (see --encoding).")
    lines = text.split("\n", HEADER_SEARCH_LINES)[:HEADER_SEARCH_LINES]
    likeliest = options.separator or (";" if options.decimal == "comma" else ",")
    separator, header, n_above = _find_header(lines, expected, likeliest.replace(r"\t", "\t"))
    # Titles are blanked rather than removed, so that messages give the file's own line numbers.
    text = "\n" * n_above + text.split("\n", n_above)[-1]
    empty_row = re.escape(separator * (len(header) - 1))  # which may be tabs
    text = re.sub(rf"\n(?!{empty_row}\n)[^\S\n]+(?=\n|\Z)", "\n", text)
    unsure = separator != "," and not options.decimal and "." in text and not re.search(_FRACTION, text)
    if unsure and (found := re.search(_GROUPED, text)):
        raise ValueError(f"The point in {found[0]} may group thousands. Pass --decimal point or comma.")
    dialect: dict[str, Any] = {"sep": separator, "quotechar": '"', "escapechar": '"', "header": False}
    dialect |= {"skiprows": n_above, "columns": {str(i): "VARCHAR" for i in range(len(header))}}
    hint = f". Each row needs as many values as the header, and each quote its end. {ONE_TABLE}"
    with TemporaryDirectory() as folder, connect(hint) as database:
        (copy := Path(folder, "rows.csv")).write_bytes(text.encode())
        del text  # DuckDB would need twice the memory to read it from here
        rows = database.read_csv(str(copy), auto_detect=False, **dialect).to_arrow_table()
    table = rows.slice(1).rename_columns(header)
    _refuse_second_header(table)
    filled = reduce(pc.or_, (column.is_valid() for column in table.columns)).to_numpy()
    stop = np.flatnonzero(filled).max(initial=-1) + 1
    return table.slice(0, stop), filled[:stop]


def _find_header(lines: list[str], expected: Collection[str], first: str) -> tuple[str, list[str], int]:
    """The separator, names and line index of the first row with the most expected names."""
    keys, candidates = set(map(name_key, expected)), []
    for mark in dict.fromkeys([first, *",;\t|"]):
        # The csv module takes only separators of one character.
        marked = (line.replace(mark, "\x1f") + "\n" for line in lines)
        reader, start = csv.reader(marked, delimiter="\x1f", skipinitialspace=True), 0
        above: list[list[str]] = []
        for row in reader:
            fields = [name_key(field) for field in row if field.strip()]
            n_expected = len(keys.intersection(fields))
            merit = n_expected, len(fields) > 1 if n_expected else len(row)
            header = [name.replace("\x1f", mark).strip() for name in row]
            candidates.append((merit, mark, header, start, above))
            start, above = reader.line_num, [*above, fields] if fields else above
    _, separator, header, n_above, above = max(candidates, key=lambda candidate: candidate[0])
    names = set(map(name_key, header))
    for fields in above:
        numbers = [re.fullmatch(_NUMBER_BUT_NO_YEAR, field) for field in fields + header]
        is_data = numbers[0] or (any(numbers) and len(fields) >= len(header))
        is_header = len(fields) > 1 and (names.intersection(fields) or len(fields) == len(above[-1]) > 2)
        if is_data or (is_header and fields is not above[-1]):
            raise ValueError(f"Line {n_above + 1} is a header below other rows of data. {ONE_TABLE}")
    if sum(len(fields) > 1 for fields in above) > 1:  # an export's details, or else a narrow table of text
        warnings.warn(f"Line {n_above + 1} is taken for the header; all above it is skipped.", stacklevel=1)
    return separator, header, n_above


def _refuse_second_header(table: pa.Table) -> None:
    names = set(map(name_key, table.column_names)) - {""}
    rows = np.arange(table.num_rows if len(names) > 1 else 0)
    for column in (column for column, name in zip(table.columns, table.column_names, strict=True) if name):
        if len(rows):
            text = pc.utf8_lower(pc.utf8_trim_whitespace(column.take(rows)))
            rows = rows[pc.is_in(text, pa.array(names)).to_numpy()]
    for row in rows:
        if names <= {name_key(column[row].as_py() or "") for column in table.columns}:
            raise ValueError(f"Row {row + 1} below the header is a second header. {ONE_TABLE}")


def name_key(name: str) -> str:
    return unicodedata.normalize("NFKC", name).strip().lower()
