// Types and thread coordinates that every kernel uses. All grids are 1-D, in blocks of BLOCK.
#pragma once

typedef unsigned char u8;
typedef unsigned int u32;
typedef unsigned long long u64;
typedef long long i64;

constexpr int BLOCK = 256;
constexpr int WARP = 32;
constexpr int WARPS_PER_BLOCK = BLOCK / WARP;
constexpr u32 ALL_LANES = 0xffffffffu;

#define KERNEL extern "C" __global__ void __launch_bounds__(BLOCK)

__device__ inline i64 thread_index() { return (i64)blockIdx.x * BLOCK + threadIdx.x; }
__device__ inline i64 warp_index() { return thread_index() / WARP; }
__device__ inline int lane_index() { return (int)(threadIdx.x % WARP); }
