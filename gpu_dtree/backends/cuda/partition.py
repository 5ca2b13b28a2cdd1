"""The buffer that holds the lists, and their partition (kernels/partition.cu)."""

from typing import NamedTuple

import cupy as cp
import numpy as np

from gpu_dtree.arrays import Array, spans
from gpu_dtree.backends.cuda.launch import BLOCK, Stage, ceil_div
from gpu_dtree.backends.cuda.structs import ITEMS

GOES_RIGHT = 1 << 31
DROPPED = 0xFFFFFFFF

_STAGE = Stage("partition")


class Partition(NamedTuple):
    source: Array
    source_pitch: int
    target: Array
    target_pitch: int
    n_lists: int
    n_rows: int
    n_left: int
    routes: Array
    id_bits: int
    progress: Array


class Routing(NamedTuple):
    """Where the `n_rows` entries of each list go: `routes` is indexed by the low `id_bits` of an entry."""

    n_rows: int
    routes: Array
    id_bits: int
    n_left: int = 0
    """Where the entries that go right start."""


def partition_into(source: Array, target: Array, routing: Routing, offset: int = 0) -> None:
    """Partition each list of `source` into that of `target`, from position `offset`."""
    blocks = len(source) * ceil_div(routing.n_rows, BLOCK * ITEMS)
    lists = source, source.shape[1], target[:, offset:], target.shape[1], len(source)
    progress = cp.zeros(1 + blocks, np.uint64)
    job = Partition(*lists, routing.n_rows, routing.n_left, routing.routes, routing.id_bits, progress)
    _STAGE.launch("partition", blocks * BLOCK, job)


class ListBuffer:
    """The lists and a few spare ones. Each partition slides the lists up or down into the spare room.

    That takes a fraction of the memory of a second copy.
    """

    def __init__(self, words: Array, n_lists: int) -> None:
        """The lists start out as the first rows of `words`."""
        self._words, self._n_lists = words, n_lists
        self._spare = min(n_lists, len(words) - n_lists)
        self._first = 0

    @property
    def lists(self) -> Array:
        return self._words[self._first : self._first + self._n_lists]

    def partition(self, routing: Routing) -> None:
        source, blocks = self.lists, list(spans(self._n_lists, self._spare))
        self._first = self._spare - self._first
        target = self.lists
        for block in reversed(blocks) if self._first else blocks:
            partition_into(source[block], target[block], routing)
