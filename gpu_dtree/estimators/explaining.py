"""The methods that explain a fitted model."""

from typing import Any

from sklearn.utils.validation import check_is_fitted


class ExplainMixin:
    def export_text(self, **options: Any) -> str:
        """The rules as text. The options are those of `gpu_dtree.explain.text.export_text`."""
        from gpu_dtree.explain.text import export_text

        check_is_fitted(self)
        return export_text(self, **options)

    def plot(self, **options: Any) -> Any:
        """Draw with matplotlib. The options are those of `gpu_dtree.explain.tree_plot.plot_tree`."""
        from gpu_dtree.explain.tree_plot import plot_tree

        check_is_fitted(self)
        return plot_tree(self, **options)
