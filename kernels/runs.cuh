// The runs and segments of nominal columns, which gpu_dtree/backends/nominal.py defines, and the scores of
// their subsets. The twin of gpu_dtree/backends/cpu/segments.py.
//
// copy   a line of `Candidates::reordered`. Each node has at most one of its nominal candidates in it.
// place  a position in a batch of copies that are laid end to end.
// line   one of a run's sums: its rows, its weight, and then its channels. Classes come heaviest first.
// order  a segment's runs, sorted by their mean in one channel.
#pragma once
#include "search.cuh"

constexpr int MAX_ENUMERATED_CATEGORIES = 12;
constexpr int LEAST_BUSY_CATEGORIES = 8;  // so many have enough subsets to give each run a warp
constexpr int MAX_ORDERINGS = 8;

// A segment keeps at most this many sums of classes for each of its rows, and takes the classes beyond
// that as one. It is above MAX_ENUMERATED_CATEGORIES, so enumeration sees every class.
constexpr int SUMS_PER_ROW = 16;

constexpr int ROWS_LINE = 0, WEIGHT_LINE = 1, CHANNEL_LINES = 2;
constexpr int FIRST_STORED_LINE = WEIGHTING == UNWEIGHTED ? CHANNEL_LINES : WEIGHT_LINE;

// Which of 32 places start a run.
struct alignas(8) RunBits {
  u32 starts, n_before;
};

struct SegmentRecord {
  i64 first_sum;
  int width;        // its channels
  int first_trial;  // if it is searched
};

// The search that starts from one order.
struct Trial {
  u64 key;        // of its best score
  i64 left_rows;  // 0 until its sides are in `goes_left`
};

// A batch of copies that is being reordered. gpu_dtree/backends/cuda/nominal_scratch.py sizes the arrays.
struct Reordering {
  Candidates candidates;
  i64 first_copy, n_copies;
  i64 most_runs;  // the host knows only this bound, and so need not wait
  i64 n_orders;   // with limits, one more sorts the runs by size
  i64 min_samples_category, is_limited, forbids_splits;
  // For the whole level:
  int* column;         // (copies, nodes): one more than the sorted column, or 0 for none
  int* class_rank;     // (nodes, classes)
  i64* ranked_totals;  // (nodes, ranks)
  int* n_present;      // by node: the classes that it has
  // By segment, as (copies, nodes):
  int* first_run;  // and then the number of runs
  SegmentRecord* records;
  // By run:
  RunBits* run_bits;  // by place / 32
  int* edges;         // its first place, and then the number of places
  int* segment;
  int* new_start;     // the position that it moves to
  i64* sums;          // zeros; (stored lines, runs) for each segment in turn
  u64* keys;          // (orders, runs): what to sort by, and later the keys of scores
  int* best_subset;
  int* sorted;        // (orders, runs): each segment's categories in order
  bool* goes_left;    // (orders, runs)
  // Of the segments that have many subsets to enumerate:
  int* n_busy;  // zero
  int* busy_runs;
  // For the segments that are searched:
  int* n_searched;  // zero
  int* searched;
  Trial* trials;    // zeros; (searched, orders)

  __device__ int n_segments(const Level& level) const { return (int)(n_copies * level.nodes.count); }
  __device__ int n_runs(const Level& level) const { return first_run[n_segments(level)]; }
  __device__ int column_of(const Level& level, int of_segment) const { return column[first_copy * level.nodes.count + of_segment] - 1; }

  __device__ int run_at(u32 place) const {
    const RunBits bits = run_bits[place / WARP];
    return (int)bits.n_before + __popc(bits.starts << (WARP - 1 - place % WARP)) - 1;
  }
};

enum Method { KEEP_ORDER, SORT_BY_MEAN, ENUMERATE, SEARCH };

// The runs of one node in one copy. They are its categories, numbered from 0 in the order of their codes.
struct Segment {
  const Level& level;
  const Reordering& job;
  int number, node_number, first, count;

  __device__ Segment(const Level& in, const Reordering& of, int at)
      : level(in), job(of), number(at), node_number(at % (int)in.nodes.count), first(of.first_run[at]),
        count(of.first_run[at + 1] - first) {}

  __device__ const Node& node() const { return level.nodes[node_number]; }
  __device__ SegmentRecord& record() const { return job.records[number]; }
  __device__ int width() const { return TARGET == MULTICLASS ? record().width : level.nodes.channels(); }
  __device__ int n_orders() const { return min(width(), MAX_ORDERINGS); }
  __device__ Trial& trial(int order) const { return job.trials[record().first_trial + order]; }
  template <class T> __device__ T* part_of(T* by_order, int order) const { return by_order + order * job.most_runs + first; }

