// The search for two classes and for means: a segmented prefix sum for each channel.
// A lane holds SPAN consecutive positions, and keeps their best cuts in registers.
#include "search.cuh"

// One 16-byte load. With 8, a lane needs so many registers that too few warps fit to hide the memory's delay.
constexpr int SPAN = 4;

// As many blocks to a multiprocessor as leave the loop over lists its registers.
#define BUSY_KERNEL extern "C" __global__ void __launch_bounds__(BLOCK, KIND == BINARY && WEIGHTING == UNWEIGHTED ? 3 : 2)

// With weights, the mass is summed as one more channel, after the others.
__device__ inline i64 sum_row(const Level& level, int slot, int channel) {
  return (i64)slot * (level.nodes.outputs() + (WEIGHTING != UNWEIGHTED)) + channel;
}

KERNEL sum_tiles(Level level, Lists lists, Search search) {
  const Share share(level, lists, search);
  if (share.is_spare()) return;
  const int first = share.first + lane_index() * SPAN, tail = share.tail(level);
  const int stop = first + SPAN > tail ? share.stop : 0;  // lanes before the tail load nothing
#pragma unroll 4
  for (int slot = share.first_slot; slot < share.stop_slot; slot++) {
    u32 entries[SPAN];
    load_entries(lists.at(slot), first, stop, entries);
    auto store = [&](int channel, auto value_of) {
      decltype(value_of(0u)) sum = 0;
#pragma unroll
      for (int item = 0; item < SPAN; item++)
        if (first + item >= tail && first + item < stop) sum += value_of(entries[item]);
      sum = warp_sum(sum);
      if (lane_index() == 0) share.store_sum(search, sum_row(level, slot, channel), sum);
    };
    for (int channel = 0; channel < level.nodes.outputs(); channel++)
      store(channel, [&](u32 entry) { return level.amount_of(entry, channel); });
    if (WEIGHTING != UNWEIGHTED) store(level.nodes.outputs(), [&](u32 entry) { return level.mass_of(entry); });
  }
}

// A lane's positions, and how the nodes divide its warp's tile.
struct Stretch {
  int first;
  Owners<SPAN> node;
  u32 heads;  // a bit for each item that starts a node
  u32 roomy;  // a bit for each item with enough rows on both sides
  int reach;  // how many earlier lanes end in the node that this lane ends in
  bool continues;  // no node starts in an earlier lane

  __device__ Stretch(const Level& level, const Search& search, const Share& share)
      : first(share.first + lane_index() * SPAN), heads(0), roomy(0) {
#pragma unroll
    for (int item = 0; item < SPAN; item++) {
      node.of[item] = level.node_of[min(first + item, share.stop - 1)];
      heads |= (u32)(level.start[node.of[item]] == first + item) << item;
      roomy |= (u32)search.has_room(level, node.of[item], first + item) << item;
    }
    node.compare();
    const u32 lanes_with_head = __ballot_sync(ALL_LANES, heads != 0), earlier = lanes_with_head & lanes_below();
    reach = heads ? 0 : lane_index() - max(highest_lane(earlier), 0);
    continues = !earlier;
  }

  // For each item, the sum of `value_of` over the entries before it in its node.
  template <class T, class Value>
  __device__ void prefix_sums(const u32 (&entries)[SPAN], Value value_of, i64 carry, T (&sums)[SPAN]) const {
    T sum = 0;
#pragma unroll
    for (int item = 0; item < SPAN; item++) {
      if (heads >> item & 1) sum = 0;
      sums[item] = sum;
      sum += value_of(entries[item]);
    }
    T before = __shfl_up_sync(ALL_LANES, segmented_scan(sum, reach), 1);
    if (lane_index() == 0) before = 0;
    if (continues) before += (T)carry;
#pragma unroll
    for (int item = 0; item < SPAN; item++)
      if (!(heads & ((2u << item) - 1))) sums[item] += before;
  }

  // `value_of(node)` for each item, computed once for each node.
  template <class T, class Value> __device__ void by_node(Value value_of, T (&values)[SPAN]) const {
    values[0] = value_of(node.of[0]);
#pragma unroll
    for (int item = 1; item < SPAN; item++)
      values[item] = heads >> item & 1 ? value_of(node.of[item]) : values[item - 1];
  }

  __device__ void row_counts(const Level& level, Mass (&left_mass)[SPAN]) const {
#pragma unroll
    for (int item = 0; item < SPAN; item++) left_mass[item] = first + item - level.start[node.of[item]];
  }
};

