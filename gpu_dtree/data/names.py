"""Columns by name: what they are called, which are declared nominal, and whether they are those of fit."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from gpu_dtree.arrays import on_device, to_host
from gpu_dtree.data.frames import column_labels, is_series


def feature_names(X: Any) -> np.ndarray | None:
    """`feature_names_in_` for X: None unless it is a frame with at least one name that is a string."""
    labels = column_labels(X) or []
    named = any(isinstance(label, str) for label in labels)
    return np.array([str(label) for label in labels], object) if named else None


def target_names(y: Any, n_outputs: int) -> tuple[str | None, ...]:
    """`target_names_` for y as the user gave it: each output's name, or None if it has none that is text."""
    labels = column_labels(y) or [getattr(y, "name", None) if is_series(y) else None] * n_outputs
    return tuple(str(label) if isinstance(label, str) and label else None for label in labels)


def declared_nominal(categorical_features: Any, names: Sequence[str]) -> np.ndarray:
    """A mask of the columns that `categorical_features` lists."""
    if categorical_features is None or is_from_dtype(categorical_features):
        return np.zeros(len(names), bool)
    return listed_columns(categorical_features, names, "categorical_features", "'from_dtype', None,")


def listed_columns(given: Any, names: Sequence[str], argument: str, or_else: str = "None") -> np.ndarray:
    """A mask of the columns that `argument` lists by name, by index or in a mask."""
    mask, listed = np.zeros(len(names), bool), to_host(given) if on_device(given) else given
    entries = np.asarray(listed, object)
    types = {np.dtype(type(entry)).kind for entry in entries.flat}
    if entries.ndim != 1 or not (types <= {"b"} or types <= {"U"} or types <= {"i", "u"}):
        raise ValueError(
            f"{argument} must be {or_else} or a list that holds only column names, only "
            f"indices or only booleans, but is {given!r}."
        )
    if types == {"b"}:
        if len(entries) != len(names):
            raise ValueError(
                f"{argument} is a mask of {len(entries)} entries, but X has {len(names)} columns. "
                "Give one entry for each column."
            )
        return entries.astype(bool)
    known = set(names) if types == {"U"} else range(-len(names), len(names))
    if unknown := [entry for entry in entries if entry not in known]:
        raise ValueError(
            f"{argument} lists {unknown}, which X does not have. Use indices below {len(names)}, "
            f"or names such as {list(names[:5])}."
        )
    if types == {"U"}:
        return np.isin(np.array(names), entries.astype(str))
    mask[entries.astype(np.intp)] = True
    return mask


def is_from_dtype(categorical_features: Any) -> bool:
    return isinstance(categorical_features, str) and categorical_features == "from_dtype"


def check_names(given: Sequence[str], fitted: Sequence[str], strict: bool) -> None:
    """Refuse columns in another order and, if `strict`, other columns. The wording is what tools match on."""
    unseen, lacking = sorted(set(given) - set(fitted)), sorted(set(fitted) - set(given))
    if list(given) == list(fitted) or (not strict and (unseen or lacking)):
        return
    lines = ["The feature names should match those that were passed during fit."]
    for heading, names in ("unseen at fit time", unseen), ("seen at fit time, yet now missing", lacking):
        if names:
            lines += [f"Feature names {heading}:", *(f"- {name}" for name in names[:5])]
            lines += ["- ..."] if len(names) > 5 else []
    if not unseen and not lacking:
        lines.append("Feature names must be in the same order as they were in fit.")
    raise ValueError("\n".join([*lines, "Give X the columns of fit, in their order."]))
