"""Learners, parameters and kinds of column, drawn together at random and taken through every interface."""

import logging
import pickle
from dataclasses import dataclass, replace
from functools import cache

import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone, is_classifier

import gpu_dtree
from tests.estimators.comparing import assert_same_tree
from tests.export.frames import ESTIMATORS, columns
from tests.export.running import run_onnx, run_sql
from tests.growth.cases import pick
from tests.oracle import problems_of
from tests.oracle.check import check_statistics, check_tree
from tests.oracle.criteria import Node
from tests.oracle.id3 import Id3
from tests.oracle.splits import child_bounds, keeps_direction

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")  # unseen categories, rows in every bag

SEEDS = [*range(11), 13, 387]
"""Every estimator comes up. In the last, a constraint sends only the missing values left."""
NOMINAL = {"text", "many categories", "codes", "big codes", "boolean categories"}


@dataclass
class Case:
    model: object
    """Fitted on the CPU."""
    X: pd.DataFrame
    y: np.ndarray
    weights: np.ndarray | None
    new: pd.DataFrame
    """Other rows, with gaps and unseen categories."""

    def refit(self, **params):
        return clone(self.model).set_params(**params).fit(self.X, self.y, self.weights)

    def problems(self, model):
        """Each tree with the oracle's view of its training set, in which a category is its index."""
        X = np.column_stack([as_numbers(self.X[column.name], column) for column in model.schema_])
        kinds = [{"datetime": "numeric", "duration": "numeric"}.get(c.kind, c.kind) for c in model.schema_]
        for tree, problem in problems_of(model, X, self.y, self.weights, kinds):
            problem.schema = [replace(each, levels=range(len(each.levels))) for each in model.schema_]
            yield tree, problem


