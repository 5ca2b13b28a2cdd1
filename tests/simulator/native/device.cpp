// The work that a stream can hold, and the counters of it.
#include "device.h"

#include <pthread.h>

#include <algorithm>

using std::string;

namespace {

std::map<string, Counter>& counters = *new std::map<string, Counter>;

// A copy or a fill uses these bytes.
void use(u64 address, u64 bytes, bool writes) {
  if (!memory::on_device(address)) return;
  if (settings.check_bounds && memchr(memory::content_at(address), memory::NO_ARRAY, bytes))
    throw Fault{Fault::ILLEGAL_ADDRESS, "a copy or a fill goes outside any array"};
  for (u64 at = address & -memory::GRAIN; at < address + bytes; at += memory::GRAIN)
    if (!streams::use(memory::grain_at(at), writes)) throw Fault{Fault::OTHER, streams::UNORDERED};
}

void run_copy(u64 to, u64 from, u64 bytes) {
  use(from, bytes, false);
  use(to, bytes, true);
  memmove((void*)to, (void*)from, bytes);
  if (!memory::on_device(to)) {
    if (tape.mode == Tape::RECORDING) tape.downloads.emplace_back((char*)from, bytes);
  } else if (memory::on_device(from)) {
    memmove(memory::content_at(to), memory::content_at(from), bytes);
  } else {
    memset(memory::content_at(to), memory::WRITTEN, bytes);
  }
}

bool replay_download(void* to, u64 bytes) {
  if (tape.position == tape.downloads.size() || tape.downloads[tape.position].size() != bytes) return false;
  return memcpy(to, tape.downloads[tape.position++].data(), bytes);
}

bool is_valid_shape(const Kernel& kernel, Dim grid, Dim block, u32 dynamic_shared) {
  const i64 room = std::max(kernel.most_dynamic_shared, DEFAULT_SHARED - kernel.shared_bytes);
  return block.size() && block.size() <= 1024 && grid.size() && grid.x <= INT32_MAX && grid.y <= 65535 &&
         grid.z <= 65535 && kernel.shared_bytes <= DEFAULT_SHARED &&
         dynamic_shared <= (kernel.module ? room : MOST_SHARED);
}

void run_launch(Kernel& kernel, Dim grid, Dim block, u32 dynamic_shared, const string& arguments) {
  memcpy(kernel.arguments, arguments.data(), arguments.size());
  memory::launch_number++;
  for (size_t at = 0; at + 8 <= arguments.size(); at += 8)
    memory::give_to_launch(*(u64*)(kernel.arguments + at));
  run_grid(kernel, grid, block, dynamic_shared);
}

}  // namespace

int start_cuda() {
  enum { NOT_INITIALISED = 3, NO_DRIVER = 35, NO_DEVICE = 100 };
  if (!settings.present) return NO_DRIVER;
  if (settings.start_error) return settings.start_error;
  if (!settings.n_devices) return NO_DEVICE;
  static bool forked = pthread_atfork(nullptr, nullptr, [] { forked = true; });  // CUDA does not survive that
  return forked ? NOT_INITIALISED : 0;
}

Counter& count(const string& name, u64 bytes) {
  Counter& counter = counters[name];
  counter.calls++;
  counter.bytes += bytes;
  return counter;
}

int submit(streams::Stream& stream, std::function<void()> work) {
  if (!muted && tape.mode != Tape::REPLAYING)
    streams::enqueue(stream, [work = std::move(work)] {
      if (!streams::fault.status) work();
    });
  return streams::fault.status;
}

int wait_for(const streams::Event& event) {
  count(streams::is_pending(event) ? "wait" : "idle wait");
  streams::wait_on_host(event);
  return streams::fault.status;
}

void wait_for_all_devices() {
  for (int device = 0; device < memory::MOST_DEVICES; device++) streams::wait_on_host(device);
}

// Memory that is not pinned is read at once, and a copy into it is waited for.
int copy(void* to, const void* from, u64 bytes, void* handle, bool synchronous) {
  if (!bytes) return streams::fault.status;
  if (!to || !from || memory::overruns((u64)to, bytes) || memory::overruns((u64)from, bytes))
    return INVALID_VALUE;
  const bool uploads = !memory::on_device((u64)from), downloads = !memory::on_device((u64)to);
  count(uploads ? "upload" : downloads ? "download" : "copy", bytes);
  if (downloads && tape.mode == Tape::REPLAYING && !replay_download(to, bytes)) return INVALID_VALUE;
  std::shared_ptr<string> staged;
  if (uploads && !memory::is_pinned((u64)from, bytes)) {
    staged = std::make_shared<string>((char*)from, bytes);
    from = staged->data();
  }
  streams::Stream& stream = stream_of(handle);
  submit(stream, [to, from, bytes, staged] { run_copy((u64)to, (u64)from, bytes); });
  const bool waits =
      (synchronous && (uploads || downloads)) || (downloads && !memory::is_pinned((u64)to, bytes));
  return waits ? wait_for(streams::record(stream)) : streams::fault.status;
}

int fill(void* to, int byte, u64 bytes, void* stream) {
  if (!bytes) return streams::fault.status;
  if (memory::overruns((u64)to, bytes)) return INVALID_VALUE;
  count("fill", bytes);
  return submit(stream_of(stream), [=] {
    use((u64)to, bytes, true);
    memset(to, byte, bytes);
    if (memory::on_device((u64)to)) memset(memory::content_at((u64)to), memory::WRITTEN, bytes);
  });
}

int launch(Kernel& kernel, Dim grid, Dim block, u32 dynamic_shared, void* handle, void** pointers) {
  enum { OUT_OF_RESOURCES = 701 };
  streams::Stream& stream = stream_of(handle);
  if (const int status = start_cuda()) return status;
  if (!is_valid_shape(kernel, grid, block, dynamic_shared)) return INVALID_VALUE;
  if (stream.device != current_device || (kernel.device >= 0 && kernel.device != current_device))
    return INVALID_HANDLE;
  if (++n_launches == settings.fail_launch) return OUT_OF_RESOURCES;

  string arguments;
  for (const auto [offset, bytes] : kernel.parameters) {
    arguments.resize(offset);
    arguments.append((char*)*pointers++, bytes);
  }
  const string owner = kernel.ours ? "ours " : kernel.module ? "cupy " : "cub ";
  Counter& counter = count(owner + kernel.name);
  counter.threads += grid.size() * block.size();
  if (kernel.module) count("module " + std::to_string(kernel.module));
  return submit(stream, [=, &kernel, &counter, device = current_device, arguments = std::move(arguments)] {
    machine.device = device;
    machine.work = &counter.work;
    run_launch(kernel, grid, block, dynamic_shared, arguments);
  });
}

// A line for each counter: the fields of controls.Counts, and then its name.
EXPORT const char* simulator_counters() {
  LOCK;
  static thread_local string text;
  text.clear();
  streams::run_all();
  for (const auto& [name, counter] : counters) {
    const Work& work = counter.work;
    if (!counter.calls) continue;
    for (const u64 field : {counter.calls, counter.bytes, counter.threads, work.warp_instructions,
                            work.thread_instructions, work.sectors_read, work.sectors_written, work.atomics})
      text += std::to_string(field) + " ";
    text += name + "\n";
  }
  return text.c_str();
}

EXPORT void simulator_reset_counters() {
  LOCK;
  wait_for_all_devices();
  for (auto& [_, counter] : counters) counter = {};
  n_launches = 0;
}
