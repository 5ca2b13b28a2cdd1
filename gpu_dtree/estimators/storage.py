"""Fitted estimators to and from model files. docs/saving.md describes what is stored.

The keys written here belong to the file format, and so do the field names of `Column`, `Bags` and
`Tree`. Whoever changes one must go on reading the old name. Bags are stored as seeds, so the way
that `Bagger` draws from a seed belongs to the format too.
"""

import os
from dataclasses import fields
from typing import Any

import numpy as np
from sklearn.base import is_classifier
from sklearn.utils.validation import check_is_fitted

from gpu_dtree.data.schema import Column
from gpu_dtree.estimators.bags import Bags
from gpu_dtree.estimators.forest import BaseForest, RandomForestClassifier, RandomForestRegressor
from gpu_dtree.estimators.tree import DecisionTreeClassifier, DecisionTreeRegressor
from gpu_dtree.model.file import damaged, read_file, require, write_file
from gpu_dtree.model.validate import TreeChecker, check_column
from gpu_dtree.model.values import Decoder, Encoder

_KINDS: dict[str, Any] = {
    "DecisionTreeClassifier": DecisionTreeClassifier,
    "DecisionTreeRegressor": DecisionTreeRegressor,
    "RandomForestClassifier": RandomForestClassifier,
    "RandomForestRegressor": RandomForestRegressor,
}
_OUT_OF_BAG = ("oob_score_", "oob_decision_function_", "oob_prediction_")


def save(estimator: Any, path: str | os.PathLike[str]) -> None:
    """Write a fitted tree or forest to `path`. If this fails, a file already there is left as it was."""
    check_is_fitted(estimator)
    kind = type(estimator).__name__
    if _KINDS.get(kind) is not type(estimator):
        raise TypeError(f"save stores only gpu_dtree's own four estimators, not a {kind}. Use pickle for it.")
    encoder = Encoder()
    content = {"kind": kind, "input": _write_input(estimator, encoder)}
    if isinstance(estimator, BaseForest):
        content |= _write_forest(estimator, encoder)
    else:
        content |= _write_tree(estimator, encoder)
    try:
        _rebuild(content, encoder.arrays)
    except ValueError as error:
        raise ValueError(f"The model was not saved, because `load` would refuse it: {error}") from error
    write_file(path, content, encoder.arrays)


def load(path: str | os.PathLike[str]) -> Any:
    """The estimator that `save` wrote to `path`.

    Nothing in the file is run. A file that is damaged, or comes from a later release, is a ValueError.
    """
    content, arrays = read_file(path)
    try:
        return _rebuild(content, arrays)
    except ValueError as error:
        raise damaged(path, error) from error


def _rebuild(content: Any, arrays: list[np.ndarray]) -> Any:
    try:
        reader = _Reader(content["input"], _KINDS[content["kind"]], Decoder(arrays))
        return reader.forest(content) if issubclass(reader.kind, BaseForest) else reader.tree(content)
    except ValueError:
        raise  # scikit-learn's error for a bad parameter is a TypeError too
    except (KeyError, TypeError, AttributeError, RecursionError) as error:
        raise ValueError("a part of the model is absent or of the wrong type.") from error


def _write_named(values: dict[str, Any], encoder: Encoder) -> dict[str, Any]:
    written = {}
    for name, value in values.items():
        try:
            written[name] = encoder.encode(value)
        except TypeError as error:
            raise TypeError(
                f"Cannot save {name}: {error}. Use plain values there, or pickle the model."
            ) from None
    return written


def _fields_of(record: Column | Bags) -> dict[str, Any]:
    return {field.name: getattr(record, field.name) for field in fields(record)}


def _write_input(estimator: Any, encoder: Encoder) -> dict[str, Any]:
    classes = getattr(estimator, "classes_", None)
    described = {
        "feature_names": getattr(estimator, "feature_names_in_", None),
        "n_outputs": estimator.n_outputs_,
        "classes": [classes] if isinstance(classes, np.ndarray) else classes,
    }
    columns = [_write_named(_fields_of(column), encoder) for column in estimator.schema_]
    return _write_named(described, encoder) | {"columns": columns}


def _write_tree(estimator: Any, encoder: Encoder) -> dict[str, Any]:
    return {
        "parameters": _write_named(estimator.get_params(deep=False), encoder),
        "device": estimator.device_,
        "max_features": int(estimator.max_features_),
        "nodes": _write_named(estimator.tree_.host_arrays(), encoder),
    }


def _write_forest(forest: Any, encoder: Encoder) -> dict[str, Any]:
    forest._trees()  # refuses a forest whose estimators_ were emptied
    out_of_bag = {name: getattr(forest, name) for name in _OUT_OF_BAG if hasattr(forest, name)}
    return {
        "parameters": _write_named(forest.get_params(deep=False), encoder),
        "device": forest.device_,
        "seed": forest._seed,
        "bags": _write_named(_fields_of(forest._bags), encoder),
        "out_of_bag": _write_named(out_of_bag, encoder),
        "template": _write_named(forest.estimator_.get_params(deep=False), encoder),
        "trees": [_write_tree(member, encoder) for member in forest.estimators_],
    }


