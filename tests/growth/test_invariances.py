"""Changes to the input that must leave the tree as it is."""

from dataclasses import replace

import numpy as np
import pytest

from tests.growth.cases import CRITERIA, STRUCTURE, Case, assert_same_trees, random_case, trees_of

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning", "ignore:The number of unique classes")


@pytest.fixture
def seeds(device, on_real_gpu):
    return range(30 if device == "cpu" or on_real_gpu else 4)


def assert_close_statistics(first, second, *names):
    for name in names:
        np.testing.assert_allclose(getattr(first.tree_, name), getattr(second.tree_, name), rtol=1e-9)


def test_row_order(device, seeds):
    for seed in seeds:
        case = random_case(seed, forest=seed % 3 == 2)
        if "n_estimators" in case.params:
            case = case.with_params(bootstrap=False, max_samples=None)
        shuffled = case.take(np.random.default_rng(seed).permutation(len(case.y)))
        assert_same_trees(case.fit(device), shuffled.fit(device))


def test_increasing_transforms_of_columns(device, seeds):
    for seed in seeds:
        case = random_case(seed, dtype="f8", layout="C", forest=seed % 3 == 2)
        matrix = case.matrix.copy()
        for column in np.flatnonzero(np.array(case.kinds) == "numeric"):
            ranks = np.unique(matrix[:, column], return_inverse=True)[1]
            moved = [ranks * 1e-300, 2.0**ranks, 1 + ranks * 2.0**-52, -1e300 / (1 + ranks)][
                (seed + column) % 4
            ]
            matrix[:, column] = np.where(np.isnan(matrix[:, column]), np.nan, moved)
        unmoved = [name for name in STRUCTURE if name != "threshold"] + [
            "value",
            "impurity",
            "n_node_samples",
        ]
        assert_same_trees(case.fit(device), replace(case, matrix=matrix).fit(device), unmoved)


def test_a_zero_weight_is_no_row(device, seeds):
    for seed in seeds:
        case = random_case(seed, 60, weights=["whole with zeros", "real with zeros"][seed % 2], dtype="f8")
        kept = np.flatnonzero(case.weights)
        # A class or level that only weightless rows have is still listed, which would shift the codes.
        twins = np.random.default_rng(seed).choice(kept, 60)
        twins[kept] = kept
        matrix = np.where(np.array(case.kinds) == "nominal", case.matrix[twins], case.matrix)
        y = case.y[twins] if case.params["criterion"] in ("gini", "entropy") else case.y
        case = replace(case, matrix=matrix, y=y)
        if isinstance(case.params.get("class_weight"), dict | list):
            case = case.with_params(class_weight=None)
        assert_same_trees(case.fit(device), case.take(kept).fit(device))


def test_the_target_of_a_weightless_row_costs_no_precision(device):
    y, weights = np.array([1e-9, 1e-9, 3e-9, 3e-9, 1e140]), np.array([1, 1, 1, 1, 0])
    for criterion in "squared_error", "poisson":
        case = Case(np.arange(5.0)[:, None], y, weights, {"criterion": criterion})
        assert_same_trees(case.fit(device), case.take(np.arange(4)).fit(device))


def test_integer_weights_are_repeated_rows(device, seeds):
    for seed in seeds:
        case = random_case(seed, weights="none")
        counts = np.random.default_rng(seed).integers(1, 5, len(case.y))
        # These two count rows; class weights make the weights fractions, which round another way.
        case = case.with_params(min_samples_leaf=1, min_samples_split=2)
        case.params.pop("class_weight", None)
        weighted = replace(case, weights=counts).fit(device)
        repeated = case.take(np.arange(len(counts)).repeat(counts)).fit(device)
        assert_same_trees(weighted, repeated, (*STRUCTURE, "weighted_n_node_samples", "value"))
        assert_close_statistics(weighted, repeated, "impurity")


def test_weights_scaled_by_a_power_of_two(device, seeds):
    for seed in seeds:
        case = random_case(seed, weights="real")
        scaled = replace(case, weights=case.weights * 2.0 ** [-900, -30, 40, 900][seed % 4])
        assert_same_trees(case.fit(device), scaled.fit(device), (*STRUCTURE, "value", "impurity"))


def test_equal_weights_of_any_size_are_no_weights(device, seeds):
    for seed in seeds:
        case = random_case(seed, weights="none")
        case.params.pop("class_weight", None)
        weights = np.full(len(case.y), [0.1, 3, 7e-5, 1e250, 1000][seed % 5])
        assert_same_trees(case.fit(device), replace(case, weights=weights).fit(device), STRUCTURE)


@pytest.mark.parametrize(("n_rows", "max_bins"), [(6, 4), (12, 8), (21, 18), (50, 20)])
def test_quantile_groups_ignore_the_scale_of_the_weights(n_rows, max_bins, device):
    """Here the middles of some values fall exactly on the edges of groups."""
    x = np.arange(float(n_rows))
    case = Case(x[:, None], x, params={"criterion": "squared_error", "max_bins": max_bins})
    assert_same_trees(case.fit(device), replace(case, weights=np.full(n_rows, 0.1)).fit(device), STRUCTURE)


