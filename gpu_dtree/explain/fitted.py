"""What the text, the plot and the frames need to know of a fitted estimator."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from gpu_dtree.data.schema import Schema
from gpu_dtree.model.tree import Tree


@dataclass(frozen=True)
class Fitted:
    """The trees, with the names and parameters that say what their numbers mean."""

    trees: Sequence[Tree]
    is_forest: bool
    schema: Schema
    target_names: Sequence[str | None]
    classes: Sequence[Sequence[Any]]
    """Each output's classes; empty for regression."""
    criterion: str
    has_class_weight: bool
    is_monotonic: bool
    """If so, a node's value may be clipped, and then is not that of its rows."""
