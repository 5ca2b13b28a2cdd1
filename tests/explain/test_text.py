import re

import numpy as np
import pandas as pd
import pytest
from sklearn.exceptions import NotFittedError

from gpu_dtree import DecisionTreeClassifier, DecisionTreeRegressor, RandomForestClassifier
from tests.explain.models import tennis, with_splits
from tests.model.trees import from_children, random_children


def node_lines(model, **options):
    return [line for line in model.export_text(**options).splitlines() if " -> " in line]


def conditions(column, y, max_depth=1, **options):
    """The conditions of the splits that `column`, named c, gets."""
    model = DecisionTreeClassifier(max_depth=max_depth).fit(pd.DataFrame({"c": column}), y)
    return [line.split("-- ", 1)[1].split(" -> ")[0] for line in node_lines(model, **options)[1:]]


def test_the_whole_text_of_a_small_tree():
    X = pd.DataFrame({"age": [10, 20, 30, 40, np.nan, 50, 60], "town": list("aaaaaab")})
    model = DecisionTreeClassifier().fit(
        X, pd.Series(["no", "no", "yes", "yes", "no", "yes", "no"], name="bought")
    )
    assert model.export_text() == (
        "Target: bought\n"
        "all rows -> no (42.9% are yes); 7 rows\n"
        "|-- age <= 25 or missing -> no (0% are yes); 3 rows\n"
        "`-- age > 25 -> yes (75% are yes); 4 rows\n"
        "    |-- age <= 55 -> yes (100% are yes); 3 rows\n"
        "    `-- age > 55 -> no (0% are yes); 1 row\n"
        "Note: unless a branch names them, missing values take the branch with the most rows "
        "(the second, in a tie).\n"
    )
    assert model.export_text(max_depth=0, counts=True, impurity=True) == (
        "Target: bought\n"
        "all rows -> no (42.9% are yes); 7 rows; counts {no: 4, yes: 3}; gini 0.49 ... 4 nodes below node 0\n"
    )
    names = {"feature_names": ["A", "T"], "class_names": ["N", "Y"], "target_names": "B"}
    assert model.export_text(node=2, **names).splitlines()[:3] == [
        "Target: B",
        "node 2 -> Y (75% are Y); 4 rows",
        "|-- A <= 55 -> Y (100% are Y); 3 rows",
    ]


def test_the_tennis_table_reads_as_in_the_textbook():
    assert tennis().export_text() == (
        "Target: Play\n"
        "all rows -> Yes (64.3% are Yes); 14 rows\n"
        "|-- Outlook = Overcast -> Yes (100% are Yes); 4 rows\n"
        "|-- Outlook = Rain -> Yes (60% are Yes); 5 rows\n"
        "|   |-- Wind = Strong -> No (0% are Yes); 2 rows\n"
        "|   `-- Wind = Weak -> Yes (100% are Yes); 3 rows\n"
        "`-- Outlook = Sunny -> No (40% are Yes); 5 rows\n"
        "    |-- Humidity = High -> No (0% are Yes); 3 rows\n"
        "    `-- Humidity = Normal -> Yes (100% are Yes); 2 rows\n"
        "Note: unless a branch names them, missing values take the branch with the most rows.\n"
        "      So do categories that no branch lists.\n"
    )
    assert len(node_lines(tennis(), max_depth=1)) == 4
    assert "7 nodes below node 0" in tennis().export_text(max_depth=0)


@pytest.mark.parametrize(
    "splits",
    [
        {0: ("c", [], False), 1: ("c", ["b"], True)},
        {0: ("c", ["b"], False), 2: ("c", [], True)},
        {0: ("c", ["b"], False), 2: ("c", ["a"], True)},
    ],
)
def test_missing_is_the_last_branch_of_a_multiway_split(splits):
    model = with_splits(pd.DataFrame({"c": [None, "b", "a"]}), pd.Series([0, 1, 2]), splits)
    assert node_lines(model)[1:] == [
        "|-- c = a -> 2 (100%); 1 row",
        "|-- c = b -> 1 (100%); 1 row",
        "`-- c is missing -> 0 (100%); 1 row",
    ]


@pytest.mark.parametrize(
    ("class_weight", "sample_weight", "root"),
    [
        ({"no": 1, "yes": 9}, None, "yes (75% of weight is yes); 4 rows; weights {no: 3, yes: 9}"),
        ("balanced", None, "no (50% of weight is yes); 4 rows; weights {no: 2, yes: 2}"),
        (None, [0.5, 0.5, 0.5, 2.5], "yes (62.5% of weight is yes); 4 rows; weights {no: 1.5, yes: 2.5}"),
        (None, [1, 1, 1, 1], "no (25% are yes); 4 rows; counts {no: 3, yes: 1}"),
    ],
)
def test_a_share_of_weight_is_not_passed_off_as_one_of_rows(class_weight, sample_weight, root):
    model = DecisionTreeClassifier(class_weight=class_weight)
    model.fit(np.zeros((4, 1)), ["no", "no", "no", "yes"], sample_weight)
    assert model.export_text(counts=True) == f"all rows -> {root}\n"


