// Nodes, as one variant of the kernels sees them. The host defines:
//
//   TARGET      BINARY, MULTICLASS or REGRESSION
//   WEIGHTING   UNWEIGHTED, INTEGER or REAL
//   ONE_OUTPUT  0 or 1
//   MONOTONIC   0 or 1
//   CRITERION   a header in criteria/
#pragma once
#include "records.cuh"

#define BINARY 1
#define MULTICLASS 2
#define REGRESSION 3

#define UNWEIGHTED 1
#define INTEGER 2
#define REAL 3

#if WEIGHTING == REAL
typedef double SampleWeight;
typedef i64 Weight;  // in a node's fixed point
#else
typedef int SampleWeight;
typedef int Weight;
#endif

#if TARGET == REGRESSION
typedef double Target;
typedef i64 Sum;  // of a channel
typedef RegressionHeader Header;
#elif TARGET == MULTICLASS
typedef int Target;
typedef Weight Sum;
typedef MulticlassHeader Header;
#else
typedef int Target;
typedef Weight Sum;
typedef NodeHeader Header;
#endif

struct Node : Header {
  __device__ i64* totals() const { return (i64*)(this + 1); }
};

// What the kernels need of GrowthParams.
struct Params {
  i64 n_outputs, n_channels, node_words;
  i64 min_samples_split, min_samples_leaf, has_limits;
  double min_weight_fraction;
  // For the class terms of a multiclass criterion:
  double term_scale, term_unit;
  i64* term_table;
};

struct NodeTable {
  Params params;
  i64* words;
  i64 count;

  __device__ Node& operator[](i64 node) const { return *(Node*)(words + node * params.node_words); }
  __device__ int outputs() const { return ONE_OUTPUT ? 1 : (int)params.n_outputs; }
  __device__ int channels() const { return TARGET == MULTICLASS ? (int)params.n_channels : outputs(); }
  __device__ double* origins(const Node& node) const { return (double*)node.totals() + outputs(); }
  __device__ double* factors(const Node& node) const { return origins(node) + outputs(); }
  __device__ NodeLimits& limits(const Node& node) const { return ((NodeLimits*)((i64*)&node + params.node_words))[-1]; }

  __device__ double factor(const Node& node, int output) const {
    return TARGET == REGRESSION && !ONE_OUTPUT ? factors(node)[output] : 1.0;
  }

  // The mean target, or the share of a class, of some of the node's rows.
  __device__ double mean(const Node& node, int channel, i64 sum, i64 weight) const {
#if TARGET == REGRESSION
    const double unit = ldexp((double)sum / (double)weight, (int)-node.target_bits);
    return origins(node)[channel] + ldexp(unit * factor(node, channel), (int)node.target_exponent);
#else
    return (double)sum / (double)weight;
#endif
  }
};