def untied_case(criterion, **params):
    """Real weights and targets, so that only splits which divide the rows alike can tie."""
    rng = np.random.default_rng(5)
    matrix = np.column_stack([rng.normal(size=(80, 2)), rng.integers(0, 6, 80)])
    y = (64 * np.exp(matrix[:, 0] + rng.normal(size=80))).round() + rng.permutation(80) / 128
    if criterion in ("gini", "entropy"):
        y = np.digitize(y, [40, 120])
    matrix[rng.random(80) < 0.2, 1] = np.nan
    params = {"criterion": criterion} | params
    return Case(matrix, y, rng.lognormal(size=80), params, ["numeric", "numeric", "nominal"])


@pytest.mark.parametrize("criterion", CRITERIA)
def test_weights_scaled_by_any_factor(criterion, device):
    case = untied_case(criterion, min_weight_fraction_leaf=0.02, max_bins=20, max_leaf_nodes=12)
    expected = case.fit(device)
    for factor in 0.3, 7e-200, 1e200:
        scaled = replace(case, weights=case.weights * factor).fit(device)
        assert_same_trees(expected, scaled, STRUCTURE)
        assert_close_statistics(expected, scaled, "value", "impurity")


@pytest.mark.parametrize(
    ("criterion", "unit", "offset"),
    [
        ("squared_error", 1e-120, 0),
        ("squared_error", 3e120, 0),
        ("squared_error", 1.8, 32),
        ("squared_error", 1, -1e12),
        ("poisson", 1e-120, 0),
        ("poisson", 3e120, 0),
    ],
)
def test_the_unit_and_offset_of_the_target(criterion, unit, offset, device):
    case = untied_case(criterion)
    expected, moved = case.fit(device), replace(case, y=case.y * unit + offset).fit(device)
    assert_same_trees(expected, moved, STRUCTURE)
    np.testing.assert_allclose(moved.tree_.value, expected.tree_.value * unit + offset, rtol=1e-12)
    degree = 1 if criterion == "poisson" else 2
    np.testing.assert_allclose(moved.tree_.impurity, expected.tree_.impurity * unit**degree, rtol=1e-6)


@pytest.mark.parametrize(("weight", "unit"), [(1e200, 1e100), (1e-200, 1e-100), (1e-200, 1e100)])
def test_limits_on_the_decrease_hold_at_any_scale(weight, unit, device):
    case = untied_case("squared_error")
    scaled = replace(case, y=case.y * unit, weights=case.weights * weight)
    for plain, limit in [
        ({"min_impurity_decrease": 100.0}, {"min_impurity_decrease": 100 * unit**2}),
        ({"max_leaf_nodes": 9}, {"max_leaf_nodes": 9}),
    ]:
        assert_same_trees(
            case.with_params(**plain).fit(device), scaled.with_params(**limit).fit(device), STRUCTURE
        )


def test_best_first_order_holds_where_gains_underflow(device):
    case = untied_case("squared_error", max_leaf_nodes=9)
    assert_same_trees(case.fit(device), replace(case, y=case.y * 1e-200).fit(device), STRUCTURE)


def test_a_tree_of_a_forest_depends_on_its_number_alone(device, seeds):
    for seed in seeds[: len(seeds) // 2]:
        case = random_case(seed, 40, forest=True).with_params(n_estimators=5, n_jobs=None)
        whole = case.fit(device)
        assert_same_trees(whole, case.with_params(n_jobs=3).fit(device))
        stepwise = case.with_params(warm_start=True).model(device)
        for n_trees in 1, 3, 5:
            stepwise.set_params(n_estimators=n_trees).fit(case.X, case.y, case.weights)
        assert_same_trees(whole, stepwise)
        assert len(trees_of(whole)) == 5


@pytest.mark.parametrize("batch_trees", [1, 2, 3])
def test_batches_of_trees(batch_trees, device, monkeypatch):
    case = random_case(batch_trees, 60, forest=True, kinds=["numeric", "nominal", "numeric"])
    case = case.with_params(n_estimators=5, n_jobs=None)
    together = case.fit(device)
    monkeypatch.setattr(f"gpu_dtree.backends.{device}.columns.Columns.batch_rows", lambda _: 60 * batch_trees)
    assert_same_trees(together, case.fit(device))


def test_input_is_not_modified(device, seeds):
    for seed in seeds:
        case = random_case(seed, layout="CF"[seed % 2], weights="real with zeros", forest=seed % 3 == 2)
        arrays = case.X, case.y, case.weights
        before = [array.tobytes() for array in arrays]
        case.model(device).fit(*arrays).predict(arrays[0])
        assert [array.tobytes() for array in arrays] == before
