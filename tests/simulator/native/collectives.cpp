// Exchanges within a warp. The last operand names the lanes that take part.
#include "lanes.h"
#include "races.h"

namespace {

#define MEMBERS(lane) ((u32)OPERAND(ins.n_operands - 1)[lane] & active)

void shuffle(Lanes* registers, const Instruction& ins, u32 active) {
  enum { UP, DOWN, BUTTERFLY, INDEX };
  const int n_results = ins.n_operands - 4;
  Lanes values;
  memcpy(values, OPERAND(n_results), sizeof values);
  FOR_EACH_LANE (lane, active) {
    const int own = lane, given = OPERAND(n_results + 1)[lane] & 31, shape = OPERAND(n_results + 2)[lane];
    const int segment = shape >> 8 & 31, bound = (own & segment) | (shape & 31 & ~segment);
    int source = ins.mode == UP          ? own - given
                 : ins.mode == DOWN      ? own + given
                 : ins.mode == BUTTERFLY ? own ^ given
                                         : (own & segment) | (given & ~segment);
    const bool in_range = ins.mode == UP ? source >= bound : source <= bound;
    if (!in_range) source = own;
    OPERAND(0)[lane] = MEMBERS(lane) >> source & 1 ? values[source] : 0x01010101 * POISON;
    if (n_results == 2) OPERAND(1)[lane] = in_range;
  }
}

void vote(Lanes* registers, const Instruction& ins, u32 active) {
  enum { BALLOT, ALL, ANY, UNIFORM };
  const u32 ayes = lanes_where(OPERAND(1)), mode = ins.mode;
  const u64* const masks = OPERAND(2);
  u64* const result = OPERAND(0);
#pragma GCC ivdep
  for (u32 lane = 0; lane < 32; lane++) {
    const u32 members = masks[lane] & active, ballot = ayes & members, all = ballot == members,
              any = ballot != 0;
    const u64 answer = mode == BALLOT ? ballot : mode == ALL ? all : mode == ANY ? any : all | !any;
    result[lane] = active >> lane & 1 ? answer : result[lane];
  }
}

// `mode` is 1 for match.all.
template <class T> void match(Lanes* registers, const Instruction& ins, u32 active) {
  T values[32];
  std::copy_n(OPERAND(ins.n_operands - 2), 32, values);
  FOR_EACH_LANE (lane, active) {
    u32 same = 0;
    for (int other = 0; other < 32; other++) same |= u32(values[other] == values[lane]) << other;
    same &= MEMBERS(lane);
    const bool all = same == MEMBERS(lane);
    OPERAND(0)[lane] = ins.mode && !all ? 0 : same;
    if (ins.n_operands == 4) OPERAND(1)[lane] = all;
  }
}

template <class T, class Fold> Run reduction(Fold) {
  return RUN {
    while (active) {
      const u32 first = __builtin_ctz(active), members = MEMBERS(first);
      T total = OPERAND(1)[first];
      FOR_EACH_LANE (lane, members & ~(1u << first)) total = Fold{}(total, OPERAND(1)[lane]);
      FOR_EACH_LANE (lane, members) OPERAND(0)[lane] = total;
      active &= ~members & ~(1u << first);
    }
  };
}

}  // namespace

Run decode_collective(Instruction& ins, const Opcode& op) {
#define REDUCE(...) INTEGERS(reduction<T>([](T a, T b) { return __VA_ARGS__; }))
  ins.flow = Flow::COLLECTIVE;
  if (op.has("warp")) return RUN {
      races::sync_lanes(active);
    };
  if (op.name == "shfl") {
    ins.mode = op.which({"up", "down", "bfly", "idx"});
    return shuffle;
  }
  if (op.name == "vote") {
    ins.mode = op.which({"ballot", "all", "any", "uni"});
    return vote;
  }
  if (op.name == "match") {
    ins.mode = op.has("all");
    return op.type == "u64" ? match<u64> : match<u32>;
  }
  if (op.has("add")) return REDUCE(a + b);
  if (op.has("min")) return REDUCE(std::min(a, b));
  if (op.has("max")) return REDUCE(std::max(a, b));
  if (op.has("and")) return REDUCE(a & b);
  if (op.has("or")) return REDUCE(a | b);
  if (op.has("xor")) return REDUCE(a ^ b);
  return nullptr;
}
