"""Drawing a random threshold. kernels/thresholds.cuh is the twin of this file."""

import numpy as np

from gpu_dtree.backends.hashing import scramble

_FLOAT32_STEP = 1 << 29
"""The distance between the bits of two float64 values that are neighbours in float32."""


def split_bits(keys: np.ndarray, features: np.ndarray) -> np.ndarray:
    """What decides a feature's split in a node.

    The high bits place the threshold, the low 32 break ties, and the lowest sends missing values left.
    """
    return scramble(~keys, features.astype(np.uint64))


def category_value(bits: np.ndarray, codes: np.ndarray) -> np.ndarray:
    """A random number for each category, missing included, that float32 holds exactly."""
    return (scramble(bits, (np.fmax(codes, -1).astype(np.int64) + 1).view(np.uint64)) >> 40).view(np.int64)


def draw_threshold(bits: np.ndarray, least: np.ndarray, greatest: np.ndarray) -> np.ndarray:
    """A threshold t with least <= t < greatest, where there is one.

    It lies where float32 rounds from one value to the next, if it can. A cast of X then moves no row across.
    """
    share = (bits >> 11).view(np.int64) * 2.0**-53
    drawn = least * (1.0 - share) + greatest * share
    threshold = _float32_border(drawn)
    outside = ((threshold < least) | (threshold >= greatest)) & (least < greatest)
    if outside.any():
        low, high = least[outside], greatest[outside]
        chosen = low
        for better in drawn[outside], _float32_border(low * 0.5 + high * 0.5):
            chosen = np.where((low <= better) & (better < high), better, chosen)
        threshold[outside] = chosen + 0.0
    return threshold


def _float32_border(x: np.ndarray) -> np.ndarray:
    """The greatest float64 that rounds to the lower of the two float32 values around `x`."""
    bits = x.view(np.int64) & -_FLOAT32_STEP
    is_odd = bits >> 29 & 1  # a tie rounds to even
    bits += _FLOAT32_STEP // 2 - (bits >> 63)
    bits -= is_odd
    return bits.view(np.float64)
