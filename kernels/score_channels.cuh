// Summing and scoring tiles for two classes and for regression: a segmented prefix sum for each channel.
// A lane holds N consecutive positions, and keeps their best splits in registers.
#pragma once
#include "search.cuh"

#if TARGET != MULTICLASS

constexpr int N = SCORED_ITEMS;
static_assert(N == 4, "a lane loads its positions as one uint4");

// N consecutive sorted indices, with 0 for those from `stop` on. `first` is a multiple of N.
__device__ inline void load_indices(const u32* column, int first, int stop, u32 (&indices)[N]) {
  if (first + N <= stop) {
    const uint4 four = __ldcs((const uint4*)(column + first));
    indices[0] = four.x, indices[1] = four.y, indices[2] = four.z, indices[3] = four.w;
  } else {
#pragma unroll
    for (int item = 0; item < N; item++) indices[item] = first + item < stop ? column[first + item] : 0u;
  }
}

KERNEL sum_tiles(Level level, Search search) {
  if (!WarpWork::exists(search)) return;
  const WarpWork work(level, search);
  const int first = work.first + lane_index() * N;
  const int stop = first + N > work.tail ? work.stop : 0;  // lanes before the tail load nothing
  const bool needs_rise = TARGET == REGRESSION && work.has_one_node();
  const MeanLine first_line(level.nodes[work.last_node], 0);
#pragma unroll 2
  for (int candidate = work.first_candidate; candidate < work.stop_candidate; candidate++) {
    u32 indices[N];
    load_indices(search.candidates.indices(work.last_node, candidate), first, stop, indices);
    auto tail_sum = [&](auto addend_of) {
      decltype(addend_of(0)) sum = 0;
#pragma unroll
      for (int item = 0; item < N; item++)
        if (first + item >= work.tail && first + item < stop) sum += addend_of(item);
      return warp_sum(sum);
    };
    auto store = [&](i64& word, i64 sum) {
      if (lane_index() == 0) word = sum;
    };
    Weight weights[N];
    const Weight weight = tail_sum([&](int item) { return weights[item] = level.weight_of(indices[item]); });
    if (WEIGHTING != UNWEIGHTED) store(search.sum(candidate, level.nodes.channels(), work.number), weight);
    for (int channel = 0; channel < level.nodes.channels(); channel++) {
      Sum addends[N];
      store(search.sum(candidate, channel, work.number), tail_sum([&](int item) { return addends[item] = level.addend_of(indices[item], channel); }));
      if (!needs_rise) continue;
      const MeanLine line = channel ? MeanLine(level.nodes[work.last_node], channel) : first_line;
      store(search.rise(candidate, channel, work.number), tail_sum([&](int item) { return max(addends[item] - line.at(weights[item]), 0ll); }));
    }
    const bool has_splits = __any_sync(ALL_LANES, (indices[0] | indices[1] | indices[2] | indices[3]) >= NEW_VALUE);
    if (lane_index() == 0) search.bound(candidate, work.number) = has_splits || !work.has_one_node() ? UNBOUNDED : NO_SPLITS;
  }
}

// A lane's positions, and how the nodes divide its warp's tile.
struct Lane {
  int first;
  Segments<N> node;
  u32 heads;       // a bit for each item that starts a node
  u32 roomy;       // a bit for each item with enough rows on both sides
  int reach;       // how many earlier lanes end in the node that this lane ends in
  bool continues;  // no node starts in an earlier lane

  __device__ Lane(const Level& level, const Tile& tile) : first(tile.first + lane_index() * N), heads(0), roomy(0) {
#pragma unroll
    for (int item = 0; item < N; item++) {
      const int of = node.of[item] = level.rows.node[min(first + item, tile.stop - 1)];
      heads |= (u32)(left_rows(level, item) == 0) << item;
      roomy |= (u32)leaves_enough_rows(level.nodes, left_rows(level, item), level.start[of + 1] - first - item) << item;
    }
    node.compare();
    const u32 lanes_with_head = __ballot_sync(ALL_LANES, heads != 0), earlier = lanes_with_head & lanes_below();
    reach = heads ? 0 : lane_index() - max(highest_lane(earlier), 0);
    continues = !earlier;
  }

  __device__ int left_rows(const Level& level, int item) const { return first + item - level.start[node.of[item]]; }

  __device__ void unit_weights(const Level& level, Weight (&left_weight)[N]) const {
#pragma unroll
    for (int item = 0; item < N; item++) left_weight[item] = left_rows(level, item);
  }

  // With sampled features, neighbouring nodes read different columns.
  __device__ void load(const Candidates& candidates, int candidate, int stop, u32 (&indices)[N]) const {
    if (!candidates.sampled || node.of[0] == node.of[N - 1]) return load_indices(candidates.indices(node.of[0], candidate), first, stop, indices);
#pragma unroll
    for (int item = 0; item < N; item++) indices[item] = first + item < stop ? candidates.indices(node.of[item], candidate)[first + item] : 0u;
  }

