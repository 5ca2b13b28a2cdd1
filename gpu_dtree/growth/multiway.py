"""Growing a multiway tree. A level has all the branches of the splits above it, however many each has."""

import heapq
from collections.abc import Callable
from functools import partial
from itertools import count

import numpy as np

from gpu_dtree.arrays import to_host
from gpu_dtree.backends.multiway import split_multiway
from gpu_dtree.backends.profiling import timed
from gpu_dtree.backends.protocol import Backend, Columns, Samples
from gpu_dtree.growth.binary_form import MultiwayTree, to_binary
from gpu_dtree.growth.roots import whole_roots
from gpu_dtree.model.pruning import prune
from gpu_dtree.model.tree import Tree
from gpu_dtree.params import GrowthParams
from gpu_dtree.records import Nodes, SplitRecords


def grow_multiway(
    backend: Backend,
    columns: Columns,
    params: GrowthParams,
    samples: Samples,
    seed: int | None,
    report_open_rows: Callable[[int], None],
) -> Tree:
    stage = partial(timed, xp=backend.xp)
    with stage("node_stats"):
        roots = backend.root_stats(params, samples.targets, whole_roots(params, samples, [seed]))
    with stage("open_nodes"):
        level = backend.open_nodes(roots, 0)
    with stage("partition"):
        columns = backend.partition(columns, level) if level.n_rows else columns
    nodes, rows, n_nodes = [roots.nodes.words], [np.zeros(1, np.int64)], 1
    searched, budget = [], params.max_leaf_nodes and _LeafBudget(params.max_leaf_nodes)
    del roots

    for depth in count(1):
        report_open_rows(level.n_rows)
        if not level.n_rows:
            break
        with stage("best_split"):
            candidates = backend.sample_features(columns, level) if params.max_features else None
            branches = split_multiway(backend, columns, level, candidates)
        if branches.new is None:
            break
        searched.append((level.source, branches.splits.words, branches.first, n_nodes))
        nodes.append(branches.new.nodes.words)
        rows.append(branches.row)
        if budget and not budget.needs_more(level.source, branches.splits.score, branches.first, n_nodes):
            break
        if depth == params.max_depth:
            break
        level = candidates = None  # type: ignore[assignment]
        with stage("partition"):
            columns, level = backend.open_branches(columns, branches, n_nodes)
        n_nodes += len(branches.row)
        del branches

    with stage("assemble"):
        grown = Nodes(params, np.concatenate([to_host(words) for words in nodes]))
        splits = SplitRecords(np.zeros((len(grown), SplitRecords.WIDTH), np.int64))
        first, n_branches = np.zeros((2, len(grown)), np.int64)
        for source, words, edges, first_number in searched:
            source, edges = to_host(source), to_host(edges)
            splits.words[source] = to_host(words)
            first[source], n_branches[source] = first_number + edges[:-1], np.diff(edges)
        if budget:
            n_branches[np.isin(np.arange(len(grown)), budget.finish(), invert=True)] = 0
        row = np.concatenate([to_host(each) for each in rows])
        tree = to_binary(columns, MultiwayTree(grown, row, splits, first, n_branches))
    return prune(tree, params.ccp_alpha)


class _LeafBudget:
    """Best-first growth, which passes over a split that has more branches than there is room for.

    It goes on after each level until it takes a split whose branches have not been searched.
    """

    def __init__(self, max_leaves: int) -> None:
        self._room = max_leaves - 1
        self._splits: dict[int, tuple[float, int, range]] = {}
        self._queue: list[tuple[float, int, range]] = []
        self._taken: list[int] = []
        self._waiting = range(1)

    def needs_more(self, source: np.ndarray, gain: np.ndarray, edges: np.ndarray, first_number: int) -> bool:
        """Take in a level's splits, whose branches are numbered from `first_number`."""
        source, gain, edges = to_host(source), to_host(gain), first_number + to_host(edges)
        for index in np.flatnonzero(np.diff(edges)).tolist():
            node = int(source[index])
            self._splits[node] = -float(gain[index]), node, range(edges[index], edges[index + 1])
        self._advance(first_number)
        return bool(self._room and self._waiting)

    def finish(self) -> list[int]:
        """The nodes that are split, given that no more are searched."""
        self._advance(np.inf)
        return self._taken

    def _advance(self, first_unsearched: float) -> None:
        while self._waiting.start < first_unsearched:
            for node in self._splits.keys() & set(self._waiting):
                heapq.heappush(self._queue, self._splits[node])
            self._waiting = range(0)
            if not self._queue:
                return
            _, node, branches = heapq.heappop(self._queue)
            if len(branches) - 1 <= self._room:
                self._room, self._waiting = self._room - len(branches) + 1, branches
                self._taken.append(node)
