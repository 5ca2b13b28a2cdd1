"""How the categories of a nominal column are ordered, so that the subset to split on is a prefix.

In a sorted column, the rows of one category in one node are a *run*, and the runs of one node are a
*segment*. Once each segment's runs are reordered, the column is scored like any other.

- With one channel, and no limit that rules splits out, the runs are sorted by mean. That is exact.
- Otherwise every subset of up to `MAX_ENUMERATED_CATEGORIES` runs is tried.
- More runs are searched for a good subset (cpu/subsets.py).

kernels/runs.cuh explains the constants.
"""

from gpu_dtree import criteria
from gpu_dtree.kernel_source import constant
from gpu_dtree.params import GrowthParams, TargetKind

MAX_ENUMERATED_CATEGORIES = constant("MAX_ENUMERATED_CATEGORIES")
MAX_ORDERINGS = constant("MAX_ORDERINGS")
SUMS_PER_ROW = constant("SUMS_PER_ROW")


def is_limited(params: GrowthParams) -> bool:
    """Whether a split with rows on both sides can be ruled out."""
    forbids_splits = criteria.get(params.criterion).forbids_splits
    return bool(params.min_samples_leaf > 1 or params.min_weight_fraction_leaf or forbids_splits)


def mean_is_exact(params: GrowthParams) -> bool:
    """Whether the best subset is always a prefix in order of mean (Fisher, 1958)."""
    return params.n_channels == 1 and not is_limited(params)


def merges_classes(params: GrowthParams) -> bool:
    """Whether a segment with more than `SUMS_PER_ROW` sums a row takes its lightest classes as one."""
    return params.target_kind is TargetKind.MULTICLASS and params.n_outputs == 1
