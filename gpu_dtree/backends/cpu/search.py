"""Picking each node's best cut from a chunk's scores."""

from typing import NamedTuple

import numpy as np

from gpu_dtree.backends.cpu.chunk import Block, Chunk
from gpu_dtree.backends.criteria import NO_CUT
from gpu_dtree.backends.hashing import tie_rank
from gpu_dtree.backends.records import Cuts
from gpu_dtree.backends.task import Kind

_LAST = np.iinfo(np.int64).max
_ESTIMATE_ERROR = 1e-12
"""Far more than two logarithms can disagree, as a share of the amounts that they multiply."""


class Winners(NamedTuple):
    """The best cuts so far, and by position the lists that they cut."""

    cuts: Cuts
    tie: np.ndarray
    """(rank, position) of each cut: the least wins among equal scores."""
    order: np.ndarray
    ends_value: np.ndarray

    @classmethod
    def none(cls, n_nodes: int, n_rows: int) -> "Winners":
        cuts = Cuts(np.zeros((n_nodes, Cuts.WIDTH), np.int64))
        cuts.list[:], cuts.score[:] = -1, NO_CUT
        return cls(cuts, np.full(n_nodes, _LAST), np.zeros(n_rows, np.int64), np.zeros(n_rows, bool))


def search(chunk: Chunk, winners: Winners) -> None:
    nodes, positions = chunk.place
    cuts, best_tie = Cuts(winners.cuts.words[nodes]), winners.tie[nodes]
    for block in chunk.blocks():
        at, scores = _contenders(block, cuts.score)
        if not len(at):
            continue
        node, score, tie, slot, position = _break_ties(block, at, scores)
        better = (score > cuts.score[node]) | ((score == cuts.score[node]) & (tie < best_tie[node]))
        node, slot, position = node[better], slot[better], position[better]
        cuts.score[node], best_tie[node] = score[better], tie[better]
        cuts.list[node] = np.broadcast_to(block.lists, block.order.shape)[slot, position]
        cuts.slot[node], cuts.n_left[node] = block.slots.start + slot, chunk.left_rows[position]

        slot_of_node = np.full(len(cuts), -1)
        slot_of_node[node] = slot
        slot_at = slot_of_node.repeat(chunk.sizes)
        won = np.flatnonzero(slot_at >= 0)
        cell = slot_at[won] * len(slot_at) + won
        winners.order[positions][won] = block.order.take(cell) + positions.start
        winners.ends_value[positions][won] = block.ends_value.take(cell)


def _contenders(block: Block, best: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The positions where a node's best cut may be, and every slot's exact score there."""
    chunk, task = block.chunk, block.chunk.task
    estimate = task.logarithmic and task.kind is not Kind.CLASSES
    scores = block.scores(estimate=estimate)
    top = scores.max(axis=0)
    bar = np.maximum(np.maximum.reduceat(top, chunk.starts), best)
    if estimate:
        amounts = (
            chunk.nodes.mass if task.kind is Kind.BINARY else chunk.nodes.totals.sum(axis=1, dtype=float)
        )
        bar -= _ESTIMATE_ERROR * amounts
    at = np.flatnonzero(top >= np.maximum(bar, 0).repeat(chunk.sizes))
    return at, block.scores(at) if estimate else scores[:, at]


def _break_ties(block: Block, at: np.ndarray, scores: np.ndarray) -> tuple[np.ndarray, ...]:
    """For each node among the positions `at`: the node, and its best cut's score, tie, slot and position."""
    chunk = block.chunk
    node = chunk.node[at]
    leads = np.concatenate([[True], node[1:] != node[:-1]])
    firsts, owner = np.flatnonzero(leads), np.cumsum(leads) - 1
    score = np.maximum.reduceat(scores.max(axis=0), firsts)
    rank = np.arange(block.slots.start, block.slots.stop)[:, None]
    n_slots = len(chunk.ranks.lists) if chunk.lists is None else chunk.lists.shape[1]
    if chunk.task.random_ties and chunk.lists is None:
        rank = tie_rank(chunk.nodes.key[node], chunk.ranks.lists.column[rank], rank, n_slots)
    ties = np.where(scores == score[owner], rank << 30 | at, _LAST)
    tie = np.minimum.reduceat(ties.min(axis=0), firsts)
    slot = (tie >> 30 & (1 << (n_slots - 1).bit_length()) - 1) - block.slots.start
    return node[firsts], score, tie, slot, tie & (1 << 30) - 1
