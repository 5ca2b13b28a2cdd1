"""Trees that no grower made, and the plainest way to walk them."""

import math

import numpy as np

from gpu_dtree.data.schema import Column
from gpu_dtree.data.table import Table
from gpu_dtree.model.tree import FIELDS, Tree


def table_of(values):
    return Table(values, tuple(Column(f"x{i}") for i in range(values.shape[1])))


def build(splits, n_features, value=None):
    """A split is None for a leaf, or (feature, threshold or {code: goes left}, missing left)."""
    fields = {name: [] for name in FIELDS}
    next_child = 1
    for node, split in enumerate(splits):
        feature, rule, missing_left = split or (-2, -2.0, False)
        fields["children_left"].append(next_child if split else -1)
        fields["children_right"].append(next_child + 1 if split else -1)
        fields["feature"].append(feature)
        fields["threshold"].append(math.nan if isinstance(rule, dict) else rule)
        fields["missing_go_to_left"].append(missing_left)
        for code in sorted(rule) if isinstance(rule, dict) else ():
            fields["category_node"].append(node)
            fields["category_code"].append(code)
            fields["category_goes_left"].append(rule[code])
        next_child += 2 if split else 0
    assert next_child == len(splits)
    fields["value"] = np.arange(len(splits)).reshape(-1, 1, 1) if value is None else value
    fields["impurity"] = fields["n_node_samples"] = fields["weighted_n_node_samples"] = [1] * len(splits)
    fields["finer_than_float32"] = fields["saw_missing"] = fields["continues_split"] = [0] * len(splits)
    arrays = {name: np.array(fields[name], dtype) for name, dtype in FIELDS.items()}
    return Tree(arrays, n_features, (arrays["value"].shape[2],) * arrays["value"].shape[1])


def stump(rule, missing_left=False):
    return build([(0, rule, missing_left), None, None], 1)


def chain(depth):
    """Row value i leaves the chain at depth i + 1."""
    splits = [(0, 0.5, False)]
    for i in range(1, depth):
        splits += [None, (0, i + 0.5, False)]
    return build([*splits, None, None], 1)


def random_tree(rng, X, nominal=(), value_shape=(1, 3), most_splits=40):
    """Thresholds are values of X, so that many rows lie exactly on them."""
    splits, waiting, budget = [], 1, rng.integers(0, most_splits + 1)
    while waiting:
        waiting -= 1
        if not budget or (waiting and rng.random() < 0.3):
            splits.append(None)
            continue
        feature = int(rng.integers(X.shape[1]))
        seen = [float(x) for x in rng.choice(X[:, feature], 30) if x == x]
        if feature in nominal:
            rule = {int(code): rng.random() < 0.5 for code in [0, *seen]}
        else:
            rule = seen[0] if seen and rng.random() < 0.95 else math.inf
        splits.append((feature, rule, rng.random() < 0.5))
        waiting, budget = waiting + 2, budget - 1
    shape = (len(splits), *value_shape)
    return build(splits, X.shape[1], rng.random(shape) * 10.0 ** rng.integers(-3, 4, shape))


def path_of(tree, row):
    path = [0]
    while tree.children_left[node := path[-1]] != -1:
        x, threshold = float(row[tree.feature[node]]), float(tree.threshold[node])
        left = bool(tree.missing_go_to_left[node])
        if math.isnan(threshold):
            here = tree.category_node == node
            left = dict(
                zip(tree.category_code[here].tolist(), tree.category_goes_left[here], strict=True)
            ).get(x, left)
        elif not math.isnan(x):
            left = x <= threshold
        path.append(int(tree.children_left[node] if left else tree.children_right[node]))
    return path


def leaves_of(trees, X):
    return np.array([[path_of(tree, row)[-1] for tree in trees] for row in X])


def means_of(trees, X, used=None):
    means = np.full((len(X), *trees[0].value.shape[1:]), np.nan)
    for row, leaves in enumerate(leaves_of(trees, X)):
        values = [tree.value[leaves[i]] for i, tree in enumerate(trees) if used is None or used[i, row]]
        if values:
            means[row] = sum(values) / len(values)
    return means
