"""A fitted tree or forest as scikit-learn's own. All use of scikit-learn's private state is here.

Version 1.10 added cuts on sets of categories, which gave its `Tree` a fourth argument and each node
two more fields. Its estimators then encode categorical columns themselves.
"""

import copy
from typing import Any, NoReturn

import numpy as np
import sklearn
from sklearn import ensemble
from sklearn import tree as sklearn_trees
from sklearn.base import is_classifier
from sklearn.tree import _tree
from sklearn.utils.validation import check_is_fitted

from gpu_dtree.data.schema import Column, Schema
from gpu_dtree.model.tree import FINER_WITH_ROOM, LEAF, NODE_FIELDS, TOO_FINE, Tree

_HAS_CATEGORIES = "left_cat_bitset" in _tree.NODE_DTYPE.names
_MAX_CATEGORIES = 255
_LEAF_KIND, _NUMERIC_KIND, _BITSET_KIND = -1, 0, 1
_POWERS_OF_TEN = np.array([float(10**power) for power in range(23)])
"""All that float64 holds exactly."""
_SHARED_ATTRIBUTES = (
    "n_features_in_",
    "feature_names_in_",
    "n_outputs_",
    "classes_",
    "n_classes_",
    "max_features_",
    "oob_score_",
    "oob_decision_function_",
    "oob_prediction_",
)


def to_sklearn(estimator: Any) -> Any:
    """The scikit-learn estimator of the same name, fitted, which reads the same columns.

    Raises a ValueError that names the column if scikit-learn cannot express the model.
    """
    check_is_fitted(estimator)
    members = getattr(estimator, "estimators_", [estimator])
    schema: Schema = estimator.schema_
    categorical = _categorical_columns(schema, [member.tree_ for member in members])

    converted = _counterpart(estimator, categorical)
    codes = _fit_encoder(converted, schema, categorical) if categorical.any() else {}
    if members[0] is estimator:
        converted.tree_ = _convert_tree(estimator.tree_, codes)
        return converted

    converted.estimator_ = converted.estimator
    converted.estimators_ = [_counterpart(member, categorical) for member in members]
    for member, twin in zip(members, converted.estimators_, strict=True):
        vars(twin).pop("feature_names_in_", None)  # the forest hands its trees a plain array
        twin.tree_ = _convert_tree(member.tree_, codes)
    return converted


def _refuse(column: Column, reason: str, hint: str) -> NoReturn:
    raise ValueError(
        f"scikit-learn {sklearn.__version__} cannot express column {column.name!r}: {reason}. {hint}."
    )


def _categorical_columns(schema: Schema, trees: list[Tree]) -> np.ndarray:
    """A mask of the columns that scikit-learn must read as categories. Refuses those it cannot read."""
    is_cut, too_fine = np.zeros((2, len(schema)), bool)
    for tree in trees:
        is_cut[tree.feature[tree.children_left != LEAF]] = True
        too_fine[tree.feature[tree.finer_than_float32 == TOO_FINE]] = True

    categorical = np.zeros(len(schema), bool)
    for index, column in enumerate(schema):
        if column.kind in ("datetime", "duration"):
            _refuse(column, f"it has no {column.kind} columns", "Fit on a number, such as a count of days")
        if column.kind in ("nominal", "ordinal"):
            categorical[index] = is_cut[index] or any(isinstance(level, str) for level in column.levels)
            if categorical[index]:
                _check_levels(column, is_cut[index])
        elif too_fine[index]:
            _refuse(
                column,
                "it casts X to float32, which cannot tell apart the values on either side of a cut",
                "Shift or rescale the column, or cast it to float32, and fit again",
            )
    return categorical


def _check_levels(column: Column, is_cut: bool) -> None:
    as_numbers = "fit on the column's codes as plain numbers"
    if not _HAS_CATEGORIES:
        _refuse(
            column, f"it has no {column.kind} columns", f"Install scikit-learn 1.10 or later, or {as_numbers}"
        )
    if is_cut and len(column.levels) > _MAX_CATEGORIES:
        reason = f"its cuts hold {_MAX_CATEGORIES} levels, and the column has {len(column.levels):,}"
        _refuse(column, reason, f"Merge the rare levels, or {as_numbers}")
    if column.levels_are_labels:
        reason = (
            "its levels are objects such as intervals, dates or bytes, which the model knows only by name"
        )
        _refuse(column, reason, "Turn them into text or numbers, and fit again")
    if len({isinstance(level, str) for level in column.levels}) > 1:
        _refuse(column, "its levels cannot mix text and numbers", "Make them all text, and fit again")


