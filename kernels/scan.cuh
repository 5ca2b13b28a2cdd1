// An exclusive scan over a whole grid in one launch, by decoupled look-back (Merrill and Garland, 2016).
//
// `Op::join(first, then)` is associative on words of 62 bits, and 0 is its identity. `progress` has a
// zeroed word for each block. All threads of a block must make each call together.
#pragma once
#include "warp.cuh"

// A block publishes its own total, and later the total of all blocks up to its end.
constexpr u64 BLOCK_ALONE = 1ull << 62, WHOLE_PREFIX = 1ull << 63, STATUS = BLOCK_ALONE | WHOLE_PREFIX;

// A sum that starts afresh at each word with the RESTART bit.
struct SegmentedSum {
  static constexpr u64 RESTART = 1ull << 61;
  __device__ static u64 join(u64 first, u64 then) { return then & RESTART ? then : first + then; }
};

// The block's place in the scan. CUDA does not say in which order blocks start; with tickets, a block
// waits only for blocks that are running.
__device__ inline u32 take_ticket(u64* counter) {
  __shared__ u32 ticket;
  if (threadIdx.x == 0) ticket = (u32)atomicAdd(counter, 1ull);
  __syncthreads();
  return ticket;
}

template <class Op, int LANES> __device__ inline u64 inclusive_scan(u64 value) {
#pragma unroll
  for (int step = 1; step < LANES; step *= 2) {
    const u64 earlier = __shfl_up_sync(ALL_LANES, value, step);
    if (lane_index() >= step) value = Op::join(earlier, value);
  }
  return value;
}

__device__ inline u64 from_previous_lane(u64 value) {
  const u64 earlier = __shfl_up_sync(ALL_LANES, value, 1);
  return lane_index() ? earlier : 0;
}

// One warp joins the blocks before `block`, 32 at a time, until one has a whole prefix.
template <class Op> __device__ inline u64 look_back(const volatile u64* progress, int block) {
  u64 prefix = 0;
  for (int earlier = block - 1 - lane_index();; earlier -= WARP) {
    u64 word = WHOLE_PREFIX;
    if (earlier >= 0) do word = progress[earlier]; while (!(word & STATUS));
    const u32 whole = __ballot_sync(ALL_LANES, (word & WHOLE_PREFIX) != 0);
    u64 joined = whole & lanes_below() ? 0 : word & ~STATUS;
#pragma unroll
    for (int step = 1; step < WARP; step *= 2) {
      const u64 farther = __shfl_down_sync(ALL_LANES, joined, step);
      if (lane_index() + step < WARP) joined = Op::join(farther, joined);
    }
    prefix = Op::join(__shfl_sync(ALL_LANES, joined, 0), prefix);
    if (whole) return prefix;
  }
}

// The join of the totals of all earlier warps. A warp's total is that of its last lane.
template <class Op> __device__ inline u64 scan_warps(u64 total, u64* progress, u32 block) {
  __shared__ u64 totals[WARPS_PER_BLOCK], prefixes[WARPS_PER_BLOCK];
  if (lane_index() == WARP - 1) totals[threadIdx.x / WARP] = total;
  __syncthreads();
  if (threadIdx.x < WARP) {
    const u64 through = inclusive_scan<Op, WARPS_PER_BLOCK>(threadIdx.x < WARPS_PER_BLOCK ? totals[threadIdx.x] : 0);
    const bool has_total = threadIdx.x == WARPS_PER_BLOCK - 1;
    if (has_total) atomicExch(progress + block, through | BLOCK_ALONE);
    const u64 prefix = look_back<Op>(progress, (int)block), before = from_previous_lane(through);
    if (has_total) atomicExch(progress + block, Op::join(prefix, through) | WHOLE_PREFIX);
    if (threadIdx.x < WARPS_PER_BLOCK) prefixes[threadIdx.x] = Op::join(prefix, before);
  }
  __syncthreads();
  return prefixes[threadIdx.x / WARP];
}

// The join of the values of all earlier threads.
template <class Op> __device__ inline u64 scan_threads(u64 value, u64* progress, u32 block) {
  const u64 through = inclusive_scan<Op, WARP>(value), before = from_previous_lane(through);
  return Op::join(scan_warps<Op>(through, progress, block), before);
}

// Two 31-bit numbers in one word of a scan.
__device__ inline u64 pair_of(u32 high, u32 low) { return (u64)high << 31 | low; }
__device__ inline u32 high_of(u64 pair) { return (u32)(pair >> 31); }
__device__ inline u32 low_of(u64 pair) { return (u32)pair & 0x7fffffffu; }
