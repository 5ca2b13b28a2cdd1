// Every size that a kernel is tuned by. The host code reads them from this file.
#pragma once

constexpr int BLOCK = 256;  // threads
constexpr int WARP = 32;

// Rows for each lane, in the kernels that pass over rows or sorted columns once.
constexpr int ITEMS = 8;

// Positions for each lane in score_channels.cuh: one 16-byte load. With 8, a lane needs so many
// registers that too few warps fit to hide the memory's delay.
constexpr int SCORED_ITEMS = 4;

// With more classes than this, a warp's counters are in global memory and not in shared memory.
constexpr int SHARED_CLASSES = 128;

// Up to this many classes, a warp adds up a large node one class at a time, with few atomics.
constexpr int FEW_CLASSES = 8;

// The rows that a block turns into sort keys.
constexpr int KEY_ROWS = 512;
