"""Which features vary in some nodes of a level, by array code."""

from collections.abc import Callable

import numpy as np

from gpu_dtree.arrays import Array, namespace_of, spans, values_per_pass
from gpu_dtree.backends.protocol import Level


def any_change(
    level: Level, nodes: np.ndarray, n_features: int, changes: Callable[[Array, Array], Array]
) -> Array:
    """A (nodes, features) mask. `changes(features, positions)` marks where a value is not the one before."""
    xp, node = namespace_of(level.row), level.node
    member = xp.full(len(level.nodes), -1, np.int32)
    member[xp.asarray(nodes)] = xp.arange(len(nodes), dtype=np.int32)
    positions = xp.flatnonzero((member.take(node[1:]) >= 0) & (node[1:] == node[:-1])) + 1
    found = xp.zeros(len(nodes) * n_features, bool)
    for some in spans(len(positions), values_per_pass(xp) // n_features):
        at, features = positions[some, None], xp.arange(n_features)
        found[(member.take(node.take(at)) * np.int64(n_features) + features)[changes(features, at)]] = True
    return found.reshape(len(nodes), n_features)
