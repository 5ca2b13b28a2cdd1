// How a stable partition counts rows, and passes a new-value bit on to the next row that a side keeps.
#pragma once
#include "common.cuh"

// What a segment of a column gives one side, in 31 bits:  | rows kept | a new value began after the last |
typedef u32 Side;

__device__ inline Side followed_by(Side first, Side then) { return then > 1 ? (first & ~1u) + then : first | then; }
