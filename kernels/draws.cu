// The lists that each node drew, for `max_features`.
#include "entries.cuh"

// Copies the drawn lists into slots, so that the search reads those alone. `drawn` is (nodes, slots).
KERNEL gather_drawn(Lists lists, const int* node_of, i64 n_rows, const int* drawn, i64 n_slots, u32* slots, i64 pitch) {
  const i64 position = thread_index();
  if (position >= n_rows) return;
  const int* of_node = drawn + node_of[position] * n_slots;
#pragma unroll 4
  for (i64 slot = 0; slot < n_slots; slot++) slots[slot * pitch + position] = __ldg(lists.at(of_node[slot]) + position);
}

// `asked` is each node's row in `drawn` and `varies`, or -1. `varies` starts false.
KERNEL mark_varying(Lists lists, const int* node_of, i64 n_rows, const int* asked, const int* drawn, i64 n_slots, bool* varies) {
  const i64 position = thread_index();
  if (position == 0 || position >= n_rows || node_of[position] != node_of[position - 1]) return;
  const i64 first = asked[node_of[position]] * n_slots;
  for (i64 at = first; first >= 0 && at < first + n_slots; at++)
    if (!varies[at] && __ldg(lists.at(drawn[at]) + position) >= NEW_VALUE) varies[at] = true;
}
