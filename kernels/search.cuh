// Finding each node's best cut, for all lists and all nodes at once:
//
// 1. sum_tiles   for each list and tile, the sums of the node that the tile ends in. The host scans
//                these, which tells a tile what its first node had before it.
// 2. score       a warp walks a group of lists over one tile. It keeps each position's best score,
//                and raises each node's.
// 3. pick        of the positions that reach their node's score, the least (rank, position) wins.
// 4. read_cuts   turns the winners into records.
//
// Tiles ignore node borders, so the work follows the number of open rows whatever the tree's shape.
// score_channels.cu and score_classes.cu each supply steps 1 and 2.
#pragma once
#include "criteria.cuh"
#include "hashing.cuh"

// A score as a word that atomicMax can order. 0 is no cut.
__device__ inline u64 mark_of(double score) { return score < 0 ? 0ull : (u64)__double_as_longlong(score) + 1; }
__device__ inline double score_of(u64 mark) { return mark ? __longlong_as_double((i64)(mark - 1)) : NO_CUT; }

// `score_of`, rounded down to a float32 by moving its bits: a conversion would use the float64 unit.
__device__ inline float floor_of(u64 mark) {
  const i64 bits = (i64)((mark - 1) >> 29) - ((1023ll - 127) << 23);
  return mark ? __int_as_float((int)min(max(bits, 0ll), 0x7f7fffffll)) : (float)NO_CUT;
}

struct Search {
  i64 min_rows;
  const i64* min_mass;    // by node, or null
  const int* tie_column;  // each slot's column if ties are broken at random, or null
  i64 slot_mask;
  i64 score_all;  // score every cut, and not just those that may win
  i64 tile, n_tiles, n_groups;
  i64* tile_sums;  // a zero, then (slots, channels, tiles)
  u64* mark_at;    // (groups, positions)
  u32* rank_at;
  u64* node_mark;
  u64* node_winner;  // ~(rank, position)

  // Among equal scores the least rank wins. Its low bits are the slot.
  __device__ u32 rank(const Node& node, int slot) const {
    return tie_column ? (column_rank(node.key, tie_column[slot]) & ~(u32)slot_mask) | (u32)slot : (u32)slot;
  }

  __device__ bool has_room(const Level& level, int node, int position) const {
    return min(position - level.start[node], level.start[node + 1] - position) >= min_rows;
  }

  __device__ bool has_mass(const Level& level, int node, Mass left_mass) const {
    return !min_mass || min((i64)left_mass, level.nodes[node].mass - left_mass) >= min_mass[node];
  }

  // No cut whose ceiling is below this can win. It may be out of date, which only costs time.
  __device__ float bar(int node) const {
    return score_all ? -1.0f : floor_of(*(volatile u64*)(node_mark + node)) * (1.0f - SLACK);
  }
};

// What one warp does in steps 1 and 2.
struct Share {
  int tile, group;
  int first, stop;            // positions
  int first_slot, stop_slot;  // an empty range for a spare warp
  int node_tile;              // where the tile's first node starts

  __device__ Share(const Level& level, const Lists& lists, const Search& search) {
    tile = (int)(warp_index() / search.n_groups), group = (int)(warp_index() % search.n_groups);
    first_slot = stop_slot = 0;
    if (tile >= search.n_tiles) return;
    first = (int)(tile * search.tile), stop = (int)min(level.n_rows, first + search.tile);
    first_slot = (int)(lists.count * group / search.n_groups);
    stop_slot = (int)(lists.count * (group + 1) / search.n_groups);
    node_tile = (int)(level.start[level.node_of[first]] / search.tile);
  }

  __device__ bool is_spare() const { return first_slot == stop_slot; }

  // The first position of the tile that belongs to its last node.
  __device__ int tail(const Level& level) const { return max(first, level.start[level.node_of[stop - 1]]); }

  // `row` numbers the (slot, channel) pairs.
  __device__ void store_sum(const Search& search, i64 row, i64 sum) const {
    search.tile_sums[1 + row * search.n_tiles + tile] = sum;
    if (row == 0 && tile == 0) search.tile_sums[0] = 0;
  }

  // After the scan: the first node's sum before this tile. The scan may wrap; the difference cannot.
  __device__ i64 carry(const Search& search, i64 row) const {
    const u64* sums = (const u64*)search.tile_sums + row * search.n_tiles;
    return (i64)(sums[tile] - sums[node_tile]);
  }
};

KERNEL pick(Level level, Search search) {
  const i64 position = thread_index();
  if (position >= level.n_rows) return;
  const int node = level.node_of[position];
  const u64 best = search.node_mark[node];
  for (i64 at = position; best && at < search.n_groups * level.n_rows; at += level.n_rows)
    if (search.mark_at[at] == best)
      Raise::commit(search.node_winner + node, ~((u64)search.rank_at[at] << 32 | (u64)position));
}

// `drawn` is (nodes, slots), or null if slot i is list i.
KERNEL read_cuts(Level level, Lists lists, Search search, const int* drawn, const bool* missing_first, Cut* cuts) {
  const i64 node = thread_index();
  if (node >= level.nodes.count) return;
  Cut cut = {-1, score_of(search.node_mark[node]), 0, 0, 0, 0, 0};
  if (search.node_mark[node]) {
    const u64 winner = ~search.node_winner[node];
    const int position = (int)(u32)winner, start = level.start[node];
    cut.slot = (i64)(winner >> 32) & search.slot_mask;
    cut.list = drawn ? drawn[node * lists.count + cut.slot] : cut.slot;
    cut.n_left = position - start;
    auto row_at = [&](int at) { return level.row[level.id(lists.at(cut.slot)[at])]; };
    cut.row_below = row_at(position - 1);
    cut.row_above = row_at(position);
    cut.row_outer = row_at(missing_first[cut.list] ? start : level.start[node + 1] - 1);
  }
  cuts[node] = cut;
}
