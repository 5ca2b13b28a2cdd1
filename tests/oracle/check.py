"""A walk down a fitted tree that holds each node against brute force."""

from fractions import Fraction

import numpy as np

from tests.oracle.criteria import Node
from tests.oracle.problem import are_whole, problems_of
from tests.oracle.splits import all_splits, allowed, child_bounds, keeps_direction, may_be_split


def check_model(model, X, y, weights=None, kinds=None):
    """Assert that every tree of a fitted tree or forest is right. Returns the leaf of each (row, tree).

    A row that did not train a tree has the leaf -1. `problems_of` describes the arguments.
    """
    return np.column_stack([check_tree(*each) for each in problems_of(model, X, y, weights, kinds)])


def check_tree(tree, problem):
    leaf_of_row, depths = np.full(len(problem.X), -1), {}
    # Best-first growth reaches a node only through its ancestors, so a node's turn comes at the least
    # decrease on the path to it. No node left waiting may have an earlier turn than one that was split.
    last_turn_taken, first_turn_missed = np.inf, -np.inf
    stack = [(0, Node(problem, problem.rows), 0, np.inf, np.inf)]
    while stack:
        index, node, depth, turn_at_least, turn_at_most = stack.pop()
        assert index not in depths, f"node {index} has two parents"
        depths[index] = depth
        rows, share = node.rows, node.weight / problem.total_weight
        try:
            check_statistics(tree, index, node)
            if tree.children_left[index] == -1:
                assert (tree.children_right[index], tree.feature[index], tree.threshold[index]) == (
                    -1,
                    -2,
                    -2,
                )
                leaf_of_row[rows] = index
                decrease = share * (gain_passed_up(node, depth) - node.tolerance)
                if decrease > -np.inf and (decrease > problem.min_decrease or problem.min_decrease == 0):
                    assert tree.n_leaves == problem.max_leaves, f"a leaf, but a split decreases by {decrease}"
                    first_turn_missed = max(first_turn_missed, min(turn_at_least, decrease))
                continue
            assert may_be_split(node, depth), "split, though pure, too deep or too small"
            goes_left = route(tree, index, node)
            gain = check_split(tree.feature[index], goes_left, node)
            assert share * (gain + node.tolerance) >= problem.min_decrease, "split for too small a decrease"
        except AssertionError as error:
            error.add_note(f"at node {index}, depth {depth}, with the rows {rows}")
            raise
        turn_at_least = min(turn_at_least, share * (gain - node.tolerance))
        turn_at_most = min(turn_at_most, share * (gain + node.tolerance))
        last_turn_taken = min(last_turn_taken, turn_at_most)
        children = tree.children_left[index], tree.children_right[index]
        bounds = child_bounds(node, tree.feature[index], goes_left)
        for child, side, within in zip(children, (goes_left, ~goes_left), bounds, strict=True):
            stack.append(
                (int(child), Node(problem, rows[side], within), depth + 1, turn_at_least, turn_at_most)
            )
    assert sorted(depths) == list(range(tree.node_count)), "some nodes cannot be reached"
    assert tree.max_depth == max(depths.values())
    assert tree.n_leaves == len(set(leaf_of_row[problem.rows])) <= problem.max_leaves
    assert last_turn_taken >= first_turn_missed, "not grown best first"
    return leaf_of_row


def assert_near(name, found, expected, tolerance):
    """No float64 can be nearer than the step between subnormal numbers."""
    step = np.finfo(np.float64).smallest_subnormal
    assert np.all(np.abs(found - expected) <= tolerance + step), f"{name} is {found!r}, not {expected!r}"


def check_statistics(tree, index, node):
    problem, value = node.problem, node.value()
    assert tree.n_node_samples[index] == len(node.rows)
    slack = 0 if problem.repeats_rows else 4 * node.noise * node.weight
    assert_near("the weight", tree.weighted_n_node_samples[index], node.weight, slack)
    assert tree.value[index].shape == value.shape
    blur = 0
    if np.isfinite(node.bounds).any():
        held, blur = np.clip(value[0, -1], *node.bounds), 1e-12 * np.abs(problem.y).max()
        value = np.array([[1 - held, held] if problem.n_classes else [held]])
    if not node.varies.any():
        exact = value.round() if problem.n_classes and not blur else value
        assert_near("a pure node's value", tree.value[index], exact, blur)
        assert tree.impurity[index] == 0, "a pure node has impurity"
        return
    span = 1 if problem.n_classes else np.abs(node.channels).max(axis=0)[:, None]
    assert_near(
        "the value", tree.value[index], value, blur + 4 * node.noise * span + 2.0**-52 * np.abs(value)
    )
    assert tree.impurity[index] >= 0, "a negative impurity"
    # Poisson targets cannot be centred, so their losses are summed in fine units of the greatest target.
    floor = 2.0**-22 * node.sum_noise * np.max(span) if node.criterion == "poisson" else 0
    assert_near("the impurity", tree.impurity[index], node.impurity, node.tolerance + floor)


