// The best subset of a few categories, and a good one of many. The twin of gpu_dtree/backends/cpu/subsets.py,
// which describes the search.
#include "runs.cuh"
#include "scan.cuh"

// Among more categories, a few moves change too little to pay.
constexpr int MAX_MOVED_CATEGORIES = 256;
constexpr int MAX_MOVES = 32;

// Near a limit, one category cannot move alone. So two may move together, if a segment's orders times its
// categories squared are at most this.
constexpr int MAX_PAIRS = 4096;

// Each run tries its share of its segment's subsets: in a thread, or in a warp if it is one of `busy_runs`.
// Bit i of a subset says whether category i goes left. The last category never does.
KERNEL enumerate(Level level, Reordering job, i64 by_warp) {
  const int lanes = by_warp ? WARP : 1, lane = by_warp ? lane_index() : 0, n_items = by_warp ? *job.n_busy : job.n_runs(level);
  for (i64 item = by_warp ? warp_index() : thread_index(); item < n_items; item += (i64)gridDim.x * (BLOCK / lanes)) {
    const int run = by_warp ? job.busy_runs[item] : (int)item;
    const Segment segment(level, job, job.segment[run]);
    if (segment.method() != ENUMERATE || segment.is_busy() != (bool)by_warp) continue;
    Choice best;
    for (int subset = 1 + run - segment.first + lane * segment.count; subset < 1 << (segment.count - 1); subset += lanes * segment.count) {
      auto left_of = [&](int line) {
        i64 left = 0;
        for (int bits = subset; bits; bits &= bits - 1) left += segment.sum(line, __ffs(bits) - 1);
        return left;
      };
      best.offer(segment.score_key(true, left_of), subset);
    }
    if (by_warp) best.join_lanes();
    if (lane == 0) job.keys[run] = best.key, job.best_subset[run] = best.number;
  }
}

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
