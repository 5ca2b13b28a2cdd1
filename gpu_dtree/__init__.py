"""Exact decision trees and random forests on an NVIDIA GPU."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from gpu_dtree.data.unseen import UnseenCategoryWarning as UnseenCategoryWarning
    from gpu_dtree.estimators.estimate import estimate_memory as estimate_memory
    from gpu_dtree.estimators.forest import ExtraTreesClassifier as ExtraTreesClassifier
    from gpu_dtree.estimators.forest import ExtraTreesRegressor as ExtraTreesRegressor
    from gpu_dtree.estimators.forest import RandomForestClassifier as RandomForestClassifier
    from gpu_dtree.estimators.forest import RandomForestRegressor as RandomForestRegressor
    from gpu_dtree.estimators.loading import load as load
    from gpu_dtree.estimators.multiway import MultiwayTreeClassifier as MultiwayTreeClassifier
    from gpu_dtree.estimators.tree import DecisionTreeClassifier as DecisionTreeClassifier
    from gpu_dtree.estimators.tree import DecisionTreeRegressor as DecisionTreeRegressor
    from gpu_dtree.estimators.tree import ExtraTreeClassifier as ExtraTreeClassifier
    from gpu_dtree.estimators.tree import ExtraTreeRegressor as ExtraTreeRegressor
    from gpu_dtree.splitter import Splitter as Splitter
    from gpu_dtree.splitter import impurity as impurity
    from gpu_dtree.splitter import information_gain as information_gain
    from gpu_dtree.splitter import split_curve as split_curve

__version__ = "0.2.0"

_HOMES = {
    "DecisionTreeClassifier": "estimators.tree",
    "DecisionTreeRegressor": "estimators.tree",
    "MultiwayTreeClassifier": "estimators.multiway",
    "RandomForestClassifier": "estimators.forest",
    "RandomForestRegressor": "estimators.forest",
    "ExtraTreeClassifier": "estimators.tree",
    "ExtraTreeRegressor": "estimators.tree",
    "ExtraTreesClassifier": "estimators.forest",
    "ExtraTreesRegressor": "estimators.forest",
    "estimate_memory": "estimators.estimate",
    "load": "estimators.loading",
    "UnseenCategoryWarning": "data.unseen",
    "Splitter": "splitter",
    "impurity": "splitter",
    "information_gain": "splitter",
    "split_curve": "splitter",
}
"""The module of each public name. It is imported on first use, so that the command line starts at once."""

__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
