// The random choices of a forest. The twin of gpu_dtree/backends/cpu/sampling.py.
#include "feature_sample.cuh"
#include "scan.cuh"
#include "sorted_columns.cuh"

// Bootstrap samples of the rows, one for each tree.
struct Bags {
  const u64* keys;
  i64 n_trees, n_rows, n_draws;
  const i64* cumulative_weight;  // null for equal weights
  i64 total_weight;
  int* counts;  // (trees, rows), zeros at first
};

KERNEL count_draws(Bags bags) {
  const i64 tree = thread_index() / bags.n_draws, draw = thread_index() % bags.n_draws;
  if (tree >= bags.n_trees) return;
  const double bits = (double)(scramble(bags.keys[tree], (u64)draw) >> 11);
  const i64 point = min((i64)(bits * ((double)bags.total_weight * 0x1p-53)), bags.total_weight - 1);
  atomicAdd(bags.counts + tree * bags.n_rows + (bags.cumulative_weight ? first_above(bags.cumulative_weight, bags.n_rows, point) : point), 1);
}

// The rows that each tree drew, end to end, with their counts and where each tree starts.
KERNEL list_drawn_rows(Bags bags, int* rows, double* weights, i64* starts, u64* progress) {
  const u32 block = take_ticket(progress);
  const i64 n_counts = bags.n_trees * bags.n_rows;
  int counts[ITEMS];
  u32 drawn[ITEMS], n_drawn = 0;
#pragma unroll
  for (int item = 0; item < ITEMS; item++) {
    counts[item] = striped(item, block) < n_counts ? bags.counts[striped(item, block)] : 0;
    drawn[item] = __ballot_sync(ALL_LANES, counts[item] != 0), n_drawn += __popc(drawn[item]);
  }
  i64 first_id = (i64)scan_warps<Add>(n_drawn, progress + 1, block);
#pragma unroll
  for (int item = 0; item < ITEMS; item++) {
    const u32 at = (u32)striped(item, block), row = at % (u32)bags.n_rows;
    const i64 id = first_id + __popc(drawn[item] & lanes_below());
    if (row == 0 && at <= n_counts) starts[at / (u32)bags.n_rows] = id;
    if (counts[item]) rows[id] = (int)row, weights[id] = counts[item];
    first_id += __popc(drawn[item]);
  }
}

// Puts `feature` in place of the top of a max-heap.
__device__ inline void replace_top(int* heap, int size, u64 key, int feature, int at = 0) {
  const u64 order = order_of(key, feature);
  for (int child = 2 * at + 1; child < size; at = child, child = 2 * at + 1) {
    u64 greater = order_of(key, heap[child]);
    if (child + 1 < size && order_of(key, heap[child + 1]) > greater) greater = order_of(key, heap[++child]);
    if (greater < order) break;
    heap[at] = heap[child];
  }
  heap[at] = feature;
}

// A thread for each node keeps the first features in a heap, and then sorts it.
KERNEL draw_features(FeatureSample sample) {
  const i64 node = thread_index();
  if (node >= sample.n_nodes) return;
  const u64 key = sample.key(node);
  const int count = (int)sample.count;
  int* heap = sample.features + node * count;
  for (int feature = count - 1; feature >= 0; feature--) replace_top(heap, count, key, feature, feature);
  u64 last = order_of(key, heap[0]);
  for (int feature = count; feature < sample.n_features; feature++)
    if (order_of(key, feature) < last) replace_top(heap, count, key, feature), last = order_of(key, heap[0]);
  for (int size = count - 1; size > 0; size--) {
    const int top = heap[0];
    replace_top(heap, size, key, heap[size]);
    heap[size] = top;
  }
}

// A thread for each position.
KERNEL find_varying(FeatureSample sample, SortedColumns columns, const int* node_of, i64 n_rows, i64 is_second_pass) {
  const i64 position = thread_index();
  if (position == 0 || position >= n_rows || node_of[position] != node_of[position - 1]) return;
  sample.note_changes(node_of[position], is_second_pass, [&](int feature) {
    return __ldg(columns[sample.columns_of[feature * sample.columns_each]] + position) >= NEW_VALUE;
  });
}

// A thread for each sampled feature writes its sorted columns.
KERNEL list_candidates(FeatureSample sample, int* candidates) {
  const i64 at = thread_index(), node = at / sample.count;
  if (node >= sample.n_nodes) return;
  const int feature = at % sample.count == 0 && sample.substitute[node] ? (int)~(u32)sample.substitute[node] : sample.features[at];
  for (i64 each = 0; each < sample.columns_each; each++)
    candidates[at * sample.columns_each + each] = sample.columns_of[feature * sample.columns_each + each];
}
