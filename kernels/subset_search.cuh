// A good subset of too many categories to try them all: a kernel for each of the three steps that its twin,
// gpu_dtree/backends/cpu/subset_search.py, describes.
#pragma once
#include "runs.cuh"
#include "scan.cuh"

// Among more categories, a few moves change too little to pay.
constexpr int MAX_MOVED_CATEGORIES = 256;
constexpr int MAX_MOVES = 32;

// Near a limit, one category cannot move alone. So two may move together, if a segment's orders times its
// categories squared are at most this.
constexpr int MAX_PAIRS = 4096;

// Powers of two: the packings of one round and of all rounds, and what packings times categories stay below.
constexpr int LEAST_PACKING_BITS = 5;
constexpr int MOST_PACKING_BITS = 15;
constexpr int PACKING_STEP_BITS = 22;
static_assert(1 << LEAST_PACKING_BITS == WARP, "a round has a packing for each lane");

// A thread for each run of each order scores the split before it. `progress` has a ticket counter, and then
// (orders, lines, blocks).
KERNEL score_orders(Level level, Reordering job, u64* progress) {
  __shared__ int block_width;
  if (threadIdx.x == 0) block_width = 0;
  const u32 ticket = take_ticket(progress), n_orders = (u32)job.n_orders, block = ticket / n_orders, n_blocks = gridDim.x / n_orders;
  const int order = (int)(ticket % n_orders), run = (int)(block * BLOCK + threadIdx.x), n_runs = job.n_runs(level);
  if (run - (int)threadIdx.x >= n_runs) return;
  const Segment segment(level, job, job.segment[min(run, n_runs - 1)]);
  const int at = run - segment.first, n_lines = CHANNEL_LINES + level.nodes.channels();
  const bool is_active = run < n_runs && segment.method() == SEARCH && order < segment.n_orders();
  if (is_active && (at == 0 || threadIdx.x == 0)) atomicMax(&block_width, segment.width());
  __syncthreads();

  // No sum passes through this block in a line that it does not scan.
  auto progress_of = [&](int line) { return progress + 1 + ((i64)order * n_lines + line) * n_blocks; };
  for (int line = (block_width ? CHANNEL_LINES + block_width : 0) + threadIdx.x; line < n_lines; line += BLOCK)
    atomicExch(progress_of(line) + block, WHOLE_PREFIX);
  if (!block_width) return;

  const int category = is_active ? segment.part_of(job.sorted, order)[at] : 0, own_lines = is_active ? CHANNEL_LINES + segment.width() : 0;
  auto left_of = [&](int line) {
    const u64 own = (line < own_lines ? (u64)segment.sum(line, category) : 0) | (at ? 0 : SegmentedSum::RESTART);
    const u64 before = scan_threads<SegmentedSum>(own, progress_of(line), block);
    return at ? (i64)(before & ~SegmentedSum::RESTART) : 0;
  };
  const u64 key = segment.score_key(is_active, left_of, block_width);
  if (is_active) segment.part_of(job.keys, order)[at] = key;
  Segments<1> owner = {{is_active ? segment.record().first_trial + order : -1}, false};
  owner.compare();
  owner.reduce<Max>([&](int) { return key; }, [&](int trial) { return &job.trials[trial].key; });
}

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
  for (int packing = lane_index(); !best.key && packing < 1 << packer.n_bits; packing += WARP) {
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

// A warp for each trial. Among n categories, move m takes category m % n across, and with it the one m / n
// further on.
KERNEL improve(Level level, Reordering job) {
  if (warp_index() >= *job.n_searched * job.n_orders) return;
  const Segment segment(level, job, job.searched[warp_index() / job.n_orders]);
  const int order = (int)(warp_index() % job.n_orders), count = segment.count;
  Trial trial = segment.trial(order);
  if (!trial.key || count > MAX_MOVED_CATEGORIES) return;

  bool* goes_left = segment.part_of(job.goes_left, order);
  if (!trial.left_rows) {
    Choice prefix;
    for (int at = lane_index(); at < count; at += WARP) prefix.offer(segment.part_of(job.keys, order)[at], at);
    prefix.join_lanes();
    for (int at = lane_index(); at < count; at += WARP) goes_left[segment.part_of(job.sorted, order)[at]] = at < prefix.number;
  }
  __syncwarp();
  auto left_sum = [&](int line) {
    i64 left = 0;
    for (int category = lane_index(); category < count; category += WARP) left += goes_left[category] ? segment.sum(line, category) : 0;
    return warp_sum(left);
  };
  auto change = [&](int line, int category) { return goes_left[category] ? -segment.sum(line, category) : segment.sum(line, category); };

  const int n_moves = job.is_limited && segment.n_orders() * count * count <= MAX_PAIRS ? count * count : count;
  for (int round = 0; round < MAX_MOVES; round++) {
    Choice best;
    for (int move = lane_index(); move - lane_index() < n_moves; move += WARP) {
      const int one = move % count, other = one + move / count;
      const bool exists = move < n_moves && other < count && !segment.is_rare(one) && !segment.is_rare(other);
      if (!__any_sync(ALL_LANES, exists)) continue;
      auto left_of = [&](int line) { return left_sum(line) + change(line, one) + (exists && other != one ? change(line, other) : 0); };
      best.offer(segment.score_key(exists, left_of, segment.width()), move);
    }
    best.join_lanes();
    if (best.key <= trial.key) break;
    trial.key = best.key;
    const int one = best.number % count, other = one + best.number / count;
    __syncwarp();
    if (lane_index() == 0) goes_left[one] = !goes_left[one];
    if (lane_index() == 0 && other != one) goes_left[other] = !goes_left[other];
    __syncwarp();
  }
  trial.left_rows = left_sum(ROWS_LINE);
  if (lane_index() == 0) segment.trial(order) = trial;
}