// The best cut so far at each of a lane's positions.
struct Leaders {
  u64 mark[SPAN];
  u32 rank[SPAN];
  float bar[SPAN];

  __device__ Leaders(const Search& search, const Stretch& stretch) {
#pragma unroll
    for (int item = 0; item < SPAN; item++) mark[item] = 0, rank[item] = 0;
    read_bars(search, stretch);
  }

  __device__ void read_bars(const Search& search, const Stretch& stretch) {
    stretch.by_node([&](int node) { return search.bar(node); }, bar);
  }

  // Tries the cuts whose bits are set in `wanted`. `left_sums(channel, sums)` and `rank_of(item)`
  // describe them. All 32 lanes must call it.
  template <class Sums, class Rank>
  __device__ void challenge(const Level& level, const Search& search, const Stretch& stretch, u32 wanted,
                            const Mass (&left_mass)[SPAN], Sums left_sums, Rank rank_of) {
    const NodeTable& nodes = level.nodes;
    Amount left[SPAN];
    float ceiling[SPAN] = {};
    for (int channel = 0; channel < nodes.outputs(); channel++) {
      left_sums(channel, left);
#pragma unroll
      for (int item = 0; item < SPAN; item++) {
        const Node& node = nodes[stretch.node.of[item]];
        ceiling[item] += channel_ceiling(node, channel, (float)factor_of(nodes, node, channel), left[item], left_mass[item]);
      }
    }
#pragma unroll
    for (int item = 0; item < SPAN; item++)
      if (finish_ceiling(ceiling[item], nodes.outputs()) < bar[item] ||
          !search.has_mass(level, stretch.node.of[item], left_mass[item]))
        wanted &= ~(1u << item);
    if (!__any_sync(ALL_LANES, wanted != 0)) return;

    double terms[SPAN] = {};
    for (int channel = 0; channel < nodes.outputs(); channel++) {
      if (!ONE_OUTPUT) left_sums(channel, left);
#pragma unroll
      for (int item = 0; item < SPAN; item++) {
        const Node& node = nodes[stretch.node.of[item]];
        if (wanted >> item & 1)
          terms[item] += channel_term(node, channel, factor_of(nodes, node, channel), left[item], left_mass[item]);
      }
    }
#pragma unroll
    for (int item = 0; item < SPAN; item++) {
      if (!(wanted >> item & 1)) continue;
      const u64 new_mark = mark_of(finish_score(terms[item], left_mass[item], (Mass)nodes[stretch.node.of[item]].mass));
      if (new_mark < mark[item]) continue;
      const u32 new_rank = rank_of(item);
      if (new_mark > mark[item] || new_rank < rank[item]) mark[item] = new_mark, rank[item] = new_rank;
    }
    stretch.node.fold<Raise>([&](int item) { return mark[item]; }, [&](int node) { return search.node_mark + node; });
    __syncwarp();
    read_bars(search, stretch);
  }

  __device__ void store(const Level& level, const Search& search, const Share& share, const Stretch& stretch) const {
    const i64 at = share.group * level.n_rows + stretch.first;
#pragma unroll
    for (int item = 0; item < SPAN; item++)
      if (stretch.first + item < share.stop) search.mark_at[at + item] = mark[item], search.rank_at[at + item] = rank[item];
  }
};

// Calls `visit(slot, entries)` for each of the warp's lists, loading the next two meanwhile.
template <class Visit>
__device__ inline void walk_lists(const Lists& lists, const Share& share, const Stretch& stretch, Visit visit) {
  u32 next[SPAN] = {}, after_next[SPAN] = {};
  auto load = [&](int slot, u32(&entries)[SPAN]) {
    if (slot < share.stop_slot) load_entries(lists.at(slot), stretch.first, share.stop, entries);
  };
  load(share.first_slot, next), load(share.first_slot + 1, after_next);
#pragma unroll 1
  for (int slot = share.first_slot; slot < share.stop_slot; slot++) {
    u32 entries[SPAN];
#pragma unroll
    for (int item = 0; item < SPAN; item++) entries[item] = next[item], next[item] = after_next[item];
    load(slot + 2, after_next);
    visit(slot, entries);
  }
}

#if WEIGHTING == UNWEIGHTED && (KIND == BINARY || TRUNCATED)

// Every list has the same mass before a position, and the score is convex in the one left sum. So
// only the lists with the greatest and the least sum can win there, and finding them takes integers.

