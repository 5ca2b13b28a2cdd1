"""Decide what each column of a training file is."""

import re

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gpu_dtree.cli import values as read
from gpu_dtree.cli.dates import DATE, as_datetimes, read_dates
from gpu_dtree.cli.values import Notation, Values
from gpu_dtree.data.schema import ColumnKind

SAMPLE_SIZE = 10_000
"""Values that settle a column's kind. All its values are then read as that kind, strictly."""
FEW_CATEGORIES = 20
_NUMBER_LIKE = (  # grouped, in brackets, or with a currency or a unit
    rf"{read.NUMBER}|[-+(\x{{2212}}]?(\p{{Sc}}\p{{Z}}?)?-?[.,]?\p{{Nd}}[\p{{Nd}}\p{{Z}}.,'\x{{2019}}]*"
    r"(e[+-]?\d+)?(\p{Z}?[%\p{Sc}]|\p{Z}[a-z]{1,3})?[-)]?"
)
_ID_NAME = r"(?i:(.*[\W_])?id|index|row.?(number|no)?|unnamed: 0)|.*[a-z]I[dD]"


def convert(name: str, values: Values, notation: Notation, kind: ColumnKind | None) -> Values:
    """Unless the user asked for a `kind`, a Parquet type stands and text is judged."""
    if kind is None and read.is_text(values):
        kind = guess_kind(read.as_text(values, notation.missing), notation)
    if kind == "numeric" or (kind is None and read.is_number(values)):
        try:
            return read.as_numbers(name, values, notation)
        except ValueError as error:
            raise ValueError(f"{error} For a column of codes, pass --categorical or --ignore.") from error
    if kind == "nominal" and read.is_number(values) and not pa.types.is_decimal(values.type):
        numbers = read.as_numbers(name, values, notation)
        return pc.if_else(numbers.is_null(nan_is_null=True), None, numbers).dictionary_encode()
    if kind == "nominal":
        return read.as_categories(values, notation)
    return (
        (read.as_booleans if kind == "boolean" else as_datetimes)(name, values, notation) if kind else values
    )


def guess_kind(text: Values, notation: Notation) -> ColumnKind:
    """A column that is mostly numbers or dates is taken for such, so that a stray value is refused."""
    present = text.drop_null()
    sample = present.take(np.arange(0, len(present), len(present) // SAMPLE_SIZE + 1))
    if notation.date_format and read_dates(sample, notation)[0]["time"].null_count < len(sample) / 2:
        return "datetime"
    if pc.all(read.matches(sample, read.NUMBER)).as_py():
        digits, padded = read.matches(sample, r"\d+"), read.matches(sample, r"0\d+")
        return "nominal" if pc.all(digits).as_py() and pc.any(padded).as_py() else "numeric"  # 007 is a code
    if pc.all(read.matches(sample, "true|false")).as_py():
        return "boolean"
    return "datetime" if _mostly(sample, DATE) else "numeric" if _mostly(sample, _NUMBER_LIKE) else "nominal"


def _mostly(sample: Values, pattern: str) -> bool:
    """Whether the values that do not match are rare, or are a few words among more that do."""
    chosen = read.matches(sample, pattern)
    inside, outside = sample.filter(chosen), sample.filter(pc.invert(chosen))
    n_words = len(pc.unique(outside))
    return len(pc.unique(inside)) > n_words and (n_words <= 3 or len(outside) <= len(sample) / 10)


def is_identifier(name: str, original: Values, values: Values) -> bool:
    """Whether the column names its rows. A tree would learn them by heart, or learn the file's order."""
    n_present = len(values) - values.null_count
    if read.is_text(original) and pa.types.is_dictionary(values.type):
        return len(values.chunk(0).dictionary) > max(FEW_CATEGORIES, n_present / 2)
    named = pa.types.is_integer(values.type) and re.fullmatch(_ID_NAME, name)
    return bool(named) and FEW_CATEGORIES < n_present == pc.count_distinct(values).as_py()
