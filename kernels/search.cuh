// What the kernels of best_split.cu share.
#pragma once
#include "constraints.cuh"
#include "criterion.cuh"
#include "hashing.cuh"
#include "level.cuh"

// A score as a word that atomicMax can order. 0 is no split.
__device__ inline u64 key_of_score(double score) { return score < 0 ? 0ull : (u64)__double_as_longlong(score) + 1; }
__device__ inline double score_of_key(u64 key) { return key ? __longlong_as_double((i64)(key - 1)) : NO_SPLIT; }

// `score_of_key`, rounded down to a float32 by moving its bits: a conversion would use the float64 unit.
__device__ inline float score_floor(u64 key) {
  const i64 bits = (i64)((key - 1) >> 29) - ((1023ll - 127) << 23);
  return key ? __int_as_float((int)min(max(bits, 0ll), 0x7f7fffffll)) : (float)NO_SPLIT;
}

// The upper bound of a tile that has no split, and of one that must be scored.
constexpr float NO_SPLITS = -2.0f, UNBOUNDED = 3.4028235e38f;

struct Search {
  Candidates candidates;
  i64 random_ties, candidate_mask;
  i64 score_all;  // score every split, and not just those that may win
  i64 tile, n_tiles;
  i64 n_groups;   // the candidates are shared among this many warps a tile
  i64 n_sums;     // the channels, and then the weight if there are weights
  i64* tile_sums;     // (candidates, sums, tiles)
  i64* tile_rise;     // (candidates, channels, tiles), for regression; see MeanLine
  float* tile_bound;  // (candidates, tiles)
  u64* key_at;        // (groups, positions): the best score there
  u32* rank_at;
  // Zeros at first:
  u64* has_keys;     // by warp: whether it wrote its part of `key_at`
  u64* best_key;     // by node
  u64* winner;       // by node: ~(rank, position)
  u64* progress;     // a ticket counter, then (sums, blocks)

  __device__ i64& sum(int candidate, int which, int at) const { return tile_sums[(candidate * n_sums + which) * n_tiles + at]; }
  __device__ i64& rise(int candidate, int which, int at) const { return tile_rise[(candidate * n_sums + which) * n_tiles + at]; }
  __device__ float& bound(int candidate, int at) const { return tile_bound[candidate * n_tiles + at]; }

  // Among equal scores the least rank wins. Its low bits are the candidate.
  __device__ u32 rank(const Node& node, int candidate) const {
    if (!random_ties) return (u32)candidate;
    return (feature_rank(node.key, candidates.columns.info[candidate].feature) & ~(u32)candidate_mask) | (u32)candidate;
  }

  __device__ i64 direction(int node, int candidate) const { return MONOTONIC ? candidates.info(node, candidate).direction : 0; }

  // No split whose upper bound is below this can win. It may be out of date, which only costs time.
  __device__ float score_to_reach(int node) const {
    return score_all ? -1.0f : score_floor(*(volatile u64*)(best_key + node)) * (1.0f - SLACK);
  }
};

struct Tile {
  int number;
  int first, stop;  // positions
  int last_node;
  int tail;         // the first position in the last node

  __device__ Tile(const Level& level, const Search& search, int tile) : number(tile) {
    first = (int)(tile * search.tile), stop = (int)min(level.rows.count, first + search.tile);
    last_node = level.rows.node[stop - 1], tail = max(first, level.start[last_node]);
  }

  __device__ bool has_one_node() const { return tail == first; }
};

// A warp takes one tile of a group of candidates.
struct WarpWork : Tile {
  int group, first_candidate, stop_candidate;

  __device__ static bool exists(const Search& search) { return warp_index() < search.n_tiles * search.n_groups; }

  __device__ WarpWork(const Level& level, const Search& search) : Tile(level, search, (int)((u32)warp_index() / (u32)search.n_groups)) {
    group = (int)((u32)warp_index() % (u32)search.n_groups);
    first_candidate = (int)(search.candidates.count * group / search.n_groups);
    stop_candidate = (int)(search.candidates.count * (group + 1) / search.n_groups);
  }
};

// Those of a warp's candidates whose tile may hold a best split. All 32 lanes must call `next`.
struct OpenCandidates {
  const Search& search;
  const WarpWork& work;
  int base;
  u32 waiting;  // a bit for each candidate from `base`

  __device__ OpenCandidates(const Search& of, const WarpWork& warp) : search(of), work(warp), base(warp.first_candidate - WARP), waiting(0) {}

  // -1 once there are no more.
  __device__ int next() {
    while (!waiting) {
      if (base + WARP >= work.stop_candidate) return -1;
      base += WARP;
      const int candidate = base + lane_index();
      const float bound = candidate < work.stop_candidate ? search.bound(candidate, work.number) : NO_SPLITS;
      waiting = __ballot_sync(ALL_LANES, bound >= search.score_to_reach(work.last_node));
    }
    const int lane = __ffs((int)waiting) - 1;
    waiting &= waiting - 1;
    return base + lane;
  }
};

// About what rows of some weight would add to a channel if they had the node's mean: never more than the
// line `slope * weight`, and less by under 1. A tile's *rise* is the sum of its rows' excesses over that.
struct MeanLine {
  u64 slope;

  __device__ MeanLine(const Node& node, int channel) {
    const double mean = (double)node.totals()[channel] / (double)node.weight;
    slope = WEIGHTING == REAL ? (u64)(fmin(mean, 0.999) * 0x1p64) : (u64)mean;
  }

  __device__ i64 at(Weight weight) const { return (i64)(WEIGHTING == REAL ? __umul64hi(slope, (u64)weight) : slope * (u64)weight); }
};
