"""MultiwayTreeClassifier against the textbook, and against a plain recursive ID3."""

import numpy as np
import pandas as pd
import pytest

from gpu_dtree import MultiwayTreeClassifier, UnseenCategoryWarning, load
from gpu_dtree.model.tree import FIELDS, LEAF
from tests.explain.models import TENNIS, tennis
from tests.oracle.id3 import Id3, entropy

CRITERIA = "entropy", "gini", "gain_ratio"
NOMINAL = [0, 2, 3, 4]
RULES = [
    {},
    {"max_depth": 2},
    {"min_samples_leaf": 3},
    {"min_samples_split": 12},
    {"min_weight_fraction_leaf": 0.03},
    {"min_impurity_decrease": 0.013},
]


def random_table(seed, n_rows=90, n_classes=3, n_categories=(3, 5, 2, 9)):
    """Nominal columns and a numeric one, most with missing values."""
    rng = np.random.default_rng(seed)
    X = rng.integers(8, size=(n_rows, 5)).astype(float)
    X[:, NOMINAL] = rng.integers(n_categories, size=(n_rows, 4))
    y = (X[:, 0] + (X[:, 1] > 3) + (X[:, 2] > 2) * rng.integers(3, size=n_rows)).astype(int) % n_classes
    X[:, 1:4][rng.random((n_rows, 3)) < [0.1, 0.15, 0.3]] = np.nan
    return X, y, rng


def fit(X, y, weights=None, nominal=NOMINAL, device="cpu", **parameters):
    return MultiwayTreeClassifier(categorical_features=nominal, device=device, **parameters).fit(
        X, y, weights
    )


def shape_of(model, X, weights):
    """As `Node.shape`."""
    tree, leaves = model.tree_, np.where(weights > 0, model.apply(X), -1)

    def shape(node):
        if tree.children_left[node] == LEAF:
            return tuple(np.flatnonzero(leaves == node).tolist())
        return tree.feature[node], frozenset(map(shape, tree.branches(node)))

    return shape(0)


def assert_same_trees(first, second):
    for name in FIELDS:
        np.testing.assert_array_equal(getattr(first.tree_, name), getattr(second.tree_, name), name)


def test_play_tennis_gives_the_textbook_tree(device):
    model = MultiwayTreeClassifier(device=device).fit(TENNIS.drop(columns="Play"), TENNIS["Play"])
    assert model.export_text() == tennis().export_text()
    assert (model.get_depth(), model.get_n_leaves()) == (2, 5)
    assert model.tree_.impurity[0] == pytest.approx(0.940, abs=5e-4)
    assert model.feature_importances_[0] * model.tree_.impurity[0] == pytest.approx(0.247, abs=5e-4)


def test_play_tennis_gives_the_textbook_picture():
    pytest.importorskip("matplotlib").use("Agg")
    models = MultiwayTreeClassifier(device="cpu").fit(TENNIS.drop(columns="Play"), TENNIS["Play"]), tennis()
    ours, textbook = (
        [(text.get_text(), text.get_position()) for text in model.plot().axes[0].texts] for model in models
    )
    pytest.importorskip("matplotlib.pyplot").close("all")
    assert ours == textbook


@pytest.mark.parametrize("criterion", CRITERIA)
@pytest.mark.parametrize("rules", RULES, ids=str)
def test_nominal_tables_equal_id3_ties_and_all(criterion, rules):
    for seed in range(3):
        X, y, rng = random_table(seed, n_classes=2 + seed)
        weights = rng.integers(4, size=len(y)) if seed == 1 else np.ones(len(y))
        model = fit(X, y, weights, list(range(5)), criterion=criterion, **rules)
        assert shape_of(model, X, weights) == Id3(X, y, weights, range(5), criterion, **rules).tree().shape()


@pytest.mark.parametrize("criterion", CRITERIA)
@pytest.mark.parametrize("rules", [*RULES, {"max_leaf_nodes": 4}, {"max_leaf_nodes": 17}], ids=str)
def test_mixed_tables_with_real_weights_equal_id3(criterion, rules):
    for seed in range(2):
        X, y, rng = random_table(seed, n_classes=2 + seed)
        y = np.column_stack([y, rng.integers(2, size=len(y))]) if seed else y
        weights = rng.uniform(0.2, 3, len(y))
        model = fit(X, y, weights, criterion=criterion, **rules)
        assert shape_of(model, X, weights) == Id3(X, y, weights, NOMINAL, criterion, **rules).tree().shape()
        assert model.get_depth() <= rules.get("max_depth", np.inf)


