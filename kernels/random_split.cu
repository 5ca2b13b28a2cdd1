// Each open node's best random split. The twin of gpu_dtree/backends/cpu/random_split.py.
//
// A *trial* is one candidate of one node. The table is read row by row, so neighbouring threads take the
// candidates of the same few rows: a tile, which ignores the borders between nodes.
//
// 1. find_ranges      each trial's least and greatest value
// 2. draw_thresholds
// 3. sum_left         each trial's left rows, weight and sums
// 4. score_trials
// 5. pick_trials      each node's record
// 6. take_sides       each row's side
#include "constraints.cuh"
#include "criterion.cuh"
#include "feature_sample.cuh"
#include "float_order.cuh"
#include "level.cuh"
#include "matrix.cuh"
#include "thresholds.cuh"

// Zeros at first.
struct RandomTrial {
  u64 inverted_least, greatest;  // maxima of `key_of_double`
  u64 has_missing, n_left;
  double threshold, score;
  // Then the left side's weight, and its sum for each channel.

  __device__ u64* left_weight() { return (u64*)(this + 1); }
  __device__ u64* left_sums() { return left_weight() + 1; }
};

// The trials of the nodes from `first_node` to `stop_node`, whose ids go from `first_id` to `stop_id`.
struct Trials {
  Matrix matrix;
  const ColumnInfo* info;  // by feature
  const int* sampled;      // (all nodes, count); null if candidate i is feature i
  i64 count;
  i64 first_node, stop_node, first_id, stop_id;
  i64 tile;
  u64* words;
  i64 trial_words;

  __device__ RandomTrial& of(i64 node, int candidate) const { return *(RandomTrial*)(words + ((node - first_node) * count + candidate) * trial_words); }
  __device__ int feature(i64 node, int candidate) const { return sampled ? sampled[node * count + candidate] : candidate; }
};

// One trial, with what it takes to read its values.
struct Reader {
  RandomTrial& trial;
  const Matrix& matrix;
  const int* rows;
  int feature;
  bool is_nominal;
  u64 bits;

  __device__ Reader(const Level& level, const Trials& trials, i64 node, int candidate)
      : trial(trials.of(node, candidate)), matrix(trials.matrix), rows(level.rows.row), feature(trials.feature(node, candidate)),
        is_nominal(trials.info[feature].order == BY_CATEGORY), bits(split_bits(level.nodes[node].key, feature)) {}

  __device__ double value(i64 id) const {
    const double value = as_double(matrix.at(__ldg(rows + id), feature));
    return is_nominal ? category_value(bits, value) : value;
  }

  // Once the threshold is drawn.
  __device__ bool missing_left() const { return trial.has_missing && bits & 1 && ~trial.inverted_least < trial.greatest; }
};

__device__ inline bool is_left(double value, double threshold, bool missing_left) { return value != value ? missing_left : value <= threshold; }

// Calls `visit(reader, first, stop)` for the ids that each node has in this thread's tile.
template <class Visit> __device__ inline void for_each_node(const Level& level, const Trials& trials, Visit visit) {
  const i64 start = trials.first_id + thread_index() / trials.count * trials.tile;
  if (start >= trials.stop_id) return;
  const int candidate = (int)(thread_index() % trials.count), end = (int)min(start + trials.tile, trials.stop_id);
  for (int first = (int)start, node = level.rows.node[first]; first < end; node++) {
    const int stop = min(end, level.start[node + 1]);
    visit(Reader(level, trials, node, candidate), first, stop);
    first = stop;
  }
}

KERNEL find_ranges(Level level, Trials trials) {
  for_each_node(level, trials, [&](const Reader& reader, int first, int stop) {
    double least = __longlong_as_double(0x7ffll << 52), greatest = -least;
    bool has_missing = false;
#pragma unroll 4
    for (int id = first; id < stop; id++) {
      const double value = reader.value(id);
      least = fmin(least, value), greatest = fmax(greatest, value), has_missing |= value != value;
    }
    Max::commit(&reader.trial.inverted_least, ~key_of_double(least));
    Max::commit(&reader.trial.greatest, key_of_double(greatest));
    if (has_missing) Max::commit(&reader.trial.has_missing, 1);
  });
}

// A thread for each trial. Where the values are all alike, only missing ones can go right.
KERNEL draw_thresholds(Level level, Trials trials) {
  const i64 node = trials.first_node + thread_index() / trials.count;
  if (node >= trials.stop_node) return;
  const Reader reader(level, trials, node, (int)(thread_index() % trials.count));
  const double least = double_of_key(~reader.trial.inverted_least), greatest = double_of_key(reader.trial.greatest);
  reader.trial.threshold = least < greatest ? draw_threshold(reader.bits, least, greatest) : __longlong_as_double(0x7ffll << 52);
}

