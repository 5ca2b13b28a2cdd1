// What every criterion builds on. A criterion is a struct named Criterion, in a header of this folder.
// gpu_dtree/criteria/base.py explains its parts; each must round exactly as its Python twin does.
//
//   term(sums)                one channel's part of a score, in float64
//   upper_bound(sums)         a float32 that is never below that part of the finished score
//   row_loss(...)             for regression
//   class_impurity(...), ClassTerm, ClassScore and multiclass_bound(...), for classification
//
// Only a split whose upper bound reaches its node's best score is scored in float64, which most cards
// run at 1/64 of the rate. A part must be convex in the left sum and weight together: the bounds at the
// corners of a tile then hold for every split in it.
#pragma once
#include "exact_math.cuh"
#include "nodes.cuh"

constexpr double NO_SPLIT = -1.0;
constexpr double FORBIDDEN = -1e300;  // a term that rules its split out
constexpr double TINY = 1e-300;
constexpr float SLACK = 2e-6f;  // more than the relative error of a handful of float32 operations

// One channel at one split.
struct ChannelSums {
  const Node& node;
  Sum left, total;
  Weight left_weight, weight;
  double factor;

  __device__ ChannelSums(const Node& of, int channel, double of_output, Sum left_sum, Weight on_left)
      : node(of), left(left_sum), total((Sum)of.totals()[channel]), left_weight(on_left), weight((Weight)of.weight),
        factor(TARGET == REGRESSION && !ONE_OUTPUT ? of_output : 1.0) {}

  __device__ Sum right() const { return total - left; }
  __device__ Weight right_weight() const { return weight - left_weight; }
  __device__ float left_share() const { return __fdividef((float)left_weight, (float)weight); }
  __device__ float right_share() const { return __fdividef((float)right_weight(), (float)weight); }
};

struct BaseCriterion {
  static constexpr int DEGREE = 1;
  static constexpr bool ORIGIN_IS_ZERO = false;

  // Whether, among splits with the same left weight, one with the greatest or the least `order_key` scores
  // best, and no split with another key scores the same. The search then compares integers.
  static constexpr bool HAS_ORDER_KEY = TARGET == BINARY;
  __device__ static Sum order_key(const Node&, Sum left) { return left; }
  __device__ static Sum left_sum_of(const Node&, Sum key) { return key; }

  // The score, from the sum of the terms in channel order.
  __device__ static double finish(double terms, Weight, Weight) { return terms < -1e200 ? NO_SPLIT : terms > 0.0 ? terms : 0.0; }
};

// A sum of class terms, in one limb or two.
template <bool TWO_LIMBS> struct Limbs {
  static constexpr bool HAS_LOW = TWO_LIMBS;
  i64 high, low;

  __device__ Limbs operator+(Limbs other) const { return {high + other.high, HAS_LOW ? low + other.low : 0}; }
  __device__ Limbs operator-(Limbs other) const { return {high - other.high, HAS_LOW ? low - other.low : 0}; }
  __device__ void operator+=(Limbs other) { *this = *this + other; }
};
