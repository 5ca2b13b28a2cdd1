"""The ways in which the kernels are compiled. Listing them needs no CuPy."""

from collections.abc import Iterator
from itertools import cycle, product
from typing import NamedTuple

import numpy as np

from gpu_dtree import criteria
from gpu_dtree.criteria import FOR_CLASSES, FOR_NUMBERS
from gpu_dtree.data.table import VALUE_DTYPES
from gpu_dtree.kernel_source import OPTIONS, source
from gpu_dtree.params import GrowthParams, TargetKind, Weighting

PLAIN_STAGES = ("partition", "group", "sampling", "categories")
VALUE_STAGES = ("presort", "predict")
"""Compiled for each type of the table's values."""
TARGET_STAGES = ("node_stats", "open_nodes", "best_split", "nominal", "subsets", "packing", "assemble")
"""Compiled for each criterion and kind of target."""

_C_TYPES = {"f4": "float", "f8": "double", "i1": "i8", "i2": "i16", "i4": "int", "i8": "i64"}
_C_TYPES |= {"u1": "u8", "u2": "u16", "u4": "u32", "u8": "u64"}


class Variant(NamedTuple):
    defines: tuple[str, ...] = ()
    criterion: str | None = None

    @classmethod
    def of_values(cls, dtype: np.dtype) -> "Variant":
        return cls((f"VALUE={_C_TYPES[dtype.str[1:]]}",))

    @classmethod
    def of_targets(cls, params: GrowthParams) -> "Variant":
        """The defines of kernels/nodes.cuh. Medians use only stages that any regression's kernels serve."""
        kinds = f"TARGET={params.target_kind.name}", f"WEIGHTING={params.weighting.name}"
        flags = f"ONE_OUTPUT={params.n_outputs == 1:d}", f"MONOTONIC={params.monotonic_cst is not None:d}"
        has_header = not criteria.get(params.criterion).has_medians
        return cls(kinds + flags, params.criterion if has_header else FOR_NUMBERS[0])

    def with_values(self, dtype: np.dtype) -> "Variant":
        return self._replace(defines=self.defines + self.of_values(dtype).defines)

    def program(self, file: str) -> tuple[str, tuple[str, ...]]:
        """NVRTC's source and options for a file of `kernels/`."""
        return source(file, self.criterion), (*OPTIONS, *(f"-D{define}" for define in self.defines))


def modules_of_fit(params: GrowthParams, has_nominal: bool) -> tuple[tuple[str, Variant], ...]:
    """The dearest stages that a fit on sorted columns is sure to need."""
    stages = ["node_stats", "open_nodes", "assemble"]
    if not criteria.get(params.criterion).has_medians:
        stages.append("best_split")
        if has_nominal and not params.multiway:
            stages += ["nominal", "subsets"] if params.n_channels > 1 else ["nominal"]
    return tuple((stage, Variant.of_targets(params)) for stage in stages)


def all_variants() -> Iterator[tuple[str, Variant]]:
    """Each stage with each of its variants."""
    yield from product(PLAIN_STAGES, [Variant()])
    yield from product(VALUE_STAGES, map(Variant.of_values, VALUE_DTYPES))
    by_sums = [name for name in FOR_NUMBERS if not criteria.get(name).has_medians]
    targets: list[tuple[str, tuple[int, ...], int]] = [(name, (), n) for name in by_sums for n in (1, 2)]
    targets += [(name, classes, len(classes)) for name in FOR_CLASSES for classes in ((2,), (3,), (2, 2))]
    dtypes = cycle(VALUE_DTYPES)  # random splits are compiled for both targets and values
    for (name, n_classes, n_outputs), weighting, directions in product(targets, Weighting, (None, (1,))):
        params = GrowthParams(
            name, monotonic_cst=directions, n_outputs=n_outputs, n_classes=n_classes, weighting=weighting
        )
        if directions is None or (n_outputs == 1 and params.target_kind is not TargetKind.MULTICLASS):
            yield from product(TARGET_STAGES, [Variant.of_targets(params)])
            if n_classes and directions is None:
                yield "multiway", Variant.of_targets(params)
            yield "random_split", Variant.of_targets(params).with_values(next(dtypes))
