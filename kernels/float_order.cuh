// Floats as unsigned integers that sort the same way. -0.0 gets the key of 0.0.
#pragma once
#include "common.cuh"

template <class Bits> __device__ inline Bits key_of_bits(Bits bits) {
  constexpr Bits SIGN = (Bits)1 << (8 * sizeof(Bits) - 1);
  return bits > SIGN ? ~bits : bits | SIGN;
}

__device__ inline u64 key_of_double(double x) { return key_of_bits((u64)__double_as_longlong(x)); }

__device__ inline double double_of_key(u64 key) {
  return __longlong_as_double((i64)(key >> 63 ? key << 1 >> 1 : ~key));
}
