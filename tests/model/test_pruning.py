import itertools

import numpy as np
import pytest
from sklearn import tree as reference

from gpu_dtree.data.schema import Column
from gpu_dtree.model.pruning import collapse_alphas, keep_splits, prune, pruning_path
from gpu_dtree.model.tree import LEAF, Tree
from gpu_dtree.storage.validate import TreeChecker
from tests.model.trees import chain_children, from_children, from_sklearn, random_children


def leaf_impurity(tree):
    leaves = tree.children_left == LEAF
    weights = tree.weighted_n_node_samples
    return (weights * tree.impurity)[leaves].sum() / weights[0]


def subtrees(tree, node=0):
    """The (leaf impurity, leaf count) of every pruning of the branch at `node`."""
    weights = tree.weighted_n_node_samples
    if not tree.continues_split[node]:
        yield weights[node] * tree.impurity[node] / weights[0], 1
    if (left := tree.children_left[node]) != LEAF:
        for a, b in itertools.product(subtrees(tree, left), subtrees(tree, left + 1)):
            yield a[0] + b[0], a[1] + b[1]


def random_tree(seed, depth=5, split_chance=0.65, ties=False):
    rng = np.random.default_rng(seed)
    left = random_children(rng, depth, split_chance)
    return from_children(left, rng.integers(0, 4, len(left)) / 10 if ties else rng.lognormal(0, 2, len(left)))


@pytest.mark.parametrize("ties", [False, True])
@pytest.mark.parametrize("seed", range(12))
def test_a_multiway_split_is_pruned_as_one(seed, ties):
    tree = random_tree(seed, ties=ties)
    continues = (np.random.default_rng(seed).random(tree.node_count) < 0.5) & (tree.children_left != LEAF)
    continues[0] = False
    tree = Tree(tree.host_arrays() | {"continues_split": continues.astype(np.uint8)}, 1, (1,))
    impurity, leaves = np.array(list(subtrees(tree))).T
    steps, collapse = pruning_path(tree)[0], collapse_alphas(tree)
    for alpha in np.random.default_rng(seed).lognormal(-1, 2, 8):
        assert prune(tree, alpha).n_leaves == leaves[np.argmin(impurity + alpha * leaves)]
    for alpha in steps[steps > 1e-9]:
        n_leaves = prune(tree, alpha).n_leaves
        assert n_leaves == leaves[np.argmin(impurity + alpha * (1 + 1e-7) * leaves)]
        assert n_leaves == 1 + (collapse > alpha).sum()


def assert_well_formed(tree, kind="numeric", levels=()):
    TreeChecker((Column("x", kind, levels),), 1).tree(tree.host_arrays())


@pytest.mark.parametrize("ties", [False, True])
@pytest.mark.parametrize("seed", range(15))
def test_pruned_tree_is_the_smallest_of_least_cost(seed, ties):
    tree = random_tree(seed, ties=ties)
    impurity, leaves = np.array(list(subtrees(tree))).T
    for alpha in np.random.default_rng(seed).lognormal(-1, 2, 8):
        best = np.argmin(impurity + alpha * leaves)
        pruned = prune(tree, alpha)
        assert pruned.n_leaves == leaves[best]
        assert leaf_impurity(pruned) == pytest.approx(impurity[best], rel=1e-12, abs=0)
        assert_well_formed(pruned)


@pytest.mark.parametrize("ties", [False, True])
@pytest.mark.parametrize("seed", range(6))
def test_each_step_of_the_path_happens_exactly_at_its_alpha(seed, ties):
    tree = random_tree(seed, depth=8, split_chance=0.75, ties=ties)
    alphas, impurities = pruning_path(tree)
    assert (np.diff(alphas) >= 0).all()
    for alpha in np.unique(alphas[alphas > 1e-9]):
        first, stop = np.searchsorted(alphas, alpha, "left"), np.searchsorted(alphas, alpha, "right")
        at, before = prune(tree, alpha), prune(tree, np.nextafter(alpha, 0))
        assert leaf_impurity(at) == pytest.approx(impurities[stop - 1], rel=1e-12)
        assert leaf_impurity(before) == pytest.approx(impurities[first - 1], rel=1e-12)
        assert before.node_count > at.node_count
    assert prune(tree, alphas[-1]).node_count == 1


