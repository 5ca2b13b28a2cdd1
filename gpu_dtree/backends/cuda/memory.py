"""How much device memory a fit needs, stage by stage. It needs no CuPy.

A fit reserves this much before it starts, and `estimate_memory` reports it.
"""

import math
from typing import NamedTuple, Self

from gpu_dtree.arrays import GPU_VALUES_PER_PASS
from gpu_dtree.data.table import Table
from gpu_dtree.params import GrowthParams, TargetKind, Weighting
from gpu_dtree.records import Nodes, SplitRecords

INDEX_BYTES = 4
CHUNK_BYTES = 32 << 20
"""How much of a host table is on the device at a time."""
LEAST_SPARE_COLUMNS = 2
"""Columns that a partition can write to before it overwrites any."""
COLUMNS_PER_GROUP = 12
"""A search keeps 12 bytes a position for each group of columns, so this makes it a byte a value."""
RUN_BYTES = 160
"""Scratch for each position of the nominal columns being reordered, if every position is a run."""
TRIAL_ROW_BYTES, LEAST_TRIAL_BYTES = 32, 1 << 22
"""The room for random trials: for each row of the level, and in all. More trials than that take turns."""

_FIXED_BYTES = 1 << 16
"""For small arrays, each of which takes a multiple of 512 bytes."""
_FEATURE_BYTES = 128
_PASS_BYTES = 128
_ORDER_BYTES = 96
"""For each row, to group a feature's values or to list the categories of random splits."""
_SORT_BYTES = {False: 17, True: 25}
"""Scratch for each value that is being sorted, by whether keys have 64 bits."""


