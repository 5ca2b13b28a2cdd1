#include "races.h"

#include <algorithm>

#include "memory.h"

namespace races {
namespace {

struct Access {
  u64 time : 48, thread : 10;
  u64 bytes : 4;  // a bit for each byte of the word
  u64 atomic : 1;
  u64 silent : 1;  // a write that changed nothing
};

struct Word {
  Access write, first_read, last_read;
};

struct Block {
  u64 start, fenced;
};

Word* const global_words = reserve<Word>(memory::SPAN / 4);
Word shared_words[SHARED_SPAN / 4];

u64 now = 1, launch_start, block_start, barrier_passed;
u64 synced[1024], met[1024];  // by thread
std::vector<Block> blocks;    // of this launch
bool has_fenced;              // whether any of them has
bool has_polled;              // whether this block has made an atomic or volatile read

// A fence after the earlier access, and an atomic or volatile read before this one, are taken for a
// hand-over. Whether they use the same flag is not checked.
bool handed_over(Access earlier) {
  const auto after = std::ranges::upper_bound(blocks, (u64)earlier.time, {}, &Block::start);
  return std::prev(after)->fenced > earlier.time;
}

[[gnu::always_inline]] inline bool is_ordered_in_launch(Access earlier, Access later,
                                                        const u64* lanes_joined) {
  if (earlier.time >= block_start) {
    if (earlier.thread == later.thread || earlier.time < barrier_passed) return true;
    const bool same_warp = earlier.thread / 32 == later.thread / 32;
    if (same_warp && std::min(lanes_joined[earlier.thread], lanes_joined[later.thread]) > earlier.time)
      return true;
  }
  return has_polled && has_fenced && handed_over(earlier);
}

inline bool comes_before(Access earlier, Access later, const u64* lanes_joined) {
  return earlier.time < launch_start || is_ordered_in_launch(earlier, later, lanes_joined);
}

inline bool collides(Access earlier, Access later, const u64* lanes_joined) {
  if (earlier.time < launch_start) return false;
  const bool overlaps = earlier.bytes & later.bytes, both_atomic = earlier.atomic && later.atomic;
  return overlaps && !both_atomic && !comes_before(earlier, later, lanes_joined);
}

bool is_shared(u64 address) { return address - (u64)machine.shared < SHARED_SPAN; }

[[noreturn]] void report(const char* what, u64 address, Access earlier, const Instruction& ins, u32 lane) {
  const std::string space = is_shared(address) ? "shared" : "global";
  const std::string other =
      earlier.time < block_start ? "another block" : "thread " + std::to_string(earlier.thread);
  fail(Fault::OTHER, "a race in " + space + " memory: " + what + " by " + other, ins, lane);
}

// Calls `visit(word, access)` for each word. Shared memory starts anew with each block.
template <class Visit>
inline void each_word(u64 address, u32 bytes, const Instruction& ins, u32 lane, Visit visit) {
  const bool shared = is_shared(address);
  Word* word = shared ? shared_words + (address - (u64)machine.shared) / 4
                      : global_words + (address - memory::base) / 4;
  const u32 mask = bytes >= 4 ? 15 : ((1 << bytes) - 1) << address % 4;
  const Access access = {now, machine.warp * 32 + lane, mask, ins.strength == Strength::ATOMIC, false};
  for (u32 done = 0; done < bytes; done += 4) visit(*word++, access);
}

}  // namespace

void start_launch() {
  launch_start = ++now;
  blocks.clear();
  has_fenced = false;
}

void start_block() {
  barrier_passed = block_start = ++now;
  has_polled = false;
  blocks.push_back({now, 0});
  if (machine.check_races) std::fill_n(shared_words, (machine.shared_bytes + 3) / 4, Word{});
}

void pass_barrier() { barrier_passed = ++now; }

void fence() {
  blocks.back().fenced = ++now;
  has_fenced = true;
}

void sync_lanes(u32 lanes) {
  now++;
  FOR_EACH_LANE (lane, lanes) synced[machine.warp * 32 + lane] = now;
}

void meet_lanes(u32 lanes) {
  now++;
  if (!~lanes) std::fill_n(met + machine.warp * 32, 32, now);
  else
    FOR_EACH_LANE (lane, lanes) met[machine.warp * 32 + lane] = now;
}

void read(u64 address, u32 bytes, const Instruction& ins, u32 lane) {
  if (ins.strength != Strength::PLAIN) {
    has_polled = true;
    return;
  }
  each_word(address, bytes, ins, lane, [&](Word& word, Access access) {
    if (!word.write.silent && collides(word.write, access, synced))
      report("a read after a write", address, word.write, ins, lane);
    const bool first_is_past = comes_before(word.first_read, access, met);
    (first_is_past ? word.first_read : word.last_read) = access;
  });
}

void write(u64 address, u32 bytes, bool changes, const Instruction& ins, u32 lane) {
  if (ins.strength == Strength::VOLATILE) return;
  each_word(address, bytes, ins, lane, [&](Word& word, Access access) {
    const bool after_write = collides(word.write, access, synced);
    if (after_write && (changes || access.atomic != word.write.atomic) && (changes || !word.write.silent))
      report("a write after a write", address, word.write, ins, lane);
    for (const Access earlier : {word.first_read, word.last_read})
      if (changes && collides(earlier, access, met))
        report("a write after a read", address, earlier, ins, lane);
    access.silent = !changes && (word.write.silent || comes_before(word.write, access, synced));
    word.write = access;
  });
}

}  // namespace races
