"""How much device memory a fit needs. The refusal before a fit and the size of a batch both use this.

docs/memory.md states the same formula; a test holds it against what the backend allocates.
"""

from typing import NamedTuple

import cupy as cp

from gpu_dtree.arrays import GPU_VALUES_PER_PASS
from gpu_dtree.backends.cuda.level import index_bits
from gpu_dtree.params import GrowthParams, TargetKind, Weighting
from gpu_dtree.records import Nodes, SplitRecords

INDEX_BYTES = 4
LEAST_SPARE_COLUMNS = 2
"""Columns that a partition can write to before it overwrites any."""
COLUMNS_PER_GROUP = 12
"""A search keeps 12 bytes a position for each group of columns, so this makes it a byte a value."""

_FIXED_BYTES = 1 << 16
_PASS_BYTES = 128
_SORT_BYTES = {False: 16, True: 48}
"""Scratch for each value that is being sorted, by whether keys have 64 bits."""
RUN_BYTES = 160
"""Scratch for each position of the nominal columns being reordered, if every position is a run."""


def pitch_of(n_rows: int) -> int:
    """The length of a sorted column in memory: whole 128-byte lines."""
    return -(-n_rows // 32) * 32


def spare_columns(n_columns: int) -> int:
    """Enough to partition in a few launches, at half a byte a value on wide tables."""
    return max(LEAST_SPARE_COLUMNS, min(n_columns, max(14, n_columns // 8)))


class Footprint(NamedTuple):
    params: GrowthParams
    n_rows: int
    n_features: int
    n_columns: int
    n_nominal: int
    wide_keys: bool
    upload_bytes: int
    """What a host table takes on the device as it passes through."""

    @property
    def sort_features(self) -> int:
        """How many features are sorted in one call, in scratch that growth will need anyway."""
        columns = max(48, self.n_features) // _SORT_BYTES[self.wide_keys]
        room_beside_the_row = 1 << (32 - sum(index_bits(self.params, self.n_rows)))
        return max(1, min(columns, room_beside_the_row, (1 << 28) // self.n_rows))

    @property
    def buffer_columns(self) -> int:
        """The least size of the buffer that holds the keys and then the columns, in columns."""
        return max(self.n_columns, self.n_features * (1 + self.wide_keys)) + LEAST_SPARE_COLUMNS

    @property
    def n_candidates(self) -> int:
        """The columns that a node searches."""
        if self.params.max_features is None:
            return self.n_columns
        return self.params.max_features * (1 + (self.n_columns > self.n_features))

    def row_bytes(self) -> int:
        """What each open row takes beside its sorted indices, with its share of the widest level's nodes."""
        params = self.params
        total: float = 32 + (params.weighting is not Weighting.UNWEIGHTED) * 32
        total += (
            params.n_outputs
            * {TargetKind.BINARY: 0, TargetKind.MULTICLASS: 12, TargetKind.REGRESSION: 16}[params.target_kind]
        )
        total += self.n_candidates * (
            3 if params.target_kind is TargetKind.MULTICLASS else (params.n_outputs + 1) / 8
        )  # tile sums
        if self.params.max_features is not None:
            total += INDEX_BYTES * self.n_candidates * (1 + bool(self.n_nominal))
        total += INDEX_BYTES * self.n_nominal + RUN_BYTES * bool(self.n_nominal)
        widest = min(1 / 8, 2.0 ** min(self.params.max_depth or 64, 64) / self.n_rows)
        return int(total + widest * 8 * (3 * Nodes.width(params) + SplitRecords.WIDTH)) + 1

    def batch_row_bytes(self) -> int:
        """The same, for rows that are copied out of the sorted columns."""
        return self.row_bytes() + INDEX_BYTES * (self.n_columns + spare_columns(self.n_columns))

    def least_bytes(self) -> int:
        """The peak of a fit with the fewest spare columns and, for a forest, one tree at a time."""
        kept, sorting = INDEX_BYTES * self.buffer_columns, self.sort_features * _SORT_BYTES[self.wide_keys]
        growing = self.batch_row_bytes() if self.params.shares_columns else self.row_bytes()
        pitch = pitch_of(self.n_rows)
        return pitch * kept + max(self.upload_bytes, pitch * sorting, pitch * growing) + self._scratch_bytes()

    def _scratch_bytes(self) -> int:
        """For work that takes a bounded number of values at a time: groups of columns, draws and subsets."""
        values = self.n_rows * self.n_candidates // _PASS_BYTES
        if self.params.max_features is not None:
            values += self.n_rows * self.n_features // 8
        if self.n_nominal:
            values += self.n_rows * 64 * self.params.n_channels
        return _FIXED_BYTES + _PASS_BYTES * min(values, GPU_VALUES_PER_PASS)


def free_bytes() -> int:
    """What CuPy's pool can still hand out: its idle blocks and the GPU's, within the pool's limit."""
    pool = cp.get_default_memory_pool()
    free, limit = cp.cuda.runtime.memGetInfo()[0] + pool.free_bytes(), pool.get_limit()
    return max(0, min(free, limit - pool.used_bytes())) if limit else free


def refuse_unless_free(needed: int, free: int) -> None:
    if needed > free:
        device = f"cuda:{cp.cuda.runtime.getDevice()}"
        raise MemoryError(
            f"This fit needs {needed:,} bytes of memory on {device}, but {free:,} are free. "
            'Free some GPU memory, use fewer rows or columns, or set device="cpu".'
        )
