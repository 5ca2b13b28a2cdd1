"""Best-first growth, one node at a time."""

import heapq
from itertools import count

from tests.oracle.criteria import Node
from tests.oracle.splits import all_splits, may_be_split


def best_first_leaves(problem):
    """The set of rows in each leaf. There is one right answer only if no two different splits tie."""
    leaves, queue, arrival = set(), [], count()

    def add(rows, depth):
        node = Node(problem, rows)
        leaves.add(frozenset(rows.tolist()))
        splits = max(all_splits(node), key=lambda splits: splits.best)
        decrease = splits.best * node.weight / problem.total_weight
        if may_be_split(node, depth) and decrease >= problem.min_decrease:
            heapq.heappush(
                queue, (-decrease, next(arrival), rows, splits.goes_left(splits.gains.argmax()), depth)
            )

    add(problem.rows, 0)
    while queue and len(leaves) < problem.max_leaves:
        *_, rows, goes_left, depth = heapq.heappop(queue)
        leaves.remove(frozenset(rows.tolist()))
        add(rows[goes_left], depth + 1)
        add(rows[~goes_left], depth + 1)
    return leaves