def gain_passed_up(node, depth):
    """The gain that a leaf gave up even on its worst draw of columns; -inf if it had to be a leaf."""
    if not may_be_split(node, depth):
        return -np.inf
    return least_gain_of_a_draw(all_splits(node), node.problem.n_drawn)


def least_gain_of_a_draw(columns, n_drawn):
    """Any `n_drawn` columns may be drawn, but if all are constant the draw goes on to one that is not."""
    varying = [splits.best for splits in columns if splits.n_groups > 1]
    return max(sorted(splits.best for splits in columns)[n_drawn - 1], min(varying, default=-np.inf))


def route(tree, index, node):
    """The rows that the node's split sends left, once its threshold or categories prove well placed."""
    problem, column = node.problem, tree.feature[index]
    assert 0 <= column < len(problem.kinds)
    values = problem.X[node.rows, column]
    missing, missing_left = np.isnan(values), bool(tree.missing_go_to_left[index])
    left_codes, right_codes = tree.levels_at(index)
    if problem.kinds[column] == "nominal":
        categories = np.array(problem.schema[column].levels, np.float64)
        listed = np.sort(categories[np.concatenate([left_codes, right_codes])])
        assert np.array_equal(listed, np.unique(values[~missing])), "not the node's categories"
        assert np.isnan(tree.threshold[index])
        goes_left = np.where(missing, missing_left, np.isin(values, categories[left_codes]))
    else:
        assert len(left_codes) == len(right_codes) == 0
        if tree.threshold[index] == -np.inf:  # a constraint may allow only this way round
            assert problem.directions[column] and missing_left, "the threshold is below every value"
        else:
            check_threshold(
                float(tree.threshold[index]), values[~missing], missing.any() and not missing_left
            )
        goes_left = np.where(missing, missing_left, values <= tree.threshold[index])
    groups = problem.groups[node.rows, column]
    assert goes_left.any() and not goes_left.all(), "a child is empty"
    assert not np.isin(groups[goes_left], groups[~goes_left]).any(), "a split inside a quantile group"
    if not missing.any():
        lead = node.terms[goes_left, 1].sum() - node.terms[~goes_left, 1].sum()
        if problem.repeats_rows or abs(lead) > 4 * node.noise * node.weight:
            assert missing_left == (lead > 0), "unseen missing values do not go to the heavier child"
    return goes_left


def check_threshold(threshold, values, missing_go_right):
    below, above = values[values <= threshold], values[values > threshold]
    if not len(above):
        assert threshold == np.inf and missing_go_right, "missing against the rest has an infinite threshold"
        return
    assert len(below), "the threshold is below every value"
    low, high = float(below.max()), float(above.min())
    middle = float((Fraction(low) + Fraction(high)) / 2)
    assert_near("the threshold", threshold, middle if middle < high else low, 0)


def check_split(column, goes_left, node):
    """Assert that the split is allowed, is the best, and comes first among its equals. Returns its gain."""
    problem, columns = node.problem, all_splits(node)
    sides = [node.terms[side].sum(axis=0)[None] for side in (goes_left, ~goes_left)]
    assert allowed(node, *sides, doubt=True).all(), "a child breaks a limit on leaves"
    assert keeps_direction(node, column, goes_left, doubt=True), "the split breaks a monotonic constraint"
    gain = node.plain_gain(goes_left)
    best = max(columns[column].best, least_gain_of_a_draw(columns, problem.n_drawn))
    assert gain >= best - node.tolerance, (
        f"column {column} gains {gain}, but the columns offer {[float(splits.best) for splits in columns]}"
    )
    for rival in range(column + 1) if problem.lowest_column_wins else [column]:
        splits = columns[rival]
        is_even = node.criterion == "absolute_error" and gain <= node.tolerance  # and not the earliest
        if rival == column and (splits.nominal or is_even):
            break
        for candidate in np.flatnonzero(splits.gains >= gain - node.tolerance):
            other = splits.goes_left(candidate)
            if rival == column and np.array_equal(other, goes_left):
                break
            assert not ties_exactly(node, other, goes_left), (
                f"column {column} won a tie with the earlier candidate {candidate} of column {rival}"
            )
    return gain


def ties_exactly(node, first, second):
    """Whether two splits are equal with no rounding to blame: the same rows, or the same whole numbers."""
    if np.array_equal(first, second) or np.array_equal(first, ~second):
        return True
    if not (node.problem.repeats_rows and are_whole(node.terms) and np.abs(node.terms).sum() < 2**16):
        return False
    if node.criterion == "absolute_error":
        return abs(np.diff(node.absolute_gains(np.array([first, second])))[0]) * node.weight < 1e-6
    if node.criterion in ("gini", "squared_error"):
        return node.exact_gain(first) == node.exact_gain(second)
    sums = node.terms[first, 1:].sum(axis=0)
    return any(np.array_equal(sums, node.terms[side, 1:].sum(axis=0)) for side in (second, ~second))
