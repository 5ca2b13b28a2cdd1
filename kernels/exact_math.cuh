// Float64 arithmetic with the same bits as gpu_dtree/exact_math.py.
#pragma once
#include "common.cuh"

__device__ __noinline__ double exact_log(double x) {
  int exponent;
  double fraction = frexp(x, &exponent);
  if (fraction < 0.7071067811865476) fraction += fraction, exponent--;
  const double ratio = (fraction - 1.0) / (fraction + 1.0), square = ratio * ratio;
  double series = square * (2.0 / 21);
#pragma unroll
  for (int odd = 19; odd > 1; odd -= 2) series = (series + 2.0 / odd) * square;
  return exponent * 0.6931471805599453 + ratio * (series + 2.0);
}

// The least e with x < 2^e; 0 for 0.
__device__ inline int exponent_of(double x) {
  int exponent;
  frexp(x, &exponent);
  return exponent;
}

__device__ inline int bit_length(i64 x) { return 64 - __clzll(x); }
