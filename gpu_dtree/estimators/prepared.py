"""A fit with its input read and its parameters resolved: all that one process needs to grow trees."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from joblib import effective_n_jobs

from gpu_dtree.data.table import Table, Targets
from gpu_dtree.params import Bootstrap, GrowthParams


@dataclass(frozen=True)
class PreparedFit:
    table: Table
    targets: Targets
    params: GrowthParams
    device: str
    verbose: bool = False
    bootstrap: Bootstrap | None = None
    n_jobs: int | None = 1

    @property
    def n_threads(self) -> int:
        """Worked out where the trees grow, which may be another machine."""
        return effective_n_jobs(self.n_jobs)

    @contextmanager
    def progress_bar(self, n_trees: int) -> Iterator[Callable[[int], None] | None]:
        """If verbose, a function to tell how many more rows have reached a leaf."""
        if not self.verbose:
            yield None
            return
        from tqdm.auto import tqdm

        title = "Growing a tree" if n_trees == 1 else f"Growing {n_trees} trees"
        with tqdm(desc=title, total=n_trees * self.table.n_rows, unit="row", unit_scale=True) as bar:
            yield bar.update