def pitch_of(n_rows: int) -> int:
    """The length of a sorted column in memory: whole 128-byte lines."""
    return -(-n_rows // 32) * 32


def spare_columns(n_columns: int) -> int:
    """Enough to partition in a few launches, at half a byte a value on wide tables."""
    return max(LEAST_SPARE_COLUMNS, min(n_columns, max(14, n_columns // 8)))


class Footprint(NamedTuple):
    """A fit with the fewest spare columns and, for a forest, one tree at a time."""

    params: GrowthParams
    n_features: int
    n_columns: int
    n_nominal: int
    most_categories: int
    value_bytes: int
    """Of the table's type."""
    on_device: bool
    in_place: bool
    """Whether random splits can read the table where it is."""

    @classmethod
    def of(cls, table: Table, params: GrowthParams) -> Self:
        """Until the table is read, no feature is known to need a second column."""
        nominal = [len(column.levels) for column in table.schema if column.kind == "nominal"]
        return cls(
            params,
            n_features=table.n_columns,
            n_columns=table.n_columns,
            n_nominal=len(nominal),
            most_categories=max(nominal, default=0),
            value_bytes=table.values.dtype.itemsize,
            on_device=table.on_device,
            in_place=table.on_device and table.values.flags.c_contiguous and params.max_bins is None,
        )

    @property
    def is_sorted(self) -> bool:
        """Random splits have a row-major copy of the table, and no sorted columns."""
        return self.params.splitter != "random"

    @property
    def wide_keys(self) -> bool:
        return self.value_bytes == 8

    @property
    def sort_features(self) -> int:
        """How many features may be sorted in one call, in scratch that growth will need anyway."""
        features = max(52, self.n_features) // _SORT_BYTES[self.wide_keys]
        return max(1, min(features, self.n_features, (1 << 28) // self.params.n_rows))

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

    def total_bytes(self) -> int:
        """All but the user's own arrays."""
        params = self.params
        target_bytes = params.n_outputs * (4 if params.n_classes else 8)
        # Beside the sample weights, a bootstrap sums them up and `max_bins` makes them fixed-point.
        samples = params.n_rows * (target_bytes + 16 * (params.weighting is not Weighting.UNWEIGHTED))
        return samples + self.buffer_bytes() + self.scratch_bytes() + _FIXED_BYTES // 8

    def buffer_bytes(self) -> int:
        if not self.is_sorted:
            return 0 if self.in_place else self.params.n_rows * self.n_features * self.value_bytes
        return INDEX_BYTES * self.buffer_columns * pitch_of(self.params.n_rows)

    def scratch_bytes(self) -> int:
        """What reading the table, sorting it and growing a tree take in turn, beside the buffer."""
        n_rows, row_bytes = self.params.n_rows, self.n_features * self.value_bytes
        reading = 0 if self.on_device else min(n_rows * row_bytes, max(CHUNK_BYTES, row_bytes))
        sorting = self.sort_features * _SORT_BYTES[self.wide_keys] * self.is_sorted
        binning = 0 if self.params.max_bins is None else _ORDER_BYTES
        growing = self.batch_row_bytes() if self.params.shares_columns else self.row_bytes()
        most = max(reading, pitch_of(n_rows) * max(sorting, binning, growing) + self._pass_bytes())
        return most + _FEATURE_BYTES * self.n_features + _FIXED_BYTES

    def row_bytes(self) -> int:
        """What each open row takes beside its sorted indices, with its share of the widest level's nodes."""
        params = self.params
        weight = {Weighting.UNWEIGHTED: 0, Weighting.INTEGER: 4, Weighting.REAL: 8}[params.weighting]
        rows = 8 + weight + params.n_outputs * (4 if params.n_classes else 8)
        fixed_point = 8 * (params.weighting is Weighting.REAL) + 8 * params.n_outputs * (not params.n_classes)
        level = rows + fixed_point + 5  # with each row's route and side
        # The next level is made beside this one, and the first beside the roots' sample weights.
        most = level + max(rows + 16 * bool(weight), self._search_row_bytes())
        return math.ceil(most + self._node_bytes() * self._widest_level() / params.n_rows)

    def batch_row_bytes(self) -> int:
        """The same, for rows that are copied out of the sorted columns."""
        copied = (self.n_columns + spare_columns(self.n_columns)) * self.is_sorted
        return self.row_bytes() + INDEX_BYTES * copied

    def _search_row_bytes(self) -> float:
        """A learner that searches in another way states its need here."""
        params, count = self.params, self.n_candidates
        if not self.is_sorted:
            return TRIAL_ROW_BYTES + _ORDER_BYTES * bool(self.n_nominal)
        running_best = max(COLUMNS_PER_GROUP, count)
        if params.target_kind is TargetKind.MULTICLASS:
            tile_sums = count * min(0.7, (params.n_channels + 2) / 32) + running_best / COLUMNS_PER_GROUP
        else:
            tile_sums = count * (params.n_outputs + 1.5) / 8
        if not self.n_nominal:
            return running_best + tile_sums
        copies = INDEX_BYTES * (self.n_nominal if params.max_features is None else count)
        return running_best + tile_sums + copies + RUN_BYTES

    def _node_bytes(self) -> int:
        """For each open node: its record and its sibling's, its children's, its split and its candidates."""
        params = self.params
        ranges = 0 if params.n_classes else 4 * params.n_outputs
        sampled = 0 if params.max_features is None else 4 * (params.max_features + self.n_candidates)
        return 8 * (4 * Nodes.width(params) + SplitRecords.WIDTH + 8 + ranges) + sampled

    def _widest_level(self) -> int:
        """In open nodes. Among few classes, most nodes are pure long before they have just two rows."""
        params = self.params
        widest = params.n_rows // params.min_open_rows
        if params.n_classes:
            widest = min(widest, params.n_rows * max(4, params.n_channels) // 32)
        if params.max_depth is not None:
            widest = min(widest, 1 << min(params.max_depth - 1, 32))
        return min(widest, 2 * (params.max_leaf_nodes or widest))

    def _pass_bytes(self) -> int:
        """For subsets of categories and for random trials, which are scored a bounded number at a time."""
        if not self.is_sorted:
            return LEAST_TRIAL_BYTES
        values = self.params.n_rows * 64 * self.params.n_channels * bool(self.n_nominal)
        return _PASS_BYTES * min(values, GPU_VALUES_PER_PASS)
