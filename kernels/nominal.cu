// Copies nominal columns with each node's categories in the order to split them in. The twin of
// gpu_dtree/backends/cpu/nominal.py; runs.cuh has the words.
//
// 1. list_columns, rank_classes    once a level; the rest is once for each batch of copies.
// 2. find_runs, plan_segments, add_up_runs
// 3. make_sort_keys, merge_runs    sort each segment by mean.
// 4. subsets.cu and packing.cu     where that is not exact.
// 5. place_runs, move_runs
//
// Nearly every kernel has a thread for each place or run, so the work is even whatever the segments' sizes.
#include "float_order.cuh"
#include "runs.cuh"
#include "scan.cuh"

// A thread for each candidate of each node.
KERNEL list_columns(Level level, Reordering job) {
  const i64 node = thread_index() % level.nodes.count, candidate = thread_index() / level.nodes.count;
  if (candidate >= job.candidates.count) return;
  const int column = job.candidates.column(node, (int)candidate);
  if (job.candidates.columns.info[column].nominal >= 0)
    job.column[job.candidates.copy(column, (int)candidate) * level.nodes.count + node] = column + 1;
}

// A thread for each class of each node.
KERNEL rank_classes(Level level, Reordering job) {
  const i64 n_classes = level.nodes.channels(), node = thread_index() / n_classes, label = thread_index() % n_classes;
  if (node >= level.nodes.count) return;
  const i64 *totals = level.nodes[node].totals(), own = totals[label];
  if (!own) return;
  int rank = 0, n_present = 0;
  for (int other = 0; other < n_classes; other++)
    rank += totals[other] > own || (totals[other] == own && other < label), n_present += totals[other] > 0;
  job.class_rank[thread_index()] = rank, job.ranked_totals[node * n_classes + rank] = own;
  if (rank == 0) job.n_present[node] = n_present;
}

struct Place {
  int position, segment;
  bool starts_segment, is_nominal;
  u32 index;  // the sorted index, if it is nominal

  __device__ Place(const Level& level, const Reordering& job, u32 place) : position((int)(place % (u32)level.rows.count)) {
    const int node = level.rows.node[position];
    segment = (int)(place / (u32)level.rows.count * level.nodes.count) + node, starts_segment = position == level.start[node];
    const int column = job.column_of(level, segment);
    is_nominal = column >= 0, index = is_nominal ? job.candidates.columns[column][position] : 0u;
  }
};

// Where a node has no column in a copy, its segment is one run.
KERNEL find_runs(Level level, Reordering job, u64* progress) {
  const u32 block = take_ticket(progress);
  const i64 n_places = job.n_copies * level.rows.count;
  u32 starts[ITEMS], n_starts = 0;
#pragma unroll
  for (int item = 0; item < ITEMS; item++) {
    const Place place(level, job, (u32)min(striped(item, block), n_places - 1));
    starts[item] = __ballot_sync(ALL_LANES, striped(item, block) < n_places && (place.starts_segment || place.index >= NEW_VALUE));
    n_starts += __popc(starts[item]);
  }
  u32 n_before = (u32)scan_warps<Add>(n_starts, progress + 1, block);
#pragma unroll
  for (int item = 0; item < ITEMS; n_before += __popc(starts[item++])) {
    const i64 at = striped(item, block);
    if (lane_index() == 0 && at < n_places) job.run_bits[at / WARP] = {starts[item], n_before};
    if (at == n_places - 1) {
      const int n_runs = (int)n_before + __popc(starts[item]);
      job.first_run[job.n_segments(level)] = n_runs, job.edges[n_runs] = (int)n_places;
    }
    if (!(starts[item] >> lane_index() & 1)) continue;
    const Place place(level, job, (u32)at);
    const int run = (int)n_before + __popc(starts[item] & lanes_below());
    job.edges[run] = (int)at, job.segment[run] = place.segment;
    if (place.starts_segment) job.first_run[place.segment] = run;
  }
}

