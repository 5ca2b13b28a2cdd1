// The leaf test, and the next level: the new nodes that pass it, with their rows.
// The twin of gpu_dtree/backends/cpu/open_nodes.py.
//
// A level has all left children first and then all right children, and each keeps its rows' order.
#include "new_nodes.cuh"
#include "scan.cuh"

__device__ inline bool stays_open(const NodeTable& nodes, const Node& node) {
  if (node.n_rows < nodes.params.min_samples_split) return false;
  if (TARGET == BINARY) return node.totals()[0] > 0 && node.totals()[0] < node.weight;
  int n_nonzero = 0;
  for (int channel = 0; channel < nodes.channels(); channel++) n_nonzero += node.totals()[channel] != 0;
  return n_nonzero > (TARGET == MULTICLASS ? nodes.outputs() : 0);
}

// The fields that only the search needs.
__device__ inline void prepare_search(const NodeTable& nodes, Node& node) {
#if TARGET == MULTICLASS
  const ClassTerm term(nodes, node);
  Terms terms = {};
  for (int label = 0; label < nodes.channels(); label++)
    if (node.totals()[label]) terms += term((Weight)node.totals()[label]);
  node.terms_high = terms.high, node.terms_low = terms.low;
#elif TARGET == REGRESSION
  node.shift = max(exponent_of((double)node.totals()[0]) - SCORED_BITS, 0);
#endif
}

// Each array has room for every node that can be open.
struct OpenNodes {
  i64* words;
  int* start;
  i64* source;  // each one's number among all the nodes of the batch
  i64 first_number;
  int* place;   // by new node: its number among the open ones, or -1
  i64* sizes;   // for the host: open nodes, their rows, and the rows of left children
};

// `progress` has zeros: a ticket counter, then a word for each block.
KERNEL test_leaves(NewNodes fresh, OpenNodes open, u64* progress) {
  const NodeTable& nodes = fresh.nodes;
  const u32 block = take_ticket(progress);
  const i64 turn = (i64)block * BLOCK + threadIdx.x, n_left = fresh.splits ? nodes.count / 2 : nodes.count;
  const i64 number = !fresh.splits ? turn : turn < n_left ? 2 * turn : 2 * (turn - n_left) + 1;
  const bool is_open = turn < nodes.count && stays_open(nodes, nodes[number]);
  const u64 own = is_open ? pair_of(1, (u32)nodes[number].n_rows) : 0, before = scan_threads<Add>(own, progress + 1, block);
  if (turn >= nodes.count) return;

  const int place = (int)high_of(before), n_open = (int)high_of(before + own), n_rows = (int)low_of(before + own);
  open.place[number] = is_open ? place : -1;
  if (turn == n_left - 1) open.sizes[2] = n_rows;
  if (turn == nodes.count - 1) open.sizes[0] = n_open, open.sizes[1] = open.start[n_open] = n_rows;
  if (!is_open) return;
  open.start[place] = (int)low_of(before), open.source[place] = open.first_number + number;
  i64* copy = open.words + place * nodes.params.node_words;
  for (i64 word = 0; word < nodes.params.node_words; word++) copy[word] = ((const i64*)&nodes[number])[word];
  prepare_search(nodes, *(Node*)copy);
}

// How the partition learns each row's fate. Children fill `bits`. Roots fill `table`, if there is one,
// at `root * table_pitch + row`.
struct Routes {
  RouteBits* bits;
  u32* table;
  i64 table_pitch;
  i64 n_left;
};

__device__ inline void move_row(const NewNodes& fresh, i64 id, int node, const Level& next, u32 next_id, const Routes& routes) {
  const int row = next.rows.row[next_id] = fresh.rows.row[id];
  SampleWeight weight = 1;
  if (WEIGHTING != UNWEIGHTED) weight = next.rows.sample_weight[next_id] = fresh.rows.sample_weight[id];
  if (WEIGHTING == REAL) next.fixed_weight[next_id] = fresh.fixed_weight(id, fresh.nodes[node]);
  for (int output = 0; output < fresh.nodes.outputs(); output++) {
    next.rows.target[output * next.rows.count + next_id] = fresh.target(id, output);
#if TARGET == REGRESSION
    next.fixed_target[(i64)next_id * fresh.nodes.outputs() + output] = FixedRow(fresh, id, node).target(output);
#endif
  }
  if (routes.table) routes.table[node * routes.table_pitch + row] = next.sorted_index(next_id, fresh.target(id, 0), weight);
}

KERNEL route_rows(NewNodes fresh, const int* place, Level next, Routes routes, u64* progress) {
  const u32 block = take_ticket(progress);
  u32 left[ITEMS], right[ITEMS], n_left = 0, n_right = 0;
  int nodes[ITEMS];
#pragma unroll
  for (int item = 0; item < ITEMS; item++) {
    const int node = nodes[item] = fresh.node_of(striped(item, block));
    const bool is_kept = node >= 0 && place[node] >= 0, goes_right = fresh.splits && node & 1;
    left[item] = __ballot_sync(ALL_LANES, is_kept && !goes_right), right[item] = __ballot_sync(ALL_LANES, is_kept && goes_right);
    n_left += __popc(left[item]), n_right += __popc(right[item]);
  }
  const u64 before = scan_warps<Add>(pair_of(n_left, n_right), progress + 1, block);
  u32 left_id = high_of(before), right_id = (u32)routes.n_left + low_of(before);
#pragma unroll
  for (int item = 0; item < ITEMS; item++) {
    const i64 id = striped(item, block);
    if (routes.bits && lane_index() == 0 && id < fresh.rows.count) routes.bits[id / WARP] = {left[item], right[item], left_id, right_id};
    if ((left[item] | right[item]) >> lane_index() & 1) {
      const bool goes_right = right[item] >> lane_index() & 1;
      const u32 next_id = (goes_right ? right_id : left_id) + __popc((goes_right ? right[item] : left[item]) & lanes_below());
      next.rows.node[next_id] = place[nodes[item]];
      move_row(fresh, id, nodes[item], next, next_id, routes);
    }
    left_id += __popc(left[item]), right_id += __popc(right[item]);
  }
}
