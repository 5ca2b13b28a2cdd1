"""Scoring a block at every position, from running sums along its columns. The plain form of the search."""

from collections.abc import Callable

import numpy as np

from gpu_dtree import exact_math
from gpu_dtree.backends.constraints import is_allowed
from gpu_dtree.backends.cpu.chunk import Block, Chunk, Scored
from gpu_dtree.params import TargetKind
from gpu_dtree.records import NO_SPLIT

_EVERYWHERE = slice(None)
_ESTIMATE_ERROR = 1e-12
"""Far more than two logarithms can disagree, as a share of the sums that they multiply."""


class Scan:
    def __init__(self, chunk: Chunk, block: Block) -> None:
        self._chunk, self._block, nodes, weight = chunk, block, chunk.nodes, chunk.rows.fixed_weight
        self._left_weight = (
            chunk.left_rows if weight is None else self._running(weight.take(block.order), nodes.weight)
        )
        if chunk.params.target_kind is TargetKind.MULTICLASS:
            changes = chunk.class_terms.changes(block.order)
        else:
            changes = [
                (addend.take(block.order), total)
                for addend, total in zip(chunk.addends, nodes.totals.T, strict=True)
            ]
        self._sums = [self._running(values, totals) for values, totals in changes]

    def scores(self, at: np.ndarray | slice = _EVERYWHERE, log: Callable = exact_math.log) -> np.ndarray:
        """The score of each candidate's split at some positions."""
        chunk = self._chunk
        node = chunk.node[at] if len(chunk.nodes) > 1 else np.zeros(1, np.int64)
        left_weight, sums = self._left_weight[..., at], [sums[..., at] for sums in self._sums]
        direction = chunk.direction_of(self._block.candidates[:, None], node)
        allowed = is_allowed(chunk.nodes, node, chunk.fewer_rows[at], left_weight, sums[0], direction)
        with np.errstate(divide="ignore", invalid="ignore"):  # nothing is right of a node's last row
            if chunk.params.target_kind is TargetKind.MULTICLASS:
                scores = chunk.class_terms.scores(sums, left_weight, node)
            else:
                scores = chunk.criterion.score(chunk.nodes, node, left_weight, sums, log)
        return np.where(self._block.ends_value[:, at] & allowed, scores, NO_SPLIT)

    def _running(self, values: np.ndarray, totals: np.ndarray) -> np.ndarray:
        """Sum `values` in place along each column, starting afresh at each node. A node's sum is `totals`."""
        values[..., self._chunk.starts[1:]] -= totals[..., :-1]
        return np.cumsum(values, axis=-1, out=values)


def score_block(chunk: Chunk, block: Block, best: np.ndarray) -> Scored:
    """The block's splits that may be their node's best, given the `best` scores so far."""
    scan = Scan(chunk, block)
    estimate = chunk.criterion.has_logarithms and chunk.params.target_kind is not TargetKind.MULTICLASS
    scores = scan.scores(log=np.log)
    top = scores.max(axis=0)
    to_reach = np.maximum(np.maximum.reduceat(top, chunk.starts), best)
    if estimate:
        to_reach -= _ESTIMATE_ERROR * chunk.criterion.score_size(chunk.nodes)
    to_reach = np.maximum(to_reach, 0)
    at = np.flatnonzero(top >= to_reach.repeat(chunk.sizes))
    scores = scan.scores(at) if estimate and len(at) else scores[:, at]
    member, place = np.nonzero(scores >= to_reach[chunk.node[at]])
    return Scored(member, at[place], scores[member, place])
