"""The words for names, column values and cuts, shared by the text and the plots."""

import math
from collections.abc import Sequence
from datetime import UTC, datetime, timedelta, tzinfo
from zoneinfo import ZoneInfo

import numpy as np

from gpu_dtree.data.schema import Column
from gpu_dtree.model.tree import Tree

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)


def printable(name: object) -> str:
    """`name` on one line, with newlines, terminal escapes and the like written as Python writes them."""
    text = str(name)
    if text.isprintable():
        return text
    return "".join(letter if letter.isprintable() else ascii(letter)[1:-1] for letter in text)


def level_label(level: object) -> str:
    """A level or class, quoted if it could be misread in a list."""
    text = str(level)
    plain = text and text == text.strip() and not set(text) & set(",{}'\"")
    return printable(text if plain else repr(text))


def threshold_label(column: Column, threshold: float, digits: int | None = None) -> str:
    """A finite threshold in the column's own terms. It routes exactly, unless `digits` rounds a number."""
    if column.kind == "ordinal":
        return level_label(column.levels[math.floor(threshold)])
    if column.kind in ("datetime", "duration"):
        try:
            if column.kind == "duration":
                return _duration_label(threshold)
            return _date_label(threshold, column.time_zone)
        except OverflowError:  # Python's calendar ends with the year 9999
            return f"{threshold!r} microseconds" + " after 1970" * (column.kind == "datetime")
    if digits is not None:
        threshold = float(f"{threshold:.{digits}g}")
    return repr(float(threshold)).removesuffix(".0")


def branch_labels(
    tree: Tree, node: int, column: Column, max_levels: int | None, digits: int | None
) -> tuple[str, str]:
    """What the column must satisfy for a row to go left, and to go right, at the cut `node`."""
    threshold = float(tree.threshold[node])
    if math.isnan(threshold):
        tests = [_among(column.levels, codes, max_levels) for codes in tree.levels_at(node)]
    elif math.isinf(threshold):
        tests = ["is not missing", ""] if threshold > 0 else ["", "is not missing"]
    elif column.kind == "boolean" and 0 <= threshold < 1:
        tests = ["is False", "is True"]
    else:
        label = threshold_label(column, threshold, digits)
        tests = [f"<= {label}", f"> {label}"]

    side = 0 if tree.missing_go_to_left[node] else 1
    missing = "missing or unseen" if math.isnan(threshold) else "missing"
    tests[side] = f"{tests[side]} or {missing}" if tests[side] else f"is {missing}"
    return tests[0], tests[1]


def _among(levels: Sequence[object], codes: np.ndarray, max_levels: int | None) -> str:
    names = [level_label(levels[code]) for code in codes[:max_levels]]
    if len(names) < len(codes):
        names.append(f"... {len(codes) - len(names):,} more")
    return f"in {{{', '.join(names)}}}" if names else ""


def _date_label(microseconds: float, time_zone: str | None) -> str:
    whole = math.floor(microseconds)
    finer = _finer_digits(microseconds - whole)
    moment = (_EPOCH + timedelta(microseconds=whole)).astimezone(zone_named(time_zone))
    label = moment.replace(tzinfo=None).isoformat(" ", "microseconds" if finer else "auto") + finer
    return f"{label} {moment:%z}" if time_zone else label.removesuffix(" 00:00:00")


def _duration_label(microseconds: float) -> str:
    whole = math.floor(abs(microseconds))
    finer = _finer_digits(abs(microseconds) - whole)
    span = timedelta(microseconds=whole)
    label = f"{span}{'.000000' if finer and not span.microseconds else ''}{finer}"
    return f"-({label})" if microseconds < 0 else label


def _finer_digits(fraction: float) -> str:
    """The decimals of a part of a microsecond."""
    return np.format_float_positional(fraction).partition(".")[2]


def zone_named(name: str | None) -> tzinfo:
    """The named zone, or UTC where this machine does not know it. Labels state their offset."""
    try:
        return ZoneInfo(name) if name else UTC
    except (KeyError, ValueError, OSError):
        return UTC
