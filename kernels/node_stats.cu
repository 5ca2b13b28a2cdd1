// The statistics of new nodes, from their rows. The twin of gpu_dtree/backends/cpu/node_stats.py.
//
//   find_ranges  for regression or real weights: what the node's fixed point must span
//   start_nodes  the header, with that fixed point
//   add_totals
//   add_loss     for regression: the impurity, which needs the mean
//   set_limits   if the fit has any
#include "float_order.cuh"
#include "hashing.cuh"
#include "new_nodes.cuh"

// The nodes of a lane's rows. Siblings' rows are interleaved, so a warp within one parent has two nodes.
struct RowNodes {
  int of[ITEMS];
  int left_sibling;  // -1 unless the warp is within one parent

  __device__ RowNodes(const NewNodes& fresh) {
#pragma unroll
    for (int item = 0; item < ITEMS; item++) of[item] = fresh.node_of(striped(item));
    const int first = __shfl_sync(ALL_LANES, of[0], 0) & ~1;
    bool same = first >= 0;
#pragma unroll
    for (int item = 0; item < ITEMS; item++) same = same && (of[item] & ~1) == first;
    left_sibling = __all_sync(ALL_LANES, same) ? first : -1;
  }

  // Reduces each `value(item)` into `*word(node)`. All 32 lanes must call it.
  template <class Op, class Value, class Word> __device__ void reduce(Value value, Word word) const {
    u64 left = 0, right = 0;
#pragma unroll
    for (int item = 0; item < ITEMS; item++) {
      const u64 own = of[item] < 0 ? 0 : (u64)value(item);
      if (left_sibling < 0 && own) Op::commit((u64*)word(of[item]), own);
      left = Op::join(left, of[item] & 1 ? 0 : own), right = Op::join(right, of[item] & 1 ? own : 0);
    }
    if (left_sibling >= 0) commit_warp<Op>(word(left_sibling), left), commit_warp<Op>(word(left_sibling + 1), right);
  }
};

// Gathers the roots' rows. `starts` has each root's first id.
KERNEL gather_roots(Rows rows, i64 n_outputs, const i64* starts, i64 n_roots, const Target* targets, const double* weights) {
  const i64 id = thread_index();
  if (id >= rows.count) return;
  rows.node[id] = (int)first_above(starts, n_roots, id) - 1;
  for (i64 output = 0; output < n_outputs; output++) rows.target[output * rows.count + id] = targets[rows.row[id] * n_outputs + output];
  if (WEIGHTING != UNWEIGHTED) rows.sample_weight[id] = (SampleWeight)weights[id];
}

// Maxima of `key_of_double`, which start at 0.
struct Ranges {
  u64* words;
  i64 node_words;

  __device__ u64* heaviest(i64 node) const { return words + node * node_words; }
  __device__ u64* greatest(i64 node, int output) const { return heaviest(node) + 1 + 2 * output; }
  __device__ u64* inverted_least(i64 node, int output) const { return greatest(node, output) + 1; }
};

// The fixed point of targets depends on the node's weight, so integer weights are then added up first.
constexpr bool WEIGHS_FIRST = TARGET == REGRESSION && WEIGHTING == INTEGER;

KERNEL find_ranges(NewNodes fresh, Ranges ranges) {
  const RowNodes nodes(fresh);
  auto weight = [&](int item) { return fresh.rows.sample_weight[striped(item)]; };
  if (WEIGHS_FIRST) nodes.reduce<Add>(weight, [&](int node) { return &fresh.nodes[node].weight; });
  if (WEIGHTING == REAL)
    nodes.reduce<Max>([&](int item) { return key_of_double(weight(item)); }, [&](int node) { return ranges.heaviest(node); });
  for (int output = 0; TARGET == REGRESSION && output < fresh.nodes.outputs(); output++) {
    auto key = [&](int item) { return key_of_double(fresh.target(striped(item), output)); };
    nodes.reduce<Max>(key, [&](int node) { return ranges.greatest(node, output); });
    nodes.reduce<Max>([&](int item) { return ~key(item); }, [&](int node) { return ranges.inverted_least(node, output); });
  }
}

__device__ inline void choose_fixed_point(const NodeTable& nodes, i64 number, const Ranges& ranges) {
  Node& node = nodes[number];
  if (WEIGHTING == REAL)
    node.weight_exponent = exponent_of(double_of_key(*ranges.heaviest(number))) + exponent_of((double)node.n_rows) - SUM_BITS;
#if TARGET == REGRESSION
  auto greatest = [&](int output) { return double_of_key(*ranges.greatest(number, output)); };
  double* origins = nodes.origins(node);
  double widest = 0;
  for (int output = 0; output < nodes.outputs(); output++) {
    const double least = double_of_key(~*ranges.inverted_least(number, output));
    origins[output] = Criterion::ORIGIN_IS_ZERO && greatest(output) > least ? 0.0 : least;
    widest = fmax(widest, greatest(output) - origins[output]);
  }
  node.target_exponent = exponent_of(widest);
  for (int output = 0; output < nodes.outputs(); output++) {
    const int lag = exponent_of(greatest(output) - origins[output]) - exponent_of(widest);
    nodes.factors(node)[output] = ldexp(1.0, min(max(lag, -MOST_FACTOR_LAG), 0));
  }
  if (WEIGHTING != REAL) node.target_bits = SUM_BITS - exponent_of((double)node.weight);
#endif
}

