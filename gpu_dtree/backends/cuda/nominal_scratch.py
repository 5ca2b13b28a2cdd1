"""The scratch arrays of kernels/nominal.cu, for the code that allocates them and the code that plans."""

from typing import NamedTuple

from gpu_dtree.backends.nominal import (
    MAX_ENUMERATED_CATEGORIES,
    MAX_ORDERINGS,
    SUMS_PER_ROW,
    is_limited,
    mean_is_exact,
    merges_classes,
)
from gpu_dtree.kernel_source import constant
from gpu_dtree.params import GrowthParams, TargetKind, Weighting

_BLOCK, _WARP = constant("BLOCK"), constant("WARP")


class BatchShape(NamedTuple):
    """Copies of nominal columns that are reordered together."""

    params: GrowthParams
    n_rows: int
    n_nodes: int
    n_categories: list[int]
    """The most that each copy can have in a node."""

    @property
    def n_places(self) -> int:
        return self.n_rows * len(self.n_categories)

    @property
    def n_segments(self) -> int:
        return self.n_nodes * len(self.n_categories)

    @property
    def most_runs(self) -> int:
        return sum(min(self.n_rows, self.n_nodes * count) for count in self.n_categories)

    @property
    def most_searched(self) -> int:
        """Segments that have too many categories to enumerate."""
        if mean_is_exact(self.params):
            return 0
        n_copies = sum(count > MAX_ENUMERATED_CATEGORIES for count in self.n_categories)
        return n_copies * min(self.n_nodes, self.n_rows // (MAX_ENUMERATED_CATEGORIES + 1))

    @property
    def n_orders(self) -> int:
        return min(self.params.n_channels, MAX_ORDERINGS)

    @property
    def n_sorts(self) -> int:
        if self.most_searched:
            return self.n_orders + is_limited(self.params)
        return int(self.params.n_channels == 1)

    def array_bytes(self) -> tuple[dict[str, int], dict[str, int]]:
        """The size of each array, by name: those that start unwritten, and those that start as zeros."""
        params, n_runs, n_searched, n_sorts = self.params, self.most_runs, self.most_searched, self.n_sorts
        n_sums = n_runs * params.n_channels
        if merges_classes(params):
            n_sums = min(n_sums, SUMS_PER_ROW * self.n_places)
        n_sums += n_runs * (params.weighting is not Weighting.UNWEIGHTED)
        n_searches = self.n_orders * bool(n_searched)
        unwritten = {
            "first_run": 4 * (self.n_segments + 1),
            "records": 16 * self.n_segments,
            "run_bits": 8 * (self.n_places // _WARP + 1),
            "edges": 4 * (n_runs + 1),
            "segment": 4 * n_runs,
            "new_start": 4 * n_runs,
            "keys": 8 * n_runs * max(1, n_sorts),
            "best_subset": 4 * n_runs * (not mean_is_exact(params)),
            "busy_runs": 4 * n_runs * (not mean_is_exact(params)),
            "sorted": 4 * n_runs * n_sorts,
            "merging": 4 * n_runs * n_sorts,
            "goes_left": n_runs * n_searches,
            "searched": 4 * n_searched,
        }
        zeros = {
            "sums": 8 * n_sums,
            "n_busy": 4,
            "n_searched": 4,
            "trials": 16 * n_searched * n_searches,
            "find_runs": _scan_bytes(self.n_places),
            "plan_segments": _scan_bytes(self.n_segments),
            "score_orders": _scan_bytes(n_runs) * n_searches * (2 + params.n_channels),
            "place_runs": _scan_bytes(n_runs),
        }
        return unwritten, zeros

    def n_bytes(self) -> int:
        return sum(sum(sizes.values()) for sizes in self.array_bytes())


def level_array_bytes(params: GrowthParams, n_nodes: int) -> dict[str, int]:
    """The size of each array that all batches share, but for `column`."""
    if params.target_kind is not TargetKind.MULTICLASS:
        return {}
    n_totals = n_nodes * params.n_channels
    return {"class_rank": 4 * n_totals, "ranked_totals": 8 * n_totals, "n_present": 4 * n_nodes}


def scratch_bytes(params: GrowthParams, n_rows: int, n_nodes: int, n_categories: int) -> int:
    """What a level needs to reorder one column at a time. Each copy takes 4 bytes a row and a node more."""
    shared = sum(level_array_bytes(params, n_nodes).values())
    return shared + BatchShape(params, n_rows, n_nodes, [n_categories]).n_bytes()


def _scan_bytes(threads: int) -> int:
    return 8 * (2 + threads // _BLOCK)