  // For each item, the sum of `addend_of` over the positions before it in its node.
  template <class T, class Addend> __device__ void prefix_sums(const u32 (&indices)[N], Addend addend_of, i64 carry, T (&sums)[N]) const {
    T sum = 0;
#pragma unroll
    for (int item = 0; item < N; item++) {
      if (heads >> item & 1) sum = 0;
      sums[item] = sum;
      sum += addend_of(indices[item]);
    }
    T before = __shfl_up_sync(ALL_LANES, segmented_scan(sum, reach), 1);
    if (lane_index() == 0) before = 0;
    if (continues) before += (T)carry;
#pragma unroll
    for (int item = 0; item < N; item++)
      if (!(heads & ((2u << item) - 1))) sums[item] += before;
  }

  // `value_of(node)` for each item, computed once for each node.
  template <class T, class Value> __device__ void by_node(Value value_of, T (&values)[N]) const {
    values[0] = value_of(node.of[0]);
#pragma unroll
    for (int item = 1; item < N; item++) values[item] = heads >> item & 1 ? value_of(node.of[item]) : values[item - 1];
  }
};

// The best split so far at each of a lane's positions.
struct RunningBest {
  const Level& level;
  const Search& search;
  const Lane& lane;
  u64 key[N] = {};
  u32 rank[N] = {};
  float to_reach[N];

  __device__ RunningBest(const Level& of, const Search& in, const Lane& at) : level(of), search(in), lane(at) { read_scores(); }

  __device__ void read_scores() { lane.by_node([&](int node) { return search.score_to_reach(node); }, to_reach); }

  // Tries the splits whose bits are set in `wanted`. `left_sums(channel, sums)`, `rank_of(item)` and
  // `direction_of(item)` describe them. All 32 lanes must call it.
  template <class Sums, class Rank, class Direction>
  __device__ void update(u32 wanted, const Weight (&left_weight)[N], Sums left_sums, Rank rank_of, Direction direction_of) {
    const NodeTable& nodes = level.nodes;
    Sum left[N];
    float bound[N] = {};
    for (int channel = 0; channel < nodes.channels(); channel++) {
      left_sums(channel, left);
#pragma unroll
      for (int item = 0; item < N; item++) bound[item] += term_bound(nodes, nodes[lane.node.of[item]], channel, left[item], left_weight[item]);
    }
#pragma unroll
    for (int item = 0; item < N; item++)
      if (finish_upper_bound(bound[item], nodes.channels()) < to_reach[item]) wanted &= ~(1u << item);
    if (!__any_sync(ALL_LANES, wanted != 0)) return;
#pragma unroll
    for (int item = 0; item < N; item++)
      if (wanted >> item & 1 && !is_allowed(nodes, nodes[lane.node.of[item]], lane.left_rows(level, item), left_weight[item], left[item], direction_of(item)))
        wanted &= ~(1u << item);

    double terms[N] = {};
    for (int channel = 0; channel < nodes.channels(); channel++) {
      if (!ONE_OUTPUT) left_sums(channel, left);
#pragma unroll
      for (int item = 0; item < N; item++) {
        const Node& node = nodes[lane.node.of[item]];
        if (wanted >> item & 1) terms[item] += exact_term(node, channel, nodes.factor(node, channel), left[item], left_weight[item]);
      }
    }
#pragma unroll
    for (int item = 0; item < N; item++) {
      if (!(wanted >> item & 1)) continue;
      const u64 new_key = key_of_score(Criterion::finish(terms[item], left_weight[item], (Weight)nodes[lane.node.of[item]].weight));
      if (new_key < key[item]) continue;
      const u32 new_rank = rank_of(item);
      if (new_key > key[item] || new_rank < rank[item]) key[item] = new_key, rank[item] = new_rank;
    }
    lane.node.reduce<Max>([&](int item) { return key[item]; }, [&](int node) { return search.best_key + node; });
    __syncwarp();
    read_scores();
  }

  // All 32 lanes must call it.
  __device__ void store(const WarpWork& work) const {
    if (!__any_sync(ALL_LANES, (key[0] | key[1] | key[2] | key[3]) != 0)) return;
    if (lane_index() == 0) search.has_keys[warp_index()] = 1;
    const i64 at = work.group * level.rows.count + lane.first;
#pragma unroll
    for (int item = 0; item < N; item++)
      if (lane.first + item < work.stop) search.key_at[at + item] = key[item], search.rank_at[at + item] = rank[item];
  }
};

// Calls `visit(candidate, indices)` for `first` and then each of `others`, loading the next two meanwhile.
template <class Visit> __device__ inline void for_each_candidate(int first, OpenCandidates& others, const Lane& lane, Visit visit) {
  u32 next[N] = {}, after_next[N] = {};
  auto load = [&](int candidate, u32(&indices)[N]) {
    if (candidate >= 0) lane.load(others.search.candidates, candidate, others.work.stop, indices);
  };
  int second = others.next();
  load(first, next), load(second, after_next);
#pragma unroll 1
  while (first >= 0) {
    u32 indices[N];
#pragma unroll
    for (int item = 0; item < N; item++) indices[item] = next[item], next[item] = after_next[item];
    const int third = others.next();
    load(third, after_next);
    visit(first, indices);
    first = second, second = third;
  }
}