// Where new nodes come from: `parents`, or for roots `starts` and `keys`.
struct Lineage {
  i64* parents;
  const i64* starts;
  const u64* keys;
  i64 are_branches;  // they come as roots do, but are the branches of multiway splits in one tree
};

KERNEL start_nodes(NewNodes fresh, Lineage from, Ranges ranges) {
  const i64 number = thread_index();
  if (number >= fresh.nodes.count) return;
  Node& node = fresh.nodes[number];
  if (fresh.splits) {
    const Node& parent = NodeTable{fresh.nodes.params, from.parents}[number / 2];
    const Split& split = fresh.splits[number / 2];
    node.key = child_key(parent.key, number & 1), node.root = parent.root;
    node.n_rows = split.feature < 0 ? 0 : number & 1 ? parent.n_rows - split.n_left : split.n_left;
  } else {
    node.n_rows = from.starts[number + 1] - from.starts[number], node.key = from.keys[number], node.root = from.are_branches ? 0 : number;
  }
  if (WEIGHTING == UNWEIGHTED) node.weight = node.n_rows;
  if (node.n_rows) choose_fixed_point(fresh.nodes, number, ranges);
}

KERNEL add_totals(NewNodes fresh) {
  const RowNodes nodes(fresh);
  auto weight = [&](int item) { return fresh.fixed_weight(striped(item), fresh.nodes[nodes.of[item]]); };
  if (WEIGHTING != UNWEIGHTED && !WEIGHS_FIRST) nodes.reduce<Add>(weight, [&](int node) { return &fresh.nodes[node].weight; });
  auto add_channel = [&](int channel, auto addend) {
    nodes.reduce<Add>(addend, [&](int node) { return fresh.nodes[node].totals() + channel; });
  };
  for (int output = 0; output < fresh.nodes.outputs(); output++) {
    auto target = [&](int item) { return fresh.target(striped(item), output); };
#if TARGET == REGRESSION
    add_channel(output, [&](int item) { return FixedRow(fresh, striped(item), nodes.of[item]).target(output); });
#elif TARGET == BINARY
    add_channel(0, [&](int item) { return target(item) * weight(item); });
#else
    if (nodes.left_sibling >= 0 && fresh.nodes.channels() <= FEW_CLASSES) {
      for (int label = 0; label < fresh.nodes.channels(); label++)
        add_channel(label, [&](int item) { return target(item) == label ? weight(item) : 0; });
      continue;
    }
#pragma unroll
    for (int item = 0; item < ITEMS; item++) {
      const int node = nodes.of[item];
      add_weight(node < 0 ? nullptr : fresh.nodes[node].totals() + target(item), node < 0 ? 0 : weight(item));
    }
#endif
  }
}

#if TARGET == REGRESSION

KERNEL add_loss(NewNodes fresh) {
  const RowNodes nodes(fresh);
  i64 high[ITEMS] = {}, low[ITEMS] = {};
#pragma unroll
  for (int item = 0; item < ITEMS; item++) {
    if (nodes.of[item] < 0) continue;
    const FixedRow row(fresh, striped(item), nodes.of[item]);
    const double loss = row.loss();
    const i64 whole = (i64)loss;
    high[item] = whole * row.copies;
    low[item] = (i64)rint((loss - (double)whole) * (1 << LOSS_LOW_BITS)) * row.copies;
  }
  nodes.reduce<Add>([&](int item) { return high[item]; }, [&](int node) { return &fresh.nodes[node].loss_high; });
  nodes.reduce<Add>([&](int item) { return low[item]; }, [&](int node) { return &fresh.nodes[node].loss_low; });
}

#elif TARGET == MULTICLASS

// The class term of each weight up to `count`.
KERNEL fill_term_table(Params params, i64 count, i64* table) {
  const NodeTable nodes = {params};
  if (thread_index() < count) table[thread_index()] = ClassTerm(nodes, Node{})((Weight)thread_index()).high;
}

#endif

// The twin of `set_limits` in gpu_dtree/backends/constraints.py.
KERNEL set_limits(NewNodes fresh, Lineage from, i64* roots) {
  const i64 number = thread_index();
  const NodeTable& nodes = fresh.nodes;
  if (number >= nodes.count || !nodes[number].n_rows) return;
  const Node &node = nodes[number], &root = NodeTable{nodes.params, roots}[node.root];
  const int rescale = (int)min(root.weight_exponent - node.weight_exponent, 512ll);
  const double min_weight = ldexp((double)root.weight * nodes.params.min_weight_fraction, rescale);
  const double infinity = __longlong_as_double(0x7ffll << 52);
  NodeLimits limits = {0, -infinity, infinity};
  if (MONOTONIC && fresh.splits) {
    limits = nodes.limits(NodeTable{nodes.params, from.parents}[number / 2]);
    auto mean = [&](const Node& child) { return nodes.mean(child, 0, child.totals()[0], child.weight); };
    const double middle = fmin(fmax(mean(nodes[number & ~1]) * 0.5 + mean(nodes[number | 1]) * 0.5, limits.lower), limits.upper);
    const i64 side = fresh.splits[number / 2].direction * (number & 1 ? 1 : -1);
    if (side) (side > 0 ? limits.lower : limits.upper) = middle;
  }
  limits.min_weight = (i64)ceil(fmin(min_weight, 0x1p62));
  nodes.limits(node) = limits;
}
