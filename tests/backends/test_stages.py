"""Each stage alone, on both backends, against plain Python."""

from fractions import Fraction
from typing import Any, NamedTuple

import numpy as np
import pytest

from gpu_dtree import criteria
from gpu_dtree.arrays import to_host
from gpu_dtree.backends import select_backend
from gpu_dtree.backends.bagging import Bagger
from gpu_dtree.backends.hashing import feature_rank
from gpu_dtree.backends.protocol import Records
from gpu_dtree.data.features import read_table
from gpu_dtree.data.table import Targets
from gpu_dtree.growth.roots import prepare, whole_roots
from gpu_dtree.params import GrowthParams
from gpu_dtree.records import Nodes, SplitRecords

N_ROWS = 700


class Start(NamedTuple):
    backend: Any
    X: np.ndarray
    y: np.ndarray
    weights: np.ndarray
    columns: Any
    roots: Any


def start(device, n_classes, weighted, **options):
    rng = np.random.default_rng(n_classes)
    X = np.column_stack([rng.normal(size=N_ROWS), rng.integers(5, size=N_ROWS), np.ones((N_ROWS, 3))]).astype(
        "f4"
    )
    y = ((X[:, 0] > 0) + X[:, 1] + rng.integers(3, size=N_ROWS)) % (n_classes or 9)
    weights = rng.integers(4, size=N_ROWS).astype(float) if weighted else None
    targets = Targets(
        y.astype(np.int32 if n_classes else float)[:, None], (n_classes,) * bool(n_classes), weights
    )
    table = read_table(X)
    backend = select_backend(device, table)
    params, samples = prepare(
        backend, targets, GrowthParams("gini" if n_classes else "squared_error", **options)
    )
    roots = backend.root_stats(params, samples.targets, whole_roots(params, samples))
    weights = np.ones(N_ROWS, int) if weights is None else weights.astype(int)
    return Start(backend, X, y.astype(int), weights, backend.presort(table, params, samples), roots)


def rows_by_node(level):
    row, node = to_host(level.row), to_host(level.node)
    assert (np.diff(node) >= 0).all()
    return [row[node == each].tolist() for each in range(len(level.nodes))]


def descend(backend, level, goes_right_by_row, leaves=()):
    """Children by splits that no search chose, and the rows that each should have."""
    parents, splits = (
        rows_by_node(level),
        SplitRecords(np.zeros((len(level.nodes), SplitRecords.WIDTH), np.int64)),
    )
    children = [
        [row for row in rows if goes_right_by_row[row] == side] for rows in parents for side in (0, 1)
    ]
    splits.n_left[:] = list(map(len, children[::2]))
    for leaf in leaves:
        splits.feature[leaf], children[2 * leaf], children[2 * leaf + 1] = -1, [], []
    sides = backend.asarray(goes_right_by_row[to_host(level.row)])
    return backend.child_stats(level, SplitRecords(backend.asarray(splits.words)), sides), children


def second_level(fit):
    """Four nodes, and their sorted columns."""
    level, columns = fit.backend.open_nodes(fit.roots, 0), fit.columns
    for bit in 1, 2:
        columns = fit.backend.partition(columns, level)
        level = fit.backend.open_nodes(descend(fit.backend, level, np.arange(N_ROWS) & bit != 0)[0], 0)
    return level, fit.backend.partition(columns, level)


def plain_loss(fit, rows, n_classes):
    """The weight times the impurity, exactly."""
    y, weights = fit.y[rows], fit.weights[rows]
    channels = [y == label for label in range(n_classes)] or [y]
    return sum(
        int(weights @ each**2) - Fraction(int(weights @ each) ** 2, int(weights.sum())) for each in channels
    )


TARGETS = pytest.mark.parametrize(
    ("n_classes", "weighted"), [(2, False), (2, True), (4, False), (0, False), (0, True)]
)


