"""Finding the features that are constant in a node, many at a time.

One-hot and mostly-zero features are constant in most nodes, and then need no sort there. Packing
each row's ranks into a few words lets one XOR and one OR test dozens of features.
"""

import numpy as np

_WORD_BITS = 64


class PackedRows:
    def __init__(self, ranks: np.ndarray, bits: np.ndarray) -> None:
        """`ranks` is (features, rows), and `bits` says how many each feature takes."""
        self._word, shift = np.empty(len(bits), np.int64), np.empty(len(bits), np.uint64)
        word = used = 0
        for feature, width in enumerate(bits.tolist()):
            if used + width > _WORD_BITS:
                word, used = word + 1, 0
            self._word[feature], shift[feature] = word, used
            used += width
        self._mask = (np.uint64(1) << bits.astype(np.uint64)) - np.uint64(1) << shift
        self._words = np.zeros((word + 1, ranks.shape[1]), np.uint64)
        for feature, of_feature in enumerate(ranks):
            self._words[self._word[feature]] |= of_feature << shift[feature]

    def __len__(self) -> int:
        return len(self._words)

    def changes(self, rows: np.ndarray, starts: np.ndarray) -> np.ndarray:
        """For each segment of `rows`, the bits that differ within it."""
        changes = np.empty((len(starts), len(self)), np.uint64)
        for index, word in enumerate(self._words):
            taken = word.take(rows)
            changes[:, index] = np.bitwise_or.reduceat(taken, starts) ^ np.bitwise_and.reduceat(taken, starts)
        return changes

    def varying(self, changes: np.ndarray, features: np.ndarray) -> np.ndarray:
        """Whether each of a matrix of `features` varies in the segment of its row."""
        return np.take_along_axis(changes, self._word[features], axis=1) & self._mask[features] != 0
