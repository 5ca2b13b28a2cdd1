// The passes over entries that gpu_dtree/backends/nominal.py needs: find the runs, add them up, move them.
#include "node.cuh"

// Some slots, laid end to end. An index is `slot number * n_rows + position`.
struct Strip {
  Lists lists;
  const int* slots;
  i64 n_slots, n_rows;

  __device__ u32 entry(i64 index) const { return lists.at(slots[(u32)index / (u32)n_rows])[(u32)index % (u32)n_rows]; }
};

// Where a slot holds a list that is not nominal, the whole node is one run. `drawn` may be null.
KERNEL mark_runs(Level level, Strip strip, const int* drawn, const bool* is_nominal, bool* starts_run) {
  const i64 position = thread_index();
  if (position >= level.n_rows) return;
  const int node = level.node_of[position];
  for (i64 number = 0; number < strip.n_slots; number++) {
    const int slot = strip.slots[number], list = drawn ? drawn[node * strip.lists.count + slot] : slot;
    const bool starts_level = is_nominal[list] && strip.lists.at(slot)[position] >= NEW_VALUE;
    starts_run[number * level.n_rows + position] = starts_level || position == level.start[node];
  }
}

// The runs between `edges[0]` and `edges[n_runs]`. `sums` is (1 + channels, runs), and starts at 0.
KERNEL add_up_runs(Level level, Strip strip, const i64* edges, i64 n_runs, i64* sums) {
  Owners<ITEMS> runs;
  u32 entries[ITEMS];
#pragma unroll
  for (int item = 0; item < ITEMS; item++) {
    const i64 index = edges[0] + striped(item);
    runs.of[item] = index < edges[n_runs] ? find_stretch(edges, n_runs, index) : -1;
    entries[item] = runs.of[item] < 0 ? 0u : strip.entry(index);
  }
  runs.compare();
  runs.fold<Add>([&](int item) { return level.mass_of(entries[item]); }, [&](int run) { return sums + run; });
  for (int output = 0; output < level.nodes.outputs(); output++) {
#if KIND == CLASSES
#pragma unroll
    for (int item = 0; item < ITEMS; item++) {
      i64* of_class = sums + (1 + level.class_of(entries[item], output)) * n_runs;
      add_mass(runs.of[item] < 0 ? nullptr : of_class + runs.of[item], level.mass_of(entries[item]));
    }
#else
    runs.fold<Add>([&](int item) { return level.amount_of(entries[item], output); },
                   [&](int run) { return sums + (1 + output) * n_runs + run; });
#endif
  }
}

// Copies each run to its new start, in `copies`: a list for each of the strip's slots.
KERNEL move_runs(Strip strip, const i64* edges, const i64* new_starts, i64 n_runs, u32* copies) {
  const i64 index = thread_index();
  if (index >= edges[n_runs]) return;
  const int run = find_stretch(edges, n_runs, index);
  const u32 to = (u32)(new_starts[run] + index - edges[run]), n_rows = (u32)strip.n_rows;
  copies[to / n_rows * strip.lists.pitch + to % n_rows] = strip.entry(index) | (index == edges[run] ? NEW_VALUE : 0u);
}
