"""One tree's training set and limits, read from an estimator's public parameters."""

import math
from fractions import Fraction

import numpy as np
from sklearn.base import is_classifier
from sklearn.utils.class_weight import compute_sample_weight

ON_THE_EDGE = 1 + Fraction(1, 2**40)
"""A value within rounding of the edge between two quantile groups joins the upper."""
MOST_PARTS = 2**36


def problems_of(model, X, y, weights=None, kinds=None):
    """Each tree of a fitted tree or forest, with the problem that it had to solve.

    `X` is float64: NaN where missing, the position of an ordinal category, a number for a nominal one.
    """
    y = np.asarray(y).reshape(len(X), -1)
    weights = np.ones(len(X)) if weights is None else np.asarray(weights, np.float64)
    kinds = kinds or ["numeric"] * X.shape[1]
    bagged, class_weight = getattr(model, "bootstrap", False), getattr(model, "class_weight", None)
    balance_bags = bagged and class_weight == "balanced_subsample"
    if class_weight is not None and not balance_bags:
        weights = weights * class_factors(class_weight, y, weights)
    if not hasattr(model, "estimators_"):
        yield model.tree_, Problem(model, X, kinds, y, weights, weights)
        return
    for estimator, bag in zip(model.estimators_, model.estimators_samples_, strict=True):
        drawn = np.bincount(bag, minlength=len(X)).astype(np.float64) if bagged else weights
        assert not drawn[weights == 0].any(), "a row of no weight was drawn"
        if balance_bags:
            drawn = drawn * compute_sample_weight("balanced", y, indices=bag)
        yield estimator.tree_, Problem(model, X, kinds, y, drawn, weights)


def class_factors(class_weight, y, weights):
    if not isinstance(class_weight, str):
        return compute_sample_weight(class_weight, y)
    factors = np.ones(len(y))
    for labels in y.T:
        codes = np.unique(labels, return_inverse=True)[1]
        totals = np.bincount(codes, weights)
        factors *= totals.sum() / np.count_nonzero(totals) / np.where(totals > 0, totals, np.inf)[codes]
    return factors


def quantile_groups(values, weights, max_bins):
    """Each value's group: of some equal parts of the weight, the one with the middle of its own.

    The number of parts is `max_bins`, raised by doubling and bisection while that leaves groups unused.
    """
    weight_of = {}
    for value, weight in zip(values.tolist(), weights.tolist(), strict=True):
        if weight > 0 and not math.isnan(value):
            weight_of[value] = weight_of.get(value, 0) + Fraction(weight)
    if len(weight_of) <= max_bins:
        return values
    total, below, middles = sum(weight_of.values()), 0, {}
    for value in sorted(weight_of):
        middles[value] = (below + weight_of[value] / 2) / total * ON_THE_EDGE
        below += weight_of[value]

    def groups_of(n_parts):
        return {value: min(math.floor(middle * n_parts), n_parts - 1) for value, middle in middles.items()}

    def n_unused(n_parts):
        return max_bins - len(set(groups_of(n_parts).values()))

    low = high = max_bins
    while n_unused(high) > 0 and low < MOST_PARTS:
        low, high = high, min(2 * high, MOST_PARTS)
    while n_unused(high) < 0 and high - low > 1:
        middle = (low + high) // 2
        low, high = (middle, high) if n_unused(middle) > 0 else (low, middle)
    groups = groups_of(low if n_unused(high) < 0 else high)
    return np.array([groups.get(value, np.nan) for value in values.tolist()])


def are_whole(numbers):
    return bool(np.all(numbers == np.rint(numbers)))


class Problem:
    """`weights` are this tree's; `table_weights` are those before any bootstrap."""

    def __init__(self, model, X, kinds, y, weights, table_weights):
        self.X, self.kinds, self.weights, self.schema = X, kinds, weights, model.schema_
        self.criterion = {"log_loss": "entropy", "gain_ratio": "entropy"}.get(
            model.criterion, model.criterion
        )
        self.y, self.n_classes = y, ()
        if is_classifier(model):
            self.y = np.column_stack([np.unique(labels, return_inverse=True)[1] for labels in y.T])
            self.n_classes = tuple(self.y.max(axis=0) + 1)
        else:
            self.y = y.astype(np.float64)
        self.rows = np.flatnonzero(weights)
        self.total_weight = weights.astype(np.longdouble).sum()
        self.repeats_rows = are_whole(weights) and self.total_weight < 2**31
        """Whether the weights are counts, so that their sums are exact."""
        self.groups = X.copy()
        """Splits fall between the distinct values of these."""
        for column, kind in enumerate(kinds):
            if model.max_bins and kind == "numeric":
                self.groups[:, column] = quantile_groups(X[:, column], table_weights, model.max_bins)
        self._read_limits(model, np.count_nonzero(table_weights), X.shape[1])

    def _read_limits(self, model, n_rows, n_columns):
        def row_count(size):
            return size if isinstance(size, int) else math.ceil(size * n_rows)

        self.min_leaf_rows, self.min_split_rows = map(
            row_count, (model.min_samples_leaf, model.min_samples_split)
        )
        self.min_leaf_weight = model.min_weight_fraction_leaf * self.total_weight
        exact = self.repeats_rows and are_whole(model.min_weight_fraction_leaf * 1024)
        self.leaf_weight_slack = 0 if exact else 1e-12 * self.min_leaf_weight
        self.directions = [0] * n_columns if model.monotonic_cst is None else model.monotonic_cst
        if isinstance(self.directions, dict):
            self.directions = [self.directions.get(column.name, 0) for column in self.schema]
        self.min_category_rows = model.min_samples_category
        self.min_decrease = model.min_impurity_decrease
        self.max_depth = model.max_depth or math.inf
        self.max_leaves = model.max_leaf_nodes or math.inf
        named = {None: n_columns, "sqrt": math.sqrt(n_columns), "log2": math.log2(n_columns)}
        drawn = model.max_features
        drawn = drawn * n_columns if isinstance(drawn, float) else named.get(drawn, drawn)
        self.n_drawn = min(max(1, int(drawn)), n_columns)
        self.lowest_column_wins = (
            model.random_state is None and self.n_drawn == n_columns and not hasattr(model, "estimators_")
        )
