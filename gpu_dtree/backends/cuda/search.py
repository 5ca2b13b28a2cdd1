"""Finding each open node's best cut (kernels/search.cuh)."""

from typing import NamedTuple

import cupy as cp
import numpy as np

from gpu_dtree.arrays import Array
from gpu_dtree.backends.criteria import NO_CUT
from gpu_dtree.backends.cuda.launch import WARP, Stage, ceil_div
from gpu_dtree.backends.cuda.memory import LISTS_PER_GROUP
from gpu_dtree.backends.cuda.structs import TILE, Level, Lists
from gpu_dtree.backends.cuda.variants import search_stage, task_defines
from gpu_dtree.backends.hashing import list_mask
from gpu_dtree.backends.lists import ListMap
from gpu_dtree.backends.records import Cuts
from gpu_dtree.backends.task import Kind, Task, Weighting

_BUSY_WARPS = 1 << 13
"""About as many as a large GPU runs at once. With fewer tiles, the lists are shared among more warps."""
_CHANNEL_TILE = 4 * WARP
"""`SPAN` in kernels/score_channels.cu, for each lane."""
_SHARED_COUNTERS = 128
"""`SHARED_COUNTERS` in kernels/score_classes.cu."""
_TILE_PER_CLASS = 16
"""A tile of many classes is this much longer than their number, which keeps its sums small beside it."""
_LEADER_BYTES = 12
"""`mark_at` and `rank_at`, for one group and position."""


class Search(NamedTuple):
    min_rows: int
    min_mass: Array | None
    tie_column: Array | None
    slot_mask: int
    score_all: bool
    tile: int
    n_tiles: int
    n_groups: int
    tile_sums: Array
    mark_at: Array
    rank_at: Array
    node_mark: Array
    node_winner: Array


class Searcher:
    def __init__(self, task: Task, lists: ListMap, n_rows: int, spare_bytes: int) -> None:
        """No level will have more than `n_rows` rows. `spare_bytes` is beyond what the fit needs."""
        self._task, self._lists, self._most_rows, self._spare_bytes = task, lists, n_rows, spare_bytes
        self._stage = Stage(search_stage(task.kind), **task_defines(task))

    def best_cuts(self, level: Level, slots: Lists, drawn: Array | None, min_mass: Array | None) -> Cuts:
        tie_column = self._lists.column if self._task.random_ties and drawn is None else None
        search = self._score(
            level, slots, self._plan(level, slots)._replace(min_mass=min_mass, tie_column=tie_column)
        )
        cuts = Cuts(cp.empty((level.nodes.count, Cuts.WIDTH), np.int64))
        self._stage.launch("pick", level.n_rows, level, search)
        self._stage.launch(
            "read_cuts", len(cuts), level, slots, search, drawn, self._lists.missing_first, cuts.words
        )
        return cuts

    def all_scores(self, level: Level, slot: Lists) -> Array:
        """The score of the cut before each position of a lone list."""
        marks = self._score(level, slot, self._plan(level, slot)._replace(score_all=True)).mark_at
        return cp.where(marks > 0, (marks - np.uint64(1)).view(np.float64), NO_CUT)

    def _plan(self, level: Level, slots: Lists) -> Search:
        task = self._task
        if task.kind is Kind.CLASSES:
            tile, n_sums = TILE * ceil_div(_TILE_PER_CLASS * task.n_channels, TILE), task.n_channels
        else:
            tile, n_sums = _CHANNEL_TILE, task.n_channels + (task.weighting is not Weighting.NONE)
        n_tiles = ceil_div(level.n_rows, tile)
        affordable = self._most_leaders(slots.count, tile) // level.n_rows
        n_groups = max(1, min(slots.count, ceil_div(_BUSY_WARPS, n_tiles), affordable))
        node_mark, node_winner = cp.zeros((2, level.nodes.count), np.uint64)
        return Search(
            min_rows=task.min_samples_leaf,
            min_mass=None,
            tie_column=None,
            slot_mask=list_mask(slots.count),
            score_all=False,
            tile=tile,
            n_tiles=n_tiles,
            n_groups=n_groups,
            tile_sums=cp.empty(1 + slots.count * n_sums * n_tiles, np.uint64),
            mark_at=cp.empty(n_groups * level.n_rows, np.uint64),
            rank_at=cp.empty(n_groups * level.n_rows, np.uint32),
            node_mark=node_mark,
            node_winner=node_winner,
        )

    def _most_leaders(self, n_slots: int, tile: int) -> int:
        """The limit on groups times positions. Long tiles are few, so spare memory buys them more groups."""
        needed = n_slots * self._most_rows // LISTS_PER_GROUP
        return max(needed, min(needed * tile // TILE, self._spare_bytes // _LEADER_BYTES))

    def _score(self, level: Level, slots: Lists, search: Search) -> Search:
        n_warps, n_classes = search.n_tiles * search.n_groups, self._task.n_channels
        counters: list[Array | None] = []
        if self._task.kind is Kind.CLASSES:
            counters = [cp.empty((n_warps, n_classes, 2), np.int64) if n_classes > _SHARED_COUNTERS else None]
        self._stage.launch("sum_tiles", n_warps * WARP, level, slots, search, *counters)
        search = search._replace(tile_sums=search.tile_sums.cumsum())
        self._stage.launch("score", n_warps * WARP, level, slots, search, *counters)
        return search
