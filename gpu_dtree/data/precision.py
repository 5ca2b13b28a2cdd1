"""Numbers and times as float64, with an offset where distinct values would otherwise become one."""

from concurrent.futures import ThreadPoolExecutor
from fractions import Fraction

import numpy as np
from scipy import sparse

from gpu_dtree.arrays import CPU_VALUES_PER_PASS, Array, namespace_of, on_device, spans, to_host

FLOAT64_WHOLE = 2**53
"""From here up, two whole numbers can be one float64."""
_TICKS_PER_MICROSECOND = {"ns": 10**3, "ps": 10**6, "fs": 10**9, "as": 10**12}
_SUBNORMAL_PATTERNS = 1 << 23


def as_float64(values: Array) -> Array:
    """A contiguous vector. CuPy takes subnormal float32 values for zero, so their bits are read."""
    xp = namespace_of(values)
    if not on_device(values) or values.dtype != np.float32:
        return xp.ascontiguousarray(values, np.float64)
    values = xp.ascontiguousarray(values)
    bits, wide = values.view(np.uint32), values.astype(np.float64)
    # Times -2, the sign drops out, zero stays zero, and the subnormal numbers become the greatest.
    if int((bits * np.uint32(2**32 - 2)).max()) <= 2**32 - 2 * _SUBNORMAL_PATTERNS:
        return wide
    size = bits & np.uint32(2**31 - 1)
    return xp.where(size < _SUBNORMAL_PATTERNS, xp.copysign(size * 2.0**-149, wide), wide)


def less_offset(values: Array, offset: int) -> Array:
    """The table's numbers for a vector of numbers or times. `Column.to_table` does the same for one."""
    if values.dtype.kind in "mM":
        return _microseconds(values, offset)
    if not offset:
        return values
    if values.dtype.kind == "O":
        return np.array([float(Fraction(value) - offset) for value in values])
    if values.dtype.kind in "iu" and values.dtype.itemsize == 8:
        # Both halves are exact in float64, so the result is rounded once and cannot overflow.
        high, low = (values >> 32).astype(np.float64), (values & 0xFFFFFFFF).astype(np.float64)
        return (high - float(offset >> 32)) * 2.0**32 + (low - float(offset & 0xFFFFFFFF))
    wide = values if values.dtype.itemsize > 8 else as_float64(values)
    return wide - float(offset) - float(offset - int(float(offset)))


def find_offset(values: Array, masked: Array | None, subject: str) -> int:
    """0 if float64 keeps the distinct values apart, or else an offset with which it does."""
    if not _may_merge(values):
        return 0
    present = values if masked is None else values[~masked]
    ordered = namespace_of(values).sort(present[present == present])
    merged = _merged(ordered, 0)
    if not len(merged):
        return 0
    ends = np.concatenate([to_host(part) for part in (merged[:1], merged[-1:], ordered[:1], ordered[-1:])])
    first, last, least, greatest = map(int, _microseconds(ends, 0) if ends.dtype.kind in "mM" else ends)
    for offset in first, (first + last) // 2, (least + greatest) // 2:
        if not len(_merged(ordered, offset)):
            return offset
    raise ValueError(
        f"Some values of {subject}, such as {ends[0]}, are too close to the next for float64 to keep them "
        "apart over the column's range. Round them (times to microseconds), convert them to floats, or "
        "list the column in categorical_features if they are codes."
    )


def columns_with_huge_integers(matrix: Array) -> np.ndarray:
    """A mask of the columns that `find_offset` must see. An ordinary matrix is read once at most."""
    mask = np.zeros(matrix.shape[1], bool)
    if not _may_merge(matrix.data if sparse.issparse(matrix) else matrix):
        return mask
    if sparse.issparse(matrix):
        mask[matrix.indices[_is_huge(matrix.data)]] = True
        return mask
    return _is_huge(to_host(matrix.min(axis=0))) | _is_huge(to_host(matrix.max(axis=0)))


def _is_huge(values: Array) -> Array:
    return (values > FLOAT64_WHOLE) | (values < -FLOAT64_WHOLE)


def _merged(ordered: Array, offset: int) -> Array:
    """The sorted values that would get the same number as the next one, which differs."""
    numbers = less_offset(ordered, offset).astype(np.float64, copy=False)
    return ordered[:-1][(numbers[:-1] == numbers[1:]) & (ordered[:-1] != ordered[1:])]


def _may_merge(values: Array) -> bool:
    """A quick test, which nearly all columns fail."""
    kind = values.dtype.kind
    if kind in "mM":
        ticks, unit = _ticks(values[~np.isnat(values)])
        if unit in _TICKS_PER_MICROSECOND:
            return bool((ticks % _TICKS_PER_MICROSECOND[unit]).any() or _may_merge(ticks // 1000))
        return bool(_is_huge(ticks * (2.0 * _microseconds_in(unit))).any())  # with room for rounding
    if kind in "iu" and values.dtype.itemsize == 8 and values.size:
        return _any_huge_integer(values)
    return kind == "O" or values.dtype.itemsize > 8


def _any_huge_integer(values: Array) -> bool:
    def any_in(part: Array) -> bool:
        return int(part.max()) > FLOAT64_WHOLE or int(part.min()) < -FLOAT64_WHOLE

    values = values[tuple(slice(None if stride else 1) for stride in values.strides)]  # undo a broadcast
    if on_device(values) or values.size <= 16 * CPU_VALUES_PER_PASS:
        return any_in(values)
    # A block is still in cache for the second of its two passes.
    values = values.T if abs(values.strides[0]) < abs(values.strides[-1]) else values
    blocks = spans(len(values), CPU_VALUES_PER_PASS * len(values) // values.size)
    with ThreadPoolExecutor(8) as threads:
        return any(threads.map(any_in, (values[block] for block in blocks)))


def _ticks(times: np.ndarray) -> tuple[np.ndarray, str]:
    """Times as whole numbers of a unit that has a fixed length."""
    unit, _ = np.datetime_data(times.dtype)
    if unit in ("Y", "M", "generic"):
        unit = "D"
    return times.astype(f"{times.dtype.kind}8[{unit}]", casting="unsafe", copy=False).view(np.int64), unit


def _microseconds_in(unit: str) -> int:
    return int(np.ones((), f"m8[{unit}]") // np.timedelta64(1, "us"))


def _microseconds(times: np.ndarray, offset: int) -> np.ndarray:
    """One instant gives one float64, whichever unit it comes in."""
    ticks, unit = _ticks(times)
    if unit in _TICKS_PER_MICROSECOND:
        whole, rest = np.divmod(ticks, _TICKS_PER_MICROSECOND[unit])
        microseconds = less_offset(whole, offset) + rest / _TICKS_PER_MICROSECOND[unit]
    else:
        whole_ticks, part = divmod(offset, _microseconds_in(unit))
        microseconds = less_offset(ticks, whole_ticks) * float(_microseconds_in(unit)) - part
    microseconds[np.isnat(times)] = np.nan
    return microseconds
