"""Each split as a SQL condition.

A condition is true for the rows that do not go the way of missing values. For the others it is false
or NULL, which CASE treats alike, so missing values and unseen categories need no test of their own.
"""

import math
from bisect import bisect_right
from collections import Counter, defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace

import numpy as np

from gpu_dtree.data.features import read_table_as
from gpu_dtree.data.schema import Column
from gpu_dtree.export.fitted import (
    Fitted,
    check_categories,
    holds_text,
    is_categorical,
    listed_against_missing,
    refuse,
)
from gpu_dtree.export.sql_dialects import Database, Inexpressible
from gpu_dtree.model.tree import LEAF, Tree


def split_conditions(model: Fitted, database: Database) -> list[dict[int, str]]:
    """For each tree, the condition of each split."""
    keys = Counter(database.name_key(column.name) for column in model.schema)
    writers = {}
    for index in model.used_columns():
        column = model.schema[index]
        if keys[database.name_key(column.name)] > 1:
            reason = "it cannot tell that name from another column's"
            refuse(database.name, column, reason, "Rename one, and fit again")
        with _naming(column, database):
            writers[index] = _ColumnWriter(column, database)
        if column.kind in ("datetime", "duration"):
            thresholds = np.concatenate([tree.threshold[tree.feature == index] for tree in model.trees])
            writers[index].last_left = _last_left(column, np.unique(thresholds[np.isfinite(thresholds)]))
    return [dict(_conditions(tree, writers)) for tree in model.trees]


@contextmanager
def _naming(column: Column, database: Database) -> Iterator[None]:
    try:
        yield
    except Inexpressible as error:
        refuse(database.name, column, *error.args)


class _ColumnWriter:
    """Writes the conditions on one column."""

    def __init__(self, column: Column, database: Database) -> None:
        self.column, self.database = column, database
        self.last_left: dict[float, int] = {}
        """For a datetime or a duration, the last nanosecond that each threshold sends left."""
        self.literals: dict[int, str] = {}
        name = database.identifier(column.name)
        if is_categorical(column):
            check_categories(database.name, column)
        categories = column.levels
        self.is_real = False
        if holds_text(column):
            self.operand = f"CAST({name} AS TEXT) COLLATE {database.exact_collation}"
        elif column.kind == "boolean" or (categories and all(isinstance(c, bool) for c in categories)):
            self.operand = f"CAST({name} AS INTEGER)"
        elif column.kind in ("datetime", "duration"):
            self.operand = name
        elif any(abs(category) >= 2**53 for category in categories if isinstance(category, int)):
            self.operand = name
        else:
            if column.offset:
                name += f" - CAST({database.literal(column.offset)} AS {database.wide_integer})"
            self.operand, self.is_real = database.as_double(name), True
        self.never_nan = database.without_nan(self.operand) if self.is_real else self.operand

    def among(self, codes: list[int] | range) -> str:
        for code in codes:
            if code not in self.literals:
                category = self.column.levels[code]
                self.literals[code] = self.database.literal(+category if category in (0, 1) else category)  # type: ignore[operator]
        return f"{self.operand} IN ({', '.join(self.literals[code] for code in codes)})"

    def compared(self, operator: str, threshold: float) -> str:
        if math.isinf(threshold):
            return f"{self.never_nan} IS NOT NULL"
        if self.column.kind == "datetime":
            return self.database.datetime(self.column, operator, self.last_left[threshold])
        if self.column.kind == "duration":
            return self.database.duration(self.column, operator, self.last_left[threshold])
        operand = self.never_nan if operator == ">" else self.operand
        return f"{operand} {operator} {self.database.real(threshold)}"


def _conditions(tree: Tree, writers: dict[int, _ColumnWriter]) -> Iterator[tuple[int, str]]:
    listed = defaultdict(list)
    for node, code in zip(*(each.tolist() for each in listed_against_missing(tree)), strict=True):
        listed[node].append(code)
    # The codes of each ordinal column that can reach a node. Listing no others keeps the text short.
    reachable: dict[int, dict[int, range]] = {0: {}}
    arrays = tree.children_left, tree.feature, tree.threshold, tree.missing_go_to_left
    rows = zip(*(array.tolist() for array in arrays), strict=True)
    for node, (left, feature, threshold, missing_left) in enumerate(rows):
        ranges = reachable.pop(node)
        if left == LEAF:
            continue
        writer = writers[feature]
        reachable[left] = reachable[left + 1] = ranges
        with _naming(writer.column, writer.database):
            if math.isnan(threshold):
                yield node, writer.among(listed[node])
            elif writer.column.kind == "ordinal":
                codes = ranges.get(feature, range(len(writer.column.levels)))
                n_left = bisect_right(codes, threshold)
                below, above = codes[:n_left], codes[n_left:]
                reachable[left], reachable[left + 1] = ranges | {feature: below}, ranges | {feature: above}
                yield node, writer.among(above if missing_left else below)
            else:
                yield node, writer.compared(">" if missing_left else "<=", threshold)


def _last_left(column: Column, thresholds: np.ndarray) -> dict[float, int]:
    """The last nanosecond that each threshold sends left.

    A time is rounded to float64 on its way into the table, so this searches with `predict`'s own reader.
    """
    schema = (replace(column, time_zone=None),)
    kind = "M" if column.kind == "datetime" else "m"

    def search(unit: str, low: np.ndarray, span: int, limits: np.ndarray) -> np.ndarray:
        for bit in reversed(range(span.bit_length()) if len(low) else ()):
            tried = low + (1 << bit)
            numbers = read_table_as(tried.view(f"{kind}8[{unit}]")[:, None], schema).values[:, 0]
            low = np.where(numbers <= limits, tried, low)
        return low

    guess = np.floor(thresholds).astype(np.int64) + column.offset
    microseconds = search("us", guess - 1024, 2047, thresholds)
    nanoseconds = microseconds.astype(object) * 1000
    fits = np.abs(microseconds) < 2**63 // 1000 - 2
    nanoseconds[fits] = search("ns", microseconds[fits] * 1000, 999, thresholds[fits])
    return dict(zip(thresholds.tolist(), nanoseconds.tolist(), strict=True))
