// Grouping each sorted column by node, for nodes that a caller gives and for the branches of multiway splits: one
// pass of a radix sort on the node's number, in the manner of Onesweep (Adinets and Merrill, 2022).
//
// It is partition.cu with a side for each digit.
//
// Passes go from the highest digit in which mingled nodes differ. Each gathers *groups*: the nodes whose numbers
// agree above `shift` bits. Groups whose rows are mingled have different digits, so a count for each digit ranks
// the rows of every group.
#include "scan.cuh"
#include "sides.cuh"
#include "sorted_columns.cuh"

constexpr int DIGIT_BITS = 6;
constexpr int DIGITS = 1 << DIGIT_BITS;

// A sum that starts afresh at each word with the RESTART bit.
struct SumByDigit {
  static constexpr u64 RESTART = 1ull << 32;
  __device__ static u64 join(u64 first, u64 then) { return then & RESTART ? then : first + then; }
};

// Each group's start, less the rows of earlier groups with its digit. `start` is that of the nodes.
// Threads take the groups of digit 0, then those of digit 1, and so on: `n_each` of every digit.
KERNEL offset_groups(const int* start, i64 n_nodes, i64 shift, i64 n_each, int* offsets, u64* progress) {
  const u32 block = take_ticket(progress), turn = block * BLOCK + threadIdx.x;
  const u32 digit = turn / (u32)n_each, within = turn % (u32)n_each;
  const i64 group = (i64)within * DIGITS + digit, first = group << shift;
  const bool exists = digit < DIGITS && first < n_nodes;
  const u32 n_rows = exists ? start[min(first + (1ll << shift), n_nodes)] - start[first] : 0;
  const u64 before = scan_threads<SumByDigit>(n_rows | (within ? 0 : SumByDigit::RESTART), progress + 1, block);
  if (exists) offsets[group] = start[first] - (within ? (int)(u32)before : 0);
}

struct Grouping {
  const u32* source;
  i64 source_pitch;
  u32* target;
  i64 target_pitch;
  i64 n_columns, n_rows;
  const u32* table;  // in the first pass, by the source's id: its sorted index in the level, or DROPPED
  i64 row_bits, id_bits;
  const int* node;   // by id
  i64 shift, n_digits;
  const int* offsets;
  u64* progress;      // zeros: a ticket counter, then (columns, blocks, digits)
};

// Publishes what a block gives one digit, and returns what the blocks before it did. `word` is the block's own.
__device__ inline Side digit_prefix(u64* word, int block, int n_digits, Side own) {
  atomicExch(word, own | BLOCK_ALONE);
  Side prefix = 0;
  for (int back = 1; back <= block; back++) {
    u64 earlier;
    do earlier = *(const volatile u64*)(word - (i64)back * n_digits); while (!(earlier & STATUS));
    prefix = followed_by((Side)earlier, prefix);
    if (earlier & WHOLE_PREFIX) break;
  }
  atomicExch(word, followed_by(prefix, own) | WHOLE_PREFIX);
  return prefix;
}

KERNEL group(Grouping job) {
  // By warp and digit: | rows so far | place of the last |, and later a Side. A warp's places count from 1.
  // The extra digit is for the rows that drop out.
  __shared__ u32 counters[WARPS_PER_BLOCK][DIGITS + 1];
  u32* own = counters[threadIdx.x / WARP];
  for (int digit = lane_index(); digit <= DIGITS; digit += WARP) own[digit] = 0;
  const u32 ticket = take_ticket(job.progress), n_columns = (u32)job.n_columns, n_blocks = gridDim.x / n_columns;
  const u32 column = ticket % n_columns, block = ticket / n_columns;
  const u32 row_mask = (1u << job.row_bits) - 1, id_mask = (1u << job.id_bits) - 1;
  const int first = (int)striped(0, block), n_after = (int)job.n_rows - first, n_digits = (int)job.n_digits;
  const u32* from = job.source + column * job.source_pitch + first;

  u32 indices[ITEMS], routes[ITEMS];
  int groups[ITEMS];  // -1 for a row that drops out
#pragma unroll
  for (int item = 0; item < ITEMS; item++) indices[item] = item * WARP < n_after ? __ldcs(from + item * WARP) : 0u;
#pragma unroll
  for (int item = 0; item < ITEMS; item++) {
    routes[item] = job.table ? __ldg(job.table + (indices[item] & row_mask)) : indices[item] & ~NEW_VALUE;
    if (item * WARP >= n_after) routes[item] = DROPPED;
  }
#pragma unroll
  for (int item = 0; item < ITEMS; item++)
    groups[item] = routes[item] == DROPPED ? -1 : __ldg(job.node + (routes[item] & id_mask)) >> (int)job.shift;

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
  if (threadIdx.x < n_digits) {
    Side side = 0;
    for (int warp = 0; warp < WARPS_PER_BLOCK; warp++) side = followed_by(side, counters[warp][threadIdx.x]);
    side = digit_prefix(job.progress + 1 + ((i64)column * n_blocks + block) * n_digits + threadIdx.x, (int)block, n_digits, side);
    for (int warp = 0; warp < WARPS_PER_BLOCK; warp++) {
      const Side of_warp = counters[warp][threadIdx.x];
      counters[warp][threadIdx.x] = side, side = followed_by(side, of_warp);
    }
  }
  __syncthreads();

  u32* to = job.target + column * job.target_pitch;
#pragma unroll
  for (int item = 0; item < ITEMS; item++) {
    if (groups[item] < 0) continue;
    const Side side = followed_by(own[groups[item] % DIGITS], before[item]);
    to[__ldg(job.offsets + groups[item]) + (int)(side >> 1)] = routes[item] | side << 31;
  }
}
