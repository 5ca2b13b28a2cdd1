"""`gpu_dtree.load`."""

import inspect
import os
from typing import Any

from gpu_dtree.estimators import forest, multiway, tree
from gpu_dtree.estimators.base import TreeModel
from gpu_dtree.storage.reading import read_model

_CLASSES = {
    name: value
    for module in (tree, multiway, forest)
    for name, value in inspect.getmembers(module, inspect.isclass)
    if issubclass(value, TreeModel) and "_parameter_constraints" in vars(value)
}
"""Every public estimator. A file can name no other class."""


def load(path: str | os.PathLike[str]) -> Any:
    """The estimator that `save` wrote to `path`.

    Nothing in the file is run. A file that is damaged, or comes from a later release, is a ValueError.
    """
    return read_model(path, _CLASSES)
