// What a compiled kernel and the scheduler share.
#pragma once

struct alignas(4) uint3 { unsigned x, y, z; };

namespace emulator {

using Word = unsigned long long;

enum Vote { SHUFFLE, BALLOT, MATCH };

// Waits for the live lanes of `mask`, which must all come from the same `site`.
// `source` is the lane that a shuffle reads.
Word meet_warp(Vote vote, int site, unsigned mask, Word value, int source);

// Waits for the live threads of the block. Returns how many of them passed a true `flag`.
int meet_block(int site, bool flag);

extern bool withhold_prefixes;

struct Kernel {
  void (*run)(void** arguments);
  char *image, *shared, *end;  // the loaded library, which ends with its __shared__ variables
  long n_arguments;
  long sizes[64];
};

}  // namespace emulator
