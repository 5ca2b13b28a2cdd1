"""How the GPU's search shares its work among warps, and that the tiles it skips held no winner."""

import numpy as np
import pytest

from gpu_dtree import DecisionTreeClassifier
from tests.growth.cases import Case, assert_same_trees


def test_the_long_tiles_of_many_classes_get_a_warp_for_each_column(simulator, cuda):
    X, y = np.random.default_rng(0).random((1000, 10)), np.arange(1000) % 300
    simulator.reset_counters()
    on_cuda, on_cpu = (
        DecisionTreeClassifier(device=device, max_depth=1).fit(X, y) for device in ("cuda", "cpu")
    )
    assert_same_trees(on_cuda, on_cpu)
    assert simulator.counters()["ours score_tiles"].threads >= 10 * 32


def awkward_case(rng, n_rows, criterion, n_values, weights):
    """Equal and mirrored columns tie at every split, and a palindrome ties with itself."""
    x = np.arange(n_rows) - (n_rows - 1) / 2
    half = np.clip(np.abs(x[: n_rows // 2]) / n_rows * 3 + 0.2 * rng.normal(size=n_rows // 2), 0, 0.99)
    spike = rng.integers(n_rows // 2 - 40)
    half[spike : spike + 40] = 0.99  # a short run that only its own tile knows of
    weight = {
        "none": None,
        "whole": rng.integers(1, 900, len(half)),
        "wild": 10 ** rng.uniform(-6, 6, len(half)),
    }[weights]
    y, weight = (
        None if each is None else np.r_[each, each[::-1]] for each in (np.floor(half * n_values), weight)
    )
    values = np.column_stack([rng.normal(size=n_rows).round(1), x, -x, x // 128, np.abs(x) // 50])
    return Case(
        values, y + (criterion == "gamma"), weight, {"criterion": criterion, "max_depth": 3}, dtype="f4"
    )


@pytest.mark.parametrize(
    ("criterion", "n_values", "weights"),
    [
        *(("gini", count, weights) for count in (2, 5) for weights in ("none", "whole", "wild")),
        ("entropy", 2, "none"),
        ("entropy", 5, "none"),
        ("entropy", 5, "wild"),
        *(("squared_error", 1000, weights) for weights in ("none", "whole", "wild")),
        ("poisson", 4, "none"),
        ("gamma", 1000, "none"),
    ],
)
def test_a_tile_that_could_win_or_tie_is_scored(cuda, sized, criterion, n_values, weights):
    rng = np.random.default_rng(n_values)
    case = awkward_case(rng, sized(4096, gpu=1 << 20), criterion, n_values, weights)
    case = case.with_params(random_state=0) if weights == "none" else case.with_params(min_samples_leaf=129)
    assert_same_trees(case.fit("cuda"), case.fit("cpu"))
