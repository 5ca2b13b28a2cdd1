// Reading the user's matrix. -DVALUE is its element type.
//
// CuPy compiles with flush-to-zero, which would tie subnormal float32 values with zero. So no
// float32 value is ever compared or converted as a float.
#pragma once
#include "common.cuh"

typedef signed char i8;
typedef short i16;
typedef unsigned short u16;

struct Matrix {
  const char* first;
  i64 n_rows, n_columns;
  i64 row_stride, column_stride;  // in bytes

  __device__ VALUE at(i64 row, i64 column) const {
    return *(const VALUE*)(first + row * row_stride + column * column_stride);
  }
};

template <class Number> __device__ inline double as_double(Number value) { return (double)value; }

__device__ inline double as_double(float value) {
  const u32 bits = __float_as_uint(value);
  if (bits & 0x7f800000u) return (double)value;
  const double size = (double)(bits & 0x007fffffu) * 1.401298464324817e-45;  // 2^-149
  return bits >> 31 ? -size : size;
}
