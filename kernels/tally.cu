// Making the next nodes: line their rows up, add them up, and number the rows of those that stay open.
// gpu_dtree/backends/cpu/tally.py is the twin of the sums.
#include "criteria.cuh"
#include "float_order.cuh"
#include "hashing.cuh"

constexpr int SCORED_BITS = 48;
constexpr int SPREAD_LOW_BITS = 30;
constexpr double LOSS_SCALE = 64.0;
constexpr int LEAST_FACTOR_EXPONENT = -1000;

#if KIND == MEANS
typedef double Target;
#else
typedef int Target;
#endif

// New nodes, roots or children, with their rows in a line.
struct Brood {
  NodeTable nodes;
  i64 n_rows;
  i64* start;  // each node's first position
  // By position:
  int* node_of;  // -1 where the parent stays a leaf
  u32* entry;    // from the parent's winning list; null for roots
  int* row;
  double* weight;
  Target* target;  // (outputs, positions)

  __device__ Owners<ITEMS> striped_nodes() const {
    Owners<ITEMS> owners;
#pragma unroll
    for (int item = 0; item < ITEMS; item++) owners.of[item] = striped(item) < n_rows ? node_of[striped(item)] : -1;
    owners.compare();
    return owners;
  }

  __device__ void fetch_targets(i64 position, const Target* targets) const {
    for (int output = 0; output < nodes.outputs(); output++)
      target[output * n_rows + position] = targets[(i64)row[position] * nodes.outputs() + output];
  }

  __device__ Mass mass_at(i64 position, const Node& node) const {
    if (WEIGHTING == REAL) return (Mass)fmax(rint(ldexp(weight[position], (int)-node.weight_exponent)), 1.0);
    return WEIGHTING == WHOLE ? (Mass)weight[position] : 1;
  }
};

__device__ inline void start_node(Node& node, i64 rows, u64 key, i64 root) {
  node.rows = rows, node.key = key, node.root = root;
  if (WEIGHTING == UNWEIGHTED) node.mass = rows;
}

// The host has filled in `start`, `row` and `weight`.
KERNEL line_up_roots(Brood roots, const i64* sizes, const u64* keys, const Target* targets) {
  const i64 index = thread_index();
  if (index < roots.nodes.count) start_node(roots.nodes[index], sizes[index], keys[index], index);
  if (index >= roots.n_rows) return;
  roots.node_of[index] = find_stretch(roots.start, roots.nodes.count, index);
  roots.fetch_targets(index, targets);
}

// A node's winning list already has the left child's rows before the right child's.
KERNEL line_up_children(Level level, Lists lists, const Cut* cuts, Brood children, const Target* targets) {
  const i64 position = thread_index();
  if (position >= level.n_rows) return;
  const int parent = level.node_of[position], start = level.start[parent];
  const Cut& cut = cuts[parent];
  const u32 entry = children.entry[position] = lists.at(cut.slot)[position];
  const int side = position >= start + cut.n_left, child = 2 * parent + side;
  children.node_of[position] = cut.list < 0 ? -1 : child;
  if (cut.list < 0) return;
  children.row[position] = level.row[level.id(entry)];
  if (WEIGHTING != UNWEIGHTED) children.weight[position] = level.weight[level.id(entry)];
  children.fetch_targets(position, targets);
  if (position != start + side * cut.n_left) return;
  const Node& node = level.nodes[parent];
  children.start[child] = position;
  start_node(children.nodes[child], side ? node.rows - cut.n_left : cut.n_left, child_key(node.key, side), node.root);
}

// Scratch for choosing a node's scales, raised from 0.
struct Bounds {
  u64* words;
  i64 width;

  __device__ u64* heaviest(i64 node) const { return words + node * width; }
  __device__ u64* greatest(i64 node, int output) const { return heaviest(node) + 1 + 2 * output; }
  __device__ u64* inverted_least(i64 node, int output) const { return greatest(node, output) + 1; }
};

