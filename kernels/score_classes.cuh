// Summing and scoring tiles for many classes, in a time that does not depend on their number.
//
// A row that crosses the split changes only its own class's term on each side. A warp steps along
// its tile 32 positions at a time with a counter for each class, and scans those changes.
#pragma once
#include "search.cuh"

#if TARGET == MULTICLASS

// How much of a class the warp has passed in one node. The tag saves clearing at each node's start.
struct Counter {
  Weight weight;
  int node;
};

// `spill` has 16 bytes for each class and warp, or is null if the counters fit in shared memory.
__device__ inline Counter* counters_of_warp(const Level& level, Counter* spill) {
  __shared__ Counter counters[WARPS_PER_BLOCK][SHARED_CLASSES];
  return spill ? spill + warp_index() * level.nodes.channels() : counters[threadIdx.x / WARP];
}

__device__ inline void add_to(int& counter, int weight) { atomicAdd(&counter, weight); }
__device__ inline void add_to(i64& counter, i64 weight) { atomicAdd((u64*)&counter, (u64)weight); }

KERNEL sum_tiles(Level level, Search search, Counter* spill) {
  if (!WarpWork::exists(search)) return;
  const WarpWork work(level, search);
  Counter* counters = counters_of_warp(level, spill);
  const int n_classes = level.nodes.channels();
  for (int candidate = work.first_candidate; candidate < work.stop_candidate; candidate++) {
    const u32* column = search.candidates.indices(work.last_node, candidate);
    for (int label = lane_index(); label < n_classes; label += WARP) counters[label].weight = 0;
    __syncwarp();
    Weight tile_weight = 0;
    u32 any_bits = 0;
    for (int first = work.tail / WARP * WARP + lane_index(); first < work.stop; first += WARP * ITEMS) {
      auto in_tail = [&](int item) { return first + item * WARP >= work.tail && first + item * WARP < work.stop; };
      u32 indices[ITEMS];
#pragma unroll
      for (int item = 0; item < ITEMS; item++) indices[item] = in_tail(item) ? __ldcs(column + first + item * WARP) : 0u;
#pragma unroll
      for (int item = 0; item < ITEMS; item++) {
        if (!in_tail(item)) continue;
        const Weight weight = level.weight_of(indices[item]);
        tile_weight += weight, any_bits |= indices[item];
        for (int output = 0; output < level.nodes.outputs(); output++) add_to(counters[level.class_of(indices[item], output)].weight, weight);
      }
    }
    __syncwarp();
    for (int label = lane_index(); label < n_classes; label += WARP) search.sum(candidate, label, work.number) = counters[label].weight;
    if (WEIGHTING != UNWEIGHTED) tile_weight = warp_sum(tile_weight);
    const bool has_splits = __any_sync(ALL_LANES, any_bits >= NEW_VALUE);
    if (lane_index()) continue;
    if (WEIGHTING != UNWEIGHTED) search.sum(candidate, n_classes, work.number) = tile_weight;
    search.bound(candidate, work.number) = has_splits || !work.has_one_node() ? UNBOUNDED : NO_SPLITS;
  }
}

// Returns the weight of the lane's class before it in its node, which has `reach` earlier lanes, and
// moves the counters past these 32 positions. All 32 lanes must call it.
__device__ inline Weight pass_class(Counter* counters, int label, Weight weight, int node, int reach) {
  const u32 peers = __match_any_sync(ALL_LANES, label);
  const u32 in_node = lanes_below() & ALL_LANES << (lane_index() - reach);
  const Weight passed = counters[label].node == node ? counters[label].weight : 0;
  const Weight before = weight_of_peers(weight, peers & in_node) + passed;
  __syncwarp();
  if (highest_lane(peers) == lane_index()) counters[label].weight = before + weight, counters[label].node = node;
  __syncwarp();
  return before;
}

__device__ inline Terms warp_sum(Terms terms) { return {warp_sum(terms.high), Terms::HAS_LOW ? warp_sum(terms.low) : 0}; }

// What scores a split. A criterion that needs only the sum of both sides' terms keeps it in `left`.
struct ClassSums {
  Terms left;
  Terms right_change;  // the right side's terms, less the node's
  Weight left_weight;
};

// Sets the counters to the start of the tile, and returns the sums there. All 32 lanes must call it.
__device__ inline ClassSums start_tile(const Level& level, const Search& search, const Tile& tile, int candidate, Counter* counters) {
  const int first_node = level.rows.node[tile.first], n_classes = level.nodes.channels();
  const Node& node = level.nodes[first_node];
  const ClassTerm term(level.nodes, node);
  Terms left = {}, right = {};
  for (int label = lane_index(); label < n_classes; label += WARP) {
    const Weight passed = (Weight)search.sum(candidate, label, tile.number);
    counters[label].weight = passed, counters[label].node = first_node;
    left += term(passed), right += term((Weight)node.totals()[label] - passed);
  }
  __syncwarp();
  left = warp_sum(left), right = warp_sum(right) - Terms{node.terms_high, node.terms_low};
  const Weight left_weight = WEIGHTING == UNWEIGHTED ? 0 : (Weight)search.sum(candidate, n_classes, tile.number);
  return {Criterion::SIDES_APART ? left : left + right, right, left_weight};
}

