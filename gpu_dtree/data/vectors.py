"""One column of user input, in a form that no longer depends on the library it came from."""

import datetime as dt
import sys
from collections.abc import Sequence
from dataclasses import dataclass, replace
from decimal import Decimal
from numbers import Integral, Real
from typing import Any

import numpy as np

from gpu_dtree.arrays import Array, namespace_of, on_device
from gpu_dtree.data.distinct import factorize, factorize_objects
from gpu_dtree.data.schema import ColumnKind

NUMBER_TYPES = (Real, Decimal, np.bool_)
TEXT_TYPES = (str, bytes)
FLOAT64_WHOLE = 2**53
"""From here up, two whole numbers can be one float64."""
_KINDS: dict[str, ColumnKind] = {
    "b": "boolean",
    "i": "numeric",
    "u": "numeric",
    "f": "numeric",
    "M": "datetime",
    "m": "duration",
}


@dataclass(frozen=True)
class Vector:
    """The values of one column. They may be a view of the user's array, and are never written to."""

    kind: ColumnKind
    values: Array
    """Numbers, datetime64 or timedelta64; or, with `categories`, indices into those, -1 if missing."""
    categories: Sequence[Any] | None = None
    """What an ordinal or nominal column may hold. Some may be unused."""
    masked: np.ndarray | None = None
    """Rows that are missing whatever `values` says there."""
    time_zone: str | None = None

    def missing(self) -> Array:
        """A mask of the rows that have no value."""
        if self.categories is not None:
            return self.values < 0
        absent = self.values != self.values  # NaN and NaT
        return absent if self.masked is None else absent | self.masked

    def coded(self) -> "Vector":
        """The same values as categories and indices."""
        if self.categories is not None:
            return self
        present = ~self.missing()
        if bool(present.all()):
            distinct, codes = factorize(self.values)
        else:
            distinct, some = factorize(self.values[present])
            codes = namespace_of(some).full(len(present), -1, np.int32)
            codes[present] = some
        return Vector("nominal", codes, distinct.tolist())

    def used_categories(self) -> list[Any]:
        """The categories that at least one row has."""
        categories = self.categories or ()
        return [categories[code] for code in factorize(self.values)[0].tolist() if code >= 0]

    def look_up(self, numbers: Sequence[float] | np.ndarray, dtype: type = np.float64) -> Array:
        """Each row's entry in `numbers`, which has one for each category; NaN if the row is missing."""
        table: np.ndarray = np.append(numbers, np.nan).astype(dtype)
        return namespace_of(self.values).asarray(table)[self.values]

    def parsed(self) -> "Vector | None":
        """Categories that are numbers, or text that spells numbers, as a numeric column; else None."""
        try:
            return Vector("numeric", self.look_up([float(category) for category in self.categories or ()]))
        except (TypeError, ValueError):
            return None


def read_vector(values: Array, subject: str) -> Vector:
    """A 1-D array of any type. `subject` names it in errors."""
    if isinstance(values, np.ma.MaskedArray):
        return _read_masked(values, subject)
    code = values.dtype.kind
    if code in _KINDS:
        native = values.astype(values.dtype.newbyteorder("=")) if not values.dtype.isnative else values
        return Vector(_KINDS[code], _keep_subnormals(native))
    if code == "c":
        raise ValueError(f"Complex data not supported in {subject}. Pass the real and imaginary parts apart.")
    return _read_objects(values.astype(object, copy=False), subject)


def from_categories(kind: ColumnKind, categories: Sequence[Any], codes: np.ndarray) -> Vector:
    """A categorical column, in which a category that is itself None or NaN counts as missing."""
    blank_types = _blank_types()
    kept = np.array([type(each) not in blank_types and each == each for each in categories], bool)
    if not kept.all():
        codes = np.append(np.where(kept, np.cumsum(kept) - 1, -1), -1)[codes]
        categories = [categories[index] for index in np.flatnonzero(kept).tolist()]
    return Vector(kind, codes, categories)


def _keep_subnormals(values: Array) -> Array:
    """CuPy takes subnormal float32 values for zero, so a vector that has one is widened by its bits."""
    if not on_device(values) or values.dtype != np.float32 or not len(values):
        return values
    xp, least_normal = namespace_of(values), 1 << 23
    size = values.view(np.uint32) & np.uint32((1 << 31) - 1)
    if int((size - np.uint32(1)).min()) + 1 >= least_normal:  # zeros wrap round
        return values
    wide = values.astype(np.float64)
    return xp.where(size < least_normal, xp.copysign(size * 2.0**-149, wide), wide)