def test_presort_orders_each_column_and_marks_new_values(device):
    X = np.array([[3, 1], [np.nan, 1], [-0.0, 1], [0.0, 2], [-5, 0], [np.nan, 2]], "f4")
    table, targets = read_table(X), Targets(np.zeros((6, 1)))
    backend = select_backend(device, table)
    columns = backend.presort(table, *prepare(backend, targets, GrowthParams("squared_error")))
    if device == "cpu":
        ranks = columns.gather(np.arange(6), None)
    else:
        indices, ranks = columns.indices.get()[:, :6], np.empty((3, 6), int)
        np.put_along_axis(ranks, indices & 7, np.cumsum(indices >> 31, axis=1) - 1, axis=1)
    assert columns.map.feature.tolist() == [0, 0, 1]
    assert ranks.tolist() == [[2, 3, 1, 1, 0, 3], [3, 0, 2, 2, 1, 0], [1, 1, 1, 2, 0, 2]]


@TARGETS
def test_node_stats_of_any_sides(device, n_classes, weighted):
    fit = start(device, n_classes, weighted)
    level, _ = second_level(fit)
    new, children = descend(fit.backend, level, fit.X[:, 0] > 0.7, leaves=[1])
    for nodes, groups in (fit.roots.nodes, [np.flatnonzero(fit.weights)]), (new.nodes, children):
        nodes = Nodes(nodes.params, to_host(nodes.words))
        assert nodes.n_rows.tolist() == list(map(len, groups))
        assert nodes.weight.tolist() == [fit.weights[rows].sum() for rows in groups]
        values, impurities = criteria.get(nodes.params.criterion).describe(
            nodes[np.flatnonzero(nodes.n_rows)]
        )
        for value, impurity, rows in zip(values, impurities, filter(len, groups), strict=True):
            observed = fit.y[rows, None] == np.arange(n_classes) if n_classes else fit.y[rows, None]
            assert value[0] == pytest.approx(np.average(observed, axis=0, weights=fit.weights[rows]))
            assert impurity == pytest.approx(
                float(plain_loss(fit, rows, n_classes)) / fit.weights[rows].sum()
            )


@TARGETS
def test_open_nodes_keeps_impure_nodes_with_enough_rows_left_children_first(device, n_classes, weighted):
    fit = start(device, n_classes, weighted, min_samples_split=10)
    level, _ = second_level(fit)
    row = np.arange(N_ROWS)
    new, children = descend(
        fit.backend,
        level,
        np.where(row % 4 == 0, fit.y == 1, row < [0, 20, 300, 300] @ (row % 4 == np.arange(4)[:, None])),
        leaves=[3],
    )
    order = [
        child
        for child in (0, 2, 4, 6, 1, 3, 5, 7)
        if len(children[child]) >= 10 and np.ptp(fit.y[children[child]])
    ]
    level = fit.backend.open_nodes(new, 100)
    assert 2 < len(order) < 6
    assert to_host(level.source).tolist() == [100 + child for child in order]
    assert rows_by_node(level) == [children[child] for child in order]


@TARGETS
@pytest.mark.parametrize("given", [None, [[1, 0], [2, 3], [1, 1], [4, 0]]], ids=["all", "given"])
def test_best_split_after_partitions(device, n_classes, weighted, given):
    fit = start(device, n_classes, weighted, min_samples_leaf=3)
    level, columns = second_level(fit)
    found = fit.backend.best_split(columns, level, given and fit.backend.asarray(np.array(given, np.int32)))
    splits, goes_right = SplitRecords(to_host(found.splits.words)), np.zeros(N_ROWS, bool)
    goes_right[to_host(level.row)] = to_host(found.goes_right)
    for node, rows in enumerate(map(np.array, rows_by_node(level))):
        tried = []
        for rank, feature in enumerate(given[node] if given else range(5)):
            for value in np.unique(fit.X[rows, feature]):
                sides = rows[fit.X[rows, feature] <= value], rows[fit.X[rows, feature] > value]
                if min(map(len, sides)) >= 3:
                    tried.append(
                        (sum(plain_loss(fit, side, n_classes) for side in sides), rank, value, feature)
                    )
        if not tried:
            assert splits.feature[node] == -1
            continue
        *_, value, feature = min(tried)
        x = fit.X[:, feature]
        assert (splits.feature[node], splits.n_left[node]) == (feature, (x[rows] <= value).sum())
        assert (x[splits.row_below[node]], x[splits.row_above[node]]) == (
            value,
            x[rows][x[rows] > value].min(),
        )
        assert (goes_right[rows] == (x[rows] > value)).all()


