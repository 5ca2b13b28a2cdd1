// Runs a grid: one block after another, and each warp of a block until it meets a barrier. That order
// is the least kind to a missing barrier.
#include <algorithm>
#include <bit>
#include <numeric>
#include <random>

#include "races.h"

namespace {

constexpr u64 TURN = 1 << 14;  // instructions after which a warp that may be spinning gives way

// The lanes of a warp that are at one instruction.
struct Group {
  enum State { READY, WAITS_FOR_LANES, AT_BARRIER };
  int at;
  u32 lanes;
  State state = READY;
};

struct Warp {
  u32 index, alive;
  Lanes* registers;
  std::vector<Group> groups;
};

// Whether all the lanes that a warp call names have come to it. Those that have left do not count.
bool all_have_come(const Warp& warp, const Group& group, const Instruction& ins, u32 active) {
  if (group.lanes == warp.alive && !machine.kernel->ours) return true;
  const u64* masks = warp.registers[ins.operands[ins.n_operands - 1]];
  u32 named = 0;
  if (!~active && std::reduce(masks, masks + 32, u64(active), std::bit_and<>()) == active) return true;
  FOR_EACH_LANE (lane, active) {
    if (!(masks[lane] >> lane & 1) && machine.kernel->ours)
      fail(Fault::OTHER, "a lane is not in its mask", ins, lane);
    named |= masks[lane];
  }
  return !(named & warp.alive & ~group.lanes);
}

void leave(Warp& warp, u32 lanes) {
  warp.alive &= ~lanes;
  for (Group& group : warp.groups)
    if (group.state == Group::WAITS_FOR_LANES) group.state = Group::READY;
}

// Runs a group until it ends, splits, waits, or comes to `limit`, where other lanes are.
void run_group(Warp& warp, Group group, int limit, u64 end_of_turn) {
  const Instruction* const code = machine.kernel->code.data();
  Lanes* const registers = warp.registers;
  Work& work = *machine.work;
  while (group.at < limit) {
    const Instruction& ins = code[group.at];
    u32 active = group.lanes;
    if (ins.guard >= 0) active &= lanes_where(registers[ins.guard]) ^ (ins.negated ? ~0u : 0);
    if (ins.flow == Flow::COLLECTIVE && !all_have_come(warp, group, ins, active)) {
      group.state = Group::WAITS_FOR_LANES;
      break;
    }
    work.warp_instructions += ins.counted;
    work.thread_instructions += ins.counted * std::popcount(active);
    group.at++;
    if (!active) continue;
    if (ins.flow == Flow::PLAIN) {
      ins.run(registers, ins, active);
    } else if (ins.flow == Flow::COLLECTIVE) {
      ins.run(registers, ins, active);
      if (machine.check_races) races::meet_lanes(active);
    } else if (ins.flow == Flow::BARRIER) {
      group.state = Group::AT_BARRIER;
      break;
    } else if (ins.flow == Flow::EXIT) {
      leave(warp, active);
      if (!(group.lanes &= ~active)) return;
    } else if (active == group.lanes) {
      group.at = ins.target;
      if (work.warp_instructions > end_of_turn) break;
    } else {
      warp.groups.push_back({ins.target, active});
      group.lanes &= ~active;
      break;
    }
  }
  warp.groups.push_back(group);
}

// The lanes that are furthest behind go first, which brings a warp together again after a branch.
// True once the warp has ended or waits at a barrier.
bool run_warp(Warp& warp) {
  machine.warp = warp.index;
  const u64 end_of_turn = machine.work->warp_instructions + TURN;
  for (;;) {
    Group next = {INT32_MAX, 0};
    for (const Group& group : warp.groups)
      if (group.state == Group::READY) next.at = std::min(next.at, group.at);
    if (next.at == INT32_MAX) break;
    if (machine.work->warp_instructions > end_of_turn) return false;
    int limit = INT32_MAX;
    std::erase_if(warp.groups, [&](const Group& group) {
      if (group.state == Group::AT_BARRIER) return false;
      if (group.at == next.at) next.lanes |= group.lanes;
      if (group.at > next.at) limit = std::min(limit, group.at);
      return group.at == next.at;
    });
    run_group(warp, next, limit, end_of_turn);
  }
  for (const Group& group : warp.groups)
    if (group.state == Group::WAITS_FOR_LANES)
      fail(Fault::TIMEOUT, "a lane in the mask never makes this call", machine.kernel->code[group.at],
           std::countr_zero(group.lanes));
  return true;
}

// Lets every lane through its barrier, with the result of the block's vote if the barrier takes one.
void pass_barrier(std::vector<Warp>& warps) {
  const Instruction* first = nullptr;
  u32 ayes = 0, noes = 0;
  for (Warp& warp : warps) {
    machine.warp = warp.index;
    for (Group& group : warp.groups) {
      const Instruction& barrier = machine.kernel->code[group.at - 1];
      if (!first) first = &barrier;
      if (first != &barrier && machine.kernel->ours)
        fail(Fault::OTHER, "the threads of a block are at different barriers", barrier,
             std::countr_zero(group.lanes));
      group.state = Group::READY;
      if (!barrier.mode) continue;
      const u32 votes = lanes_where(warp.registers[barrier.operands[2]]);
      ayes += std::popcount(group.lanes & votes);
      noes += std::popcount(group.lanes & ~votes);
    }
  }
  races::pass_barrier();
  if (!first || !first->mode) return;
  const u64 result = first->mode == ANY ? ayes > 0 : first->mode == ALL ? !noes : ayes;
  for (Warp& warp : warps)
    FOR_EACH_LANE (lane, warp.alive) warp.registers[first->operands[0]][lane] = result;
}

void fill(Lanes& lanes, u64 value) { std::fill_n(lanes, 32, value); }

void fill(Lanes* registers, Dim dim) {
  fill(registers[0], dim.x);
  fill(registers[1], dim.y);
  fill(registers[2], dim.z);
}

Dim position(u64 index, Dim dim) {
  return {u32(index % dim.x), u32(index / dim.x % dim.y), u32(index / dim.x / dim.y)};
}

// Fills the registers that are the same in every block.
void prepare(Warp& warp, Dim grid, Dim block) {
  Lanes* const registers = warp.registers;
  for (const auto [index, value] : machine.kernel->constants) fill(registers[index], value);
  fill(registers[ZERO], 0);
  fill(registers[WARPID], warp.index);
  fill(registers + NTID, block);
  fill(registers + NCTAID, grid);
  for (u32 lane = 0; lane < 32; lane++) {
    const u32 thread = warp.index * 32 + lane, bit = 1u << lane;
    const Dim place = position(thread, block);
    registers[TID][lane] = place.x;
    registers[TID + 1][lane] = place.y;
    registers[TID + 2][lane] = place.z;
    registers[LANEID][lane] = lane;
    registers[MASK_EQ][lane] = bit;
    registers[MASK_LT][lane] = bit - 1;
    registers[MASK_GE][lane] = ~(bit - 1);
    registers[MASK_LE][lane] = 2 * bit - 1;
    registers[MASK_GT][lane] = ~(2 * bit - 1);
    for (const auto [index, offset] : machine.kernel->locals)
      registers[index][lane] = (u64)machine.local.data() + thread * machine.local_bytes + offset;
  }
}

void run_block(std::vector<Warp>& warps, Dim place, u32 n_threads) {
  clear_shared_memory();
  races::start_block();
  for (Warp& warp : warps) {
    fill(warp.registers + CTAID, place);
    warp.alive = ~0u >> (32 - std::min(32u, n_threads - 32 * warp.index));
    warp.groups = {{0, warp.alive}};
  }
  const u64 deadline = machine.work->warp_instructions + settings.patience;
  while (std::ranges::any_of(warps, &Warp::alive)) {
    bool all_wait = true;
    for (Warp& warp : warps) {
      if (run_warp(warp)) continue;
      all_wait = false;
      if (machine.work->warp_instructions > deadline)
        fail(Fault::TIMEOUT, "a block does not end", machine.kernel->code[warp.groups.back().at], 0);
    }
    if (all_wait) pass_barrier(warps);
    if (machine.work->warp_instructions > deadline + TURN * 64)
      throw Fault{Fault::TIMEOUT, "a block does not end"};
  }
}

// CUB's kernels count on blocks that start in order, so only ours are reordered.
std::vector<u32> in_order(u64 count, i64 order) {
  std::vector<u32> indices(count);
  std::iota(indices.begin(), indices.end(), 0);
  if (machine.kernel->ours && order == REVERSED) std::ranges::reverse(indices);
  if (machine.kernel->ours && order == SHUFFLED)
    std::ranges::shuffle(indices, std::minstd_rand(settings.seed + count));
  return indices;
}

}  // namespace

