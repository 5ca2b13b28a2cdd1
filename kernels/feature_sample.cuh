// The features of each node: the first `count` in the order of their random ranks.
#pragma once
#include "hashing.cuh"
#include "records.cuh"
#include "warp.cuh"

__device__ inline u64 order_of(u64 key, int feature) { return (u64)feature_rank(key, feature) << 32 | (u32)feature; }

struct FeatureSample {
  const i64* nodes;
  i64 n_nodes, node_words;
  i64 n_features, count;
  const int* columns_of;  // (features, columns_each): a feature's sorted columns
  i64 columns_each;
  int* features;   // (nodes, count)
  // By node, zeros at first:
  u64* varies;     // whether any of `features` does
  u64* substitute;  // ~order of the first feature that varies, if none of them does

  __device__ u64 key(i64 node) const { return ((const NodeHeader*)(nodes + node * node_words))->key; }

  // `changes(feature)` compares two of the node's rows. The first pass looks at the sampled features, and
  // the second at all the features of the nodes where those are constant.
  template <class Changes> __device__ void note_changes(int node, bool is_second_pass, Changes changes) const {
    volatile u64& any_varies = varies[node];
    if (any_varies) return;
    if (is_second_pass) {
      for (int feature = 0; feature < n_features; feature++)
        if (changes(feature)) Max::commit(substitute + node, ~order_of(key(node), feature));
      return;
    }
    for (i64 at = node * count; at < (node + 1) * count; at++)
      if (changes(features[at])) {
        any_varies = 1;
        return;
      }
  }
};
