import importlib
import threading

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from scipy import sparse

from gpu_dtree.arrays import to_host
from tests.backends.made_up_trees import table_of


@pytest.fixture(params=["whole", "chunked"])
def transfer(cuda, monkeypatch, request):
    module = importlib.import_module("gpu_dtree.backends.cuda.transfer")
    if request.param == "chunked":
        monkeypatch.setattr(module, "CHUNK_BYTES", 700)
        monkeypatch.setattr(module, "PIECE_BYTES", 150)
        monkeypatch.setattr(module, "THREADS", 3)
    return module


LAYOUTS = {
    "C": np.ascontiguousarray,
    "F": np.asfortranarray,
    "strided C": lambda X: X.repeat(2, axis=0)[::2],
    "strided F": lambda X: np.asfortranarray(X.repeat(2, axis=0))[::2],
    "reversed": lambda X: X[::-1].copy()[::-1],
}


def numbered(shape):
    return np.arange(np.prod(shape), dtype=np.float32).reshape(shape)


@pytest.mark.parametrize("shape", [(203, 7), (500, 1), (300, 2), (5, 400), (1, 300), (30, 7)])
@pytest.mark.parametrize("layout", [*LAYOUTS.values(), sparse.csr_array], ids=[*LAYOUTS, "sparse"])
def test_blocks_cover_the_table_in_order(transfer, layout, shape):
    X = numbered(shape) * (numbered(shape) % 3)
    blocks = [(rows, block.copy()) for rows, block in transfer.device_blocks(table_of(layout(X)))]
    assert [row for rows, _ in blocks for row in range(rows.start, rows.stop)] == list(range(len(X)))
    for rows, block in blocks:
        assert_array_equal(to_host(block), X[rows], strict=True)
        assert block.nbytes <= max(transfer.CHUNK_BYTES, X[0].nbytes)


def test_a_device_table_is_its_own_block(cuda, transfer):
    values = cuda.zeros((300, 4))[:, ::2]
    [(rows, block)] = transfer.device_blocks(table_of(values))
    assert rows == slice(0, 300)
    assert block is values


def test_stopping_early_leaves_no_thread(transfer):
    before = set(threading.enumerate())
    for _ in transfer.device_blocks(table_of(numbered((500, 7)))):
        break
    assert set(threading.enumerate()) <= before


@pytest.mark.parametrize("shape", [(0,), (3,), (1001,), (2, 500), (50, 3, 4)])
@pytest.mark.parametrize("layout", LAYOUTS)
def test_up_and_down(transfer, layout, shape):
    array = LAYOUTS[layout](numbered(shape))
    uploaded, out = transfer.upload(array), np.full(shape, -1, np.float32)
    assert uploaded.flags.c_contiguous
    transfer.download(uploaded, out)
    assert_array_equal(out, array)


@pytest.mark.parametrize("dtype", ["?", "u1", ">i4", ">f8"])
def test_upload_keeps_the_values_of_any_type(transfer, dtype):
    array = (numbered((1000,)) % 5).astype(dtype)
    assert_array_equal(to_host(transfer.upload(array)), array)
