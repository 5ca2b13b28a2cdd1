// The sorted lists.
//
// list      one column's open rows: grouped by node, and in value order within a node.
// position  an index into a list. A node has the same positions in every list.
// id        a row's number in this level's arrays by row. A node's ids are its positions.
// entry     | new value: 1 bit | class, if it fits | id |
//
// A cut may fall only before an entry that starts a new value.
#pragma once
#include "warp.cuh"

constexpr u32 NEW_VALUE = 1u << 31;

// A route tells the partition what becomes of an id: | goes right: 1 bit | the next class and id |
constexpr u32 GOES_RIGHT = 1u << 31;
constexpr u32 DROPPED = 0xffffffffu;

// The lists that a search looks at, by slot.
struct Lists {
  const u32* entries;
  i64 pitch;  // a multiple of 4, so that 16-byte loads are aligned
  i64 count;
  const u32* rearranged;  // copies of nominal lists, with their levels in a better order
  const int* copy_of;     // each slot's place in `rearranged`, or -1; null if there is no copy

  __device__ const u32* at(i64 slot) const {
    return copy_of && copy_of[slot] >= 0 ? rearranged + copy_of[slot] * pitch : entries + slot * pitch;
  }
};

// N consecutive entries, with 0 for those past the end. `first` is a multiple of 4.
template <int N> __device__ inline void load_entries(const u32* list, int first, int n_rows, u32 (&entries)[N]) {
  if (first + N <= n_rows) {
#pragma unroll
    for (int item = 0; item < N; item += 4) {
      const uint4 four = __ldcs((const uint4*)(list + first + item));
      entries[item] = four.x, entries[item + 1] = four.y, entries[item + 2] = four.z, entries[item + 3] = four.w;
    }
  } else {
#pragma unroll
    for (int item = 0; item < N; item++) entries[item] = first + item < n_rows ? list[first + item] : 0u;
  }
}
