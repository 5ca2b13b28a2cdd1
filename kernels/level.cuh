// The open nodes of one depth, and their rows.
#pragma once
#include "nodes.cuh"
#include "sorted_columns.cuh"

// Arrays by id.
struct Rows {
  i64 count;
  int* row;        // in the table
  int* node;
  Target* target;  // (outputs, ids)
  SampleWeight* sample_weight;
};

struct Level {
  NodeTable nodes;
  Rows rows;
  int* start;  // each node's first position, and then the number of rows
  // By id, in the fixed point of the row's node:
  Weight* fixed_weight;
  i64* fixed_target;  // (ids, outputs), so that a row's outputs share a sector
  i64 id_bits, class_bits;  // of a sorted index; no class bits if the class does not fit

  __device__ u32 id(u32 index) const { return index & ((1u << id_bits) - 1); }

  // A weight that does not fit is stored as 0.
  __device__ u32 sorted_index(u32 id, Target target, SampleWeight weight) const {
    const int weight_shift = (int)(id_bits + class_bits);
    const bool fits = WEIGHTING == INTEGER && (u32)weight <= ~NEW_VALUE >> weight_shift;
    return (fits ? (u32)weight << weight_shift : 0u) | (class_bits ? (u32)target << id_bits : 0u) | id;
  }

  __device__ Weight weight_of(u32 index) const {
    if (WEIGHTING == UNWEIGHTED) return 1;
    const u32 packed = WEIGHTING == INTEGER ? (index & ~NEW_VALUE) >> (id_bits + class_bits) : 0u;
    return packed ? (Weight)packed : __ldg(fixed_weight + id(index));
  }

  __device__ int class_of(u32 index, int output) const {
    if (TARGET == BINARY) return (int)(index >> id_bits & 1);
    return class_bits ? (int)(index >> id_bits & ((1u << class_bits) - 1)) : (int)__ldg(rows.target + output * rows.count + id(index));
  }

  // What a row adds to a channel, for two classes or regression.
  __device__ Sum addend_of(u32 index, int channel) const {
    if (TARGET == REGRESSION) return (Sum)__ldg(fixed_target + (i64)id(index) * nodes.outputs() + channel);
    return class_of(index, 0) * weight_of(index);
  }
};

// The weight of the lanes in `peers_below`. All 32 lanes must call it.
__device__ inline Weight weight_of_peers(Weight weight, u32 peers_below) {
  return WEIGHTING == UNWEIGHTED ? __popc(peers_below) : sum_of_peers(weight, peers_below);
}

// Adds each lane's weight to its word, or nowhere if that is null, with one atomic for each distinct
// word. All 32 lanes must call it.
__device__ inline void add_weight(i64* word, Weight weight) {
  const u32 peers = __match_any_sync(ALL_LANES, (u64)word);
  const Weight sum = weight_of_peers(weight, peers & lanes_below()) + weight;
  if (word && highest_lane(peers) == lane_index()) atomicAdd((u64*)word, (u64)sum);
}
