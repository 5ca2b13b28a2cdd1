// Scores of cuts. gpu_dtree/backends/criteria.py explains them, and must round exactly alike.
//
// Each score comes with a float32 ceiling that is never below it. Only a cut whose ceiling reaches
// the node's best so far is scored in float64, which most cards run at 1/64 of the rate.
#pragma once
#include "exact_math.cuh"
#include "node.cuh"

constexpr double NO_CUT = -1.0;

// More than the relative error of a handful of float32 operations.
constexpr float SLACK = 2e-6f;

constexpr double TINY = 1e-300;

#if KIND != CLASSES

__device__ inline double deviance(double ratio) { return ratio * exact_log(fmax(ratio, TINY)) - (ratio - 1.0); }

// L - R, rounded towards zero to a multiple of 2^shift.
__device__ inline i64 truncated_lead(i64 left, i64 total, int shift) {
  const i64 lead = left + (left - total), low_bits = (1ll << shift) - 1;
  return (lead + (lead >> 63 & low_bits)) & ~low_bits;
}

__device__ inline double factor_of(const NodeTable& nodes, const Node& node, int channel) {
  return ONE_OUTPUT ? 1.0 : nodes.factors(node)[channel];
}

__device__ inline double likelihood(Amount left, Amount total, Mass left_mass, Mass mass) {
  auto side = [&](Amount amount, Mass side_mass) {
    const double ratio = (double)amount * (double)mass / ((double)side_mass * fmax((double)total, 1.0));
    return (double)side_mass * ((double)total / (double)mass) * deviance(ratio);
  };
  return side(left, left_mass) + side(total - left, mass - left_mass);
}

// One channel's term. A score is `finish_score` of the sum of these, in channel order.
__device__ __noinline__ double channel_term(const Node& node, int channel, double factor, Amount left, Mass left_mass) {
  const Amount total = (Amount)node.totals()[channel];
  const Mass mass = (Mass)node.mass;
#if LOGARITHMIC && KIND == BINARY
  return likelihood(left, total, left_mass, mass) + likelihood(left_mass - left, mass - total, left_mass, mass);
#elif LOGARITHMIC
  if ((left == 0) != (left == total)) return -1e300;  // a Poisson mean must stay positive
  return likelihood(left, total, left_mass, mass) * factor;
#else
#if TRUNCATED
  const i64 lead = truncated_lead(left, total, (int)node.shift);
  const double twice_left = (double)(total + lead), twice_right = (double)(total - lead);
#else
  const double twice_left = 2.0 * (double)left, twice_right = 2.0 * (double)(total - left);
#endif
  const double imbalance = (twice_left * (double)(mass - left_mass) - twice_right * (double)left_mass) * factor;
  return imbalance * imbalance;
#endif
}

__device__ inline double finish_score(double terms, Mass left_mass, Mass mass) {
  if (LOGARITHMIC) return terms < -1e200 ? NO_CUT : terms > 0.0 ? terms : 0.0;
  return terms / ((double)left_mass * (double)(mass - left_mass));
}

// At least `channel_term`'s part of the score.
__device__ inline float channel_ceiling(const Node& node, int channel, float factor, Amount left, Mass left_mass) {
  const Amount total = (Amount)node.totals()[channel];
  const Mass mass = (Mass)node.mass;
  const float left_share = __fdividef((float)left_mass, (float)mass);
  const float right_share = __fdividef((float)(mass - left_mass), (float)mass);
#if LOGARITHMIC
  auto side = [](Amount amount, Amount of, float share) {
    const float log = __logf(__fdividef(fmaxf((float)amount, 1.0f), fmaxf((float)of, 1.0f) * share));
    return (float)amount * (log + SLACK * (1.0f + fabsf(log)));
  };
  float sum = side(left, total, left_share) + side(total - left, total, right_share);
#if KIND == BINARY
  const Amount others = mass - total, others_left = left_mass - left;
  sum += side(others_left, others, left_share) + side(others - others_left, others, right_share);
#endif
  return sum * factor;
#else
  const float on_left = (float)left * right_share, on_right = (float)(total - left) * left_share;
  const float error = SLACK * (on_left + on_right) + (TRUNCATED ? 1e-12f * (float)total : 0.0f);
  const float imbalance = 2.0f * factor * (fabsf(on_left - on_right) + error);
  return __fdividef(imbalance * imbalance, left_share * right_share);
#endif
}