def as_numbers(values, column):
    def number(value):
        if column.kind in ("nominal", "ordinal"):
            return column.levels.index(value) if value in column.levels else np.nan
        if column.kind in ("datetime", "duration"):
            ticks = (
                int(value.asm8.view(np.int64)) * {"s": 10**9, "ms": 10**6, "us": 1000, "ns": 1}[value.unit]
            )
            return float(ticks // 1000 - column.offset) + ticks % 1000 / 1000
        return float(value - column.offset)

    return [np.nan if pd.isna(value) else number(value) for value in values.astype(object)]


@cache
def draw(seed):
    rng = np.random.default_rng(seed)
    model, n_rows = getattr(gpu_dtree, ESTIMATORS[seed % len(ESTIMATORS)])(), pick(rng, 12, 40, 70)
    seen, new = columns(seed, n_rows), columns(seed + 1, 30, unseen=True)
    names = [*rng.choice(list(seen), pick(rng, 1, 3, 4)), pick(rng, *sorted(NOMINAL))]
    X, new = (
        pd.DataFrame({str(name): each[name] for name in rng.permutation(names)}) for each in (seen, new)
    )
    X = X.ffill().bfill() if rng.random() < 0.2 else X
    shape = (n_rows, pick(rng, 1, 1, 1, 2))
    signal = sum(np.sin(pd.factorize(X[name], sort=True)[0] * rng.uniform(0, 1)) for name in X)
    y = np.exp((signal[:, None] + rng.normal(size=shape)) / 2)
    if is_classifier(model):
        n_classes = pick(rng, 2, 2, 4)
        y = np.array(list("abcd"))[y.argsort(axis=0).argsort(axis=0) * n_classes // n_rows]
        criterion = pick(rng, "gini", "entropy", "gain_ratio" if is_multiway(model) else "gini")
    else:
        n_classes, y = 0, pick(rng, y, np.ceil(y))
        criterion = pick(rng, "squared_error", "absolute_error", "absolute_error", "poisson", "gamma")
    params = {
        "device": "cpu",
        "random_state": seed,
        "criterion": criterion,
        "n_estimators": 3,
        "splitter": pick(rng, "best", "best", "random"),
        "max_features": pick(rng, None, None, 2),
        "max_depth": pick(rng, 3, 5, None),
        "max_leaf_nodes": pick(rng, None, None, 6),
        "max_bins": pick(rng, None, None, 5),
        "min_samples_leaf": pick(rng, 1, 1, 3),
        "min_samples_category": pick(rng, 1, 2, 5),
        "min_weight_fraction_leaf": pick(rng, 0.0, 0.0, 0.06),
        "min_impurity_decrease": pick(rng, 0.0, 0.0, 0.003),
        "class_weight": pick(rng, None, None, "balanced"),
        "ccp_alpha": pick(rng, 0.0, 0.01, 0.0 if is_forest(model) else "cv"),
        "bootstrap": (bagged := rng.random() < 0.7),
        "oob_score": bagged,
    }
    if shape[1] == 1 and n_classes <= 2 and rng.random() < 0.7:
        params["monotonic_cst"] = {name: pick(rng, 1, -1, 0) for name in X if name not in NOMINAL}
    model.set_params(**{name: params[name] for name in params.keys() & model.get_params().keys()})
    weights = pick(rng, None, rng.integers(0, 4, n_rows), rng.lognormal(size=n_rows))
    y = y.squeeze()
    return Case(model.fit(X, y, weights), X, y, weights, new[list(X)])


@pytest.fixture(params=SEEDS)
def case(request):
    return draw(request.param)


def is_forest(model):
    return hasattr(model, "n_estimators")


def is_multiway(model):
    return isinstance(model, gpu_dtree.MultiwayTreeClassifier)


def trees_of(model):
    return getattr(model, "estimators_", [model])


def listed(answer):
    """A classifier of several outputs answers with a list."""
    return answer if isinstance(answer, list) else [answer]


def scores(model, X):
    return listed(model.predict_proba(X) if is_classifier(model) else model.predict(X))


def assert_same_fit(first, second):
    for pair in zip(trees_of(first), trees_of(second), strict=True):
        assert_same_tree(*pair)
    for name in "ccp_alpha_", "cv_results_", "oob_score_", "oob_prediction_", "oob_decision_function_":
        np.testing.assert_equal(getattr(first, name, None), getattr(second, name, None), name)


def shape_of(tree, reached, node=0):
    if not (branches := tree.branches(node)):
        return tuple(np.flatnonzero(reached[node]).tolist())
    return tree.feature[node], frozenset(shape_of(tree, reached, branch) for branch in branches)


def test_the_splits_are_the_oracles(case):
    model = case.refit(ccp_alpha=0.0)
    for estimator, (tree, problem) in zip(trees_of(model), case.problems(model), strict=True):
        if estimator.splitter == "best" and not is_multiway(model):
            leaves = check_tree(tree, problem)
            assert np.array_equal(leaves[problem.rows], estimator.apply(case.X)[problem.rows])
        elif is_multiway(model) and model.max_features is None and model.max_leaf_nodes is None:
            nominal = [column for column, kind in enumerate(problem.kinds) if kind == "nominal"]
            limits = "min_samples_leaf", "min_weight_fraction_leaf", "min_impurity_decrease"
            options = {name: getattr(model, name) for name in limits} | {"max_depth": problem.max_depth}
            expected = Id3(problem.groups, problem.y, problem.weights, nominal, model.criterion, **options)
            reached = model.decision_path(case.X).toarray().T * problem.weights
            assert shape_of(tree, reached) == expected.tree().shape()
        elif tree.n_leaves > 1:
            leaves = tree.children_left == -1
            assert tree.n_leaves <= problem.max_leaves and tree.max_depth <= problem.max_depth
            assert tree.n_node_samples[leaves].min() >= problem.min_leaf_rows
            assert tree.weighted_n_node_samples[leaves].min() >= problem.min_leaf_weight * (1 - 1e-9)


def test_each_node_describes_the_rows_that_reach_it(case):
    for estimator, (tree, problem) in zip(trees_of(case.model), case.problems(case.model), strict=True):
        reached = estimator.decision_path(case.X).toarray().T * problem.weights
        nodes = [Node(problem, np.flatnonzero(each)) for each in reached]
        for index, node in enumerate(nodes):
            check_statistics(tree, index, node)
            if (left := tree.children_left[index]) != -1:
                goes_left = np.isin(node.rows, nodes[left].rows)
                assert keeps_direction(node, tree.feature[index], goes_left, doubt=True)
                nodes[left].bounds, nodes[left + 1].bounds = child_bounds(
                    node, tree.feature[index], goes_left
                )
    rules, nodes = case.model.rules(), case.model.to_frame()
    leaves, shared = nodes[nodes.is_leaf], ["tree", "node", "rows", "weight"]
    assert sorted(rules[shared].values.tolist()) == leaves[shared].values.tolist()


@pytest.mark.parametrize("seed", [4, 6, 10, 18, 26, 387])
def test_predictions_move_the_right_way(seed):
    case = draw(seed)
    assert any(case.model.monotonic_cst.values())
    for name, direction in case.model.monotonic_cst.items():
        values = case.X[name].dropna().sort_values().array
        moved = case.new.iloc[np.arange(30).repeat(len(values))]
        moved = moved.assign(**{name: values[np.tile(np.arange(len(values)), 30)]})
        answers = scores(case.model, moved)[0].reshape(30, len(values), -1)[..., -1]
        assert (np.diff(answers) * direction >= 0).all()


def test_shap_values_add_up(case):
    model = case.model
    parts = listed(model.expected_value_), listed(model.shap_values(case.new)), scores(model, case.new)
    for expected, values, answer in zip(*parts, strict=True):
        np.testing.assert_allclose(expected + values.sum(axis=1), answer, atol=1e-10)


def test_exports_predict_the_same(case):
    model, rows = case.model, case.new
    expected = model.predict(rows).reshape(len(rows), -1)
    assert run_onnx(model, rows, "<missing>")[0].reshape(expected.shape).tolist() == expected.tolist()
    for output, column in enumerate(expected.T):
        assert run_sql(model, rows, "sqlite", output=output) == column.tolist()


def test_scikit_learn_predicts_the_same_or_the_column_is_named(case):
    try:
        exported = case.model.to_sklearn()
    except ValueError as error:
        assert any(repr(name) in str(error) for name in case.X)
    else:
        rows = case.new.assign(**{name: np.nan for name in case.new if name == "extreme"})  # beyond float32
        for pair in zip(scores(exported, rows), scores(case.model, rows), strict=True):
            np.testing.assert_allclose(*pair, atol=1e-12)


def test_a_stored_model_answers_the_same(case, tmp_path):
    def answers(model):
        frames = model.rules().to_csv(), model.to_frame().to_csv()
        text = model.export_text(max_depth=None, max_levels=None, impurity=True)
        return scores(model, case.new), model.shap_values(case.new), model.feature_importances_, frames, text

    case.model.save(tmp_path / "model.gdt")
    expected = answers(case.model)
    for copy in gpu_dtree.load(tmp_path / "model.gdt"), pickle.loads(pickle.dumps(case.model)):
        assert copy.get_params() == case.model.get_params()
        np.testing.assert_equal(answers(copy), expected)
        test_exports_predict_the_same(replace(case, model=copy))


def test_pruning_later_or_adding_trees_gives_the_same_model(case):
    if is_forest(case.model):
        model = case.refit(n_estimators=1, warm_start=True, oob_score=False)
        model.set_params(n_estimators=3, oob_score=case.model.oob_score).fit(case.X, case.y, case.weights)
        assert_same_fit(model, case.model)
        stored = pickle.loads(pickle.dumps(case.refit(n_estimators=2, warm_start=True)))
        stored.set_params(n_estimators=3).fit(case.X, case.y, case.weights)
        np.testing.assert_equal(scores(stored, case.new), scores(case.model, case.new))
    else:
        alpha = case.model.ccp_alpha_ or 0.02
        pruned = case.refit(ccp_alpha=0.0).prune(alpha)
        assert_same_fit(pruned, case.refit(ccp_alpha=alpha))
        if case.model.ccp_alpha_:
            assert_same_tree(pruned, case.model)


@pytest.mark.parametrize("seed", [10])
def test_a_gpu_gives_the_same_model(cuda, seed):
    case = draw(seed)
    model = case.refit(device="cuda")
    assert_same_fit(model, case.model)
    np.testing.assert_equal(scores(model, case.new), scores(case.model, case.new))


@pytest.fixture(scope="module")
def client():
    distributed = pytest.importorskip("distributed")
    options = {
        "host": "127.0.0.1",
        "protocol": "tcp",
        "dashboard_address": None,
        "silence_logs": logging.ERROR,
    }
    options["scheduler_kwargs"] = {"dashboard": False, "dashboard_address": "127.0.0.1:0"}
    with distributed.Client(n_workers=2, threads_per_worker=1, processes=False, **options) as client:
        yield client


@pytest.mark.parametrize("seed", [4, 6])
def test_a_cluster_gives_the_same_model(client, seed):
    from gpu_dtree.dask import fit
    from tests.dask.clusters import in_partitions

    case = draw(seed)
    share = "trees" if is_multiway(case.model) or seed % 4 == 0 else "columns"
    model = fit(clone(case.model), in_partitions(case.X, 5), case.y, case.weights, client=client, share=share)
    assert model.schema_ == case.model.schema_
    assert_same_fit(model, case.model)
