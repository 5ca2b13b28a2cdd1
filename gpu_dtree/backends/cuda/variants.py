"""Every way in which the kernels are compiled. Listing them needs no CuPy."""

from collections.abc import Iterator
from itertools import product

from gpu_dtree.backends.cuda.cells import cell_type
from gpu_dtree.backends.task import Kind, Task, Weighting
from gpu_dtree.data.table import VALUE_DTYPES

Defines = dict[str, int | str]


def _defines(kind: Kind, weighting: Weighting, logarithmic: bool, one_output: bool) -> Defines:
    return {
        "KIND": int(kind),
        "WEIGHTING": int(weighting),
        "LOGARITHMIC": int(logarithmic),
        "ONE_OUTPUT": int(one_output),
    }


def task_defines(task: Task) -> Defines:
    """The defines of kernels/node.cuh."""
    return _defines(task.kind, task.weighting, task.logarithmic, task.n_outputs == 1)


def search_stage(kind: Kind) -> str:
    return "score_classes" if kind is Kind.CLASSES else "score_channels"


def all_variants() -> Iterator[tuple[str, Defines]]:
    """Each stage's name with its defines."""
    yield from (("partition", {}), ("draws", {}))
    for stage, dtype in product(("sort", "predict"), VALUE_DTYPES):
        yield stage, {"CELL": cell_type(dtype)}
    for kind, weighting, logarithmic, one_output in product(Kind, Weighting, (False, True), (True, False)):
        if one_output or kind is not Kind.BINARY:
            for stage in "tally", search_stage(kind), "nominal":
                yield stage, _defines(kind, weighting, logarithmic, one_output)
