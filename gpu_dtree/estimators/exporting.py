"""The methods that hand a fitted model to other tools."""

from typing import Any

from sklearn.utils.validation import check_is_fitted


class ExportMixin:
    def to_sklearn(self) -> Any:
        """The scikit-learn estimator that predicts the same, or a ValueError if there is none."""
        from gpu_dtree.export.to_sklearn import to_sklearn

        check_is_fitted(self)
        return to_sklearn(self)
