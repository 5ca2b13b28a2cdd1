"""The emulator stops kernels that would go wrong on a GPU, and its switches do what they say."""

import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from gpu_dtree.device.status import gpu_status
from tests.emulator import DeviceFault, installed
from tests.emulator import cupy as cp
from tests.kernels.snippets import kernel, run

FAULTS = {
    "out[t + 1] = 1;": "write of 8 bytes at offset 2048 of an allocation of 2048",
    "out[t] = out[t - 1];": "illegal address: read",
    "out[t] = *(i64*)out[t];": "illegal address: read",
    "out[t] = ((uint4*)(out + 1))->x;": "misaligned",
    "*(uint4*)out = __ldg((uint4*)(out + 3));": "misaligned",
    "__shared__ i64 few[8]; few[t] = t; out[t] = few[0];": "index outside",
    "out[t] = 1u << (lane + 1);": "shift",
    "out[t] = 5 / out[t];": "division by zero",
    "out[t] = (int)(1e10 * (double)t);": "cast of a float",
    "out[t] = __ballot_sync(1u, 1);": "not in the mask",
    "if (lane) __syncwarp(); __syncthreads();": "deadlock: a lane in the mask",
    "if (lane) out[t] = __shfl_sync(ALL_LANES, t, 1); else __syncwarp();": "different calls",
    "if (t < 32) __syncthreads();\nelse __syncthreads();": "different barriers",
    "while (!*(volatile i64*)out);": "does not end",
}


@pytest.mark.parametrize("body", FAULTS)
def test_a_fault_is_raised_with_its_line_and_the_next_launch_works(emulator, body):
    emulator.patience = 2**20
    with pytest.raises(DeviceFault, match=FAULTS[body]) as fault:
        run(cp, body)
    assert any(line in str(fault.value) for line in body.splitlines())
    assert run(cp, "__syncthreads(); out[t] = t;")[255] == 255


@pytest.mark.parametrize(
    "body",
    [
        "out[t] = __ballot_sync(ALL_LANES, t << 32);",
        "out[t] = __popc((u64)t);",
        "atomicAdd(out, t);",
        "atomicMax((double*)out, 1.0);",
        "out[t] = min(t, 1);",
        "float x = (double)t / 3; out[t] = x > 1;",
        "#include <stdint.h>",
    ],
)
def test_narrowing_and_what_cuda_lacks_do_not_compile(emulator, body):
    with pytest.raises(cp.cuda.compiler.CompileException):
        kernel(cp, body)


def test_launch_arguments_and_sizes_are_checked(emulator):
    fill, out = kernel(cp, "out[t] = value;", "i64* out, i64 value"), cp.zeros(256, np.int64)
    for arguments in [(out,), (out, np.int32(1)), (out, 1, 1)]:
        with pytest.raises(DeviceFault, match=r"takes arguments of \[8, 8\] bytes"):
            fill((1,), (256,), arguments)
    for blocks, threads in [(0, 256), (2**31, 256), (1, 1025)]:
        with pytest.raises(cp.cuda.driver.CUDADriverError, match="INVALID_VALUE"):
            fill((blocks,), (threads,), (out, 1))
    with pytest.raises(cp.cuda.driver.CUDADriverError, match="NOT_FOUND"):
        cp.RawModule(code="").get_function("absent")


def test_a_kernel_reaches_only_live_memory_of_its_own_device(emulator):
    fill = kernel(cp, "out[t] = 1;")
    with cp.cuda.Device(1):
        elsewhere = cp.zeros(256, np.int64)
        cp.cuda.Device().synchronize()
        with pytest.raises(DeviceFault, match="loaded on device 0"):
            fill((1,), (256,), (elsewhere,))
    host = np.zeros(256, np.int64)
    for pointer in (elsewhere.data.ptr, host.ctypes.data, cp.zeros(256, np.int64).data.ptr):
        with pytest.raises(DeviceFault, match="illegal address"):
            fill((1,), (256,), (pointer,))


def test_undefined_values_are_poison(emulator):
    poison = int.from_bytes([emulator.poison] * 8)
    stale = "__shared__ i64 s[BLOCK]; out[t] = s[threadIdx.x]; s[threadIdx.x] = 1;"
    assert set(run(cp, stale, blocks=2)) == {poison}
    assert run(cp, "if (t == 0) out[0] = __shfl_sync(ALL_LANES, t, 1);")[0] == poison
    assert set(cp.empty(3, np.int64).tolist()) == {poison}


def test_the_order_of_blocks_and_lanes(emulator):
    def turns(blocks, lanes):
        emulator.block_order, emulator.lane_order = blocks, lanes
        out, ticket = cp.empty((8, 256), np.int64), cp.zeros(1, np.uint64)
        kernel(cp, "out[t] = atomicAdd(ticket, 1ull);", "i64* out, u64* ticket")((8,), (256,), (out, ticket))
        return out.get()

    forward = np.arange(8 * 256).reshape(8, 256)
    np.testing.assert_array_equal(turns("forward", "forward"), forward)
    np.testing.assert_array_equal(turns("reversed", "forward"), forward[::-1])
    np.testing.assert_array_equal(turns("forward", "reversed"), forward[:, ::-1])
    shuffled = turns("shuffled", "shuffled")
    np.testing.assert_array_equal(np.sort(shuffled, None), forward.ravel())
    assert all(len(set(np.sign(np.diff(line)))) == 2 for line in (shuffled[0], shuffled[:, 0]))


def test_withheld_prefixes(emulator):
    body = "atomicExch((u64*)out + t, 1ull); atomicExch((u64*)out + t, 2ull);"
    assert set(run(cp, body)) == {2}
    emulator.withhold_prefixes = True
    assert set(run(cp, body)) == {1}


def test_injected_defines_replace_the_modules_own(emulator):
    code = 'extern "C" __global__ void put(int* out) { *out = TILE; }'
    put, out = cp.RawModule(code=code, options=("-DTILE=512",)).get_function("put"), cp.zeros((), np.int32)
    for defines, tile in [({}, 512), ({"TILE": 32}, 32)]:
        emulator.defines = defines
        put((1,), (1,), (out,))
        assert int(out) == tile


def test_an_interrupt_at_a_chosen_launch(emulator):
    emulator.interrupt_launch = 2
    run(cp, "out[t] = 1;")
    with pytest.raises(KeyboardInterrupt):
        run(cp, "out[t] = 1;")
    assert set(run(cp, "out[t] = 1;")) == {1}
    assert emulator.kernels == {"snippet": 2}


def test_launches_from_several_threads(emulator):
    with ThreadPoolExecutor(4) as threads:
        results = list(threads.map(lambda _: run(cp, "__syncthreads(); out[t] = t;", 4), range(16)))
    np.testing.assert_array_equal(results, np.tile(np.arange(1024), (16, 1)))


def test_the_stand_in_leaves_nothing_behind():
    before = gpu_status(), sys.modules.get("cupy"), sys.modules.get("gpu_dtree.backends.cuda.launch")
    with installed():
        from gpu_dtree.backends.cuda import launch

        assert launch.cp is cp
        assert gpu_status().name == "Emulated GPU"
    assert (gpu_status(), sys.modules.get("cupy"), sys.modules.get(launch.__name__)) == before