// Returns the sum before the lane in its node, and moves `carry` past these 32 positions.
template <class T> __device__ inline T scan_step(T change, int reach, bool continues, T& carry) {
  const T after = segmented_scan(change, reach) + (continues ? carry : 0);
  carry = __shfl_sync(ALL_LANES, after, WARP - 1);
  return after - change;
}

__device__ inline Terms scan_step(Terms change, int reach, bool continues, Terms& carry) {
  const i64 high = scan_step(change.high, reach, continues, carry.high);
  return {high, Terms::HAS_LOW ? scan_step(change.low, reach, continues, carry.low) : 0};
}

// One past the last position of the tile where a value starts within a node; at most `tile.first` if
// there is none. All 32 lanes must call it.
__device__ inline int end_of_splits(const Level& level, const Search& search, const Tile& tile, int candidate) {
  for (int step = (tile.stop - 1) / WARP * WARP; step >= tile.first; step -= WARP) {
    const int position = min(step + lane_index(), tile.stop - 1), node = level.rows.node[position];
    const bool is_split = position != level.start[node] && search.candidates.indices(node, candidate)[position] >= NEW_VALUE;
    if (__any_sync(ALL_LANES, is_split)) return min(step + WARP, tile.stop);
  }
  return tile.first;
}

KERNEL score_tiles(Level level, Search search, Counter* spill) {
  if (!WarpWork::exists(search)) return;
  const WarpWork work(level, search);
  OpenCandidates candidates(search, work);
  int candidate = candidates.next();
  if (candidate < 0) return;

  Counter* counters = counters_of_warp(level, spill);
  u64* key_at = search.key_at + work.group * level.rows.count;
  u32* rank_at = search.rank_at + work.group * level.rows.count;
  for (int position = work.first + lane_index(); position < work.stop; position += WARP) key_at[position] = 0, rank_at[position] = 0;
  if (lane_index() == 0) search.has_keys[warp_index()] = 1;

  int node_to_reach = -1;
  float to_reach = 0;
  for (; candidate >= 0; candidate = candidates.next()) {
    const int stop = end_of_splits(level, search, work, candidate);
    if (stop == work.first) continue;
    auto node_at = [&](int position) { return level.rows.node[min(position, stop - 1)]; };
    auto index_at = [&](int position, int node) { return position < stop ? __ldcs(search.candidates.indices(node, candidate) + position) : 0u; };
    int next_node = node_at(work.first + lane_index());
    u32 next = index_at(work.first + lane_index(), next_node);
    ClassSums carry = start_tile(level, search, work, candidate, counters);
    for (int step = work.first; step < stop; step += WARP) {
      const int position = step + lane_index(), number = next_node;
      const u32 index = next;
      next_node = node_at(position + WARP), next = index_at(position + WARP, next_node);
      const Node& node = level.nodes[number];
      const ClassTerm term(level.nodes, node);
      const int left_rows = position - level.start[number], reach = min(lane_index(), left_rows);
      const bool continues = left_rows > lane_index();
      const Weight weight = level.weight_of(index);

      Terms left_change = {}, right_change = {};
      for (int output = 0; output < level.nodes.outputs(); output++) {
        const int label = level.class_of(index, output);
        const Weight left = pass_class(counters, label, weight, number, reach);
        if (position >= stop) continue;
        const Weight right = (Weight)node.totals()[label] - left;
        left_change += term(left + weight) - term(left), right_change += term(right - weight) - term(right);
      }
      ClassSums sums;
      sums.left = scan_step(Criterion::SIDES_APART ? left_change : left_change + right_change, reach, continues, carry.left);
      sums.right_change = Criterion::SIDES_APART ? scan_step(right_change, reach, continues, carry.right_change) : Terms{};
      sums.left_weight = WEIGHTING == UNWEIGHTED ? left_rows : scan_step(weight, reach, continues, carry.left_weight);

      u64 key = 0;
      if (index >= NEW_VALUE && is_allowed(level.nodes, node, left_rows, sums.left_weight, 0, 0)) {
        if (number != node_to_reach) to_reach = search.score_to_reach(node_to_reach = number);
        const ClassScore score(node, term, sums.left, sums.right_change, sums.left_weight);
        if (score.upper_bound() >= to_reach) key = key_of_score(score.exact());
      }
      if (!__any_sync(ALL_LANES, key != 0)) continue;
      if (key && key >= key_at[position]) {
        const u32 rank = search.rank(node, candidate);
        if (key > key_at[position] || rank < rank_at[position]) key_at[position] = key, rank_at[position] = rank;
      }
      Segments<1> owner = {{number}, false};
      owner.compare();
      owner.reduce<Max>([&](int) { return key; }, [&](int of) { return search.best_key + of; });
      node_to_reach = -1;
    }
  }
}

#endif
