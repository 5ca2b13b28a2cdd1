"""The kernels of CuPy, Thrust and CUB give NumPy's results on the simulated GPU."""

import numpy as np
import pytest

EXPRESSIONS = [
    "xp.sort(large)",
    "xp.argsort(small.astype('u1'), kind='stable')",
    "xp.sort(real.reshape(10, -1), axis=1)",
    "small.cumsum()",
    "real.argmax()",
    "real.reshape(10, -1).sum(1)",
    "xp.flatnonzero(real > 0)",
    "xp.log(abs(real)) + xp.sin(real * 1e6)",
    "(small - 100) // 7 + small % -3",
    "real.astype('f2')",
]


@pytest.mark.parametrize("size", [100, 20_000])
@pytest.mark.parametrize("expression", EXPRESSIONS)
def test_same_as_numpy(cuda, expression, size):
    rng = np.random.default_rng(0)
    host = {
        "large": rng.integers(2**63, size=size, dtype="u8"),
        "small": rng.integers(200, size=size),
        "real": rng.normal(size=size),
    }
    found = eval(expression, {"xp": cuda} | {name: cuda.asarray(array) for name, array in host.items()}).get()
    expected = eval(expression, {"xp": np} | host)
    if found.dtype == np.float64:
        np.testing.assert_allclose(found, expected, rtol=1e-9, atol=1e-12)
    else:
        np.testing.assert_array_equal(found, expected)


def test_float32_subnormals_are_flushed_by_arithmetic_but_not_by_copies(cuda):
    tiny = cuda.array([1e-40], np.float32)
    assert tiny.astype(np.float64).item() == 0
    assert tiny.copy().view(np.uint32).item() != 0