#if TRUNCATED
__device__ inline i64 lead_of(const Node& node, i64 left) { return truncated_lead(left, node.totals()[0], (int)node.shift); }
// A left sum that has this lead.
__device__ inline i64 left_of(const Node& node, i64 lead) { return (node.totals()[0] + lead + (lead > 0)) >> 1; }
#else
__device__ inline int lead_of(const Node&, int left) { return left; }
__device__ inline int left_of(const Node&, int lead) { return lead; }
#endif

template <int SIGN> struct Extreme {
  static constexpr Amount UNSET = -SIGN * ((Amount)1 << (8 * sizeof(Amount) - 2));
  Amount lead[SPAN];
  u32 rank[SPAN];

  __device__ Extreme() {
#pragma unroll
    for (int item = 0; item < SPAN; item++) lead[item] = UNSET, rank[item] = 0;
  }

  __device__ void offer(int item, bool is_cut, Amount new_lead, u32 new_rank) {
    const bool beyond = SIGN > 0 ? new_lead > lead[item] : new_lead < lead[item];
    if (is_cut & (beyond | ((new_lead == lead[item]) & (new_rank < rank[item]))))
      lead[item] = new_lead, rank[item] = new_rank;
  }

  __device__ void challenge(Leaders& leaders, const Level& level, const Search& search, const Stretch& stretch) const {
    Mass left_mass[SPAN];
    stretch.row_counts(level, left_mass);
    u32 found = 0;
#pragma unroll
    for (int item = 0; item < SPAN; item++) found |= (u32)(lead[item] != UNSET) << item;
    auto left_sums = [&](int, Amount(&left)[SPAN]) {
#pragma unroll
      for (int item = 0; item < SPAN; item++)
        left[item] = found >> item & 1 ? left_of(level.nodes[stretch.node.of[item]], lead[item]) : 0;
    };
    leaders.challenge(level, search, stretch, found & stretch.roomy, left_mass, left_sums, [&](int item) { return rank[item]; });
  }
};

BUSY_KERNEL score(Level level, Lists lists, Search search) {
  const Share share(level, lists, search);
  if (share.is_spare()) return;
  const Stretch stretch(level, search, share);
  Extreme<+1> greatest;
  Extreme<-1> least;
  walk_lists(lists, share, stretch, [&](int slot, const u32(&entries)[SPAN]) {
    Amount left[SPAN];
    u32 rank[SPAN];
    stretch.prefix_sums(entries, [&](u32 entry) { return level.amount_of(entry, 0); }, share.carry(search, slot), left);
    stretch.by_node([&](int node) { return search.rank(level.nodes[node], slot); }, rank);
#pragma unroll
    for (int item = 0; item < SPAN; item++) {
      const Amount lead = lead_of(level.nodes[stretch.node.of[item]], left[item]);
      greatest.offer(item, entries[item] >= NEW_VALUE, lead, rank[item]);
      least.offer(item, entries[item] >= NEW_VALUE, lead, rank[item]);
    }
  });
  Leaders leaders(search, stretch);
  greatest.challenge(leaders, level, search, stretch);
  least.challenge(leaders, level, search, stretch);
  leaders.store(level, search, share, stretch);
}

#else

BUSY_KERNEL score(Level level, Lists lists, Search search) {
  const Share share(level, lists, search);
  if (share.is_spare()) return;
  const Stretch stretch(level, search, share);
  Leaders leaders(search, stretch);
  walk_lists(lists, share, stretch, [&](int slot, const u32(&entries)[SPAN]) {
    u32 wanted = 0;
#pragma unroll
    for (int item = 0; item < SPAN; item++) wanted |= entries[item] >> 31 << item;
    wanted &= stretch.roomy;
    if (!__any_sync(ALL_LANES, wanted != 0)) return;

    auto carry = [&](int channel) { return share.carry(search, sum_row(level, slot, channel)); };
    Mass left_mass[SPAN];
    if (WEIGHTING == UNWEIGHTED) stretch.row_counts(level, left_mass);
    else stretch.prefix_sums(entries, [&](u32 entry) { return level.mass_of(entry); }, carry(level.nodes.outputs()), left_mass);
    auto left_sums = [&](int channel, Amount(&left)[SPAN]) {
      stretch.prefix_sums(entries, [&](u32 entry) { return level.amount_of(entry, channel); }, carry(channel), left);
    };
    auto rank_of = [&](int item) { return search.rank(level.nodes[stretch.node.of[item]], slot); };
    leaders.challenge(level, search, stretch, wanted, left_mass, left_sums, rank_of);
  });
  leaders.store(level, search, share, stretch);
}

#endif
