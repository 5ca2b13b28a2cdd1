"""Turn the values of one column into a given kind, or name the value that prevents it."""

import unicodedata
from collections.abc import Sequence
from contextlib import suppress
from typing import NamedTuple, NoReturn, TypeAlias

import pyarrow as pa
import pyarrow.compute as pc

Values: TypeAlias = pa.ChunkedArray
NUMBER = r"[+-]?((\d+\.?\d*|\.\d+)(e[+-]?\d+)?|inf|infinity|nan)"
_INVISIBLE = str.maketrans("\u00a0\u2007\u2009\u202f", "    ", "\0\u200b\u2060")


class Notation(NamedTuple):
    """How a file spells its values. `day_first` gains each date column whose order the file settles."""

    missing: Sequence[str]
    day_first: dict[str, bool]
    decimal: str | None = None
    date_format: str | None = None
    first_year: int | None = None


def is_text(values: Values) -> bool:
    return values.type in (pa.string(), pa.large_string(), pa.string_view(), pa.null())


def is_number(values: Values) -> bool:
    return any(test(values.type) for test in (pa.types.is_integer, pa.types.is_floating, pa.types.is_decimal))


def matches(text: Values, pattern: str) -> Values:
    return pc.match_substring_regex(text, f"^(?:{pattern})$", ignore_case=True)


def as_text(values: Values, missing: Sequence[str] = ()) -> Values:
    """Trimmed text, null where a value is empty or one of the `missing` words."""
    text = pc.utf8_trim_whitespace(values.cast(pa.large_string()))
    return pc.if_else(pc.is_in(text, pa.array(["", *missing], text.type)), None, text)


def tidy(text: str) -> str:
    """One spelling for texts that look the same."""
    return unicodedata.normalize("NFC", text).translate(_INVISIBLE).strip()


def as_categories(values: Values, notation: Notation) -> Values:
    encoded = as_text(values, notation.missing).combine_chunks().dictionary_encode()
    categories = pa.array(map(tidy, encoded.dictionary.to_pylist()), pa.string()).dictionary_encode()
    return pa.chunked_array([categories.take(encoded.indices)])


def as_numbers(name: str, values: Values, notation: Notation) -> Values:
    """Whole numbers stay integers, which keeps long ones apart. `--missing=-9` matches -9.0 too."""
    if pa.types.is_boolean(values.type):
        return values.cast(pa.uint8())
    if not is_number(values) or pa.types.is_decimal(values.type):
        values = _parse_numbers(name, as_text(values, notation.missing), is_text(values) and notation.decimal)
    for marker in filter(lambda marker: marker[-1:].isdigit(), notation.missing):
        with suppress(ValueError):  # not a number that the column's type can hold
            values = pc.if_else(pc.equal(values, pa.scalar(marker).cast(values.type)), None, values)
    return values


def _parse_numbers(name: str, text: Values, decimal: object) -> Values:
    plain = text
    if decimal:  # respell as 1234.5, and spoil any value in another notation
        mark, grouping = (r"\.", ",") if decimal == "point" else (",", ".")
        grouping = f"[{grouping} '\u2019\u00a0\u202f]"
        whole = rf"(\d*|[1-9]\d?\d?({grouping}\d\d\d?)*{grouping}\d\d\d)"
        plain = pc.replace_substring(pc.replace_substring_regex(text, grouping, ""), ",", ".")
        plain = pc.if_else(matches(text, rf"[+-]?{whole}({mark}\d*)?(e[+-]?\d+)?"), plain, "?")
    for number_type in (pa.int64(), pa.uint64(), pa.float64()):
        with suppress(pa.ArrowInvalid):
            plain[:100].cast(number_type)  # a failing cast is slow, so fail on a few rows
            return plain.cast(number_type)
    hint = "Mend it, pass --missing if it marks a gap, or --decimal point|comma for 1,234.5 or 1.234,5."
    refuse_value(name, text, matches(plain, NUMBER), "a number", hint)


def as_booleans(name: str, values: Values, notation: Notation) -> Values:
    text = as_text(values, notation.missing)
    if pc.all(valid := matches(text, r"true|false|[01](\.0)?")).as_py() is False:
        refuse_value(name, text, valid, "true or false", "Mend it, or pass --missing if it marks a gap.")
    return matches(text, r"true|1(\.0)?")


def refuse_value(name: str, text: Values, valid: Values, expected: str, hint: str) -> NoReturn:
    row = pc.index(valid, False).as_py()
    raise ValueError(f"Column {name!r}, row {row + 1}: {text[row].as_py()[:60]!r} is not {expected}. {hint}")
