"""Sorting integers 16 bits at a time, on processors where that beats NumPy's quicksort.

The quicksort is vectorised, and is usually the quicker. On AMD's Zen 4, though, its AVX-512 form takes
three to six times as long as its AVX2 form, and a library cannot choose between them.
"""

from functools import cache
from time import perf_counter

import numpy as np

_DIGIT_BITS = 16
"""NumPy's stable sort is a radix sort up to this width."""
_LEAST_KEYS = 1 << 10
"""Fewer keys to a row do not repay the tables of counts."""


def pays(n_keys: int) -> bool:
    """Whether to sort rows of `n_keys` keys by radix. The order is the same either way."""
    return n_keys >= _LEAST_KEYS and _quicksort_is_slow()


def stable_order(keys: np.ndarray, bits: int) -> tuple[np.ndarray, np.ndarray]:
    """The stable argsort of each row of a matrix of keys below 2 ** bits, and the sorted keys."""
    row_starts = np.arange(0, keys.size, keys.shape[1])[:, None]
    order = keys.astype(np.uint16).argsort(axis=1, kind="stable")
    order += row_starts
    for shift in range(_DIGIT_BITS, bits, _DIGIT_BITS):
        step = (keys >> shift).astype(np.uint16).take(order).argsort(axis=1, kind="stable")
        step += row_starts
        order = order.take(step)
    ordered = keys.take(order)
    order -= row_starts
    return order, ordered


@cache
def _quicksort_is_slow() -> bool:
    """Race the two on 64-bit keys, for a millisecond. The margin allows for quicker 32-bit keys."""
    quick, radix = [], []
    for keys in np.random.default_rng(0).integers(1 << 24, size=(3, 1, 1 << 13)):
        start = perf_counter()
        np.sort(keys)
        middle = perf_counter()
        stable_order(keys, 24)
        quick.append(middle - start)
        radix.append(perf_counter() - middle)
    return min(quick) > 1.5 * min(radix)
