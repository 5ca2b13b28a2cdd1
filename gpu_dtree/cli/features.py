"""Decide what each column of a training file is."""

from dataclasses import dataclass
from typing import Literal, TypeAlias

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gpu_dtree.cli import cells as read
from gpu_dtree.cli.cells import Cells, Notation
from gpu_dtree.cli.dates import DATE, as_moments, follows_date_format
from gpu_dtree.cli.terminal import count, listing

Guess: TypeAlias = Literal["numeric", "boolean", "datetime", "nominal"]

SAMPLE_SIZE = 10_000
"""Cells that settle a column's kind. All its cells are then read as that kind, strictly."""
FEW_LEVELS = 20
_CURRENCY = r"(\p{Sc}\p{Z}?)?"
_NUMBER_LIKE = (
    rf"{read.NUMBER}|[-+(\x{{2212}}]?{_CURRENCY}-?[.,]?\p{{Nd}}[\p{{Nd}}\p{{Z}}.,'\x{{2019}}]*(e[+-]?\d+)?"
    r"(\p{Z}?[%\p{Sc}]|\p{Z}[a-z]{1,3})?[-)]?"
)
"""A number as a person may write it: grouped, in brackets, or with a currency or a unit."""


@dataclass(frozen=True)
class Feature:
    """A column of the file as the model gets it. One that is left out has no cells."""

    name: str
    cells: Cells | None
    summary: str


def read_feature(name: str, cells: Cells, notation: Notation, kind: Guess | None = None) -> Feature:
    """`kind` is what the user asked for, if anything."""
    if not (read.is_text(cells) or read.is_number(cells) or read.is_moment(cells) or _plain_kind(cells)):
        return Feature(name, None, f"left out: {cells.type} is not supported")
    values = convert(name, cells, notation, kind)
    n_missing = pc.sum(is_missing(values)).as_py()
    if n_missing == len(values):
        return Feature(name, None, "left out: it has no values")
    summary = _plain_kind(values) or ("datetime" if read.is_moment(values) else "numeric")
    if pa.types.is_dictionary(values.type):
        levels = values.unify_dictionaries().chunk(0).dictionary
        if not kind and read.is_text(cells) and len(levels) > max(FEW_LEVELS, (len(values) - n_missing) / 2):
            advice = "like an identifier (--categorical keeps it)"
            return Feature(name, None, f"left out: {len(levels):,} different texts, {advice}")
        summary += f", {count(len(levels), 'level')} ({listing(levels[:4].to_pylist(), 3)})"
    return Feature(name, values, summary + (f", {n_missing:,} missing" if n_missing else ""))


def convert(name: str, cells: Cells, notation: Notation, kind: Guess | None) -> Cells:
    """The column's values. Unless `kind` says otherwise, a Parquet type stands and text is judged."""
    if kind is None and read.is_text(cells):
        kind = guess_kind(read.as_text(cells, notation.missing), notation)
        if kind == "numeric":
            try:
                return read.as_numbers(name, cells, notation)
            except ValueError as error:
                raise ValueError(f"{error} For a column of codes, pass --categorical or --ignore.") from error
    if kind == "numeric" or (kind is None and read.is_number(cells)):
        return read.as_numbers(name, cells, notation)
    if kind == "nominal" and read.is_number(cells):
        numbers = read.as_numbers(name, cells, notation)
        return pc.if_else(is_missing(numbers), None, numbers).dictionary_encode()
    if kind is None:
        return cells
    return read.as_levels(cells, notation) if kind == "nominal" else _READERS[kind](name, cells, notation)


_READERS = {"boolean": read.as_booleans, "datetime": as_moments}


def is_missing(values: Cells) -> Cells:
    return values.is_null(nan_is_null=True)


def guess_kind(text: Cells, notation: Notation) -> Guess:
    """A column that is mostly numbers or dates is taken for such, so that a stray cell is refused."""
    present = text.drop_null()
    sample = present.take(np.arange(0, len(present), len(present) // SAMPLE_SIZE + 1))
    if read.all_match(sample, read.BOOLEAN):
        return "boolean"
    if _mostly(sample, read.matches(sample, DATE)) or follows_date_format(sample, notation):
        return "datetime"
    if read.all_match(sample, r"\d+") and pc.any(read.matches(sample, r"0\d+")).as_py():
        return "nominal"  # codes such as 007
    return "numeric" if _mostly(sample, read.matches(sample, _NUMBER_LIKE)) else "nominal"


def _mostly(sample: Cells, chosen: Cells) -> bool:
    """Whether the other cells are rare, or are a few words among more kinds of chosen cell."""
    inside, outside = sample.filter(chosen), sample.filter(pc.invert(chosen))
    n_words = len(pc.unique(outside))
    return len(pc.unique(inside)) > n_words and (n_words <= 3 or len(outside) <= len(sample) / 10)


def _plain_kind(cells: Cells) -> str | None:
    if pa.types.is_dictionary(cells.type):
        return "ordinal" if cells.type.ordered else "nominal"
    return "boolean" if cells.type == pa.bool_() else "duration" if pa.types.is_duration(cells.type) else None
