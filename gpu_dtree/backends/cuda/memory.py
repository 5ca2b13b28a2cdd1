"""How much device memory a fit needs. The refusal before a fit and the size of a batch both use this.

docs/memory.md states the same formula; a test holds it against what the backend allocates.
"""

from typing import NamedTuple

from gpu_dtree.arrays import GPU_VALUES_PER_PASS
from gpu_dtree.backends.records import Cuts, Nodes
from gpu_dtree.backends.task import Kind, Plan, Weighting

ENTRY_BYTES = 4
LEAST_SPARE_LISTS = 2
"""Lists that a partition can write to before it overwrites any."""
LISTS_PER_GROUP = 12
"""A search keeps 12 bytes a position for each group of lists, so this makes it a byte a cell."""

_FIXED_BYTES = 1 << 16
_PASS_BYTES = 128
_SORT_BYTES = {False: 16, True: 48}
"""Scratch for each cell that is being sorted, by whether keys have 64 bits."""
RUN_BYTES = 160
"""Scratch for each entry of the nominal lists being rearranged, if every entry is a run."""


def pitch_of(n_rows: int) -> int:
    """The length of a list in memory: whole 128-byte lines."""
    return -(-n_rows // 32) * 32


def spare_lists(n_lists: int) -> int:
    """Enough to partition in a few launches, at half a byte a cell on wide tables."""
    return max(LEAST_SPARE_LISTS, min(n_lists, max(14, n_lists // 8)))


class Footprint(NamedTuple):
    plan: Plan
    n_rows: int
    n_columns: int
    n_lists: int
    n_nominal: int
    wide_keys: bool
    upload_bytes: int
    """What a host table takes on the device as it passes through."""

    @property
    def sort_columns(self) -> int:
        """How many columns are sorted in one call, in scratch that growth will need anyway."""
        columns = max(48, self.n_columns) // _SORT_BYTES[self.wide_keys]
        room_beside_the_row = 1 << (32 - (self.n_rows - 1).bit_length())
        return max(1, min(columns, room_beside_the_row, (1 << 28) // self.n_rows))

    @property
    def buffer_lists(self) -> int:
        """The least size of the buffer that holds the keys and then the lists, in lists."""
        return max(self.n_lists, self.n_columns * (1 + self.wide_keys)) + LEAST_SPARE_LISTS

    @property
    def n_slots(self) -> int:
        """The lists that a node searches."""
        if self.plan.max_features is None:
            return self.n_lists
        return self.plan.max_features * (1 + (self.n_lists > self.n_columns))

    def row_bytes(self) -> int:
        """What each open row takes beside its entries, its share of the widest level's nodes included."""
        task = self.plan.task
        total: float = 32 + (task.weighting is not Weighting.NONE) * 32
        total += task.n_outputs * {Kind.BINARY: 0, Kind.CLASSES: 12, Kind.MEANS: 16}[task.kind]
        total += self.n_slots * (3 if task.kind is Kind.CLASSES else (task.n_outputs + 1) / 8)  # tile sums
        if self.plan.max_features is not None:
            total += ENTRY_BYTES * self.n_slots * (1 + bool(self.n_nominal))
        total += ENTRY_BYTES * self.n_nominal + RUN_BYTES * bool(self.n_nominal)
        widest = min(1 / 8, 2.0 ** min(self.plan.max_depth or 64, 64) / self.n_rows)
        return int(total + widest * 8 * (3 * Nodes.width(task) + Cuts.WIDTH)) + 1

    def batch_row_bytes(self) -> int:
        """The same, for rows that are copied out of the sorted lists."""
        return self.row_bytes() + ENTRY_BYTES * (self.n_lists + spare_lists(self.n_lists))

    def least_bytes(self) -> int:
        """The peak of a fit with the fewest spare lists and, for a forest, one tree at a time."""
        kept, sorting = ENTRY_BYTES * self.buffer_lists, self.sort_columns * _SORT_BYTES[self.wide_keys]
        growing = self.batch_row_bytes() if self.plan.reuse else self.row_bytes()
        pitch = pitch_of(self.n_rows)
        return pitch * kept + max(self.upload_bytes, pitch * sorting, pitch * growing) + self._scratch_bytes()

    def _scratch_bytes(self) -> int:
        """For work that takes a bounded number of cells at a time: groups of lists, draws and subsets."""
        cells = self.n_rows * self.n_slots // _PASS_BYTES
        if self.plan.max_features is not None:
            cells += self.n_rows * self.n_columns // 8
        if self.n_nominal:
            cells += self.n_rows * 64 * self.plan.task.n_channels
        return _FIXED_BYTES + _PASS_BYTES * min(cells, GPU_VALUES_PER_PASS)


def refuse_unless_free(needed: int, free: int, device: str) -> None:
    if needed > free:
        raise MemoryError(
            f"This fit needs {needed:,} bytes of memory on {device}, but {free:,} are free. "
            'Free some GPU memory, use fewer rows or columns, or set device="cpu".'
        )
