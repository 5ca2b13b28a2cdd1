"""`max_leaf_nodes`: the splits that best-first growth would take, found a level at a time.

Best-first growth reaches a split only after those above it, so it takes splits in falling order of
their *bottleneck*, the least gain on the path from the root. Splits found later only push known splits
further back. So a split that misses the budget among those known is out for good, and its node
need not grow.
"""

import heapq

import numpy as np

_SPLIT = np.dtype(
    [("number", np.int64), ("parent", np.int64), ("root", np.int64), ("gain", float), ("bottleneck", float)]
)


class BestFirst:
    """Splits are numbered on from level to level, one number for each open node. It runs on the host."""

    def __init__(self, budget: int, n_roots: int) -> None:
        self._budget, self._n_roots = budget, n_roots
        self._kept = np.empty(0, _SPLIT)
        self._previous = np.empty(0, _SPLIT)
        self._count = 0

    def admit(self, source: np.ndarray, root: np.ndarray, gain: np.ndarray, found: np.ndarray) -> np.ndarray:
        """Which of a level's `found` splits are within the budget so far."""
        level = np.empty(len(source), _SPLIT)
        level["number"], level["root"], level["gain"] = self._count + np.arange(len(level)), root, gain
        level["parent"], level["bottleneck"] = -1, gain
        if self._count:
            parents = self._previous[(source - self._n_roots) // 2 - self._previous["number"][0]]
            level["parent"], level["bottleneck"] = parents["number"], np.minimum(gain, parents["bottleneck"])
        known = np.concatenate([self._kept, level[found]])
        known = known[np.argsort(known["root"], kind="stable")]
        trees = np.split(known, np.searchsorted(known["root"], np.arange(1, self._n_roots)))
        self._kept = np.concatenate([splits[_first_taken(splits, self._budget)] for splits in trees])
        self._previous, self._count = level, self._count + len(level)
        return np.isin(level["number"], self._kept["number"])

    def chosen(self) -> np.ndarray:
        """A mask of the splits that the finished trees keep."""
        mask = np.zeros(self._count, bool)
        mask[self._kept["number"]] = True
        return mask


def _first_taken(splits: np.ndarray, budget: int) -> np.ndarray:
    """Mark one tree's first `budget` splits. Only those that share the last bottleneck need a queue."""
    if len(splits) <= budget:
        return np.ones(len(splits), bool)
    last = np.partition(splits["bottleneck"], -budget)[-budget]
    taken = splits["bottleneck"] > last
    tied = np.flatnonzero(splits["bottleneck"] == last)
    numbers = set(splits["number"][tied].tolist())
    waiting: dict[int, list[tuple[float, int, int]]] = {}
    for index, (number, parent, _, gain, _) in zip(tied.tolist(), splits[tied].tolist(), strict=True):
        waiting.setdefault(parent if parent in numbers else -1, []).append((-gain, number, index))
    queue = sorted(waiting[-1])
    for _ in range(budget - np.count_nonzero(taken)):
        _, number, index = heapq.heappop(queue)
        taken[index] = True
        for child in waiting.get(number, ()):
            heapq.heappush(queue, child)
    return taken
