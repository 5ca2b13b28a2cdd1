"""What trees and forests share: reading input, keeping the fitted state, predicting and exporting."""

import copy
import os
from abc import ABCMeta, abstractmethod
from typing import Any, Self

import numpy as np
from scipy import sparse
from sklearn.base import BaseEstimator, ClassifierMixin, MultiOutputMixin, RegressorMixin
from sklearn.metrics import accuracy_score, r2_score
from sklearn.utils import Tags
from sklearn.utils.metadata_routing import UNUSED
from sklearn.utils.validation import check_is_fitted

from gpu_dtree.arrays import Array, device_of, namespace_of, on_device, to_host
from gpu_dtree.backends import select_backend
from gpu_dtree.criteria import FOR_CLASSES
from gpu_dtree.data.features import read_table_as
from gpu_dtree.data.foreign import adopt, on_host
from gpu_dtree.data.names import feature_names, target_names
from gpu_dtree.data.schema import Schema
from gpu_dtree.data.table import Table, Targets
from gpu_dtree.data.targets import Classes, read_targets
from gpu_dtree.data.unseen import warn_caller
from gpu_dtree.estimators.cupy_scoring import allow_cupy_in_scoring
from gpu_dtree.estimators.explaining import ExplainMixin
from gpu_dtree.estimators.exporting import ExportMixin
from gpu_dtree.model.categories import needed_schema
from gpu_dtree.model.tree import Tree
from gpu_dtree.storage.writing import write_model


