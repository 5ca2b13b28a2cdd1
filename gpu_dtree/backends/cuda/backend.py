"""The backend that runs on one GPU."""

import traceback
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import Any

import cupy as cp

from gpu_dtree.arrays import Array
from gpu_dtree.backends.cuda.assemble import assemble
from gpu_dtree.backends.cuda.best_split import all_scores, best_split, sorted_candidates
from gpu_dtree.backends.cuda.memory import free_bytes
from gpu_dtree.backends.cuda.multiway import choose_branches, open_branches
from gpu_dtree.backends.cuda.node_stats import child_stats, root_stats
from gpu_dtree.backends.cuda.open_nodes import open_nodes
from gpu_dtree.backends.cuda.partition import partition
from gpu_dtree.backends.cuda.predict import CudaPredictor
from gpu_dtree.backends.cuda.presort import presort
from gpu_dtree.backends.cuda.sampling import draw_bags, sample_features
from gpu_dtree.backends.cuda.transfer import synchronize, to_current_gpu
from gpu_dtree.model.tree import Tree

_OUT_OF_MEMORY = 2
"""The status of a failed allocation, in CUDA's runtime and driver alike."""


class CudaBackend:
    """Holds only the GPU's index, so threads may share it. Work goes on the caller's current stream."""

    xp: Any = cp

    presort = staticmethod(presort)
    draw_bags = staticmethod(draw_bags)
    root_stats = staticmethod(root_stats)
    open_nodes = staticmethod(open_nodes)
    partition = staticmethod(partition)
    sample_features = staticmethod(sample_features)
    best_split = staticmethod(best_split)
    all_scores = staticmethod(all_scores)
    sorted_candidates = staticmethod(sorted_candidates)
    child_stats = staticmethod(child_stats)
    choose_branches = staticmethod(choose_branches)
    open_branches = staticmethod(open_branches)
    assemble = staticmethod(assemble)

    def __init__(self, index: int) -> None:
        self.index = index
        self.name = f"cuda:{index}"

    def asarray(self, array: Array) -> Array:
        with cp.cuda.Device(self.index):
            return to_current_gpu(array)

    @contextmanager
    def session(self) -> Iterator[None]:
        """Make the GPU current; after a failure, give its memory back.

        The frame that holds the `with` is still running then, and so keeps its variables for as
        long as the exception lives. Hold large arrays in a function called from inside the `with`.
        """
        with cp.cuda.Device(self.index):
            try:
                yield
                synchronize()  # models outlive the call, and may be read on any stream
            except BaseException as error:
                _release_memory(error)
                if _is_out_of_memory(error):
                    raise MemoryError(
                        f"Too little memory on {self.name}, which has {self.free_bytes():,} bytes free. "
                        f'CuPy says: "{error}" Free some GPU memory, use less data, or set device="cpu".'
                    ) from error
                raise

    def free_bytes(self) -> int:
        with cp.cuda.Device(self.index):
            return free_bytes()

    def predictor(self, trees: Sequence[Tree]) -> CudaPredictor:
        with self.session():
            return CudaPredictor(self, trees)


def _is_out_of_memory(error: BaseException) -> bool:
    if isinstance(error, cp.cuda.runtime.CUDARuntimeError | cp.cuda.driver.CUDADriverError):
        return bool(error.status == _OUT_OF_MEMORY)
    in_a_sort = isinstance(error, MemoryError) and str(error) == "std::bad_alloc"
    return in_a_sort or isinstance(error, cp.cuda.memory.OutOfMemoryError)


def _release_memory(error: BaseException) -> None:
    """A notebook keeps the last traceback, and with it every array that its frames name."""
    for each in filter(None, (error, error.__cause__)):
        traceback.clear_frames(each.__traceback__)
        _cut_at_closure(each)
    with suppress(cp.cuda.runtime.CUDARuntimeError):  # a broken context must not hide the first error
        cp.get_default_memory_pool().free_all_blocks()


def _cut_at_closure(error: BaseException) -> None:
    """Even a cleared frame holds its function's closure. From such a frame on, keep the text alone."""
    link = error.__traceback__
    while link is not None and (rest := link.tb_next) is not None:
        if rest.tb_frame.f_code.co_freevars:
            error.add_note("Raised in:\n" + "".join(traceback.format_tb(rest)).rstrip())
            link.tb_next = None
        link = link.tb_next
