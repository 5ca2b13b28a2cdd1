// Types and thread coordinates that every kernel uses. All grids are 1-D, in blocks of BLOCK.
//
// Every kernel parameter and every field of a struct that the host fills is 8 bytes wide. The host
// reads the fields' names from these files, so list them before any method.
#pragma once
#include "tuning.cuh"

typedef unsigned char u8;
typedef unsigned int u32;
typedef unsigned long long u64;
typedef long long i64;

constexpr int WARPS_PER_BLOCK = BLOCK / WARP;
constexpr u32 ALL_LANES = 0xffffffffu;

#define KERNEL extern "C" __global__ void __launch_bounds__(BLOCK)

__device__ inline i64 thread_index() { return (i64)blockIdx.x * BLOCK + threadIdx.x; }
__device__ inline i64 warp_index() { return thread_index() / WARP; }
__device__ inline int lane_index() { return (int)(threadIdx.x % WARP); }

// The first of `count` rising numbers that is above `value`, or `count`.
template <class T> __device__ inline i64 first_above(const T* sorted, i64 count, T value) {
  i64 low = 0;
  while (low < count) {
    const i64 middle = (low + count) / 2;
    if (sorted[middle] <= value) low = middle + 1;
    else count = middle;
  }
  return low;
}