def _counterpart(estimator: Any, categorical: np.ndarray) -> Any:
    """scikit-learn's estimator with the same parameters and fitted attributes, but no trees yet."""
    task = "Classifier" if is_classifier(estimator) else "Regressor"
    if hasattr(estimator, "estimators_"):
        twin = getattr(ensemble, f"RandomForest{task}")()
    else:
        twin = getattr(sklearn_trees, f"DecisionTree{task}")()
    ours = estimator.get_params(deep=False)
    shared = (ours.keys() & twin.get_params(deep=False).keys()) - {"categorical_features", "verbose"}
    twin.set_params(**copy.deepcopy({name: ours[name] for name in shared}))
    for name in _SHARED_ATTRIBUTES:
        if hasattr(estimator, name):
            setattr(twin, name, copy.deepcopy(getattr(estimator, name)))
    if _HAS_CATEGORIES:
        twin.categorical_features = twin.is_categorical_ = categorical.copy() if categorical.any() else None
        twin._preprocessor = twin._categorical_encoder = twin._categorical_counts = None
    return twin


def _fit_encoder(twin: Any, schema: Schema, categorical: np.ndarray) -> dict[int, np.ndarray]:
    """Teach `twin` the levels. For each categorical column, return its code for each of our codes."""
    levels = {int(index): schema[index].levels for index in np.flatnonzero(categorical)}
    sample = np.zeros((max(map(len, levels.values())), len(schema)), object)
    for index, values in levels.items():
        sample[:, index] = np.resize(np.array(values, object), len(sample))
    encoded = twin._preprocess_X(sample, reset=True)

    encoder = twin._categorical_encoder
    encoder.categories_ = [
        known if isinstance(known[0], str) else np.array(known.tolist()) for known in encoder.categories_
    ]
    if hasattr(twin, "feature_names_in_"):
        encoder.feature_names_in_ = twin.feature_names_in_[categorical]
    return {index: encoded[: len(values), index].astype(np.intp) for index, values in levels.items()}


def _convert_tree(tree: Tree, codes: dict[int, np.ndarray]) -> Any:
    nodes = np.zeros(tree.node_count, _tree.NODE_DTYPE)
    nodes["left_child"], nodes["right_child"] = tree.children_left, tree.children_right
    for name in NODE_FIELDS.keys() & nodes.dtype.fields.keys():
        nodes[name] = getattr(tree, name)
    roomy = tree.finer_than_float32 == FINER_WITH_ROOM
    nodes["threshold"][roomy] = _follow_decimals(tree.threshold[roomy])

    arguments = [tree.n_features, tree.n_classes, tree.n_outputs]
    if _HAS_CATEGORIES:
        nodes["split_kind"] = np.where(tree.children_left == LEAF, _LEAF_KIND, _NUMERIC_KIND)
        n_categories = np.full(tree.n_features, -1, np.intp)
        for column, their_codes in codes.items():
            n_categories[column] = len(their_codes)
            _write_bitsets(nodes, tree, column, their_codes)
        arguments.append(n_categories)

    converted = _tree.Tree(*arguments)
    values = np.ascontiguousarray(tree.value)
    converted.__setstate__(
        {"max_depth": tree.max_depth, "node_count": tree.node_count, "nodes": nodes, "values": values}
    )
    return converted


def _follow_decimals(thresholds: np.ndarray) -> np.ndarray:
    """Thresholds under which a short decimal that lies on one keeps its side when cast to float32.

    The cut between 4.8 and 5.0 is at 4.9, and we send 4.9 left. As a float32 it is 4.9000001, so the
    threshold must move up to that. No other float32 changes sides.
    """
    with np.errstate(divide="ignore"):
        places = 6 - np.floor(np.log10(np.abs(thresholds)))  # seven significant digits
    scale = _POWERS_OF_TEN[places.clip(0, len(_POWERS_OF_TEN) - 1).astype(np.intp)]
    decimal = np.rint(thresholds * scale) / scale
    cast = thresholds.astype(np.float32).astype(np.float64)
    is_decimal = np.abs(thresholds - decimal) < np.abs(thresholds - cast) * 2.0**-12
    keep_left, keep_right = np.maximum(thresholds, cast), np.minimum(thresholds, np.nextafter(cast, -np.inf))
    return np.where(is_decimal, np.where(decimal <= thresholds, keep_left, keep_right), thresholds)


def _write_bitsets(nodes: np.ndarray, tree: Tree, column: int, their_codes: np.ndarray) -> None:
    """Turn the cuts on one nominal or ordinal column into sets of the categories that go left."""
    cuts = np.flatnonzero(tree.feature == column)
    if not len(cuts):
        return
    thresholds = tree.threshold[cuts, None]
    missing_left = tree.missing_go_to_left[cuts, None] != 0
    goes_left = np.where(np.isnan(thresholds), missing_left, np.arange(len(their_codes)) <= thresholds)
    listed = tree.feature[tree.category_node] == column
    cut_of_level = np.searchsorted(cuts, tree.category_node[listed])
    goes_left[cut_of_level, tree.category_code[listed]] = tree.category_goes_left[listed]

    bits = np.zeros((len(cuts), _MAX_CATEGORIES + 1), bool)
    bits[:, their_codes] = goes_left
    nodes["left_cat_bitset"][cuts] = np.packbits(bits, axis=1, bitorder="little").view("<u4")
    nodes["split_kind"][cuts] = _BITSET_KIND
    nodes["threshold"][cuts] = np.nan
