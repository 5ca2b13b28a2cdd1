#include "memory.h"

namespace memory {
namespace {

using Blocks = std::map<u64, u64>;  // address and size

// Never destroyed, because CuPy frees memory while the process ends.
Blocks* const allocated = new Blocks[MOST_DEVICES];
Blocks& pinned = *new Blocks;
u64 used_bytes[MOST_DEVICES];

bool within(const Blocks& blocks, u64 address, u64 bytes) {
  const auto after = blocks.upper_bound(address);
  return after != blocks.begin() && address + bytes <= std::prev(after)->first + std::prev(after)->second;
}

}  // namespace

u64 free_bytes(int device) { return std::max<i64>(0, settings.capacity - used_bytes[device]); }

u64 allocate(int device, u64 bytes) {
  const u64 room = (bytes + GRAIN - 1) / GRAIN * GRAIN;
  if (bytes > free_bytes(device) || room > free_bytes(device)) return 0;
  u64 address = base + device * DEVICE_SPAN + GRAIN;
  for (const auto [start, size] : allocated[device]) {
    if (address + room + GRAIN <= start) break;
    address = start + size + GRAIN;
  }
  allocated[device][address] = room;
  used_bytes[device] += room;
  lay_out(address, bytes, room, next_version());
  return address;
}

void release(u64 address) {
  const int device = device_of(address);
  const u64 room = allocated[device].extract(address).mapped();
  used_bytes[device] -= room;
  lay_out(address, 0, room, next_version());
  constexpr u64 PAGE = 4096;
  if (room >= 256 * PAGE)
    madvise((void*)((address + PAGE - 1) & -PAGE), (room - PAGE) & -PAGE, MADV_DONTNEED);
}

bool overruns(u64 address, u64 bytes) {
  return on_device(address) && !within(allocated[device_of(address)], address, bytes);
}

u64 next_version() {
  static u64 version = 0;
  return ++version;
}

void lay_out(u64 address, u64 bytes, u64 room, u64 version) {
  for (u64 offset = 0; offset < room; offset += GRAIN) {
    Grain& grain = grain_at(address + offset);
    if (grain.version > version) continue;
    grain.version = version;
    grain.array = (address - base) / GRAIN;
    const u64 used = std::min(GRAIN, bytes - std::min(bytes, offset));
    memset((void*)(address + offset), POISON, used);
    memset(content_at(address + offset), UNWRITTEN, used);
    memset(content_at(address + offset + used), NO_ARRAY, GRAIN - used);
  }
}

void pin(u64 address, u64 bytes) { pinned[address] = bytes; }
void unpin(u64 address) { pinned.erase(address); }
bool is_pinned(u64 address, u64 bytes) { return within(pinned, address, bytes); }

}  // namespace memory

u64 allocate_module_variable(u64 bytes) {
  const u64 room = (bytes / memory::GRAIN + 1) * memory::GRAIN;
  const u64 address = (u64)memset(aligned_alloc(memory::GRAIN, room), 0, room);
  memory::pin(address, bytes);
  return address;
}
