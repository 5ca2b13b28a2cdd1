"""What trees and forests share: reading input, keeping the fitted state, predicting and exporting."""

import os
import warnings
from abc import ABCMeta, abstractmethod
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin, MultiOutputMixin, RegressorMixin
from sklearn.metrics import accuracy_score, r2_score
from sklearn.utils import Tags
from sklearn.utils.metadata_routing import UNUSED
from sklearn.utils.validation import check_is_fitted

from gpu_dtree.arrays import Array, device_of, namespace_of, on_device, to_host
from gpu_dtree.backends import select_backend
from gpu_dtree.data.features import read_table_as
from gpu_dtree.data.foreign import adopt
from gpu_dtree.data.names import feature_names
from gpu_dtree.data.schema import Schema
from gpu_dtree.data.table import Table
from gpu_dtree.data.targets import Classes
from gpu_dtree.estimators.explaining import ExplainMixin
from gpu_dtree.estimators.exporting import ExportMixin
from gpu_dtree.model.tree import Tree

_PREDICTORS: WeakKeyDictionary["TreeModel", tuple[list[Tree], dict[str, Any]]] = WeakKeyDictionary()
"""Each model's trees and their predictor on each backend. Kept out here, no pickle or copy picks them up."""


class TreeModel(ExplainMixin, ExportMixin, MultiOutputMixin, BaseEstimator, metaclass=ABCMeta):
    """A model that predicts the mean of one or more trees."""

    device: str
    schema_: Schema
    n_outputs_: int

    @abstractmethod
    def _trees(self) -> list[Tree]:
        """The fitted trees as they are now."""

    def _n_threads(self) -> int:
        return 1

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the model to one file, which `gpu_dtree.load` reads."""
        from gpu_dtree.estimators.storage import save

        check_is_fitted(self)
        save(self, path)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        tags.input_tags.sparse = True
        return tags

    def _commit(self, fitted: dict[str, Any]) -> None:
        """Replace the whole fitted state in one step, so that no failure leaves a mixture of two fits."""
        kept = {name: value for name, value in vars(self).items() if not name.endswith("_")}
        self.__dict__ = kept | fitted
        _PREDICTORS.pop(self, None)

    def _read_as_fitted(self, X: Any) -> Table:
        check_is_fitted(self)
        model = type(self).__name__
        had_names, has_names = hasattr(self, "feature_names_in_"), feature_names(X) is not None
        table = read_table_as(adopt(X), self.schema_, by_name=had_names and has_names, model=model)
        if had_names and not has_names:
            message = f"X does not have valid feature names, but {model} was fitted with feature names"
            warnings.warn(message, stacklevel=4)
        elif has_names and not had_names:
            warnings.warn(f"X has feature names, but {model} was fitted without feature names", stacklevel=4)
        return table

    def _ask(self, question: str, X: Any) -> Array:
        """Call one of the predictor's methods. The answer is a CuPy array only if X is one."""
        table = self._read_as_fitted(X)
        trees = self._trees()
        backend = select_backend(self.device, table, len(trees), predicting=True)
        packed, predictors = _PREDICTORS.get(self, ([], {}))
        if packed != trees:
            _, predictors = _PREDICTORS[self] = trees, {}
        if backend.name not in predictors:
            predictors[backend.name] = backend.predictor(trees)
        answer = getattr(predictors[backend.name], question)(table, n_threads=self._n_threads())
        return answer if on_device(X) else to_host(answer)


def describe_input(X: Any, table: Table, n_outputs: int, classes: Classes) -> dict[str, Any]:
    """The fitted attributes that come from X and y."""
    fitted = {"schema_": table.schema, "n_features_in_": table.n_columns, "n_outputs_": n_outputs}
    if (names := feature_names(X)) is not None:
        fitted["feature_names_in_"] = names
    if len(classes) == 1:
        fitted |= {"classes_": classes[0], "n_classes_": len(classes[0])}
    elif classes:
        fitted |= {"classes_": classes, "n_classes_": np.array([len(labels) for labels in classes])}
    return fitted


class Classifier(ClassifierMixin, TreeModel):
    """The predictions of a classifier. `check_input` is scikit-learn's; X is always checked."""

    __metadata_request__predict = {"check_input": UNUSED}  # noqa: RUF012
    __metadata_request__predict_proba = {"check_input": UNUSED}  # noqa: RUF012

    classes_: Any

    def predict(self, X: Any, check_input: bool = True) -> Array:
        """The most probable class of each row, with a column for each output if there are several."""
        best = self._ask("best_class", X)
        dtype = self._label_dtype()
        classes = [labels.astype(dtype, copy=False) for labels in self._classes()]
        if dtype.kind not in "biuf":
            best = to_host(best)
        xp = namespace_of(best)
        with device_of(best):
            columns = [xp.asarray(labels)[best[:, output]] for output, labels in enumerate(classes)]
            return columns[0] if len(columns) == 1 else xp.stack(columns, axis=1)

    def predict_proba(self, X: Any, check_input: bool = True) -> Array | list[Array]:
        """Class shares in the order of `classes_`; a list of such arrays if there are several outputs."""
        shares = self._ask("mean_value", X)
        outputs = [shares[:, output, : len(labels)] for output, labels in enumerate(self._classes())]
        return outputs[0] if len(outputs) == 1 else outputs

    def predict_log_proba(self, X: Any) -> Array | list[Array]:
        """The natural logarithm of `predict_proba`."""
        shares = self.predict_proba(X)
        return list(map(_log, shares)) if isinstance(shares, list) else _log(shares)

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """The accuracy of `predict`."""
        truth, predicted = _for_metric(y), to_host(self.predict(X))
        if predicted.dtype.kind in "biuf" and getattr(truth, "dtype", None) == np.dtype(object):
            truth = np.asarray(truth).tolist()  # fit takes numbers in an object array; the metric does not
        return accuracy_score(truth, predicted, sample_weight=_for_metric(sample_weight))

    def _label_dtype(self) -> np.dtype:
        """One type that holds the labels of every output unchanged."""
        dtypes = [labels.dtype for labels in self._classes()]
        kinds = {each.kind for each in dtypes}
        alike = len(kinds) == 1 or (kinds <= set("biuf") and max(map(_largest, self._classes())) <= 2**53)
        return np.result_type(*dtypes) if alike else np.dtype(object)

    def _classes(self) -> Classes:
        return [self.classes_] if self.n_outputs_ == 1 else list(self.classes_)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_label = True
        return tags


class Regressor(RegressorMixin, TreeModel):
    """The predictions of a regressor. `check_input` is scikit-learn's; X is always checked."""

    __metadata_request__predict = {"check_input": UNUSED}  # noqa: RUF012

    def predict(self, X: Any, check_input: bool = True) -> Array:
        """The predicted value of each row, with a column for each output if there are several."""
        means = self._ask("mean_value", X)
        return means[:, 0, 0] if self.n_outputs_ == 1 else means[:, :, 0]

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """The R² of `predict`."""
        return r2_score(_for_metric(y), to_host(self.predict(X)), sample_weight=_for_metric(sample_weight))


def _largest(labels: np.ndarray) -> int:
    return max(-int(labels[0]), int(labels[-1]))


def _log(shares: Array) -> Array:
    with device_of(shares), np.errstate(divide="ignore"):
        return namespace_of(shares).log(shares)


def _for_metric(values: Any) -> Any:
    values = adopt(values)
    return to_host(values) if on_device(values) else values
