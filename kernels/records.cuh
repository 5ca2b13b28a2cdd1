// The records that both backends keep in matrices of 64-bit words. gpu_dtree/records.py reads their
// layout from this file.
//
// Only integers are summed, so the order of a sum cannot change a tree. Weights and regression targets
// are therefore fixed-point numbers, scaled in each node so that their sum stays below 2^SUM_BITS.
#pragma once
#include "common.cuh"

constexpr int SUM_BITS = 61;
constexpr int SCORED_BITS = 48;    // of a sum of targets, for `shift`
constexpr int LOSS_LOW_BITS = 30;
constexpr int LOSS_SCALE = 64;     // no node's mean loss, on targets scaled to [0, 1), reaches this
constexpr int MOST_FACTOR_LAG = 1000;

// A node is a header, then a total for each channel. For regression, an origin and a factor for each
// output follow. Last come its NodeLimits, if the fit has any.
struct NodeHeader {
  i64 n_rows;
  i64 weight;           // the sum of its sample weights is weight * 2^weight_exponent
  u64 key;              // the seed of its random choices
  i64 root;             // its tree, within the batch
  i64 weight_exponent;  // 0 unless weights are real
};

struct MulticlassHeader : NodeHeader {
  i64 terms_high, terms_low;  // the sum of the criterion's class term over the totals
};

// A target is first moved into [0, 1):  unit = (y - origin) / (factor * 2^target_exponent).
// A factor is a power of two, at most 1, that lets an output of small range keep its digits.
// A total is the sum of weight * unit * 2^target_bits.
struct RegressionHeader : NodeHeader {
  i64 target_exponent, target_bits;
  i64 shift;                // how many bits the first total has beyond SCORED_BITS
  i64 loss_high, loss_low;  // the rows' summed loss about the node's mean, in two limbs
};

struct NodeLimits {
  i64 min_weight;       // of a child
  double lower, upper;  // of the node's value, under monotonic constraints
};

// The orders that a sorted column can have.
constexpr int MISSING_LAST = 0;
constexpr int MISSING_FIRST = 1;
constexpr int BY_CATEGORY = 2;

struct ColumnInfo {
  i64 feature, order;
  i64 direction;  // of the feature's monotonic constraint: 1, -1 or 0
  i64 nominal;    // its number among the nominal columns, or -1
};

// A node's best split. Rows stand in for values, which are looked up when the tree is assembled.
struct Split {
  i64 feature;  // -1 if the node stays a leaf
  i64 order, direction;  // as in ColumnInfo
  double score;
  i64 n_left;
  i64 row_below, row_above;  // on either side of the threshold
  i64 row_outer;             // at the end of the node where missing values gather
};