class _Reader:
    """Builds the estimators of one file, checking each part before it is used."""

    def __init__(self, stored: dict[str, Any], kind: Any, decoder: Decoder) -> None:
        self.kind, self.decoder = kind, decoder
        self.tree_kind = getattr(kind, "_tree_class", kind)
        schema = tuple(Column(**self._named(column)) for column in stored["columns"])
        require(schema, "the model has no columns")
        for column in schema:
            check_column(column)
        n_outputs = stored["n_outputs"]
        require(_is_count(n_outputs, 1), "the model has no outputs")

        self.shared: dict[str, Any] = {
            "schema_": schema,
            "n_features_in_": len(schema),
            "n_outputs_": n_outputs,
        }
        if (names := decoder.decode(stored["feature_names"])) is not None:
            is_names = isinstance(names, np.ndarray) and names.shape == (len(schema),)
            require(is_names and all(isinstance(name, str) for name in names), "the feature names do not fit")
            self.shared["feature_names_in_"] = names
        n_classes = (
            self._classes(decoder.decode(stored["classes"]), n_outputs) if is_classifier(kind()) else None
        )
        self.checker = TreeChecker(schema, n_outputs, n_classes)

    def tree(self, stored: dict[str, Any]) -> Any:
        require(_is_count(stored["max_features"], 1), "max_features_ is not a count")
        tree = self.checker.tree(_upgrade_nodes(self._named(stored["nodes"])))
        return self._fitted(self.tree_kind, stored, {"tree_": tree, "max_features_": stored["max_features"]})

    def forest(self, stored: dict[str, Any]) -> Any:
        members = [self.tree(member) for member in stored["trees"]]
        require(members, "the forest has no trees")
        seeds = [stored["seed"], *(member.random_state for member in members)]
        require(all(_is_count(seed, 0, 2**32) for seed in seeds), "a seed is not a 32-bit number")
        bags = self._bags(stored["bags"])
        fitted = self._out_of_bag(stored["out_of_bag"], bags.n_rows) | {
            "estimators_": members,
            "estimator_": self.tree_kind(**self._named(stored["template"])),
            "_seed": stored["seed"],
            "_bags": bags,
        }
        return self._fitted(self.kind, stored, fitted)

    def _named(self, stored: dict[str, Any]) -> dict[str, Any]:
        return {name: self.decoder.decode(value) for name, value in stored.items()}

    def _fitted(self, kind: Any, stored: dict[str, Any], fitted: dict[str, Any]) -> Any:
        require(isinstance(stored["device"], str), "device_ is not text")
        estimator = kind(**self._named(stored["parameters"]))
        estimator._validate_params()
        vars(estimator).update(self.shared | fitted | {"device_": stored["device"]})
        return estimator

    def _classes(self, classes: list[np.ndarray], n_outputs: int) -> tuple[int, ...]:
        require(isinstance(classes, list) and len(classes) == n_outputs, "the classes do not fit the outputs")
        for labels in classes:
            require(
                isinstance(labels, np.ndarray) and labels.ndim == 1 and len(labels),
                "an output has no classes",
            )
            require(len(set(labels.tolist())) == len(labels), "an output has the same class twice")
        counts = tuple(map(len, classes))
        self.shared["classes_"] = classes[0] if n_outputs == 1 else classes
        self.shared["n_classes_"] = counts[0] if n_outputs == 1 else np.array(counts)
        return counts

    def _bags(self, stored: dict[str, Any]) -> Bags:
        bags = Bags(**self._named(stored))
        require(_is_count(bags.n_rows, 1, 2**32), "the number of training rows is not a count")
        require(
            bags.n_draws is None or _is_count(bags.n_draws, 1, 2**32),
            "the size of a bag is not a count",
        )
        require(isinstance(bags.mixed, bool), "a flag of the bags is not a boolean")
        if (weights := bags.weights) is not None:
            require(weights.dtype == np.float64 and weights.shape == (bags.n_rows,), "the weights do not fit")
            usable = np.isfinite(weights).all() and weights.min() >= 0 and weights.any()
            require(usable, "the weights are negative, not finite or all zero")
        return bags

    def _out_of_bag(self, stored: dict[str, Any], n_rows: int) -> dict[str, Any]:
        attributes = self._named(stored)
        require(attributes.keys() <= set(_OUT_OF_BAG), "the forest has an unknown attribute")
        for name in attributes.keys() - {"oob_score_"}:
            array = attributes[name]
            require(
                array.dtype == np.float64 and array.shape[:1] == (n_rows,), f"{name} does not fit the rows"
            )
        return attributes


def _upgrade_nodes(arrays: dict[str, Any]) -> dict[str, Any]:
    """Version 1 does not say which splits saw missing values, so any may have."""
    if "saw_missing" in arrays:
        return arrays
    is_split = (arrays["children_left"] >= 0).astype(np.uint8)
    renamed = {name.replace("level_", "category_"): array for name, array in arrays.items()}
    return renamed | {"saw_missing": is_split, "continues_split": np.zeros_like(is_split)}


def _is_count(value: object, least: int, stop: int = 2**63) -> bool:
    return type(value) is int and least <= value < stop
