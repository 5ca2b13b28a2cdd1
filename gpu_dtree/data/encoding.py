"""What a column is taken to be at fit, and how its values then become numbers."""

import math
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any, NoReturn

import numpy as np

from gpu_dtree.arrays import Array, device_of, namespace_of, on_device, to_host
from gpu_dtree.data.matching import AMBIGUOUS, NUMBER_TYPES, plain_category
from gpu_dtree.data.precision import as_float64, find_offset, less_offset
from gpu_dtree.data.schema import Column
from gpu_dtree.data.spelling import refuse_stray_words
from gpu_dtree.data.unseen import warn_unseen
from gpu_dtree.data.vectors import Vector

_FLOAT32_WHOLE = 1 << 24
"""float32 holds every whole number up to this."""
_THREADED_VALUES = 1 << 22
_INFINITIES = frozenset({math.inf, -math.inf})


def describe(vector: Vector, name: str) -> Column:
    """The schema's entry for a column. Nominal categories depend on nothing but the values present."""
    subject = f"column {name!r} of X"
    if vector.categories is None:
        offset = find_offset(vector.values, vector.masked, subject)
        return Column(name, vector.kind, time_zone=vector.time_zone, offset=offset)
    if not vector.declared:
        refuse_stray_words(vector, subject)
    given = list(vector.categories) if vector.kind == "ordinal" else vector.used_categories()
    plain = list(map(plain_category, given))
    categories = list(dict.fromkeys(plain))
    if not _INFINITIES.isdisjoint(categories):
        _refuse_infinity(vector.used_categories(), name)
    if len(categories) < len(given) and holds_numbers(vector) and len(categories) < len(set(given)):
        raise ValueError(f"Some categories of {subject} differ by less than float64 shows. Make them text.")
    if vector.kind == "nominal":
        categories.sort(key=lambda category: (isinstance(category, str), category))
    return Column(name, vector.kind, tuple(categories), levels_are_labels=plain != given)


def encode(vector: Vector, column: Column, unseen_as_missing: bool = False, wide: bool = False) -> Array:
    """The numbers that stand for `vector` in a table, as `Column` defines them.

    `wide` says that the table is float64 anyway, so that codes need not be converted later.
    """
    has_categories = column.kind in ("ordinal", "nominal")
    if not has_categories:
        numbers = _numbers(vector, column)
    else:
        numbers = _category_codes(vector, column, unseen_as_missing, wide) if column.levels else None
    if numbers is not None:
        return numbers
    if (column.levels or not has_categories) and not to_host(vector.missing()).all():
        _refuse_kind(vector, column)
    return namespace_of(vector.values).full(len(vector.values), np.nan, np.float32)


def holds_numbers(vector: Vector) -> bool:
    """Whether `vector` is a categorical column whose categories are all numbers."""
    return bool(vector.categories) and all(isinstance(each, NUMBER_TYPES) for each in vector.categories or ())


def stack(columns: Sequence[Array]) -> Array:
    """One column-major matrix, on a GPU if any column is. It is float32 if that loses nothing."""
    first_on_device = next(filter(on_device, columns), None)
    xp, dtype = namespace_of(first_on_device), np.float32 if all(map(_fits_float32, columns)) else np.float64

    def fill(index: int) -> None:
        column = columns[index]
        if xp is not np and not on_device(column):
            column = xp.asarray(column.astype(dtype, copy=False))
        elif xp is not np and column.dtype == np.float32 != dtype:
            column = as_float64(column)
        matrix[:, index] = column

    with device_of(first_on_device):
        matrix = xp.empty((len(columns[0]), len(columns)), dtype, order="F")
        if xp is not np or matrix.size < _THREADED_VALUES:
            for index in range(len(columns)):
                fill(index)
        else:
            with ThreadPoolExecutor(8) as threads:  # one thread is held back by page faults
                list(threads.map(fill, range(len(columns))))
    return matrix


def _fits_float32(values: Array) -> bool:
    """On a GPU the type decides, since a look at the values would cost kernels and a wait."""
    if np.can_cast(values.dtype, np.float32):
        return True
    if values.dtype.kind == "O" or on_device(values):
        return False
    if values.dtype.kind in "iu":
        return int(values.min()) >= -_FLOAT32_WHOLE and int(values.max()) <= _FLOAT32_WHOLE
    with np.errstate(over="ignore", under="ignore"):
        # The first rows nearly always settle that it does not.
        parts = values[:256], values
        return all(bool(((part.astype(np.float32) == part) | (part != part)).all()) for part in parts)


def _numbers(vector: Vector, column: Column) -> Array | None:
    """None if the values are of another kind than the column's."""
    vector = (holds_numbers(vector) and vector.parsed()) or vector
    if column.kind in ("datetime", "duration"):
        is_same = vector.kind == column.kind and (vector.time_zone is None) == (column.time_zone is None)
    else:
        is_same = vector.kind in ("numeric", "boolean")
    return vector.with_gaps(less_offset(vector.values, column.offset)) if is_same else None


def _category_codes(vector: Vector, column: Column, unseen_as_missing: bool, wide: bool) -> Array | None:
    """None if the values are of another sort than the categories, so that none could match."""
    vector, index = vector.coded(), column.category_index
    categories = vector.categories or ()
    codes = np.fromiter(map(index.find, categories), np.float64, len(categories))
    if (codes < 0).any():
        n_rows = vector.counts()
        used, unknown = np.flatnonzero(n_rows).tolist(), np.flatnonzero(n_rows * (codes < 0)).tolist()
        if not column.n_withheld and not any(index.could_hold(categories[each]) for each in used):
            return None
        if (codes[unknown] == AMBIGUOUS).any():
            _refuse_ambiguous(categories[unknown[codes[unknown].argmin()]], column)
        unseen = [plain_category(categories[each]) for each in unknown]
        _refuse_infinity(unseen, column.name)
        if len(unseen) > column.n_withheld:
            warn_unseen(column.name, int(n_rows[unknown].sum()), unseen, column.n_withheld)
        codes[codes < 0] = np.nan if unseen_as_missing or column.kind == "ordinal" else len(column.levels)
    return vector.look_up(codes, np.float64 if wide or len(column.levels) > _FLOAT32_WHOLE else np.float32)


def _refuse_infinity(categories: Sequence[Any], name: str) -> None:
    if not _INFINITIES.isdisjoint(map(plain_category, categories)):
        raise ValueError(f"Input X contains infinity in column {name!r}. Replace it with a category or NaN.")


def _refuse_ambiguous(value: Any, column: Column) -> NoReturn:
    raise ValueError(
        f"Column {column.name!r} of X holds {plain_category(value)!r}, which may have lost digits that told "
        f"the categories of fit apart, such as {column.levels[0]!r}. Give it the type that it had then."
    )


def _refuse_kind(vector: Vector, column: Column) -> NoReturn:
    examples = tuple(map(plain_category, vector.used_categories()[:1])) if vector.categories else ()
    given = Column(column.name, vector.kind, examples, vector.time_zone)
    raise ValueError(
        f"Column {column.name!r} of X holds {_in_words(given)}, but it held {_in_words(column)} at fit. "
        "Convert it to the type that it had then."
    )


def _in_words(column: Column) -> str:
    if column.kind == "datetime":
        return f"datetimes {'without' if column.time_zone is None else 'with'} a time zone"
    if column.levels:
        return f"categories such as {column.levels[0]!r}"
    return "numbers" if column.kind == "numeric" else f"{column.kind} values"
