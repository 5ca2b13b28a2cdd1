// The twin of gpu_dtree/backends/hashing.py.
#pragma once
#include "common.cuh"

__device__ inline u64 scramble(u64 key, u64 counter) {
  u64 bits = key + (counter + 1) * 0x9E3779B97F4A7C15ull;
  bits = (bits ^ bits >> 30) * 0xBF58476D1CE4E5B9ull;
  bits = (bits ^ bits >> 27) * 0x94D049BB133111EBull;
  return bits ^ bits >> 31;
}

__device__ inline u64 child_key(u64 key, int side) { return scramble(key, (u64)side); }

__device__ inline u32 feature_rank(u64 key, i64 feature) { return (u32)(scramble(key, (u64)feature + 2) >> 32); }
