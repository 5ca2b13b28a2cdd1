"""Growing one tree or many on one sort, a batch at a time."""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import partial

from gpu_dtree.arrays import on_device, spans
from gpu_dtree.backends.protocol import Backend, Columns
from gpu_dtree.data.table import Table, Targets
from gpu_dtree.growth.assembly import assemble
from gpu_dtree.growth.job import Job, check_limits
from gpu_dtree.growth.levels import grow_levels
from gpu_dtree.model.pruning import prune
from gpu_dtree.model.tree import Tree
from gpu_dtree.params import Bootstrap, GrowthParams

_ROOM_SHARE = 8
"""Node records, and finished trees, may each keep one part in this many of the device's free memory."""

Seeds = Sequence[int | None]


def grow_trees(
    backend: Backend,
    table: Table,
    targets: Targets,
    params: GrowthParams,
    seeds: Seeds,
    bootstrap: Bootstrap | None = None,
    n_threads: int = 1,
    progress: Callable[[int], None] | None = None,
) -> list[Tree]:
    """One tree for each seed. With the seed None, the lowest feature wins a tie.

    `progress(k)` says that k more of `len(seeds) * table.n_rows` rows have reached a leaf.
    """
    check_limits(table, targets.values.shape[1], bootstrap.n_draws if bootstrap else 0)
    if params.max_features is not None and params.max_features >= table.n_columns:
        params = replace(params, max_features=None)
    with backend.session():
        return _grow(
            backend, table, targets, params, seeds, bootstrap, n_threads, progress or (lambda rows: None)
        )


def _grow(
    backend: Backend,
    table: Table,
    targets: Targets,
    params: GrowthParams,
    seeds: Seeds,
    bootstrap: Bootstrap | None,
    n_threads: int,
    progress: Callable[[int], None],
) -> list[Tree]:
    """Its own frame, so that the session can release its arrays after a failure."""
    job = Job(backend, targets, params, bootstrap, seeded=any(seed is not None for seed in seeds))
    columns = backend.sort(table, job.plan(reuse=len(seeds) > 1))
    grow = partial(_grow_batch, backend, columns, job, table.n_rows, progress)
    size = max(1, columns.batch_rows() // table.n_rows)
    if on_device(job.task.targets):
        return _grow_within_memory(backend, grow, seeds, size)
    batches = [seeds[span] for span in spans(len(seeds), min(size, -(-len(seeds) // n_threads)))]
    if n_threads == 1 or len(batches) == 1:
        return [tree for batch in batches for tree in grow(batch)]
    with ThreadPoolExecutor(n_threads) as pool:  # a failure in `map` cancels the batches that wait
        return [tree for trees in pool.map(grow, batches) for tree in trees]


def _grow_within_memory(
    backend: Backend, grow: Callable[[Seeds], list[Tree]], seeds: Seeds, size: int
) -> list[Tree]:
    """Halve the batch when memory runs out, and move finished trees to the host when they crowd it."""
    trees: list[Tree] = []
    room = backend.free_bytes() // _ROOM_SHARE if len(seeds) > 1 else 0
    while len(trees) < len(seeds):
        batch = seeds[len(trees) : len(trees) + size]
        held = sum(array.nbytes for tree in trees for array in tree.arrays.values() if on_device(array))
        if held > room:
            for tree in trees:
                tree.host_arrays()
        try:
            trees += grow(batch)
        except MemoryError:
            if len(batch) == 1 and not 0 < held <= room:
                raise
            size, room = max(1, len(batch) // 2), 0
    return trees


def _grow_batch(
    backend: Backend, columns: Columns, job: Job, n_rows: int, progress: Callable[[int], None], seeds: Seeds
) -> list[Tree]:
    reported, n_classes = 0, job.task.n_classes or (1,) * job.task.n_outputs

    def report(share: float) -> None:
        nonlocal reported
        rows = int(share * n_rows * len(seeds))
        progress(rows - reported)
        reported = rows

    try:
        room = backend.free_bytes() // _ROOM_SHARE
        history = grow_levels(columns, job.task, job.roots(seeds), job.params, room, report)
        with backend.timed("assemble"):
            trees = assemble(columns, history.close(), n_classes, job.weight_unit)
    except MemoryError:
        report(0)
        raise
    if job.params.ccp_alpha:
        trees = [prune(tree, job.params.ccp_alpha) for tree in trees]
    report(1)
    return trees
