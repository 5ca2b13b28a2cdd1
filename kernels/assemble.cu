// From the records of a batch to the arrays of its trees. The twin of gpu_dtree/backends/cpu/assemble.py.
#include "criterion.cuh"

// All levels end to end: the roots, and then the two children of each split.
struct Records {
  NodeTable nodes;
  const Split* splits;
  const i64* parents;  // the node of each split
  i64 n_roots, n_splits;

  __device__ i64 left_child(i64 split) const { return n_roots + 2 * split; }
};

// | tree | split |, which the host sorts. Nodes that stayed leaves come last.
KERNEL key_splits(Records records, u64* keys) {
  const i64 split = thread_index();
  if (split >= records.n_splits) return;
  keys[split] = records.splits[split].feature < 0 ? ~0ull : (u64)records.nodes[records.parents[split]].root << 32 | (u64)split;
}

// Each node's place among the nodes of all the trees, laid end to end, and where each tree starts.
KERNEL place_nodes(Records records, const u64* keys, i64* places, i64* tree_starts) {
  const i64 at = thread_index();
  if (at <= records.n_roots) {
    tree_starts[at] = at ? at + 2 * first_above(keys, records.n_splits, ((u64)at << 32) - 1) : 0;
    if (at < records.n_roots) places[at] = tree_starts[at];
  }
  if (at >= records.n_splits || keys[at] == ~0ull) return;
  const i64 left = records.left_child((u32)keys[at]);
  places[left] = (i64)(keys[at] >> 32) + 1 + 2 * at, places[left + 1] = places[left] + 1;
}

// The values that the thresholds need, as (n_each, n_taken): below, above and, with missing values, outer.
KERNEL list_values(Records records, const u64* keys, i64 n_taken, i64 n_each, i64* rows, i64* features) {
  const i64 at = thread_index();
  if (at >= n_taken) return;
  const Split& split = records.splits[(u32)keys[at]];
  for (i64 which = 0; which < n_each; which++)
    rows[which * n_taken + at] = (&split.row_below)[which], features[which * n_taken + at] = split.feature;
}

// As in gpu_dtree/model/tree.py.
struct TreeFields {
  i64* children_left;
  i64* children_right;
  i64* feature;
  double* threshold;
  u8* missing_go_to_left;
  u8* finer_than_float32;
  u8* saw_missing;
  u8* continues_split;
  double* value;
  double* impurity;
  i64* n_node_samples;
  double* weighted_n_node_samples;
};

__device__ inline double sample_weight_of(const Node& node) { return ldexp((double)node.weight, (int)node.weight_exponent); }

__device__ inline double within_limits(const NodeTable& nodes, const Node& node, double value) {
  return MONOTONIC ? fmin(fmax(value, nodes.limits(node).lower), nodes.limits(node).upper) : value;
}

#if TARGET == REGRESSION

// Fills in a node's value, and returns its impurity.
__device__ inline double describe(const NodeTable& nodes, const Node& node, const i64*, i64, double* value) {
  for (int output = 0; output < nodes.outputs(); output++)
    value[output] = within_limits(nodes, node, nodes.mean(node, output, node.totals()[output], node.weight));
  const double loss = (double)node.loss_high + (double)node.loss_low * (1.0 / (1 << LOSS_LOW_BITS));
  return ldexp(loss * LOSS_SCALE / (double)node.weight, (int)(node.target_exponent * Criterion::DEGREE - node.target_bits));
}

#else

