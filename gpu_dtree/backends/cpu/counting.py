"""Scoring lists that have few values without sorting them: each value of each node gets a counter."""

import numpy as np

from gpu_dtree.backends.cpu import runs
from gpu_dtree.backends.cpu.chunk import Candidates, Chunk
from gpu_dtree.backends.nominal import Runs, rearrange
from gpu_dtree.backends.task import Kind

_CHANNELS_PER_CELL = 6
"""A counter costs as much as sorting and scanning one cell, and one more for this many channels."""
_LEAST_SLOTS = 3
"""Fewer do not repay sorting the winning list afterwards."""


def pays(chunk: Chunk) -> np.ndarray:
    """Which of the chunk's slots to count."""
    if chunk.n_slots < _LEAST_SLOTS or chunk.ranks.grouped:
        return np.zeros(chunk.n_slots, bool)
    n_counters = _widths(chunk, np.arange(chunk.n_slots)).sum(axis=1)
    few = n_counters * (1 + chunk.task.n_channels / _CHANNELS_PER_CELL) < len(chunk.node)
    return few & (np.count_nonzero(few) >= _LEAST_SLOTS)


def candidates(chunk: Chunk, slots: np.ndarray, ranks: np.ndarray) -> Candidates:
    """Every allowed cut of some slots, which have a row each in `ranks`."""
    widths = _widths(chunk, slots)
    firsts = np.cumsum(widths).reshape(widths.shape) - widths
    counter = ranks + (firsts if len(chunk.nodes) == 1 else firsts.repeat(chunk.sizes, axis=1))
    add_up = _add_means if chunk.task.kind is Kind.MEANS else _add_classes
    lengths, sums = add_up(chunk, counter, int(widths.sum()))
    if len(chunk.ranks.lists.nominal_lists):
        order = _order_of_runs(chunk, slots, lengths, sums)
        lengths, sums = lengths.take(order), sums.take(order, axis=1)
    return runs.cuts_after(chunk, np.cumsum(lengths) - 1, sums)


def _widths(chunk: Chunk, slots: np.ndarray) -> np.ndarray:
    """How many counters each slot needs in each node."""
    lists = chunk.lists(slots[:, None], np.arange(len(chunk.nodes)))
    return np.broadcast_to(chunk.ranks.n_values[lists], (len(slots), len(chunk.nodes)))


def _add_classes(chunk: Chunk, counter: np.ndarray, n_counters: int) -> tuple[np.ndarray, np.ndarray]:
    """The counters that have rows are the runs. Their lengths, and their sums as `runs.cuts_after` takes."""
    task, mass = chunk.task, chunk.samples.mass
    by_class = np.zeros((max(2, task.n_channels), n_counters), np.int64)  # two classes have one channel
    for labels in chunk.samples.amounts:
        _add(by_class.ravel(), counter + labels * np.int64(n_counters), mass)
    masses = by_class[: task.n_classes[0]].sum(axis=0)
    used = np.flatnonzero(masses != 0)
    lengths = masses if mass is None else np.bincount(counter.ravel())
    return lengths.take(used), np.vstack([masses.take(used), by_class[-task.n_channels :].take(used, axis=1)])


def _add_means(chunk: Chunk, counter: np.ndarray, n_counters: int) -> tuple[np.ndarray, np.ndarray]:
    """As `_add_classes`."""
    sums = np.zeros((1 + chunk.task.n_channels, n_counters), np.int64)
    for total, amounts in zip(sums, [chunk.samples.mass, *chunk.amounts], strict=True):
        _add(total, counter, amounts)
    used = np.flatnonzero(sums[0] != 0)
    lengths = sums[0] if chunk.samples.mass is None else np.bincount(counter.ravel())
    return lengths.take(used), sums.take(used, axis=1)


def _add(totals: np.ndarray, index: np.ndarray, amounts: np.ndarray | None) -> None:
    """Add each sample's amount, or 1, to the total that each row of `index` names for it."""
    np.add.at(totals, index.ravel(), 1 if amounts is None else np.tile(amounts, len(index)))


def _order_of_runs(chunk: Chunk, slots: np.ndarray, lengths: np.ndarray, sums: np.ndarray) -> np.ndarray:
    """The runs in the order to cut them in. Only those of nominal lists move."""
    row, position = np.divmod(np.cumsum(lengths) - lengths, len(chunk.node))
    node, order = chunk.node[position], np.arange(len(lengths))
    levels = np.flatnonzero(chunk.ranks.lists.nominal[chunk.lists(slots[row], node)])
    if len(levels):
        edges, position = np.concatenate([[0], np.cumsum(lengths[levels])]), position[levels]
        found = Runs(
            edges,
            node[levels],
            position == chunk.first[position],
            lambda span: sums.take(levels[span], axis=1),
        )
        order[levels] = levels[np.argsort(rearrange(chunk.nodes, chunk.min_mass, found), kind="stable")]
    return order