// A thread for each segment finds room for its sums and its trials.
KERNEL plan_segments(Level level, Reordering job, u64* progress) {
  const u32 block = take_ticket(progress);
  const int number = (int)(block * BLOCK + threadIdx.x);
  const Segment segment(level, job, min(number, job.n_segments(level) - 1));
  i64 width = TARGET == MULTICLASS ? job.n_present[segment.node_number] : level.nodes.channels();
  if (TARGET == MULTICLASS && ONE_OUTPUT) width = min(width, SUMS_PER_ROW * segment.node().n_rows / segment.count);
  const i64 n_sums = segment.method() == KEEP_ORDER ? 0 : (CHANNEL_LINES + width - FIRST_STORED_LINE) * segment.count;
  const i64 first_sum = (i64)scan_threads<Add>((u64)n_sums, progress + 1, block);
  if (number != segment.number) return;
  if (segment.is_busy()) {
    int* listed = job.busy_runs + atomicAdd(job.n_busy, segment.count);
    for (int category = 0; category < segment.count; category++) listed[category] = segment.first + category;
  }
  int searched = 0;
  if (segment.method() == SEARCH) job.searched[searched = atomicAdd(job.n_searched, 1)] = number;
  segment.record() = {first_sum, (int)width, searched * (int)job.n_orders};
}

// A thread for each place.
KERNEL add_up_runs(Level level, Reordering job) {
  const i64 n_places = job.n_copies * level.rows.count;
  const u32 at = (u32)min(thread_index(), n_places - 1);
  const Place place(level, job, at);
  const Segment segment(level, job, place.segment);
  const bool counts = thread_index() < n_places && segment.method() != KEEP_ORDER;
  if (!__any_sync(ALL_LANES, counts)) return;
  const int run = job.run_at(at), category = run - segment.first;

  // The last of the lanes in a run adds their sum.
  const int reach = min(lane_index(), (int)at - job.edges[run]);
  const bool is_last = counts && (lane_index() == WARP - 1 || (int)at + 1 == job.edges[run + 1]);
  auto add = [&](int line, auto addend) {
    const auto sum = segmented_scan(addend, reach);
    if (is_last && sum) atomicAdd((u64*)segment.stored(line, category), (u64)sum);
  };
  const Weight weight = counts ? level.weight_of(place.index) : 0;
  if (WEIGHTING != UNWEIGHTED) add(WEIGHT_LINE, weight);
  for (int output = 0; output < level.nodes.outputs(); output++) {
#if TARGET == MULTICLASS
    const int rank = counts ? job.class_rank[segment.node_number * level.nodes.params.n_channels + level.class_of(place.index, output)] : 0;
    add_weight(counts && rank < segment.width() ? segment.stored(CHANNEL_LINES + rank, category) : nullptr, weight);
#else
    add(CHANNEL_LINES + output, counts ? level.addend_of(place.index, output) : 0);
#endif
  }
}

// Calls `work(segment, order, offset in the segment)`, in a thread for each run of each order that exists.
template <class Work> __device__ inline void in_each_order(const Level& level, const Reordering& job, Work work) {
  const int order = (int)(thread_index() / job.most_runs), run = (int)(thread_index() % job.most_runs);
  if (order >= job.n_orders + job.is_limited || run >= job.n_runs(level)) return;
  const Segment segment(level, job, job.segment[run]);
  if (segment.has_order(order)) work(segment, order, run - segment.first);
}

KERNEL make_sort_keys(Level level, Reordering job, int* unsorted) {
  in_each_order(level, job, [&](const Segment& segment, int order, int category) {
    const int size_line = level.nodes.params.min_weight_fraction > 0 ? WEIGHT_LINE : ROWS_LINE;
    segment.part_of(job.keys, order)[category] =
        order < job.n_orders ? key_of_double(segment.sort_mean(order, category)) : ~(u64)segment.sum(size_line, category);
    segment.part_of(unsorted, order)[category] = category;
  });
}

