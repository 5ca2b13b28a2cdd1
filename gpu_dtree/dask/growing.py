"""The tasks that grow trees. Each returns its trees, on the host, and the name of its device."""

import ctypes
import os
import platform
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

from distributed import get_worker, secede
from joblib import effective_n_jobs

from gpu_dtree.arrays import spans
from gpu_dtree.backends import select_backend
from gpu_dtree.dask.backend import ColumnSharing, RandomColumnSharing
from gpu_dtree.dask.exchange import Exchange, Team
from gpu_dtree.dask.partitions import without_values
from gpu_dtree.dask.progress import Stage
from gpu_dtree.dask.shares import Share
from gpu_dtree.dask.tasks import stop_if_abandoned
from gpu_dtree.data.schema import Schema
from gpu_dtree.data.table import Table, Targets
from gpu_dtree.growth.grower import for_learner, grow_trees, make_grower
from gpu_dtree.model.tree import Tree
from gpu_dtree.params import Bootstrap, GrowthParams

TRAFFIC_TOPIC = "gpu_dtree-traffic"


class Job(NamedTuple):
    """A `PreparedFit` without its table."""

    schema: Schema
    targets: Targets
    params: GrowthParams
    device: str
    bootstrap: Bootstrap | None
    n_jobs: int | None
    stage: Stage


def grow_alone(job: Job, table: Table, seeds: list[int | None]) -> tuple[list[Tree], str]:
    backend, n_jobs = select_backend(job.device, table, len(seeds)), effective_n_jobs(job.n_jobs)
    with _keeping_freed_memory():
        trees = grow_trees(
            backend, table, job.targets, job.params, seeds, job.bootstrap, n_jobs, _Progress(job.stage, seeds)
        )
    return _on_host(trees), backend.name


def grow_together(
    job: Job, share: Share, first_feature: int, team: Team, rank: int, seeds: list[int | None]
) -> tuple[list[Tree], str]:
    """Every worker ends up with the trees, and the first returns them."""
    secede()  # two fits must not each hold a thread that the other is waiting for
    table = without_values(len(job.targets.values), job.schema)
    progress = _Progress(job.stage, seeds) if rank == 0 else None
    with Exchange(team, rank) as exchange, _keeping_freed_memory():
        sharing = RandomColumnSharing if job.params.splitter == "random" else ColumnSharing
        inner = for_learner(select_backend(job.device, table, len(seeds)), job.params)
        backend: Any = sharing(inner, exchange, share, first_feature)
        with backend.session(pooled=True):
            grower = make_grower(backend, table, job.targets, job.params, seeds, job.bootstrap)
            # `grow_trees` would let a worker that runs short of memory change the batches for itself.
            batches = spans(len(seeds), grower.batch_size())
            trees = [
                tree for batch in batches for tree in _on_host(grower.grow_batch(seeds[batch], progress))
            ]
            del grower
    get_worker().log_event(TRAFFIC_TOPIC, {"team": team.name, "levels": backend.traffic})
    return trees if rank == 0 else [], backend.name


def _on_host(trees: list[Tree]) -> list[Tree]:
    for tree in trees:
        tree.host_arrays()
    return trees


class _Progress:
    def __init__(self, stage: Stage, seeds: list[int | None]) -> None:
        self._stage, self._part, self._n_done = stage, seeds[0], 0

    def __call__(self, n_rows: int) -> None:
        stop_if_abandoned()
        self._n_done += n_rows
        self._stage.report(self._part, self._n_done)


@contextmanager
def _keeping_freed_memory() -> Iterator[None]:
    """Dask has glibc return each freed array to the kernel. Faulting temporaries in again is slow."""
    threshold = os.environ.get("MALLOC_TRIM_THRESHOLD_", "")
    if not threshold.isdigit() or platform.libc_ver()[0] != "glibc":
        yield
        return
    _set_malloc(trim_threshold=128 << 20, top_pad=64 << 20, mmap_threshold=16 << 20)
    try:
        yield
    finally:
        _set_malloc(trim_threshold=int(threshold), top_pad=128 << 10, mmap_threshold=128 << 10)


def _set_malloc(trim_threshold: int, top_pad: int, mmap_threshold: int) -> None:
    """A pad as large as a thread's heap, 64 MiB, keeps glibc from unmapping a heap whenever it is empty."""
    libc = ctypes.CDLL(None)
    for option, value in (-1, trim_threshold), (-2, top_pad), (-3, mmap_threshold):
        libc.mallopt(option, value)
    libc.malloc_trim(0)
