"""Scoring columns that have few values without sorting them: each value of each node gets a counter."""

import numpy as np

from gpu_dtree.backends.cpu import runs
from gpu_dtree.backends.cpu.chunk import Chunk, Scored
from gpu_dtree.backends.cpu.nominal import Runs, order_of_runs

_CHANNELS_PER_VALUE = 6
"""A counter costs as much as sorting and scanning one value, and one more for this many channels."""
_LEAST_CANDIDATES = 3
"""Fewer do not repay sorting the winning column afterwards."""


def pays(chunk: Chunk) -> np.ndarray:
    """Which of the chunk's candidates to count."""
    if chunk.n_candidates < _LEAST_CANDIDATES or chunk.columns.is_grouped:
        return np.zeros(chunk.n_candidates, bool)
    n_counters = _widths(chunk, np.arange(chunk.n_candidates)).sum(axis=1)
    few = n_counters * (1 + chunk.params.n_channels / _CHANNELS_PER_VALUE) < len(chunk.node)
    return few & (np.count_nonzero(few) >= _LEAST_CANDIDATES)


def score_ranks(chunk: Chunk, candidates: np.ndarray, ranks: np.ndarray) -> Scored:
    """Every allowed split of some candidates, which have a row each in `ranks`."""
    widths = _widths(chunk, candidates)
    firsts = np.cumsum(widths).reshape(widths.shape) - widths
    counter = ranks + (firsts if len(chunk.nodes) == 1 else firsts.repeat(chunk.sizes, axis=1))
    # The counters that have rows are the runs.
    used, sums = (_add_classes if chunk.params.n_classes else _add_numbers)(chunk, counter, int(widths.sum()))
    lengths = sums[0].copy() if chunk.rows.fixed_weight is None else np.bincount(counter.ravel()).take(used)
    if len(chunk.columns.map.nominal_columns):
        order = _order_of_runs(chunk, candidates, lengths, sums)
        lengths, sums = lengths.take(order), sums.take(order, axis=1)
    return runs.splits_after(chunk, candidates, np.cumsum(lengths) - 1, sums)


def _widths(chunk: Chunk, candidates: np.ndarray) -> np.ndarray:
    """How many counters each candidate needs in each node."""
    columns = chunk.column_of(candidates[:, None], np.arange(len(chunk.nodes)))
    return np.broadcast_to(chunk.columns.n_values[columns], (len(candidates), len(chunk.nodes)))


def _add_classes(chunk: Chunk, counter: np.ndarray, n_counters: int) -> tuple[np.ndarray, np.ndarray]:
    """The counters that have rows, and their sums as `runs.splits_after` takes them."""
    params = chunk.params
    by_class = np.zeros((max(2, params.n_channels), n_counters), np.int64)  # two classes have one channel
    for labels in chunk.rows.fixed_target:
        _add(by_class.ravel(), counter + labels * np.int64(n_counters), chunk.rows.fixed_weight)
    weights = by_class[: params.n_classes[0]].sum(axis=0)
    used = np.flatnonzero(weights != 0)
    return used, np.vstack([weights.take(used), by_class[-params.n_channels :].take(used, axis=1)])


def _add_numbers(chunk: Chunk, counter: np.ndarray, n_counters: int) -> tuple[np.ndarray, np.ndarray]:
    """As `_add_classes`."""
    sums = np.zeros((1 + chunk.params.n_channels, n_counters), np.int64)
    for total, addends in zip(sums, [chunk.rows.fixed_weight, *chunk.addends], strict=True):
        _add(total, counter, addends)
    used = np.flatnonzero(sums[0] != 0)
    return used, sums.take(used, axis=1)


def _add(totals: np.ndarray, index: np.ndarray, addends: np.ndarray | None) -> None:
    """Add each row's addend, or 1, to the total that each line of `index` names for it."""
    np.add.at(totals, index.ravel(), 1 if addends is None else np.tile(addends, len(index)))


def _order_of_runs(chunk: Chunk, candidates: np.ndarray, lengths: np.ndarray, sums: np.ndarray) -> np.ndarray:
    """The runs in the order to split them in. Only those of nominal columns move."""
    member, position = np.divmod(np.cumsum(lengths) - lengths, len(chunk.node))
    node, order = chunk.node[position], np.arange(len(lengths))
    moving = np.flatnonzero(chunk.columns.map.nominal[chunk.column_of(candidates[member], node)] >= 0)
    if len(moving):
        found = Runs(
            lengths[moving],
            node[moving],
            (position == chunk.first[position])[moving],
            lambda span: sums.take(moving[span], axis=1),
        )
        order[moving] = moving[order_of_runs(chunk.nodes, found)]
    return order
