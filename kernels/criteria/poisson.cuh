// The twin of gpu_dtree/criteria/poisson.py.
#pragma once
#include "criteria/likelihood.cuh"

struct Criterion : BaseCriterion {
  static constexpr bool ORIGIN_IS_ZERO = true;

  __device__ static double term(const ChannelSums& sums) {
    return (sums.left == 0) != (sums.left == sums.total) ? FORBIDDEN : likelihood(sums) * sums.factor;
  }

  __device__ static float upper_bound(const ChannelSums& sums) { return likelihood_bound(sums) * (float)sums.factor; }

  __device__ static double row_loss(double unit, double mean, double factor) {
    return fmax(mean * deviance(unit / fmax(mean, TINY)), 0.0) * factor;
  }
};
