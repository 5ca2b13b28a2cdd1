// The search for many classes, in a time that does not depend on their number.
//
// A row that crosses the cut changes only its own class's term on each side. A warp steps along
// its tile 32 positions at a time with a counter for each class, and scans those changes.
#include "search.cuh"

// How much of a class the warp has passed in one node. The tag saves clearing at each node's start.
struct Counter {
  Mass mass;
  int node;
};

constexpr int SHARED_COUNTERS = 128;

// `spill` has 16 bytes for each class and working warp, or is null if the counters fit in shared memory.
__device__ inline Counter* counters_of_warp(const Level& level, Counter* spill) {
  __shared__ Counter counters[WARPS_PER_BLOCK][SHARED_COUNTERS];
  return spill ? spill + warp_index() * level.nodes.n_channels : counters[threadIdx.x / WARP];
}

// Returns the mass of the lane's class before it in its node, which has `reach` earlier lanes, and
// moves the counters past these 32 positions. All 32 lanes must call it.
__device__ inline Mass pass_class(Counter* counters, int label, Mass mass, int node, int reach) {
  const u32 peers = __match_any_sync(ALL_LANES, label);
  const u32 in_node = lanes_below() & ALL_LANES << (lane_index() - reach);
  const Counter counter = counters[label];
  const Mass before = mass_of_peers(mass, peers & in_node) + (counter.node == node ? counter.mass : 0);
  __syncwarp();
  if (highest_lane(peers) == lane_index()) counters[label] = {before + mass, node};
  __syncwarp();
  return before;
}

KERNEL sum_tiles(Level level, Lists lists, Search search, Counter* spill) {
  const Share share(level, lists, search);
  if (share.is_spare()) return;
  Counter* counters = counters_of_warp(level, spill);
  const int n_classes = (int)level.nodes.n_channels, tail = share.tail(level);
  const bool is_needed = share.stop < level.n_rows;  // no tile follows the last, the only partial one
  for (int slot = share.first_slot; slot < share.stop_slot; slot++) {
    const u32* list = lists.at(slot);
    for (int label = lane_index(); label < n_classes; label += WARP) counters[label] = {0, 0};
    __syncwarp();
    for (int step = tail / WARP * WARP; is_needed && step < share.stop; step += WARP) {
      // The tail is node 0. Each lane before it poses as the only row of node -1.
      const int position = step + lane_index(), node = position < tail ? -1 : 0;
      const int reach = position < tail ? 0 : min(lane_index(), position - tail);
      const u32 entry = list[position];
      for (int output = 0; output < level.nodes.outputs(); output++)
        pass_class(counters, level.class_of(entry, output), level.mass_of(entry), node, reach);
    }
    for (int label = lane_index(); label < n_classes; label += WARP)
      share.store_sum(search, (i64)slot * n_classes + label, counters[label].node ? 0 : counters[label].mass);
    __syncwarp();
  }
}

__device__ inline Terms warp_sum(Terms terms) { return {warp_sum(terms.high), Terms::HAS_LOW ? warp_sum(terms.low) : 0}; }

// Sets the counters to the start of the tile, and returns the sums there. All 32 lanes must call it.
__device__ inline ClassSums start_tile(const Level& level, const Search& search, const Share& share, int slot,
                                       Counter* counters) {
  const int index = level.node_of[share.first], n_classes = (int)level.nodes.n_channels;
  const Node& node = level.nodes[index];
  const ClassTerm term(level.nodes, node);
  Terms left_terms = {}, right_terms = {};
  Mass left_mass = 0;
  for (int label = lane_index(); label < n_classes; label += WARP) {
    const Mass left = (Mass)share.carry(search, (i64)slot * n_classes + label);
    counters[label] = {left, index};
    left_terms += term(left), right_terms += term((Mass)node.totals()[label] - left);
    if (label < level.nodes.n_first_classes) left_mass += left;
  }
  __syncwarp();
  left_terms = warp_sum(left_terms), right_terms = warp_sum(right_terms) - node.squares;
  if (LOGARITHMIC) left_terms += right_terms;
  return {left_terms, right_terms, WEIGHTING == UNWEIGHTED ? 0 : warp_sum(left_mass)};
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

KERNEL score(Level level, Lists lists, Search search, Counter* spill) {
  const Share share(level, lists, search);
  if (share.is_spare()) return;
  Counter* counters = counters_of_warp(level, spill);
  u64* mark_at = search.mark_at + share.group * level.n_rows;
  u32* rank_at = search.rank_at + share.group * level.n_rows;
  for (int position = share.first + lane_index(); position < share.stop; position += WARP)
    mark_at[position] = 0, rank_at[position] = 0;

  int bar_node = -1;
  float bar = 0;
  for (int slot = share.first_slot; slot < share.stop_slot; slot++) {
    const u32* list = lists.at(slot);
    auto entry_at = [&](int position) { return position < share.stop ? __ldcs(list + position) : 0u; };
    u32 next = entry_at(share.first + lane_index());
    ClassSums carry = start_tile(level, search, share, slot, counters);
    for (int step = share.first; step < share.stop; step += WARP) {
      const int position = step + lane_index(), index = level.node_of[min(position, share.stop - 1)];
      const u32 entry = next;
      next = entry_at(position + WARP);
      const Node& node = level.nodes[index];
      const ClassTerm term(level.nodes, node);
      const int left_rows = position - level.start[index], reach = min(lane_index(), left_rows);
      const bool continues = left_rows > lane_index();
      const Mass mass = level.mass_of(entry);

      Terms left_change = {}, right_change = {};
      for (int output = 0; output < level.nodes.outputs(); output++) {
        const int label = level.class_of(entry, output);
        const Mass left = pass_class(counters, label, mass, index, reach);
        if (position >= share.stop) continue;
        const Mass right = (Mass)node.totals()[label] - left;
        left_change += term(left + mass) - term(left), right_change += term(right - mass) - term(right);
      }
      ClassSums sums;
      sums.left_terms = scan_step(LOGARITHMIC ? left_change + right_change : left_change, reach, continues, carry.left_terms);
      sums.right_change = LOGARITHMIC ? Terms{} : scan_step(right_change, reach, continues, carry.right_change);
      sums.left_mass = WEIGHTING == UNWEIGHTED ? left_rows : scan_step(mass, reach, continues, carry.left_mass);

      u64 mark = 0;
      if (entry >= NEW_VALUE && search.has_room(level, index, position) && search.has_mass(level, index, sums.left_mass)) {
        if (index != bar_node) bar = search.bar(bar_node = index);
        const ClassScore score(node, term, sums);
        if (score.ceiling() >= bar) mark = mark_of(score.exact());
      }
      if (!__any_sync(ALL_LANES, mark != 0)) continue;
      if (mark && mark >= mark_at[position]) {
        const u32 rank = search.rank(node, slot);
        if (mark > mark_at[position] || rank < rank_at[position]) mark_at[position] = mark, rank_at[position] = rank;
      }
      Owners<1> owner = {{index}, false};
      owner.compare();
      owner.fold<Raise>([&](int) { return mark; }, [&](int of) { return search.node_mark + of; });
      bar_node = -1;
    }
  }
}