  __device__ Method method() const {
    const bool one_channel = TARGET != MULTICLASS && ONE_OUTPUT;
    if (count < (one_channel ? 2 : 3)) return KEEP_ORDER;
    if (one_channel && (count == 2 || !job.is_limited)) return SORT_BY_MEAN;
    return count <= MAX_ENUMERATED_CATEGORIES ? ENUMERATE : SEARCH;
  }

  __device__ bool is_busy() const { return method() == ENUMERATE && count >= LEAST_BUSY_CATEGORIES; }

  __device__ bool has_order(int order) const {
    return method() == SEARCH ? order < n_orders() || order == job.n_orders : method() == SORT_BY_MEAN && order == 0;
  }

  __device__ i64* stored(int line, int category) const {
    return job.sums + record().first_sum + (i64)(line - FIRST_STORED_LINE) * count + category;
  }
  __device__ int rows(int category) const { return job.edges[first + category + 1] - job.edges[first + category]; }
  __device__ i64 sum(int line, int category) const { return line < FIRST_STORED_LINE ? rows(category) : *stored(line, category); }

  __device__ i64 total(int channel) const {
    return TARGET == MULTICLASS ? job.ranked_totals[node_number * level.nodes.params.n_channels + channel] : node().totals()[channel];
  }
  __device__ double node_mean(int channel) const { return (double)total(channel) / (double)node().weight; }
  __device__ bool is_rare(int category) const { return count > MAX_ENUMERATED_CATEGORIES && rows(category) < job.min_samples_category; }

  __device__ double sort_mean(int channel, int category) const {
    return is_rare(category) ? node_mean(channel) : (double)sum(CHANNEL_LINES + channel, category) / (double)sum(WEIGHT_LINE, category);
  }

  // The key of a split's score; 0 if it is not allowed, or not `wanted`. It calls `left_of(line)` once for
  // each line in turn. If that is a collective call, every thread must give the same `shared_width`, which
  // is at least its own width.
  template <class Left> __device__ u64 score_key(bool wanted, Left left_of, int shared_width = 0) const {
    const NodeTable& nodes = level.nodes;
    const int left_rows = (int)left_of(ROWS_LINE);
    const Weight left_weight = WEIGHTING == UNWEIGHTED ? left_rows : (Weight)left_of(WEIGHT_LINE);
    wanted = wanted && is_allowed(nodes, node(), left_rows, left_weight, 0, 0);
    const int own_width = wanted ? width() : 0;
#if TARGET == MULTICLASS
    const ClassTerm term(nodes, node());
    Terms left_terms = {}, right_change = Terms{} - Terms{node().terms_high, node().terms_low};
    auto add = [&](i64 left, i64 whole) { left_terms += term((Weight)left), right_change += term((Weight)(whole - left)); };
    i64 rest_left = left_weight, rest = node().weight;
    for (int channel = 0; channel < max(own_width, shared_width); channel++) {
      const i64 left = left_of(CHANNEL_LINES + channel);
      if (channel >= own_width) continue;
      add(left, total(channel));
      if (ONE_OUTPUT) rest_left -= left, rest -= total(channel);
    }
    if (!wanted) return 0;
    if (ONE_OUTPUT && rest) add(rest_left, rest);
    return key_of_score(ClassScore(node(), term, left_terms, right_change, left_weight).exact());
#else
    double terms = 0;
    for (int channel = 0; channel < max(own_width, shared_width); channel++) {
      const Sum left = (Sum)left_of(CHANNEL_LINES + channel);
      if (wanted) terms += exact_term(node(), channel, nodes.factor(node(), channel), left, left_weight);
    }
    return wanted ? key_of_score(Criterion::finish(terms, left_weight, (Weight)node().weight)) : 0;
#endif
  }
};

// The greatest key so far, and the least number that has it.
struct Choice {
  u64 key = 0;
  int number = 0;

  __device__ void offer(u64 other_key, int other) {
    if (other_key > key || (other_key == key && other < number)) key = other_key, number = other;
  }

  // Every lane gets the warp's choice. All 32 lanes must call it.
  __device__ void join_lanes() {
#pragma unroll
    for (int step = WARP / 2; step; step /= 2) offer(__shfl_xor_sync(ALL_LANES, key, step), __shfl_xor_sync(ALL_LANES, number, step));
  }
};
