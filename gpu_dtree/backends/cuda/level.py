"""Nodes with their rows, on the GPU (kernels/level.cuh and kernels/new_nodes.cuh)."""

from typing import NamedTuple

import cupy as cp
import numpy as np

from gpu_dtree.arrays import Array
from gpu_dtree.backends.cuda.launch import Struct
from gpu_dtree.backends.cuda.variants import Variant
from gpu_dtree.backends.protocol import Roots
from gpu_dtree.params import GrowthParams, Weighting
from gpu_dtree.records import Nodes

INDEX_BITS = 31
"""The bits of a sorted index that its id, class and weight share."""


class Batch(NamedTuple):
    """What all the levels of a batch share."""

    variant: Variant
    params: Struct
    roots: Nodes
    id_bits: int
    class_bits: int

    def node_table(self, nodes: Nodes) -> Struct:
        return Struct("NodeTable", params=self.params, words=nodes.words, count=len(nodes.words))


class NewNodes(NamedTuple):
    batch: Batch
    nodes: Nodes
    struct: Struct
    roots: Roots | None = None


class Routes(NamedTuple):
    """How the sorted columns before a level become its own. With neither array, they already are."""

    n_rows: int
    """Of those columns."""
    id_bits: int
    n_left: int = 0
    bits: Array | None = None
    table: Array | None = None
    """For roots: a line for each, or one for all if they are disjoint."""


class Level(NamedTuple):
    batch: Batch
    nodes: Nodes
    source: Array
    n_rows: int
    struct: Struct
    routes: Routes

    @property
    def row(self) -> Array:
        return self.struct.rows.row

    @property
    def node(self) -> Array:
        return self.struct.rows.node

    @property
    def targets(self) -> Array:
        return self.struct.rows.target.reshape(-1, self.n_rows)

    @property
    def sample_weight(self) -> Array | None:
        return self.struct.rows.sample_weight


def index_bits(params: GrowthParams, n_rows: int) -> tuple[int, int]:
    """The bits of an id and of a class. The greatest id stays free, so that no route reads as dropped."""
    id_bits, class_bits = n_rows.bit_length(), max(1, (params.n_channels - 1).bit_length())
    return id_bits, class_bits * (len(params.n_classes) == 1 and id_bits + class_bits <= INDEX_BITS)


def empty_rows(params: GrowthParams, count: int, row: Array | None = None) -> Struct:
    weight_type = {Weighting.INTEGER: np.int32, Weighting.REAL: np.float64}.get(params.weighting)
    return Struct(
        "Rows",
        count=count,
        row=cp.empty(count, np.int32) if row is None else row,
        node=cp.empty(count, np.int32),
        target=cp.empty(params.n_outputs * count, np.int32 if params.n_classes else np.float64),
        sample_weight=weight_type and cp.empty(count, weight_type),
    )
