// The passes over sorted columns that gpu_dtree/backends/nominal.py needs: find the runs, add them up, move them.
#include "level.cuh"

// Some candidates, laid end to end. A place is `number in the batch * rows + position`.
struct ColumnBatch {
  Candidates candidates;
  const int* members;
  i64 count;
};

__device__ inline u32 index_at(const Level& level, const ColumnBatch& batch, i64 place) {
  const u32 n_rows = (u32)level.rows.count, position = (u32)place % n_rows;
  return batch.candidates.indices(level.rows.node[position], batch.members[(u32)place / n_rows])[position];
}

// Where a node's candidate is not nominal, the whole node is one run.
KERNEL mark_runs(Level level, ColumnBatch batch, bool* starts_run) {
  const i64 position = thread_index();
  if (position >= level.rows.count) return;
  const int node = level.rows.node[position];
  for (i64 number = 0; number < batch.count; number++) {
    const i64 place = number * level.rows.count + position;
    const bool is_nominal = batch.candidates.info(node, batch.members[number]).nominal >= 0;
    starts_run[place] = position == level.start[node] || (is_nominal && index_at(level, batch, place) >= NEW_VALUE);
  }
}

// The runs between `edges[0]` and `edges[n_runs]`. `sums` is (1 + channels, runs), and starts at 0.
KERNEL add_up_runs(Level level, ColumnBatch batch, const i64* edges, i64 n_runs, i64* sums) {
  Segments<ITEMS> runs;
  u32 indices[ITEMS];
#pragma unroll
  for (int item = 0; item < ITEMS; item++) {
    const i64 place = edges[0] + striped(item);
    runs.of[item] = place < edges[n_runs] ? (int)first_above(edges, n_runs, place) - 1 : -1;
    indices[item] = runs.of[item] < 0 ? 0u : index_at(level, batch, place);
  }
  runs.compare();
  runs.reduce<Add>([&](int item) { return level.weight_of(indices[item]); }, [&](int run) { return sums + run; });
  for (int output = 0; output < level.nodes.outputs(); output++) {
#if TARGET == MULTICLASS
#pragma unroll
    for (int item = 0; item < ITEMS; item++) {
      i64* of_class = sums + (1 + level.class_of(indices[item], output)) * n_runs;
      add_weight(runs.of[item] < 0 ? nullptr : of_class + runs.of[item], level.weight_of(indices[item]));
    }
#else
    runs.reduce<Add>([&](int item) { return level.addend_of(indices[item], output); },
                     [&](int run) { return sums + (1 + output) * n_runs + run; });
#endif
  }
}

// Copies each run to its new start, in `copies`: a column for each member of the batch.
KERNEL move_runs(Level level, ColumnBatch batch, const i64* edges, const i64* new_starts, i64 n_runs, u32* copies) {
  const i64 place = thread_index();
  if (place >= edges[n_runs]) return;
  const i64 run = first_above(edges, n_runs, place) - 1;
  const u32 to = (u32)(new_starts[run] + place - edges[run]), n_rows = (u32)level.rows.count;
  copies[to / n_rows * batch.candidates.columns.pitch + to % n_rows] = index_at(level, batch, place) | (place == edges[run] ? NEW_VALUE : 0u);
}
