// An allowed split where no order of the categories has one. The twin of gpu_dtree/backends/cpu/packing.py,
// which says what it is sure to find.
#include "runs.cuh"

constexpr int PACKINGS_PER_ROUND = 256;

// Powers of two: the fewest and the most packings, and what packings times categories otherwise stay below.
constexpr int LEAST_PACKING_BITS = 5;
constexpr int MOST_PACKING_BITS = 15;
constexpr int PACKING_STEP_BITS = 22;
static_assert(1 << LEAST_PACKING_BITS >= WARP, "each lane needs a packing");

// Shares a segment's categories between two sides, the largest first.
struct Packer {
  const Segment& segment;
  i64 most_rows, most_weight;  // of a side
  int n_bits;

  __device__ Packer(const Segment& of) : segment(of) {
    const NodeTable& nodes = of.level.nodes;
    most_rows = of.node().n_rows - nodes.params.min_samples_leaf;
    most_weight = of.node().weight - (nodes.params.has_limits ? nodes.limits(of.node()).min_weight : 0);
    n_bits = max(LEAST_PACKING_BITS, min(min(MOST_PACKING_BITS, of.count - 1), PACKING_STEP_BITS - bit_length(of.count)));
  }

  // Whether a category leaves too little for the other side, wherever it goes.
  __device__ bool is_too_large(int category) const {
    bool too_large = segment.rows(category) > most_rows || segment.sum(WEIGHT_LINE, category) > most_weight;
    for (int channel = 0; segment.job.forbids_splits && channel < segment.width(); channel++)
      too_large |= segment.total(channel) && segment.sum(CHANNEL_LINES + channel, category) == segment.total(channel);
    return too_large;
  }

  // Calls `visit(category, goes_left)` for each category of a packing.
  template <class Visit> __device__ void pack(int packing, Visit visit) const {
    const int* by_size = segment.part_of(segment.job.sorted, (int)segment.job.n_orders);
    const double node_mean = segment.node_mean(0);
    i64 left_rows = 0, left_weight = 0, right_rows = 0, right_weight = 0;
    for (int at = 0; at < segment.count; at++) {
      const int category = by_size[at];
      const i64 rows = segment.rows(category), weight = segment.sum(WEIGHT_LINE, category);
      const bool flips = at <= n_bits ? packing << 1 >> at & 1 : packing % 2 && scramble((u64)packing, (u64)at) % 4 == 0;
      bool goes_left = (segment.sort_mean(0, category) < node_mean) != flips;
      if ((goes_left ? left_rows : right_rows) + rows > most_rows || (goes_left ? left_weight : right_weight) + weight > most_weight)
        goes_left = !goes_left;
      if (goes_left) left_rows += rows, left_weight += weight;
      else right_rows += rows, right_weight += weight;
      visit(category, goes_left);
    }
  }
};

// A warp for each searched segment. If no order has an allowed split, a packing starts the first trial.
KERNEL pack_sides(Level level, Reordering job) {
  if (warp_index() >= *job.n_searched) return;
  const Segment segment(level, job, job.searched[warp_index()]);
  if (__any_sync(ALL_LANES, lane_index() < segment.n_orders() && segment.trial(lane_index()).key)) return;
  const Packer packer(segment);
  bool is_hopeless = 2 * packer.most_weight < segment.node().weight;
  for (int category = lane_index(); category < segment.count; category += WARP) is_hopeless |= packer.is_too_large(category);
  if (__any_sync(ALL_LANES, is_hopeless)) return;

  Choice best;
  for (int first = 0; first < 1 << packer.n_bits && !(best.key && first % PACKINGS_PER_ROUND == 0); first += WARP) {
    const int packing = first + lane_index();
    auto left_of = [&](int line) {
      i64 left = 0;
      packer.pack(packing, [&](int category, bool goes_left) { left += goes_left ? segment.sum(line, category) : 0; });
      return left;
    };
    best.offer(segment.score_key(true, left_of), packing);
    best.join_lanes();
  }
  __syncwarp();
  if (!best.key || lane_index()) return;
  i64 left_rows = 0;
  packer.pack(best.number, [&](int category, bool goes_left) {
    segment.part_of(job.goes_left, 0)[category] = goes_left;
    left_rows += goes_left ? segment.rows(category) : 0;
  });
  segment.trial(0) = {best.key, left_rows};
}
