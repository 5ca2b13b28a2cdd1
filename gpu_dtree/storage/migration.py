"""Rewriting the content of an older file as the current format would have it."""

import datetime as dt
import re
from collections.abc import Mapping
from typing import Any
from zoneinfo import ZoneInfo

import numpy as np

from gpu_dtree.model.tree import LEAF
from gpu_dtree.storage.container import require
from gpu_dtree.storage.values import Decoder

_PARAMETERS_OF_VERSION_1 = {"min_samples_category": 1}
"""For each parameter that came later, the value that grows trees as version 1 did."""
_ARROW_INTERVAL = re.compile(r"\{'left': (.+), 'right': (.+)\}")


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

    for column in content["input"]["columns"]:
        if column["levels_are_labels"]:
            column["levels"]["tuple"] = list(map(_with_plain_edges, column["levels"]["tuple"]))

    n_outputs = content["input"]["n_outputs"]
    require(
        n_outputs == arrays[trees[0]["nodes"]["value"]["array"]].shape[1], "the outputs do not fit the trees"
    )
    content["input"]["target_names"] = {"tuple": [None] * n_outputs}


def _with_plain_edges(category: Any) -> Any:
    """Version 1 holds an interval that came from Arrow as the `repr` of its edges."""
    interval = isinstance(category, str) and _ARROW_INTERVAL.fullmatch(category)
    return "{{'left': {}, 'right': {}}}".format(*map(_edge, interval.groups())) if interval else category


def _edge(text: str) -> object:
    """The time or duration that `text` is the `repr` of, or else `text`."""
    if of_pandas := re.match(r"Time(?:stamp|delta)\('(.+?)'", text):
        return of_pandas[1]
    parts = {unit: int(number) for unit, number in re.findall(r"(days|\w*seconds)=(-?\d+)", text)}
    if text.startswith("datetime.timedelta("):
        return str(dt.timedelta(**parts)).replace(",", "")  # a comma parts the edges
    if not (found := re.match(r"datetime\.datetime\(([\d, ]*\d)", text)):
        return text
    fields: list[Any] = list(map(int, found[1].split(",")))
    if name := re.search(r"(?:DstTzInfo|StaticTzInfo|key=) ?'(.+?)'", text):
        return dt.datetime(*fields, fold=int("fold=1" in text)).replace(tzinfo=ZoneInfo(name[1]))
    minutes = int(fixed[1]) if (fixed := re.search(r"FixedOffset\((-?\d+)", text)) else 0
    zone = dt.timezone(dt.timedelta(**parts, minutes=minutes))
    return dt.datetime(*fields).replace(tzinfo=zone if "tzinfo=" in text else None)
