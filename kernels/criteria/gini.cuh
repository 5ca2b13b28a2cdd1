// The twin of gpu_dtree/criteria/gini.py.
#pragma once
#include "criteria/squares.cuh"

struct Criterion : SumOfSquares {
  __device__ static double class_impurity(i64 total, i64 weight) {
    return (double)total / (double)weight * ((double)(weight - total) / (double)weight);
  }
  static constexpr double IMPURITY_UNIT = 1.0;

#if TARGET == MULTICLASS
  typedef Limbs<WEIGHTING == REAL> Terms;
  static constexpr bool SIDES_APART = true;

  // The square of a class's weight, within one node.
  struct ClassTerm {
    const NodeTable& nodes;
    int lift;  // brings the node's weight to SUM_BITS bits

    __device__ ClassTerm(const NodeTable& table, const Node& node) : nodes(table), lift(SUM_BITS - bit_length(node.weight)) {}

    __device__ Terms operator()(Weight weight) const {
      if (WEIGHTING != REAL) return {(i64)weight * weight, 0};
      const u64 lifted = (u64)weight << lift, square = lifted * lifted;
      const u64 top = __umul64hi(lifted, lifted) << 2 | square >> 62, bottom = square << 2 >> 2;
      const int spare = bit_length(nodes.outputs()) - 1, dropped = spare + 1 + bit_length(nodes.channels());
      return {(i64)(top >> spare), (i64)((top & ((1ull << spare) - 1)) << (62 - dropped) | bottom >> dropped)};
    }
  };

  struct ClassScore {
    Terms left_terms, right_terms, node_terms;
    Weight left_weight, right_weight;
    int low_exponent;  // a unit of the low limb is 2 to this power

    __device__ ClassScore(const Node& node, const ClassTerm& term, Terms left, Terms right_change, Weight on_left)
        : left_terms(left), node_terms{node.terms_high, node.terms_low}, left_weight(on_left),
          right_weight((Weight)node.weight - on_left), low_exponent(bit_length(term.nodes.channels()) - SUM_BITS) {
      right_terms = right_change + node_terms;
    }

    template <class Float> __device__ Float value(Terms terms) const {
      const float low_unit = __int_as_float((127 + low_exponent) << 23);
      return Terms::HAS_LOW ? (Float)terms.high + (Float)terms.low * (Float)low_unit : (Float)terms.high;
    }

    __device__ float upper_bound() const {
      auto mean = [&](Terms terms, Weight weight) { return __fdividef(value<float>(terms), (float)weight); };
      const float sides = mean(left_terms, left_weight) + mean(right_terms, right_weight);
      return fmaxf(sides * (1.0f + SLACK) - mean(node_terms, left_weight + right_weight) * (1.0f - SLACK), 0.0f);
    }

    __device__ double exact() const {
      const double left = (double)left_weight, right = (double)right_weight;
      const double sides = (value<double>(left_terms) * right + value<double>(right_terms) * left) / (left * right);
      const double score = sides - value<double>(node_terms) / (double)(left_weight + right_weight);
      return score > 0.0 ? score : 0.0;
    }
  };

  // The sum of `upper_bound` over the classes, in the units of ClassScore and with room for its rounding.
  __device__ static double multiclass_bound(const NodeTable& nodes, const Node& node, double bounds) {
    const double weight = (double)node.weight, score = bounds / (4.0 * weight) + 1e-9 * weight * nodes.outputs();
    return WEIGHTING == REAL ? ldexp(score * nodes.params.term_scale, -2 * bit_length(node.weight)) : score;
  }
#endif
};
