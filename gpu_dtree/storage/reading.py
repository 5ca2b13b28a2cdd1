"""A model file as a fitted estimator. Each part is checked before it is used."""

import os
from collections.abc import Mapping
from typing import Any

import numpy as np
from sklearn.base import is_classifier

from gpu_dtree.data.schema import Column
from gpu_dtree.model.bags import Bags
from gpu_dtree.storage.container import damaged, read_file, require
from gpu_dtree.storage.migration import upgrade
from gpu_dtree.storage.validate import TreeChecker, check_column
from gpu_dtree.storage.values import Decoder

TREE_EXTRAS = ("read_options_", "cv_results_")
FOREST_EXTRAS = ("read_options_", "oob_score_", "oob_decision_function_", "oob_prediction_")
"""The attributes that only some models have."""


def read_model(path: str | os.PathLike[str], classes: Mapping[str, Any]) -> Any:
    """The estimator in a file. `classes` has, by name, the estimators that it may be."""
    version, content, arrays = read_file(path)
    try:
        return build_model(version, content, arrays, classes)
    except ValueError as error:
        raise damaged(path, error) from error


def build_model(version: int, content: Any, arrays: list[np.ndarray], classes: Mapping[str, Any]) -> Any:
    """The estimator that a file's parts describe, or a ValueError that says what is wrong with them."""
    try:
        upgrade(version, content, arrays, classes)
        reader = _Reader(content, classes, Decoder(arrays))
        return reader.forest(content) if _is_forest(classes[content["kind"]]) else reader.tree(content)
    except ValueError:
        raise  # scikit-learn's error for a bad parameter is a TypeError too
    except (LookupError, TypeError, AttributeError, ArithmeticError, RecursionError) as error:
        raise ValueError("a part of the model is absent or of the wrong type.") from error


class _Reader:
    def __init__(self, content: dict[str, Any], classes: Mapping[str, Any], decoder: Decoder) -> None:
        self.classes, self.decoder = classes, decoder
        self.classifying = is_classifier(classes[content["kind"]]())
        stored = content["input"]
        self.schema = schema = tuple(Column(**self._named(column)) for column in stored["columns"])
        require(schema, "the model has no columns")
        for column in schema:
            check_column(column)
        n_outputs, target_names = stored["n_outputs"], decoder.decode(stored["target_names"])
        require(_is_count(n_outputs, 1), "the model has no outputs")
        fits = isinstance(target_names, tuple) and len(target_names) == n_outputs
        require(
            fits and all(isinstance(name, str | None) for name in target_names), "the target names do not fit"
        )

        self.shared: dict[str, Any] = {
            "schema_": schema,
            "n_features_in_": len(schema),
            "n_outputs_": n_outputs,
            "target_names_": target_names,
        }
        if (names := decoder.decode(stored["feature_names"])) is not None:
            is_names = isinstance(names, np.ndarray) and names.shape == (len(schema),)
            require(is_names and all(isinstance(name, str) for name in names), "the feature names do not fit")
            self.shared["feature_names_in_"] = names
        n_classes = self._labels(decoder.decode(stored["classes"]), n_outputs) if self.classifying else None
        self.checker = TreeChecker(schema, n_outputs, n_classes)

    def tree(self, stored: dict[str, Any]) -> Any:
        require(_is_count(stored["max_features"], 1), "max_features_ is not a count")
        require(stored["ccp_alpha"] >= 0, "ccp_alpha_ is negative")
        model = self._fitted(stored, TREE_EXTRAS)
        require(not _is_forest(type(model)), "a forest is in the place of a tree")
        model.max_features_, model.ccp_alpha_ = stored["max_features"], stored["ccp_alpha"]
        return model._with_tree(self.checker.tree(self._named(stored["nodes"])), self.schema)

    def forest(self, stored: dict[str, Any]) -> Any:
        model = self._fitted(stored, FOREST_EXTRAS)
        model.estimator_ = self._unfitted(stored["template"])
        model.estimators_ = [self.tree(member) for member in stored["trees"]]
        require(model.estimators_, "the forest has no trees")
        model._seed, model._bags = stored["seed"], self._bags(stored["bags"])
        seeds = [model._seed]
        for member, entry in zip(model.estimators_, stored["trees"], strict=True):
            if entry["from_bags"]:
                member._bags = model._bags
                seeds.append(member.random_state)
        require(all(_is_count(seed, 0, 2**32) for seed in seeds), "a seed is not a 32-bit number")
        for name in vars(model).keys() & {"oob_decision_function_", "oob_prediction_"}:
            array = getattr(model, name)
            fits = array.dtype == np.float64 and array.shape[:1] == (model._bags.n_rows,)
            require(fits, f"{name} does not fit the rows")
        return model

    def _named(self, stored: dict[str, Any]) -> dict[str, Any]:
        return {name: self.decoder.decode(value) for name, value in stored.items()}

    def _unfitted(self, stored: dict[str, Any]) -> Any:
        model = self.classes[stored["kind"]](**self._named(stored["parameters"]))
        require(is_classifier(model) == self.classifying, "classifiers and regressors are mixed")
        return model

    def _fitted(self, stored: dict[str, Any], extras: tuple[str, ...]) -> Any:
        require(isinstance(stored["device"], str), "device_ is not text")
        attributes = self._named(stored["attributes"])
        require(attributes.keys() <= set(extras), "the model has an unknown attribute")
        for name in attributes.keys() & TREE_EXTRAS:
            require(isinstance(attributes[name], dict), f"{name} is not a dict")
        model = self._unfitted(stored)
        model._validate_params()
        return model._replace(**self.shared, **attributes, device_=stored["device"])

    def _labels(self, classes: list[np.ndarray], n_outputs: int) -> tuple[int, ...]:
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
        require(bags.n_draws is None or _is_count(bags.n_draws, 1, 2**32), "the size of a bag is not a count")
        require(bags.checksum is None or _is_count(bags.checksum, 0, 2**32), "a checksum is not a number")
        if (weights := bags.weights) is not None:
            require(weights.dtype == np.float64 and weights.shape == (bags.n_rows,), "the weights do not fit")
            usable = np.isfinite(weights).all() and weights.min() >= 0 and weights.any()
            require(usable, "the weights are negative, not finite or all zero")
        return bags


def _is_forest(kind: type) -> bool:
    return hasattr(kind, "_tree_class")


def _is_count(value: object, least: int, stop: int = 2**63) -> bool:
    return type(value) is int and least <= value < stop
