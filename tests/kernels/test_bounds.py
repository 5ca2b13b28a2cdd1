"""A split's float32 upper bound is never below its score, so screening cannot change a tree."""

import numpy as np
import pytest

from gpu_dtree import criteria
from gpu_dtree.backends.cuda.variants import Variant
from gpu_dtree.params import GrowthParams, Weighting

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

# `left` and `right` are (splits, 4): a side's weight, then its channel's sum or its three classes.
MEASURE = """
KERNEL measure(const i64* left, const i64* right, const double* factors, i64* words, double* out) {
  const i64 split = thread_index();
  left += 4 * split, right += 4 * split, out += 3 * split;
  const NodeTable nodes = {{ONE_OUTPUT ? 1 : 2, 3, 16, 2, 1, 0, 0.0, SCALE, 0x1p-30}, words};
  Node& node = nodes[split];
  node.weight = left[0] + right[0];
  const Weight left_weight = (Weight)left[0];
#if TARGET == MULTICLASS
  const ClassTerm term(nodes, node);
  Terms left_terms = {}, right_change = {}, of_node = {};
  float bounds = 0;
  for (int label = 0; label < 3; label++) {
    const Terms whole = term((Weight)(node.totals()[label] = left[1 + label] + right[1 + label]));
    of_node += whole, left_terms += term((Weight)left[1 + label]);
    right_change += term((Weight)right[1 + label]) - whole;
    bounds += term_bound(nodes, node, label, (Sum)left[1 + label], left_weight);
  }
  node.terms_high = of_node.high, node.terms_low = of_node.low;
  const ClassScore score(node, term, left_terms, right_change, left_weight);
  out[0] = score.exact(), out[1] = score.upper_bound();
  out[2] = Criterion::multiclass_bound(nodes, node, finish_upper_bound(bounds, 3));
#else
  node.totals()[0] = left[1] + right[1];
#if TARGET == REGRESSION
  node.shift = max(exponent_of((double)node.totals()[0]) - SCORED_BITS, 0);
  nodes.factors(node)[0] = factors[split];
#endif
  const double term = exact_term(node, 0, nodes.factor(node, 0), (Sum)left[1], left_weight);
  out[0] = Criterion::finish(term, left_weight, (Weight)node.weight);
  out[1] = out[2] = finish_upper_bound(term_bound(nodes, node, 0, (Sum)left[1], left_weight), 1);
#endif
}
"""


def random_sides(rng, count, params):
    """Weights of every size, with shares that are alike, far apart, tiny, 0 or 1."""
    is_real = params.weighting is Weighting.REAL
    weight = (2 ** rng.uniform(0, 59.9 if is_real else 28.9, (2, count))).astype(np.int64)
    share = 2 ** -rng.exponential(rng.choice([0.01, 1, 20], count), (2, count))
    near = share[0] * (1 - 2 ** -rng.uniform(0, 40, count))
    share[1] = np.where(rng.random(count) < 0.6, near, share[1])
    share = np.where(rng.random((2, count)) < 0.05, rng.integers(2, size=(2, count)), share)
    most = weight if params.n_classes or is_real else weight << 61 - np.frexp(weight.sum(axis=0))[1]
    first = np.clip((share * most).astype(np.int64), params.criterion == "gamma", most)
    second = ((most - first) * rng.random(count)).astype(np.int64)
    return np.stack([weight, first, second, most - first - second], axis=2)


@pytest.mark.parametrize("weighting", [Weighting.INTEGER, Weighting.REAL], ids=["integer", "real"])
@pytest.mark.parametrize(
    ("criterion", "n_classes", "n_outputs"),
    [
        *((name, (count,), 1) for name in ("gini", "entropy") for count in (2, 3)),
        *(("squared_error", (), count) for count in (1, 2)),
        ("poisson", (), 2),
        ("gamma", (), 1),
    ],
    ids=str,
)
def test_no_score_is_above_its_bound(cuda, sized, criterion, n_classes, n_outputs, weighting):
    params = GrowthParams(criterion, n_classes=n_classes, n_outputs=n_outputs, weighting=weighting)
    rng, blocks = np.random.default_rng(0), sized(60, gpu=10_000)
    count = 256 * blocks
    left, right = random_sides(rng, count, params)
    factors = np.ldexp(1.0, -rng.integers(rng.choice([1, 200], count)))
    code, options = Variant.of_targets(params).program("criterion.cuh")
    scale = criteria.get(criterion).term_scale(params) if n_classes else 0.0
    code = sized(WORST_INTRINSICS, gpu="") + code + MEASURE.replace("SCALE", repr(scale))
    out = cuda.empty((count, 3))
    arguments = *map(cuda.asarray, (left, right, factors)), cuda.zeros((count, 16), np.int64), out
    cuda.RawModule(code=code, options=options).get_function("measure")((blocks,), (256,), arguments)
    score, *bounds = out.get().T
    for bound in bounds:
        assert (score <= bound).all()
        assert (bound < 1.01 * score).mean() > 0.05  # low enough to screen


def test_the_score_to_reach_is_rounded_down_to_float32(cuda):
    scores = np.r_[2 ** np.random.default_rng(0).uniform(-126, 127, 250), 0, 1, 1e-300, 1e300, 2.0**-126, -1]
    code, options = Variant.of_targets(GrowthParams("gini", n_classes=(2,))).program("search.cuh")
    code += (
        "KERNEL floors(double* x, float* y) { y[threadIdx.x] = score_floor(key_of_score(x[threadIdx.x])); }"
    )
    out = cuda.empty(256, np.float32)
    cuda.RawModule(code=code, options=options).get_function("floors")(
        (1,), (256,), (cuda.asarray(scores), out)
    )
    nearest = np.minimum(scores, np.finfo(np.float32).max).astype(np.float32)
    assert out.get().tolist() == np.where(nearest > scores, np.nextafter(nearest, 0), nearest).tolist()
