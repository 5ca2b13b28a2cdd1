import re

import numpy as np
import pandas as pd
import pytest
from sklearn.exceptions import NotFittedError

from gpu_dtree import DecisionTreeClassifier, DecisionTreeRegressor, RandomForestClassifier
from tests.model.trees import from_children, random_children


def conditions(column, y, **options):
    """The two tests of the one cut that `column`, named c, gets."""
    model = DecisionTreeClassifier(max_depth=1).fit(pd.DataFrame({"c": column}), y)
    return [line[4:].split(" -> ")[0] for line in model.export_text(**options).splitlines()[1:]]


def test_the_whole_text_of_a_small_tree():
    X = pd.DataFrame({"age": [10, 20, 30, 40, np.nan, 50, 60], "town": list("aaaaaab")})
    model = DecisionTreeClassifier().fit(X, ["no", "no", "yes", "yes", "no", "yes", "no"])
    assert model.export_text() == (
        "all rows -> no (57.1%); 7 rows\n"
        "|-- age <= 25 or missing -> no (100%); 3 rows\n"
        "`-- age > 25 -> yes (75%); 4 rows\n"
        "    |-- age <= 55 or missing -> yes (100%); 3 rows\n"
        "    `-- age > 55 -> no (100%); 1 row\n"
    )
    assert model.export_text(max_depth=0) == "all rows -> no (57.1%); 7 rows ... 4 nodes below node 0\n"
    assert model.export_text(node=2, feature_names=["A", "T"], class_names=["N", "Y"]).splitlines()[:2] == [
        "node 2 -> Y (75%); 4 rows",
        "|-- A <= 55 or missing -> Y (100%); 3 rows",
    ]


def dates(*texts):
    return pd.to_datetime(list(texts), format="ISO8601")


@pytest.mark.parametrize(
    ("column", "left", "right"),
    [
        (1_800_000_000 + np.arange(1, 4), "<= 1800000001.5", "> 1800000001.5 or missing"),
        ([4e-10, 6e-10, 8e-10], "<= 5e-10", "> 5e-10 or missing"),
        ([1.0, np.nan, np.nan], "is not missing", "is missing"),
        ([False, True, True], "is False", "is True or missing"),
        (pd.array([None, True, True], "boolean"), "is not missing", "is missing"),
        (pd.Categorical(["S", "L", "L"], ["S", "M", "L"], ordered=True), "<= M", "> M or missing"),
        (dates("2024-03-01", "2024-03-03", "2024-03-04"), "<= 2024-03-02", "> 2024-03-02 or missing"),
        (pd.to_timedelta([1, 2, 3], "D"), "<= 1 day, 12:00:00", "> 1 day, 12:00:00 or missing"),
        (pd.to_timedelta([-2, -1, 3], "h"), "<= -(1:30:00)", "> -(1:30:00) or missing"),
    ],
)
def test_each_kind_of_column_is_worded_in_its_own_terms(column, left, right):
    assert sorted(conditions(column, [0, 1, 1])) == sorted([f"c {left}", f"c {right}"])


@pytest.mark.parametrize(
    ("column", "label"),
    [
        (dates("1969-12-31", "1970-01-01"), "1969-12-31 12:00:00"),
        (dates("2024-07-01", "2024-07-02").tz_localize("Europe/Paris"), "2024-07-01 12:00:00 +0200"),
        (dates("2024-07-01T00:00+05:30", "2024-07-02T00:00+05:30"), "2024-07-01 06:30:00 +0000"),
        (dates("2024-01-01 00:00:00.000000", "2024-01-01 00:00:00.000001"), "2024-01-01 00:00:00.0000005"),
        (pd.to_timedelta([0, 1], "us"), "0:00:00.0000005"),
        (np.array(["20000-01-01", "20000-01-03"], "M8[s]"), "5.689719072e+17 microseconds after 1970"),
    ],
)
def test_times_are_exact(column, label):
    assert conditions(column, [0, 1])[0] == f"c <= {label}"


def test_nominal_cuts_list_their_levels_and_say_where_others_go():
    column, y = ["ash", "elm", "a, b", "", "yew"], [0, 1, 0, 0, 1]
    assert set(conditions(column, y)) == {"c in {'', 'a, b', ash} or missing or unseen", "c in {elm, yew}"}
    assert set(conditions(["ash", "ash", None], [0, 0, 1])) == {"c in {ash}", "c is missing or unseen"}


def test_thousands_of_levels_are_counted_unless_all_are_asked_for():
    column, y = [f"L{k:04}" for k in range(3000)], np.arange(3000) < 1000
    assert "c in {L0000, L0001, ... 998 more}" in conditions(column, y, max_levels=2)
    assert len(re.findall(r"L\d{4}", "".join(conditions(column, y, max_levels=None)))) == 3000


