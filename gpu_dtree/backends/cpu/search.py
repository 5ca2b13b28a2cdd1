"""Finding each node's best cut, a chunk of nodes at a time."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from gpu_dtree.arrays import cells_per_pass
from gpu_dtree.backends.cpu import runs, scan
from gpu_dtree.backends.cpu.chunk import Block, Candidates, Chunk, Query
from gpu_dtree.backends.cpu.tally import stretches
from gpu_dtree.backends.criteria import NO_CUT
from gpu_dtree.backends.hashing import tie_rank
from gpu_dtree.backends.records import Cuts

_LAST = np.iinfo(np.int64).max
_POSITION_BITS = 30
_MOST_CHUNK_ROWS = 1 << 15
"""With 30 bits of rank, the most for which node, rank and row fit in one sort key."""
_LEAST_CHUNK_ROWS = 1 << 12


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
    best_tie = np.full(len(chunk.nodes), _LAST)
    for block in chunk.blocks():
        runs.rearrange_levels(chunk, block)
        by_run = runs.are_few(chunk, block)
        for rows, candidates in (by_run, runs.candidates), (~by_run, scan.candidates):
            if rows.any():
                part = block.part(rows)
                _challenge(chunk, part, candidates(chunk, part, winners.cuts.score), winners, best_tie)


def _challenge(chunk: Chunk, block: Block, found: Candidates, winners: Winners, best_tie: np.ndarray) -> None:
    """Let candidates replace the cuts they beat. Among equal scores the least (rank, position) wins."""
    cuts, node = winners.cuts, chunk.node[found.position]
    top = cuts.score.copy()
    np.maximum.at(top, node, found.score)
    best_tie[top > cuts.score] = _LAST
    cuts.score[:] = top
    level = np.flatnonzero((found.score == top[node]) & (found.score >= 0))
    node, row, position = node[level], found.row[level], found.position[level]
    rank = block.slots[row]
    lists = chunk.lists(rank, node)
    if chunk.random_ties:
        rank = tie_rank(chunk.nodes.key[node], chunk.ranks.lists.column[lists], lists, len(chunk.ranks.lists))
    tie = rank << _POSITION_BITS | position
    np.minimum.at(best_tie, node, tie)
    won = np.flatnonzero(tie == best_tie[node])
    if not len(won):
        return
    node = node[won]
    cuts.list[node], cuts.n_left[node] = lists[won], chunk.left_rows[position[won]]
    if len(chunk.nodes) == 1:
        winners.order[:], winners.ends_value[:] = block.order[row[won[0]]], block.ends_value[row[won[0]]]
        return
    positions = stretches(chunk.starts[node], chunk.sizes[node])
    cells = positions + (row[won] * len(chunk.node)).repeat(chunk.sizes[node])
    winners.order[positions], winners.ends_value[positions] = (
        block.order.take(cells),
        block.ends_value.take(cells),
    )
