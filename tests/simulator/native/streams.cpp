#include "streams.h"

namespace streams {
namespace {

constexpr size_t QUEUE_DEPTH = 4096;

// Never destroyed, because CuPy uses them while the process ends.
std::map<u64, Stream*>& live = *new std::map<u64, Stream*>;
Clock& seen_by_host = *new Clock;
Stream* const defaults[memory::MOST_DEVICES] = {create(0, true), create(1, true)};
const Clock* running_after;

void merge(Clock& clock, const Clock& other) {
  for (const auto [number, step] : other) clock[number] = std::max(clock[number], step);
  std::erase_if(clock, [](const auto& entry) { return !live.count(entry.first); });
}

void run_until(const Clock& clock);

void run_until(Stream& stream, u64 step) {
  while (stream.done < step && !stream.queue.empty()) {
    const Task task = std::move(stream.queue.front());
    stream.queue.pop_front();
    run_until(task.after);
    running = {stream.number, ++stream.done};
    running_after = &task.after;
    try {
      task.run();
    } catch (const Fault& found) {
      if (!fault.status) fault = found;
    }
  }
}

void run_until(const Clock& clock) {
  for (const auto [number, step] : clock)
    if (const auto found = live.find(number); found != live.end()) run_until(*found->second, step);
}

// Brings a stream's clock up to all that its next step must follow.
void catch_up(Stream& stream) {
  merge(stream.clock, seen_by_host);
  if (!stream.blocking) return;
  const Stream* const standard = defaults[stream.device];
  for (const auto [_, other] : live) {
    const bool linked =
        other->blocking && other->device == stream.device && (other == standard) != (&stream == standard);
    if (linked) merge(stream.clock, other->clock);
  }
}

}  // namespace

Stream* create(int device, bool blocking) {
  static u64 number = 0;
  Stream* const stream = new Stream{++number, device, blocking};
  return live[number] = stream;
}

// Events may still point at the stream, so it stays in memory.
void destroy(Stream* stream) {
  run_until(*stream, stream->queued);
  live.erase(stream->number);
}

// Handles 0 to 2 name default streams.
Stream& from_handle(void* handle, int device) {
  return (u64)handle <= 2 ? *defaults[device] : *(Stream*)handle;
}

void enqueue(Stream& stream, std::function<void()> run, bool is_work) {
  if (stream.queue.size() >= QUEUE_DEPTH) run_until(stream, stream.done + 1);
  catch_up(stream);
  stream.queue.push_back({std::move(run), stream.clock});
  stream.clock[stream.number] = ++stream.queued;
  if (is_work) stream.last_work = stream.queued;
}

Event record(Stream& stream) {
  catch_up(stream);
  return {&stream, stream.clock, stream.last_work};
}

void wait_on_device(Stream& stream, const Event& event) { merge(stream.clock, event.clock); }

void wait_on_host(const Event& event) {
  run_until(event.clock);
  merge(seen_by_host, event.clock);
}

void wait_on_host(int device) {
  for (const auto [_, stream] : live)
    if (stream->device == device) wait_on_host(record(*stream));
}

void run_all() {
  for (const auto [_, stream] : live) run_until(*stream, stream->queued);
}

bool is_pending(const Event& event) {
  return event.stream && live.count(event.stream->number) && seen_by_host[event.stream->number] < event.step;
}

bool is_ordered(memory::Stamp stamp) {
  if (!settings.check_streams || !live.count(stamp.stream)) return true;
  const auto found = running_after->find(stamp.stream);
  return found != running_after->end() && found->second >= stamp.step;
}

}  // namespace streams