def test_following_the_text_by_hand_reaches_the_models_leaf():
    rng = np.random.default_rng(0)
    X = 1e6 + rng.normal(size=(150, 3)) * [1e-9, 1, 1e4]
    X[rng.random(X.shape) < 0.1] = np.nan
    model = DecisionTreeClassifier().fit(X, np.arange(150))
    lines = [
        re.match(r"(.*?)-- x(\d) (.*) -> (\d+)", line)
        for line in model.export_text(max_depth=None).splitlines()[1:]
    ]

    def holds(test, x):
        if np.isnan(x) or test.startswith("is"):
            return np.isnan(x) == (test.endswith("missing") and test != "is not missing")
        sign, threshold = test.split()[:2]
        return (x <= float(threshold)) == (sign == "<=")

    for row, expected in zip(X, model.predict(X), strict=True):
        depth = 0
        for line in lines:
            deep = re.search(r"depth (\d+)", line[1])
            line_depth = int(deep[1]) - 1 if deep else len(line[1]) // 4
            if line_depth < depth:
                break
            if line_depth == depth and holds(line[3], row[int(line[2])]):
                depth, answer = depth + 1, int(line[4])
        assert answer == expected


def test_digits_round_on_request():
    assert conditions([0.1, 0.2], [0, 1])[0] == "c <= 0.15000000000000002"
    assert conditions([0.1, 0.2], [0, 1], digits=3)[0] == "c <= 0.15"


def test_names_cannot_break_lines_or_steer_a_terminal():
    X = pd.DataFrame({"a\nb\x1b[2J": ["x\ry", "größe\u202e"]})
    text = DecisionTreeClassifier().fit(X, ["p\x07", "q\u2028"]).export_text()
    assert len(text.splitlines()) == 3
    assert text.replace("\n", "").isprintable()
    assert r"a\nb\x1b[2J in {größe\u202e}" in text


def test_means_keep_the_digits_that_tell_them_apart():
    text = DecisionTreeRegressor().fit([[0], [1]], [1e12, 1e12 + 1]).export_text()
    assert re.findall(r"-> (.*);", text) == ["1000000000000.5", "1000000000000", "1000000000001"]


def test_only_a_pure_node_says_100_percent():
    model = DecisionTreeClassifier().fit([[0], [0]], [0, 1], sample_weight=[1e6, 1])
    assert "0 (99.9%)" in model.export_text()


def test_many_outputs_and_classes_keep_lines_short():
    X = np.arange(2000).reshape(-1, 1)
    assert (
        max(map(len, DecisionTreeClassifier(max_depth=3).fit(X, X[:, 0] // 2).export_text().split("\n"))) < 80
    )
    wide = DecisionTreeRegressor().fit([[0], [1]], [np.arange(50), np.arange(50) + 2])
    assert wide.export_text().startswith("all rows -> [1, 2, 3, 4, ... 46 more]; 2 rows")
    two = DecisionTreeClassifier().fit([[0], [1], [2]], [["a", "x"], ["a", "y"], ["b", "z"]])
    assert "[B (100%), Z (100%)]" in two.export_text(class_names=[["A", "B"], ["X", "Y", "Z"]])


def test_a_long_chain_is_shown_whole_in_short_lines():
    model = DecisionTreeClassifier().fit(np.arange(1500).reshape(-1, 1), np.arange(1500) % 2)
    lines = model.export_text(max_depth=None).splitlines()
    assert len(lines) == 2999
    assert "[depth 1499] " in lines[-1]
    assert max(map(len, lines)) < 150


def test_a_huge_tree_shows_its_top_and_accounts_for_the_rest():
    model = DecisionTreeRegressor().fit([[0], [1]], [0, 1])
    left = random_children(np.random.default_rng(0), 19, 1.0)
    model.tree_ = from_children(left, np.ones(len(left)))
    text = model.export_text()
    hidden = [int(count.replace(",", "")) for count in re.findall(r"([\d,]+) nodes below", text)]
    assert text.count("\n") == 2047
    assert 2047 + sum(hidden) == 2**20 - 1


def test_a_forest_shows_the_chosen_tree():
    X = pd.DataFrame({"size": np.arange(30)})
    forest = RandomForestClassifier(3, random_state=0).fit(X, np.where(X["size"] % 3, "cat", "dog"))
    assert forest.export_text(tree=2) == "Tree 2 of a forest of 3\n" + forest.estimators_[2].export_text()
    assert forest.export_text() == "Tree 0 of a forest of 3\n" + forest.estimators_[0].export_text()


@pytest.mark.parametrize(
    "options",
    [
        {"tree": 1},
        {"node": 3},
        {"node": -1},
        {"max_depth": -1},
        {"max_levels": 0},
        {"digits": 0},
        {"feature_names": ["a", "b"]},
        {"class_names": "ab"},
    ],
)
def test_a_bad_option_is_named(options):
    with pytest.raises(ValueError, match=next(iter(options))):
        DecisionTreeClassifier().fit([[0], [1]], [0, 1]).export_text(**options)


def test_an_unfitted_model_says_so():
    with pytest.raises(NotFittedError):
        DecisionTreeClassifier().export_text()
