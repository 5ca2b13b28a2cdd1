// A stable partition of each sorted column, in one pass: the rows that go left, then those that go right.
//
//   before   | a1 a2 b1 a3 b2 | c1 d1 c2 | e1 f1 |    nodes; a, c and e are left children
//   after    | a1 a2 a3 | c1 c2 | b1 b2 | d1 |        e and f are leaves, and drop out
//
// A new-value bit passes on to the next row that each side keeps.
#include "scan.cuh"
#include "sides.cuh"
#include "sorted_columns.cuh"

// From a bit for each lane. Of two disjoint masks, the greater has the later lane.
__device__ inline Side side_of(u32 kept, u32 new_values) { return 2 * __popc(kept) + ((new_values & ~kept) > kept); }

struct BothSides {
  __device__ static u64 join(u64 first, u64 then) {
    return pair_of(followed_by(high_of(first), high_of(then)), followed_by(low_of(first), low_of(then)));
  }
};

struct Partition {
  const u32* source;
  i64 source_pitch;
  u32* target;
  i64 target_pitch;
  i64 n_columns, n_rows, n_left, id_bits;
  const RouteBits* bits;  // by id / 32, or else
  const u32* table;       // by id
  u64* progress;          // zeros: a ticket counter, then (columns, blocks)
};

__device__ inline u32 route_by_bits(const RouteBits* bits, u32 index, u32 id_mask) {
  const uint4 word = __ldg((const uint4*)bits + (index & id_mask) / WARP);
  const u32 bit = 1u << (index & id_mask) % WARP, side = word.y & bit ? word.y : word.x;
  const u32 next_id = (word.y & bit ? word.w | GOES_RIGHT : word.z) + __popc(side & (bit - 1));
  return side & bit ? (index & ~NEW_VALUE & ~id_mask) | next_id : DROPPED;
}

KERNEL partition(Partition job) {
  // All columns' first block comes first, so that blocks which run together look up the same routes.
  const u32 ticket = take_ticket(job.progress), n_columns = (u32)job.n_columns;
  const u32 column = ticket % n_columns, block = ticket / n_columns, id_mask = (1u << job.id_bits) - 1;
  const int first = (int)striped(0, block), n_after = (int)job.n_rows - first;
  const u32* from = job.source + column * job.source_pitch + first;

  u32 indices[ITEMS], routes[ITEMS];
#pragma unroll
  for (int item = 0; item < ITEMS; item++) indices[item] = item * WARP < n_after ? __ldcs(from + item * WARP) : 0u;
  if (job.bits) {
#pragma unroll
    for (int item = 0; item < ITEMS; item++) routes[item] = route_by_bits(job.bits, indices[item], id_mask);
  } else {
#pragma unroll
    for (int item = 0; item < ITEMS; item++) routes[item] = __ldg(job.table + (indices[item] & id_mask));
  }

  Side left = 0, right = 0, before[ITEMS];  // within the warp
#pragma unroll
  for (int item = 0; item < ITEMS; item++) {
    if (item * WARP >= n_after) routes[item] = DROPPED;
    const bool goes_left = routes[item] < GOES_RIGHT;
    const u32 lefts = __ballot_sync(ALL_LANES, goes_left), rights = __ballot_sync(ALL_LANES, routes[item] != DROPPED) & ~lefts;
    const u32 new_values = __ballot_sync(ALL_LANES, indices[item] >= NEW_VALUE);
    const Side in_step = side_of((goes_left ? lefts : rights) & lanes_below(), new_values & (2 * lanes_below() + 1));
    before[item] = followed_by(goes_left ? left : right, in_step);
    left = followed_by(left, side_of(lefts, new_values)), right = followed_by(right, side_of(rights, new_values));
  }

  const u64 prefix = scan_warps<BothSides>(pair_of(left, right), job.progress + 1 + (i64)column * (gridDim.x / n_columns), block);
  const Side left_prefix = high_of(prefix), right_prefix = low_of(prefix) + 2 * (u32)job.n_left;
  u32* to = job.target + column * job.target_pitch;
#pragma unroll
  for (int item = 0; item < ITEMS; item++) {
    const Side side = followed_by(routes[item] < GOES_RIGHT ? left_prefix : right_prefix, before[item]);
    if (routes[item] != DROPPED) to[side >> 1] = (routes[item] & ~GOES_RIGHT) | side << 31;
  }
}