// The greatest (SIGN 1) or least (SIGN -1) order key at each of a lane's positions.
template <int SIGN> struct Extreme {
  static constexpr Sum UNSET = -SIGN * ((Sum)1 << (8 * sizeof(Sum) - 2));
  Sum key[N] = {UNSET, UNSET, UNSET, UNSET};
  u32 rank[N] = {};

  __device__ void offer(int item, bool is_split, Sum new_key, u32 new_rank) {
    const bool beyond = SIGN > 0 ? new_key > key[item] : new_key < key[item];
    if (is_split & (beyond | ((new_key == key[item]) & (new_rank < rank[item])))) key[item] = new_key, rank[item] = new_rank;
  }

  __device__ void update(RunningBest& best, const Weight (&left_weight)[N]) const {
    u32 found = 0;
#pragma unroll
    for (int item = 0; item < N; item++) found |= (u32)(key[item] != UNSET) << item;
    auto left_sums = [&](int, Sum(&left)[N]) {
#pragma unroll
      for (int item = 0; item < N; item++)
        left[item] = found >> item & 1 ? Criterion::left_sum_of(best.level.nodes[best.lane.node.of[item]], key[item]) : 0;
    };
    best.update(found & best.lane.roomy, left_weight, left_sums, [&](int item) { return rank[item]; }, [](int) { return 0; });
  }
};

// Without weights, every column has the same weight before a position. So only the columns with the
// greatest and the least left sum can win there, and finding them takes integers.
constexpr bool BY_EXTREMES = WEIGHTING == UNWEIGHTED && Criterion::HAS_ORDER_KEY && !MONOTONIC;

// As many blocks to a multiprocessor as leave the loop over candidates its registers.
extern "C" __global__ void __launch_bounds__(BLOCK, TARGET == BINARY && BY_EXTREMES ? 3 : 2) score_tiles(Level level, Search search) {
  if (!WarpWork::exists(search)) return;
  const WarpWork work(level, search);
  OpenCandidates candidates(search, work);
  const int first_candidate = candidates.next();
  if (first_candidate < 0) return;

  const Lane lane(level, work);
  Weight left_weight[N];
  auto sum_channel = [&](int candidate, const u32(&indices)[N], int channel, Sum(&left)[N]) {
    lane.prefix_sums(indices, [&](u32 index) { return level.addend_of(index, channel); }, search.sum(candidate, channel, work.number), left);
  };
  auto possible_splits = [&](const u32(&indices)[N]) {
    return (indices[0] >> 31 | indices[1] >> 31 << 1 | indices[2] >> 31 << 2 | indices[3] >> 31 << 3) & lane.roomy;
  };

  if constexpr (BY_EXTREMES) {
    Extreme<+1> greatest;
    Extreme<-1> least;
    for_each_candidate(first_candidate, candidates, lane, [&](int candidate, const u32(&indices)[N]) {
      if (!__any_sync(ALL_LANES, possible_splits(indices) != 0)) return;
      Sum left[N];
      u32 rank[N];
      sum_channel(candidate, indices, 0, left);
      lane.by_node([&](int node) { return search.rank(level.nodes[node], candidate); }, rank);
#pragma unroll
      for (int item = 0; item < N; item++) {
        const Sum key = Criterion::order_key(level.nodes[lane.node.of[item]], left[item]);
        greatest.offer(item, indices[item] >= NEW_VALUE, key, rank[item]);
        least.offer(item, indices[item] >= NEW_VALUE, key, rank[item]);
      }
    });
    RunningBest best(level, search, lane);
    lane.unit_weights(level, left_weight);
    greatest.update(best, left_weight);
    least.update(best, left_weight);
    best.store(work);
  } else {
    RunningBest best(level, search, lane);
    for_each_candidate(first_candidate, candidates, lane, [&](int candidate, const u32(&indices)[N]) {
      const u32 wanted = possible_splits(indices);
      if (!__any_sync(ALL_LANES, wanted != 0)) return;
      if (WEIGHTING == UNWEIGHTED) lane.unit_weights(level, left_weight);
      else
        lane.prefix_sums(indices, [&](u32 index) { return level.weight_of(index); },
                         search.sum(candidate, level.nodes.channels(), work.number), left_weight);
      best.update(wanted, left_weight, [&](int channel, Sum(&left)[N]) { sum_channel(candidate, indices, channel, left); },
                  [&](int item) { return search.rank(level.nodes[lane.node.of[item]], candidate); },
                  [&](int item) { return search.direction(lane.node.of[item], candidate); });
    });
    best.store(work);
  }
}

#endif
