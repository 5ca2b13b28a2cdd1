"""Best-first growth, one node at a time."""

import heapq
from itertools import count

from tests.oracle.criteria import Node
from tests.oracle.cuts import all_cuts, may_be_cut


def best_first_leaves(problem):
    """The set of rows in each leaf. There is one right answer only if no two different cuts tie."""
    leaves, queue, arrival = set(), [], count()

    def add(rows, depth):
        node = Node(problem, rows)
        leaves.add(frozenset(rows.tolist()))
        cuts = max(all_cuts(node), key=lambda cuts: cuts.best)
        decrease = cuts.best * node.weight / problem.total_weight
        if may_be_cut(node, depth) and decrease >= problem.min_decrease:
            heapq.heappush(
                queue, (-decrease, next(arrival), rows, cuts.goes_left(cuts.gains.argmax()), depth)
            )

    add(problem.rows, 0)
    while queue and len(leaves) < problem.max_leaves:
        *_, rows, goes_left, depth = heapq.heappop(queue)
        leaves.remove(frozenset(rows.tolist()))
        add(rows[goes_left], depth + 1)
        add(rows[~goes_left], depth + 1)
    return leaves
