"""The criteria: from a node's integer sums to scores, gains, impurities and values.

A score ranks the cuts of one node. It is never negative, and `gain` turns it into the fall in
impurity. kernels/criteria.cuh repeats the scores operation for operation, so that
they round alike. The formulas treat both sides alike, so a cut and its mirror image tie exactly.

Below, L and R are a channel's sums on the left and right, T is their total, and Wl, Wr and W are
the masses.
"""

from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

import numpy as np

from gpu_dtree.arrays import Array, namespace_of
from gpu_dtree.backends.exact_math import LN2, exponent_of, log, sum_rows, times_power_of_two
from gpu_dtree.backends.records import LOSS_SCALE, SPREAD_LOW_BITS, SUM_BITS, Nodes
from gpu_dtree.backends.task import Kind, Task, Weighting

NO_CUT = -1.0
"""The score of a place where no cut may fall."""

_TINY = 1e-300
_ENTROPY_HEADROOM = 6
"""Bits for the size of an entropy in nats, on both sides of a cut."""
_INEXACT_BITS = SUM_BITS - 52
"""The low bits of a mass that could round it up to a power of two as a float64."""


class Channel(NamedTuple):
    """One channel at a set of cuts. The fields broadcast."""

    left: Array
    total: Array
    factor: Array | None = None
    shift: Array | None = None


def channel_of(nodes: Nodes, index: int, left: Array, spread: Callable[[Array], Array]) -> Channel:
    """Channel `index`, where `spread` lays an array by node out like `left`."""
    task = nodes.task
    return Channel(
        left,
        spread(nodes.totals[:, index]),
        spread(nodes.factors[:, index]) if task.n_outputs > 1 else None,
        spread(nodes.shift) if is_truncated(task) else None,
    )


def is_truncated(task: Task) -> bool:
    """Whether the task's nodes have a `shift`."""
    whole_means = task.kind is Kind.MEANS and task.weighting is not Weighting.REAL
    return whole_means and task.n_outputs == 1 and not task.logarithmic


# Two classes, and means


def channel_score(
    task: Task, channels: Iterable[Channel], left_mass: Array, mass: Array, log: Callable = log
) -> Array:
    """The score of cuts with mass on both sides. A quicker `log` gives an estimate."""
    xp = namespace_of(left_mass)
    weights = left_mass.astype(np.float64), (mass - left_mass).astype(np.float64)
    if task.kind is Kind.BINARY and task.logarithmic:
        [second] = channels
        channels = [second, Channel(left_mass - second.left, mass - second.total)]
    score: Array = None
    forbidden: Array = False
    for channel in channels:
        if task.logarithmic:
            term = _likelihood(channel, *weights, mass.astype(np.float64), log)
        else:
            term = squared_imbalance(channel, *weights)
        if channel.factor is not None:
            term *= channel.factor
        if not task.logarithmic:
            term *= term
        elif task.kind is Kind.MEANS:  # a Poisson mean must stay positive
            forbidden = ((channel.left == 0) != (channel.left == channel.total)) | forbidden
        score = term if score is None else xp.add(score, term, out=score)
    if not task.logarithmic:
        score /= weights[0] * weights[1]
        return score
    xp.maximum(score, 0.0, out=score)
    return score if forbidden is False else xp.where(forbidden, NO_CUT, score)


def squared_imbalance(channel: Channel, left_weight: Array, right_weight: Array) -> Array:
    """2 (L Wr - R Wl), whose square over Wl Wr scores Gini and squared error.

    With a shift, L - R is first rounded towards zero to as many bits as float64 carries through
    to the score. A different L - R then always means a different score, which lets the GPU rank
    the features at one position by L - R alone.
    """
    if channel.shift is None:
        left, right, two = channel.left, channel.total - channel.left, 2.0
    else:
        low_bits = (1 << channel.shift) - 1
        lead = channel.left + (channel.left - channel.total)
        lead += (lead >> 63) & low_bits
        lead &= ~low_bits
        left, right, two = channel.total + lead, channel.total - lead, 1.0
    imbalance = left * (two * right_weight)
    imbalance -= right * (two * left_weight)
    return imbalance


def _likelihood(
    channel: Channel, left_weight: Array, right_weight: Array, weight: Array, log: Callable
) -> Array:
    """L log((L / Wl) / (T / W)), plus the same on the right."""
    xp = namespace_of(channel.left)
    total = channel.total.astype(np.float64)

    def side(amount: Array, side_weight: Array) -> Array:
        ratio = amount * weight / (side_weight * xp.maximum(total, 1.0))
        return side_weight * (total / weight) * _deviance(ratio, log)

    return side(channel.left, left_weight) + side(channel.total - channel.left, right_weight)