// One pass of a stable merge sort of every segment: sorted pieces of `length` become ones of `merged_length`.
// A category's new place is the number that come before it in each of the pieces.
KERNEL merge_runs(Level level, Reordering job, const int* source, int* target, i64 length, i64 merged_length) {
  in_each_order(level, job, [&](const Segment& segment, int order, int at) {
    const u64* keys = segment.part_of(job.keys, order);
    const int *categories = segment.part_of(source, order), own = categories[at];
    const int first = at - at % (int)merged_length, stop = min(segment.count, first + (int)merged_length);
    const u64 own_key = keys[own];
    int place = first;
    for (int piece = first; piece < stop; piece += (int)length) {
      int low = piece, high = min(stop, piece + (int)length);
      while (low < high) {
        const int middle = (low + high) / 2, other = categories[middle];
        if (keys[other] < own_key || (keys[other] == own_key && other < own)) low = middle + 1;
        else high = middle;
      }
      place += low - piece;
    }
    segment.part_of(target, order)[place] = own;
  });
}

// The category at an offset in its segment's chosen order, and the side that it goes to.
struct Placement {
  int category, left_rows = 0;  // of the segment
  bool goes_left = false;

  __device__ Placement(const Segment& segment, int at) : category(at) {
    const Reordering& job = segment.job;
    Choice best;
    if (segment.method() == SORT_BY_MEAN) {
      category = job.sorted[segment.first + at];
    } else if (segment.method() == ENUMERATE) {
      for (int run = segment.first; run < segment.first + segment.count; run++) best.offer(job.keys[run], job.best_subset[run]);
      for (int bits = best.number; bits; bits &= bits - 1) left_rows += segment.rows(__ffs(bits) - 1);
      goes_left = best.number >> at & 1;
    } else if (segment.method() == SEARCH) {
      for (int order = 0; order < segment.n_orders(); order++) best.offer(segment.trial(order).key, order);
      category = segment.part_of(job.sorted, best.number)[at], left_rows = (int)segment.trial(best.number).left_rows;
      goes_left = left_rows && segment.part_of(job.goes_left, best.number)[category];
    }
  }
};

// A thread for each run. A stable partition of each segment's order, by one scan of both sides' rows.
KERNEL place_runs(Level level, Reordering job, u64* progress) {
  constexpr int ROW_BITS = 30;
  const u32 block = take_ticket(progress);
  const int n_runs = job.n_runs(level), run = min((int)(block * BLOCK + threadIdx.x), n_runs - 1);
  if ((int)(block * BLOCK) >= n_runs) return;
  const Segment segment(level, job, job.segment[run]);
  const Placement placed(segment, run - segment.first);
  const bool exists = run == (int)(block * BLOCK + threadIdx.x), is_first = run == segment.first;
  const int shift = placed.goes_left ? ROW_BITS : 0;
  const u64 own = (u64)segment.rows(placed.category) << shift | (is_first ? SegmentedSum::RESTART : 0);
  const u64 before = scan_threads<SegmentedSum>(exists ? own : 0, progress + 1, block);
  const int side_start = level.start[segment.node_number] + (placed.goes_left ? 0 : placed.left_rows);
  if (exists) job.new_start[segment.first + placed.category] = side_start + (is_first ? 0 : (int)(before >> shift & ((1 << ROW_BITS) - 1)));
}

// A thread for each place.
KERNEL move_runs(Level level, Reordering job, u32* copies) {
  if (thread_index() >= job.n_copies * level.rows.count) return;
  const u32 at = (u32)thread_index();
  const Place place(level, job, at);
  const int run = job.run_at(at), offset = (int)at - job.edges[run];
  u32* copy = copies + (job.first_copy + at / (u32)level.rows.count) * job.candidates.columns.pitch;
  if (place.is_nominal) copy[job.new_start[run] + offset] = place.index | (offset ? 0u : NEW_VALUE);
  else if (job.edges[run + 1] - (int)at < SCORED_ITEMS) copy[place.position] = 0;  // the next node's first load takes it in
}
