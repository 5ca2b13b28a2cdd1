"""A tree as indented text."""

from collections.abc import Sequence
from typing import Any

from gpu_dtree.explain.outline import Entry, outline

_MAX_INDENT = 20
"""Deeper lines state their depth instead, so that a long chain's text is not mostly blanks."""


def export_text(
    estimator: Any,
    *,
    max_depth: int | None = 10,
    node: int = 0,
    tree: int = 0,
    feature_names: Sequence[str] | None = None,
    class_names: Sequence[Any] | None = None,
    max_levels: int | None = 10,
    digits: int | None = None,
) -> str:
    """One line a node: the test that leads to it, what it predicts, and its training rows.

    Parameters
    ----------
    max_depth : how many levels to show below `node`; None shows all.
    node : the node to start from.
    tree : which tree of a forest to show.
    feature_names, class_names : names to show in place of the model's own.
    max_levels : how many levels to list for each side of a nominal cut; None lists all.
    digits : significant digits of numeric thresholds; None gives as many as route every value rightly.
    """
    shown = outline(
        estimator,
        tree=tree,
        node=node,
        max_depth=max_depth,
        max_levels=max_levels,
        digits=digits,
        feature_names=feature_names,
        class_names=class_names,
    )
    lines = [shown.title] if shown.title else []
    rails: list[str] = []
    for entry in shown.entries:
        if entry.depth == 0:
            lines.append(_describe(entry))
            continue
        del rails[entry.depth - 1 :]
        deep = f"[depth {entry.depth}] " if len(rails) > _MAX_INDENT else ""
        branch = "`-- " if entry.is_last else "|-- "
        lines.append("".join(rails[:_MAX_INDENT]) + deep + branch + _describe(entry))
        rails.append("    " if entry.is_last else "|   ")
    return "\n".join(lines) + "\n"


def _describe(entry: Entry) -> str:
    condition = f"{entry.column} {entry.test}" if entry.test else entry.column
    hidden = f" ... {entry.hidden}" if entry.hidden else ""
    return f"{condition} -> {entry.prediction}; {entry.rows}{hidden}"
