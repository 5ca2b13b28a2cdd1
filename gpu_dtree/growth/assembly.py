"""From the records of a batch to its trees. It runs wherever the records are."""

import numpy as np

from gpu_dtree.arrays import Array, namespace_of, to_host
from gpu_dtree.backends.protocol import Assembled, Backend, Columns, Records
from gpu_dtree.model.tree import CATEGORY_FIELDS, Tree


def assemble_trees(backend: Backend, columns: Columns, records: Records) -> list[Tree]:
    assembled, params = backend.assemble(columns, records), records.nodes.params
    categories = add_categories(columns, records, assembled)
    nodes, xp = categories["category_node"], namespace_of(categories["category_node"])
    starts, category_starts = assembled.starts.tolist(), [0] * len(assembled.starts)
    if len(nodes):
        category_starts = to_host(xp.searchsorted(nodes, xp.asarray(assembled.starts))).tolist()
    trees = []
    for tree in range(records.n_roots):
        arrays = {name: array[starts[tree] : starts[tree + 1]] for name, array in assembled.arrays.items()}
        arrays |= {
            name: array[category_starts[tree] : category_starts[tree + 1]]
            for name, array in categories.items()
        }
        if tree and len(nodes):
            arrays["category_node"] -= starts[tree]
        trees.append(Tree(arrays, columns.table.n_columns, params.n_classes or (1,) * params.n_outputs))
    return trees


def add_categories(columns: Columns, records: Records, assembled: Assembled) -> dict[str, Array]:
    """The `category_` arrays of all the trees end to end. A missing value's side goes into `assembled`."""
    if records.categories is None:
        return {name: np.empty(0, dtype) for name, dtype in CATEGORY_FIELDS.items()}
    xp, (child, row) = namespace_of(records.parents), records.categories
    kept = xp.flatnonzero(records.splits.feature[child >> 1] >= 0)
    split, goes_left = child[kept] >> 1, (child[kept] & 1 == 0).astype(np.uint8)
    node, code = (
        assembled.places[records.parents[split]],
        columns.values(row[kept], records.splits.feature[split]),
    )
    missing = xp.isnan(code)
    assembled.arrays["saw_missing"][node[missing]] = 1
    assembled.arrays["missing_go_to_left"][node[missing]] = goes_left[missing]
    node, code, goes_left = node[~missing], code[~missing].astype(np.int64), goes_left[~missing]
    order = xp.argsort(node << 32 | code)
    return {
        "category_node": node[order],
        "category_code": code[order],
        "category_goes_left": goes_left[order],
    }