// For means, and for weights.
KERNEL find_bounds(Brood brood, Bounds bounds) {
  const Owners<ITEMS> owners = brood.striped_nodes();
  if (WEIGHTING == WHOLE)
    owners.fold<Add>([&](int item) { return (i64)brood.weight[striped(item)]; }, [&](int node) { return &brood.nodes[node].mass; });
  if (WEIGHTING == REAL)
    owners.fold<Raise>([&](int item) { return key_of_double(brood.weight[striped(item)]); },
                       [&](int node) { return bounds.heaviest(node); });
#if KIND == MEANS
  for (int output = 0; output < brood.nodes.outputs(); output++) {
    auto key = [&](int item) { return key_of_double(brood.target[output * brood.n_rows + striped(item)]); };
    owners.fold<Raise>(key, [&](int node) { return bounds.greatest(node, output); });
    owners.fold<Raise>([&](int item) { return ~key(item); }, [&](int node) { return bounds.inverted_least(node, output); });
  }
#endif
}

KERNEL choose_scales(NodeTable nodes, Bounds bounds) {
  const i64 index = thread_index();
  if (index >= nodes.count || !nodes[index].rows) return;
  Node& node = nodes[index];
  if (WEIGHTING == REAL)
    node.weight_exponent = exponent_of(double_of_key(*bounds.heaviest(index))) + exponent_of((double)node.rows) - SUM_BITS;
#if KIND == MEANS
  auto greatest = [&](int output) { return double_of_key(*bounds.greatest(index, output)); };
  double* origins = nodes.origins(node);
  double widest = 0;
  for (int output = 0; output < nodes.outputs(); output++) {
    const double least = double_of_key(~*bounds.inverted_least(index, output));
    origins[output] = LOGARITHMIC && greatest(output) > least ? 0.0 : least;
    widest = fmax(widest, greatest(output) - origins[output]);
  }
  node.target_exponent = exponent_of(widest);
  for (int output = 0; output < nodes.outputs(); output++) {
    const int lag = exponent_of(greatest(output) - origins[output]) - exponent_of(widest);
    nodes.factors(node)[output] = ldexp(1.0, min(max(lag, LEAST_FACTOR_EXPONENT), 0));
  }
  if (WEIGHTING != REAL) node.amount_bits = SUM_BITS - exponent_of((double)node.mass);
#endif
}

#if KIND == MEANS

// A row's targets in its node's fixed point.
struct FixedRow {
  const Brood& brood;
  const Node& node;
  i64 position;
  double scale;
  i64 copies;

  __device__ FixedRow(const Brood& of, i64 at) : brood(of), node(of.nodes[of.node_of[at]]), position(at) {
    const Mass mass = brood.mass_at(position, node);
    scale = WEIGHTING == REAL ? (double)mass : (double)(1ll << node.amount_bits);
    copies = WEIGHTING == REAL ? 1 : mass;
  }

  __device__ double unit(int output) const {
    const double moved = brood.target[output * brood.n_rows + position] - brood.nodes.origins(node)[output];
    return ldexp(moved, (int)-node.target_exponent) / factor_of(brood.nodes, node, output);
  }

  __device__ i64 amount(int output) const {
    const double share = unit(output);
    return (i64)fmax(rint(share * scale), share > 0 ? 1.0 : 0.0) * copies;
  }

  __device__ double loss() const {
    double sum = 0;
    for (int output = 0; output < brood.nodes.outputs(); output++) {
      const double mean = ldexp((double)node.totals()[output] / (double)node.mass, (int)-node.amount_bits);
      sum += row_loss(unit(output), mean, factor_of(brood.nodes, node, output));
    }
    return sum / (LOSS_SCALE * brood.nodes.outputs()) * scale;
  }
};

KERNEL add_spread(Brood brood) {
  const Owners<ITEMS> owners = brood.striped_nodes();
  i64 high[ITEMS], low[ITEMS];
#pragma unroll
  for (int item = 0; item < ITEMS; item++) {
    high[item] = low[item] = 0;
    if (owners.of[item] < 0) continue;
    const FixedRow row(brood, striped(item));
    const double loss = row.loss();
    const i64 whole = (i64)loss;
    high[item] = whole * row.copies;
    low[item] = (i64)rint((loss - (double)whole) * (1 << SPREAD_LOW_BITS)) * row.copies;
  }
  owners.fold<Add>([&](int item) { return high[item]; }, [&](int node) { return &brood.nodes[node].spread_high; });
  owners.fold<Add>([&](int item) { return low[item]; }, [&](int node) { return &brood.nodes[node].spread_low; });
}

