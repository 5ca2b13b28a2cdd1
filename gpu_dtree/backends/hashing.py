"""Counter-based random numbers: a choice depends on what is being chosen, never on what ran before.

kernels/hashing.cuh is the twin of `scramble`, `child_keys` and `tie_rank`.
"""

import numpy as np

from gpu_dtree.arrays import Array

_GOLDEN = np.uint64(0x9E3779B97F4A7C15)


def scramble(key: Array, counter: Array) -> Array:
    """Output `counter` of the SplitMix64 generator seeded with `key`. Both are uint64 and broadcast."""
    bits = key + (counter + np.uint64(1)) * _GOLDEN
    bits ^= bits >> np.uint64(30)
    bits *= np.uint64(0xBF58476D1CE4E5B9)
    bits ^= bits >> np.uint64(27)
    bits *= np.uint64(0x94D049BB133111EB)
    bits ^= bits >> np.uint64(31)
    return bits


FIRST_COLUMN_COUNTER = 2
"""A node's key gives its children's keys at counters 0 and 1, and its columns' ranks after those."""


def child_keys(keys: np.ndarray) -> np.ndarray:
    return scramble(keys[:, None], np.arange(2, dtype=np.uint64)).ravel()


def column_rank(keys: Array, columns: Array) -> Array:
    """32 random bits, in a uint64, that order the columns of a node."""
    return scramble(keys, columns.astype(np.uint64) + np.uint64(FIRST_COLUMN_COUNTER)) >> np.uint64(32)


def list_mask(n_lists: int) -> int:
    return (1 << (n_lists - 1).bit_length()) - 1


def tie_rank(keys: np.ndarray, columns: np.ndarray, lists: np.ndarray, n_lists: int) -> np.ndarray:
    """Among equal cuts the least of these wins: the column's rank, with the list in the low bits."""
    return column_rank(keys, columns).astype(np.int64) & ~list_mask(n_lists) | lists
