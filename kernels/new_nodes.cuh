// Roots, or the children of a level, before the leaf test.
#pragma once
#include "criterion.cuh"
#include "level.cuh"

// Parent i has the children 2i and 2i + 1. Their rows are still in the parent's order.
struct NewNodes {
  NodeTable nodes;
  Rows rows;
  const Split* splits;  // by parent; null for roots
  const bool* goes_right;

  // -1 if the row's node stayed a leaf, or there is no such row.
  __device__ int node_of(i64 id) const {
    if (id >= rows.count) return -1;
    const int parent = rows.node[id];
    return !splits ? parent : splits[parent].feature < 0 ? -1 : 2 * parent + goes_right[id];
  }

  __device__ Target target(i64 id, int output) const { return rows.target[output * rows.count + id]; }

  __device__ Weight fixed_weight(i64 id, const Node& node) const {
    if (WEIGHTING == REAL) return (Weight)fmax(rint(ldexp((double)rows.sample_weight[id], (int)-node.weight_exponent)), 1.0);
    return WEIGHTING == INTEGER ? (Weight)rows.sample_weight[id] : 1;
  }
};

#if TARGET == REGRESSION

// A row's targets in its node's fixed point. An integer weight multiplies what was already rounded, so
// that it equals repeated rows exactly.
struct FixedRow {
  const NewNodes& fresh;
  const Node& node;
  i64 id;
  double scale;
  i64 copies;

  __device__ FixedRow(const NewNodes& new_nodes, i64 row_id, int of_row) : fresh(new_nodes), node(new_nodes.nodes[of_row]), id(row_id) {
    const Weight weight = fresh.fixed_weight(id, node);
    scale = WEIGHTING == REAL ? (double)weight : (double)(1ll << node.target_bits);
    copies = WEIGHTING == REAL ? 1 : weight;
  }

  __device__ double unit(int output) const {
    const double moved = fresh.target(id, output) - fresh.nodes.origins(node)[output];
    return ldexp(moved, (int)-node.target_exponent) / fresh.nodes.factor(node, output);
  }

  __device__ i64 target(int output) const {
    const double share = unit(output);
    return (i64)fmax(rint(share * scale), share > 0 ? 1.0 : 0.0) * copies;
  }

  __device__ double loss() const {
    double sum = 0;
    for (int output = 0; output < fresh.nodes.outputs(); output++) {
      const double mean = ldexp((double)node.totals()[output] / (double)node.weight, (int)-node.target_bits);
      sum += Criterion::row_loss(unit(output), mean, fresh.nodes.factor(node, output));
    }
    return sum / (double)(LOSS_SCALE * fresh.nodes.outputs()) * scale;
  }
};

#endif
