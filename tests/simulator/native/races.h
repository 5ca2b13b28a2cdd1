// Finds two threads of one launch that use the same bytes with nothing to order them.
//
// Each 4-byte word remembers its last write and two reads, with the time of each. Time moves on at
// every block, barrier, warp call and fence. Blocks run one at a time, so a time also names a block.
//
// No race: two atomics, a volatile access and any other, or a store of the value that is there.
#pragma once
#include "machine.h"

namespace races {

void start_launch();
void start_block();
void pass_barrier();
void sync_lanes(u32 lanes);  // __syncwarp
void meet_lanes(u32 lanes);  // any warp call: it orders earlier reads, but not earlier writes
void fence();

// `address` is in device memory or in `machine.shared`.
void read(u64 address, u32 bytes, const Instruction&, u32 lane);
void write(u64 address, u32 bytes, bool changes, const Instruction&, u32 lane);

}  // namespace races
