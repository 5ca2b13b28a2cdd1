// The partition of partition.cu for any number of children: a radix pass over each sorted column, BRANCH_DIGIT_BITS
// of the next level's node number at a time, from the highest that siblings differ in.
//
// A pass gathers *groups*, which are the nodes whose numbers agree above `shift` bits. A group's *digit* is its
// number's lowest bits. Groups whose rows are mingled have different digits, so a count for each digit ranks the
// rows of every group.
#include "scan.cuh"
#include "sides.cuh"
#include "sorted_columns.cuh"

constexpr int BRANCH_DIGIT_BITS = 6;
constexpr int DIGITS = 1 << BRANCH_DIGIT_BITS;

struct RadixPass {
  const u64* routes;  // by id: | next node | next sorted index |, or all ones for a row that drops out
  i64 id_bits, shift;
  i64 n_nodes;
  const int* start;  // of the next level's nodes
  int* offsets;      // by group: its start, less the rows of earlier groups with its digit
};

// A sum that starts afresh at each word with the RESTART bit.
struct SumByDigit {
  static constexpr u64 RESTART = 1ull << 32;
  __device__ static u64 join(u64 first, u64 then) { return then & RESTART ? then : first + then; }
};

// Threads take the groups of digit 0, then those of digit 1, and so on: `n_each` of every digit.
KERNEL offset_groups(RadixPass pass, i64 n_each, u64* progress) {
  const u32 block = take_ticket(progress), turn = block * BLOCK + threadIdx.x;
  const u32 digit = turn / (u32)n_each, within = turn % (u32)n_each;
  const i64 group = (i64)within * DIGITS + digit, first = group << pass.shift;
  const bool exists = digit < DIGITS && first < pass.n_nodes;
  const u32 n_rows = exists ? pass.start[min(first + (1ll << pass.shift), pass.n_nodes)] - pass.start[first] : 0;
  const u64 before = scan_threads<SumByDigit>(n_rows | (within ? 0 : SumByDigit::RESTART), progress + 1, block);
  if (exists) pass.offsets[group] = pass.start[first] - (within ? (int)(u32)before : 0);
}

// Publishes what a block gives one digit, and returns what the blocks before it did. `word` is the block's own.
__device__ inline Side digit_prefix(u64* word, int block, Side own) {
  atomicExch(word, own | BLOCK_ALONE);
  Side prefix = 0;
  for (int back = 1; back <= block; back++) {
    u64 earlier;
    do earlier = *(const volatile u64*)(word - (i64)back * DIGITS); while (!(earlier & STATUS));
    prefix = followed_by((Side)earlier, prefix);
    if (earlier & WHOLE_PREFIX) break;
  }
  atomicExch(word, followed_by(prefix, own) | WHOLE_PREFIX);
  return prefix;
}

struct ColumnMove {
  const u32* source;
  u32* target;
  i64 pitch, n_columns, n_rows;
  u64* progress;  // zeros: a ticket counter, then (columns, blocks, digits)
};

KERNEL partition_branches(RadixPass pass, ColumnMove move) {
  // By warp and digit: | rows so far | place of the last |, and later a Side. A warp's places count from 1.
  // The extra digit is for the rows that drop out.
  __shared__ u32 counters[WARPS_PER_BLOCK][DIGITS + 1];
  u32* own = counters[threadIdx.x / WARP];
  for (int digit = lane_index(); digit <= DIGITS; digit += WARP) own[digit] = 0;
  const u32 ticket = take_ticket(move.progress), n_columns = (u32)move.n_columns;
  const u32 column = ticket % n_columns, block = ticket / n_columns, id_mask = (1u << pass.id_bits) - 1;
  const int first = (int)striped(0, block), n_after = (int)move.n_rows - first;
  const u32* from = move.source + column * move.pitch + first;

  u32 indices[ITEMS];
  int groups[ITEMS];  // -1 for a row that drops out
#pragma unroll
  for (int item = 0; item < ITEMS; item++) indices[item] = item * WARP < n_after ? __ldcs(from + item * WARP) : 0u;
#pragma unroll
  for (int item = 0; item < ITEMS; item++) {
    const u64 route = __ldg(pass.routes + (indices[item] & id_mask));
    groups[item] = item * WARP < n_after ? (int)(route >> 32) >> (int)pass.shift : -1;
    if (!pass.shift) indices[item] = (indices[item] & NEW_VALUE) | ((u32)route & ~NEW_VALUE);
  }

  Side before[ITEMS];  // within the warp
  u32 last_new_value = 0;
#pragma unroll
  for (int item = 0; item < ITEMS; item++) {
    auto last_place = [&](u32 lanes, u32 otherwise) { return lanes ? item * WARP + 1 + highest_lane(lanes) : otherwise; };
    const int digit = groups[item] < 0 ? DIGITS : groups[item] % DIGITS;
    const u32 peers = __match_any_sync(ALL_LANES, digit), earlier = peers & lanes_below();
    const u32 new_values = __ballot_sync(ALL_LANES, indices[item] >= NEW_VALUE), counter = own[digit];
    const u32 rank = (counter >> 16) + __popc(earlier);
    const bool is_new = last_place(new_values & (2 * lanes_below() + 1), last_new_value) > last_place(earlier, counter & 0xffff);
    before[item] = 2 * rank + is_new, last_new_value = last_place(new_values, last_new_value);
    __syncwarp();
    if (peers >> lane_index() == 1) own[digit] = (rank + 1) << 16 | (item * WARP + 1 + lane_index());
    __syncwarp();
  }
  for (int digit = lane_index(); digit < DIGITS; digit += WARP) own[digit] = 2 * (own[digit] >> 16) + (last_new_value > (own[digit] & 0xffff));

  __syncthreads();
  if (threadIdx.x < DIGITS) {
    Side side = 0;
    for (int warp = 0; warp < WARPS_PER_BLOCK; warp++) side = followed_by(side, counters[warp][threadIdx.x]);
    side = digit_prefix(move.progress + 1 + ((i64)column * (gridDim.x / n_columns) + block) * DIGITS + threadIdx.x, (int)block, side);
    for (int warp = 0; warp < WARPS_PER_BLOCK; warp++) {
      const Side of_warp = counters[warp][threadIdx.x];
      counters[warp][threadIdx.x] = side, side = followed_by(side, of_warp);
    }
  }
  __syncthreads();

  u32* to = move.target + column * move.pitch;
#pragma unroll
  for (int item = 0; item < ITEMS; item++) {
    if (groups[item] < 0) continue;
    const Side side = followed_by(own[groups[item] % DIGITS], before[item]);
    to[__ldg(pass.offsets + groups[item]) + (int)(side >> 1)] = (indices[item] & ~NEW_VALUE) | side << 31;
  }
}
