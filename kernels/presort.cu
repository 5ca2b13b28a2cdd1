// Before and after CuPy's sort: values to integer keys, and sorted keys to sorted columns.
// Integers are sorted because CuPy flushes subnormal floats to zero and misplaces some NaNs.
#include "matrix.cuh"
#include "sorted_columns.cuh"
#include "float_order.cuh"

template <bool WIDE> struct KeyType { typedef u32 Type; };
template <> struct KeyType<true> { typedef u64 Type; };
constexpr bool IS_WIDE = sizeof(VALUE) == 8;
typedef KeyType<IS_WIDE>::Type Key;

constexpr bool IS_FLOAT = (VALUE)0.5 != 0;
constexpr Key MISSING = ~(Key)0;

template <class Bits> __device__ inline Bits key_of_float(Bits bits, Bits infinity, bool& is_infinite) {
  const Bits size = bits << 1 >> 1;
  is_infinite = size == infinity;
  return size > infinity ? ~(Bits)0 : key_of_bits(bits);
}

// 64-bit integers are compared as float64, as they are at predict.
__device__ inline Key key_of(VALUE value, bool& is_infinite) {
  if (IS_WIDE) return (Key)key_of_float((u64)__double_as_longlong((double)value), 0x7ffull << 52, is_infinite);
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
// A 64-bit key gives its low half. Once those are sorted, as `by_low`, it gives | feature | high half | position |.
KERNEL pack_keys(const Key* keys, i64 n_keys, RowIndices indices, const u64* by_low, u64* packed) {
  const u32 at = (u32)thread_index(), n_rows = (u32)indices.n_rows;
  if (at >= n_keys) return;
  const u32 feature = at / n_rows, position = at % n_rows;
  u32 half, tail;
  if (IS_WIDE && by_low) {
    const u32 row = (u32)by_low[at] & ((1u << indices.id_bits) - 1);
    half = (u32)((u64)keys[at - position + row] >> 32), tail = position;
  } else {
    half = (u32)keys[at], tail = indices.of(position);
  }
  packed[at] = ((u64)feature << 32 | half) << indices.n_bits | tail;
}

// Some features, packed, sorted and laid end to end.
struct SortedKeys {
  const u64* words;
  const u64* by_low;  // for 64-bit keys
  i64 n_words;
};

// By feature: its first sorted column, and how far to rotate that for a second with the missing values first.
KERNEL write_columns(SortedKeys sorted, RowIndices indices, const i64* first_column, const i64* rotation, u32* columns,
                     i64 pitch) {
  const u32 at = (u32)thread_index(), n_rows = (u32)indices.n_rows;
  if (at >= sorted.n_words) return;
  const u32 feature = at / n_rows, position = at % n_rows;
  const u32 tail = (1u << indices.n_bits) - 1;
  u64 word = sorted.words[at], before = position ? sorted.words[at - 1] : word, change = word ^ before;
  if (IS_WIDE) {
    const u64* by_low = sorted.by_low + (at - position);
    word = by_low[word & tail], change |= word ^ by_low[before & tail];
  }
  const u32 index = ((u32)word & tail) | (position == 0 || change >> indices.n_bits ? NEW_VALUE : 0);
  u32* column = columns + first_column[feature] * pitch;
  column[position] = index;
  if (rotation[feature]) column[pitch + (position + (u32)rotation[feature]) % n_rows] = index;
}

KERNEL read_values(Matrix matrix, const i64* rows, const i64* features, i64 count, double* values) {
  const i64 at = thread_index();
  if (at < count) values[at] = as_double(matrix.at(rows[at], features[at]));
}