def _blank_types() -> set[type]:
    pandas = sys.modules.get("pandas")
    return {type(None)} | ({type(pandas.NA), type(pandas.NaT)} if pandas else set())


def _read_masked(values: np.ma.MaskedArray, subject: str) -> Vector:
    mask = np.ma.getmaskarray(values)
    if values.dtype.kind in "OSUT":
        return read_vector(np.where(mask, None, values.data.astype(object)), subject)  # type: ignore[call-overload]
    return replace(read_vector(values.data, subject), masked=mask)


def _read_objects(values: np.ndarray, subject: str) -> Vector:
    cells = values.tolist()
    all_types, blank_types = set(map(type, cells)), _blank_types()
    types = all_types - blank_types
    if types and all(issubclass(each, NUMBER_TYPES) and each is not np.timedelta64 for each in types):
        if len(all_types) == 1:
            return _read_numbers(values, types, subject)
        blank = np.fromiter(map(blank_types.__contains__, map(type, cells)), bool, len(cells))
        filled = np.where(blank, 0, values)
        blank |= filled != filled  # a NaN among booleans or integers is a gap, and does not make them floats
        types = set(map(type, values[~blank])) or types
        return replace(_read_numbers(np.where(blank, 0, values), types, subject), masked=blank)
    known = (*NUMBER_TYPES, *TEXT_TYPES, dt.date, dt.time, dt.timedelta, np.datetime64, np.timedelta64)
    for each in types:
        if not issubclass(each, known):
            raise TypeError(
                f"Found a {each.__name__} in {subject}, but each cell of the argument must be a string, "
                "a number, a date, a duration or missing. Convert the column or leave it out."
            )
    vector = from_categories("nominal", *factorize_objects(cells))
    return _read_times(vector, subject) or vector


def _read_numbers(values: np.ndarray, types: set[type], subject: str) -> Vector:
    if types <= {bool, np.bool_}:
        return Vector("boolean", values.astype(bool))
    try:
        floats = values.astype(np.float64)
    except OverflowError:
        raise ValueError(f"A number in {subject} is too large for float64. Rescale it.") from None
    # Whole numbers may be labels or levels, which must not merge: past int64 they stay Python's.
    largest = np.abs(floats).max()
    if Decimal in types and FLOAT64_WHOLE <= largest < np.inf and all(int(each) == each for each in values):
        values = np.array(list(map(int, values)), object)
    elif not all(issubclass(each, Integral) for each in types):
        return Vector("numeric", floats)
    return Vector("numeric", values.astype(np.int64) if largest < 2.0**63 else values)


def _read_times(vector: Vector, subject: str) -> Vector | None:
    """Python's dates, times of day and durations as NumPy's; None if the categories are other things."""
    categories = vector.categories or ()
    times = [_numpy_time(category) for category in categories]
    if all(time is None for time in times):
        return None
    zones = [getattr(category, "tzinfo", None) for category in categories]
    if len({(type(time), zone is None) for time, zone in zip(times, zones, strict=True)}) > 1:
        raise ValueError(
            f"Found dates or durations mixed with other values in {subject}, or times with and without a "
            "time zone. Convert the column to one type."
        )
    table = np.array(times)
    table = np.append(table, np.array(["NaT"], table.dtype))
    zone = None if zones[0] is None else "UTC"
    return Vector(_KINDS[table.dtype.kind], table[vector.values], time_zone=zone)


def _numpy_time(cell: Any) -> np.datetime64 | np.timedelta64 | None:
    if isinstance(cell, np.datetime64 | np.timedelta64):
        return cell
    if not isinstance(cell, dt.date | dt.time | dt.timedelta):
        return None
    if hasattr(cell, "to_numpy"):  # pandas' subclasses, which may carry nanoseconds
        return cell.to_numpy()
    if isinstance(cell, dt.time):
        cell = dt.datetime.combine(dt.date.min, cell, None) - dt.datetime.min
    if isinstance(cell, dt.timedelta):
        return np.timedelta64(cell)
    if isinstance(cell, dt.datetime) and cell.tzinfo is not None:
        cell = cell.astimezone(dt.UTC).replace(tzinfo=None)
    return np.datetime64(cell)