@pytest.mark.parametrize("kind", [reference.DecisionTreeClassifier, reference.DecisionTreeRegressor])
def test_path_and_pruning_match_scikit_learn(kind):
    rng = np.random.default_rng(0)
    X, weights = rng.normal(size=(400, 4)), rng.lognormal(size=400)
    y = X[:, 0] + rng.normal(size=400)
    y = np.digitize(y, [-1, 1]) if kind is reference.DecisionTreeClassifier else y
    model = kind(random_state=0, min_samples_leaf=3).fit(X, y, sample_weight=weights)
    tree = from_sklearn(model.tree_)

    expected = model.cost_complexity_pruning_path(X, y, sample_weight=weights)
    alphas, impurities = pruning_path(tree)
    real, theirs_real = alphas > 1e-12, expected.ccp_alphas > 1e-12
    np.testing.assert_allclose(alphas[real], expected.ccp_alphas[theirs_real], rtol=1e-7)
    np.testing.assert_allclose(impurities[real], expected.impurities[theirs_real], rtol=1e-9)
    assert (alphas[0], impurities[0]) == (0, pytest.approx(expected.impurities[0]))

    for alpha in (0.001, 0.004, 0.02):
        theirs = from_sklearn(model.set_params(ccp_alpha=alpha).fit(X, y, sample_weight=weights).tree_)
        for name in ("children_left", "children_right", "feature", "threshold", "value"):
            np.testing.assert_array_equal(getattr(prune(tree, alpha), name), getattr(theirs, name))


@pytest.mark.parametrize("scale", [2.0**-600, 2.0**600])
def test_the_units_of_impurity_do_not_matter(scale):
    tree = random_tree(3, depth=7, split_chance=0.8)
    scaled = Tree(tree.host_arrays() | {"impurity": tree.impurity * scale}, 1, (1,))
    alphas = pruning_path(tree)[0]
    np.testing.assert_array_equal(pruning_path(scaled)[0], alphas * scale)
    for alpha in alphas:
        assert prune(scaled, alpha * scale).node_count == prune(tree, alpha).node_count


def test_a_split_of_no_gain_stays_at_alpha_zero_and_while_its_children_pay():
    xor = from_children([1, 3, 5, LEAF, LEAF, LEAF, LEAF], [0, 3, 3, 0, 0, 0, 0])
    assert [prune(xor, alpha).node_count for alpha in (0, 1.99, 2)] == [7, 7, 1]
    useless = from_children([1, LEAF, LEAF], [0, 0, 0])
    assert [prune(useless, alpha).node_count for alpha in (0, 5e-324)] == [3, 1]


def test_a_single_leaf():
    leaf = from_children([LEAF], [0])
    assert [part.tolist() for part in pruning_path(leaf)] == [[0], [0]]
    assert prune(leaf, 1.0).node_count == 1


def test_levels_follow_their_nodes():
    arrays = from_children([1, 3, 5, LEAF, LEAF, 7, LEAF, LEAF, LEAF], np.ones(9)).host_arrays()
    arrays |= {
        "threshold": np.where(arrays["children_left"] == LEAF, -2, np.nan),
        "missing_go_to_left": (arrays["children_left"] != LEAF).astype(np.uint8),
        "category_node": np.repeat([0, 1, 2, 5], 2),
        "category_code": np.arange(8),
        "category_goes_left": np.tile(np.uint8([1, 0]), 4),
    }
    kept = keep_splits(Tree(arrays, 1, (1,)), np.arange(9) != 1)
    assert kept.children_left.tolist() == [1, LEAF, 3, 5, LEAF, LEAF, LEAF]
    assert kept.missing_go_to_left.tolist() == [1, 0, 1, 1, 0, 0, 0]
    assert [side.tolist() for side in kept.levels_at(3)] == [[6], [7]]
    assert_well_formed(kept, "nominal", tuple(range(8)))


@pytest.mark.parametrize("shape", ["chain", "bush"])
def test_deep_and_large_trees(shape):
    rng = np.random.default_rng(0)
    left = chain_children(1500) if shape == "chain" else random_children(rng, 16, 1.0)
    tree = from_children(left, rng.exponential(size=len(left)) / np.sqrt(1 + np.arange(len(left))))
    alphas, impurities = pruning_path(tree)
    step = len(alphas) // 2
    pruned = prune(tree, alphas[step])
    assert 1 < pruned.node_count < tree.node_count
    assert leaf_impurity(pruned) == pytest.approx(impurities[step], rel=1e-9)
    assert impurities[-1] == pytest.approx(tree.impurity[0], rel=1e-9)
    assert_well_formed(pruned)
