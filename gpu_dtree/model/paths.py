"""The nodes that rows pass on their way to a leaf."""

from typing import Any

import numpy as np
from scipy import sparse
from sklearn import get_config

from gpu_dtree.model.tree import Tree


def decision_path(tree: Tree, leaves: np.ndarray) -> Any:
    """A (rows, nodes) CSR matrix with a 1 at each node from the root to the row's leaf."""
    parent = tree.parents()
    level_stops = [level.stop for level in tree.depths()]
    lengths = np.searchsorted(level_stops, leaves, side="right") + 1

    row_starts = np.concatenate([[0], lengths.cumsum()])
    indices = np.empty(row_starts[-1], np.int32 if tree.node_count < 2**31 else np.int64)
    node, place = leaves, row_starts[1:] - 1
    while len(node):
        indices[place] = node
        climbing = node > 0
        node, place = parent[node[climbing]], place[climbing] - 1
    ones = np.ones(len(indices), np.intp)
    csr = sparse.csr_array if get_config().get("sparse_interface") == "sparray" else sparse.csr_matrix
    return csr((ones, indices, row_starts), shape=(len(leaves), tree.node_count))
