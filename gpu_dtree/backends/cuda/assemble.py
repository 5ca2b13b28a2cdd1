"""From the records of a batch to the arrays of its trees (kernels/assemble.cu)."""

import cupy as cp
import numpy as np

from gpu_dtree.arrays import on_device
from gpu_dtree.backends.cpu.assemble import assemble as assemble_on_host
from gpu_dtree.backends.cuda.columns import Columns
from gpu_dtree.backends.cuda.launch import Struct, launch
from gpu_dtree.backends.cuda.node_stats import params_struct
from gpu_dtree.backends.cuda.variants import Variant
from gpu_dtree.backends.protocol import Assembled, Records
from gpu_dtree.model.tree import NODE_FIELDS

_STAGE = "assemble"


def assemble(columns: Columns, records: Records) -> Assembled:
    if not on_device(records.parents):
        return assemble_on_host(columns, records)
    params, n_nodes, n_splits, n_roots = (
        records.nodes.params,
        len(records.nodes),
        len(records.splits),
        records.n_roots,
    )
    variant, n_classes = Variant.of_targets(params), params.n_classes or (1,) * params.n_outputs
    nodes = Struct("NodeTable", params=params_struct(params), words=records.nodes.words, count=n_nodes)
    struct = Struct(
        "Records",
        nodes=nodes,
        splits=records.splits.words,
        parents=records.parents,
        n_roots=n_roots,
        n_splits=n_splits,
    )

    keys, places, tree_starts = (
        cp.empty(n_splits, np.uint64),
        cp.empty(n_nodes, np.int64),
        cp.empty(n_roots + 1, np.int64),
    )
    launch(_STAGE, "key_splits", n_splits, struct, keys, variant=variant)
    keys.sort()
    launch(
        _STAGE, "place_nodes", max(n_splits, n_roots + 1), struct, keys, places, tree_starts, variant=variant
    )
    starts = tree_starts.get()
    n_kept = int(starts[-1])

    n_taken, n_each = (n_kept - n_roots) // 2, 2 + columns.map.any_missing
    rows, features = cp.empty((2, n_each * n_taken), np.int64)
    launch(_STAGE, "list_values", n_taken, struct, keys, n_taken, n_each, rows, features, variant=variant)
    values = columns.values(rows, features)
    del rows, features

    shapes = {"value": (n_kept, len(n_classes), max(n_classes))}
    arrays = {name: cp.empty(shapes.get(name, n_kept), dtype) for name, dtype in NODE_FIELDS.items()}
    trees, is_wide = (
        Struct("TreeFields", **arrays),
        int(not np.can_cast(columns.table.values.dtype, np.float32)),
    )
    classes = cp.asarray(n_classes, np.int64), max(n_classes)
    launch(
        _STAGE,
        "write_nodes",
        n_nodes,
        struct,
        places,
        *classes,
        float(params.weight_unit),
        trees,
        variant=variant,
    )
    launch(
        _STAGE,
        "write_splits",
        n_taken,
        struct,
        keys,
        n_taken,
        n_each,
        values,
        is_wide,
        places,
        trees,
        variant=variant,
    )
    return Assembled(arrays, starts, places)
