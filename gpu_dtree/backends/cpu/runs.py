"""Working on a block a run of equal values at a time: for nominal lists, and for heavy ties."""

import numpy as np

from gpu_dtree.backends.cpu.chunk import Block, Candidates, Chunk
from gpu_dtree.backends.criteria import score_of_sums
from gpu_dtree.backends.nominal import Runs, rearrange
from gpu_dtree.backends.task import Kind

_RUN_COST = 6
"""Scoring a run costs about as much as scanning this many cells, and one more for every two channels."""


def are_few(chunk: Chunk, block: Block) -> np.ndarray:
    """Which of the block's rows have so few runs that `candidates` beats a scan."""
    n_runs = np.array([np.count_nonzero(row) for row in block.ends_value])
    few = n_runs * (_RUN_COST + chunk.task.n_channels // 2) < len(chunk.node)
    return few if 8 * np.count_nonzero(few) >= len(few) else np.zeros_like(few)


def candidates(chunk: Chunk, block: Block, best: np.ndarray) -> Candidates:
    """Every allowed cut of the block."""
    ends = np.flatnonzero(block.ends_value)
    return cuts_after(chunk, ends, _add_up(chunk, block.order.ravel(), np.concatenate([[0], ends + 1])))


def cuts_after(chunk: Chunk, ends: np.ndarray, sums: np.ndarray) -> Candidates:
    """The allowed cuts after runs that end at `ends`, counting on through the slots.

    `sums` has each run's mass and then its channels, as (1 + channels, runs). It is overwritten.
    """
    row, position = np.divmod(ends, len(chunk.node))
    node, left_rows = chunk.node[position], chunk.left_rows[position]
    right_rows, totals = chunk.sizes[node] - left_rows, chunk.nodes.totals.T
    if chunk.task.kind is Kind.CLASSES:
        present = totals.any(axis=1)
        sums, totals = sums[np.concatenate([[True], present])], totals[present]
    finals = np.flatnonzero(right_rows[:-1] == 0)  # the sums start afresh after each node's last run
    sums[0, finals + 1] -= chunk.nodes.mass[node[finals]]
    sums[1:, finals + 1] -= totals[:, node[finals]]
    np.cumsum(sums, axis=1, out=sums)

    allowed = np.minimum(left_rows, right_rows) >= chunk.task.min_samples_leaf
    if chunk.min_mass is not None:
        allowed &= np.minimum(sums[0], chunk.nodes.mass[node] - sums[0]) >= chunk.min_mass[node]
    cuts = np.flatnonzero(allowed)
    left, node = sums.take(cuts, axis=1)[:, :, None], node[cuts]
    scores = score_of_sums(chunk.nodes.take(node), left[0], left[1:], totals.take(node, axis=1))
    return Candidates(row[cuts], position[cuts], scores[:, 0])


def rearrange_levels(chunk: Chunk, block: Block) -> None:
    """Reorder the runs of the block's nominal lists, in place. The twin of kernels/nominal.cu."""
    if not len(chunk.ranks.lists.nominal_lists):
        return
    nominal = chunk.ranks.lists.nominal[chunk.lists(block.slots[:, None], np.arange(len(chunk.nodes)))]
    rows = np.flatnonzero(nominal.any(axis=1))
    if not len(rows):
        return
    order, ends_value = block.order[rows].ravel(), block.ends_value[rows]
    ends_run = ends_value & (
        nominal[rows] if nominal.shape[1] == 1 else nominal[rows].repeat(chunk.sizes, axis=1)
    )
    ends_run[:, chunk.last] = True
    edges = np.concatenate([[0], np.flatnonzero(ends_run) + 1])
    position = edges[:-1] % len(chunk.node)
    runs = Runs(
        edges,
        chunk.node[position],
        position == chunk.first[position],
        lambda span: _add_up(chunk, order, edges[span.start : span.stop + 1]),
    )
    moves = (rearrange(chunk.nodes, chunk.min_mass, runs) - edges[:-1]).repeat(np.diff(edges))
    moves += np.arange(len(order))
    for matrix, flat in (block.order, order), (block.ends_value, ends_value.ravel()):
        moved = np.empty_like(flat)
        moved[moves] = flat
        matrix[rows] = moved.reshape(len(rows), -1)


def _add_up(chunk: Chunk, order: np.ndarray, edges: np.ndarray) -> np.ndarray:
    """The mass and each channel's sum of the runs between `edges`: (1 + channels, runs)."""
    task, n_runs, lengths = chunk.task, len(edges) - 1, np.diff(edges)
    order, starts = order[edges[0] : edges[-1]], edges[:-1] - edges[0]
    mass = None if chunk.samples.mass is None else chunk.samples.mass.take(order)
    sums = np.zeros((1 + task.n_channels, n_runs), np.int64)
    sums[0] = lengths if mass is None else np.add.reduceat(mass, starts)
    if task.kind is not Kind.CLASSES:
        sums[1:] = np.add.reduceat(chunk.amounts.take(order, axis=1), starts, axis=1)
        return sums
    run = np.arange(n_runs, 2 * n_runs).repeat(lengths)
    for labels in chunk.samples.amounts:
        cells = (labels * np.int64(n_runs)).take(order)
        cells += run
        np.add.at(sums.ravel(), cells, 1 if mass is None else mass)
    return sums
