"""The words for names, values and conditions, shared by the text, the frames and the plots."""

import math
from collections.abc import Sequence
from datetime import UTC, datetime, timedelta, tzinfo
from decimal import MAX_PREC, ROUND_HALF_DOWN, ROUND_HALF_UP, Context, Decimal
from zoneinfo import ZoneInfo

from gpu_dtree.data.schema import Column

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_EXACT = Context(prec=MAX_PREC)


def printable(name: object) -> str:
    """`name` on one line, with newlines, terminal escapes and the like written as Python writes them."""
    text = str(name)
    if text.isprintable():
        return text
    return "".join(letter if letter.isprintable() else ascii(letter)[1:-1] for letter in text)


def category_label(category: object) -> str:
    """A category or class, quoted if it could be misread in a list or a condition."""
    text = str(category)
    misleads = set(text) & set(",{}'\"") or " and " in text or text.endswith(" or missing")
    return printable(text if text and text == text.strip() and not misleads else repr(text))


def rounded(number: float, digits: int) -> float:
    """`number` to so many significant digits, unless that would pass the largest float."""
    result = float(f"{number:.{digits}g}")
    return result if math.isfinite(result) else number


def rounded_threshold(threshold: float, digits: int) -> float:
    """Halves go down, so that 41.5 becomes 41, which parts whole numbers in the same way.

    From six digits up, which is a picture's default, only decimals are dropped.
    """
    number = Decimal(f"{threshold:.15g}")  # without the noise of binary fractions
    if digits >= 6:
        digits = max(digits, number.adjusted() + 1)
    if digits >= 15 or abs(threshold) > 1e308:
        return rounded(threshold, digits)
    return float(Context(digits, ROUND_HALF_DOWN if threshold > 0 else ROUND_HALF_UP).plus(number))


def number_label(number: float) -> str:
    """The shortest text that reads back as `number`."""
    return repr(float(number)).removesuffix(".0")


def threshold_label(column: Column, threshold: float) -> str:
    """A finite threshold in the column's own terms, with its offset added exactly."""
    if column.kind == "ordinal":
        return category_label(column.levels[math.floor(threshold)])
    is_time = column.kind in ("datetime", "duration")
    if not is_time and not column.offset:
        return number_label(threshold)
    has_few_decimals = abs(threshold) >= 2**43  # the shortest text would round them, or even the units
    number = Decimal(threshold if has_few_decimals else number_label(threshold))
    exact = _EXACT.add(number, Decimal(column.offset))
    if not is_time:
        return f"{exact:f}"
    try:
        return _duration_label(exact) if column.kind == "duration" else _date_label(exact, column.time_zone)
    except OverflowError:  # Python's calendar ends with the year 9999
        return f"{exact:f} microseconds" + " after 1970" * (column.kind == "datetime")


def listed(labels: Sequence[str], total: int) -> str:
    """`labels`, which are the first of `total`."""
    more = f", ... {total - len(labels):,} more" if total > len(labels) else ""
    return ", ".join(labels) + more


def category_test(labels: Sequence[str], total: int) -> str:
    """The test for being one of `total` categories, whose first ones have these `labels`."""
    return f"= {labels[0]}" if total == 1 else f"in {{{listed(labels, total)}}}"


def left_label(
    column: Column,
    threshold: float,
    categories: Sequence[object] | None,
    or_missing: bool = False,
    max_levels: int | None = None,
) -> str:
    """What sends a row left at a lone split. `categories` are those on the left, if it is nominal."""
    if threshold == -math.inf or (categories is not None and not categories):
        return "is missing"
    if categories:
        test = category_test([category_label(each) for each in categories[:max_levels]], len(categories))
    elif threshold == math.inf:
        test = "is not missing"
    else:
        test = "is False" if column.kind == "boolean" else f"<= {threshold_label(column, threshold)}"
    return f"{test} or missing" if or_missing else test


def _date_label(microseconds: Decimal, time_zone: str | None) -> str:
    whole, finer = _whole_and_decimals(microseconds)
    moment = (_EPOCH + timedelta(microseconds=whole)).astimezone(zone_named(time_zone))
    label = moment.replace(tzinfo=None).isoformat(" ", "microseconds" if finer else "auto") + finer
    return f"{label} {moment:%z}" if time_zone else label.removesuffix(" 00:00:00")


def _duration_label(microseconds: Decimal) -> str:
    whole, finer = _whole_and_decimals(microseconds.copy_abs())
    span = timedelta(microseconds=whole)
    label = f"{span}{'.000000' if finer and not span.microseconds else ''}{finer}"
    return f"-({label})" if microseconds < 0 else label


def _whole_and_decimals(number: Decimal) -> tuple[int, str]:
    whole = math.floor(number)
    return whole, f"{_EXACT.subtract(number, whole):f}".partition(".")[2]


def zone_named(name: str | None) -> tzinfo:
    """The named zone, or UTC where this machine does not know it. Labels state their offset."""
    try:
        return ZoneInfo(name) if name else UTC
    except (KeyError, ValueError, OSError):
        return UTC
