"""The statistics of new nodes, from their rows (kernels/node_stats.cu)."""

import cupy as cp
import numpy as np

from gpu_dtree import criteria
from gpu_dtree.arrays import Array
from gpu_dtree.backends.cuda.launch import Struct, launch, striped_threads
from gpu_dtree.backends.cuda.level import Batch, Level, NewNodes, empty_rows, index_bits
from gpu_dtree.backends.cuda.variants import Variant
from gpu_dtree.backends.protocol import Roots
from gpu_dtree.params import ROUNDING, GrowthParams, Weighting
from gpu_dtree.records import Nodes, SplitRecords

_STAGE = "node_stats"
_NO_RANGES = Struct("Ranges")


def root_stats(params: GrowthParams, targets: Array, roots: Roots) -> NewNodes:
    nodes, n_rows = Nodes.zeros(cp, params, len(roots.keys)), len(roots.rows)
    batch = Batch(
        Variant.of_targets(params), params_struct(params, with_table=True), nodes, *index_bits(params, n_rows)
    )
    rows, starts = empty_rows(params, n_rows, roots.rows), cp.asarray(roots.starts, np.int64)
    arguments = rows, params.n_outputs, starts, len(nodes), targets, roots.weights
    launch(_STAGE, "gather_roots", n_rows, *arguments, variant=batch.variant)
    new = NewNodes(batch, nodes, Struct("NewNodes", nodes=batch.node_table(nodes), rows=rows), roots)
    return add_up(new, Struct("Lineage", starts=starts, keys=cp.asarray(roots.keys)))


def child_stats(level: Level, splits: SplitRecords, goes_right: Array) -> NewNodes:
    batch, nodes = level.batch, Nodes.zeros(cp, level.nodes.params, 2 * len(splits))
    struct = Struct(
        "NewNodes",
        nodes=batch.node_table(nodes),
        rows=level.struct.rows,
        splits=splits.words,
        goes_right=goes_right,
    )
    return add_up(NewNodes(batch, nodes, struct), Struct("Lineage", parents=level.nodes.words))


def params_struct(params: GrowthParams, with_table: bool = False) -> Struct:
    """`with_table` lists the class terms, if the criterion wants that."""
    fields = {
        "n_outputs": params.n_outputs,
        "n_channels": params.n_channels,
        "node_words": Nodes.width(params),
        "min_samples_split": params.min_open_rows,
        "min_samples_leaf": params.min_samples_leaf,
        "has_limits": params.has_limits,
        "min_weight_fraction": params.min_weight_fraction_leaf * (1 - ROUNDING),
    }
    if params.n_classes:
        criterion = criteria.get(params.criterion)
        fields |= {"term_scale": criterion.term_scale(params), "term_unit": criterion.term_unit(params)}
        if size := with_table and criterion.term_table_size(params):
            table, variant = cp.empty(size, np.int64), Variant.of_targets(params)
            launch(_STAGE, "fill_term_table", size, Struct("Params", **fields), size, table, variant=variant)
            fields["term_table"] = table
    return Struct("Params", **fields)


def add_up(new: NewNodes, lineage: Struct) -> NewNodes:
    params, n_nodes, struct, variant = new.nodes.params, len(new.nodes), new.struct, new.batch.variant
    threads, ranges = striped_threads(struct.rows.count), _NO_RANGES
    if not params.n_classes or params.weighting is Weighting.REAL:
        width = 1 if params.n_classes else 1 + 2 * params.n_outputs
        ranges = Struct("Ranges", words=cp.zeros(n_nodes * width, np.uint64), node_words=width)
        launch(_STAGE, "find_ranges", threads, struct, ranges, variant=variant)
    launch(_STAGE, "start_nodes", n_nodes, struct, lineage, ranges, variant=variant)
    launch(_STAGE, "add_totals", threads, struct, variant=variant)
    if not params.n_classes:
        launch(_STAGE, "add_loss", threads, struct, variant=variant)
    if params.has_limits:
        launch(_STAGE, "set_limits", n_nodes, struct, lineage, new.batch.roots.words, variant=variant)
    return new
