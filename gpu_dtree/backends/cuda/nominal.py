"""Rearranging the levels of nominal lists on the device (kernels/nominal.cu)."""

from typing import NamedTuple

import cupy as cp
import numpy as np

from gpu_dtree.arrays import Array, spans
from gpu_dtree.backends.cuda.launch import Stage
from gpu_dtree.backends.cuda.structs import Level, Lists, striped_threads
from gpu_dtree.backends.cuda.variants import task_defines
from gpu_dtree.backends.lists import ListMap
from gpu_dtree.backends.nominal import Runs, rearrange
from gpu_dtree.backends.records import Nodes
from gpu_dtree.backends.task import Task

_MOST_ENTRIES = 1 << 27


class Strip(NamedTuple):
    lists: Lists
    slots: Array
    n_slots: int
    n_rows: int


class Rearranger:
    """The lists themselves stay in the order of the level codes, on which ties between levels depend."""

    def __init__(self, task: Task, lists: ListMap, n_entries: int) -> None:
        """There is room for the runs of `n_entries` entries at a time, or of one list if that is more."""
        self._stage, self._lists = Stage("nominal", **task_defines(task)), lists
        self._n_entries = min(n_entries, _MOST_ENTRIES)
        copy_of = np.full(len(lists), -1, np.int32)
        copy_of[lists.nominal_lists] = np.arange(len(lists.nominal_lists))
        self._nominal_slots, self._copy_of = cp.asarray(lists.nominal_lists, np.int32), cp.asarray(copy_of)

    def rearranged(
        self, nodes: Nodes, level: Level, lists: Lists, drawn: Array | None, min_mass: Array | None
    ) -> Lists:
        """`lists`, with a copy of each slot that may hold a nominal list."""
        slots, copy_of = self._nominal_slots, self._copy_of
        if drawn is not None:
            slots = copy_of = cp.arange(lists.count, dtype=np.int32)
        copies = cp.empty((len(slots), lists.pitch), np.uint32)
        for some in spans(len(slots), self._n_entries // level.n_rows):
            strip = Strip(lists, slots[some], some.stop - some.start, level.n_rows)
            runs = self._find_runs(level, strip, drawn)
            arguments = strip, runs.edges, rearrange(nodes, min_mass, runs), len(runs.node), copies[some]
            self._stage.launch("move_runs", strip.n_slots * strip.n_rows, *arguments)
        return lists._replace(rearranged=copies, copy_of=copy_of)

    def _find_runs(self, level: Level, strip: Strip, drawn: Array | None) -> Runs:
        starts_run = cp.ones(strip.n_slots * strip.n_rows + 1, bool)
        self._stage.launch("mark_runs", level.n_rows, level, strip, drawn, self._lists.nominal, starts_run)
        edges = cp.flatnonzero(starts_run)
        position = edges[:-1] % level.n_rows
        node = level.node_of.take(position)

        def add_up(runs: slice) -> Array:
            sums = cp.zeros((1 + level.nodes.n_channels, runs.stop - runs.start), np.int64)
            threads = striped_threads(int(edges[runs.stop] - edges[runs.start]))
            self._stage.launch("add_up_runs", threads, level, strip, edges[runs], sums.shape[1], sums)
            return sums

        return Runs(edges, node, position == level.start.take(node), add_up)
