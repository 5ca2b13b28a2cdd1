"""The stand-in for CuPy computes what CuPy does, and refuses what CuPy refuses.

Tests that take `cuda` run on CuPy itself where there is a GPU, which checks the stand-in's rules.
"""

import inspect
from types import ModuleType

import numpy as np
import pytest

from tests.emulator import DeviceFault
from tests.emulator import cupy as cp
from tests.emulator import cupyx as stand_in_cupyx

SAME_AS_NUMPY = """
    a + 1; 2 - a; np.float32(2) * a; np.int64(2) < a; a // 2 % 3; i << 3 | 1; ~i; i.astype('u1') + 1; a @ a.T
    a.sum(); a.sum(0); a.sum(axis=1, keepdims=True); a.mean(1); a.var(0); a.max(0); a.argmin(1); (a > 2).any()
    xp.cumsum(a); a.cumsum(1); xp.cumsum(i > 0); xp.add.reduceat(a, i[1:] // 2, 1)
    xp.add.reduceat(i, [0, 2, 1])
    a[1, 2]; a[:, i]; a[a > 2]; a[[1, 0], i[:2]]; a[i[1]]; a[..., None]; a[:, -1]; a[:, []]; a.T.reshape(-1)
    xp.take(a, i, 1); a.take(i); xp.take_along_axis(a, xp.argsort(a, 1), 1); xp.compress(i > 0, a, 1)
    xp.sort(a, 0); xp.argsort(a, None, 'stable'); xp.lexsort(a); xp.unique(i, return_counts=True)[1]
    xp.searchsorted(xp.sort(i), a, 'right'); xp.bincount(i, a[0], 6); xp.bincount(i[:0], minlength=2)
    xp.where(a > 2, a, 0); xp.flatnonzero(i); xp.isin(a, i); xp.clip(a, 1, None); xp.diff(i, prepend=0)
    xp.repeat(a, i, 1); xp.tile(i, 2); xp.concatenate([a, a], 1); xp.stack([i, i], 1); xp.append(i, i)
    xp.frexp(a)[1]; xp.ldexp(a, i); a.view('u8'); xp.full_like(a, 3, 'i2'); xp.arange(1, 7, 2)
    xp.zeros((2, 0))
    xp.broadcast_to(i, (2, 4)); xp.asarray([i, i]); np.sum(a, axis=0); np.sqrt(a); xp.ascontiguousarray(a.T)
"""

REFUSED = """
    np.asarray(a); np.arange(9)[i]; a + host; host + a; a * np.array(2.0); a == [1, 2]; range(i[0])
    xp.sqrt(host); xp.sum(host); xp.concatenate([a, host]); xp.where(host > 0, a, a)
    xp.searchsorted(a[0], host)
    np.concatenate([host, a]); xp.ascontiguousarray(host); xp.copyto(a, host); a.__setitem__(0, host[0])
    xp.add(a, a, where=a > 0); a.sum(where=a > 0); a.max(initial=0); xp.argsort(a, kind='quicksort')
    xp.maximum.reduceat(i, i); xp.maximum.accumulate(i); xp.logical_or.reduce(a); xp.subtract.at(i, i, 1)
    xp.add.at(i.astype('u1'), i, 1); xp.lexsort((i, i)); xp.take(i, i, mode='clip'); xp.asarray(['text'])
    a.T.view('u1'); a.T.sort(); a.flags.writeable; a[:, ::2].set(host[:, ::2]); a.set(host.astype('f4'))
    i.__iadd__(0.5); xp.cumsum(i, out=i[:2]); xp.empty(3, 'M8[s]'); xp.from_dlpack(host)
"""


def expressions(text):
    return [part.strip() for line in text.strip().splitlines() for part in line.split(";")]


def evaluate(expression, xp):
    host = np.array([[3.0, 1.0, 4.0, 1.0], [5.0, 9.0, 2.0, 6.0]])
    return eval(
        expression, {"np": np, "xp": xp, "host": host, "a": xp.array(host), "i": xp.array([2, 0, 3, 2])}
    )


@pytest.mark.parametrize("expression", expressions(SAME_AS_NUMPY))
def test_it_computes_what_numpy_does(cuda, expression):
    result = evaluate(expression, cuda)
    assert isinstance(result, cuda.ndarray)
    np.testing.assert_array_equal(result.get(), np.asarray(evaluate(expression, np)), strict=True)


@pytest.mark.parametrize("expression", expressions(REFUSED))
def test_it_refuses_what_cupy_refuses(cuda, expression):
    with pytest.raises((TypeError, ValueError, AttributeError, RuntimeError, IndexError)):
        evaluate(expression, cuda)


@pytest.mark.parametrize(
    "expression",
    [
        *("i[i + 1]", "a.take(i + 6)", "xp.add.at(i, i + 1, 1)", "i.__setitem__(slice(1, 4), i[:3])"),
        *("xp.maximum.at(a[0], i, 0.1)", "xp.minimum.at(a[0], i, 0.1)"),
    ],
)
def test_it_raises_where_cupy_would_silently_differ_from_numpy(emulator, expression):
    with pytest.raises(DeviceFault):
        evaluate(expression, cp)


