"""The methods that explain a fitted model."""

from collections.abc import Callable
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np
from sklearn.base import is_classifier

from gpu_dtree.arrays import Array, on_device, to_host
from gpu_dtree.backends import select_backend
from gpu_dtree.explain import frames, shapley, text, tree_plot
from gpu_dtree.explain.fitted import Fitted
from gpu_dtree.explain.outline import Options

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure


class ExplainMixin:
    _snapshot: Callable[[], Any]

    def export_text(self, **options: Any) -> str:
        """One line a node: the condition that leads to it, what it predicts, and its training rows.

        Parameters
        ----------
        max_depth : int or None, default=10
            How many levels to show below `node`; None shows all.
        node : int, default=0
            The node to start from.
        tree : int, default=0
            Which tree of a forest to show.
        feature_names, class_names, target_names : list or None
            Names to show in place of the model's own.
        max_levels : int or None, default=10
            How many categories to list for a branch, and how many classes in `counts`; None lists all.
        digits : int or None
            Significant digits of thresholds and means. None keeps thresholds exact.
        counts, impurity : bool, default=False
            Add each node's rows (or weight) by class, and its impurity.
        """
        return text.export_text(_fitted(self), Options(**options))

    def plot(self, *, ax: "Axes | None" = None, **options: Any) -> "Figure":
        """Draw the top of the tree with matplotlib, on a new figure or scaled to fit `ax`.

        The options are those of `export_text`, with the defaults `max_depth=3`, `max_levels=4` and
        `digits=6`. Drawing stops at 12 levels or 64 branches, whatever `max_depth` says.
        """
        return tree_plot.plot_tree(_fitted(self), replace(tree_plot.DEFAULTS, **options), ax)

    def rules(self, *, max_levels: int | None = None, digits: int | None = None) -> "pd.DataFrame":
        """A pandas frame with a row for each leaf: its conditions, merged by column, and its prediction.

        `rows` counts the leaf's training rows, and `share` is their share of the tree's.
        `max_levels` and `digits` shorten the conditions, as in `export_text`.
        """
        options = Options(max_levels=max_levels, digits=digits)
        return frames.rules(_fitted(self), options.max_levels, options.digits)

    def to_frame(self) -> "pd.DataFrame":
        """A pandas frame with a row for each node of each tree."""
        return frames.to_frame(_fitted(self))

    def shap_values(self, X: Any) -> Array | list[Array]:
        """What each column adds to each row's prediction: exact path-dependent TreeSHAP.

        Summed over the columns and added to `expected_value_`, they give `predict_proba`, or a regressor's
        `predict`. The shape is theirs with an axis for the columns after the rows: (rows, columns),
        (rows, columns, classes or outputs), or a list of those for a classifier with several outputs.
        """
        model = self._snapshot()
        table, trees = model._read_as_fitted(X), model._trees()
        backend = select_backend(model.device, table, len(trees))
        values = shapley.shap_values(backend, trees, table, is_classifier(model), model._n_threads())
        return _by_output(model, values if on_device(X) else to_host(values))

    @property
    def expected_value_(self) -> Any:
        """The mean prediction over the training rows, by weight, from which `shap_values` start."""
        model = self._snapshot()
        return _by_output(model, shapley.expected_value(model._trees()))


def _fitted(estimator: Any) -> Fitted:
    model = estimator._snapshot()
    constraints = getattr(model, "monotonic_cst", None)
    directions = list(constraints.values()) if isinstance(constraints, dict) else constraints
    return Fitted(
        trees=model._trees(),
        is_forest=hasattr(model, "estimators_"),
        schema=model.schema_,
        target_names=model.target_names_,
        classes=model._classes() if is_classifier(model) else [],
        criterion=model.criterion,
        has_class_weight=getattr(model, "class_weight", None) is not None,
        is_monotonic=bool(np.any(directions)),
    )


def _by_output(model: Any, values: Array) -> Any:
    """From last axes of (outputs, classes or 1) to those of `predict_proba`, or a regressor's `predict`."""
    if not is_classifier(model):
        return values[..., 0, 0][()] if model.n_outputs_ == 1 else values[..., 0]
    outputs = [values[..., output, : len(labels)] for output, labels in enumerate(model._classes())]
    return outputs[0] if len(outputs) == 1 else outputs
