"""What a column is taken to be at fit, and how its values then become numbers."""

import math
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any, NoReturn

import numpy as np

from gpu_dtree.arrays import Array, namespace_of, on_device
from gpu_dtree.data.schema import Category, Column
from gpu_dtree.data.vectors import NUMBER_TYPES, Vector

_FLOAT32_WHOLE = 1 << 24
"""float32 holds every whole number up to this."""
_THREADED_CELLS = 1 << 22
_INFINITIES = frozenset({math.inf, -math.inf})
_TICKS_PER_MICROSECOND = {"ns": 10**3, "ps": 10**6, "fs": 10**9, "as": 10**12}


def describe(vector: Vector, name: str) -> Column:
    """The schema's entry for a column. Nominal levels depend on nothing but the values present."""
    if vector.categories is None:
        return Column(name, vector.kind, time_zone=vector.time_zone)
    categories = list(vector.categories) if vector.kind == "ordinal" else vector.used_categories()
    plain = list(map(_level, categories))
    levels = list(dict.fromkeys(plain))
    if vector.kind == "nominal":
        levels.sort(key=lambda level: (isinstance(level, str), level))
    return Column(name, vector.kind, tuple(levels), levels_are_labels=plain != categories)


def encode(vector: Vector, column: Column, unseen_as_missing: bool = False) -> Array:
    """The numbers that stand for `vector` in a table, as `Column` defines them."""
    if column.kind in ("ordinal", "nominal"):
        numbers = _level_indices(vector, column, unseen_as_missing)
    elif column.kind in ("datetime", "duration"):
        same = vector.kind == column.kind and (vector.time_zone is None) == (column.time_zone is None)
        numbers = _with_gaps(_microseconds(vector.values), vector.masked) if same else None
    elif vector.kind in ("numeric", "boolean"):
        numbers = _with_gaps(vector.values, vector.masked)
    else:
        parsed = vector.parsed() if holds_numbers(vector) else None
        numbers = parsed.values if parsed else None
    if numbers is not None:
        return numbers
    unused = column.kind == "nominal" and not column.levels
    if not unused and not bool(vector.missing().all()):
        _refuse_kind(vector, column)
    return namespace_of(vector.values).full(len(vector.values), np.nan, np.float32)


def holds_numbers(vector: Vector) -> bool:
    """Whether `vector` is a categorical column whose categories are all numbers."""
    return bool(vector.categories) and all(isinstance(each, NUMBER_TYPES) for each in vector.categories or ())


def stack(columns: Sequence[Array]) -> Array:
    """One column-major matrix: float32 if that holds every value exactly, otherwise float64."""
    xp, n_rows = namespace_of(columns[0]), len(columns[0])
    dtype = np.float32 if all(map(_fits_float32, columns)) else np.float64
    matrix = xp.empty((n_rows, len(columns)), dtype, order="F")

    def fill(index: int) -> None:
        matrix[:, index] = columns[index]

    if on_device(matrix) or matrix.size < _THREADED_CELLS:
        for index in range(len(columns)):
            fill(index)
    else:
        with ThreadPoolExecutor(8) as threads:  # one thread is held back by page faults
            list(threads.map(fill, range(len(columns))))
    return matrix


def _fits_float32(values: Array) -> bool:
    if np.can_cast(values.dtype, np.float32):
        return True
    if values.dtype.kind == "O":
        return False
    if values.dtype.kind in "iu":
        return int(values.min()) >= -_FLOAT32_WHOLE and int(values.max()) <= _FLOAT32_WHOLE
    with np.errstate(over="ignore", under="ignore"):
        # The first rows nearly always settle that it does not.
        parts = values[:256], values
        return all(bool(((part.astype(np.float32) == part) | (part != part)).all()) for part in parts)


def _with_gaps(values: Array, masked: np.ndarray | None) -> Array:
    return values if masked is None else np.where(masked, np.nan, values)


def _microseconds(times: np.ndarray) -> np.ndarray:
    """One instant gives one float64, whichever unit it comes in."""
    unit, _ = np.datetime_data(times.dtype)
    if unit in ("Y", "M", "generic"):
        unit = "D"
    ticks = times.astype(f"{times.dtype.kind}8[{unit}]", casting="unsafe", copy=False).view(np.int64)
    if unit in _TICKS_PER_MICROSECOND:
        whole, rest = np.divmod(ticks, _TICKS_PER_MICROSECOND[unit])
        microseconds = whole + rest / _TICKS_PER_MICROSECOND[unit]
    else:
        microseconds = ticks * (np.timedelta64(1, unit) / np.timedelta64(1, "us"))  # type: ignore[call-overload]
    microseconds[np.isnat(times)] = np.nan
    return microseconds


def _level(category: Any) -> Category:
    """A category as a plain value that any file can hold. Intervals, dates and the like become text."""
    if type(category) is str:
        return category
    if isinstance(category, np.generic) and category.dtype.kind not in "mM":
        category = category.item()
    if isinstance(category, bytes):
        return category.decode(errors="backslashreplace")
    if isinstance(category, bool):
        return category
    if not isinstance(category, NUMBER_TYPES):
        return str(category)
    number: Any = category
    return int(number) if math.isfinite(number) and number == int(number) else float(number)


def _level_indices(vector: Vector, column: Column, unseen_as_missing: bool) -> Array | None:
    """None if the values are of another sort than the levels, so that none could match."""
    if vector.kind in ("datetime", "duration"):
        return None
    vector = vector.coded()
    levels = [_level(category) for category in vector.categories or ()]
    if not _INFINITIES.isdisjoint(levels) and not _INFINITIES.isdisjoint(vector.used_categories()):
        raise ValueError(
            f"X contains infinity in column {column.name!r}. Replace it with a level, or with NaN."
        )
    if {isinstance(each, str) for each in levels}.isdisjoint(isinstance(each, str) for each in column.levels):
        return None
    index = {level: position for position, level in enumerate(column.levels)}
    dtype = np.float32 if len(index) <= _FLOAT32_WHOLE else np.float64
    unseen = np.nan if unseen_as_missing or column.kind == "ordinal" else len(index)
    return vector.look_up([index.get(level, unseen) for level in levels], dtype)


def _refuse_kind(vector: Vector, column: Column) -> NoReturn:
    raise ValueError(
        f"Column {column.name!r} of X holds {_in_words(describe(vector, column.name))}, but it held "
        f"{_in_words(column)} at fit. Convert it to the type that it had then."
    )


def _in_words(column: Column) -> str:
    if column.kind == "datetime":
        return f"datetimes {'without' if column.time_zone is None else 'with'} a time zone"
    if column.levels:
        return f"levels such as {column.levels[0]!r}"
    return "numbers" if column.kind == "numeric" else f"{column.kind} values"