def test_gain_ratio_chooses_among_numeric_columns_too():
    rng = np.random.default_rng(2)
    X, y, weights = rng.normal(size=(60, 4)), rng.integers(3, size=60), rng.uniform(1, 2, 60)
    shapes = [
        shape_of(fit(X, y, weights, None, criterion=name, max_depth=4), X, weights) for name in CRITERIA
    ]
    assert shapes[0] != shapes[2] == Id3(X, y, weights, [], "gain_ratio", 4).tree().shape()


def test_gain_ratio_resists_identifiers():
    rows = np.arange(64)
    X, y = np.column_stack([rows, (rows % 2) ^ (rows < 4), rows > 31]), rows % 2
    assert [fit(X, y, nominal=[0, 1, 2], criterion=name).tree_.feature[0] for name in CRITERIA] == [0, 0, 1]


def test_gain_ratio_resists_tiny_branches():
    rows = np.arange(64)
    X, y = np.column_stack([np.isin(rows, [1, 3]), ((rows % 2) ^ (rows < 16)) * 4 + rows // 2 % 4]), rows % 2
    plain = Id3(X, y, np.ones(64), [0, 1])
    splits = [plain.divisions(rows, feature)[0] for feature in (0, 1)]
    rare, useful = (plain.gain(rows, parts) / entropy(list(map(len, parts))) for parts in splits)
    assert rare > useful
    assert fit(X, y, nominal=[0, 1], criterion="gain_ratio").tree_.feature[0] == 1


@pytest.mark.parametrize("weighted", [False, True])
def test_every_stored_node_describes_its_rows(weighted, tmp_path):
    X, y, rng = random_table(3, 300)
    weights = 10 ** rng.uniform(-6, 6, len(y)) if weighted else np.ones(len(y))
    model = fit(X, y, weights)
    paths, tree = model.decision_path(X).toarray().T, model.tree_
    np.testing.assert_array_equal(tree.n_node_samples, paths.sum(axis=1))
    np.testing.assert_allclose(tree.weighted_n_node_samples, paths @ weights, rtol=1e-12)
    totals = paths @ (np.eye(3)[y] * weights[:, None])
    np.testing.assert_allclose(tree.value[:, 0], totals / totals.sum(axis=1, keepdims=True), atol=1e-12)
    model.save(tmp_path / "tree.gdt")
    assert_same_trees(load(tmp_path / "tree.gdt"), model)


@pytest.mark.parametrize("values", ["abcde", "abcd-", "ab-", "a-", "ab"])
def test_a_value_with_no_branch_takes_the_heaviest(values):
    names = [None if each == "-" else each for each in values]
    X, y = pd.DataFrame({"c": names * 2}), np.tile(np.arange(len(names)), 2)
    for heaviest in range(len(names)):
        model = MultiwayTreeClassifier(device="cpu").fit(X, y, np.where(y == heaviest, 1.5, 1))
        with pytest.warns(UnseenCategoryWarning):
            predicted = model.predict(pd.DataFrame({"c": [*names, "new", None]}))
        assert predicted.tolist() == [*range(len(names)), heaviest, y[-1] if None in names else heaviest]
        assert model.get_depth() == 1
        conditions = [line[4:].split(" ->")[0] for line in model.export_text().splitlines() if "-- " in line]
        assert conditions == [f"c = {name}" if name else "c is missing" for name in names]


def test_a_category_that_the_node_lacks_takes_the_heaviest():
    X = pd.DataFrame({"side": list("LLLLRRRR"), "c": list("abbcdabc")})
    model = MultiwayTreeClassifier(device="cpu").fit(X, [0, 1, 1, 2, 3, 3, 3, 3])
    assert model.predict(pd.DataFrame({"side": ["L"], "c": ["d"]})).tolist() == [1]


def test_max_leaf_nodes_is_never_exceeded():
    X, y, _ = random_table(0, 200)
    sizes = [fit(X, y, max_leaf_nodes=limit).get_n_leaves() for limit in range(2, 30)]
    assert all(2 <= size <= limit for limit, size in enumerate(sizes, 2))
    assert sizes[-1] == 29


@pytest.mark.parametrize("criterion", ["entropy", "gain_ratio"])
def test_max_features_samples_every_kind_of_column(criterion):
    X, y, _ = random_table(0)
    models = [fit(X, y, criterion=criterion, max_features=1, random_state=seed) for seed in range(25)]
    assert {model.tree_.feature[0] for model in models} == set(range(5))
    assert {model.score(X, y) for model in models} == {fit(X, y).score(X, y)}
    assert_same_trees(models[3], fit(X, y, criterion=criterion, max_features=1, random_state=3))


def test_pruning_keeps_or_removes_whole_splits():
    X, y, _ = random_table(0, 300)
    full, chosen = fit(X, y), fit(X, y, ccp_alpha="cv", random_state=0)
    assert 1 < chosen.get_n_leaves() < full.get_n_leaves()
    assert_same_trees(chosen, fit(X, y, ccp_alpha=chosen.ccp_alpha_))
    paths = chosen.decision_path(X).toarray().T > 0
    for node in np.flatnonzero(np.isin(chosen.tree_.feature, NOMINAL) & (chosen.tree_.continues_split == 0)):
        assert len(chosen.tree_.branches(node)) == len(np.unique(X[paths[node], chosen.tree_.feature[node]]))


def test_many_categories_take_few_binary_levels():
    X = np.arange(5000.0)[:, None]
    model = fit(X, np.arange(5000) % 3, nominal=[0])
    assert (model.get_depth(), model.get_n_leaves(), len(list(model.tree_.depths()))) == (1, 5000, 14)
    assert (model.predict(X) == np.arange(5000) % 3).all()


def test_parameters_of_binary_trees_are_absent():
    assert (
        not {"splitter", "monotonic_cst", "min_samples_category"}
        & MultiwayTreeClassifier().get_params().keys()
    )


@pytest.mark.parametrize(
    ("n_classes", "weighting", "parameters"),
    [
        (2, None, {}),
        (2, None, {"criterion": "gain_ratio", "min_samples_leaf": 2, "max_depth": 3}),
        (2, None, {"max_features": 2, "random_state": 0, "max_bins": 4, "max_depth": 4}),
        (2, "integer", {"criterion": "gini", "max_leaf_nodes": 40, "min_impurity_decrease": 1e-4}),
        (3, "real", {"min_weight_fraction_leaf": 0.002, "max_depth": 4}),
    ],
)
def test_both_devices_grow_the_same_tree(cuda, n_classes, weighting, parameters):
    X, y, rng = random_table(5, 700, n_classes)
    weights = {"integer": rng.integers(4, size=700), "real": 10 ** rng.uniform(-1, 1, 700)}.get(weighting)
    y = np.column_stack([y, y[::-1] % 2]) if weighting == "real" else y
    on_gpu = fit(X, y, weights, device="cuda", **parameters)
    assert on_gpu.get_depth() > 2
    assert_same_trees(on_gpu, fit(X, y, weights, **parameters))


@pytest.mark.parametrize("n_categories", [64, 65, 4200])
def test_the_gpu_partitions_any_number_of_branches(cuda, monkeypatch, n_categories):
    """These need one, two and three radix passes. The sums of the branches are taken in parts."""
    monkeypatch.setattr("gpu_dtree.backends.cuda.multiway.GPU_VALUES_PER_PASS", 0)
    monkeypatch.setattr("gpu_dtree.backends.cuda.multiway._SUM_WORDS_PER_ROW", 1)
    rng, n_rows = np.random.default_rng(0), max(4500, 3 * n_categories)
    codes = rng.permutation(n_rows) % n_categories
    X = np.column_stack([codes, rng.integers(40, size=n_rows)])
    y = (np.argsort(np.argsort(codes)) % (n_rows // n_categories) % 3 == 0) ^ (codes % 2 == 0) | (
        codes > 4190
    )
    on_gpu = fit(X, y, nominal=[0], device="cuda", max_depth=2)
    assert len(on_gpu.tree_.branches(0)) == n_categories
    assert_same_trees(on_gpu, fit(X, y, nominal=[0], max_depth=2))
