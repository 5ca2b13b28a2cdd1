"""A level's columns. Ranks do not move, so all that changes is which of them are constant in each node."""

import copy

from gpu_dtree.backends.cpu.columns import Columns
from gpu_dtree.backends.cpu.level import Level


def partition(columns: Columns, level: Level) -> Columns:
    if columns.packed is None:
        return columns
    changes = columns.packed.changes(level.row, level.starts)
    columns = copy.copy(columns)
    columns.changes = changes
    return columns
