"""Scoring a block at every position, from running sums along its lists."""

import numpy as np

from gpu_dtree.backends import criteria
from gpu_dtree.backends.cpu.chunk import Block, Candidates, Chunk
from gpu_dtree.backends.task import Kind

_EVERYWHERE = slice(None)
_ESTIMATE_ERROR = 1e-12
"""Far more than two logarithms can disagree, as a share of the amounts that they multiply."""


class Scan:
    def __init__(self, chunk: Chunk, block: Block) -> None:
        self._chunk, self._ends_value, mass = chunk, block.ends_value, chunk.samples.mass
        self._left_mass = (
            chunk.left_rows if mass is None else self._running(mass.take(block.order), chunk.nodes.mass)
        )
        if chunk.task.kind is Kind.CLASSES:
            changes = chunk.class_terms.changes(block.order)
        else:
            changes = [
                (row.take(block.order), chunk.nodes.totals[:, c]) for c, row in enumerate(chunk.amounts)
            ]
        self._sums = [self._running(values, totals) for values, totals in changes]

    def scores(self, at: np.ndarray | slice = _EVERYWHERE, estimate: bool = False) -> np.ndarray:
        """The score of each slot's cut at some positions. An estimate takes NumPy's own logarithm."""
        chunk, task = self._chunk, self._chunk.task
        node = chunk.node[at] if len(chunk.nodes) > 1 else np.zeros(1, np.int64)
        left_mass, mass = self._left_mass[..., at], chunk.nodes.mass[node]
        valid = self._ends_value[:, at] & chunk.has_room[at]
        if chunk.min_mass is not None:
            valid &= np.minimum(left_mass, mass - left_mass) >= chunk.min_mass[node]
        with np.errstate(divide="ignore", invalid="ignore"):  # nothing is right of a node's last row
            if task.kind is Kind.CLASSES:
                scores = chunk.class_terms.scores([sums[..., at] for sums in self._sums], left_mass, node)
            else:
                channels = (
                    criteria.channel_of(chunk.nodes, index, sums[:, at], lambda array: array[node])
                    for index, sums in enumerate(self._sums)
                )
                scores = criteria.channel_score(
                    task, channels, left_mass, mass, np.log if estimate else criteria.log
                )
        return np.where(valid, scores, criteria.NO_CUT)

    def _running(self, values: np.ndarray, totals: np.ndarray) -> np.ndarray:
        """Sum `values` in place along each list, starting afresh at each node. A node's sum is `totals`."""
        values[..., self._chunk.starts[1:]] -= totals[..., :-1]
        return np.cumsum(values, axis=-1, out=values)


def candidates(chunk: Chunk, block: Block, best: np.ndarray) -> Candidates:
    """The block's cuts that may be their node's best, given the `best` scores so far."""
    task, scan = chunk.task, Scan(chunk, block)
    estimate = task.logarithmic and task.kind is not Kind.CLASSES
    scores = scan.scores(estimate=estimate)
    top = scores.max(axis=0)
    bar = np.maximum(np.maximum.reduceat(top, chunk.starts), best)
    if estimate:
        amounts = (
            chunk.nodes.mass if task.kind is Kind.BINARY else chunk.nodes.totals.sum(axis=1, dtype=float)
        )
        bar -= _ESTIMATE_ERROR * amounts
    bar = np.maximum(bar, 0)
    at = np.flatnonzero(top >= bar.repeat(chunk.sizes))
    scores = scan.scores(at) if estimate and len(at) else scores[:, at]
    row, column = np.nonzero(scores >= bar[chunk.node[at]])
    return Candidates(row, at[column], scores[row, column])
