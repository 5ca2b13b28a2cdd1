// The rise in a log-likelihood, for Poisson and entropy. The twin of gpu_dtree/criteria/likelihood.py.
#pragma once
#include "criteria/base.cuh"

__device__ inline double deviance(double ratio) { return ratio * exact_log(fmax(ratio, TINY)) - (ratio - 1.0); }

__device__ inline double likelihood(const ChannelSums& sums) {
  const double total = (double)sums.total, weight = (double)sums.weight;
  auto side = [&](Sum sum, Weight side_weight) {
    const double ratio = (double)sum * weight / ((double)side_weight * fmax(total, 1.0));
    return (double)side_weight * (total / weight) * deviance(ratio);
  };
  return side(sums.left, sums.left_weight) + side(sums.right(), sums.right_weight());
}

__device__ inline float likelihood_bound(const ChannelSums& sums) {
  auto side = [&](Sum sum, float share) {
    const float log = __logf(__fdividef(fmaxf((float)sum, 1.0f), fmaxf((float)sums.total, 1.0f) * share));
    return (float)sum * (log + SLACK * (1.0f + fabsf(log)));
  };
  return side(sums.left, sums.left_share()) + side(sums.right(), sums.right_share());
}
