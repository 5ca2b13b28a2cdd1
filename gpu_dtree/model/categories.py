"""Changing which categories a schema lists, and renumbering trees to match."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from gpu_dtree.data.matching import UNSEEN
from gpu_dtree.data.schema import Column, Schema
from gpu_dtree.model.tree import CATEGORY_FIELDS, LEAF, Tree


def needed_schema(schema: Schema, trees: Sequence[Tree]) -> Schema:
    """`schema` with only the categories that `trees` need, since any other may be private.

    A nominal column keeps those that a split lists. An ordinal one keeps its whole order if it is split.
    """
    if not any(column.levels for column in schema):
        return schema
    is_split = np.zeros(len(schema), bool)
    listed: list[set[int]] = [set() for _ in schema]
    for tree in trees:
        is_split[tree.feature[tree.children_left != LEAF]] = True
        for index, code in _listed_categories(tree)[0]:
            listed[index].add(code)
    return tuple(
        column if column.kind == "ordinal" and used else _keep_categories(column, codes)
        for column, used, codes in zip(schema, is_split, listed, strict=True)
    )


def merge_columns(first: Column, second: Column) -> Column:
    """A column that serves the trees of both, or a ValueError if there is none."""
    if first == second:
        return first
    subject = f"column {first.name!r}"
    for name in "name", "kind", "time_zone", "offset":
        if (one := getattr(first, name)) != (other := getattr(second, name)):
            raise ValueError(f"{subject} has the {name} {one!r} in one fit and {other!r} in another")
    if not first.levels or not second.levels:
        merged = first if first.levels else second
    elif first.kind == "ordinal":
        raise ValueError(f"{subject} has two different lists of ordered categories")
    else:
        added = [each for each in second.levels if first.category_index.find(each) == UNSEEN]
        merged = replace(
            first,
            levels=tuple(sorted([*first.levels, *added], key=lambda each: (isinstance(each, str), each))),
            levels_are_labels=first.levels_are_labels or second.levels_are_labels,
        )
        codes = set(map(merged.category_index.find, second.levels))
        if min(codes) < 0 or len(codes) < len(second.levels):
            raise ValueError(f"{subject} has categories that are distinct in one fit and equal in another")
    n_categories = max(_n_categories(first), _n_categories(second), len(merged.levels))
    return replace(merged, n_withheld=n_categories - len(merged.levels))


def recode(tree: Tree, old: Schema, new: Schema) -> Tree:
    """`tree` with its categories numbered as in `new`, which has all those that its splits list."""
    pairs, pair_of_entry = _listed_categories(tree)
    found = [new[index].category_index.find(old[index].levels[code]) for index, code in pairs]
    arrays = tree.host_arrays() | {"category_code": np.array(found, np.int64)[pair_of_entry]}
    order = np.lexsort((arrays["category_code"], tree.category_node))
    arrays |= {name: arrays[name][order] for name in CATEGORY_FIELDS}
    return Tree(arrays, tree.n_features, tuple(tree.n_classes.tolist()))


def _listed_categories(tree: Tree) -> tuple[list[tuple[int, int]], np.ndarray]:
    """The distinct (column, code) pairs in the tree's `category_` arrays, and which of them each entry is."""
    keys = tree.category_code * tree.n_features + tree.feature[tree.category_node]
    distinct, inverse = np.unique(keys, return_inverse=True)
    codes, columns = np.divmod(distinct, tree.n_features)
    return list(zip(columns.tolist(), codes.tolist(), strict=True)), inverse


def _keep_categories(column: Column, codes: set[int]) -> Column:
    """Any category that would pass for a kept one stays too, as "2" does beside 2."""
    if len(codes) == len(column.levels):
        return column
    find = replace(column, levels=tuple(column.levels[code] for code in codes)).category_index.find
    kept = tuple(each for each in column.levels if find(each) != UNSEEN) if codes else ()
    return replace(column, levels=kept, n_withheld=_n_categories(column) - len(kept))


def _n_categories(column: Column) -> int:
    return len(column.levels) + column.n_withheld
