"""The leaf test, and the next level: the new nodes that pass it, with their rows."""

import numpy as np

from gpu_dtree import criteria
from gpu_dtree.backends.cpu.level import Level, NewNodes
from gpu_dtree.exact_math import exponent_of
from gpu_dtree.params import TargetKind
from gpu_dtree.records import SCORED_BITS, Nodes


def open_nodes(new: NewNodes, first_number: int) -> Level:
    is_open, rows = _stays_open(new.nodes)[new.order], new.rows
    if not is_open.all():
        rows = rows.take(is_open.repeat(new.nodes.n_rows[new.order]).nonzero()[0])
    nodes = new.nodes[new.order[is_open]]
    _prepare_search(nodes)
    return Level(
        new.batch, nodes, first_number + new.order[is_open], np.cumsum(nodes.n_rows) - nodes.n_rows, rows
    )


def _stays_open(nodes: Nodes) -> np.ndarray:
    params, totals = nodes.params, nodes.totals
    if params.target_kind is TargetKind.BINARY:
        impure = (totals[:, 0] > 0) & (totals[:, 0] < nodes.weight)
    else:
        impure = np.count_nonzero(totals, axis=1) > (params.n_outputs if params.n_classes else 0)
    return impure & (nodes.n_rows >= params.min_open_rows)


def _prepare_search(nodes: Nodes) -> None:
    """Fill in the fields that only the search needs."""
    params = nodes.params
    if params.target_kind is TargetKind.REGRESSION:
        nodes.shift[:] = np.maximum(exponent_of(nodes.totals[:, 0]) - SCORED_BITS, 0)
    elif params.target_kind is TargetKind.MULTICLASS:
        node, label = nodes.totals.nonzero()
        terms = criteria.get(params.criterion).class_term(
            params, nodes.totals[node, label], nodes.weight[node]
        )
        sums = np.add.reduceat(terms, node.searchsorted(np.arange(len(nodes))), axis=1)
        for field, limb in zip((nodes.terms_high, nodes.terms_low), sums, strict=False):
            field[:] = limb
