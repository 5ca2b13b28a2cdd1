// Prediction for trees and forests. -DVALUE is the element type of the rows.
//
// A thread takes one row through every tree in order, so its sums round as NumPy's do. Each step is
// a load that depends on the last, so the thread walks several trees at once to overlap the waits.
#include "matrix.cuh"

constexpr int TREES_IN_FLIGHT = 4;
// A row's first columns are kept in shared memory, where a warp's scattered reads cost one access.
constexpr int STAGED_COLUMNS = 128 / (int)sizeof(VALUE);

// One tree's arrays, as model/tree.py describes them.
struct TreeArrays {
  const double* value;
  const i64* category_code;
  const u8* category_goes_left;
  // These five are valid only during pack_nodes.
  const i64* children_left;
  const i64* feature;
  const double* threshold;
  const u8* missing_go_to_left;
  const i64* category_node;
  i64 first_node;  // in Forest::nodes
  i64 n_categories;
};

constexpr u32 MISSING_GOES_RIGHT = 1u << 31;
constexpr u32 NOMINAL = 1u << 30;
constexpr u32 FEATURE_BITS = NOMINAL - 1;

// All that a step needs, in one 16-byte load. The compiler splits the load if the fields differ in size.
struct alignas(16) PackedNode {
  u32 split_low, split_high;  // the threshold's bits; if NOMINAL, the start and stop of its categories
  u32 left;               // within the tree; the right child is next. 0 for a leaf: a root is no child
  u32 feature;            // with the flags above
};

struct Forest {
  const TreeArrays* trees;
  PackedNode* nodes;
  i64 n_trees, n_nodes;
  i64 width;  // numbers in a node's value
};

// Each is optional. Rows are the last axis, so that a warp writes neighbouring words.
struct Answers {
  i64* leaves;      // (trees, rows)
  double* sums;     // (width, rows)
  const u8* votes;  // bit t % 8 of [t / 8][row]: whether tree t counts for the row
  i64 votes_stride;
  double* counts;  // (rows): how many trees counted
};

// The first position in [start, stop) of a sorted array that holds `key` or more.
__device__ inline i64 first_at_least(const i64* sorted, i64 start, i64 stop, i64 key) {
  while (start < stop) {
    const i64 middle = (start + stop) / 2;
    if (sorted[middle] < key) start = middle + 1;
    else stop = middle;
  }
  return start;
}

__device__ inline const TreeArrays& tree_of(const Forest& forest, i64 node) {
  i64 low = 0, high = forest.n_trees - 1;
  while (low < high) {
    const i64 middle = (low + high + 1) / 2;
    if (forest.trees[middle].first_node <= node) low = middle;
    else high = middle - 1;
  }
  return forest.trees[low];
}

// A thread a node.
KERNEL pack_nodes(Forest forest) {
  const i64 position = thread_index();
  if (position >= forest.n_nodes) return;
  const TreeArrays& tree = tree_of(forest, position);
  const i64 id = position - tree.first_node;

  PackedNode node = {0, 0, 0, 0};
  if (tree.children_left[id] >= 0) {
    const double threshold = tree.threshold[id];
    const u64 bits = (u64)__double_as_longlong(threshold);
    node.split_low = (u32)bits;
    node.split_high = (u32)(bits >> 32);
    node.left = (u32)tree.children_left[id];
    node.feature = (u32)tree.feature[id] | (tree.missing_go_to_left[id] ? 0u : MISSING_GOES_RIGHT);
    if (threshold != threshold) {
      node.split_low = (u32)first_at_least(tree.category_node, 0, tree.n_categories, id);
      node.split_high = (u32)first_at_least(tree.category_node, node.split_low, tree.n_categories, id + 1);
      node.feature |= NOMINAL;
    }
  }
  forest.nodes[position] = node;
}

template <class Number> __device__ inline bool is_infinite(Number) { return false; }
__device__ inline bool is_infinite(float value) { return __float_as_uint(value) << 1 == 0xff000000u; }
__device__ inline bool is_infinite(double value) {
  return (u64)__double_as_longlong(value) << 1 == 0xffe0000000000000ull;
}

__device__ inline bool goes_right(const PackedNode& node, double x, const TreeArrays& tree) {
  const bool missing_right = (node.feature & MISSING_GOES_RIGHT) != 0;
  if (!(node.feature & NOMINAL)) {
    const double threshold = __longlong_as_double((i64)((u64)node.split_high << 32 | node.split_low));
    return missing_right ? !(x <= threshold) : x > threshold;  // NaN fails both comparisons
  }
  if (!(x >= 0 && x < 1e18)) return missing_right;
  const i64 code = (i64)x, stop = node.split_high;
  const i64 category = first_at_least(tree.category_code, node.split_low, stop, code);
  return category < stop && tree.category_code[category] == code ? !tree.category_goes_left[category] : missing_right;
}