def _deviance(ratio: Array, log: Callable) -> Array:
    """r log r - (r - 1). The linear parts sum to 0 over a node, and keep the digits of an r near 1."""
    return ratio * log(namespace_of(ratio).maximum(ratio, _TINY)) - (ratio - 1.0)


def row_loss(task: Task, unit: Array, mean: Array, factor: Array) -> Array:
    """One target's share of a regression impurity, with targets in [0, 1)."""
    if not task.logarithmic:
        error = (unit - mean) * factor
        return error * error
    xp = namespace_of(unit)
    return xp.maximum(mean * _deviance(unit / xp.maximum(mean, _TINY), log), 0.0) * factor


# Many classes


def term_scale(task: Task) -> float:
    """What makes `class_term` an integer."""
    headroom = task.n_outputs.bit_length() + _ENTROPY_HEADROOM * task.logarithmic
    return 2.0 ** (SUM_BITS - headroom)


def mass_unit(task: Task, mass: Array) -> Array | float:
    """What brings every mass within a node to at most 1."""
    if task.weighting is not Weighting.REAL:
        return 2.0 ** -task.max_mass.bit_length()
    if task.logarithmic:
        return 1.0 / mass.astype(np.float64)
    bit_length = exponent_of(mass >> _INEXACT_BITS) + _INEXACT_BITS
    return times_power_of_two(namespace_of(mass).ones(mass.shape), -bit_length)


def n_limbs(task: Task) -> int:
    """How many integers hold a `class_term`. A light side's squares would vanish in one."""
    return 2 if task.weighting is Weighting.REAL and not task.logarithmic else 1


def low_limb_scale(task: Task) -> float:
    return 2.0 ** (SUM_BITS - task.n_channels.bit_length())


def class_term(task: Task, amount: Array, unit: Array | float) -> Array:
    """The square, or x log x, of a class's mass, as integers: limbs along a new first axis.

    Moving a row across a cut changes one term a side, so sums of terms can be scanned in a time
    that does not depend on the number of classes.
    """
    if not task.logarithmic and task.weighting is not Weighting.REAL:
        return (amount * amount)[None]
    xp = namespace_of(amount)
    if task.logarithmic:
        share = amount * unit
        return xp.rint(share * log(xp.maximum(amount, 1) * unit) * term_scale(task)).astype(np.int64)[None]
    top, bottom = _square(amount * xp.asarray(unit * 2.0**SUM_BITS).astype(np.int64))
    spare = task.n_outputs.bit_length() - 1
    dropped = spare + 1 + task.n_channels.bit_length()
    bottom >>= dropped
    if spare:
        bottom |= (top & (1 << spare) - 1) << 62 - dropped
        top >>= spare
    return xp.stack([top, bottom])


def _square(x: Array) -> tuple[Array, Array]:
    """The exact square of 61-bit integers: the part from 2**62 up, and the part below. It overwrites `x`."""
    half = (1 << 31) - 1
    top = x >> 31
    x &= half
    middle = top * x
    middle <<= 1
    x *= x
    middle += x >> 31
    top *= top
    top += middle >> 31
    middle &= half
    middle <<= 31
    x &= half
    x |= middle
    return top, x


def _from_limbs(task: Task, terms: Array) -> Array:
    return terms[0] if len(terms) == 1 else terms[0] + terms[1] * (1 / low_limb_scale(task))


def term_table(xp: Any, task: Task) -> Array | None:
    """`class_term` of every possible mass, where that is dear to compute and short to list."""
    dear = task.kind is Kind.CLASSES and task.logarithmic and task.weighting is not Weighting.REAL
    if not dear or task.max_mass > max(4 * len(task.targets), 1 << 12):
        return None
    return class_term(task, xp.arange(task.max_mass + 1, dtype=np.int64), mass_unit(task, None))


def gini_score(
    task: Task, left_terms: Array, right_terms: Array, squares: Array, left_mass: Array, mass: Array
) -> Array:
    left_weight, right_weight = left_mass.astype(np.float64), (mass - left_mass).astype(np.float64)
    score = _from_limbs(task, left_terms) * right_weight
    score += _from_limbs(task, right_terms) * left_weight
    score /= left_weight * right_weight
    score -= _from_limbs(task, squares) / mass
    return namespace_of(score).maximum(score, 0.0, out=score)


def entropy_score(task: Task, change: Array, term: Callable, left_mass: Array, mass: Array) -> Array:
    """`change` is both sides' terms less the node's; `term` is `class_term` within the node."""
    score = change[0] - task.n_outputs * (term(left_mass)[0] + term(mass - left_mass)[0] - term(mass)[0])
    return namespace_of(score).maximum(score, 0).astype(np.float64)


