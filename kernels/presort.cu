// Before and after CuPy's sort: values to integer keys, and sorted keys to sorted columns.
// Integers are sorted because CuPy flushes subnormal floats to zero and misplaces some NaNs.
#include "matrix.cuh"
#include "sorted_columns.cuh"
#include "float_order.cuh"

template <bool WIDE> struct KeyType { typedef u32 Type; };
template <> struct KeyType<true> { typedef u64 Type; };
typedef KeyType<sizeof(VALUE) == 8>::Type Key;

constexpr bool IS_FLOAT = (VALUE)0.5 != 0;
constexpr Key MISSING = ~(Key)0;

template <class Bits> __device__ inline Bits key_of_float(Bits bits, Bits infinity, bool& is_infinite) {
  const Bits size = bits << 1 >> 1;
  is_infinite = size == infinity;
  return size > infinity ? ~(Bits)0 : key_of_bits(bits);
}

// 64-bit integers are compared as float64, as they are at predict.
__device__ inline Key key_of(VALUE value, bool& is_infinite) {
  if (sizeof(VALUE) == 8) return (Key)key_of_float((u64)__double_as_longlong((double)value), 0x7ffull << 52, is_infinite);
  if (IS_FLOAT) return key_of_float(__float_as_uint((float)value), 0xffu << 23, is_infinite);
  return (Key)((i64)value + ((VALUE)-1 < (VALUE)1 ? 1ll << 31 : 0));
}

// A block turns KEY_ROWS rows of WARP columns into keys, one column to a row of `keys`.
// `faults` is (2, columns): the number of missing values, and whether any is infinite.
KERNEL make_keys(Matrix matrix, Key* keys, i64 pitch, u32* faults) {
  __shared__ Key square[WARP][WARP + 1];
  constexpr int TURNS = WARP / WARPS_PER_BLOCK;
  const i64 across = (matrix.n_columns + WARP - 1) / WARP;
  const i64 first_column = blockIdx.x % across * WARP, first_row = blockIdx.x / across * KEY_ROWS;
  auto size = [](i64 stride) { return max(stride, -stride); };
  const bool by_row = size(matrix.column_stride) < size(matrix.row_stride);
  const int lane = lane_index(), warp = (int)(threadIdx.x / WARP);
  u32 n_missing[TURNS] = {};
  for (i64 top = first_row; top < min(first_row + KEY_ROWS, matrix.n_rows); top += WARP) {
#pragma unroll
    for (int turn = 0; turn < TURNS; turn++) {  // lanes read along whichever axis is contiguous
      const int line = warp + turn * WARPS_PER_BLOCK, row = by_row ? line : lane, column = by_row ? lane : line;
      if (top + row >= matrix.n_rows || first_column + column >= matrix.n_columns) continue;
      bool is_infinite = false;
      square[column][row] = key_of(matrix.at(top + row, first_column + column), is_infinite);
      if (is_infinite) faults[matrix.n_columns + first_column + column] = 1;
    }
    __syncthreads();
#pragma unroll
    for (int turn = 0; turn < TURNS; turn++) {
      const int column = warp + turn * WARPS_PER_BLOCK;
      if (top + lane >= matrix.n_rows || first_column + column >= matrix.n_columns) continue;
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

// The sorted index of each row of the table. A lone tree that keeps every row can use it as it is.
struct RowIndices {
  const int* classes;  // null to leave the class out
  i64 n_rows, id_bits, n_bits;

  __device__ u32 of(u32 row) const { return classes ? (u32)classes[row] << id_bits | row : row; }
};

// | feature | 32-bit key | sorted index |, so that one flat radix sort orders several features.
KERNEL pack_keys(const u32* keys, i64 n_keys, RowIndices indices, u64* packed) {
  const u32 at = (u32)thread_index(), n_rows = (u32)indices.n_rows;
  if (at < n_keys) packed[at] = ((u64)(at / n_rows) << 32 | keys[at]) << indices.n_bits | indices.of(at % n_rows);
}

// Some features, sorted and laid end to end.
struct SortedKeys {
  const u64* words;  // packed keys, or 64-bit keys
  const i64* order;  // for 64-bit keys, where each was before the sort
  i64 n_words;
};

// By feature: its first sorted column, and how far to rotate that for a second with the missing values first.
KERNEL write_columns(SortedKeys sorted, RowIndices indices, const i64* first_column, const i64* rotation, u32* columns,
                     i64 pitch) {
  const u32 at = (u32)thread_index(), n_rows = (u32)indices.n_rows;
  if (at >= sorted.n_words) return;
  const u32 feature = at / n_rows, position = at % n_rows;
  const u64 word = sorted.words[at];
  u32 index = sorted.order ? indices.of((u32)sorted.order[at] % n_rows) : (u32)word & ((1u << indices.n_bits) - 1);
  if (position == 0 || (word ^ sorted.words[at - 1]) >> (sorted.order ? 0 : indices.n_bits)) index |= NEW_VALUE;
  u32* column = columns + first_column[feature] * pitch;
  column[position] = index;
  if (rotation[feature]) column[pitch + (position + (u32)rotation[feature]) % n_rows] = index;
}

KERNEL read_values(Matrix matrix, const i64* rows, const i64* features, i64 count, double* values) {
  const i64 at = thread_index();
  if (at < count) values[at] = as_double(matrix.at(rows[at], features[at]));
}