def test_the_heading_says_what_a_regressors_numbers_are():
    y = pd.Series([1, 3], name="price")
    assert DecisionTreeRegressor().fit([[0], [1]], y).export_text().startswith("Target: price (mean)\n")
    weighted = DecisionTreeRegressor().fit([[0], [1]], y, sample_weight=[1, 3])
    assert weighted.export_text().startswith("Target: price (weighted mean)\nall rows -> 2.5; 2 rows")


def test_a_value_that_a_constraint_may_have_clipped_is_not_called_a_share():
    model = DecisionTreeClassifier().fit([[0], [1]], ["no", "yes"]).set_params(monotonic_cst=[1])
    assert node_lines(model)[0] == "all rows -> no (50% chance of yes); 2 rows"
    with pytest.raises(ValueError, match="monotonic_cst"):
        model.export_text(counts=True)


def test_counts_of_many_classes_list_the_largest():
    model = DecisionTreeClassifier().fit(np.zeros((7, 1)), list("abbcddd"))
    assert model.export_text(counts=True, max_levels=2).endswith("counts {d: 3, b: 2, ... 2 more}\n")


def dates(*texts):
    return pd.to_datetime(list(texts), format="ISO8601")


@pytest.mark.parametrize(
    ("column", "left", "right"),
    [
        (1_800_000_000 + np.arange(1, 4), "<= 1800000001.5", "> 1800000001.5"),
        ([4e-10, 6e-10, 8e-10], "<= 5e-10", "> 5e-10"),
        ([1.0, 2.0, np.nan], "<= 1.5", "> 1.5 or missing"),
        (2**60 + np.arange(1, 4), "<= 1152921504606846977.5", "> 1152921504606846977.5"),
        ([1.0, np.nan, np.nan], "is not missing", "is missing"),
        ([False, True, True], "is False", "is True"),
        (pd.array([None, True, True], "boolean"), "is not missing", "is missing"),
        (pd.Categorical(["S", "L", "L"], ["S", "M", "L"], ordered=True), "<= M", "> M"),
        (dates("2024-03-01", "2024-03-03", "2024-03-04"), "<= 2024-03-02", "> 2024-03-02"),
        (pd.to_timedelta([1, 2, 3], "D"), "<= 1 day, 12:00:00", "> 1 day, 12:00:00"),
        (pd.to_timedelta([-2, -1, 3], "h"), "<= -(1:30:00)", "> -(1:30:00)"),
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
        (
            dates("2024-01-01 00:00:00.00000001", "2024-01-01 00:00:00.00000004"),
            "2024-01-01 00:00:00.000000025",
        ),
        (pd.to_timedelta([0, 1], "us"), "0:00:00.0000005"),
        (np.array(["20000-01-01", "20000-01-03"], "M8[s]"), "568971907200000000 microseconds after 1970"),
    ],
)
def test_times_are_exact(column, label):
    assert conditions(column, [0, 1])[0] == f"c <= {label}"


def test_nominal_splits_list_their_categories_and_say_where_others_go():
    column, y = ["ash", "elm", "a, b", "", "yew"], [0, 1, 0, 0, 1]
    assert set(conditions(column, y)) == {"c in {'', 'a, b', ash}", "c in {elm, yew}"}
    assert set(conditions(["ash", "ash", None], [0, 0, 1])) == {"c = ash", "c is missing"}
    text = DecisionTreeClassifier().fit(pd.DataFrame({"c": column}), y).export_text()
    assert text.endswith("A category that neither branch lists counts as missing.\n")


def test_thousands_of_categories_are_counted_unless_all_are_asked_for():
    column, y = [f"L{k:04}" for k in range(3000)], np.arange(3000) < 1000
    assert "c in {L0000, L0001, ... 998 more}" in conditions(column, y, max_levels=2)
    assert len(re.findall(r"L\d{4}", "".join(conditions(column, y, max_levels=None)))) == 3000


def test_following_the_text_by_hand_reaches_the_models_leaf():
    rng = np.random.default_rng(0)
    X = 1e6 + rng.normal(size=(150, 3)) * [1e-9, 1, 1e4]
    X[rng.random(X.shape) < 0.1] = np.nan
    model = DecisionTreeClassifier().fit(X, np.arange(150))
    lines = [re.match(r"(.*?)-- x(\d) (.*) -> (\d+)", line) for line in node_lines(model, max_depth=None)[1:]]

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
    model = DecisionTreeRegressor().fit([[0], [1]], [1 / 3, 1234.5])
    assert re.findall(r"-> (.*);", model.export_text(digits=2)) == ["620", "0.33", "1200"]


