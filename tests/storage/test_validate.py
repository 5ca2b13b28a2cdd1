import numpy as np
import pytest

from gpu_dtree.data.schema import Column
from gpu_dtree.model.tree import LEAF
from gpu_dtree.storage.validate import TreeChecker, check_column
from tests.model.trees import from_children

SCHEMA = (Column("x"), Column("kind", "nominal", ("a", "b")), Column("size", "ordinal", ("S", "L")))


@pytest.fixture
def arrays():
    """A two-class tree with a numeric split at node 0, a nominal one at 1 and an ordinal one at 2."""
    shape = from_children([1, 5, 3, LEAF, LEAF, LEAF, LEAF], np.ones(7))
    return {name: array.copy() for name, array in shape.host_arrays().items()} | {
        "feature": np.array([0, 1, 2, -2, -2, -2, -2]),
        "threshold": np.array([np.inf, np.nan, 0.5, -2, -2, -2, -2]),
        "value": np.full((7, 1, 2), 0.5),
        "category_node": np.array([1, 1]),
        "category_code": np.array([0, 1]),
        "category_goes_left": np.uint8([1, 0]),
    }


def check(arrays):
    return TreeChecker(SCHEMA, 1, (2,)).tree(arrays)


def test_a_multiway_split_may_part_the_missing_values_from_all_categories(arrays):
    arrays["feature"][0] = arrays["continues_split"][1] = 1
    tree = check(arrays)
    assert (tree.branches(0), tree.branches(2), tree.branches(3)) == ([5, 6, 2], [3, 4], [])
    assert tree.node_depths().tolist() == [0, 0, 1, 2, 2, 1, 1]


def test_a_sound_tree_passes(arrays):
    assert check(arrays).max_depth == 2


@pytest.mark.parametrize(
    ("name", "index", "value", "fault"),
    [
        ("children_left", 1, 7, "child does not exist"),
        ("children_left", 1, -2, "child does not exist"),
        ("children_left", 1, 2**63 - 1, "child does not exist"),
        ("children_left", 1, 0, "cycle"),
        ("children_left", 1, 1, "cycle"),
        ("children_right", 1, 0, "right child"),
        ("children_right", 4, 5, "right child"),
        ("feature", 0, 3, "column that does not exist"),
        ("feature", 0, -1, "column that does not exist"),
        ("feature", 2, 1, "column's kind"),
        ("continues_split", 0, 1, "multiway"),
        ("continues_split", 1, 1, "multiway"),
        ("continues_split", 3, 1, "multiway"),
        ("saw_missing", 0, 2, "out of range"),
        ("feature", 4, 0, "leaf has a split"),
        ("threshold", 0, np.nan, "column's kind"),
        ("threshold", 2, 2.0, "outside its column's categories"),
        ("missing_go_to_left", 0, 2, "out of range"),
        ("category_node", 1, 7, "node that does not exist"),
        ("category_node", 1, 2, "do not match"),
        ("category_code", 1, 2, "category that does not exist"),
        ("category_code", 1, 0, "out of order"),
        ("value", 3, np.nan, "not finite"),
        ("value", 3, [2, -1], "negative"),
        ("value", 3, 0, "add up"),
        ("impurity", 3, np.inf, "not finite"),
        ("n_node_samples", 3, 0, "no rows"),
        ("weighted_n_node_samples", 0, 0, "weight"),
        ("weighted_n_node_samples", 3, np.nan, "weight"),
    ],
)
def test_one_wrong_number_is_named(arrays, name, index, value, fault):
    arrays[name][index] = value
    with pytest.raises(ValueError, match=fault):
        check(arrays)


@pytest.mark.parametrize(
    ("left", "fault"),
    [
        ([1, 3, 3, -1, -1, -1, -1], "two parents"),
        ([1, 3, -1, -1, -1, -1, -1], "nothing leads to"),
        ([1, 3, 7, 5, -1, -1, -1, -1, -1], "a level at a time"),
    ],
)
def test_a_wrong_shape_of_tree_is_named(left, fault):
    arrays = from_children(np.full(len(left), LEAF), np.zeros(len(left))).host_arrays()
    left = np.array(left)
    arrays |= {"children_left": left, "children_right": np.where(left == LEAF, LEAF, left + 1)}
    with pytest.raises(ValueError, match=fault):
        TreeChecker(SCHEMA, 1).tree(arrays)


def test_each_array_must_be_there_with_its_type_and_shape(arrays):
    for name, array in arrays.items():
        for wrong in (array[1:], array[None], array.astype(np.float32), array.tolist()):
            with pytest.raises(ValueError, match=r"wrong|not an array"):
                check(arrays | {name: wrong})
        with pytest.raises(ValueError, match="does not have the arrays"):
            check({key: arrays[key] for key in arrays.keys() - {name}})


def test_padding_between_outputs_holds_no_share(arrays):
    with pytest.raises(ValueError, match="class that does not exist"):
        TreeChecker(SCHEMA, 2, (2, 1)).tree(arrays | {"value": np.full((7, 2, 2), 0.5)})


@pytest.mark.parametrize(
    "column",
    [
        Column(1),
        Column("x", "complex"),
        Column("x", "numeric", ("a",)),
        Column("x", "nominal", ("a", "a")),
        Column("x", "nominal", (None,)),
        Column("x", "nominal", (float("nan"),)),
        Column("x", "datetime", time_zone=1),
    ],
)
def test_a_malformed_column_is_refused(column):
    with pytest.raises(ValueError, match=r"column|category|zone"):
        check_column(column)
