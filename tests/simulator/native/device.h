// What the entry points of the library share. Each of them holds one lock, and gives a CUDA status.
#pragma once
#include <mutex>

#include "machine.h"
#include "streams.h"

#define EXPORT extern "C" __attribute__((visibility("default")))
inline std::recursive_mutex device_mutex;
#define LOCK std::lock_guard lock(device_mutex)

enum Status { OK = 0, INVALID_VALUE = 1, INVALID_HANDLE = 400 };

inline thread_local int current_device = 0;
inline streams::Stream& stream_of(void* handle) { return streams::from_handle(handle, current_device); }

// Whether CUDA can start, as a status.
int start_cuda();
const char* describe_status(int status);

struct Counter {
  u64 calls = 0, bytes = 0, threads = 0;
  Work work;
};
Counter& count(const std::string& name, u64 bytes = 0);

// In a replay nothing runs, and each download gets the bytes that it got in the recording.
struct Tape {
  enum Mode { OFF, RECORDING, REPLAYING } mode = OFF;
  std::vector<std::string> downloads;
  size_t position = 0;
};
inline Tape& tape = *new Tape;
inline thread_local bool muted = false;  // work is counted, but not done

int submit(streams::Stream&, std::function<void()> work);
int wait_for(const streams::Event&);
void wait_for_all_devices();
int copy(void* to, const void* from, u64 bytes, void* stream, bool synchronous);
int fill(void* to, int byte, u64 bytes, void* stream);
int launch(Kernel&, Dim grid, Dim block, u32 dynamic_shared, void* stream, void** arguments);

inline i64 n_launches = 0;
constexpr int DEFAULT_SHARED = 48 << 10, MOST_SHARED = 227 << 10;
