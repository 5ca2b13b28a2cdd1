"""Counter-based random numbers: a choice depends on what is being chosen, never on what ran before.

kernels/hashing.cuh is the twin of this file.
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


def child_keys(keys: np.ndarray) -> np.ndarray:
    """A node's key gives its children's keys at counters 0 and 1, and its features' ranks after those."""
    return scramble(keys[:, None], np.arange(2, dtype=np.uint64)).ravel()


def feature_rank(keys: Array, features: Array) -> Array:
    """32 random bits, in a uint64, that order the features of a node."""
    return scramble(keys, features.astype(np.uint64) + np.uint64(2)) >> np.uint64(32)


def key_shift(n_counters: int) -> np.uint64:
    """Added to a key, this skips so many of its counters."""
    return np.uint64(n_counters * int(_GOLDEN) % 2**64)


def column_mask(n_columns: int) -> int:
    return (1 << (n_columns - 1).bit_length()) - 1


def tie_rank(keys: np.ndarray, features: np.ndarray, columns: np.ndarray, n_columns: int) -> np.ndarray:
    """Among equal splits the least of these wins: the feature's rank, with the column in the low bits."""
    return feature_rank(keys, features).astype(np.int64) & ~column_mask(n_columns) | columns