@pytest.mark.parametrize("count", [1, 2, 4])
def test_sampled_features_are_the_first_by_rank_unless_all_are_constant(device, count):
    fit = start(device, 2, False, max_features=count)
    level, columns = second_level(fit)
    expected = []
    for key in to_host(level.nodes.key):
        ranks = feature_rank(np.array([key]), np.arange(5))
        order = sorted(range(5), key=ranks.__getitem__)
        varying = [feature for feature in order if feature < 2]
        expected.append(order[:count] if varying[0] in order[:count] else [varying[0], *order[1:count]])
    assert to_host(fit.backend.sample_features(columns, level)).tolist() == expected


@pytest.mark.parametrize("weights", [None, np.arange(N_ROWS) % 3 * 0.1], ids=["plain", "weighted"])
@pytest.mark.parametrize("n_draws", [1, 2048])
def test_bags_list_the_rows_that_were_drawn(device, weights, n_draws):
    backend, seeds = select_backend(device, read_table(np.ones((1, 1)))), [5, 6, 7, 8]
    rows, counts, starts = backend.draw_bags(Bagger(backend.xp, N_ROWS, weights, n_draws), seeds)
    bags = np.split(np.stack([to_host(rows), to_host(counts)]), starts[1:-1], axis=1)
    for seed, bag in zip(seeds, bags, strict=True):
        drawn = np.unique(Bagger(np, N_ROWS, weights, n_draws).rows(seed), return_counts=True)
        np.testing.assert_array_equal(bag, drawn)


def test_assemble_numbers_the_nodes_of_each_tree(device):
    X = np.array([[1], [2], [4], [8]], "f4")
    table = read_table(X)
    backend = select_backend(device, table)
    params, samples = prepare(
        backend, Targets(np.array([[0], [1], [0], [1]], np.int32), (2,)), GrowthParams("gini")
    )
    # Two roots, of which the second splits first. Then one child stays a leaf and another splits.
    nodes, splits = Nodes.zeros(np, params, 10), SplitRecords(np.zeros((4, SplitRecords.WIDTH), np.int64))
    nodes.root[:], nodes.n_rows[:] = [0, 1, 1, 1, 0, 0, 1, 1, 0, 0], [4, 4, 2, 2, 1, 3, 0, 0, 2, 1]
    nodes.weight[:], nodes.totals[:, 0] = nodes.n_rows, [2, 2, 1, 1, 0, 2, 0, 0, 1, 1]
    splits.feature[:], splits.row_below[:], splits.row_above[:] = [0, 0, -1, 0], [1, 0, 0, 2], [2, 1, 0, 3]
    node_words, split_words, parents = map(
        backend.asarray, (nodes.words, splits.words, np.array([1, 0, 2, 5]))
    )
    records = Records(Nodes(params, node_words), SplitRecords(split_words), parents, None)
    assembled = backend.assemble(backend.presort(table, params, samples), records)
    arrays = {name: to_host(array).tolist() for name, array in assembled.arrays.items()}
    assert assembled.starts.tolist() == [0, 5, 8]
    assert arrays["children_left"] == [1, -1, 3, -1, -1, 1, -1, -1]
    assert arrays["threshold"] == [1.5, -2, 6, -2, -2, 3, -2, -2]
    assert arrays["missing_go_to_left"] == [0, 0, 1, 0, 0, 0, 0, 0]
    assert arrays["n_node_samples"] == [4, 1, 3, 2, 1, 4, 2, 2]
    assert arrays["impurity"] == pytest.approx([0.5, 0, 4 / 9, 0.5, 0, 0.5, 0.5, 0.5])
