"""Read the column to predict, and choose between classification and regression."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gpu_dtree.cli import cells as read
from gpu_dtree.cli.cells import Cells, Notation
from gpu_dtree.cli.features import FEW_LEVELS, Guess, convert, guess_kind, is_missing
from gpu_dtree.cli.terminal import listing

MOST_UNASKED_CLASSES = 1_000


@dataclass(frozen=True)
class Target:
    name: str
    classifies: bool
    present: np.ndarray
    """Which rows of the file have a target."""
    values: Cells
    """The targets of those rows."""
    summary: str


def read_target(name: str, cells: Cells, notation: Notation, task: str | None, kind: Guess | None) -> Target:
    """`task` and `kind` are what the user asked for, if anything."""
    values = _values(name, cells, notation, task, kind)
    present = pc.invert(is_missing(values))
    values = values.filter(present)
    if not len(values):
        raise ValueError(f"The target {name!r} has no values.")
    distinct = pc.unique(values)
    guessing = task is None and kind != "nominal" and read.is_number(values)
    if task == "regression" or (guessing and not _are_labels(distinct, values)):
        why = "" if task else f" of {len(distinct):,} different numbers (--task classification overrides)"
        return Target(name, False, present.to_numpy(), values, f"regression{why}")
    if task is None and len(distinct) > min(MOST_UNASKED_CLASSES, max(FEW_LEVELS, len(values) / 2)):
        raise ValueError(
            f"The target {name!r} has {len(distinct):,} different values that are not numbers, such as "
            f"{listing(distinct[:4].to_pylist(), 3)}. Pass --task classification if each is a class."
        )

    labels = distinct
    if read.is_text(cells) and read.is_number(values):
        # Each class keeps the spelling of its first row, such as 1.50.
        first_rows = pc.index_in(distinct, values.combine_chunks())
        labels = read.as_text(cells.filter(present).take(first_rows)).combine_chunks()
    classes = _as_classes(labels, from_text=read.is_text(cells))
    summary = f"classification into {len(classes):,}: {listing(classes.sort()[:6].to_pylist())}"
    summary += " (--task regression overrides)" if guessing else ""
    codes = pc.index_in(values, distinct)
    rows = (classes.dictionary_encode() if read.is_text(classes) else classes).take(codes)
    return Target(name, True, present.to_numpy(), rows, summary)


def _values(name: str, cells: Cells, notation: Notation, task: str | None, kind: Guess | None) -> Cells:
    """Numbers where the column holds them, and otherwise labels as they were written."""
    if pa.types.is_nested(cells.type):
        raise ValueError(f"The target {name!r} is of type {cells.type}. It must hold labels or numbers.")
    if task == "regression" or kind == "numeric":
        return read.as_numbers(name, cells, notation)
    if read.is_text(cells) and kind is None:
        # A few words among numbers are a fault, unless the user has said that these are classes.
        text = read.as_text(cells, notation.missing)
        if guess_kind(text, notation) != "numeric" or (task and not read.all_match(text, read.NUMBER)):
            kind = "nominal"
    values = convert(name, cells, notation, kind)
    return values.cast(values.type.value_type) if pa.types.is_dictionary(values.type) else values


def _are_labels(distinct: pa.Array, values: Cells) -> bool:
    """Whether numbers look like classes: whole, few, and repeated."""
    numbers = distinct.to_numpy()
    return len(numbers) <= min(FEW_LEVELS, max(2, len(values) // 2)) and bool(
        np.all(numbers == np.trunc(numbers))
    )


def _as_classes(labels: pa.Array, from_text: bool) -> pa.Array:
    """Labels in a type that a classifier accepts and that prints them as the file did."""
    text = labels.cast(pa.string())
    if (from_text or pa.types.is_floating(labels.type)) and read.all_match(text, r"0|-?[1-9]\d{0,17}"):
        return text.cast(pa.int64())
    return labels if pa.types.is_integer(labels.type) or pa.types.is_boolean(labels.type) else text
