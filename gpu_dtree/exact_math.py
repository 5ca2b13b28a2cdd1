"""Float64 arithmetic that gives the same bits in NumPy, in CuPy and in kernels/exact_math.cuh."""

import numpy as np

from gpu_dtree.arrays import Array, namespace_of

LN2 = 0.6931471805599453
_SQRT_HALF = 0.7071067811865476


def log(x: Array) -> Array:
    """The logarithm of positive numbers, to a few units in the last place, from +, * and / alone."""
    xp = namespace_of(x)
    fraction, exponent = xp.frexp(x)
    small = fraction < _SQRT_HALF
    fraction += fraction * small
    ratio = (fraction - 1.0) / (fraction + 1.0)
    square = ratio * ratio
    series = square * (2.0 / 21)  # 2 atanh(ratio), term by term
    for odd in range(19, 1, -2):
        series += 2.0 / odd
        series *= square
    series += 2.0
    return (exponent - small).astype(np.float64) * LN2 + ratio * series


def exponent_of(x: Array) -> Array:
    """The least e with x < 2**e, as int64; 0 for 0."""
    return namespace_of(x).frexp(x.astype(np.float64, copy=False))[1].astype(np.int64)


def times_power_of_two(x: Array, exponent: Array) -> Array:
    return namespace_of(x).ldexp(x.astype(np.float64, copy=False), exponent.astype(np.int32))


def sum_rows(matrix: Array) -> Array:
    """`matrix.sum(axis=1)`, in an order that no library chooses. It overwrites `matrix`."""
    width = matrix.shape[1]
    while width > 1:
        half = width // 2
        width -= half
        matrix[:, :half] += matrix[:, width : width + half]
    return matrix[:, 0]