@pytest.mark.parametrize(
    ("column", "digits", "label"),
    [
        ([41, 42], 2, "41"),
        ([-42, -41], 2, "-42"),
        ([5.53, 5.54], 3, "5.53"),
        ([7055, 7056], 2, "7100"),
        ([1_800_000_001, 1_800_000_002], 6, "1800000001"),
    ],
)
def test_a_rounded_threshold_keeps_its_neighbours_apart_if_the_digits_allow(column, digits, label):
    assert conditions(column, [0, 1], digits=digits) == [f"c <= {label}", f"c > {label}"]


@pytest.mark.parametrize("digits", [1, 2, 3])
def test_rounding_leaves_no_branch_that_contradicts_one_above(digits):
    values = np.append(np.arange(38, 46), 42 + np.random.default_rng(0).normal(size=30) / 10)
    model = DecisionTreeClassifier().fit(values[:, None], np.random.default_rng(1).integers(3, size=38))
    ranges = [(-np.inf, np.inf)]
    for line in node_lines(model, max_depth=None, digits=digits)[1:]:
        rail, sign, number = re.match(r"(.*?)-- x0 (\S+) (\S+)", line).groups()
        del ranges[len(rail) // 4 + 1 :]
        low, high = ranges[-1]
        assert low < float(number) < high
        ranges.append((low, float(number)) if sign == "<=" else (float(number), high))


def test_names_cannot_break_lines_or_steer_a_terminal():
    X = pd.DataFrame({"a\nb\x1b[2J": ["x\ry", "größe\u202e"]})
    text = DecisionTreeClassifier().fit(X, pd.Series(["p\x07", "q\u2028"], name="y\n")).export_text()
    assert len(text.splitlines()) == 6
    assert text.replace("\n", "").isprintable()
    assert r"a\nb\x1b[2J = größe\u202e" in text


def test_means_keep_the_digits_that_tell_them_apart():
    text = DecisionTreeRegressor().fit([[0], [1]], [1e12, 1e12 + 1]).export_text()
    assert re.findall(r"-> (.*);", text) == ["1000000000000.5", "1000000000000", "1000000000001"]


def test_only_a_pure_node_says_0_or_100_percent():
    model = DecisionTreeClassifier().fit([[0], [0]], [0, 1], sample_weight=[1e6, 1])
    assert "0 (0.1% of weight is 1)" in model.export_text()


def test_many_outputs_and_classes_keep_lines_short():
    X = np.arange(2000).reshape(-1, 1)
    assert max(map(len, node_lines(DecisionTreeClassifier(max_depth=3).fit(X, X[:, 0] // 2)))) < 80
    wide = DecisionTreeRegressor().fit([[0], [1]], [np.arange(50), np.arange(50) + 2])
    assert wide.export_text().startswith("all rows -> [1, 2, 3, 4, ... 46 more]; 2 rows")
    two = DecisionTreeClassifier().fit([[0], [1], [2]], [["a", "x"], ["a", "y"], ["b", "z"]])
    assert "[B (100% are B), Z (100%)]" in two.export_text(class_names=[["A", "B"], ["X", "Y", "Z"]])


def test_a_long_chain_is_shown_whole_in_short_lines():
    model = DecisionTreeClassifier().fit(np.arange(1500).reshape(-1, 1), np.arange(1500) % 2)
    lines = node_lines(model, max_depth=None)
    assert len(lines) == 2999
    assert "[depth 1499] " in lines[-1]
    assert max(map(len, lines)) < 150


def test_a_huge_tree_shows_its_top_and_accounts_for_the_rest():
    model = DecisionTreeRegressor().fit([[0], [1]], [0, 1])
    left = random_children(np.random.default_rng(0), 19, 1.0)
    model.tree_ = from_children(left, np.ones(len(left)))
    text = model.export_text()
    hidden = [int(count.replace(",", "")) for count in re.findall(r"([\d,]+) nodes below", text)]
    assert text.count(" -> ") == 2047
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
        {"target_names": ["a", "b"]},
    ],
)
def test_a_bad_option_is_named(options):
    with pytest.raises(ValueError, match=next(iter(options))):
        DecisionTreeClassifier().fit([[0], [1]], [0, 1]).export_text(**options)


def test_an_unfitted_model_says_so():
    with pytest.raises(NotFittedError):
        DecisionTreeClassifier().export_text()