#endif

KERNEL add_up(Brood brood) {
  const Owners<ITEMS> owners = brood.striped_nodes();
  auto mass = [&](int item) { return brood.mass_at(striped(item), brood.nodes[owners.of[item]]); };
  if (WEIGHTING == REAL) owners.fold<Add>(mass, [&](int node) { return &brood.nodes[node].mass; });
  for (int output = 0; output < brood.nodes.outputs(); output++) {
#if KIND == CLASSES
#pragma unroll
    for (int item = 0; item < ITEMS; item++) {
      const int node = owners.of[item];
      i64* total = node < 0 ? nullptr : brood.nodes[node].totals() + brood.target[output * brood.n_rows + striped(item)];
      add_mass(total, node < 0 ? 0 : mass(item));
    }
#else
#if KIND == MEANS
    auto amount = [&](int item) { return FixedRow(brood, striped(item)).amount(output); };
#else
    auto amount = [&](int item) { return brood.target[striped(item)] * mass(item); };
#endif
    owners.fold<Add>(amount, [&](int node) { return brood.nodes[node].totals() + output; });
#endif
  }
}

// Open nodes are laid out by side: all left children, then all right children. Roots have one side.
struct Layout {
  i64* places;  // (sides, nodes): 2^32 + rows for an open node, and then the inclusive scan of that
  i64 n_sides, per_side;

  __device__ i64 index(i64 node) const { return n_sides == 1 ? node : (node & 1) * per_side + (node >> 1); }
};

KERNEL judge(NodeTable nodes, i64 min_rows, Layout layout) {
  const i64 index = thread_index();
  if (index >= nodes.count) return;
  Node& node = nodes[index];
  int n_nonzero = 0;
  for (int channel = 0; node.rows >= min_rows && channel < nodes.n_channels; channel++) {
    if (!node.totals()[channel]) continue;
    n_nonzero++;
#if KIND == CLASSES
    node.squares += ClassTerm(nodes, node)((Mass)node.totals()[channel]);
#endif
  }
#if TRUNCATED
  node.shift = max(exponent_of((double)node.totals()[0]) - SCORED_BITS, 0);
#endif
  const bool is_open = n_nonzero > (KIND == CLASSES ? nodes.outputs() : 0) && (KIND != BINARY || node.totals()[0] < node.mass);
  layout.places[layout.index(index)] = is_open ? (1ll << 32) + node.rows : 0;
}

// A row's next id is its next position in the winning list. Look-ups by id then stay within the
// node, and so in cache. Children's routes are by their parent's id, of `old_id_bits`; a root's
// are by row, starting at `root * root_pitch`.
KERNEL renumber(Brood brood, Layout layout, Level next, i64* source, u32* routes, i64 old_id_bits, i64 root_pitch) {
  const i64 position = thread_index();
  if (position == 0) next.start[next.nodes.count] = (int)next.n_rows;
  if (position >= brood.n_rows) return;
  const int node = brood.node_of[position];
  u32& route = routes[brood.entry ? brood.entry[position] & ((1u << old_id_bits) - 1) : node * root_pitch + brood.row[position]];
  const i64 place = node < 0 ? 0 : layout.index(node), before = place ? layout.places[place - 1] : 0;
  if (node < 0 || layout.places[place] == before) {
    route = DROPPED;
    return;
  }
  const int index = (int)(before >> 32), start = (int)(u32)before, id = start + (int)(position - brood.start[node]);
  if (id == start) next.start[index] = start, source[index] = node;
  next.node_of[id] = index, next.row[id] = brood.row[position];
  if (WEIGHTING != UNWEIGHTED) next.weight[id] = brood.weight[position], next.mass[id] = brood.mass_at(position, brood.nodes[node]);
  for (int output = 0; next.amounts && output < brood.nodes.outputs(); output++) {
#if KIND == MEANS
    next.amounts[output * next.n_rows + id] = FixedRow(brood, position).amount(output);
#else
    next.amounts[output * next.n_rows + id] = brood.target[output * brood.n_rows + position];
#endif
  }
  const u32 label = next.amounts ? 0u : (u32)brood.target[position] << next.id_bits;
  route = (place >= layout.per_side ? GOES_RIGHT : 0u) | label | (u32)id;
}
