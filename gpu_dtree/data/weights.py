"""Checks on row weights, and the class weights that multiply them."""

import math
from dataclasses import replace
from typing import Any

import numpy as np

from gpu_dtree.arrays import Array, beside, device_of, namespace_of, to_host
from gpu_dtree.data.matching import NUMBER_TYPES
from gpu_dtree.data.table import Targets


def check_weights(weights: Array, subject: str) -> Array:
    """`weights`, once they are known to be finite, non-negative and not all zero."""
    low, high = float(weights.min()), float(weights.max())
    if math.isnan(low) or math.isnan(high):
        raise ValueError(f"Input {subject} contains NaN. Give those rows a weight; 0 leaves a row out.")
    if low < 0:
        raise ValueError(
            f"Negative values in data: {subject} contains a negative weight, {low}. Use 0 or more."
        )
    if math.isinf(high * len(weights)):
        raise ValueError(
            f"Input {subject} contains infinity, or weights too large to add up. Scale them down."
        )
    if high == 0:
        raise ValueError(f"{subject} gives every row a weight of zero. At least one must be non-zero.")
    return weights


def total_weights(weights: Array, codes: Array | None = None, n_codes: int = 1) -> np.ndarray:
    """The sum of the weights of each code, or of all, with the same bits on any device and in any order.

    Weights are divided into slices of so few bits that each slice's sum is exact.
    """
    xp, totals = namespace_of(weights), np.zeros(n_codes)
    bits = 53 - len(weights).bit_length()
    with device_of(weights):
        while (largest := float(weights.max())) > 0:
            unit = max(math.ldexp(1.0, math.frexp(largest)[1] - bits), math.ulp(0.0))
            part = xp.floor(weights / unit) * unit
            totals += to_host(part.sum()) if codes is None else _sum_by_code(part, codes, n_codes)
            weights = weights - part
    return totals


def weigh_classes(targets: Targets, classes: list[np.ndarray], class_weight: Any) -> Targets:
    """`targets` with each row's weight multiplied by that of its class in every output."""
    if class_weight is None:
        return targets
    codes, given = targets.values, targets.weights
    if given is not None:
        codes, given = beside(codes, given)
    xp, weights = namespace_of(codes), given
    with device_of(codes), np.errstate(over="ignore", invalid="ignore"):
        for output, choice in enumerate(_for_each_output(class_weight, len(classes))):
            column, labels = codes[:, output], classes[output]
            factors = (
                _balance(column, len(labels), given) if choice == "balanced" else _listed(choice, labels)
            )
            of_row = xp.asarray(factors)[column]
            weights = of_row if weights is None else weights * of_row
        subject = "class_weight" if given is None else "class_weight times sample_weight"
        return replace(targets, weights=check_weights(weights, subject))


def _sum_by_code(values: Array, codes: Array, n_codes: int) -> np.ndarray:
    """`bincount`, whose checks CuPy takes seconds to compile."""
    xp = namespace_of(values)
    totals = xp.zeros(n_codes)
    xp.add.at(totals, codes, values)
    return to_host(totals)


def _for_each_output(class_weight: Any, n_outputs: int) -> list[Any]:
    if isinstance(class_weight, str):
        return [class_weight] * n_outputs
    choices = class_weight if isinstance(class_weight, list) else [class_weight]
    if len(choices) != n_outputs or not all(isinstance(choice, dict) for choice in choices):
        raise ValueError(
            "The number of elements in class_weight should match number of outputs. "
            f"y has {n_outputs}, so give 'balanced' or a list of as many dicts."
        )
    return choices


def _balance(codes: Array, n_classes: int, weights: Array | None) -> np.ndarray:
    """Factors that give every class the same total weight, and keep the sum of all."""
    if weights is None:
        totals = _sum_by_code(namespace_of(codes).ones(len(codes)), codes, n_classes)
    else:
        totals = total_weights(weights, codes, n_classes)
    share = totals.sum() / np.count_nonzero(totals)
    return np.divide(share, totals, out=np.zeros(n_classes), where=totals > 0)


def _listed(class_weight: dict[Any, float], classes: np.ndarray) -> np.ndarray:
    """A class that is not listed weighs 1, unless a key that is no class points to a mistake."""
    labels = classes.tolist()
    unlisted = [each for each in labels if each not in class_weight]
    strangers = set(class_weight) - set(labels)
    if unlisted and strangers:
        raise ValueError(
            f"The classes, {unlisted[:10]}, are not in class_weight, which has the keys "
            f"{sorted(strangers, key=str)[:10]} instead. Use the labels of y as keys."
        )
    if not all(isinstance(weight, NUMBER_TYPES) for weight in class_weight.values()):
        raise ValueError("class_weight holds a weight that is not a number. Map each label to a number.")
    factors = np.array([class_weight.get(label, 1.0) for label in labels], np.float64)
    return check_weights(factors, "class_weight")
