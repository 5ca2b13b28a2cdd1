"""Finding each node's best cut, a chunk of nodes at a time."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from gpu_dtree.arrays import values_per_pass
from gpu_dtree.backends.cpu import counting, runs, scan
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
        _search_chunk(part, Winners(Cuts(cuts.words[nodes]), order[positions], ends_value[positions]))
        order[positions] += positions.start
    return Winners(cuts, order, ends_value)


def _chunks(sizes: np.ndarray, n_slots: np.ndarray) -> Iterator[tuple[slice, slice]]:
    """The nodes and positions of each large node, and of each cacheful of small ones."""
    starts, first = np.concatenate([[0], np.cumsum(sizes)]), 0
    while first < len(sizes):
        n_rows = min(_MOST_CHUNK_ROWS, max(_LEAST_CHUNK_ROWS, values_per_pass(np) // int(n_slots[first])))
        stop = max(first + 1, int(starts.searchsorted(starts[first] + n_rows, side="right")) - 1)
        yield slice(first, stop), slice(int(starts[first]), int(starts[stop]))
        first = stop


def sort_lone_list(chunk: Chunk) -> Block:
    """The block of a chunk that has one slot."""
    block = chunk.sort(*next(chunk.gather(np.arange(1))))
    runs.rearrange_levels(chunk, block)
    return block


def _search_chunk(query: Query, winners: Winners) -> None:
    """Count the lists that have few values, and sort the rest. A counted list that wins is sorted last."""
    chunk, cuts = Chunk(query), winners.cuts
    best_tie, unsorted = np.full(len(chunk.nodes), _LAST), np.zeros(len(chunk.nodes), bool)
    counted = counting.pays(chunk)
    for slots, ranks in chunk.gather(np.flatnonzero(counted)):
        nodes, _ = _challenge(chunk, slots, counting.candidates(chunk, slots, ranks), cuts, best_tie)
        unsorted[nodes] = True
    for block, candidates in _sorted_blocks(chunk, np.flatnonzero(~counted)):
        nodes, rows = _challenge(chunk, block.slots, candidates(chunk, block, cuts.score), cuts, best_tie)
        _keep_order(chunk, block, nodes, rows, winners)
        unsorted[nodes] = False
    if len(nodes := np.flatnonzero(unsorted)):
        positions = stretches(chunk.starts[nodes], chunk.sizes[nodes])
        block = sort_lone_list(Chunk(query._replace(lists=cuts.list[:, None]).part(nodes, positions)))
        winners.order[positions] = positions[block.order[0]]
        winners.ends_value[positions] = block.ends_value[0]


def _sorted_blocks(chunk: Chunk, slots: np.ndarray) -> Iterator[tuple[Block, Callable[..., Candidates]]]:
    """The blocks of some slots, each with the quicker way to score it."""
    for some, ranks in chunk.gather(slots):
        block = chunk.sort(some, ranks)
        runs.rearrange_levels(chunk, block)
        by_run = runs.are_few(chunk, block)
        for rows, candidates in (by_run, runs.candidates), (~by_run, scan.candidates):
            if rows.any():
                yield block.part(rows), candidates


def _challenge(
    chunk: Chunk, slots: np.ndarray, found: Candidates, cuts: Cuts, best_tie: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Let candidates replace the cuts they beat, and return the node and the row of each that did.

    Among equal scores the least (rank, position) wins.
    """
    node = chunk.node[found.position]
    top = cuts.score.copy()
    np.maximum.at(top, node, found.score)
    best_tie[top > cuts.score] = _LAST
    cuts.score[:] = top
    level = np.flatnonzero((found.score == top[node]) & (found.score >= 0))
    node, row, position = node[level], found.row[level], found.position[level]
    rank = slots[row]
    lists = chunk.lists(rank, node)
    if chunk.random_ties:
        rank = tie_rank(chunk.nodes.key[node], chunk.ranks.lists.column[lists], lists, len(chunk.ranks.lists))
    tie = rank << _POSITION_BITS | position
    np.minimum.at(best_tie, node, tie)
    won = np.flatnonzero(tie == best_tie[node])
    node = node[won]
    cuts.list[node], cuts.n_left[node] = lists[won], chunk.left_rows[position[won]]
    return node, row[won]


def _keep_order(chunk: Chunk, block: Block, nodes: np.ndarray, rows: np.ndarray, winners: Winners) -> None:
    """Copy each node's stretch of its row of the block."""
    if len(chunk.nodes) == len(nodes) == 1:
        winners.order[:], winners.ends_value[:] = block.order[rows[0]], block.ends_value[rows[0]]
        return
    positions = stretches(chunk.starts[nodes], chunk.sizes[nodes])
    cells = positions + (rows * len(chunk.node)).repeat(chunk.sizes[nodes])
    winners.order[positions], winners.ends_value[positions] = (
        block.order.take(cells),
        block.ends_value.take(cells),
    )
