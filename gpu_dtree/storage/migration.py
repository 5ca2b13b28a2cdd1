"""Rewriting the content of an older file as the current format would have it."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from gpu_dtree.model.tree import LEAF
from gpu_dtree.storage.container import require
from gpu_dtree.storage.values import Decoder

_PARAMETERS_OF_VERSION_1 = {"min_samples_category": 1}
"""For each parameter that came later, the value that grows trees as version 1 did."""


def upgrade(version: int, content: Any, arrays: list[np.ndarray], classes: Mapping[str, Any]) -> None:
    """Change `content` and `arrays` in place. They are checked afterwards, as any file's are."""
    if version == 1:
        _from_version_1(content, arrays, classes)


def _from_version_1(content: Any, arrays: list[np.ndarray], classes: Mapping[str, Any]) -> None:
    """A column's new fields need no step: their defaults mean what version 1 meant."""
    models = trees = [content]
    content["attributes"] = content.pop("out_of_bag", {})
    if "trees" in content:
        kind = content["kind"].replace("RandomForest", "DecisionTree")
        content["template"] = {"kind": kind, "parameters": content["template"]}
        trees, mixed = content["trees"], content["bags"].pop("mixed")
        for tree in trees:
            tree |= {"kind": kind, "attributes": {}, "from_bags": not mixed}
        models = [content, content["template"], *trees]

    decoder = Decoder(arrays)
    for tree in trees:
        tree["ccp_alpha"] = float(decoder.decode(tree["parameters"]["ccp_alpha"]))
        nodes = tree["nodes"] = {
            name.replace("level_", "category_"): at for name, at in tree["nodes"].items()
        }
        # Version 1 does not say which splits saw missing values, so any may have.
        is_split = (decoder.decode(nodes["children_left"]) != LEAF).astype(np.uint8)
        for name, array in ("saw_missing", is_split), ("continues_split", np.zeros_like(is_split)):
            nodes[name] = {"array": len(arrays)}
            arrays.append(array)

    for model in models:
        names = classes[model["kind"]]._parameter_constraints.keys() & _PARAMETERS_OF_VERSION_1.keys()
        model["parameters"] |= {name: _PARAMETERS_OF_VERSION_1[name] for name in names}

    n_outputs = content["input"]["n_outputs"]
    require(
        n_outputs == arrays[trees[0]["nodes"]["value"]["array"]].shape[1], "the outputs do not fit the trees"
    )
    content["input"]["target_names"] = {"tuple": [None] * n_outputs}
