"""Adding up nodes from their rows. The twin of kernels/tally.cu."""

from typing import Any, NamedTuple

import numpy as np

from gpu_dtree.backends import criteria
from gpu_dtree.backends.exact_math import exponent_of, times_power_of_two
from gpu_dtree.backends.records import LOSS_SCALE, SCORED_BITS, SPREAD_LOW_BITS, SUM_BITS, Nodes
from gpu_dtree.backends.task import Kind, Task, Weighting

_LEAST_FACTOR_EXPONENT = -1000


class Samples(NamedTuple):
    """Rows grouped by node, with the integers that each adds to its node."""

    rows: np.ndarray
    weights: np.ndarray | None
    mass: np.ndarray | None
    amounts: np.ndarray
    """(outputs, rows): fixed-point targets for means, and else classes."""

    def take(self, index: np.ndarray | slice) -> "Samples":
        def part(array: Any) -> Any:
            if array is None:
                return None
            return array[..., index] if isinstance(index, slice) else array.take(index, axis=-1)

        return Samples(*map(part, self))


def tally(
    task: Task, sizes: np.ndarray, rows: np.ndarray, weights: np.ndarray | None
) -> tuple[Nodes, Samples]:
    """The nodes that have `sizes` of `rows` each. The caller fills in their keys and roots."""
    nodes = Nodes.zeros(np, task, int(np.count_nonzero(sizes)))
    nodes.rows[:] = sizes[sizes > 0]
    segments = _Segments(nodes.rows.copy())
    mass = _weigh(nodes, segments, weights)
    amounts = task.targets.take(rows, axis=0).T
    if task.kind is Kind.MEANS:
        amounts = _add_means(nodes, segments, amounts, mass)
    else:
        _add_classes(nodes, segments, amounts, mass)
    if len(nodes) < len(sizes):
        filled, nodes = nodes, Nodes.zeros(np, task, len(sizes))
        nodes.words[sizes > 0] = filled.words
    return nodes, Samples(rows, weights, mass, amounts)


def impure(nodes: Nodes) -> np.ndarray:
    task = nodes.task
    if task.kind is Kind.BINARY:
        return (nodes.totals[:, 0] > 0) & (nodes.totals[:, 0] < nodes.mass)
    return np.count_nonzero(nodes.totals, axis=1) > (task.n_outputs if task.kind is Kind.CLASSES else 0)


def stretches(starts: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    """`arange(start, start + size)` for each pair, end to end."""
    return (starts - (np.cumsum(sizes) - sizes)).repeat(sizes) + np.arange(sizes.sum())


class _Segments:
    """Consecutive stretches of the last axis, none of them empty."""

    def __init__(self, sizes: np.ndarray) -> None:
        self.sizes, self._starts = sizes, np.cumsum(sizes) - sizes

    def reduce(self, ufunc: np.ufunc, values: np.ndarray) -> np.ndarray:
        return ufunc.reduceat(values, self._starts, axis=-1)

    def spread(self, values: np.ndarray) -> np.ndarray:
        return values.repeat(self.sizes, axis=-1)


def _weigh(nodes: Nodes, segments: _Segments, weights: np.ndarray | None) -> np.ndarray | None:
    if weights is None:
        nodes.mass[:] = nodes.rows
        return None
    if nodes.task.weighting is Weighting.REAL:
        heaviest = segments.reduce(np.maximum, weights)
        nodes.weight_exponent[:] = exponent_of(heaviest) + exponent_of(nodes.rows) - SUM_BITS
        weights = np.maximum(np.rint(times_power_of_two(weights, segments.spread(-nodes.weight_exponent))), 1)
    mass = weights.astype(np.int64)
    nodes.mass[:] = segments.reduce(np.add, mass)
    return mass


def _add_classes(nodes: Nodes, segments: _Segments, labels: np.ndarray, mass: np.ndarray | None) -> None:
    task = nodes.task
    if task.kind is Kind.BINARY:
        nodes.totals[:, 0] = segments.reduce(np.add, labels[0] if mass is None else labels[0] * mass)
        return
    first = segments.spread(np.arange(len(nodes)) * task.n_channels)
    totals = np.zeros(nodes.totals.size, np.int64)
    for output in labels:
        np.add.at(totals, first + output, 1 if mass is None else mass)
    nodes.totals[:] = totals.reshape(nodes.totals.shape)
    present = np.flatnonzero(totals)
    node = present // task.n_channels
    terms = criteria.class_term(task, totals[present], criteria.mass_unit(task, nodes.mass[node]))
    nodes.squares[: len(terms)] = np.add.reduceat(terms, node.searchsorted(np.arange(len(nodes))), axis=1)


def _add_means(nodes: Nodes, segments: _Segments, targets: np.ndarray, mass: np.ndarray | None) -> np.ndarray:
    task = nodes.task
    _choose_scales(nodes, segments.reduce(np.minimum, targets).T, segments.reduce(np.maximum, targets).T)
    factors = segments.spread(nodes.factors.T)
    units = targets - segments.spread(nodes.origins.T)
    units = times_power_of_two(units, segments.spread(-nodes.target_exponent)) / factors
    copies: Any
    # A whole weight multiplies what was already rounded, so that it equals repeated rows exactly.
    if task.weighting is Weighting.REAL:
        assert mass is not None
        scale, copies = mass.astype(np.float64), 1
    else:
        scale, copies = segments.spread(np.ldexp(1.0, nodes.amount_bits)), 1 if mass is None else mass
    amounts = np.maximum(np.rint(units * scale), units > 0).astype(np.int64) * copies
    nodes.totals[:] = segments.reduce(np.add, amounts).T
    if criteria.is_truncated(task):
        nodes.shift[:] = np.maximum(exponent_of(nodes.totals[:, 0]) - SCORED_BITS, 0)

    losses = criteria.row_loss(task, units, segments.spread(criteria.unit_means(nodes).T), factors)
    loss = sum(losses[1:], losses[0]) / (LOSS_SCALE * task.n_outputs) * scale
    high = loss.astype(np.int64)
    low = np.rint((loss - high) * 2.0**SPREAD_LOW_BITS).astype(np.int64)
    nodes.spread_high[:] = segments.reduce(np.add, high * copies)
    nodes.spread_low[:] = segments.reduce(np.add, low * copies)
    return amounts


def _choose_scales(nodes: Nodes, least: np.ndarray, greatest: np.ndarray) -> None:
    task = nodes.task
    origins = least + 0.0
    if task.logarithmic:  # Poisson depends on where zero is; an output that is constant gains nothing
        origins[greatest > least] = 0.0
    ranges = greatest - origins
    nodes.origins[:] = origins
    nodes.target_exponent[:] = exponent_of(ranges.max(axis=1))
    lag = np.clip(exponent_of(ranges) - nodes.target_exponent[:, None], _LEAST_FACTOR_EXPONENT, 0)
    nodes.factors[:] = np.ldexp(1.0, lag)
    if task.weighting is not Weighting.REAL:
        nodes.amount_bits[:] = SUM_BITS - exponent_of(nodes.mass)
