// Device memory. It is host memory, with a record beside it of what each part holds and who has used it.
#pragma once
#include <sys/mman.h>

#include "settings.h"

// Zeros that take no room until they are touched.
template <class T> T* reserve(u64 count) {
  const int flags = MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE;
  return (T*)mmap(nullptr, count * sizeof(T), PROT_READ | PROT_WRITE, flags, -1, 0);
}

namespace memory {

constexpr int MOST_DEVICES = 2;
constexpr u64 DEVICE_SPAN = 1ull << 37, SPAN = MOST_DEVICES * DEVICE_SPAN;
constexpr u64 GRAIN = 512;  // an allocation is a whole number of these, in CuPy's pool too

enum Content : u8 { NO_ARRAY, UNWRITTEN, WRITTEN };

// A piece of work in a stream.
struct Stamp {
  u64 stream : 24, step : 40;
};

struct Grain {
  u64 array;     // the index of the first grain of its array
  u64 version;   // of the last allocation or release that took effect here
  u64 given_to;  // in an array's first grain: the last launch that got a pointer into the array
  Stamp read, written;
};

inline const u64 base = (u64)reserve<char>(SPAN);
inline u8* const contents = reserve<u8>(SPAN);
inline Grain* const grains = reserve<Grain>(SPAN / GRAIN);

inline bool on_device(u64 address) { return address - base < SPAN; }
inline int device_of(u64 address) { return on_device(address) ? (address - base) / DEVICE_SPAN : -1; }
inline u8* content_at(u64 address) { return contents + (address - base); }
inline Grain& grain_at(u64 address) { return grains[(address - base) / GRAIN]; }

// A kernel of ours may only use the arrays that it was given a pointer into, so that an overrun
// into the next array of the pool shows.
inline u64 launch_number = 0;
inline void give_to_launch(u64 pointer) {
  if (on_device(pointer)) grains[grain_at(pointer).array].given_to = launch_number;
}
inline bool given_to_launch(u64 address) { return grains[grain_at(address).array].given_to == launch_number; }

u64 allocate(int device, u64 bytes);  // 0 if there is no room
void release(u64 address);
u64 free_bytes(int device);
bool overruns(u64 address, u64 bytes);

// Of the `room` at `address`, the first `bytes` become a new array, and the rest no array. Streams
// may run these out of turn, so each takes its version when it is queued, and the later one wins.
u64 next_version();
void lay_out(u64 address, u64 bytes, u64 room, u64 version);

// Host memory that a device can reach.
void pin(u64 address, u64 bytes);
void unpin(u64 address);
bool is_pinned(u64 address, u64 bytes = 1);

inline bool reaches_peer[MOST_DEVICES];

}  // namespace memory
