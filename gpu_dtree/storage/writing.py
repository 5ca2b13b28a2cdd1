"""A fitted estimator as a model file.

The keys written here belong to the file format, and so do the field names of `Column`, `Bags` and `Tree`.
Whoever changes one adds a format version and a migration. Bags are stored as seeds, so the way that
`Bagger` draws from a seed belongs to the format too.
"""

import os
from dataclasses import fields
from typing import Any

from gpu_dtree.storage.container import FORMAT_VERSION, write_file
from gpu_dtree.storage.reading import FOREST_EXTRAS, TREE_EXTRAS, build_model
from gpu_dtree.storage.values import Encoder


def write_model(model: Any, path: str | os.PathLike[str]) -> None:
    """Write a fitted tree or forest to `path`. If this fails, a file already there is left as it was."""
    writer = _Writer()
    content = writer.forest(model) if hasattr(model, "estimators_") else writer.tree(model)
    content["input"] = writer.input(model)
    try:
        build_model(FORMAT_VERSION, content, writer.encoder.arrays, writer.classes)
    except ValueError as error:
        raise ValueError(f"The model was not saved, because `load` would refuse it: {error}") from error
    write_file(path, content, writer.encoder.arrays)


class _Writer:
    def __init__(self) -> None:
        self.encoder = Encoder()
        self.classes: dict[str, Any] = {}

    def input(self, model: Any) -> dict[str, Any]:
        described = {
            "feature_names": getattr(model, "feature_names_in_", None),
            "target_names": model.target_names_,
            "n_outputs": model.n_outputs_,
            "classes": model._classes() or None,
        }
        return self._named(described) | {"columns": [self._fields(column) for column in model.schema_]}

    def tree(self, model: Any) -> dict[str, Any]:
        return self._fitted(model, TREE_EXTRAS) | {
            "max_features": int(model.max_features_),
            "ccp_alpha": model.ccp_alpha_,
            "nodes": self._named(model.tree_.host_arrays()),
        }

    def forest(self, model: Any) -> dict[str, Any]:
        bags = {getattr(member, "_bags", None) for member in model.estimators_}
        matching = set(filter(model._bags.matches, bags))
        return self._fitted(model, FOREST_EXTRAS) | {
            "seed": model._seed,
            "bags": self._fields(model._bags),
            "template": self._unfitted(model.estimator_),
            "trees": [
                self.tree(member) | {"from_bags": getattr(member, "_bags", None) in matching}
                for member in model.estimators_
            ],
        }

    def _fitted(self, model: Any, extras: tuple[str, ...]) -> dict[str, Any]:
        attributes = {name: getattr(model, name) for name in extras if hasattr(model, name)}
        return self._unfitted(model) | {"device": model.device_, "attributes": self._named(attributes)}

    def _unfitted(self, model: Any) -> dict[str, Any]:
        kind = type(model)
        if not kind.__module__.startswith("gpu_dtree."):
            raise TypeError(
                f"save stores only gpu_dtree's own estimators, not a {kind.__name__}. Use pickle."
            )
        self.classes[kind.__name__] = kind
        return {"kind": kind.__name__, "parameters": self._named(model.get_params(deep=False))}

    def _fields(self, record: Any) -> dict[str, Any]:
        return self._named({field.name: getattr(record, field.name) for field in fields(record)})

    def _named(self, values: dict[str, Any]) -> dict[str, Any]:
        written = {}
        for name, value in values.items():
            try:
                written[name] = self.encoder.encode(value)
            except TypeError as error:
                raise TypeError(
                    f"Cannot save {name}: {error}. Use plain values there, or pickle the model."
                ) from None
        return written
