// Runs a grid on one CPU thread: blocks in turn, and a block's threads as fibers.
//
// A thread runs until it has to wait, and a warp until all its lanes do, which is the order that
// is least kind to a missing barrier. A fiber whose thread ends takes the next thread with no
// switch. g++ calls the hooks at the foot of this file before every memory access of a kernel.
#include "scheduler.h"

#include <algorithm>
#include <cstdio>
#include <cstring>
#include <numeric>
#include <random>
#include <ucontext.h>
#include <vector>

uint3 threadIdx, blockIdx, blockDim, gridDim;

namespace emulator {

bool withhold_prefixes;

enum Order { FORWARD, REVERSED, SHUFFLED };
struct Range { Word first, stop; };

struct Launch {  // mirrored in build.py
  const Kernel* kernel;
  void** arguments;
  const Range* memory;  // the device's allocations, in address order
  long n_ranges, blocks, threads, block_order, lane_order, seed, withhold_prefixes, poison, patience;
  Word fault_at;
  char fault[256];
};

namespace {

constexpr int WARP = 32, MOST_THREADS = 1024;
constexpr long STACK = 128 * 1024 + 320;  // not a power of two, to spread the stacks over the cache
constexpr long TIME_SLICE = 1 << 15;      // steps until a warp that may be spinning gives way

struct Fiber { void* registers[5]; };

struct Thread {
  Fiber* fiber;  // null until it starts
  Vote vote;
  int site, source;
  unsigned mask;
  Word value, result;
  void* called_from;
};

struct Warp {
  unsigned live, waiting, at_barrier;  // by lane
  unsigned ready;                      // by turn
  int next_turn;
};

alignas(64) char stacks[MOST_THREADS][STACK];
Fiber fibers[MOST_THREADS], host, *running;
std::vector<Fiber*> idle;
int n_fibers;

Launch* job;
Thread threads[MOST_THREADS];
Warp warps[MOST_THREADS / WARP];
std::vector<int> warp_of_turn, lane_of_turn;
unsigned turn_bit[WARP];
int n_warps, warp_turn, n_live, n_at_barrier, n_flags, barrier_site;
long slice_left, steps_left;
Range recent[64];

[[gnu::noinline, noreturn]] void resume(Fiber* fiber) {
  running = fiber;
  __builtin_longjmp(fiber->registers, 1);
}

[[gnu::noinline]] void switch_to(Fiber* fiber) {
  if (!__builtin_setjmp(running->registers)) resume(fiber);
}

[[noreturn]] void fail(void* called_from, const char* what) {
  std::snprintf(job->fault, sizeof job->fault, "%s (block %u, thread %u)", what, blockIdx.x, threadIdx.x);
  job->fault_at = (Word)called_from - 1 - (Word)job->kernel->image;
  resume(&host);
}

template <class Visit> void for_each_lane(unsigned lanes, Visit visit) {
  for (; lanes; lanes &= lanes - 1) visit(__builtin_ctz(lanes));
}

void wake(Warp& warp, unsigned lanes) {
  if (lanes == ~0u) warp.ready = lanes;
  else for_each_lane(lanes, [&](int lane) { warp.ready |= turn_bit[lane]; });
  warp.next_turn = 0;
}

// Makes the next ready thread the current one. Null once the block has ended.
Thread* pick() {
  for (int tried = 0; tried < n_warps; ++tried, warp_turn = (warp_turn + 1) % n_warps) {
    Warp& warp = warps[warp_of_turn[warp_turn]];
    if (!warp.ready) continue;
    const unsigned later = warp.ready & (~0u << warp.next_turn);
    const int turn = __builtin_ctz(later ? later : warp.ready);
    warp.ready ^= 1u << turn;
    warp.next_turn = (turn + 1) % WARP;
    threadIdx.x = warp_of_turn[warp_turn] * WARP + lane_of_turn[turn];
    return &threads[threadIdx.x];
  }
  for (int w = 0; n_live && w < n_warps; ++w)
    for_each_lane(warps[w].waiting, [&](int lane) {
      threadIdx.x = w * WARP + lane;
      fail(threads[threadIdx.x].called_from, "deadlock: a lane in the mask never makes this call");
    });
  return nullptr;
}

Fiber* fiber_of(Thread* thread) {
  if (!thread->fiber) {
    thread->fiber = idle.back();
    idle.pop_back();
  }
  return thread->fiber;
}

void give_way() {
  Fiber* next = fiber_of(pick());
  if (next != running) switch_to(next);
}

// Ends the collective that `lane` waits in, if all of its lanes are there.
void settle_warp(int w, int lane) {
  Warp& warp = warps[w];
  Thread* const peer = threads + w * WARP;
  const Thread& first = peer[lane];
  const unsigned lanes = first.mask & warp.live;
  if (lanes & ~warp.waiting) return;
  bool same_mask = true, same_call = true;
  Word ballot = 0;
  for_each_lane(lanes, [&](int l) {
    same_mask &= peer[l].mask == first.mask;
    same_call &= peer[l].site == first.site && peer[l].vote == first.vote;
    ballot |= (Word)(peer[l].value != 0) << l;
  });
  if (!same_mask) return;
  if (!same_call) fail(first.called_from, "divergence: the lanes of one mask are in different calls");
  const Word undefined = 0x0101010101010101ull * job->poison;
  for_each_lane(lanes, [&](int l) {
    Thread& thread = peer[l];
    thread.result = first.vote == BALLOT ? ballot : 0;
    if (first.vote == SHUFFLE) thread.result = lanes >> thread.source & 1 ? peer[thread.source].value : undefined;
    if (first.vote == MATCH)
      for_each_lane(lanes, [&](int other) { thread.result |= (Word)(peer[other].value == thread.value) << other; });
  });
  warp.waiting &= ~lanes;
  wake(warp, lanes);
}

void settle_block() {
  if (!n_at_barrier || n_at_barrier < n_live) return;
  for (int w = 0; w < n_warps; ++w) {
    for_each_lane(warps[w].at_barrier, [&](int lane) { threads[w * WARP + lane].result = n_flags; });
    wake(warps[w], warps[w].at_barrier);
    warps[w].at_barrier = 0;
  }
  n_at_barrier = n_flags = warp_turn = 0;
}

void retire() {
  const int w = threadIdx.x / WARP;
  warps[w].live ^= 1u << threadIdx.x % WARP;
  --n_live;
  for_each_lane(warps[w].waiting, [&](int lane) {
    if (warps[w].waiting >> lane & 1) settle_warp(w, lane);
  });
  settle_block();
}

[[noreturn]] void work() {
  switch_to(&host);
  for (;;) {
    job->kernel->run(job->arguments);
    retire();
    Thread* next = pick();
    if (next && !next->fiber) {
      next->fiber = running;
    } else {
      idle.push_back(running);
      switch_to(next ? next->fiber : &host);
    }
  }
}

[[gnu::noinline]] void add_fiber() {
  static ucontext_t context;
  getcontext(&context);
  context.uc_stack.ss_sp = stacks[n_fibers];
  context.uc_stack.ss_size = STACK;
  makecontext(&context, work, 0);
  idle.push_back(running = &fibers[n_fibers++]);
  if (!__builtin_setjmp(host.registers)) setcontext(&context);
}

std::vector<int> in_order(long count, long order, std::minstd_rand& random) {
  std::vector<int> items(count);
  std::iota(items.begin(), items.end(), 0);
  if (order == REVERSED) std::reverse(items.begin(), items.end());
  if (order == SHUFFLED) std::shuffle(items.begin(), items.end(), random);
  return items;
}

void run_block() {
  std::memset(job->kernel->shared, job->poison, job->kernel->end - job->kernel->shared);
  n_live = job->threads;
  n_at_barrier = n_flags = warp_turn = 0;
  slice_left = TIME_SLICE;
  steps_left = job->patience;
  for (int t = 0; t < n_live; ++t) threads[t].fiber = nullptr;
  for (int w = 0; w < n_warps; ++w) {
    warps[w] = {~0u >> std::max(0, (w + 1) * WARP - n_live)};
    wake(warps[w], warps[w].live);
  }
  switch_to(fiber_of(pick()));
}

[[gnu::noinline]] void end_slice(void* called_from) {
  slice_left = TIME_SLICE;
  if ((steps_left -= TIME_SLICE) < 0) fail(called_from, "deadlock: the block does not end");
  warps[threadIdx.x / WARP].ready |= turn_bit[threadIdx.x % WARP];
  warp_turn = (warp_turn + 1) % n_warps;
  give_way();
}

inline void spend(long steps, void* called_from) {
  if ((slice_left -= steps) < 0) end_slice(called_from);
}

[[gnu::noinline]] Range range_of(Word address, Word size, void* called_from, const char* access) {
  if (address >= (Word)job->kernel->image && address + size <= (Word)job->kernel->end)
    return {(Word)job->kernel->image, (Word)job->kernel->end};
  const Range* after = std::upper_bound(job->memory, job->memory + job->n_ranges, address,
                                        [](Word a, const Range& range) { return a < range.first; });
  const Range before = after == job->memory ? Range{} : after[-1];
  if (address < before.stop && address + size <= before.stop) return before;
  char what[160];
  std::snprintf(what, sizeof what, "illegal address: %s of %llu bytes at offset %lld of an allocation of %llu", access,
                size, (long long)(address - before.first), before.stop - before.first);
  fail(called_from, what);
}

inline void check(Word address, Word size, void* called_from, const char* access) {
  if (address - (Word)stacks < sizeof stacks) return;
  Range& range = recent[address / 512 % 64];
  if (address < range.first || address >= range.stop || address + size > range.stop)
    range = range_of(address, size, called_from, access);
  spend(1, called_from);
}

}  // namespace

Word meet_warp(Vote vote, int site, unsigned mask, Word value, int source) {
  void* const called_from = __builtin_return_address(0);
  spend(4, called_from);
  Thread& thread = threads[threadIdx.x];
  const int w = threadIdx.x / WARP, lane = threadIdx.x % WARP;
  if (!(mask >> lane & 1)) fail(called_from, "the calling lane is not in the mask");
  thread = {thread.fiber, vote, site, source, mask, value, 0, called_from};
  warps[w].waiting |= 1u << lane;
  settle_warp(w, lane);
  give_way();
  return thread.result;
}

int meet_block(int site, bool flag) {
  spend(4, __builtin_return_address(0));
  Thread& thread = threads[threadIdx.x];
  if (n_at_barrier++ && site != barrier_site)
    fail(__builtin_return_address(0), "divergence: the threads of a block are at different barriers");
  barrier_site = site;
  n_flags += flag;
  warps[threadIdx.x / WARP].at_barrier |= 1u << threadIdx.x % WARP;
  settle_block();
  give_way();
  return (int)thread.result;
}

extern "C" void launch(Launch* launch) {
  job = launch;
  withhold_prefixes = job->withhold_prefixes;
  while (n_fibers < job->threads) add_fiber();
  std::fill(std::begin(recent), std::end(recent), Range{});
  gridDim = {(unsigned)job->blocks, 1, 1};
  blockDim = {(unsigned)job->threads, 1, 1};
  n_warps = (job->threads + WARP - 1) / WARP;
  std::minstd_rand random(job->seed + 1);
  warp_of_turn = in_order(n_warps, job->lane_order, random);
  lane_of_turn = in_order(WARP, job->lane_order, random);
  for (int turn = 0; turn < WARP; ++turn) turn_bit[lane_of_turn[turn]] = 1u << turn;
  for (int block : in_order(job->blocks, job->block_order, random)) {
    blockIdx.x = block;
    run_block();
    if (job->fault[0]) {  // its fibers are stranded in mid-kernel
      idle.clear();
      n_fibers = 0;
      return;
    }
  }
}

#define HOOK(name, parameters, body) extern "C" void name parameters { void* at = __builtin_return_address(0); body; }
#define ACCESS_HOOKS(size) \
  HOOK(__asan_load##size##_noabort, (Word address), check(address, size, at, "read")) \
  HOOK(__asan_store##size##_noabort, (Word address), check(address, size, at, "write"))

ACCESS_HOOKS(1) ACCESS_HOOKS(2) ACCESS_HOOKS(4) ACCESS_HOOKS(8) ACCESS_HOOKS(16)
HOOK(__asan_loadN_noabort, (Word address, Word size), check(address, size, at, "read"))
HOOK(__asan_storeN_noabort, (Word address, Word size), check(address, size, at, "write"))
HOOK(__ubsan_handle_type_mismatch_v1, (), fail(at, "misaligned address"))
HOOK(__ubsan_handle_out_of_bounds, (), fail(at, "index outside a local or __shared__ array"))
HOOK(__ubsan_handle_shift_out_of_bounds, (), fail(at, "shift by a negative count, or by the type's width or more"))
HOOK(__ubsan_handle_divrem_overflow, (), fail(at, "integer division by zero"))
HOOK(__ubsan_handle_float_cast_overflow, (), fail(at, "cast of a float that the integer type cannot hold"))
extern "C" void __asan_handle_no_return() {}

}  // namespace emulator
