"""A cut's float32 ceiling is never below its score, so screening cannot change a tree."""

import re

import numpy as np
import pytest
from gpu_dtree.backends.cuda.sources import KERNELS, OPTIONS
from gpu_dtree.backends.task import Kind, Weighting

HEADERS = ("exact_math", "warp", "entries", "node", "criteria")

# The errors that CUDA's programming guide allows, in a direction that the bits choose, and flush-to-zero.
WORST_INTRINSICS = """
__device__ float flushed(float x) { return fabsf(x) < 0x1p-126f ? 0.0f : x; }
__device__ int direction(float x) { return __float_as_uint(x) * 0x9E3779B1u >> 31 ? 1 : -1; }
__device__ float off(float x, int ulps) {
  return x ? __int_as_float(__float_as_int(x) + direction(x) * ulps) : x;
}
__device__ float worst_divide(float a, float b) { return off(flushed(flushed(a) / flushed(b)), 2); }
__device__ float worst_log(float x) {
  const double exact = log((double)x);
  return x < 0.5f || x > 2.0f ? off((float)exact, 3) : (float)(exact + direction(x) * 3.6e-7);
}
#define __fdividef worst_divide
#define __logf worst_log
"""

# `left` and `right` are (cuts, 4): a side's mass, then its channel's sum or its three classes.
MEASURE = """
KERNEL measure(const i64* left, const i64* right, const double* factors, i64* words, double* out) {
  const i64 cut = thread_index();
  left += 4 * cut, right += 4 * cut;
  Node& node = *(Node*)(words + 16 * cut);
  node.mass = left[0] + right[0];
  const Mass left_mass = (Mass)left[0];
#if KIND == CLASSES
  const NodeTable nodes = {words, 0, 16, 1, 3, 3, 0x1p60, 0.0, nullptr};
  const ClassTerm term(nodes, node);
  ClassSums sums = {{}, {}, left_mass};
  for (int label = 1; label < 4; label++) {
    const Terms of_node = term((Mass)(left[label] + right[label]));
    node.squares += of_node;
    sums.left_terms += term((Mass)left[label]), sums.right_change += term((Mass)right[label]) - of_node;
  }
  const ClassScore score(node, term, sums);
  out[2 * cut] = score.exact(), out[2 * cut + 1] = score.ceiling();
#else
  node.totals()[0] = left[1] + right[1];
#if TRUNCATED
  node.shift = max(exponent_of((double)node.totals()[0]) - 48, 0);
#endif
  const double factor = ONE_OUTPUT ? 1.0 : factors[cut];
  const Amount amount = (Amount)left[1];
  out[2 * cut] = finish_score(channel_term(node, 0, factor, amount, left_mass), left_mass, (Mass)node.mass);
  out[2 * cut + 1] = finish_ceiling(channel_ceiling(node, 0, (float)factor, amount, left_mass), 1);
#endif
}
"""


def header(name):
    return re.sub(r"#(pragma once|include .*)\n", "", (KERNELS / f"{name}.cuh").read_text(encoding="utf-8"))


def random_sides(rng, count, kind, weighting):
    """Masses of every size, with shares that are alike, far apart, tiny, 0 or 1."""
    mass = (2 ** rng.uniform(0, 59.9 if weighting is Weighting.REAL else 28.9, (2, count))).astype(np.int64)
    share = 2 ** -rng.exponential(rng.choice([0.01, 1, 20], count), (2, count))
    near = share[0] * (1 - 2 ** -rng.uniform(0, 40, count))
    share[1] = np.where(rng.random(count) < 0.6, near, share[1])
    share = np.where(rng.random((2, count)) < 0.05, rng.integers(2, size=(2, count)), share)
    most = mass
    if kind is Kind.MEANS and weighting is not Weighting.REAL:
        most = mass << 61 - np.frexp(mass.sum(axis=0))[1]
    first = np.minimum((share * most).astype(np.int64), most)
    second = ((most - first) * rng.random(count)).astype(np.int64)
    return np.stack([mass, first, second, most - first - second], axis=2)


@pytest.mark.parametrize("weighting", [Weighting.WHOLE, Weighting.REAL], ids=["whole", "real"])
@pytest.mark.parametrize(
    ("kind", "logarithmic", "one_output"),
    [
        pytest.param(Kind.BINARY, 0, 1, id="gini"),
        pytest.param(Kind.BINARY, 1, 1, id="entropy"),
        pytest.param(Kind.CLASSES, 0, 1, id="gini of three"),
        pytest.param(Kind.MEANS, 0, 1, id="squared error"),
        pytest.param(Kind.MEANS, 0, 0, id="scaled squared error"),
        pytest.param(Kind.MEANS, 1, 0, id="scaled poisson"),
    ],
)
def test_no_score_is_above_its_ceiling(cuda, sized, kind, logarithmic, one_output, weighting):
    rng, blocks = np.random.default_rng(0), sized(100, gpu=10_000)
    count = 256 * blocks
    left, right = random_sides(rng, count, kind, weighting)
    factors = np.ldexp(1.0, -rng.integers(rng.choice([1, 200], count)))
    code = header("common") + sized(WORST_INTRINSICS, gpu="") + "".join(map(header, HEADERS)) + MEASURE
    defines = {"KIND": kind, "WEIGHTING": weighting, "LOGARITHMIC": logarithmic, "ONE_OUTPUT": one_output}
    options = (*OPTIONS, *(f"-D{name}={int(value)}" for name, value in defines.items()))
    out = cuda.empty((count, 2))
    arguments = *map(cuda.asarray, (left, right, factors)), cuda.zeros((count, 16), np.int64), out
    cuda.RawModule(code=code, options=options).get_function("measure")((blocks,), (256,), arguments)
    score, ceiling = out.get().T
    assert (score <= ceiling).all()
    assert (ceiling < 1.01 * score).mean() > 0.05  # low enough to screen


def test_the_bar_is_a_score_rounded_down_to_float32(cuda):
    scores = np.r_[2 ** np.random.default_rng(0).uniform(-126, 127, 250), 0, 1, 1e-300, 1e300, 2.0**-126, -1]
    code = "".join(map(header, ("common", *HEADERS, "hashing", "search")))
    code += (
        "KERNEL bars(const double* x, float* out) { out[threadIdx.x] = floor_of(mark_of(x[threadIdx.x])); }"
    )
    options = (*OPTIONS, "-DKIND=0", "-DWEIGHTING=0", "-DLOGARITHMIC=0", "-DONE_OUTPUT=1")
    out = cuda.empty(256, np.float32)
    cuda.RawModule(code=code, options=options).get_function("bars")((1,), (256,), (cuda.asarray(scores), out))
    nearest = np.minimum(scores, np.finfo(np.float32).max).astype(np.float32)
    assert out.get().tolist() == np.where(nearest > scores, np.nextafter(nearest, 0), nearest).tolist()
