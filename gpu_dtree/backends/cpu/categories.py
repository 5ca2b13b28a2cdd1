"""The categories of nominal splits, as the trees list them. The twin of kernels/categories.cu."""

import numpy as np

from gpu_dtree.backends.protocol import Assembled, Columns, Records
from gpu_dtree.model.tree import CATEGORY_FIELDS


def add_categories(columns: Columns, records: Records, assembled: Assembled) -> dict[str, np.ndarray]:
    if records.categories is None:
        return {name: np.empty(0, dtype) for name, dtype in CATEGORY_FIELDS.items()}
    child, row = records.categories
    kept = np.flatnonzero(records.splits.feature[child >> 1] >= 0)
    split, goes_left = child[kept] >> 1, (child[kept] & 1 == 0).astype(np.uint8)
    node = assembled.places[records.parents[split]]
    code = columns.values(row[kept], records.splits.feature[split])
    missing = np.isnan(code)
    assembled.arrays["saw_missing"][node[missing]] = 1
    assembled.arrays["missing_go_to_left"][node[missing]] = goes_left[missing]
    node, code, goes_left = node[~missing], code[~missing].astype(np.int64), goes_left[~missing]
    order = np.argsort(node << 32 | code)
    return {
        "category_node": node[order],
        "category_code": code[order],
        "category_goes_left": goes_left[order],
    }
