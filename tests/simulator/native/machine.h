// What a running kernel sees.
#pragma once
#include "settings.h"

#define FOR_EACH_LANE(lane, lanes) \
  for (u32 rest = lanes, lane; rest && (lane = __builtin_ctz(rest), true); rest &= rest - 1)

inline u32 lanes_where(const u64* predicate) {
  u32 lanes = 0;
  for (u32 lane = 0; lane < 32; lane++) lanes |= u32(predicate[lane] & 1) << lane;
  return lanes;
}

struct Dim {
  u32 x, y, z;
  u64 size() const { return (u64)x * y * z; }
};

struct Work {
  u64 warp_instructions = 0, thread_instructions = 0, sectors_read = 0, sectors_written = 0, atomics = 0;
};

constexpr u32 SHARED_SPAN = 256 << 10;

struct Machine {
  const Kernel* kernel;
  int device;
  u64 block;  // the running block's index in the grid
  u32 warp;   // the running warp's index in the block
  bool check_races;
  Work* work;
  std::vector<char> local;  // of every thread in the block
  u32 local_bytes, shared_bytes;
  alignas(1024) char shared[SHARED_SPAN];
};
inline Machine machine;

void run_grid(const Kernel&, Dim grid, Dim block, u32 dynamic_shared);
void clear_shared_memory();
[[noreturn]] void fail(int status, const std::string& what, const Instruction&, u32 lane);
