// The criterion that the host chose, and what follows from it for any criterion.
#pragma once
#include CRITERION

// An upper bound on a score, from the sum of those on its terms. The constant covers terms that underflowed.
__device__ inline float finish_upper_bound(float terms, int n_channels) {
  return terms * (1.0f + SLACK * (float)(n_channels + 2)) + 1e-12f;
}

#if TARGET == MULTICLASS

typedef Criterion::Terms Terms;
typedef Criterion::ClassTerm ClassTerm;
typedef Criterion::ClassScore ClassScore;

// The score of a split whose left side has `left_sum(channel)`.
template <class LeftSum>
__device__ inline double score_of_sums(const NodeTable& nodes, const Node& node, Weight left_weight, LeftSum left_sum) {
  const ClassTerm term(nodes, node);
  Terms left = {}, right_change = Terms{} - Terms{node.terms_high, node.terms_low};
  for (int label = 0; label < nodes.channels(); label++) {
    const Weight total = (Weight)node.totals()[label];
    if (total) left += term((Weight)left_sum(label)), right_change += term(total - (Weight)left_sum(label));
  }
  return ClassScore(node, term, left, right_change, left_weight).exact();
}

#else

// Not inlined: it is rare, and long.
__device__ __noinline__ double exact_term(const Node& node, int channel, double factor, Sum left, Weight left_weight) {
  return Criterion::term(ChannelSums(node, channel, factor, left, left_weight));
}

template <class LeftSum>
__device__ inline double score_of_sums(const NodeTable& nodes, const Node& node, Weight left_weight, LeftSum left_sum) {
  double terms = 0;
  for (int channel = 0; channel < nodes.channels(); channel++)
    terms += exact_term(node, channel, nodes.factor(node, channel), (Sum)left_sum(channel), left_weight);
  return Criterion::finish(terms, left_weight, (Weight)node.weight);
}

#endif

__device__ inline float term_bound(const NodeTable& nodes, const Node& node, int channel, Sum left, Weight left_weight) {
  return Criterion::upper_bound(ChannelSums(node, channel, nodes.factor(node, channel), left, left_weight));
}
