"""Turn the cells of one column into values of a given kind, or name the cell that prevents it."""

import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NoReturn, TypeAlias

import pyarrow as pa
import pyarrow.compute as pc

Cells: TypeAlias = pa.ChunkedArray

NUMBER = r"[+-]?((\d+\.?\d*|\.\d+)(e[+-]?\d+)?|inf|infinity|nan)"
BOOLEAN = "true|false"


@dataclass(frozen=True)
class Notation:
    """How a file spells its values."""

    missing: tuple[str, ...] = ()
    decimal: str | None = None
    """`point` or `comma`. Once it is stated, the other mark may group thousands."""
    date_format: str | None = None


def is_text(cells: Cells) -> bool:
    return cells.type in (pa.string(), pa.large_string(), pa.string_view(), pa.null())


def is_number(cells: Cells) -> bool:
    return any(test(cells.type) for test in (pa.types.is_integer, pa.types.is_floating, pa.types.is_decimal))


def is_moment(cells: Cells) -> bool:
    return pa.types.is_timestamp(cells.type) or pa.types.is_date(cells.type)


def matches(text: Cells, pattern: str) -> Cells:
    return pc.match_substring_regex(text, f"^(?:{pattern})$", ignore_case=True)


def all_match(text: Cells, pattern: str) -> bool:
    return bool(pc.all(matches(text, pattern)).as_py())


def as_text(cells: Cells, missing: Sequence[str] = ()) -> Cells:
    """Trimmed text, null where a cell is empty or one of the `missing` words."""
    text = pc.utf8_trim_whitespace(cells.cast(pa.large_string()))
    return pc.if_else(pc.is_in(text, pa.array(["", *missing], text.type)), None, text)


def tidy(text: str) -> str:
    """One spelling for texts that differ only in outer spaces or in how an accent is stored."""
    return unicodedata.normalize("NFC", text).strip()


def as_levels(cells: Cells, notation: Notation) -> Cells:
    """Tidy text, dictionary-encoded."""
    encoded = as_text(cells, notation.missing).combine_chunks().dictionary_encode()
    levels = pa.array(map(tidy, encoded.dictionary.to_pylist()), pa.string()).dictionary_encode()
    return pa.chunked_array([levels.take(encoded.indices)])


def as_numbers(name: str, cells: Cells, notation: Notation) -> Cells:
    if is_number(cells) and not pa.types.is_decimal(cells.type):
        return cells
    if pa.types.is_boolean(cells.type):
        return cells.cast(pa.uint8())
    text = as_text(cells, notation.missing)
    plain = _plain_numbers(text, notation.decimal) if notation.decimal and is_text(cells) else text
    try:
        return plain.cast(pa.float64())
    except pa.ArrowInvalid:
        hint = "Mend it, pass --missing if it marks a gap, or --decimal point|comma for 1,234.5 or 1.234,5."
        refuse_cell(name, text, matches(plain, NUMBER), "a number", hint)


def _plain_numbers(text: Cells, decimal: str) -> Cells:
    """Numbers respelled as 1234.5. A cell in any other notation is spoiled, so that it is refused."""
    mark, grouping = (r"\.", ",") if decimal == "point" else (",", ".")
    grouping = f"[{grouping} '\u2019\u00a0\u202f]"
    whole = rf"(\d*|[1-9]\d?\d?({grouping}\d\d\d?)*{grouping}\d\d\d)"
    valid = matches(text, rf"[+-]?{whole}({mark}\d*)?(e[+-]?\d+)?")
    plain = pc.replace_substring(pc.replace_substring_regex(text, grouping, ""), ",", ".")
    return pc.if_else(valid, plain, pa.scalar("?", plain.type))


def as_booleans(name: str, cells: Cells, notation: Notation) -> Cells:
    if pa.types.is_boolean(cells.type):
        return cells
    text = as_text(cells, notation.missing)
    valid = matches(text, rf"{BOOLEAN}|[01](\.0)?")
    if pc.all(valid).as_py() is False:
        refuse_cell(name, text, valid, "true or false", "Mend it, or pass --missing if it marks a gap.")
    return matches(text, r"true|1(\.0)?")


def refuse_cell(name: str, text: Cells, valid: Cells, expected: str, hint: str) -> NoReturn:
    row = pc.index(valid, False).as_py()
    raise ValueError(f"Column {name!r}, row {row + 1}: {text[row].as_py()[:60]!r} is not {expected}. {hint}")
