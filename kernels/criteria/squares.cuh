// The fall in a sum of squares, for squared error and Gini. The twin of gpu_dtree/criteria/squares.py.
#pragma once
#include "criteria/base.cuh"

struct SumOfSquares : BaseCriterion {
  // From twice the sums on each side.
  __device__ static double term(const ChannelSums& sums, double left, double right) {
    const double imbalance = (left * (double)sums.right_weight() - right * (double)sums.left_weight) * sums.factor;
    return imbalance * imbalance;
  }

  __device__ static double term(const ChannelSums& sums) { return term(sums, 2.0 * (double)sums.left, 2.0 * (double)sums.right()); }

  __device__ static double finish(double terms, Weight left_weight, Weight weight) {
    return terms / ((double)left_weight * (double)(weight - left_weight));
  }

  // `error` is how far the scored left sum may be from the true one.
  __device__ static float upper_bound(const ChannelSums& sums, float error = 0.0f) {
    const float on_left = (float)sums.left * sums.right_share(), on_right = (float)sums.right() * sums.left_share();
    const float imbalance = 2.0f * (float)sums.factor * (fabsf(on_left - on_right) + SLACK * (on_left + on_right) + error);
    return __fdividef(imbalance * imbalance, sums.left_share() * sums.right_share());
  }
};