# Any kind


def score_of_sums(nodes: Nodes, left_mass: Array, left: Array, totals: Array) -> Array:
    """Score cuts given in full: `left_mass` is (nodes, cuts), `left` (channels, nodes, cuts).

    `totals` is (channels, nodes); classes that a node lacks may be left out of both.
    """
    task, mass = nodes.task, nodes.mass[:, None]
    if task.kind is not Kind.CLASSES:
        channels = (channel_of(nodes, c, left[c], lambda a: a[:, None]) for c in range(task.n_channels))
        return channel_score(task, channels, left_mass, mass)

    def term(amount: Array) -> Array:
        return class_term(task, amount, mass_unit(task, mass))

    sides = term(left).sum(axis=1), term(totals[:, :, None] - left).sum(axis=1)
    squares = nodes.squares[: n_limbs(task), :, None]
    if task.logarithmic:
        return entropy_score(task, sides[0] + sides[1] - squares, term, left_mass, mass)
    return gini_score(task, sides[0], sides[1], squares, left_mass, mass)


def gain(nodes: Nodes, score: Array, in_units_of: Nodes | None = None) -> Array:
    """Each node's impurity, less the weighted mean of its children's after a cut with `score`.

    With targets measured in the range of another node's, the gains of tiny targets do not underflow.
    """
    task, mass = nodes.task, nodes.mass.astype(np.float64)
    if task.kind is Kind.CLASSES:
        unit = mass_unit(task, nodes.mass)
        if task.logarithmic:
            score = score / (unit * term_scale(task))
        elif task.weighting is Weighting.REAL:
            score = score / (unit * unit * term_scale(task))
    elif not task.logarithmic:
        score = score / (mass * (2.0 if task.kind is Kind.BINARY else 4.0))
    score = score / (mass * task.n_outputs)
    if task.kind is Kind.MEANS:
        unit = 0 if in_units_of is None else in_units_of.target_exponent
        return times_power_of_two(
            score, (nodes.target_exponent - unit - nodes.amount_bits) * _loss_degree(task)
        )
    return score / LN2 if task.logarithmic else score


def _loss_degree(task: Task) -> int:
    """The power of the target's unit in which a regression loss is measured."""
    return 1 if task.logarithmic else 2


def weight(nodes: Nodes) -> Array:
    if nodes.task.weighting is Weighting.REAL:
        return times_power_of_two(nodes.mass, nodes.weight_exponent)
    return nodes.mass.astype(np.float64)


def unit_means(nodes: Nodes) -> Array:
    """The mean targets, on the node's scale of [0, 1)."""
    return times_power_of_two(nodes.totals / nodes.mass[:, None], -nodes.amount_bits[:, None])


def describe(nodes: Nodes) -> tuple[Array, Array]:
    """The nodes' `value`, shaped as in a tree, and `impurity`."""
    return _describe_means(nodes) if nodes.task.kind is Kind.MEANS else _describe_classes(nodes)


def _describe_means(nodes: Nodes) -> tuple[Array, Array]:
    exponent = nodes.target_exponent
    value = nodes.origins + times_power_of_two(unit_means(nodes) * nodes.factors, exponent[:, None])
    spread = (nodes.spread_high + nodes.spread_low * 2.0**-SPREAD_LOW_BITS) * LOSS_SCALE / nodes.mass
    return value[:, :, None], times_power_of_two(
        spread, exponent * _loss_degree(nodes.task) - nodes.amount_bits
    )


def _describe_classes(nodes: Nodes) -> tuple[Array, Array]:
    task, xp, mass = nodes.task, namespace_of(nodes.words), nodes.mass[:, None]
    totals = nodes.totals
    if task.kind is Kind.BINARY:
        totals = xp.concatenate([mass - totals, totals], axis=1)[:, : task.n_classes[0]]
    shares = totals / mass
    if task.logarithmic:
        impurity = sum_rows(shares * log(mass / xp.maximum(totals, 1))) / (LN2 * task.n_outputs)
    else:
        impurity = sum_rows(shares * ((mass - totals) / mass)) / float(task.n_outputs)
    if len(set(task.n_classes)) == 1:
        return shares.reshape(len(nodes), task.n_outputs, -1), impurity
    value = xp.zeros((len(nodes), task.n_outputs, max(task.n_classes)))
    first = 0
    for output, count in enumerate(task.n_classes):
        value[:, output, :count] = shares[:, first : first + count]
        first += count
    return value, impurity
