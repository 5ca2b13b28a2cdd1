import re
import sys

import numpy as np
import pandas as pd
import pytest

from gpu_dtree import DecisionTreeClassifier, DecisionTreeRegressor, RandomForestClassifier
from gpu_dtree.explain import frames
from tests.explain.models import mixed_table, tennis


def meets(X, condition):
    """Which rows of `mixed_table` meet one condition, read as a person would."""
    test = condition.strip("()").removesuffix(" or missing")
    low, name, sign, rest = re.fullmatch(r"(?:(.+) < )?(\w+) (<=|>|=|in|is) (.+)", test).groups()
    column, read = X[name], {"km": float, "day": pd.Timestamp}.get(name, str)
    if sign == "is":
        return column.isna() == (rest == "missing") if "missing" in rest else column == (rest == "True")
    if sign in ("=", "in"):
        met = column.isin(rest.strip("{}").split(", "))
    else:
        met = column <= read(rest) if sign == "<=" else column > read(rest)
    return (met & (column > read(low)) if low else met) | (column.isna() & ("or missing" in condition))


@pytest.mark.parametrize("seed", range(3))
def test_each_rule_selects_its_leafs_training_rows_and_names_a_column_once(seed):
    X, y = mixed_table(150, seed)
    model = DecisionTreeRegressor(min_samples_leaf=2).fit(X, y)
    rules, leaves = model.rules(), model.apply(X)
    assert sorted(rules["node"]) == sorted(set(leaves))
    for rule in rules.itertuples():
        parts, own = rule.conditions.split(" and "), leaves == rule.node
        assert np.array_equal(np.all([meets(X, part) for part in parts], axis=0), own), rule.conditions
        assert all(len(re.findall(rf"\b{name}\b", rule.conditions)) <= 1 for name in X)
        assert (rule.rows, rule.share) == (own.sum(), own.mean())
        assert rule.prediction == pytest.approx(y[own].mean())


def test_the_rules_of_a_small_tree():
    X = pd.DataFrame({"age": [10, np.nan, 30, 40, 50, 60]})
    model = DecisionTreeClassifier().fit(X, list("nnyyyn"), sample_weight=[2, 1, 1, 1, 1, 1])
    assert model.rules().to_dict("list") == {
        "tree": [0, 0, 0],
        "node": [1, 3, 4],
        "conditions": ["(age <= 20 or missing)", "20 < age <= 55", "age > 55"],
        "prediction": ["n", "y", "n"],
        "probability_n": [1, 0, 1],
        "probability_y": [0, 1, 0],
        "rows": [2, 3, 1],
        "share": [2 / 6, 3 / 6, 1 / 6],
        "weight": [3, 3, 1],
    }


def test_a_multiway_tree_has_the_textbooks_rules():
    rules, nodes = tennis().rules(), tennis().to_frame()
    assert dict(zip(rules["conditions"], rules["prediction"], strict=True)) == {
        "Outlook = Sunny and Humidity = High": "No",
        "Outlook = Sunny and Humidity = Normal": "Yes",
        "Outlook = Overcast": "Yes",
        "Outlook = Rain and Wind = Strong": "No",
        "Outlook = Rain and Wind = Weak": "Yes",
    }
    assert nodes["depth"].max() == 2
    assert list(nodes.index[nodes["continues_split"]]) == [2]


def test_a_split_on_missing_keeps_the_bound_above_it():
    model = DecisionTreeRegressor().fit([[1], [np.nan], [3]], [0, 1, 10])
    assert set(model.rules()["conditions"]) == {"x0 <= 2", "x0 is missing", "x0 > 2"}


def test_rounding_never_empties_a_range():
    model = DecisionTreeClassifier().fit([[41.6], [42], [42.4]], [0, 1, 2])
    assert set(model.rules(digits=2)["conditions"]) == {"x0 <= 41.8", "41.8 < x0 <= 42.2", "x0 > 42.2"}


def test_a_forests_frames_are_those_of_its_trees_however_they_are_batched(monkeypatch):
    X, y = mixed_table(80)
    forest = RandomForestClassifier(5, random_state=0).fit(X, y > 1)
    monkeypatch.setattr(frames, "_BATCH_NODES", 3 * forest.estimators_[0].tree_.node_count)
    for method in "rules", "to_frame":
        parts = [getattr(tree, method)().assign(tree=i) for i, tree in enumerate(forest.estimators_)]
        pd.testing.assert_frame_equal(getattr(forest, method)(), pd.concat(parts, ignore_index=True))


def test_the_node_frame_of_a_small_tree():
    X = pd.DataFrame({"town": list("aabb"), "age": [1, 1, 1, 3]})
    frame = DecisionTreeRegressor().fit(X, [0, 0, 8, 10]).to_frame()
    assert frame.astype(object).where(frame.notna(), None).to_dict("list") == {
        "tree": [0] * 5,
        "node": [0, 1, 2, 3, 4],
        "parent": [-1, 0, 0, 2, 2],
        "depth": [0, 1, 1, 2, 2],
        "condition": ["all rows", "town = a", "town = b", "age <= 2", "age > 2"],
        "is_leaf": [False, True, False, True, True],
        "column": ["town", None, "age", None, None],
        "threshold": [None, None, 2, None, None],
        "left_levels": [("a",), None, None, None, None],
        "missing_go_to_left": [False] * 5,
        "continues_split": [False] * 5,
        "left": [1, -1, 3, -1, -1],
        "right": [2, -1, 4, -1, -1],
        "prediction": [4.5, 0, 9, 8, 10],
        "rows": [4, 2, 2, 1, 1],
        "weight": [4, 2, 2, 1, 1],
        "impurity": [20.75, 0, 1, 0, 0],
    }


def test_one_leaf_and_several_outputs():
    rules = DecisionTreeClassifier().fit([[0], [0]], [["a", "x"], ["b", "x"]]).rules()
    assert rules.loc[0, "conditions":"probability_1_x"].to_dict() == {
        "conditions": "all rows",
        "prediction_0": "a",
        "probability_0_a": 0.5,
        "probability_0_b": 0.5,
        "prediction_1": "x",
        "probability_1_x": 1,
    }


def test_without_pandas_the_error_says_what_to_install(monkeypatch):
    model = DecisionTreeRegressor().fit([[0], [1]], [0, 1])
    monkeypatch.setitem(sys.modules, "pandas", None)
    with pytest.raises(ImportError, match="pip install pandas"):
        model.rules()
