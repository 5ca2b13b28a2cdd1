// The twin of gpu_dtree/criteria/squared_error.py.
#pragma once
#include "criteria/squares.cuh"

struct Criterion : SumOfSquares {
  static constexpr int DEGREE = 2;
  static constexpr bool HAS_ORDER_KEY = WEIGHTING != REAL && ONE_OUTPUT;

  // The left sum less the right, rounded towards zero to a multiple of 2^shift.
  __device__ static i64 order_key(const Node& node, i64 left) {
    const i64 difference = left + (left - node.totals()[0]), low_bits = (1ll << (int)node.shift) - 1;
    return (difference + (difference >> 63 & low_bits)) & ~low_bits;
  }

  __device__ static i64 left_sum_of(const Node& node, i64 key) { return (node.totals()[0] + key + (key > 0)) >> 1; }

  __device__ static double term(const ChannelSums& sums) {
    if (!HAS_ORDER_KEY) return SumOfSquares::term(sums);
    const i64 key = order_key(sums.node, sums.left);
    return SumOfSquares::term(sums, (double)(sums.total + key), (double)(sums.total - key));
  }

  __device__ static float upper_bound(const ChannelSums& sums) {
    return SumOfSquares::upper_bound(sums, HAS_ORDER_KEY ? 1e-12f * (float)sums.total : 0.0f);
  }

  __device__ static double row_loss(double unit, double mean, double factor) {
    const double error = (unit - mean) * factor;
    return error * error;
  }
};
