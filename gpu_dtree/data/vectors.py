"""One column of user input, in a form that no longer depends on the library it came from."""

import datetime as dt
import sys
from collections.abc import Sequence
from dataclasses import dataclass, replace
from fractions import Fraction
from numbers import Integral
from typing import Any

import numpy as np

from gpu_dtree.arrays import Array, namespace_of, on_device, to_host
from gpu_dtree.data.distinct import factorize, factorize_objects
from gpu_dtree.data.matching import NUMBER_TYPES, TEXT_TYPES, Label, as_number
from gpu_dtree.data.precision import FLOAT64_WHOLE, as_float64
from gpu_dtree.data.schema import ColumnKind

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
    masked: Array | None = None
    """Rows that are missing whatever `values` says there."""
    time_zone: str | None = None
    declared: bool = False
    """Whether the user made it categorical, by its type or in `categorical_features`."""
    all_used: bool = False
    """Whether every category is known to have a row."""

    def missing(self) -> Array:
        """A mask of the rows that have no value."""
        if self.categories is not None:
            return self.values < 0
        absent = self.values != self.values  # NaN and NaT
        return absent if self.masked is None else absent | self.masked

    def with_gaps(self, numbers: Array) -> Array:
        """`numbers`, one for each row, with NaN in the masked rows."""
        if self.masked is None:
            return numbers
        numbers = as_float64(numbers) if on_device(numbers) else numbers
        return namespace_of(numbers).where(self.masked, np.nan, numbers)

    def coded(self) -> "Vector":
        """The same values as categories and indices."""
        if self.categories is not None:
            return self
        distinct, codes, _ = factorize(self.values, self.masked)
        is_time = self.kind in ("datetime", "duration")
        categories = (
            [_time_label(each, self.time_zone) for each in distinct] if is_time else distinct.tolist()
        )
        return Vector("nominal", codes, categories, all_used=True)

    def counts(self) -> np.ndarray:
        """The number of rows of each category."""
        codes = to_host(self.values).astype(np.intp)
        return np.bincount(codes + 1, minlength=len(self.categories or ()) + 1)[1:]

    def used_categories(self) -> list[Any]:
        """The categories that at least one row has."""
        categories = self.categories or ()
        if self.all_used:
            return list(categories)
        return [categories[code] for code in factorize(self.values).distinct.tolist() if code >= 0]

    def look_up(self, numbers: np.ndarray, dtype: type) -> Array:
        """Each row's entry in `numbers`, which has one for each category; NaN if the row is missing."""
        table: np.ndarray = np.append(numbers, np.nan).astype(dtype)
        return namespace_of(self.values).asarray(table).take(self.values)

    def parsed(self) -> "Vector | None":
        """Categories that are numbers, or text that spells numbers, as a numeric column; else None."""
        numbers = []
        for category in self.categories or ():
            numbers.append(as_number(category))
            if numbers[-1] is None:
                return None
        table = _read_objects(np.array([*(numbers or [0]), None], object), "a column")  # -1 finds the None
        codes = to_host(self.values) if table.values.dtype == object else self.values
        values, masked = (namespace_of(codes).asarray(each)[codes] for each in (table.values, table.masked))
        return Vector("numeric", values, masked=masked)


def read_vector(values: Array, subject: str) -> Vector:
    """A 1-D array of any type. `subject` names it in errors."""
    if isinstance(values, np.ma.MaskedArray):
        return _read_masked(values, subject)
    code = values.dtype.kind
    if code in _KINDS:
        native = values.astype(values.dtype.newbyteorder("=")) if not values.dtype.isnative else values
        return Vector(_KINDS[code], native)
    if code == "c":
        raise ValueError(f"Complex data not supported in {subject}. Pass the real and imaginary parts apart.")
    return _read_objects(values.astype(object, copy=False), subject)


def from_categories(
    kind: ColumnKind, categories: Sequence[Any], codes: Array, declared: bool = False
) -> Vector:
    """A categorical column, in which a category that is itself None or NaN counts as missing."""
    blank_types = _blank_types()
    kept = np.array([type(each) not in blank_types and each == each for each in categories], bool)
    if not kept.all():
        codes = namespace_of(codes).asarray(np.append(np.where(kept, np.cumsum(kept) - 1, -1), -1))[codes]
        categories = [categories[index] for index in np.flatnonzero(kept).tolist()]
    return Vector(kind, codes, categories, declared=declared)


def _blank_types() -> set[type]:
    pandas = sys.modules.get("pandas")
    return {type(None)} | ({type(pandas.NA), type(pandas.NaT)} if pandas else set())


def _known_types() -> tuple[type, ...]:
    pandas = sys.modules.get("pandas")
    times = dt.date, dt.time, dt.timedelta, np.datetime64, np.timedelta64
    return *NUMBER_TYPES, *TEXT_TYPES, *times, *((pandas.Interval, pandas.Period) if pandas else ())