// One thread's row.
struct Row {
  Matrix matrix;
  i64 index;
  VALUE* staged;  // this thread's column of a [STAGED_COLUMNS][BLOCK] array; no other thread reads it

  // Stages the first columns. `infinite` ends as the columns from the first infinite one to the end.
  __device__ void read(u64* infinite) const {
    u64 from_end = 0;
    for (i64 column = 0; column < matrix.n_columns; ++column) {
      const VALUE value = matrix.at(index, column);
      if (column < STAGED_COLUMNS) staged[column * BLOCK] = value;
      if (!from_end && is_infinite(value)) from_end = (u64)(matrix.n_columns - column);
    }
    if (from_end) atomicMax(infinite, from_end);
  }

  __device__ double at(u32 column) const {
    return as_double(column < (u32)STAGED_COLUMNS ? staged[column * BLOCK] : matrix.at(index, (i64)column));
  }
};

// The trees that a thread has in flight. Loops over them are unrolled, so that they stay in registers.
struct TreeGroup {
  i64 first_tree;
  bool counted[TREES_IN_FLIGHT];  // false past the last tree, and for a tree with no vote
  u32 id[TREES_IN_FLIGHT];        // each tree's current node

  __device__ void start(const Forest& forest, const Answers& answers, i64 first, i64 row) {
    first_tree = first;
#pragma unroll
    for (int k = 0; k < TREES_IN_FLIGHT; ++k) {
      const i64 tree = first + k;
      id[k] = 0;
      counted[k] = tree < forest.n_trees &&
                   (!answers.votes || (answers.votes[tree / 8 * answers.votes_stride + row] >> tree % 8 & 1));
    }
  }

  __device__ void descend(const Forest& forest, const Row& row) {
    const PackedNode* root[TREES_IN_FLIGHT];
    PackedNode node[TREES_IN_FLIGHT];
#pragma unroll
    for (int k = 0; k < TREES_IN_FLIGHT; ++k) {
      root[k] = forest.nodes + (counted[k] ? forest.trees[first_tree + k].first_node : 0);
      node[k] = counted[k] ? *root[k] : PackedNode{0, 0, 0, 0};
    }
    for (bool moved = true; moved;) {
      moved = false;
#pragma unroll
      for (int k = 0; k < TREES_IN_FLIGHT; ++k) {
        if (!node[k].left) continue;
        const double x = row.at(node[k].feature & FEATURE_BITS);
        id[k] = node[k].left + (goes_right(node[k], x, forest.trees[first_tree + k]) ? 1u : 0u);
        moved = true;
      }
      // The loads come together, so that none is waited for before the others have left.
#pragma unroll
      for (int k = 0; k < TREES_IN_FLIGHT; ++k)
        if (node[k].left) node[k] = root[k][id[k]];
    }
  }

  // `sums` is the row's first sum; the next is `stride` further on.
  __device__ void add_values(const Forest& forest, double* sums, i64 stride) const {
    const double* value[TREES_IN_FLIGHT];
#pragma unroll
    for (int k = 0; k < TREES_IN_FLIGHT; ++k)
      value[k] = counted[k] ? forest.trees[first_tree + k].value + (i64)id[k] * forest.width : nullptr;
    for (i64 item = 0; item < forest.width; ++item) {
      double sum = first_tree ? sums[item * stride] : -0.0;  // -0.0 + x is x, to the bit
#pragma unroll
      for (int k = 0; k < TREES_IN_FLIGHT; ++k)
        if (counted[k]) sum += value[k][item];
      sums[item * stride] = sum;
    }
  }
};

// A thread a row. `infinite` starts at 0, and stays there if no value is infinite.
KERNEL walk_trees(Forest forest, Matrix matrix, Answers answers, u64* infinite) {
  __shared__ VALUE staged[STAGED_COLUMNS * BLOCK];
  const Row row = {matrix, thread_index(), staged + threadIdx.x};
  if (row.index >= matrix.n_rows) return;
  row.read(infinite);

  i64 n_counted = 0;
  for (i64 first = 0; first < forest.n_trees; first += TREES_IN_FLIGHT) {
    TreeGroup group;
    group.start(forest, answers, first, row.index);
    group.descend(forest, row);
    if (answers.sums) group.add_values(forest, answers.sums + row.index, matrix.n_rows);
#pragma unroll
    for (int k = 0; k < TREES_IN_FLIGHT; ++k) {
      if (!group.counted[k]) continue;
      ++n_counted;
      if (answers.leaves) answers.leaves[(first + k) * matrix.n_rows + row.index] = (i64)group.id[k];
    }
  }
  if (answers.counts) answers.counts[row.index] = (double)n_counted;
}
