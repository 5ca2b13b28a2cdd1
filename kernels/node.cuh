// Nodes, cuts and the open level. gpu_dtree/backends/records.py explains the records.
//
// -DKIND and -DWEIGHTING take the numbers below; -DLOGARITHMIC and -DONE_OUTPUT are 0 or 1.
#pragma once
#include "entries.cuh"

#define BINARY 0
#define CLASSES 1
#define MEANS 2

#define UNWEIGHTED 0
#define WHOLE 1
#define REAL 2

#define TRUNCATED (KIND == MEANS && WEIGHTING != REAL && ONE_OUTPUT && !LOGARITHMIC)

constexpr int SUM_BITS = 61;

#if WEIGHTING == REAL
typedef i64 Mass;
#else
typedef int Mass;
#endif

#if KIND == MEANS
typedef i64 Amount;
#else
typedef Mass Amount;
#endif

#if KIND == CLASSES

// A sum of `class_term`s. Only Gini with real weights uses the low limb.
struct Terms {
  static constexpr bool HAS_LOW = WEIGHTING == REAL && !LOGARITHMIC;
  i64 high, low;

  __device__ Terms operator+(Terms other) const { return {high + other.high, HAS_LOW ? low + other.low : 0}; }
  __device__ Terms operator-(Terms other) const { return {high - other.high, HAS_LOW ? low - other.low : 0}; }
  __device__ void operator+=(Terms other) { *this = *this + other; }
};

#endif

struct Node {
  i64 rows, mass;
  u64 key;
  i64 root, weight_exponent;
#if KIND == CLASSES
  Terms squares;
#elif KIND == MEANS
  i64 target_exponent, amount_bits, shift, spread_high, spread_low;
#endif

  __device__ i64* totals() const { return (i64*)(this + 1); }
};

struct NodeTable {
  i64* words;
  i64 count, width;
  i64 n_outputs, n_channels;
  i64 n_first_classes;  // the classes of the first output
  double term_scale, mass_unit;  // for the entropy of many classes; see criteria.py
  const i64* term_table;

  __device__ Node& operator[](i64 index) const { return *(Node*)(words + index * width); }
  __device__ int outputs() const { return ONE_OUTPUT ? 1 : (int)n_outputs; }
  __device__ double* origins(const Node& node) const { return (double*)node.totals() + outputs(); }
  __device__ double* factors(const Node& node) const { return origins(node) + outputs(); }
};

struct Cut {
  i64 list;
  double score;
  i64 slot, n_left, row_below, row_above, row_outer;
};

// The open nodes and their rows.
struct Level {
  NodeTable nodes;
  i64 n_rows;
  int* start;    // each node's first position, and n_rows
  int* node_of;  // by position
  // By id:
  int* row;
  double* weight;
  Mass* mass;
  i64* amounts;  // (outputs, ids): fixed-point targets, or classes; null if entries hold the class
  i64 id_bits;

  __device__ u32 id(u32 entry) const { return entry & ((1u << id_bits) - 1); }

  __device__ Mass mass_of(u32 entry) const { return WEIGHTING == UNWEIGHTED ? 1 : __ldg(mass + id(entry)); }

  __device__ int class_of(u32 entry, int output) const {
    if (KIND == CLASSES && amounts) return (int)__ldg(amounts + output * n_rows + id(entry));
    return (int)((entry & ~NEW_VALUE) >> id_bits);
  }

  // What a row adds to a channel, for two classes or means.
  __device__ Amount amount_of(u32 entry, int channel) const {
    if (KIND == MEANS) return (Amount)__ldg(amounts + channel * n_rows + id(entry));
    return WEIGHTING == UNWEIGHTED ? class_of(entry, 0) : class_of(entry, 0) * mass_of(entry);
  }
};

// The mass of the lanes in `peers_below`. All 32 lanes must call it.
__device__ inline Mass mass_of_peers(Mass mass, u32 peers_below) {
  return WEIGHTING == UNWEIGHTED ? __popc(peers_below) : sum_of_peers(mass, peers_below);
}

// Adds each lane's mass to its word, or nowhere if that is null, with one atomic for each distinct
// word. All 32 lanes must call it.
__device__ inline void add_mass(i64* word, Mass mass) {
  const u32 peers = __match_any_sync(ALL_LANES, (u64)word);
  const Mass sum = mass_of_peers(mass, peers & lanes_below()) + mass;
  if (word && highest_lane(peers) == lane_index()) atomicAdd((u64*)word, (u64)sum);
}
