"""Making trees from different fits into one forest: after a warm start, or an edit of `estimators_`."""

from functools import reduce
from typing import Any

from gpu_dtree.data.schema import Schema
from gpu_dtree.data.targets import Classes
from gpu_dtree.estimators.base import TreeModel
from gpu_dtree.estimators.fitted_tree import encoded_columns
from gpu_dtree.estimators.tree import BaseDecisionTree
from gpu_dtree.model.categories import merge_columns, recode


def shares_input(forest: Any, member: Any) -> bool:
    """A quick test that `member` came from the forest's own fit. Others may be fit for it too."""
    return getattr(member, "schema_", None) is forest.schema_


def same_classes(first: Classes, second: Classes) -> bool:
    return [labels.tolist() for labels in first] == [labels.tolist() for labels in second]


def common_schema(forest: TreeModel, members: list[Any]) -> Schema:
    """The forest's schema with every member's categories. Refuses members that cannot be averaged."""
    try:
        for member in members:
            _check_member(forest, member)
        schemas = {id(model.schema_): model.schema_ for model in [forest, *members]}
        return tuple(reduce(merge_columns, columns) for columns in zip(*schemas.values(), strict=True))
    except ValueError as error:
        raise ValueError(
            f"estimators_ holds trees that do not fit this forest: {error}. Take them out, or fit all the "
            "trees on the same columns and classes."
        ) from None


def recode_members(members: list[Any], schema: Schema) -> list[Any]:
    """Copies of `members` that number their categories as `schema` does."""
    encoded = encoded_columns(schema)
    return [each._with_tree(recode(each.tree_, each.schema_, schema), schema, encoded) for each in members]


def _check_member(forest: TreeModel, member: Any) -> None:
    if not isinstance(member, BaseDecisionTree) or not hasattr(member, "tree_"):
        raise ValueError(f"a {type(member).__name__} there is not one of gpu_dtree's fitted trees")
    if (len(member.schema_), member.n_outputs_) != (len(forest.schema_), forest.n_outputs_):
        raise ValueError("they have another number of columns or outputs")
    if not same_classes(member._classes(), forest._classes()):
        raise ValueError("they have other classes")
