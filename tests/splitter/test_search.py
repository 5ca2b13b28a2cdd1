import numpy as np
import pandas as pd
import pytest
from scipy import sparse

from gpu_dtree import DecisionTreeClassifier, DecisionTreeRegressor, Splitter
from tests.splitter.reference import CRITERIA, best_gain, gain_of, make_targets, subsets, with_each_criterion

FIELDS = "feature", "threshold", "gain", "n_left", "n_right", "missing_go_to_left"


def mixed_table(rng, n_rows):
    """Continuous, tied with gaps, constant, nominal with gaps."""
    X = np.column_stack(
        [rng.normal(size=n_rows), rng.integers(4, size=n_rows), np.ones(n_rows), rng.integers(4, size=n_rows)]
    )
    X[rng.random(X.shape) < [0, 0.2, 0, 0.1]] = np.nan
    return X


def goes_left(splits, at, X):
    x, categories = X[:, splits.feature[at]], splits.left_levels[at]
    left = x <= splits.threshold[at] if categories is None else np.isin(x, categories)
    return np.where(np.isnan(x), splits.missing_go_to_left[at], left)


def assert_same(found, expected):
    for name in FIELDS:
        np.testing.assert_array_equal(getattr(found, name), getattr(expected, name), err_msg=name)


@with_each_criterion(["whole", "real", "none"])
def test_every_node_and_feature_against_brute_force(device, criterion, weights):
    rng = np.random.default_rng(len(criterion) + len(weights))
    X, y = mixed_table(rng, 150), make_targets(rng, 150, criterion, n_classes=2 + (weights == "whole"))
    w = {"none": None, "whole": rng.integers(4, size=150), "real": rng.lognormal(size=150)}[weights]
    node_of_row = rng.choice([-1, 0, 1, 3, 4, 6], 150, p=[0.1, 0.4, 0.2, 0.1, 0.02, 0.18])
    y[node_of_row == 3] = 1
    splitter = Splitter(X, y, criterion, w, device=device, categorical_features=[3])
    each, best = splitter.best_splits(node_of_row, per_feature=True), splitter.best_splits(node_of_row)

    w, sides = np.ones(150) if w is None else w, each.goes_left(X, node_of_row)
    assert each.feature.shape == (7, 4) and best.feature.shape == (7,)
    for node, column in np.ndindex(7, 4):
        rows = (node_of_row == node) & (w > 0)
        expected = best_gain(X[rows, column], y[rows], w[rows], criterion, nominal=column == 3)
        if expected is None:
            assert each.feature[node, column] == -1 and not sides[node_of_row == node, column].any()
            assert not any(getattr(each, name)[node, column] for name in FIELDS[2:])
            assert np.isnan(each.threshold[node, column])
            continue
        left = goes_left(each, (node, column), X[rows])
        assert list(sides[rows, column]) == list(left)
        assert each.feature[node, column] == column
        assert each.gain[node, column] == pytest.approx(expected, abs=1e-12)
        assert gain_of(left, y[rows], w[rows], criterion) == pytest.approx(expected, abs=1e-12)
        assert (each.n_left[node, column], each.n_right[node, column]) == (left.sum(), (~left).sum())
    assert (best.feature[[2, 3, 5]] == -1).all() and not sides[node_of_row < 0].any()
    assert list(best.goes_left(X, node_of_row)) == list(sides[np.arange(150), best.feature[node_of_row]])
    np.testing.assert_array_equal(best.gain, each.gain.max(axis=1))
    for name in (*FIELDS, "left_levels"):
        np.testing.assert_array_equal(getattr(best, name), getattr(each, name)[np.arange(7), best.feature])


@pytest.mark.parametrize(("criterion", "n_outputs"), [*((name, 1) for name in CRITERIA), ("gini", 2)])
def test_a_node_gets_the_root_split_of_a_tree_on_its_rows(device, criterion, n_outputs):
    rng = np.random.default_rng(1)
    X, node_of_row = mixed_table(rng, 200)[:, :3], rng.integers(3, size=200)
    y = np.column_stack([make_targets(rng, 200, criterion) for _ in range(n_outputs)])
    splits = Splitter(X, y, criterion, min_samples_leaf=9, device=device).best_splits(node_of_row)
    kind = DecisionTreeClassifier if criterion in CRITERIA[:2] else DecisionTreeRegressor
    for node in range(3):
        stump = kind(criterion=criterion, max_depth=1, min_samples_leaf=9, device="cpu")
        tree = stump.fit(X[node_of_row == node], y[node_of_row == node]).tree_
        for name in "feature", "threshold", "missing_go_to_left":
            assert getattr(splits, name)[node] == getattr(tree, name)[0]
        assert [splits.n_left[node], splits.n_right[node]] == list(tree.n_node_samples[1:])
        after = np.average(tree.impurity[1:], weights=tree.n_node_samples[1:])
        assert splits.gain[node] == pytest.approx(tree.impurity[0] - after)


