"""Intrinsics against values worked out by hand. With a GPU, this checks those values too."""

import numpy as np
import pytest

from tests.kernels.snippets import run

T = np.arange(256)
LANE = T % 32
FIRST = T - LANE

BY_THREAD = {
    "__shfl_sync(ALL_LANES, t, 35)": FIRST + 3,
    "__shfl_sync(ALL_LANES, t << 40, 1, 8)": (T - T % 8 + 1) << 40,
    "__shfl_up_sync(ALL_LANES, (u32)t, 2)": np.where(LANE < 2, T, T - 2),
    "__shfl_up_sync(ALL_LANES, -(int)t, 1, 16)": -np.where(T % 16 == 0, T, T - 1),
    "(i64)(2 * __shfl_down_sync(ALL_LANES, (double)t + 0.5, 3))": 2 * np.where(LANE > 28, T, T + 3) + 1,
    "(i64)__shfl_xor_sync(ALL_LANES, (float)t, 5)": T ^ 5,
    "__shfl_xor_sync(ALL_LANES, (u64)t, 16, 16)": FIRST + T % 16,
    "__ballot_sync(ALL_LANES, lane % 4 == 1)": 0x22222222,
    "__ballot_sync(lane < 8 ? 0xffu : ~0xffu, 1)": np.where(LANE < 8, 0xFF, 0xFFFFFF00),
    "__any_sync(ALL_LANES, t == 40)": FIRST == 32,
    "__all_sync(ALL_LANES, t != 40)": FIRST != 32,
    "__match_any_sync(ALL_LANES, lane / 4)": 0xF << (LANE // 4 * 4),
    "__match_any_sync(ALL_LANES, (u64)(lane % 2) << 40)": np.where(LANE % 2, 0xAAAAAAAA, 0x55555555),
    "__syncthreads_count(lane == 0)": 8,
}

CONSTANTS = {
    "__popc(0xf0f0u)": 8,
    "__popcll(~0ull)": 64,
    "__ffs(0)": 0,
    "__ffs(40)": 4,
    "__clz(0)": 32,
    "__clz(-1)": 0,
    "__clzll(1)": 63,
    "__brev(6u)": 0x60000000,
    "__umulhi(1u << 31, 6u)": 3,
    "__umul64hi(1ull << 63, 10ull)": 5,
    "min(-1, 1)": -1,
    "min(-1, 1u)": 1,
    "max(1ll << 40, 2ll)": 1 << 40,
    "__double2ll_rn(2.5)": 2,
    "__double2ll_rn(-3.5)": -4,
    "__double2ll_rn(1e30)": 2**63 - 1,
    "__float_as_uint(-2.0f)": 0xC0000000,
    "__double_as_longlong(ldexp(1.0, -1074))": 1,
    "__float_as_uint(__double2float_rd(0.1))": 0x3DCCCCCC,
    "__float_as_uint(__double2float_ru(0.1))": 0x3DCCCCCD,
    "(i64)fmax(__longlong_as_double(-1), 3.0)": 3,
    "fabsf(__logf(8.0f) - 2.0794415f) < 1e-6f": 1,
    "fabsf(__fdividef(1.0f, 3.0f) - __frcp_rn(3.0f)) < 1e-7f": 1,
    "alignof(uint4)": 16,
}


@pytest.mark.parametrize("expression", BY_THREAD)
def test_collective(cuda, expression):
    np.testing.assert_array_equal(run(cuda, f"out[t] = {expression};"), BY_THREAD[expression])


def test_arithmetic(cuda):
    body = "\n".join(f"out[{i}] = {expression};" for i, expression in enumerate(CONSTANTS))
    assert dict(zip(CONSTANTS, run(cuda, body), strict=False)) == CONSTANTS


def test_atomics(cuda):
    body = """
        atomicAdd((u64*)out, (u64)t);
        atomicMax(out + 1, t - 300);
        atomicMin(out + 2, t - 300);
        atomicOr((u32*)(out + 3), 1u << lane / 2);
        atomicMax((u64*)out + 4, (u64)(t - 300));
        if (atomicExch((u64*)out + 5, 7ull) == 0) atomicAdd((int*)(out + 6), 1);
    """
    assert run(cuda, body, blocks=2)[:7].tolist() == [511 * 256, 211, -300, 0xFFFF, -1, 7, 1]


def test_a_barrier_orders_shared_memory(cuda):
    body = "__shared__ i64 s[BLOCK]; s[threadIdx.x] = t; __syncthreads(); out[t] = s[255 - threadIdx.x];"
    np.testing.assert_array_equal(run(cuda, body, blocks=2), np.r_[255 - T, 511 - T])


def test_threads_that_have_left_are_not_waited_for(cuda):
    body = "if (t >= 40) return; __syncthreads(); out[t] = __ballot_sync(ALL_LANES, 1);"
    np.testing.assert_array_equal(run(cuda, body), np.select([T < 32, T < 40], [0xFFFFFFFF, 0xFF]))


def test_a_warp_may_spin_on_a_later_one(cuda):
    body = "if (t == 255) atomicExch((u64*)out, 9ull); if (t == 1) while (!(out[1] = *(volatile i64*)out));"
    assert run(cuda, body)[1] == 9


def test_no_atomic_update_is_lost_in_a_long_kernel(cuda):
    body = "for (int i = 0; i < 5000; i++) atomicAdd((u64*)out, 1ull);"
    assert run(cuda, body)[0] == 5000 * 256