def test_updates_in_place(cuda):
    a = cuda.zeros((2, 3), np.int64)
    cuda.add.at(a, (cuda.array([0, 0, 1]), cuda.array([1, 1, 2])), cuda.array([5, 6, 7]))
    cuda.maximum.at(a[:, 0], cuda.array([1, 1]), cuda.array([4, 3]))
    a[0, 0] = a[1, 2]
    a[1] += 1
    a[a == 0] = -1
    a.T[cuda.array([1]), 1] = np.array([9])
    assert a.tolist() == [[7, 11, -1], [5, 9, 8]]


def test_what_a_gpu_leaves_open_differs_from_numpy(emulator):
    a = cp.zeros(1)
    a[cp.array([0, 0])] = cp.array([1.0, 2.0])
    assert a.item() == 1
    floats = np.array([1e16, -1e16, 1.0, 0.0])
    assert float(cp.array(floats).sum()) != floats.sum()
    assert cp.array(floats).cumsum().tolist() != floats.cumsum().tolist()


def test_float32_subnormals_are_flushed_by_arithmetic_but_not_by_copies(emulator):
    tiny = cp.array([1e-40], np.float32)
    assert (tiny == 0).item()
    assert tiny.astype(np.float64).item() == 0
    assert tiny.copy().view(np.uint32).item() != 0


def test_the_pool(emulator):
    pool = cp.get_default_memory_pool()
    before = pool.used_bytes()
    view = cp.empty(1000, np.uint8)[256:]
    assert view.data.ptr % 256 == 0
    assert pool.used_bytes() == before + 1024
    del view
    assert (pool.used_bytes(), pool.free_bytes()) == (before, 1024)
    pool.free_all_blocks()
    assert cp.cuda.runtime.memGetInfo() == (emulator.capacity - before, emulator.capacity)
    pool.set_limit(before + 8192)
    keys = cp.zeros(1024, np.int64)
    with pytest.raises(cp.cuda.memory.OutOfMemoryError):
        keys.copy()
    with pytest.raises(MemoryError, match="bad_alloc"):
        keys.sort()
    assert emulator.peak_bytes == before + 8192


def test_a_chosen_allocation_fails(emulator):
    emulator.fail_allocation = 2
    a = cp.zeros(4)
    with pytest.raises(MemoryError):
        a + 1
    assert (a + 1).tolist() == [1] * 4


def test_the_counters(emulator):
    a = cp.asarray(np.arange(10))
    assert int((a[2:] + 1).max()) == 10
    assert (emulator.operations, emulator.syncs) == (2, 1)
    assert (emulator.bytes_to_device, emulator.bytes_to_host) == (80, 8)


def test_arrays_stay_on_their_device(emulator):
    with cp.cuda.Device(1):
        a = cp.arange(3)
    with pytest.raises(ValueError, match="different from the current device"):
        a + 1
    assert (a[1:].device.id, cp.asarray(a).device.id, a.tolist()) == (1, 0, [0, 1, 2])


def test_foreign_arrays_are_shared(cuda):
    a = cuda.arange(6).reshape(2, 3)[:, 1:]
    foreign = type("Foreign", (), {"__cuda_array_interface__": a.__cuda_array_interface__})()
    for view in (cuda.from_dlpack(a), cuda.asarray(foreign)):
        assert (view.data.ptr, view.strides, view.tolist()) == (a.data.ptr, a.strides, [[1, 2], [4, 5]])


def test_copies_with_pinned_memory_have_to_be_waited_for(emulator):
    a, pinned, stream = cp.arange(4), stand_in_cupyx.empty_pinned(4, np.int64), cp.cuda.get_current_stream()
    a.get(out=pinned, blocking=False)
    assert pinned[1] != 1
    stream.record().synchronize()
    assert pinned.tolist() == [0, 1, 2, 3]
    a.set(pinned)
    pinned[0] = 9
    with pytest.raises(DeviceFault, match="overwritten"):
        stream.synchronize()


def test_streams_have_to_wait_for_each_other(emulator):
    with cp.cuda.Stream(non_blocking=True) as side:
        a = cp.arange(4)
    with pytest.raises(DeviceFault, match="neither waits"):
        a.sum()
    cp.cuda.get_current_stream().wait_event(side.record())
    assert int(a.sum()) == 6


def unknown_to(real, ours, path):
    """The names, and the names of parameters, that `ours` offers and `real` does not."""
    for name, member in vars(ours).items():
        if name.startswith("_"):
            continue
        if not hasattr(real, name):
            yield f"{path}.{name}"
        elif isinstance(member, ModuleType | type) and "cupy" in getattr(member, "__module__", "cupy"):
            yield from unknown_to(getattr(real, name), member, f"{path}.{name}")
        elif inspect.isfunction(member) and inspect.isfunction(getattr(real, name)):
            theirs = inspect.signature(getattr(real, name)).parameters
            for place, parameter in enumerate(inspect.signature(member).parameters.values()):
                known = {
                    parameter.KEYWORD_ONLY: theirs,
                    parameter.POSITIONAL_OR_KEYWORD: list(theirs)[place:][:1],
                }
                if parameter.name not in known.get(parameter.kind, [parameter.name]):
                    yield f"{path}.{name}({parameter.name})"


def test_it_offers_nothing_that_cupy_lacks():
    real = pytest.importorskip("cupy", exc_type=ImportError)
    assert real is not cp
    assert list(unknown_to(real, cp, "cupy")) == []
    assert list(unknown_to(pytest.importorskip("cupyx"), stand_in_cupyx, "cupyx")) == []
