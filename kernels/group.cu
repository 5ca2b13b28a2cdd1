// Grouping each sorted column by node, for nodes that a caller gives: one pass of a radix sort on the node's
// number, in the manner of Onesweep (Adinets and Merrill, 2022).
//
// It is partition.cu with a side for each of up to 32 digits. Lane d keeps the count of digit d.
#include "scan.cuh"
#include "sides.cuh"
#include "sorted_columns.cuh"

constexpr int DIGIT_BITS = 5;

struct OneSide {
  __device__ static u64 join(u64 first, u64 then) { return followed_by((Side)first, (Side)then); }
};

struct Grouping {
  const u32* source;
  i64 source_pitch;
  u32* target;
  i64 target_pitch;
  i64 n_columns, n_rows;
  const u32* table;  // in the first pass, by row of the table: its sorted index in the level, or DROPPED
  i64 row_bits, id_bits;
  const int* node;   // by id
  i64 shift, n_digits;
  const i64* starts;  // each digit's first position
  u64* progress;      // zeros: a ticket counter, then (columns, digits, blocks)
};

// From what this warp gives the lane's digit, what all the column's earlier warps give it.
// All threads of a block must call it together.
__device__ inline Side scan_digits(Side own, int n_digits, u64* progress, i64 n_blocks, u32 block) {
  __shared__ Side totals[WARPS_PER_BLOCK][WARP], prefixes[WARP];
  const int warp = threadIdx.x / WARP, lane = lane_index();
  totals[warp][lane] = own;
  __syncthreads();
  Side before = 0;
  for (int earlier = 0; earlier < warp; earlier++) before = followed_by(before, totals[earlier][lane]);
  const bool has_total = warp == WARPS_PER_BLOCK - 1 && lane < n_digits;
  if (has_total) atomicExch(progress + lane * n_blocks + block, followed_by(before, own) | BLOCK_ALONE);
  for (int digit = warp; digit < n_digits; digit += WARPS_PER_BLOCK) {
    const Side prefix = (Side)look_back<OneSide>(progress + digit * n_blocks, (int)block);
    if (lane == 0) prefixes[digit] = prefix;
  }
  __syncthreads();
  if (lane < n_digits) before = followed_by(prefixes[lane], before);
  if (has_total) atomicExch(progress + lane * n_blocks + block, followed_by(before, own) | WHOLE_PREFIX);
  return before;
}

KERNEL group(Grouping job) {
  const u32 ticket = take_ticket(job.progress), n_columns = (u32)job.n_columns, n_blocks = gridDim.x / n_columns;
  const u32 column = ticket % n_columns, block = ticket / n_columns;
  const u32 row_mask = (1u << job.row_bits) - 1, id_mask = (1u << job.id_bits) - 1;
  const int first = (int)striped(0, block), n_after = (int)job.n_rows - first, n_digits = (int)job.n_digits;
  const u32* from = job.source + column * job.source_pitch + first;

  u32 indices[ITEMS], routes[ITEMS];
  int digits[ITEMS];  // -1 for a row that drops out
#pragma unroll
  for (int item = 0; item < ITEMS; item++) indices[item] = item * WARP < n_after ? __ldcs(from + item * WARP) : 0u;
#pragma unroll
  for (int item = 0; item < ITEMS; item++) {
    routes[item] = job.table ? __ldg(job.table + (indices[item] & row_mask)) : indices[item] & ~NEW_VALUE;
    if (item * WARP >= n_after) routes[item] = DROPPED;
  }
#pragma unroll
  for (int item = 0; item < ITEMS; item++)
    digits[item] = routes[item] == DROPPED ? -1 : __ldg(job.node + (routes[item] & id_mask)) >> (int)job.shift & (WARP - 1);

  Side own = 0, before[ITEMS];  // within the warp
#pragma unroll
  for (int item = 0; item < ITEMS; item++) {
    u32 kept = __ballot_sync(ALL_LANES, digits[item] >= 0);
#pragma unroll
    for (int bit = 0; bit < DIGIT_BITS; bit++)
      kept &= __ballot_sync(ALL_LANES, digits[item] >> bit & 1) ^ ((lane_index() >> bit & 1) - 1);
    const u32 new_values = __ballot_sync(ALL_LANES, indices[item] >= NEW_VALUE);
    const int keeper = digits[item] & (WARP - 1);
    const u32 peers_below = __shfl_sync(ALL_LANES, kept, keeper) & lanes_below();
    before[item] = followed_by(__shfl_sync(ALL_LANES, own, keeper), side_of(peers_below, new_values & (2 * lanes_below() + 1)));
    own = followed_by(own, side_of(kept, new_values));
  }

  Side prefix = scan_digits(own, n_digits, job.progress + 1 + (i64)column * n_digits * n_blocks, n_blocks, block);
  if (lane_index() < n_digits) prefix += 2 * (u32)job.starts[lane_index()];
  u32* to = job.target + column * job.target_pitch;
#pragma unroll
  for (int item = 0; item < ITEMS; item++) {
    const Side side = followed_by(__shfl_sync(ALL_LANES, prefix, digits[item] & (WARP - 1)), before[item]);
    if (digits[item] >= 0) to[side >> 1] = routes[item] | side << 31;
  }
}
