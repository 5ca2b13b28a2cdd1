"""What is kept of each level until the trees are assembled."""

from collections import defaultdict
from typing import NamedTuple

import numpy as np

from gpu_dtree.arrays import Array, namespace_of, on_device, to_host
from gpu_dtree.backends import criteria
from gpu_dtree.backends.records import Children, Cuts, Nodes

_PENDING_BYTES_PER_ROW = 16


class CutRecords(NamedTuple):
    """Cuts and their children. Cut i made the children 2i and 2i + 1."""

    cuts: Cuts
    child_weight: Array
    level_child: Array
    level_row: Array


class Records(NamedTuple):
    """All levels end to end. Arrays by node have the roots, and then the children of `made`."""

    n_roots: int
    made: CutRecords
    parent: Array
    """The node of each cut."""
    by_node: dict[str, Array]
    """`root`, and the arrays of a tree that do not depend on the cuts."""


class History:
    def __init__(self, roots: Nodes, n_rows: int, room: int) -> None:
        """Once the records outgrow `room` bytes of the device, they move to the host."""
        self._task, self._n_roots, self._room = roots.task, len(roots), room
        # Describing nodes shrinks them, but takes many launches, so a few levels wait for one another.
        self._pending, self._pending_limit = [roots.words], _PENDING_BYTES_PER_ROW * n_rows
        self._parts: dict[str, list[Array]] = defaultdict(list)
        self._newest, self._count = 0, len(roots)
        self._chosen: np.ndarray | None = None
        self.depth = 0
        nothing = namespace_of(roots.words).empty(0, np.int64)
        self._keep(
            cuts=nothing.reshape(0, Cuts.WIDTH), parent=nothing, level_child=nothing, level_row=nothing
        )

    def add(self, source: Array, cuts: Cuts, children: Children) -> None:
        self._keep(cuts=cuts.words, parent=source + self._newest)
        if children.level_child is not None:
            level_child = children.level_child + (self._count - self._n_roots)
            self._keep(level_child=level_child, level_row=children.level_row)
        self._newest, self._count = self._count, self._count + len(children.nodes)
        self.depth += 1
        self._pending.append(children.nodes.words)
        if sum(words.nbytes for words in self._pending) > min(self._pending_limit, self._room):
            self._describe_pending()

    def keep_only(self, chosen: np.ndarray) -> None:
        """Withdraw the cuts that `chosen` does not mark."""
        self._chosen = chosen

    def close(self) -> Records:
        """Join the levels, letting go of each part."""
        if self._pending:
            self._describe_pending()
        joined = {name: _join(self._parts.pop(name)) for name in list(self._parts)}
        cuts, child_weight = Cuts(joined.pop("cuts")), joined["weighted_n_node_samples"][self._n_roots :]
        if self._chosen is not None:
            xp = namespace_of(cuts.words)
            cuts.list[:] = xp.where(xp.asarray(self._chosen), cuts.list, -1)
        made = CutRecords(cuts, child_weight, joined.pop("level_child"), joined.pop("level_row"))
        return Records(self._n_roots, made, joined.pop("parent"), joined)

    def _describe_pending(self) -> None:
        pending, self._pending = self._pending, []
        nodes = Nodes(self._task, _join(pending if self._room >= 0 else list(map(to_host, pending))))
        del pending
        with np.errstate(divide="ignore", invalid="ignore"):  # the children of a leaf have no mass
            value, impurity = criteria.describe(nodes)
        self._keep(
            root=nodes.root.astype(np.min_scalar_type(self._n_roots)),
            value=value,
            impurity=impurity,
            n_node_samples=nodes.rows.copy(),
            weighted_n_node_samples=criteria.weight(nodes),
        )

    def _keep(self, **arrays: Array) -> None:
        had_room = self._room >= 0
        self._room -= sum(array.nbytes for array in arrays.values() if on_device(array))
        if had_room and self._room < 0:
            for parts in self._parts.values():
                parts[:] = map(to_host, parts)
        for name, array in arrays.items():
            self._parts[name].append(array if self._room >= 0 else to_host(array))


def _join(parts: list[Array]) -> Array:
    return parts[0] if len(parts) == 1 else namespace_of(parts[0]).concatenate(parts)
