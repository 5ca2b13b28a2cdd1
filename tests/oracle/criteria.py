"""Impurity and gain, straight from their definitions."""

from fractions import Fraction

import numpy as np

WIDE = np.longdouble
ROUNDING = 2.0**-50
"""A few float64 roundings."""
FIXED_POINT = 2.0**-58
"""A few units of the 61-bit integers in which a node's sums are kept."""
NEAR_HALF = 2.0**-40
"""Two weights that differ by this share of their sum balance."""


def weighted_median(values, weights):
    """The middle of the values that leave at most half of the weight on either side."""
    order = np.argsort(values)
    values, weights = values[order], weights[order].astype(WIDE)
    half = weights.sum() * (1 - NEAR_HALF) / 2
    return (values[weights.cumsum() >= half][0] + values[::-1][weights[::-1].cumsum() >= half][0]) / 2


def weighted_mean(values, weights):
    return weights @ values / weights.sum()


def x_log_ratio(x, y):
    """x log(x / y), and 0 where x is."""
    with np.errstate(divide="ignore", invalid="ignore"):
        return np.where(x > 0, x * np.where(x > y / 2, np.log1p((x - y) / y), np.log(x / y)), 0)


class Node:
    """Some rows of a problem. `terms` has a line for each, and the sum of any lines describes that set.

    A line is 1, the weight, then the weight times each channel. A channel is an output's target or, in
    classification, 1 for the rows of one class of one output.
    """

    def __init__(self, problem, rows, bounds=(-np.inf, np.inf)):
        self.bounds = bounds
        """Between which monotonic constraints keep the node's value."""
        self.problem, self.rows, self.criterion = problem, rows, problem.criterion
        self.y, weights = problem.y[rows], problem.weights[rows].astype(WIDE)
        self.n_outputs = self.y.shape[1]
        self.varies = (self.y != self.y[0]).any(axis=0)
        self.weight = weights.sum()
        self.shares = weights / self.weight
        if problem.n_classes:
            self.channels = np.hstack([y[:, None] == np.unique(y) for y in self.y.T]).astype(WIDE)
        elif self.criterion in ("squared_error", "absolute_error"):
            self.channels = self.y.astype(WIDE) - self.y[weights.argmax()]
        else:
            self.channels = self.y.astype(WIDE) * self.varies  # or a constant output would add its rounding
        self.terms = np.column_stack([np.ones(len(rows), WIDE), weights, weights[:, None] * self.channels])
        self.means = self.shares @ self.channels
        if self.criterion == "absolute_error":
            self.impurity = self.shares @ np.abs(self.y.astype(WIDE) - self.value()[:, 0]).mean(axis=1)
        else:
            self.impurity = (
                self.shares @ self._loss(self.channels, self.means) if self.varies.any() else WIDE(0)
            )
        # Each row, or each repeat of one, is rounded to a unit of the greatest sum that so many could reach.
        repeats = self.weight if problem.repeats_rows else len(rows) ** 2 * self.shares.max()
        self.sum_noise = FIXED_POINT * repeats
        self.noise = ROUNDING + self.sum_noise
        self.tolerance = 1e-12 * self.impurity + self._noise_in_impurity()

    def _loss(self, observed, predicted):
        """The impurity is the weighted mean of this about the mean. Gini is the variance of 0s and 1s."""
        if self.criterion in ("gini", "squared_error"):
            loss = (observed - predicted) ** 2
        elif self.criterion == "entropy":
            loss = x_log_ratio(observed, predicted) / np.log(WIDE(2))
        elif self.criterion == "gamma":
            with np.errstate(invalid="ignore"):  # a constant output's channel is 0
                ratio = np.where(predicted > 0, observed / predicted, 1)
            loss = ratio - 1 - np.log(ratio)
        else:
            loss = x_log_ratio(observed, predicted) - (observed - predicted)
        return loss.sum(axis=-1) / self.n_outputs

    def _noise_in_impurity(self):
        span = np.ptp(self.channels, axis=0).max()
        if self.criterion == "squared_error":
            return self.sum_noise * span**2
        if self.criterion == "absolute_error":
            return 4 * self.noise * span + 2 * NEAR_HALF * self.impurity
        if self.criterion == "gini":
            return self.noise
        if self.criterion == "gamma":  # a unit is coarsest against the least target
            return 64 * self.noise * (self.y.max(axis=0) / self.y.min(axis=0)).max()
        # A logarithm is at most about 64. And the mean of a side that weighs only a few units is coarse.
        coarseness = min(1, self.sum_noise / self.shares.min())
        return 64 * self.noise * span + self.sum_noise * coarseness * self.channels.max()

    def gains(self, left, right):
        """The impurity less the children's, for each pair of sums.

        For each of the losses that is the weighted loss of the children's means about the node's.
        """
        return sum(
            side[:, 1] / self.weight * self._loss(side[:, 2:] / side[:, 1:2], self.means)
            for side in (left, right)
        )

    def absolute_gains(self, goes_left):
        """For a matrix with a line for each split. Each side tries every target for its value."""
        gains = np.full(len(goes_left), self.impurity)
        for y in self.channels.T:
            errors = self.shares[:, None] * np.abs(y[:, None] - np.unique(y))
            gains -= sum((side @ errors).min(axis=1) for side in (goes_left, ~goes_left)) / self.n_outputs
        return gains

    def plain_gain(self, goes_left):
        """The same for one split, the long way round."""
        children = Node(self.problem, self.rows[goes_left]), Node(self.problem, self.rows[~goes_left])
        return self.impurity - sum(child.weight * child.impurity for child in children) / self.weight

    def exact_gain(self, goes_left):
        """A fraction that orders splits as their Gini or variance gain does. All terms must be whole."""
        sides = (self.terms[side].sum(axis=0) for side in (goes_left, ~goes_left))
        return sum(Fraction(sum(int(each) ** 2 for each in sums[2:]), int(sums[1])) for sums in sides)

    def child_values(self, goes_left):
        """What a monotonic constraint compares: each side's mean, median or share of class 1."""
        average = weighted_median if self.criterion == "absolute_error" else weighted_mean
        return [average(self.y[side, 0], self.shares[side]) for side in (goes_left, ~goes_left)]

    def value(self):
        """Class shares, means or medians, in the shape of a line of `tree_.value`."""
        if self.criterion == "absolute_error":
            return np.array([[weighted_median(y, self.shares)] for y in self.y.T])
        if not self.problem.n_classes:
            return (self.y[0] + self.shares @ (self.y.astype(WIDE) - self.y[0]))[:, None]
        classes = np.arange(max(self.problem.n_classes))
        return np.array([self.shares @ (y[:, None] == classes) for y in self.y.T])