__device__ inline double describe(const NodeTable& nodes, const Node& node, const i64* n_classes, i64 most_classes, double* value) {
  auto total = [&](i64 label) { return TARGET == MULTICLASS ? node.totals()[label] : label ? node.totals()[0] : node.weight - node.totals()[0]; };
  // The order of exact_math.sum_rows, with `value` for scratch.
  i64 width = TARGET == MULTICLASS ? nodes.channels() : most_classes;
  for (i64 label = 0; label < width; label++) value[label] = Criterion::class_impurity(total(label), node.weight);
  while (width > 1) {
    const i64 half = width / 2;
    width -= half;
    for (i64 label = 0; label < half; label++) value[label] += value[width + label];
  }
  const double impurity = value[0] / (Criterion::IMPURITY_UNIT * nodes.outputs());
  for (i64 output = 0, first = 0; output < nodes.outputs(); first += n_classes[output++])
    for (i64 label = 0; label < most_classes; label++)
      value[output * most_classes + label] = label < n_classes[output] ? (double)total(first + label) / (double)node.weight : 0.0;
  if (MONOTONIC && most_classes == 2) value[1] = within_limits(nodes, node, value[1]), value[0] = 1.0 - value[1];
  return impurity;
}

#endif

// A thread for each record writes its node as a leaf.
KERNEL write_nodes(Records records, const i64* places, const i64* n_classes, i64 most_classes, double weight_unit, TreeFields trees) {
  const i64 number = thread_index();
  if (number >= records.nodes.count || (number >= records.n_roots && records.splits[(number - records.n_roots) / 2].feature < 0)) return;
  const Node& node = records.nodes[number];
  const i64 at = places[number];
  trees.children_left[at] = trees.children_right[at] = -1, trees.feature[at] = -2, trees.threshold[at] = -2.0;
  trees.missing_go_to_left[at] = trees.finer_than_float32[at] = trees.saw_missing[at] = trees.continues_split[at] = 0;
  trees.impurity[at] = describe(records.nodes, node, n_classes, most_classes, trees.value + at * records.nodes.outputs() * most_classes);
  trees.n_node_samples[at] = node.n_rows, trees.weighted_n_node_samples[at] = sample_weight_of(node) * weight_unit;
}

// In float64, because a conversion would flush subnormal numbers to zero.
__device__ inline double round_to_float32(double x) {
  if (x != x) return x;
  x = fmin(fmax(x, -0x1p128), 0x1p128);
  const int last_place = max(exponent_of(x) - 24, -149);
  return ldexp(rint(ldexp(x, -last_place)), last_place);
}

__device__ inline u8 finer_than_float32(double below, double threshold, double above) {
  const double low = round_to_float32(below), middle = round_to_float32(threshold), high = round_to_float32(above);
  if (low != low || high != high) return low > threshold ? 2 : 0;
  if (low > threshold || threshold >= high || fmax(fabs(low), fabs(high)) >= 0x1p128) return 2;
  return low < middle && middle < high && (low != below || high != above);
}

// A thread for each split that was taken. `is_wide` says that float32 cannot hold the table's values.
KERNEL write_splits(Records records, const u64* keys, i64 n_taken, i64 n_each, const double* values, i64 is_wide,
                    const i64* places, TreeFields trees) {
  const i64 taken = thread_index();
  if (taken >= n_taken) return;
  const i64 number = (u32)keys[taken], left = records.left_child(number), at = places[records.parents[number]];
  const Split& split = records.splits[number];
  trees.children_left[at] = places[left] - places[keys[taken] >> 32], trees.children_right[at] = trees.children_left[at] + 1;
  trees.feature[at] = split.feature;
  trees.missing_go_to_left[at] = sample_weight_of(records.nodes[left]) > sample_weight_of(records.nodes[left + 1]);
  if (split.order == BY_CATEGORY) {
    trees.threshold[at] = __longlong_as_double(0x7ff8ll << 48);
    return;
  }
  const double below = values[taken], above = values[n_taken + taken], middle = below * 0.5 + above * 0.5;
  const double threshold = (below <= middle && middle < above ? middle : below) + 0.0, infinity = __longlong_as_double(0x7ffll << 52);
  trees.threshold[at] = above != above ? infinity : below != below ? -infinity : threshold;
  if (is_wide) trees.finer_than_float32[at] = finer_than_float32(below, threshold, above);
  if (n_each > 2 && values[2 * n_taken + taken] != values[2 * n_taken + taken])
    trees.saw_missing[at] = 1, trees.missing_go_to_left[at] = split.order == MISSING_FIRST;
}
