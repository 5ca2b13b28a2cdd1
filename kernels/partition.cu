// A stable partition of each list, in one pass: the entries that go left, then those that go right.
//
//   before   | a1 a2 b1 a3 b2 | c1 d1 c2 | e1 f1 |    nodes; a, c and e are left children
//   after    | a1 a2 a3 | c1 c2 | b1 b2 | d1 |        e and f are leaves, and drop out
//
// A new-value bit passes on to the next survivor of each side.
#include "entries.cuh"

constexpr int BLOCK_TILE = BLOCK * ITEMS;

// What a stretch of a list gives one side, in 31 bits: | survivors | a new value began after the last |
typedef u32 Side;
__device__ inline u32 survivors(Side side) { return side >> 1; }
__device__ inline Side followed_by(Side first, Side then) { return survivors(then) ? (first & ~1u) + then : first | then; }

// Both sides in one word, with a spare bit above each.
typedef u64 Sides;
__device__ inline Side left_of(Sides sides) { return (Side)(sides >> 32); }
__device__ inline Side right_of(Sides sides) { return (Side)sides; }
__device__ inline Sides sides_of(Side left, Side right) { return (Sides)left << 32 | right; }
__device__ inline Sides join(Sides first, Sides then) {
  return sides_of(followed_by(left_of(first), left_of(then)), followed_by(right_of(first), right_of(then)));
}

// A tile publishes its own Sides, and later those of the whole list up to its end.
constexpr u64 TILE_ALONE = 1ull << 31, WHOLE_PREFIX = 1ull << 63, STATUS = TILE_ALONE | WHOLE_PREFIX;

struct Partition {
  const u32* source;
  i64 source_pitch;
  u32* target;
  i64 target_pitch;
  i64 n_lists, n_rows, n_left;
  const u32* routes;
  i64 id_bits;
  u64* progress;  // zeros: a ticket counter, then (lists, tiles)
};

// Calls `place(item, goes_right, side)` for each survivor, with its side just before it.
template <class Place>
__device__ inline Sides pass_items(Sides sides, const u32 (&entries)[ITEMS], const u32 (&routes)[ITEMS], Place place) {
  Side left = left_of(sides), right = right_of(sides);
#pragma unroll
  for (int item = 0; item < ITEMS; item++) {
    left |= entries[item] >> 31, right |= entries[item] >> 31;
    if (routes[item] == DROPPED) continue;
    const bool goes_right = routes[item] >= GOES_RIGHT;
    place(item, goes_right, goes_right ? right : left);
    if (goes_right) right = (right | 1) + 1;
    else left = (left | 1) + 1;
  }
  return sides_of(left, right);
}

// Each thread gets the join of all earlier threads' `own`, and the block's in `total`.
__device__ inline Sides scan_block(Sides own, Sides& total) {
  __shared__ Sides of_warp[WARPS_PER_BLOCK];
#pragma unroll
  for (int step = 1; step < WARP; step *= 2) {
    const Sides earlier = __shfl_up_sync(ALL_LANES, own, step);
    if (lane_index() >= step) own = join(earlier, own);
  }
  if (lane_index() == WARP - 1) of_warp[threadIdx.x / WARP] = own;
  Sides before = __shfl_up_sync(ALL_LANES, own, 1);
  if (lane_index() == 0) before = 0;
  __syncthreads();
  total = 0;
#pragma unroll
  for (u32 warp = 0; warp < WARPS_PER_BLOCK; warp++) {
    if (warp == threadIdx.x / WARP) before = join(total, before);
    total = join(total, of_warp[warp]);
  }
  return before;
}

// Decoupled look-back: one warp joins the tiles before `tile`, 32 at a time, until one has a whole
// prefix. Lane 0 holds the result.
__device__ inline Sides look_back(const volatile u64* tiles, int tile) {
  Sides prefix = 0;
  for (int earlier = tile - 1 - lane_index();; earlier -= WARP) {
    u64 word = WHOLE_PREFIX;
    if (earlier >= 0) do word = tiles[earlier]; while (!(word & STATUS));
    const u32 whole = __ballot_sync(ALL_LANES, (word & WHOLE_PREFIX) != 0);
    Sides sides = whole & lanes_below() ? 0 : word & ~STATUS;
#pragma unroll
    for (int step = 1; step < WARP; step *= 2) {
      const Sides farther = __shfl_down_sync(ALL_LANES, sides, step);
      if (lane_index() + step < WARP) sides = join(farther, sides);
    }
    prefix = join(sides, prefix);
    if (whole) return prefix;
  }
}

KERNEL partition(Partition job) {
  __shared__ u32 staged[BLOCK_TILE];
  __shared__ u32 ticket;
  __shared__ Sides prefix;
  // CUDA does not say in which order blocks start. With tickets, a block only waits for running ones.
  if (threadIdx.x == 0) ticket = (u32)atomicAdd(job.progress, 1ull);
  __syncthreads();
  // All lists' tile 0 comes first, so that blocks which run together look up the same routes.
  const u32 n_lists = (u32)job.n_lists, list = ticket % n_lists;
  const int tile = (int)(ticket / n_lists), first = tile * BLOCK_TILE + (int)threadIdx.x * ITEMS;
  u64* tiles = job.progress + 1 + (i64)list * (gridDim.x / n_lists);

  u32 entries[ITEMS], routes[ITEMS];
  load_entries(job.source + list * job.source_pitch, first, (int)job.n_rows, entries);
#pragma unroll
  for (int item = 0; item < ITEMS; item++)
    routes[item] = first + item < job.n_rows ? __ldg(job.routes + (entries[item] & ((1u << job.id_bits) - 1))) : DROPPED;

  Sides total;
  const Sides before = scan_block(pass_items(0, entries, routes, [](int, bool, Side) {}), total);
  if (threadIdx.x == 0) atomicExch(tiles + tile, total | TILE_ALONE);
  const u32 n_left = survivors(left_of(total)), n_kept = n_left + survivors(right_of(total));
  pass_items(before, entries, routes, [&](int item, bool goes_right, Side side) {
    staged[(goes_right ? n_left : 0) + survivors(side)] = (routes[item] & ~GOES_RIGHT) | side << 31;
  });
  if (threadIdx.x < WARP) {
    const Sides found = look_back(tiles, tile);
    if (threadIdx.x == 0) prefix = found, atomicExch(tiles + tile, join(found, total) | WHOLE_PREFIX);
  }
  __syncthreads();

  u32* to = job.target + list * job.target_pitch;
  for (u32 index = threadIdx.x; index < n_kept; index += BLOCK) {
    const bool goes_right = index >= n_left;
    const Side side = goes_right ? right_of(prefix) : left_of(prefix);
    const u32 place = goes_right ? index - n_left : index;
    __stcs(to + (goes_right ? job.n_left : 0) + survivors(side) + place, staged[index] | (place ? 0u : side << 31));
  }
}
