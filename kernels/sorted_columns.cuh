// The sorted columns.
//
// sorted column  one feature's open rows: grouped by node, and in value order within a node.
// position       a place in a sorted column. A node has the same positions in all of them.
// id             a row's place in the level's arrays by row. A node's ids are its positions.
// sorted index   the 32 bits at a position:  | new value: 1 bit | weight | class | id |
//
// The class and an integer weight ride along if they fit. A split may fall only before a new value.
#pragma once
#include "records.cuh"
#include "warp.cuh"

constexpr u32 NEW_VALUE = 0x80000000;

// What becomes of a sorted index in a partition:  | goes right: 1 bit | its next weight, class and id |
constexpr u32 GOES_RIGHT = 0x80000000;
constexpr u32 DROPPED = 0xffffffff;

// The routes of 32 rows. Children keep their rows' order, so a row's next id is its rank in a bitmap.
struct alignas(16) RouteBits {
  u32 left, right;
  u32 first_left_id, first_right_id;
};

struct SortedColumns {
  const u32* indices;
  i64 pitch;  // a multiple of 4, so that 16-byte loads are aligned
  const ColumnInfo* info;

  __device__ const u32* operator[](i64 column) const { return indices + column * pitch; }
};

// The sorted columns that each node searches: its candidates.
struct Candidates {
  SortedColumns columns;
  i64 count;
  const int* sampled;    // (nodes, candidates); null if candidate i is column i
  const u32* reordered;  // copies of nominal columns with their categories in a better order, or null
  i64 copies_by_candidate;  // a copy for each candidate, if those are fewer than the nominal columns

  __device__ int column(i64 node, int candidate) const { return sampled ? __ldg(sampled + node * count + candidate) : candidate; }
  __device__ const ColumnInfo& info(i64 node, int candidate) const { return columns.info[column(node, candidate)]; }
  __device__ i64 copy(int of_node, int candidate) const { return copies_by_candidate ? candidate : columns.info[of_node].nominal; }

  // Valid at the node's own positions.
  __device__ const u32* indices(i64 node, int candidate) const {
    const int of_node = column(node, candidate);
    if (!reordered || columns.info[of_node].nominal < 0) return columns[of_node];
    return reordered + copy(of_node, candidate) * columns.pitch;
  }
};
