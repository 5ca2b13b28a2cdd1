// How a stable partition counts rows, and passes a new-value bit on to the next row that a side keeps.
#pragma once
#include "common.cuh"

// What a segment of a column gives one side, in 31 bits:  | rows kept | a new value began after the last |
typedef u32 Side;

__device__ inline Side followed_by(Side first, Side then) { return then > 1 ? (first & ~1u) + then : first | then; }

// From a bit for each lane. Of two disjoint masks, the greater has the later lane.
__device__ inline Side side_of(u32 kept, u32 new_values) { return 2 * __popc(kept) + ((new_values & ~kept) > kept); }
