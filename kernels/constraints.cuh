// Whether a split is allowed. The twin of gpu_dtree/backends/constraints.py.
#pragma once
#include "nodes.cuh"

// The part of `is_allowed` that is the same for every column.
__device__ inline bool leaves_enough_rows(const NodeTable& nodes, int left_rows, int right_rows) {
  return min(left_rows, right_rows) >= nodes.params.min_samples_leaf;
}

// `left_sum` is that of the first channel, and `direction` that of the feature's monotonic constraint.
__device__ inline bool is_allowed(const NodeTable& nodes, const Node& node, int left_rows, Weight left_weight, Sum left_sum,
                                  i64 direction) {
  if (!leaves_enough_rows(nodes, left_rows, (int)node.n_rows - left_rows)) return false;
  if (!nodes.params.has_limits) return true;
  const NodeLimits& limits = nodes.limits(node);
  const i64 right_weight = node.weight - left_weight;
  if (min((i64)left_weight, right_weight) < limits.min_weight) return false;
  if (!MONOTONIC || !direction) return true;
  const double left = nodes.mean(node, 0, left_sum, left_weight), right = nodes.mean(node, 0, node.totals()[0] - left_sum, right_weight);
  const double low = direction > 0 ? left : right, high = direction > 0 ? right : left;
  return limits.lower <= low && low <= high && high <= limits.upper;
}
