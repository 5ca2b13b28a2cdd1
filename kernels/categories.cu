// The categories of nominal splits: from a level's winning columns to the arrays of the trees. The twin of
// gpu_dtree/backends/cpu/categories.py.
#include "scan.cuh"
#include "sorted_columns.cuh"

// A level's rows, with each node's segment of its winning column.
struct Winners {
  i64 n_rows, id_bits;
  const int* node;
  const int* row;
  const Split* splits;
  const u32* winning;
  const bool* goes_right;
};

// A thread for each position. It counts the runs of the nominal winners, and lists them if `children` is not null.
KERNEL list_runs(Winners won, u64* progress, i64* count, i64* children, i64* rows) {
  const u32 block = take_ticket(progress);
  const i64 position = (i64)block * BLOCK + threadIdx.x;
  const bool is_listed = position < won.n_rows && won.winning[position] >= NEW_VALUE && won.splits[won.node[position]].order == BY_CATEGORY;
  const i64 at = (i64)scan_threads<Add>(is_listed, progress + 1, block);
  if (position == won.n_rows - 1) *count = at + is_listed;
  if (!children || !is_listed) return;
  const u32 id = won.winning[position] & ((1u << won.id_bits) - 1);
  children[at] = 2 * (i64)won.node[position] + won.goes_right[id], rows[at] = won.row[id];
}

// The categories of all levels, and the records that they point into.
struct ListedCategories {
  i64 count;
  const i64* children;
  const Split* splits;
  const i64* parents;
  const i64* places;
};

// Where to read each category's code. A split that was not taken reads any feature.
KERNEL list_features(ListedCategories listed, i64* features) {
  const i64 at = thread_index();
  if (at < listed.count) features[at] = max(listed.splits[listed.children[at] / 2].feature, 0ll);
}

// | node | code: 31 bits | goes left |, which the host sorts. Missing values and splits not taken come last.
KERNEL key_categories(ListedCategories listed, const double* codes, u8* saw_missing, u8* missing_go_to_left, u64* keys) {
  const i64 at = thread_index();
  if (at >= listed.count) return;
  keys[at] = ~0ull;
  const i64 split = listed.children[at] / 2, goes_left = listed.children[at] % 2 == 0;
  if (listed.splits[split].feature < 0) return;
  const i64 node = listed.places[listed.parents[split]];
  if (codes[at] != codes[at]) saw_missing[node] = 1, missing_go_to_left[node] = (u8)goes_left;
  else keys[at] = (u64)node << 32 | (u64)codes[at] << 1 | (u64)goes_left;
}

// `n_kept` starts at 0.
KERNEL unpack_categories(const u64* keys, i64 count, i64* n_kept, i64* nodes, i64* codes, u8* goes_left) {
  const i64 at = thread_index();
  if (at >= count || keys[at] == ~0ull) return;
  nodes[at] = (i64)(keys[at] >> 32), codes[at] = (u32)keys[at] >> 1, goes_left[at] = keys[at] & 1;
  if (at + 1 == count || keys[at + 1] == ~0ull) *n_kept = at + 1;
}