class TreeModel(ExplainMixin, ExportMixin, MultiOutputMixin, BaseEstimator, metaclass=ABCMeta):
    """A model that predicts the mean of one or more trees.

    The fitted state is never edited: `fit` replaces all of it at once (`_commit`), and every other
    public method reads it once (`_snapshot`). So no call sees parts of two fits.
    """

    criterion: str
    device: str
    schema_: Schema
    n_outputs_: int
    target_names_: tuple[str | None, ...]
    _cache: dict[str, Any]
    """What was derived from the trees, such as predictors. Snapshots share it; pickles leave it out."""

    @abstractmethod
    def _trees(self) -> list[Tree]:
        """The fitted trees, in the terms of `schema_`."""

    @abstractmethod
    def _with_schema(self, schema: Schema) -> Self:
        """A copy of a snapshot for a schema that lists other categories, those of every split among them."""

    def _classes(self) -> Classes:
        return []

    def _n_threads(self) -> int:
        return 1

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the model to one file, which `gpu_dtree.load` reads."""
        write_model(self._shareable(), path)

    def __sklearn_tags__(self) -> Tags:
        allow_cupy_in_scoring()  # the first thing that scikit-learn's tools ask an estimator for
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        tags.input_tags.sparse = True
        return tags

    def __copy__(self) -> Self:
        return self._from_state(vars(self).copy())

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        """Unlike a pickle, a copy keeps every category."""
        return self._from_state(copy.deepcopy(vars(self) | {"_cache": {}}, memo))

    def __getstate__(self) -> dict[str, Any]:
        model = self._shareable() if hasattr(self, "schema_") else self
        return dict(BaseEstimator.__getstate__(model))

    @classmethod
    def _from_state(cls, state: dict[str, Any]) -> Self:
        """Far cheaper than `clone`, which inspects the signature and copies every parameter."""
        model = object.__new__(cls)
        model.__dict__ = state
        return model

    def _replace(self, **attributes: Any) -> Self:
        """A shallow copy with these attributes, and an empty cache."""
        return self._from_state(vars(self) | {"_cache": {}} | attributes)

    def _commit(self, fitted: dict[str, Any]) -> None:
        kept = {name: value for name, value in vars(self).items() if name[-1] != "_" and name != "_bags"}
        self.__dict__ = kept | fitted | {"_cache": {}}

    def _snapshot(self) -> Self:
        """The fitted model as it is now, which no later `fit` changes."""
        model = copy.copy(self)
        check_is_fitted(model)
        return model

    def _shareable(self) -> Self:
        """A snapshot without the categories that no split needs."""
        model = self._snapshot()
        schema = needed_schema(model.schema_, model._trees())
        return model._replace() if schema == model.schema_ else model._with_schema(schema)

    def _read_as_fitted(self, X: Any) -> Table:
        by_name = self._matches_by_name(X)
        return read_table_as(adopt(X), self.schema_, by_name=by_name, model=type(self).__name__)

    def _matches_by_name(self, X: Any) -> bool:
        """Whether X and the fit both have feature names. Warns if only one has."""
        model = type(self).__name__
        had_names, has_names = hasattr(self, "feature_names_in_"), feature_names(X) is not None
        if had_names and not has_names:
            warn_caller(f"X does not have valid feature names, but {model} was fitted with feature names")
        elif has_names and not had_names:
            warn_caller(f"X has feature names, but {model} was fitted without feature names")
        return had_names and has_names

    def _ask(self, question: str, X: Any) -> Array:
        """Call one of a snapshot's predictor's methods. The answer is a CuPy array only if X is one."""
        table = self._read_as_fitted(X)
        trees = self._trees()
        backend = select_backend(self.device, table, len(trees), predicting=True)
        packed, predictors = self._cache.get("predictors", ([], {}))
        if packed != trees:
            _, predictors = self._cache["predictors"] = trees, {}
        if backend.name not in predictors:
            predictors[backend.name] = backend.predictor(trees)
        answer = getattr(predictors[backend.name], question)(table, n_threads=self._n_threads())
        return answer if on_device(X) else to_host(answer)


def describe_input(X: Any, y: Any, table: Table, targets: Targets, classes: Classes) -> dict[str, Any]:
    """The fitted attributes that come from X and y."""
    n_outputs = targets.values.shape[1]
    fitted = {
        "schema_": table.schema,
        "n_features_in_": table.n_columns,
        "n_outputs_": n_outputs,
        "target_names_": target_names(y, n_outputs),
    }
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
        model = self._snapshot()
        best = model._ask("best_class", X)
        dtype = model._label_dtype()
        classes = [labels.astype(dtype, copy=False) for labels in model._classes()]
        if dtype.kind not in "biuf":
            best = to_host(best)
        xp = namespace_of(best)
        with device_of(best):
            columns = [xp.asarray(labels)[best[:, output]] for output, labels in enumerate(classes)]
            return columns[0] if len(columns) == 1 else xp.stack(columns, axis=1)

    def predict_proba(self, X: Any, check_input: bool = True) -> Array | list[Array]:
        """Class shares in the order of `classes_`; a list of such arrays if there are several outputs."""
        model = self._snapshot()
        shares = model._ask("mean_value", X)
        outputs = [shares[:, output, : len(labels)] for output, labels in enumerate(model._classes())]
        return outputs[0] if len(outputs) == 1 else outputs

    def predict_log_proba(self, X: Any) -> Array | list[Array]:
        """The natural logarithm of `predict_proba`."""
        shares = self.predict_proba(X)
        return list(map(_log, shares)) if isinstance(shares, list) else _log(shares)

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """The accuracy of `predict`."""
        right = _rows_right(y.toarray() if sparse.issparse(y) else on_host(y), to_host(self.predict(X)))
        return accuracy_score(np.ones_like(right), right, sample_weight=on_host(sample_weight))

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
        means = self._snapshot()._ask("mean_value", X)
        return means[:, 0, 0] if means.shape[1] == 1 else means[:, :, 0]

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """The R² of `predict`."""
        return r2_score(on_host(y), to_host(self.predict(X)), sample_weight=on_host(sample_weight))


def _rows_right(y: Any, predicted: np.ndarray) -> np.ndarray:
    """Whether each row has every output right. y is read as at fit: scikit-learn takes fewer types."""
    predicted = predicted.reshape(len(predicted), -1)
    targets, classes = read_targets(y, len(predicted), FOR_CLASSES[0])
    if len(classes) != predicted.shape[1]:
        raise ValueError(f"y has {len(classes)} outputs, but the model has {predicted.shape[1]}.")
    right = np.ones(len(predicted), bool)
    for labels, codes, answers in zip(classes, to_host(targets.values).T, predicted.T, strict=True):
        if isinstance(labels[0], str) != isinstance(answers[0], str):
            raise ValueError(
                f"y has labels such as {labels[0]!r}, but the model's are like {answers[0]!r}. "
                "Give y the type that it had at fit."
            )
        right &= labels[codes] == answers
    return right


def _largest(labels: np.ndarray) -> int:
    return max(-int(labels[0]), int(labels[-1]))


def _log(shares: Array) -> Array:
    with device_of(shares), np.errstate(divide="ignore"):
        return namespace_of(shares).log(shares)
