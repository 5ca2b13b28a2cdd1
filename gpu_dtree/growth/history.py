"""The records of every level, kept as the backend made them until the trees are assembled."""

from typing import NamedTuple

import numpy as np

from gpu_dtree.arrays import Array, namespace_of, on_device, to_host
from gpu_dtree.backends.records import Children, Cuts, Nodes


class Records(NamedTuple):
    """All levels end to end. The roots come first, and cut i made the nodes `n_roots + 2i` and the next."""

    n_roots: int
    nodes: Nodes
    cuts: Cuts
    parent: Array
    """The node of each cut."""
    level_node: Array
    level_row: Array


class History:
    def __init__(self, roots: Nodes, room: int) -> None:
        """Once the records outgrow `room` bytes of the device, they move to the host."""
        self._task, self._n_roots, self._room = roots.task, len(roots), room
        xp = namespace_of(roots.words)
        nothing = xp.empty(0, np.int64)
        self._parts: dict[str, list[Array]] = {
            "nodes": [roots.words],
            "cuts": [xp.empty((0, Cuts.WIDTH), np.int64)],
            "parent": [nothing],
            "level_node": [nothing],
            "level_row": [nothing],
        }
        self._newest, self._count = 0, len(roots)
        self._chosen: np.ndarray | None = None
        self.depth = 0

    def add(self, source: Array, cuts: Cuts, children: Children) -> None:
        level = {"nodes": children.nodes.words, "cuts": cuts.words, "parent": source + self._newest}
        if children.level_child is not None:
            level |= {"level_node": children.level_child + self._count, "level_row": children.level_row}
        self._newest, self._count = self._count, self._count + len(children.nodes)
        self.depth += 1
        had_room = self._room >= 0
        self._room -= sum(array.nbytes for array in level.values() if on_device(array))
        if had_room and self._room < 0:
            self._parts = {name: list(map(to_host, parts)) for name, parts in self._parts.items()}
        for name, array in level.items():
            self._parts[name].append(array if self._room >= 0 else to_host(array))

    def keep_only(self, chosen: np.ndarray) -> None:
        """Withdraw the cuts that `chosen` does not mark."""
        self._chosen = chosen

    def close(self) -> Records:
        """Join the levels, letting go of each part."""
        xp = namespace_of(self._parts["nodes"][0])
        joined = {name: xp.concatenate(self._parts.pop(name)) for name in list(self._parts)}
        nodes, cuts = Nodes(self._task, joined.pop("nodes")), Cuts(joined.pop("cuts"))
        if self._chosen is not None:
            cuts.list[:] = xp.where(xp.asarray(self._chosen), cuts.list, -1)
        return Records(self._n_roots, nodes, cuts, **joined)
