"""Class labels that are neither text nor numbers, such as those of `pandas.cut`, as plain parts and back."""

import datetime as dt
import sys
from decimal import Decimal
from importlib import import_module
from typing import Any


def split_label(label: Any) -> list[Any] | None:
    """The name of the label's type, and then what rebuilds it. None for a type that is not stored."""
    if pd := sys.modules.get("pandas"):
        match label:
            case pd.Interval():
                return ["Interval", label.left, label.right, label.closed]
            case pd.Timestamp():
                return ["Timestamp", label.to_datetime64(), None if label.tz is None else str(label.tz)]
            case pd.Timedelta():
                return ["Timedelta", label.to_timedelta64()]
            case pd.Period():
                return ["Period", label.ordinal, label.freqstr]
    match label:
        case dt.date() | dt.time() if type(label).__module__ == "datetime":
            return [type(label).__name__, label.isoformat()]
        case dt.timedelta():
            return ["timedelta", label.days, label.seconds, label.microseconds]
        case Decimal():
            return ["Decimal", str(label)]
        case bytes():
            return ["bytes", label.hex()]
    return None


def join_label(parts: list[Any]) -> Any:
    """Undoes `split_label`. Only a label that came from pandas needs it."""
    match parts:
        case ["Interval", left, right, str(closed)]:
            return import_module("pandas").Interval(left, right, closed)
        case ["Timestamp", instant, None]:
            return import_module("pandas").Timestamp(instant)
        case ["Timestamp", instant, str(zone)] if not zone.startswith("dateutil/"):  # that names a file
            return import_module("pandas").Timestamp(instant, tz="UTC").tz_convert(zone)
        case ["Timedelta", duration]:
            return import_module("pandas").Timedelta(duration)
        case ["Period", int(ordinal), str(frequency)]:
            return import_module("pandas").Period(ordinal=ordinal, freq=frequency)
        case ["date" | "datetime" | "time" as kind, str(text)]:
            return getattr(dt, kind).fromisoformat(text)
        case ["timedelta", int(days), int(seconds), int(microseconds)]:
            return dt.timedelta(days, seconds, microseconds)
        case ["Decimal", str(text)]:
            return Decimal(text)
        case ["bytes", str(text)]:
            return bytes.fromhex(text)
    raise ValueError("a label is of an unknown type.")