void fail(int status, const std::string& what, const Instruction& ins, u32 lane) {
  const std::string thread = std::to_string(machine.warp * 32 + lane), block = std::to_string(machine.block);
  throw Fault{status, machine.kernel->name + ", block " + block + ", thread " + thread + ": " + what +
                          ", in " + ins.describe()};
}

void run_grid(const Kernel& kernel, Dim grid, Dim block, u32 dynamic_shared) {
  struct alignas(64) Register {
    Lanes lanes;
  };
  static std::vector<Register>& register_file = *new std::vector<Register>;
  const u64 n_warps = (block.size() + 31) / 32;
  register_file.resize(std::max(register_file.size(), n_warps * kernel.n_registers));

  machine.kernel = &kernel;
  machine.shared_bytes = kernel.shared_end + dynamic_shared;
  machine.local_bytes = (kernel.local_bytes + 15) / 16 * 16;
  machine.local.assign(n_warps * 32 * machine.local_bytes, POISON);
  // Of CuPy's kernels, these race if they get repeated indices or arrays that overlap.
  const bool may_race =
      kernel.ours || kernel.name.starts_with("cupy_scatter") || kernel.name.starts_with("cupy_copy");
  machine.check_races = settings.check_races && may_race;
  races::start_launch();

  std::vector<Warp> warps;
  for (const u32 index : in_order(n_warps, settings.warp_order)) {
    warps.push_back({index, 0, &register_file[index * kernel.n_registers].lanes});
    prepare(warps.back(), grid, block);
  }
  for (const u32 index : in_order(grid.size(), settings.block_order)) {
    machine.block = index;
    run_block(warps, position(index, grid), block.size());
  }
}
