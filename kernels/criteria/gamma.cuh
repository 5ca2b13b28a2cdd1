// The twin of gpu_dtree/criteria/gamma.py.
#pragma once
#include "criteria/base.cuh"

struct Criterion : BaseCriterion {
  static constexpr int DEGREE = 0;
  static constexpr bool ORIGIN_IS_ZERO = true;

  __device__ static double deviance(double value, double mean) {
    const double ratio = fmax(value, TINY) / fmax(mean, TINY);
    return fmax(ratio - 1.0 - exact_log(ratio), 0.0);
  }

  __device__ static double term(const ChannelSums& sums) {
    const double mean = (double)sums.total / (double)sums.weight;
    auto side = [&](Sum sum, Weight weight) { return (double)weight * deviance((double)sum / (double)weight, mean); };
    return side(sums.left, sums.left_weight) + side(sums.right(), sums.right_weight());
  }

  // The linear parts of the two sides cancel.
  __device__ static float upper_bound(const ChannelSums& sums) {
    auto side = [&](Sum sum, Weight weight, float share) {
      const float log = __logf(__fdividef((float)sums.total * share, (float)sum));
      return (float)weight * (log + SLACK * (1.0f + fabsf(log)));
    };
    if (!sums.total) return 0.0f;
    return side(sums.left, sums.left_weight, sums.left_share()) + side(sums.right(), sums.right_weight(), sums.right_share());
  }

  __device__ static double row_loss(double unit, double mean, double) { return deviance(unit, mean); }
};
