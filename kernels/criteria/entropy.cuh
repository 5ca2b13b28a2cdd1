// The twin of gpu_dtree/criteria/entropy.py.
#pragma once
#include "criteria/likelihood.cuh"

struct Criterion : BaseCriterion {
  // Two classes have one channel, that of the second.
  __device__ static ChannelSums first_class(ChannelSums sums) {
    sums.left = sums.left_weight - sums.left, sums.total = sums.weight - sums.total;
    return sums;
  }

  __device__ static double term(const ChannelSums& sums) { return likelihood(sums) + likelihood(first_class(sums)); }

  __device__ static float upper_bound(const ChannelSums& sums) {
    return likelihood_bound(sums) + (TARGET == BINARY ? likelihood_bound(first_class(sums)) : 0.0f);
  }

  __device__ static double class_impurity(i64 total, i64 weight) {
    return (double)total / (double)weight * exact_log((double)weight / (double)max(total, 1ll));
  }
  static constexpr double IMPURITY_UNIT = 0.6931471805599453;

#if TARGET == MULTICLASS
  typedef Limbs<false> Terms;
  static constexpr bool SIDES_APART = false;

  // x log x of a class's weight, within one node.
  struct ClassTerm {
    const NodeTable& nodes;
    double unit;

    __device__ ClassTerm(const NodeTable& table, const Node& node)
        : nodes(table), unit(WEIGHTING == REAL ? 1.0 / (double)node.weight : table.params.term_unit) {}

    __device__ Terms operator()(Weight weight) const {
      if (WEIGHTING != REAL && nodes.params.term_table) return {__ldg(nodes.params.term_table + weight), 0};
      const double share = (double)weight * unit;
      return {(i64)rint(share * exact_log(fmax((double)weight, 1.0) * unit) * nodes.params.term_scale), 0};
    }
  };

  struct ClassScore {
    i64 score;

    __device__ ClassScore(const Node& node, const ClassTerm& term, Terms left, Terms right_change, Weight left_weight) {
      const Weight weight = (Weight)node.weight;
      const Terms of_sides = term(left_weight) + term(weight - left_weight) - term(weight);
      score = max(left.high + right_change.high - term.nodes.outputs() * of_sides.high, 0ll);
    }
    __device__ float upper_bound() const { return (float)score * (1.0f + SLACK); }
    __device__ double exact() const { return (double)score; }
  };

  // The sum of `upper_bound` over the classes, in the units of ClassScore and with room for its rounding.
  __device__ static double multiclass_bound(const NodeTable& nodes, const Node& node, double bounds) {
    const double nats = bounds + 1e-6 * (double)node.weight * nodes.outputs();
    return nats * ClassTerm(nodes, node).unit * nodes.params.term_scale + 4.0 * nodes.channels();
  }
#endif
};