// The constant covers terms that underflowed.
__device__ inline float finish_ceiling(float terms, int n_channels) {
  return terms * (1.0f + SLACK * (float)(n_channels + 2)) + 1e-12f;
}

#else

// `class_term` within one node.
#if LOGARITHMIC

struct ClassTerm {
  const NodeTable& nodes;
  double unit;

  __device__ ClassTerm(const NodeTable& table, const Node& node)
      : nodes(table), unit(WEIGHTING == REAL ? 1.0 / (double)node.mass : table.mass_unit) {}

  __device__ Terms operator()(Mass amount) const {
    if (WEIGHTING != REAL && nodes.term_table) return {__ldg(nodes.term_table + amount), 0};
    const double share = (double)amount * unit;
    return {(i64)rint(share * exact_log(fmax((double)amount, 1.0) * unit) * nodes.term_scale), 0};
  }
};

#else

__device__ inline int bit_length(i64 x) { return 64 - __clzll(x); }

struct ClassTerm {
  const NodeTable& nodes;
  int lift;  // brings the node's mass to 61 bits

  __device__ ClassTerm(const NodeTable& table, const Node& node) : nodes(table), lift(61 - bit_length(node.mass)) {}

  __device__ Terms operator()(Mass amount) const {
    if (WEIGHTING != REAL) return {(i64)amount * amount, 0};
    const u64 lifted = (u64)amount << lift, square = lifted * lifted;
    const u64 top = __umul64hi(lifted, lifted) << 2 | square >> 62, bottom = square << 2 >> 2;
    const int spare = bit_length(nodes.outputs()) - 1, dropped = spare + 1 + bit_length(nodes.n_channels);
    return {(i64)(top >> spare), (i64)((top & ((1ull << spare) - 1)) << (62 - dropped) | bottom >> dropped)};
  }
};

#endif

// The sums that score a cut of many classes. Entropy needs only the sum of both sides' terms, and
// keeps it in `left_terms`.
struct ClassSums {
  Terms left_terms;
  Terms right_change;  // the right side's terms, less the node's
  Mass left_mass;
};

#if LOGARITHMIC

struct ClassScore {
  i64 score;

  __device__ ClassScore(const Node& node, const ClassTerm& term, const ClassSums& sums) {
    const Mass mass = (Mass)node.mass;
    const Terms of_sides = term(sums.left_mass) + term(mass - sums.left_mass) - term(mass);
    score = max(sums.left_terms.high - term.nodes.outputs() * of_sides.high, 0ll);
  }
  __device__ float ceiling() const { return (float)score * (1.0f + SLACK); }
  __device__ double exact() const { return (double)score; }
};

#else

struct ClassScore {
  Terms left_terms, right_terms, squares;
  Mass left_mass, right_mass;
  int low_exponent;  // a unit of the low limb is 2 to this power

  __device__ ClassScore(const Node& node, const ClassTerm& term, const ClassSums& sums)
      : left_terms(sums.left_terms), right_terms(sums.right_change + node.squares), squares(node.squares),
        left_mass(sums.left_mass), right_mass((Mass)node.mass - sums.left_mass),
        low_exponent(bit_length(term.nodes.n_channels) - 61) {}

  template <class Float> __device__ Float value(Terms terms) const {
    const float low_unit = __int_as_float((127 + low_exponent) << 23);
    return Terms::HAS_LOW ? (Float)terms.high + (Float)terms.low * (Float)low_unit : (Float)terms.high;
  }

  __device__ float ceiling() const {
    auto mean = [&](Terms terms, Mass mass) { return __fdividef(value<float>(terms), (float)mass); };
    const float sides = mean(left_terms, left_mass) + mean(right_terms, right_mass);
    return fmaxf(sides * (1.0f + SLACK) - mean(squares, left_mass + right_mass) * (1.0f - SLACK), 0.0f);
  }

  __device__ double exact() const {
    const double left = (double)left_mass, right = (double)right_mass;
    const double sides = (value<double>(left_terms) * right + value<double>(right_terms) * left) / (left * right);
    const double score = sides - value<double>(squares) / (double)(left_mass + right_mass);
    return score > 0.0 ? score : 0.0;
  }
};

#endif
#endif

#if KIND == MEANS

// One target's share of a regression impurity, with targets in [0, 1).
__device__ inline double row_loss(double unit, double mean, double factor) {
#if LOGARITHMIC
  return fmax(mean * deviance(unit / fmax(mean, TINY)), 0.0) * factor;
#else
  const double error = (unit - mean) * factor;
  return error * error;
#endif
}

#endif