@pytest.mark.parametrize("criterion", ["entropy", "squared_error"])
def test_new_targets_hold_for_one_call(device, criterion):
    rng = np.random.default_rng(2)
    X, w, node_of_row = mixed_table(rng, 120), rng.integers(3, size=120), rng.integers(4, size=120)
    old, new = make_targets(rng, 120, criterion, 2), make_targets(rng, 120, criterion, 5)
    splitter = Splitter(X, old, criterion, w, device=device)
    for y, given in (old, None), (new, new), (old, None):
        fresh = Splitter(X, y, criterion, w, device="cpu")
        assert_same(splitter.best_splits(node_of_row, y=given), fresh.best_splits(node_of_row))


def test_weights_hold_for_one_call(device):
    rng = np.random.default_rng(7)
    X, y, node_of_row = mixed_table(rng, 120), rng.normal(size=120), rng.integers(4, size=120)
    own, real = rng.integers(3, size=120), rng.lognormal(size=120)
    splitter = Splitter(X, y, "squared_error", own, device=device)
    for weights, given in (real, real), (None, 2.5), (own, None):
        fresh = Splitter(X, y, "squared_error", weights, device="cpu")
        assert_same(splitter.best_splits(node_of_row, sample_weight=given), fresh.best_splits(node_of_row))


@pytest.mark.parametrize("features", [[3, 1, -1], ["x1", "x3"], np.array([False, True, False, True])])
def test_features_pick_the_columns_of_one_call(device, features):
    rng = np.random.default_rng(8)
    X, y, node_of_row = mixed_table(rng, 120), rng.normal(size=120), rng.integers(4, size=120)
    splitter = Splitter(X, y, "squared_error", device=device, categorical_features=[3])
    others_constant = Splitter(X * [0, 1, 0, 1], y, "squared_error", device="cpu", categorical_features=[3])
    for per_feature in False, True:
        assert_same(
            splitter.best_splits(node_of_row, features=features, per_feature=per_feature),
            others_constant.best_splits(node_of_row, per_feature=per_feature),
        )


@pytest.mark.parametrize("n_nodes", [2, 32, 33, 1100])
def test_both_devices_group_many_rows_into_many_nodes_alike(cuda, n_nodes, sized):
    rng, n_rows = np.random.default_rng(n_nodes), sized(9000, gpu=900_000)
    X, y, w = mixed_table(rng, n_rows)[:, :2].round(1), rng.normal(size=n_rows), rng.integers(9, size=n_rows)
    node_of_row = rng.integers(-1, n_nodes, size=n_rows)
    both = (Splitter(X, y, "squared_error", w, device=device) for device in ("cuda", "cpu"))
    assert_same(*(splitter.best_splits(node_of_row, per_feature=True) for splitter in both))


@pytest.mark.parametrize("wrap", [np.asarray, lambda X: pd.DataFrame(X, copy=False), sparse.csr_array])
def test_later_changes_to_the_input_do_not_reach_it(device, wrap):
    values, y, w = np.arange(1.0, 7.0)[:, None], np.array([0.0, 0, 0, 0, 1, 1]), np.arange(1.0, 7.0)
    X = wrap(values)
    splitter = Splitter(X, y, "squared_error", w, device=device)
    before = splitter.best_splits()
    (X.data if sparse.issparse(X) else values)[:] = y[:] = w[:] = 99
    assert before.threshold == [4.5] and list(before.goes_left(wrap(np.array([[4.0], [5]])))) == [True, False]
    assert_same(splitter.best_splits(), before)
    assert_same(splitter.best_splits(y=[0, 0, 0, 0, 1, 1]), before)


@pytest.mark.parametrize("on", ["cuda", "cpu"])
def test_cupy_in_cupy_out(cuda, on):
    rng = np.random.default_rng(3)
    X, y, node_of_row = mixed_table(rng, 90), rng.integers(3, size=90), rng.integers(-1, 3, size=90)
    expected = Splitter(X, y, device="cpu", categorical_features=[3]).best_splits(
        node_of_row, per_feature=True
    )
    X = cuda.asarray(X)
    splitter = Splitter(X, cuda.asarray(y), device=on, categorical_features=[3])
    X[:] = 0
    found = splitter.best_splits(cuda.asarray(node_of_row), per_feature=True)
    for name in FIELDS:
        assert isinstance(getattr(found, name), cuda.ndarray)
        np.testing.assert_array_equal(getattr(found, name).get(), getattr(expected, name))
    sides = found.goes_left(cuda.asarray(new := mixed_table(rng, 90)), node_of_row)
    np.testing.assert_array_equal(sides.get(), expected.goes_left(new, node_of_row))
    pd.testing.assert_frame_equal(found.to_frame(), expected.to_frame())


