// Streams. Work waits in its queue until the host waits for it, so an early read gets stale data.
//
// Each piece of work also knows how far every other stream must have come before it. Two pieces that
// use the same memory, with neither known to come first, are a fault.
#pragma once
#include <deque>
#include <functional>

#include "memory.h"

namespace streams {

using Clock = std::map<u64, u64>;  // a stream's number, and a step in it

struct Task {
  std::function<void()> run;
  Clock after;
};

struct Stream {
  u64 number;
  int device;
  bool blocking;  // such streams and the default one wait for each other
  std::deque<Task> queue;
  u64 queued = 0, done = 0;
  u64 last_work = 0;  // the last step that a GPU would have too, as against bookkeeping
  Clock clock;
};

struct Event {
  Stream* stream = nullptr;
  Clock clock;
  u64 step = 0, queries = 0;
  double seconds = 0;
};

// As on a GPU, a kernel's fault fails every later call.
inline Fault& fault = *new Fault{};

Stream* create(int device, bool blocking);
void destroy(Stream*);
Stream& from_handle(void* handle, int device);

void enqueue(Stream&, std::function<void()> run, bool is_work = true);
Event record(Stream&);
void wait_on_device(Stream&, const Event&);
void wait_on_host(const Event&);
void wait_on_host(int device);
bool is_pending(const Event&);
void run_all();  // without the host's having waited for it

// Notes that the running task uses a grain. False if another stream may be using it too.
inline memory::Stamp running;
bool is_ordered(memory::Stamp);
inline bool use(memory::Grain& grain, bool writes) {
  auto ordered = [](memory::Stamp stamp) { return stamp.stream == running.stream || is_ordered(stamp); };
  const bool safe = ordered(grain.written) && (!writes || ordered(grain.read));
  if (writes) grain.written = running;
  else if (ordered(grain.read)) grain.read = running;  // or a later write would miss the other reader
  return safe;
}
constexpr const char* UNORDERED = "two streams use the same memory, and neither waits for the other";

}  // namespace streams
