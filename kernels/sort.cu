// Before and after CuPy's sort: cells to integer keys, and sorted keys to lists.
// Integers are sorted because CuPy flushes subnormal floats to zero and misplaces some NaNs.
#include "cells.cuh"
#include "entries.cuh"
#include "float_order.cuh"

template <bool WIDE> struct KeyType { typedef u32 Type; };
template <> struct KeyType<true> { typedef u64 Type; };
typedef KeyType<sizeof(CELL) == 8>::Type Key;

constexpr bool IS_FLOAT = (CELL)0.5 != 0;
constexpr Key MISSING = ~(Key)0;

template <class Bits> __device__ inline Bits key_of_float(Bits bits, Bits infinity, bool& is_infinite) {
  const Bits size = bits << 1 >> 1;
  is_infinite = size == infinity;
  return size > infinity ? ~(Bits)0 : key_of_bits(bits);
}

// 64-bit integers are compared as float64, as they are at predict.
__device__ inline Key key_of(CELL cell, bool& is_infinite) {
  if (sizeof(CELL) == 8) return (Key)key_of_float((u64)__double_as_longlong((double)cell), 0x7ffull << 52, is_infinite);
  if (IS_FLOAT) return key_of_float(__float_as_uint((float)cell), 0xffu << 23, is_infinite);
  return (Key)((i64)cell + ((CELL)-1 < (CELL)1 ? 1ll << 31 : 0));
}

constexpr int KEY_ROWS = 512;

// A block turns KEY_ROWS rows of WARP columns into keys, one column to a row of `keys`.
// `faults` is (2, columns): the number of missing values, and whether any is infinite.
KERNEL make_keys(Cells cells, Key* keys, i64 pitch, u32* faults) {
  __shared__ Key square[WARP][WARP + 1];
  constexpr int TURNS = WARP / WARPS_PER_BLOCK;
  const i64 across = (cells.n_columns + WARP - 1) / WARP;
  const i64 first_column = blockIdx.x % across * WARP, first_row = blockIdx.x / across * KEY_ROWS;
  auto size = [](i64 stride) { return max(stride, -stride); };
  const bool by_row = size(cells.column_stride) < size(cells.row_stride);
  const int lane = lane_index(), warp = (int)(threadIdx.x / WARP);
  u32 n_missing[TURNS] = {};
  for (i64 top = first_row; top < min(first_row + KEY_ROWS, cells.n_rows); top += WARP) {
#pragma unroll
    for (int turn = 0; turn < TURNS; turn++) {  // lanes read along whichever axis is contiguous
      const int line = warp + turn * WARPS_PER_BLOCK, row = by_row ? line : lane, column = by_row ? lane : line;
      if (top + row >= cells.n_rows || first_column + column >= cells.n_columns) continue;
      bool is_infinite = false;
      square[column][row] = key_of(cells.at(top + row, first_column + column), is_infinite);
      if (is_infinite) faults[cells.n_columns + first_column + column] = 1;
    }
    __syncthreads();
#pragma unroll
    for (int turn = 0; turn < TURNS; turn++) {
      const int column = warp + turn * WARPS_PER_BLOCK;
      if (top + lane >= cells.n_rows || first_column + column >= cells.n_columns) continue;
      keys[(first_column + column) * pitch + top + lane] = square[column][lane];
      n_missing[turn] += IS_FLOAT && square[column][lane] == MISSING;
    }
    __syncthreads();
  }
#pragma unroll
  for (int turn = 0; turn < TURNS; turn++) {
    const u32 count = warp_sum(n_missing[turn]);
    if (lane == 0 && count) atomicAdd(faults + first_column + warp + turn * WARPS_PER_BLOCK, count);
  }
}

// | column | 32-bit key | row |, so that one flat radix sort orders several columns.
KERNEL pack_keys(const u32* keys, i64 n_keys, i64 n_rows, i64 row_bits, u64* packed) {
  const u32 index = (u32)thread_index();
  if (index < n_keys) packed[index] = ((u64)(index / (u32)n_rows) << 32 | keys[index]) << row_bits | index % (u32)n_rows;
}

// Some columns, sorted and laid end to end.
struct Sorted {
  const u64* words;  // packed keys, or 64-bit keys
  const i64* order;  // for 64-bit keys, the index that each had before the sort
  i64 row_bits;      // of packed keys; otherwise 0
  i64 n_words, n_rows;
};

// By column: its first list, and how far to rotate it for a second with the missing values first.
KERNEL make_entries(Sorted sorted, const i64* first_list, const i64* rotation, u32* lists, i64 pitch) {
  const u32 index = (u32)thread_index(), n_rows = (u32)sorted.n_rows;
  if (index >= sorted.n_words) return;
  const u32 column = index / n_rows, position = index % n_rows;
  const u64 word = sorted.words[index];
  const u32 row = sorted.order ? (u32)sorted.order[index] % n_rows : (u32)word & ((1u << sorted.row_bits) - 1);
  const u32 entry = row | (position == 0 || (word ^ sorted.words[index - 1]) >> sorted.row_bits ? NEW_VALUE : 0u);
  u32* list = lists + first_list[column] * pitch;
  list[position] = entry;
  if (rotation[column]) list[pitch + (position + (u32)rotation[column]) % n_rows] = entry;
}

KERNEL read_cells(Cells cells, const i64* rows, const i64* columns, i64 count, double* values) {
  const i64 index = thread_index();
  if (index < count) values[index] = as_double(cells.at(rows[index], columns[index]));
}
