// Sums, maxima and scans across a warp. All 32 lanes must make each call together.
#pragma once
#include "common.cuh"

// Every lane gets the sum.
template <class T> __device__ inline T warp_sum(T value) {
#pragma unroll
  for (int step = WARP / 2; step; step /= 2) value += __shfl_xor_sync(ALL_LANES, value, step);
  return value;
}

// Each lane gets the sum of its own value and those of the `reach` lanes before it.
template <class T> __device__ inline T segmented_scan(T value, int reach) {
#pragma unroll
  for (int step = 1; step < WARP; step *= 2) {
    const T earlier = __shfl_up_sync(ALL_LANES, value, step);
    if (step <= reach) value += earlier;
  }
  return value;
}

__device__ inline u32 lanes_below() { return (1u << lane_index()) - 1; }
__device__ inline int highest_lane(u32 lanes) { return 31 - __clz((int)lanes); }  // -1 for none

// Each lane gets the sum over the lanes in `peers_below`, which must be its lower peers in a
// division of the warp into groups.
template <class T> __device__ inline T sum_of_peers(T value, u32 peers_below) {
  int previous = highest_lane(peers_below);
  T sum = value;
#pragma unroll
  for (int span = 1; span < WARP; span *= 2) {
    const int from = previous < 0 ? lane_index() : previous;
    const T earlier = __shfl_sync(ALL_LANES, sum, from);
    const int before_previous = __shfl_sync(ALL_LANES, previous, from);
    if (previous >= 0) sum += earlier, previous = before_previous;
  }
  return sum - value;
}

// Two ways to reduce words into device memory. Both start from 0, and neither depends on order.
struct Add {
  __device__ static u64 join(u64 a, u64 b) { return a + b; }
  __device__ static void commit(u64* word, u64 value) { atomicAdd(word, value); }
};
struct Max {
  __device__ static u64 join(u64 a, u64 b) { return a > b ? a : b; }
  __device__ static void commit(u64* word, u64 value) {
    if (value > *(volatile u64*)word) atomicMax(word, value);
  }
};

// Reduces the lanes' values into `*word`, with one atomic.
template <class Op> __device__ inline void commit_warp(void* word, u64 value) {
#pragma unroll
  for (int step = WARP / 2; step; step /= 2) value = Op::join(value, __shfl_xor_sync(ALL_LANES, value, step));
  if (lane_index() == 0 && value) Op::commit((u64*)word, value);
}

// The segment (a node, say) of each of a lane's N items; -1 is none.
template <int N> struct Segments {
  int of[N];
  bool just_one;

  // Call once `of` is filled.
  __device__ void compare() {
    const int first = __shfl_sync(ALL_LANES, of[0], 0);
    bool same = first >= 0;
#pragma unroll
    for (int item = 0; item < N; item++) same = same && of[item] == first;
    just_one = __all_sync(ALL_LANES, same) != 0;
  }

  // Reduces each `value(item)` into `*word(segment)`. A long segment gets one atomic from the whole warp.
  template <class Op, class Value, class Word> __device__ void reduce(Value value, Word word) const {
    u64 joined = 0;
#pragma unroll
    for (int item = 0; item < N; item++) {
      if (of[item] < 0) continue;
      joined = Op::join(joined, (u64)value(item));
      if (just_one || (item + 1 < N && of[(item + 1) % N] == of[item])) continue;
      if (joined) Op::commit((u64*)word(of[item]), joined);
      joined = 0;
    }
    if (just_one) commit_warp<Op>(word(of[0]), joined);
  }
};

// Where a lane's item is, when each warp of `block` takes WARP * ITEMS items and its lanes take turns.
__device__ inline i64 striped(int item, u32 block = blockIdx.x) {
  return ((i64)block * WARPS_PER_BLOCK + threadIdx.x / WARP) * (WARP * ITEMS) + item * WARP + lane_index();
}
