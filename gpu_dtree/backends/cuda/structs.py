"""The structs that several stages take. The headers in kernels/ explain their fields."""

from typing import NamedTuple

from gpu_dtree.arrays import Array
from gpu_dtree.backends import criteria
from gpu_dtree.backends.records import Nodes
from gpu_dtree.backends.task import Weighting

ITEMS = 8
TILE = 256
"""The positions of one warp; `TILE` in kernels/warp.cuh."""
ENTRY_BITS = 31
"""The bits of an entry that its id and class share."""
NEW_VALUE = 1 << ENTRY_BITS


def striped_threads(n_items: int) -> int:
    """The threads of a kernel in which each warp takes one tile."""
    return -(-n_items // TILE) * (TILE // ITEMS)


class Lists(NamedTuple):
    entries: Array
    pitch: int
    count: int  # type: ignore[assignment]
    rearranged: Array | None = None
    copy_of: Array | None = None

    @classmethod
    def of(cls, matrix: Array) -> "Lists":
        return cls(matrix, matrix.shape[1], len(matrix))


class NodeTable(NamedTuple):
    words: Array
    count: int  # type: ignore[assignment]
    width: int
    n_outputs: int
    n_channels: int
    n_first_classes: int
    term_scale: float
    mass_unit: float
    term_table: Array | None

    @classmethod
    def of(cls, nodes: Nodes, term_table: Array | None) -> "NodeTable":
        task = nodes.task
        unit = 0.0 if task.weighting is Weighting.REAL else criteria.mass_unit(task, None)
        sizes = task.n_outputs, task.n_channels, sum(task.n_classes[:1])
        scales = criteria.term_scale(task), unit
        return cls(nodes.words, len(nodes), Nodes.width(task), *sizes, *scales, term_table)


class Level(NamedTuple):
    nodes: NodeTable
    n_rows: int
    start: Array
    node_of: Array
    row: Array
    weight: Array | None
    mass: Array | None
    amounts: Array | None
    id_bits: int