def test_the_frame_speaks_of_columns_as_they_came(device):
    X = pd.DataFrame(
        {
            "wood": ["oak", "ash", "elm", None],
            "felled": pd.to_datetime(["2024-01-01", "2024-01-02", "2024-01-04", None]),
            "grade": pd.Categorical(list("lmhh"), list("lmh"), ordered=True),
            "same": 1,
        }
    )
    splitter = Splitter(X, ["a", "a", "b", "b"], device=device)
    splits = splitter.best_splits(per_feature=True)
    frame = splits.to_frame()
    assert list(frame["column"]) == list(X) and list(frame["gain"]) == [0.5, 0.5, 0.5, 0]
    assert list(frame["condition"][:3]) == ["in {ash, oak}", "<= 2024-01-03", "<= m"]
    assert (splits.left_levels[0, 0], splits.right_levels[0, 0]) == (("ash", "oak"), ("elm",))
    by_node = splitter.best_splits([1, 1, 1, 1]).to_frame()
    assert list(by_node["node"]) == [0, 1] and list(by_node["column"].fillna("")) == ["", "wood"]


def test_q_nominal_categories_offer_every_division():
    categories = list("abcde")
    splitter, found = Splitter(pd.Series(categories), [0, 0, 0, 0, 1], device="cpu"), set()
    for side in subsets(categories):
        splits = splitter.best_splits(y=np.isin(categories, side))
        assert side in (splits.left_levels[0], splits.right_levels[0])
        found.add(frozenset([splits.left_levels[0], splits.right_levels[0]]))
    assert len(found) == 2 ** (5 - 1) - 1


def test_nodes_without_rows(device):
    splitter = Splitter([[0], [1], [2]], [0, 1, 1], sample_weight=[1, 1, 0], device=device)
    assert splitter.best_splits([-1, -1, -1], per_feature=True).to_frame().shape[0] == 0
    assert list(splitter.best_splits([-1, -1, 1]).feature) == [-1, -1]
    assert list(splitter.best_splits(np.array([True, True, False])).feature) == [-1, 0]
    far = splitter.best_splits(np.array([70_000, 70_000, 0], np.uint64))
    assert len(far) == 70_001 and list(np.flatnonzero(far.feature == 0)) == [70_000]


@pytest.mark.parametrize(("weight", "unit"), [(1e-300, 1e-100), (1e300, 1e140)])
def test_gain_does_not_depend_on_the_scale_of_the_weights(device, weight, unit):
    X, y, w = [[0], [1], [2]], np.array([0, 0, 2.0]), np.array([0.5, 0.25, 0.75])
    splits = Splitter(X, y * unit, "squared_error", w * weight, device=device).best_splits()
    assert splits.gain[0] / unit**2 == pytest.approx(1)


@pytest.mark.parametrize(
    ("node_of_row", "message"),
    [
        ([0, -2, 0], "holds -2"),
        ([0, 2**40, 0], "Renumber"),
        (np.array([0, 2**64 - 1, 0], np.uint64), "Renumber"),
        ([0, 0], "one entry for each"),
        ([0.0, 0.5, 1.0], "integers"),
        (np.ma.array([0, 1, 0], mask=[0, 1, 0]), "none missing"),
    ],
)
def test_bad_nodes_are_refused(node_of_row, message):
    with pytest.raises(ValueError, match=f"node_of_row.*{message}"):
        Splitter([[0], [1], [2]], [0, 1, 1]).best_splits(node_of_row)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"criterion": "mse"}, "criterion must be one of"),
        ({"min_samples_leaf": 0.5}, "min_samples_leaf"),
        ({"X": [[0], [np.inf]]}, "infinity in column 'x0'"),
        ({"y": [0, 1, 1]}, "inconsistent"),
        ({"sample_weight": [1, -1]}, "sample_weight"),
        ({"device": "tpu"}, "device must be"),
    ],
)
def test_bad_arguments_are_refused(change, message):
    with pytest.raises(ValueError, match=message):
        Splitter(**{"X": [[0], [1]], "y": [0, 1]} | change)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"features": []}, "features picks no column"),
        ({"features": ["age"]}, r"features lists \['age'\]"),
        ({"features": 0.5}, "features must be None or a list"),
        ({"sample_weight": [1, np.nan]}, "sample_weight contains NaN"),
        ({"sample_weight": [0, 0]}, "weight of zero"),
    ],
)
def test_bad_arguments_of_a_call_are_refused(change, message):
    with pytest.raises(ValueError, match=message):
        Splitter([[0], [1]], [0, 1]).best_splits(**change)
