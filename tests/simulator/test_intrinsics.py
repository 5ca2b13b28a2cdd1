"""Intrinsics against values worked out by hand. With a GPU, this checks those values too."""

import numpy as np
import pytest

from tests.simulator.snippets import kernel, run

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
    "__syncthreads_or(t == 200)": 1,
    "__syncthreads_and(t != 200)": 0,
    "[&] { int same; return __match_all_sync(ALL_LANES, t / 48, &same) + (i64)same; }()": np.where(
        FIRST % 96 == 32, 0, 1 << 32
    ),
}

# These need capability 8.0.
REDUCTIONS = {
    "__reduce_add_sync(ALL_LANES, (u32)t)": 32 * FIRST + 496,
    "__reduce_min_sync(ALL_LANES, 5 - (int)t)": -26 - FIRST,
    "__reduce_max_sync(lane < 8 ? 0xffu : ~0xffu, (u32)lane)": np.where(LANE < 8, 7, 31),
    "__reduce_or_sync(ALL_LANES, 1u << lane / 2)": 0xFFFF,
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

# `zero` is read from memory, so the compiler cannot work these out.
AT_RUN_TIME = {
    "__popcll(~(u64)zero << 3)": 61,
    "__ffs(40 + zero)": 4,
    "__clzll(1ll + zero)": 63,
    "__brev(6u + zero)": 0x60000000,
    "__brevll(1ull << 62 | zero)": 2,
    "__funnelshift_l(0x80000000u + zero, 1u, 33 + zero)": 3,
    "__funnelshift_rc(1u + zero, 7u, 40 + zero)": 7,
    "__byte_perm(0x33221100u + zero, 0x77665544u, 0x7250 + zero)": 0x77225500,
    "__fns(0b101100u + zero, 0, 2)": 3,
    "__fns(0b101100u + zero, 4, -2)": 2,
    "__fns(0b101100u + zero, 0, 4)": 0xFFFFFFFF,
    "(0xabcdu + zero) >> 4 & 0xff": 0xBC,
    "__dp4a(0x01020304u + zero, 0x01010102u, 5u)": 19,
    "__umul24(0x1000003u + zero, 5u + zero)": 15,
    "__mul24(-3 + (int)zero, 5)": -15,
    "__isGlobal(zero ? nullptr : out) + 2 * __isShared(zero ? nullptr : out)": 1,
    "__sad(3 + (int)zero, 10, 1u)": 8,
    "__umul64hi(1ull << 63 | zero, 10ull)": 5,
    "(-7 + (int)zero) / (2 + (int)zero)": -3,
    "(-7 + (int)zero) % (2 + (int)zero)": -1,
    "__double2ll_rn(2.5 + zero)": 2,
    "__double2ll_rn(1e30 + zero)": 2**63 - 1,
    "__float_as_uint(__double2float_rd(0.1 + zero))": 0x3DCCCCCC,
    "__float_as_uint(__fadd_ru(1.0f + zero, 1e-20f))": 0x3F800001,
}


def assert_by_thread(cuda, expected):
    body = "\n".join(f"out[{i} * 256 + t] = {expression};" for i, expression in enumerate(expected))
    out = cuda.zeros((len(expected), 256), np.int64)
    kernel(cuda, body)((1,), (256,), (out,))
    for found, (expression, values) in zip(out.get(), expected.items(), strict=True):
        np.testing.assert_array_equal(found, values, expression)


def test_collectives(cuda):
    assert_by_thread(cuda, BY_THREAD)


def test_reductions(cuda):
    if int(cuda.cuda.Device().compute_capability) < 80:
        pytest.skip("needs capability 8.0")
    assert_by_thread(cuda, REDUCTIONS)


def test_arithmetic(cuda):
    expected = CONSTANTS | AT_RUN_TIME
    body = "\n".join(f"out[{i}] = {expression};" for i, expression in enumerate(expected))
    found = run(cuda, f"const u32 zero = out[255];\n{body}")
    assert dict(zip(expected, found.tolist(), strict=False)) == expected


def test_grids_and_blocks_of_two_dimensions_with_dynamic_shared_memory(cuda):
    body = """
        extern __shared__ i64 tile[];
        const int x = threadIdx.x, y = threadIdx.y, at = (blockIdx.y * 8 + y) * 24 + blockIdx.x * 8 + x;
        tile[y * 8 + x] = at;
        __syncthreads();
        out[at] = tile[x * 8 + y];
    """
    out = cuda.zeros((2, 8, 3, 8), np.int64)
    kernel(cuda, body)((3, 2), (8, 8), (out,), shared_mem=512)
    np.testing.assert_array_equal(out.get(), np.arange(out.size).reshape(out.shape).swapaxes(1, 3))


def test_shared_atomics(cuda):
    body = """
        __shared__ u64 sum;
        __shared__ u32 words[2];
        if (t == 0) sum = words[0] = words[1] = 0;
        __syncthreads();
        atomicAdd(&sum, (u64)t << 32);
        atomicInc(words, 99u);
        if (atomicCAS(words + 1, 0u, 5u) == 0) out[3] += 1;
        __syncthreads();
        if (t == 0) out[0] = sum >> 32, out[1] = words[0], out[2] = words[1];
    """
    assert run(cuda, body)[:4].tolist() == [255 * 128, 56, 5, 1]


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
    body = "__shared__ i64 s[256]; s[threadIdx.x] = t; __syncthreads(); out[t] = s[255 - threadIdx.x];"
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