KERNEL sum_left(Level level, Trials trials) {
#if TARGET == MULTICLASS
  __shared__ Weight few[FEW_CLASSES][BLOCK];  // each thread's own sums of the first classes
  const int n_few = min(level.nodes.channels(), FEW_CLASSES);
#endif
  for_each_node(level, trials, [&](const Reader& reader, int first, int stop) {
    RandomTrial& trial = reader.trial;
    const double threshold = trial.threshold;
    const bool missing_left = reader.missing_left();
    auto commit = [](u64* word, i64 sum) {
      if (sum) Add::commit(word, (u64)sum);
    };
    for (int output = 0; output < level.nodes.outputs(); output++) {
      int n_left = 0;
      Weight left_weight = 0;
#if TARGET == MULTICLASS
      for (int label = 0; label < n_few; label++) few[label][threadIdx.x] = 0;
#else
      Sum sum = 0;
#endif
#pragma unroll 4
      for (int id = first; id < stop; id++) {
        if (!is_left(reader.value(id), threshold, missing_left)) continue;
        const Weight weight = WEIGHTING == UNWEIGHTED ? 1 : __ldg(level.fixed_weight + id);
        n_left++, left_weight += weight;
#if TARGET == REGRESSION
        sum += __ldg(level.fixed_target + (i64)id * level.nodes.outputs() + output);
#elif TARGET == BINARY
        sum += __ldg(level.rows.target + id) * weight;
#else
        const int label = __ldg(level.rows.target + output * level.rows.count + id);
        if (label < FEW_CLASSES) few[label][threadIdx.x] += weight;
        else commit(trial.left_sums() + label, weight);
#endif
      }
#if TARGET == MULTICLASS
      for (int label = 0; label < n_few; label++) commit(trial.left_sums() + label, few[label][threadIdx.x]);
#else
      commit(trial.left_sums() + output, sum);
#endif
      if (output == 0) commit(&trial.n_left, n_left);
      if (output == 0 && WEIGHTING != UNWEIGHTED) commit(trial.left_weight(), left_weight);
    }
  });
}

// A thread for each trial. Without `has_sums`, a split that leaves enough on each side scores 0.
KERNEL score_trials(Level level, Trials trials, i64 has_sums) {
  const i64 number = trials.first_node + thread_index() / trials.count;
  if (number >= trials.stop_node) return;
  const int candidate = (int)(thread_index() % trials.count);
  RandomTrial& trial = trials.of(number, candidate);
  const Node& node = level.nodes[number];
  const Weight left_weight = (Weight)(WEIGHTING == UNWEIGHTED ? trial.n_left : *trial.left_weight());
  auto left_sum = [&](int channel) { return (i64)trial.left_sums()[channel]; };
  const i64 direction = has_sums ? trials.info[trials.feature(number, candidate)].direction : 0;
  if (!is_allowed(level.nodes, node, (int)trial.n_left, left_weight, (Sum)left_sum(0), direction)) trial.score = NO_SPLIT;
  else trial.score = has_sums ? score_of_sums(level.nodes, node, left_weight, left_sum) : 0.0;
}

// For a criterion that has no sums. `goes_left` is (candidates, ids).
KERNEL list_sides(Level level, Trials trials, bool* goes_left) {
  for_each_node(level, trials, [&](const Reader& reader, int first, int stop) {
    bool* own = goes_left + thread_index() % trials.count * level.rows.count;
    for (int id = first; id < stop; id++) own[id] = is_left(reader.value(id), reader.trial.threshold, reader.missing_left());
  });
}

// A thread for each node. Among equal scores, the greatest random bits win.
KERNEL pick_trials(Level level, Trials trials, Split* splits) {
  const i64 node = trials.first_node + thread_index();
  if (node >= trials.stop_node) return;
  auto rank = [&](int candidate) { return (u32)split_bits(level.nodes[node].key, trials.feature(node, candidate)); };
  int best = 0;
  double top = trials.of(node, 0).score;
  for (int candidate = 1; candidate < trials.count; candidate++) {
    const double score = trials.of(node, candidate).score;
    if (score > top || (score == top && rank(candidate) >= rank(best))) best = candidate, top = score;
  }
  const Reader reader(level, trials, node, best);
  const RandomTrial& trial = reader.trial;
  const ColumnInfo& info = trials.info[reader.feature];
  const i64 below = __double_as_longlong(trial.threshold), missing = 0x7ff8ll << 48;
  const i64 above = isinf(trial.threshold) ? missing : below + (below >> 63 | 1);
  splits[node] = {top < 0 ? -1 : reader.feature, reader.missing_left() ? MISSING_FIRST : info.order, info.direction, top, (i64)trial.n_left,
                  below, above, trial.has_missing ? missing : 0};
}

// A thread for each id.
KERNEL take_sides(Level level, Matrix matrix, const Split* splits, bool* goes_right) {
  const i64 id = thread_index();
  if (id >= level.rows.count) return;
  const int node = level.rows.node[id];
  const Split& split = splits[node];
  const int feature = max((int)split.feature, 0);
  double value = as_double(matrix.at(level.rows.row[id], feature));
  if (split.order == BY_CATEGORY) value = category_value(split_bits(level.nodes[node].key, feature), value);
  goes_right[id] = !is_left(value, __longlong_as_double(split.row_below), split.order == MISSING_FIRST);
}

// `faults` has zeros: whether each column has an infinite value, and then whether any value is missing.
KERNEL find_faults(Matrix matrix, u32* faults) {
  const i64 column = thread_index() % matrix.n_columns, first = thread_index() / matrix.n_columns * KEY_ROWS;
  bool has_missing = false, has_infinite = false;
  for (i64 row = first; row < min(first + KEY_ROWS, matrix.n_rows); row++) {
    const double value = as_double(matrix.at(row, column));
    has_missing |= value != value, has_infinite |= isinf(value);
  }
  if (has_infinite) faults[column] = 1;
  if (has_missing) faults[matrix.n_columns] = 1;
}

// As `find_varying` of sampling.cu, by comparing each row with the one before it.
KERNEL compare_rows(FeatureSample sample, Matrix matrix, Rows rows, i64 is_second_pass) {
  const i64 id = thread_index();
  if (id == 0 || id >= rows.count || rows.node[id] != rows.node[id - 1]) return;
  sample.note_changes(rows.node[id], is_second_pass, [&](int feature) {
    const double value = as_double(matrix.at(rows.row[id], feature)), before = as_double(matrix.at(rows.row[id - 1], feature));
    return value != before && (value == value || before == before);
  });
}
