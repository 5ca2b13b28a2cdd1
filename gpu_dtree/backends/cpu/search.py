"""Finding each node's best cut, a chunk of nodes at a time."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from gpu_dtree.arrays import cells_per_pass
from gpu_dtree.backends.cpu.chunk import Block, Chunk, Query
from gpu_dtree.backends.criteria import NO_CUT
from gpu_dtree.backends.hashing import tie_rank
from gpu_dtree.backends.records import Cuts
from gpu_dtree.backends.task import Kind

_LAST = np.iinfo(np.int64).max
_POSITION_BITS = 30
_MOST_CHUNK_ROWS = 1 << 15
"""With 30 bits of rank, the most for which node, rank and row fit in one sort key."""
_LEAST_CHUNK_ROWS = 1 << 12
_ESTIMATE_ERROR = 1e-12
"""Far more than two logarithms can disagree, as a share of the amounts that they multiply."""


class Winners(NamedTuple):
    cuts: Cuts
    order: np.ndarray
    """With `ends_value`, by position: each node's samples in the order of the list that it cuts."""
    ends_value: np.ndarray


def search(query: Query, n_slots: np.ndarray) -> Winners:
    """Node i looks at its first `n_slots[i]` lists, a number that never rises from node to node."""
    n_rows = len(query.samples.rows)
    cuts = Cuts(np.zeros((len(query.nodes), Cuts.WIDTH), np.int64))
    cuts.list[:], cuts.score[:] = -1, NO_CUT
    order, ends_value = np.zeros(n_rows, np.int64), np.zeros(n_rows, bool)
    for nodes, positions in _chunks(query.nodes.rows, n_slots):
        part = query.part(nodes, positions)
        if part.lists is not None:
            part = part._replace(lists=part.lists[:, : n_slots[nodes.start]])
        _search_chunk(Chunk(part), Winners(Cuts(cuts.words[nodes]), order[positions], ends_value[positions]))
        order[positions] += positions.start
    return Winners(cuts, order, ends_value)


def _chunks(sizes: np.ndarray, n_slots: np.ndarray) -> Iterator[tuple[slice, slice]]:
    """The nodes and positions of each large node, and of each cacheful of small ones."""
    starts, first = np.concatenate([[0], np.cumsum(sizes)]), 0
    while first < len(sizes):
        n_rows = min(_MOST_CHUNK_ROWS, max(_LEAST_CHUNK_ROWS, cells_per_pass(np) // int(n_slots[first])))
        stop = max(first + 1, int(starts.searchsorted(starts[first] + n_rows, side="right")) - 1)
        yield slice(first, stop), slice(int(starts[first]), int(starts[stop]))
        first = stop


def _search_chunk(chunk: Chunk, winners: Winners) -> None:
    cuts, best_tie = winners.cuts, np.full(len(chunk.nodes), _LAST)
    for block in chunk.blocks():
        at, scores = _contenders(block, cuts.score)
        if not len(at):
            continue
        node, score, tie, slot, position = _break_ties(block, at, scores)
        better = (score > cuts.score[node]) | ((score == cuts.score[node]) & (tie < best_tie[node]))
        node, slot, position = node[better], slot[better], position[better]
        if not len(node):
            continue
        cuts.score[node], best_tie[node] = score[better], tie[better]
        cuts.list[node] = np.broadcast_to(block.lists, block.order.shape)[slot, position]
        cuts.n_left[node] = chunk.left_rows[position]

        slot_of_node = np.full(len(cuts), -1)
        slot_of_node[node] = slot
        slot_at = slot_of_node.repeat(chunk.sizes)
        won = np.flatnonzero(slot_at >= 0)
        cell = slot_at[won] * len(slot_at) + won
        winners.order[won], winners.ends_value[won] = block.order.take(cell), block.ends_value.take(cell)


def _contenders(block: Block, best: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The positions where a node's best cut may be, and every slot's exact score there."""
    chunk, task = block.chunk, block.chunk.task
    estimate = task.logarithmic and task.kind is not Kind.CLASSES
    at = np.flatnonzero(block.ends_value.any(axis=0))
    if 2 * len(at) < len(chunk.node):  # heavy ties leave few places to cut
        scores, node = block.scores(at, estimate), chunk.node[at]
        starts = at.searchsorted(chunk.starts)
    else:
        at, scores, node, starts = (
            np.arange(len(chunk.node)),
            block.scores(estimate=estimate),
            chunk.node,
            chunk.starts,
        )
    top = scores.max(axis=0)
    bar = np.maximum(np.maximum.reduceat(top, starts), best)
    if estimate:
        amounts = (
            chunk.nodes.mass if task.kind is Kind.BINARY else chunk.nodes.totals.sum(axis=1, dtype=float)
        )
        bar -= _ESTIMATE_ERROR * amounts
    close = np.flatnonzero(top >= np.maximum(bar, 0)[node])
    return at[close], block.scores(at[close]) if estimate else scores[:, close]


def _break_ties(block: Block, at: np.ndarray, scores: np.ndarray) -> tuple[np.ndarray, ...]:
    """For each node among the positions `at`: the node, and its best cut's score, tie, slot and position.

    A tie is (rank, position), and the least wins among equal scores.
    """
    chunk = block.chunk
    node = chunk.node[at]
    leads = np.concatenate([[True], node[1:] != node[:-1]])
    firsts, owner = np.flatnonzero(leads), np.cumsum(leads) - 1
    score = np.maximum.reduceat(scores.max(axis=0), firsts)
    rank = np.arange(block.slots.start, block.slots.stop)[:, None]
    if chunk.random_ties:
        lists, every = np.broadcast_to(block.lists, block.order.shape)[:, at], chunk.ranks.lists
        rank = tie_rank(chunk.nodes.key[node], every.column[lists], lists, len(every))
    ties = np.where(scores == score[owner], rank << _POSITION_BITS | at, _LAST)
    tie = np.minimum.reduceat(ties.min(axis=0), firsts)
    position = tie & (1 << _POSITION_BITS) - 1
    return node[firsts], score, tie, ties[:, at.searchsorted(position)].argmin(axis=0), position
