"""The partition kernel against a plain loop, over enough tiles for a long look-back."""

import importlib

import numpy as np
import pytest
from numpy.testing import assert_array_equal

TOP_BIT, DROPPED = 1 << 31, 0xFFFFFFFF


def partitioned(entries, routes):
    sides, pending = ([], []), [False, False]
    for entry in entries.tolist():
        pending = [flag or entry >= TOP_BIT for flag in pending]
        if (route := int(routes[entry % TOP_BIT])) != DROPPED:
            side = route // TOP_BIT
            sides[side].append(route % TOP_BIT + TOP_BIT * pending[side])
            pending[side] = False
    return sides[0] + sides[1]


def check(cp, n_rows, n_lists, n_spare, shares, rounds=1):
    module = importlib.import_module("gpu_dtree.backends.cuda.partition")
    rng = np.random.default_rng(n_rows)
    words = np.zeros((n_lists + n_spare, -(-n_rows // 32) * 32), np.uint32)
    for row in words[:n_lists]:
        row[:n_rows] = rng.permutation(n_rows) + TOP_BIT * (rng.random(n_rows) < rng.choice([1e-4, 0.3]))
    buffer, expected = module.ListBuffer(cp.asarray(words), n_lists), words[:n_lists, :n_rows]
    for _ in range(rounds):
        fate = rng.choice(3, n_rows, p=shares)
        routes = np.where(fate == 2, DROPPED, np.cumsum(fate < 2) - 1 + TOP_BIT * fate).astype(np.uint32)
        buffer.partition(module.Routing(n_rows, cp.asarray(routes), 31, int((fate == 0).sum())))
        expected, n_rows = np.array([partitioned(row, routes) for row in expected]), int((fate < 2).sum())
        assert_array_equal(buffer.lists[:, :n_rows].get(), expected)


@pytest.mark.parametrize("n_rows", [5, 2047, 2048, 2049, 7001])
@pytest.mark.parametrize(("n_lists", "n_spare"), [(1, 2), (5, 2), (3, 3)])
def test_lists_slide_up_and_down_through_the_spare_room(cuda, n_rows, n_lists, n_spare):
    check(cuda, n_rows, n_lists, n_spare, [0.5, 0.45, 0.05], rounds=3)


@pytest.mark.parametrize("shares", [[0.4, 0.4, 0.2], [1e-4, 0.9999, 0], [1e-4, 1e-4, 0.9998]])
def test_many_tiles(cuda, sized, shares):
    check(cuda, sized(80_000, gpu=2_000_000), 2, 2, shares)


@pytest.mark.parametrize("shares", [[0.4, 0.4, 0.2], [1e-4, 1e-4, 0.9998]])
def test_a_look_back_past_64_tiles_in_any_block_order(simulator, cuda, shares):
    simulator.withhold_prefixes, simulator.block_order, simulator.warp_order = True, "shuffled", "shuffled"
    check(cuda, 140_000, 1, 2, shares)
