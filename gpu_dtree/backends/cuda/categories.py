"""The categories of nominal splits (kernels/categories.cu)."""

import cupy as cp
import numpy as np

from gpu_dtree.arrays import Array, on_device
from gpu_dtree.backends.cpu.categories import add_categories as add_on_host
from gpu_dtree.backends.cuda.columns import Columns
from gpu_dtree.backends.cuda.launch import Struct, launch, scan_progress
from gpu_dtree.backends.cuda.level import Level
from gpu_dtree.backends.protocol import Assembled, Categories, Records
from gpu_dtree.model.tree import CATEGORY_FIELDS
from gpu_dtree.records import SplitRecords

_STAGE = "categories"


def categories(level: Level, splits: SplitRecords, goes_right: Array, winning: Array) -> Categories:
    """`winning` has each node's segment of its winning column. This waits for the number of categories."""
    n_rows, count = level.n_rows, cp.empty(1, np.int64)
    won = Struct(
        "Winners",
        n_rows=n_rows,
        id_bits=level.batch.id_bits,
        node=level.node,
        row=level.row,
        splits=splits.words,
        winning=winning,
        goes_right=goes_right,
    )
    launch(_STAGE, "list_runs", n_rows, won, scan_progress(n_rows), count, None, None)
    n_listed = int(count.get()[0])
    listed = Categories(cp.empty(n_listed, np.int64), cp.empty(n_listed, np.int64))
    if n_listed:
        launch(_STAGE, "list_runs", n_rows, won, scan_progress(n_rows), count, *listed)
    return listed


def add_categories(columns: Columns, records: Records, assembled: Assembled) -> dict[str, Array]:
    if records.categories is None or not on_device(records.parents):
        return add_on_host(columns, records, assembled)
    children, rows, parents, places = (
        cp.ascontiguousarray(array, np.int64)
        for array in (*records.categories, records.parents, assembled.places)
    )
    count, splits = len(rows), records.splits.words
    listed = Struct(
        "ListedCategories", count=count, children=children, splits=splits, parents=parents, places=places
    )
    features = cp.empty(count, np.int64)
    launch(_STAGE, "list_features", count, listed, features)
    codes, keys = columns.values(rows, features), features.view(np.uint64)
    missing = assembled.arrays["saw_missing"], assembled.arrays["missing_go_to_left"]
    launch(_STAGE, "key_categories", count, listed, codes, *missing, keys)
    del codes
    keys.sort()
    arrays = {name: cp.empty(count, dtype) for name, dtype in CATEGORY_FIELDS.items()}
    n_kept = cp.zeros(1, np.int64)
    fields = arrays["category_node"], arrays["category_code"], arrays["category_goes_left"]
    launch(_STAGE, "unpack_categories", count, keys, count, n_kept, *fields)
    kept = slice(int(n_kept.get()[0]))
    return {name: array[kept] for name, array in arrays.items()}
