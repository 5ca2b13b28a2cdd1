// Each open node's best split, for all candidates and all nodes at once. The twin of
// gpu_dtree/backends/cpu/best_split.py.
//
// The sorted columns are divided into tiles that ignore the borders between nodes, so the work follows
// the number of open rows whatever the tree's shape.
//
// 1. sum_tiles    for each tile, the sums of the node that it ends in.
// 2. scan_tiles   turns those into the sums before each tile. They give the score of the split at its
//                 first position, and an upper bound on all its others.
// 3. score_tiles  scores the tiles whose bound reaches their node's best. It keeps each position's best
//                 score, and raises each node's.
// 4. pick         of the positions that have their node's best score, the least (rank, position) wins.
// 5. read_splits  turns the winners into records, and gives each row its side.
//
// Steps 1 and 3 are in score_channels.cuh, for two classes and regression, and in score_classes.cuh.
#include "scan.cuh"
#include "search.cuh"

#include "score_channels.cuh"
#include "score_classes.cuh"

// An upper bound on one channel's term at every split of a tile within one node. The tile takes the left
// side from (weight, left) to (weight + tile_weight, left + tile_sum), along a path that stays within a
// parallelogram. The term is convex, so it is greatest at a corner.
__device__ inline float tile_term_bound(const NodeTable& nodes, const Node& node, int channel, Weight weight, i64 left,
                                        Weight tile_weight, i64 tile_sum, i64 rise, i64 n_rows) {
#if TARGET == REGRESSION
  const i64 drift = MeanLine(node, channel).at(tile_weight), fall = rise + drift - tile_sum + n_rows;
  const Weight weights[4] = {weight, weight, weight + tile_weight, weight + tile_weight};
  const i64 sums[4] = {left - fall, left + rise, left + drift - fall, left + drift + rise + 1};
  if (sums[0] <= 0 || sums[3] >= node.totals()[channel]) return UNBOUNDED;
#else
  const Weight weights[4] = {weight, weight + (Weight)tile_sum, weight + tile_weight - (Weight)tile_sum, weight + tile_weight};
  const i64 sums[4] = {left, left + tile_sum, left, left + tile_sum};
#endif
  float bound = 0;
#pragma unroll
  for (int corner = 0; corner < 4; corner++) bound = fmaxf(bound, term_bound(nodes, node, channel, (Sum)sums[corner], weights[corner]));
  return bound;
}

// A thread for each tile of each candidate.
KERNEL scan_tiles(Level level, Search search) {
  const NodeTable& nodes = level.nodes;
  const u32 block = take_ticket(search.progress);
  const i64 pair = (i64)block * BLOCK + threadIdx.x;
  const bool exists = pair < search.candidates.count * search.n_tiles;
  const int candidate = exists ? (int)(pair / search.n_tiles) : 0;
  const Tile tile(level, search, exists ? (int)(pair % search.n_tiles) : 0);
  const Node& node = nodes[tile.last_node];
  const int left_rows = tile.first - level.start[level.rows.node[tile.first]];
  const u64 restart = level.start[tile.last_node] >= tile.first ? SegmentedSum::RESTART : 0;

  // Replaces one of the tile's sums, which goes to `own`, with its first node's sum before it.
  auto scan = [&](int which, i64& own) {
    own = exists ? search.sum(candidate, which, tile.number) : 0;
    const u64 before = scan_threads<SegmentedSum>((u64)own | restart, search.progress + 1 + (i64)which * gridDim.x, block);
    const i64 left = left_rows ? (i64)(before & ~SegmentedSum::RESTART) : 0;
    if (exists) search.sum(candidate, which, tile.number) = left;
    return left;
  };
  i64 tile_weight = tile.stop - tile.first;
  const i64 left_weight = WEIGHTING == UNWEIGHTED ? left_rows : scan(nodes.channels(), tile_weight);
  // A side that is far lighter than the tile would make the bound's rounding count.
  const bool can_bound = exists && !search.score_all && tile.has_one_node() && search.bound(candidate, tile.number) != NO_SPLITS &&
                         tile_weight >> 10 < min(left_weight, node.weight - left_weight - tile_weight);
  float terms = 0;
  for (int channel = 0; channel < nodes.channels(); channel++) {
    i64 tile_sum;
    const i64 left = scan(channel, tile_sum);
    if (!can_bound) continue;
    const i64 rise = TARGET == REGRESSION ? search.rise(candidate, channel, tile.number) : 0;
    terms += tile_term_bound(nodes, node, channel, (Weight)left_weight, left, (Weight)tile_weight, tile_sum, rise, search.tile);
  }
  if (!can_bound) return;
  float bound = finish_upper_bound(terms, nodes.channels());
#if TARGET == MULTICLASS
  bound = (float)Criterion::multiclass_bound(nodes, node, bound) * (1.0f + SLACK);
#endif
  search.bound(candidate, tile.number) = fminf(bound, UNBOUNDED);

  if (bound < search.score_to_reach(tile.last_node) || search.candidates.indices(tile.last_node, candidate)[tile.first] < NEW_VALUE) return;
  auto left_sum = [&](int channel) { return search.sum(candidate, channel, tile.number); };
  if (is_allowed(nodes, node, left_rows, (Weight)left_weight, (Sum)left_sum(0), search.direction(tile.last_node, candidate)))
    Max::commit(search.best_key + tile.last_node, key_of_score(score_of_sums(nodes, node, (Weight)left_weight, left_sum)));
}

KERNEL pick(Level level, Search search) {
  if (!WarpWork::exists(search) || !search.has_keys[warp_index()]) return;
  const WarpWork work(level, search);
  for (int position = work.first + lane_index(); position < work.stop; position += WARP) {
    const i64 at = work.group * level.rows.count + position;
    const u64 key = search.key_at[at];
    const int node = level.rows.node[position];
    if (key && key == search.best_key[node]) Max::commit(search.winner + node, ~((u64)search.rank_at[at] << 32 | (u64)position));
  }
}

// A thread for each position. `winning`, if it is not null, gets each node's winning column.
KERNEL read_splits(Level level, Search search, Split* splits, bool* goes_right, u32* winning) {
  const i64 position = thread_index();
  if (position >= level.rows.count) return;
  const int node = level.rows.node[position], start = level.start[node];
  if (!search.winner[node]) {
    goes_right[position] = false;
    if (winning) winning[position] = 0;
    if (position == start) splits[node] = {-1, 0, 0, NO_SPLIT};
    return;
  }
  const u64 winner = ~search.winner[node];
  const int candidate = (int)(winner >> 32 & search.candidate_mask), first_right = (int)(u32)winner;
  const u32* column = search.candidates.indices(node, candidate);
  goes_right[level.id(column[position])] = position >= first_right;
  if (winning) winning[position] = column[position];
  if (position != start) return;
  const ColumnInfo& info = search.candidates.info(node, candidate);
  auto row_at = [&](int at) { return level.rows.row[level.id(column[at])]; };
  const int outer = info.order == MISSING_FIRST ? start : level.start[node + 1] - 1;
  splits[node] = {info.feature,        info.order,              info.direction,      score_of_key(search.best_key[node]),
                  first_right - start, row_at(first_right - 1), row_at(first_right), row_at(outer)};
}
