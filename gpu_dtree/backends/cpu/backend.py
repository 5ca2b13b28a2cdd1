"""The backend that runs on NumPy."""

import sys
from collections.abc import Sequence
from contextlib import AbstractContextManager, nullcontext
from typing import Any

import numpy as np

from gpu_dtree.arrays import Array, to_host
from gpu_dtree.backends import profiling
from gpu_dtree.backends.cpu.columns import Columns
from gpu_dtree.backends.cpu.predict import CpuPredictor
from gpu_dtree.backends.task import Plan
from gpu_dtree.data.table import Table
from gpu_dtree.model.tree import Tree


class CpuBackend:
    name = "cpu"
    xp: Any = np

    def asarray(self, array: Array) -> Array:
        return to_host(array)

    def session(self) -> AbstractContextManager[None]:
        return nullcontext()

    def timed(self, stage: str) -> AbstractContextManager[None]:
        return profiling.timed(stage)

    def free_bytes(self) -> int:
        """No limit is set: the operating system decides, and NumPy reports its refusal."""
        return sys.maxsize

    def sort(self, table: Table, plan: Plan) -> Columns:
        return Columns(self, table, plan)

    def predictor(self, trees: Sequence[Tree]) -> CpuPredictor:
        return CpuPredictor(self, trees)
