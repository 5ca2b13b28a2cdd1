"""The order of a nominal column: in each node, by the categories' medians, and equal medians by their means.

A split then sends a leading run of categories to the left.
"""

import numpy as np

from gpu_dtree.arrays import Array, namespace_of, to_host
from gpu_dtree.backends.cpu.segments import batches, is_rare
from gpu_dtree.backends.median.groups import Groups
from gpu_dtree.backends.median.scoring import ID_MASK, STARTS_VALUE, LevelTargets, Segments
from gpu_dtree.backends.median.targets import PLACE_BITS, SortedTargets, medians
from gpu_dtree.backends.nominal import MAX_ENUMERATED_CATEGORIES


def order_categories(
    rows: LevelTargets, output: int, lines: Array, line: Array, node: Array, room: int
) -> None:
    """Reorder the segments (`line`, `node`) in place by one output, about `room` positions at a time."""
    targets, sizes = rows.outputs[output], to_host(rows.nodes.n_rows[node])
    place = targets.by_id(namespace_of(node).arange(rows.groups.total))
    for some, positions in batches(sizes, room):
        segments = Segments.gather(rows, lines, line[some], node[some], positions.stop - positions.start)
        segments.indices[segments.groups.starts] |= STARTS_VALUE
        runs = Groups.starting_at(segments.indices < 0)
        order = _order_of_runs(targets, segments, runs, place.take(segments.indices & ID_MASK))
        moves = Groups(runs.sizes.take(order), runs.total).count_from(runs.starts.take(order))
        lines.ravel()[segments.source] = segments.indices.take(moves)


def _order_of_runs(targets: SortedTargets, segments: Segments, runs: Groups, place: Array) -> Array:
    xp, nodes, segment = runs.xp, targets.nodes, segments.groups.member.take(runs.starts)
    place = xp.sort(runs.member << PLACE_BITS | place) & (1 << PLACE_BITS) - 1
    weight, addend = targets.weight.take(place), targets.whole.addend.take(place)
    median, mean = medians(runs, targets.values.take(place), weight), runs.sum(addend) / runs.sum(weight)
    if nodes.params.min_samples_category > 1:
        many = segments.groups.sum(segments.indices < 0) > MAX_ENUMERATED_CATEGORIES
        rare = many.take(segment) & is_rare(nodes, runs.sizes)
        median = xp.where(rare, nodes.origins[:, targets.output][segments.node].take(segment), median)
        mean = xp.where(rare, (segments.groups.sum(addend) / nodes.weight[segments.node]).take(segment), mean)
    return xp.lexsort(xp.stack([mean, median, segment.astype(np.float64)]))