def _read_masked(values: np.ma.MaskedArray, subject: str) -> Vector:
    mask = np.ma.getmaskarray(values)
    if values.dtype.kind in "OSUT":
        return read_vector(np.where(mask, None, values.data.astype(object)), subject)  # type: ignore[call-overload]
    return replace(read_vector(values.data, subject), masked=mask)


def _read_objects(values: np.ndarray, subject: str) -> Vector:
    objects = values.tolist()
    all_types, blank_types = set(map(type, objects)), _blank_types()
    types = all_types - blank_types
    if types and all(issubclass(each, NUMBER_TYPES) and each is not np.timedelta64 for each in types):
        if all_types <= {float, int, bool} and len(all_types) == 1:
            return _read_numbers(values, types, subject)
        blank = np.fromiter(map(blank_types.__contains__, map(type, objects)), bool, len(objects))
        filled = np.where(blank, 0, values)
        blank |= filled != filled  # a NaN among booleans or integers is a gap, and does not make them floats
        types = set(map(type, values[~blank])) or types
        return replace(_read_numbers(np.where(blank, 0, values), types, subject), masked=blank)
    for each in types:
        if not issubclass(each, _known_types()):
            raise TypeError(
                f"Found a {each.__name__} in {subject}, but each value of the argument must be a string, "
                "a number, a date, a duration or missing. Convert the column or leave it out."
            )
    vector = from_categories("nominal", *factorize_objects(objects))
    return _read_times(vector, subject) or vector


def _read_numbers(values: np.ndarray, types: set[type], subject: str) -> Vector:
    if types <= {bool, np.bool_}:
        return Vector("boolean", values.astype(bool))
    try:
        floats = values.astype(np.float64)
    except OverflowError:
        raise ValueError(f"A number in {subject} is too large for float64. Rescale it.") from None
    if types <= {float, np.float64, np.float32, np.float16} or np.isinf(floats).any():
        return Vector("numeric", floats)
    is_huge = np.abs(floats).max() >= FLOAT64_WHOLE
    if all(issubclass(each, Integral) for each in types):
        return Vector("numeric", _exact_numbers(values) if is_huge else floats.astype(np.int64))
    may_merge = is_huge or len(set(values.tolist())) > len(np.unique(floats))
    return Vector("numeric", _exact_numbers(values) if may_merge else floats)


def _exact_numbers(values: np.ndarray) -> np.ndarray:
    """64-bit integers where those will do, or else Python's integers and fractions."""
    exact = [int(each) if each == int(each) else Fraction(*each.as_integer_ratio()) for each in values]
    if Fraction not in map(type, exact):
        for limits in np.iinfo(np.int64), np.iinfo(np.uint64):
            if limits.min <= min(exact) and max(exact) <= limits.max:
                return np.array(exact, limits.dtype)
    return np.array(exact, object)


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
    microseconds = f"{table.dtype.kind}8[us]"
    if (
        len({time.dtype for time in times if time is not None}) > 1
        and (table.astype(microseconds) != np.array(times, microseconds)).any()
    ):
        raise ValueError(
            f"Found nanoseconds beside times too far off for them in {subject}. Round them away."
        )
    table = np.append(table, np.array(["NaT"], table.dtype))
    zone = None if zones[0] is None else "UTC"
    return Vector(_KINDS[table.dtype.kind], table[vector.values], time_zone=zone)


def _numpy_time(value: Any) -> np.datetime64 | np.timedelta64 | None:
    if isinstance(value, np.datetime64 | np.timedelta64):
        return value
    if not isinstance(value, dt.date | dt.time | dt.timedelta):
        return None
    if hasattr(value, "to_numpy"):  # pandas' subclasses, which may carry nanoseconds
        time = value.to_numpy()
        coarser = time.astype(f"{time.dtype.kind}8[us]")
        return coarser if coarser == time else time
    if isinstance(value, dt.time):
        value = dt.datetime.combine(dt.date.min, value, None) - dt.datetime.min
    if isinstance(value, dt.timedelta):
        return np.timedelta64(value)
    if isinstance(value, dt.datetime) and value.tzinfo is not None:
        value = value.astimezone(dt.UTC).replace(tzinfo=None)
    return np.datetime64(value)


def _time_label(time: Any, time_zone: str | None) -> Label:
    """A time as text that `CategoryIndex` can compare with the categories of a fit."""
    if isinstance(time, np.datetime64):
        return Label(f"{time}Z" if time_zone else time)
    days, rest = divmod(time, np.timedelta64(1, "D"))
    return Label(f"{days} days {np.datetime_as_string(np.datetime64(0, 'ns') + rest).partition('T')[2]}")
