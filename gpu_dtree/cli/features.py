"""Read a column as a feature: of the kind that its values suggest, or that a model stored."""

import re
from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gpu_dtree.cli.dates import DATE, as_datetimes, read_dates
from gpu_dtree.cli.values import NUMBER, RawColumn, Values, is_number, is_text, map_distinct, matches, tidy
from gpu_dtree.data.frames import read_series
from gpu_dtree.data.matching import Category, as_number
from gpu_dtree.data.schema import Column, ColumnKind

SAMPLE_SIZE = 10_000
"""Values that settle a column's kind. All its values are then read as that kind, strictly."""
FEW_CATEGORIES = 20
_NUMBER_LIKE = (  # grouped, in brackets, or with a currency or a unit
    rf"{NUMBER}|[-+(\x{{2212}}]?(\p{{Sc}}\p{{Z}}?)?-?[.,]?\p{{Nd}}[\p{{Nd}}\p{{Z}}.,'\x{{2019}}]*"
    r"(e[+-]?\d+)?(\p{Z}?[%\p{Sc}]|\p{Z}[a-z]{1,3})?[-)]?"
)
_ID_NAME = r"(?i:(.*[\W_])?id|index|row.?(number|no)?|unnamed: 0)|.*[a-z]I[dD]"


def convert(column: RawColumn, kind: ColumnKind, zone: str | None = None) -> Values:
    if kind == "datetime":
        return as_datetimes(column, zone)
    if kind == "ordinal":  # a folder's files may have more categories together than their index type holds
        return column.values.cast(pa.dictionary(pa.int32(), column.values.type.value_type, ordered=True))
    readers = {"numeric": column.numbers, "boolean": column.booleans, "nominal": column.categories}
    return column.values if kind == "duration" else readers[kind]()


def guess_kind(column: RawColumn) -> ColumnKind | None:
    """A Parquet type stands. Text that is mostly numbers or dates is such, so that a stray is refused."""
    if not is_text(values := column.values):
        is_plain = pa.types.is_primitive(values.type) and not pa.types.is_time(values.type)
        supported = is_plain or is_number(values) or pa.types.is_dictionary(values.type)
        return read_series(values[:0], column.name).kind if supported else None
    sample = column.text().drop_null()
    if len(sample) > SAMPLE_SIZE:
        sample = sample.take(np.arange(0, len(sample), len(sample) // SAMPLE_SIZE + 1))
    stated = column.options.date_format
    if stated and read_dates(sample, column.options)[0]["time"].null_count < len(sample) / 2:
        return "datetime"
    if pc.all(matches(sample, NUMBER)).as_py():
        is_whole = pc.all(pc.ascii_is_decimal(sample)).as_py()  # 007 is a code, and so is what no int64 holds
        return "nominal" if is_whole and pc.any(matches(sample, r"0\d+|\d{20,}")).as_py() else "numeric"
    if pc.all(matches(sample, "true|false")).as_py():
        return "boolean"
    return "datetime" if _mostly(sample, DATE) else "numeric" if _mostly(sample, _NUMBER_LIKE) else "nominal"


def _mostly(sample: Values, pattern: str) -> bool:
    """Whether the values that do not match are rare, or are a few words among more that do."""
    chosen = matches(sample, pattern)
    inside, outside = sample.filter(chosen), sample.filter(pc.invert(chosen))
    n_words = len(pc.unique(outside))
    return len(pc.unique(inside)) > n_words and (n_words <= 3 or len(outside) <= len(sample) / 10)


def is_identifier(column: RawColumn, values: Values) -> bool:
    """Whether the column names its rows. A tree would learn them by heart, or learn the file's order."""
    n_present = len(values) - values.null_count
    if is_text(column.values) and pa.types.is_dictionary(values.type):
        return len(values.chunk(0).dictionary) > max(FEW_CATEGORIES, n_present / 2)
    named = pa.types.is_integer(values.type) and re.fullmatch(_ID_NAME, column.name)
    return bool(named) and FEW_CATEGORIES < n_present == pc.count_distinct(values).as_py()


def conform(column: RawColumn, stored: Column) -> Values:
    """The column as the kind that a model stored, whatever its values look like."""
    own_type = column.values.type
    if pa.types.is_nested(own_type) or (stored.kind == "duration" and not pa.types.is_duration(own_type)):
        raise ValueError(f"Column {stored.name!r} is of type {own_type}; the model's is {stored.kind}.")
    if stored.kind in ("nominal", "ordinal"):
        return respell(column, stored.levels)
    return convert(column, stored.kind, stored.time_zone)


def respell(column: RawColumn, known: Sequence[Category]) -> Values:
    """Each value as text, spelled as in `known` if it is there. 007 is the number 7, but not the text 7."""
    values, exact = column.values, set(known)
    key = tidy if is_text(values) and all(isinstance(each, str) for each in known) else _value
    if pa.types.is_floating(values.type):  # the categories of a float32 column are stored widened
        values = pc.if_else(pc.is_nan(values), None, values.cast(pa.float64()))
    spellings = dict.fromkeys(map(key, ("", *column.options.missing)))
    spellings |= {key(each): each for each in map(str, known)}
    return map_distinct(values, lambda text: text if text in exact else spellings.get(key(text), tidy(text)))


def _value(text: str) -> Category:
    number = as_number(text)
    return {"true": True, "false": False}.get(tidy(text).lower(), tidy(text)) if number is None else number
