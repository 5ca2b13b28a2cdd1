// Loads, stores and atomics, with the checks on each.
#include "lanes.h"
#include "races.h"
#include "streams.h"

using memory::NO_ARRAY, memory::UNWRITTEN, memory::WRITTEN;

namespace {

enum Use { READ = 1, WRITE = 2 };

u8 shared_contents[SHARED_SPAN];

[[noreturn]] void refuse(int use, const char* where, const Instruction& ins, u32 lane) {
  fail(Fault::ILLEGAL_ADDRESS, std::string(use & WRITE ? "a write " : "a read ") + where, ins, lane);
}

// Libraries read padding on purpose, so only their writes are checked.
[[gnu::noinline]] void check_contents(u8* contents, u32 bytes, int use, const Instruction& ins, u32 lane) {
  const u8 least = *std::min_element(contents, contents + bytes);
  const bool ours = machine.kernel->ours;
  if (least == NO_ARRAY && settings.check_bounds && (ours || use & WRITE))
    refuse(use, "outside any array", ins, lane);
  if (least == UNWRITTEN && use & READ && ours && settings.check_unwritten)
    fail(Fault::OTHER, "a read of unwritten memory", ins, lane);
  if (use & WRITE) memset(contents, WRITTEN, bytes);
}

template <u32 BYTES, u8 CONTENT> inline bool all_are(const u8* contents) {
  u8 expected[BYTES];
  memset(expected, CONTENT, BYTES);
  return !memcmp(contents, expected, BYTES);
}

template <u32 BYTES> inline void note_use(u8* contents, int use, const Instruction& ins, u32 lane) {
  if (all_are<BYTES, WRITTEN>(contents)) return;
  if (use == WRITE && all_are<BYTES, UNWRITTEN>(contents)) memset(contents, WRITTEN, BYTES);
  else check_contents(contents, BYTES, use, ins, lane);
}

bool is_private(u64 address, u32 lane) {
  const u64 local = (u64)machine.local.data() + (machine.warp * 32 + lane) * machine.local_bytes;
  return address - local < machine.local_bytes ||
         address - (u64)machine.kernel->arguments < sizeof Kernel::arguments;
}

struct Place {
  void* pointer;
  bool watched;  // for races
};

template <u32 BYTES>
[[gnu::always_inline]] inline Place locate(u64 base, int use, const Instruction& ins, u32 lane) {
  u64 address = base + ins.offset;
  if (address % BYTES) fail(Fault::MISALIGNED, "a misaligned address", ins, lane);
  if (ins.space == Space::SHARED) {
    address = (u64)machine.shared + (u32)address;
  } else if (memory::on_device(address)) {
    if (memory::device_of(address) != machine.device && !memory::reaches_peer[machine.device])
      refuse(use, "on another device", ins, lane);
    note_use<BYTES>(memory::content_at(address), use, ins, lane);
    if (machine.kernel->ours && settings.check_bounds && !memory::given_to_launch(address))
      refuse(use, "outside the arrays that the kernel was given", ins, lane);
    if (!streams::use(memory::grain_at(address), use & WRITE))
      fail(Fault::OTHER, streams::UNORDERED, ins, lane);
    return {(void*)address, machine.check_races};
  }
  if (const u64 offset = address - (u64)machine.shared;
      ins.space != Space::GLOBAL && offset < machine.shared_bytes) {
    if (machine.kernel->ours) note_use<BYTES>(shared_contents + offset, use, ins, lane);
    return {(void*)address, machine.check_races};
  }
  if (!is_private(address, lane) && !memory::is_pinned(address, BYTES))
    refuse(use, "outside any array", ins, lane);
  return {(void*)address, false};
}

// The distinct 32-byte sectors of device memory in one request of a warp.
u64 count_sectors(const u64* bases, const Instruction& ins, u32 active) {
  if (!settings.count_sectors || ins.space > Space::GLOBAL) return 0;
  u64 seen[32], count = 0;
  FOR_EACH_LANE (lane, active) {
    const u64 address = bases[lane] + ins.offset, sector = address / 32;
    if (!memory::on_device(address) || (count && seen[count - 1] == sector)) continue;
    if (std::find(seen, seen + count, sector) == seen + count) seen[count++] = sector;
  }
  return count;
}

template <class T, int N> void load(Lanes* registers, const Instruction& ins, u32 active) {
  machine.work->sectors_read += count_sectors(OPERAND(N), ins, active);
  FOR_EACH_LANE (lane, active) {
    const auto [pointer, watched] = locate<N * sizeof(T)>(OPERAND(N)[lane], READ, ins, lane);
    if (watched) races::read((u64)pointer, N * sizeof(T), ins, lane);
    for (int item = 0; item < N; item++) {
      OPERAND(item)[lane] = ((T*)pointer)[item];
      if constexpr (sizeof(T) == 8) memory::give_to_launch(OPERAND(item)[lane]);
    }
  }
}

// Every lane loads the same argument of the kernel.
template <class T, int N> void load_argument(Lanes* registers, const Instruction& ins, u32 active) {
  const u64 address = OPERAND(N)[0] + ins.offset;
  const bool uniform =
      std::all_of(OPERAND(N), OPERAND(N) + 32, [&](u64 base) { return base == OPERAND(N)[0]; });
  if (~active || !uniform || !is_private(address, 0)) return load<T, N>(registers, ins, active);
  for (int item = 0; item < N; item++) std::fill_n(OPERAND(item), 32, ((T*)address)[item]);
}

template <class T, int N> void store(Lanes* registers, const Instruction& ins, u32 active) {
  machine.work->sectors_written += count_sectors(OPERAND(0), ins, active);
  if (ins.releases) races::fence();
  FOR_EACH_LANE (lane, active) {
    T values[N];
    for (int item = 0; item < N; item++) values[item] = OPERAND(1 + item)[lane];
    const auto [pointer, watched] = locate<sizeof values>(OPERAND(0)[lane], WRITE, ins, lane);
    if (watched) races::write((u64)pointer, sizeof values, memcmp(pointer, values, sizeof values), ins, lane);
    memcpy(pointer, values, sizeof values);
  }
}

// `mode` is the number of results: 1 for `atom`, and 0 for `red`.
template <class T, class Update> Run atomic(Update) {
  return RUN {
    constexpr u32 BYTES = std::is_same_v<T, Half> ? 2 : sizeof(Value<T>);
    const u64 *bases = OPERAND(ins.mode), *b = OPERAND(ins.mode + 1), *c = OPERAND(ins.mode + 2);
    machine.work->sectors_written += count_sectors(bases, ins, active);
    if (ins.releases) races::fence();
    const u32 flip = machine.kernel->ours && settings.warp_order != FORWARD ? 31 : 0;
    for (u32 turn = 0; turn < 32; turn++) {
      const u32 lane = turn ^ flip;
      if (!(active >> lane & 1)) continue;
      const auto [pointer, watched] = locate<BYTES>(bases[lane], READ | WRITE, ins, lane);
      machine.work->atomics += memory::on_device((u64)pointer);
      u64 before = 0, after = 0;
      memcpy(&before, pointer, BYTES);
      const u64 result =
          to_bits<T>(Update{}(from_bits<T>(before), from_bits<T>(b[lane]), from_bits<T>(c[lane])));
      memcpy(&after, &result, BYTES);
      if (watched) {
        races::read((u64)pointer, BYTES, ins, lane);
        races::write((u64)pointer, BYTES, before != after, ins, lane);
      }
      memcpy(pointer, &after, BYTES);
      if (ins.mode) OPERAND(0)[lane] = before;
    }
  };
}

template <class T> bool is_withheld(T before) {
  return sizeof(T) == 8 && before && settings.withhold_prefixes && machine.kernel->ours;
}

Run decode_atomic(Instruction& ins, Opcode op) {
#define UPDATE(...) atomic<T>([](auto a, auto b, auto c) { return __VA_ARGS__; })
  ins.mode = op.name == "atom";
  ins.strength = Strength::ATOMIC;
  if (op.type == "f32" && ins.space != Space::SHARED) op.type = "ftz";
  if (op.has("add") && op.type[0] == 'f') return FLOATS(UPDATE(a + b));
  if (op.has("add")) return INTEGERS(UPDATE(a + b));
  if (op.has("exch")) return INTEGERS(UPDATE(is_withheld(a) ? a : b));
  if (op.has("cas")) return INTEGERS(UPDATE(a == b ? c : a));
  if (op.has("min")) return INTEGERS(UPDATE(std::min(a, b)));
  if (op.has("max")) return INTEGERS(UPDATE(std::max(a, b)));
  if (op.has("and")) return INTEGERS(UPDATE(a & b));
  if (op.has("or")) return INTEGERS(UPDATE(a | b));
  if (op.has("xor")) return INTEGERS(UPDATE(a ^ b));
  using T = u32;
  if (op.has("inc")) return UPDATE(a >= b ? 0 : a + 1);
  if (op.has("dec")) return UPDATE(!a || a > b ? b : a - 1);
  return nullptr;
}

template <int N> Run decode_transfer(const Opcode& op) {
  const std::string type = op.type[0] == 'f' ? "u" + op.type.substr(1) : op.type;
  if (op.name == "st") return AT(stored_types, type, T, store<T, N>);
  return op.has("param") ? AT(stored_types, type, T, load_argument<T, N>)
                         : AT(stored_types, type, T, load<T, N>);
}

}  // namespace

Run decode_access(Instruction& ins, const Opcode& op) {
  if (op.has("shared")) ins.space = Space::SHARED;
  else if (op.has("global")) ins.space = Space::GLOBAL;
  else if (op.which({"local", "param", "const"}) >= 0) ins.space = Space::PRIVATE;
  ins.releases = op.has("release") || op.has("acq_rel");
  if (op.is({"atom", "red"})) return decode_atomic(ins, op);
  if (op.which({"volatile", "relaxed", "acquire", "release"}) >= 0) ins.strength = Strength::VOLATILE;
  return op.has("v4")   ? decode_transfer<4>(op)
         : op.has("v2") ? decode_transfer<2>(op)
                        : decode_transfer<1>(op);
}

void clear_shared_memory() {
  const Kernel& kernel = *machine.kernel;
  memset(machine.shared, POISON, machine.shared_bytes);
  memset(shared_contents, NO_ARRAY, machine.shared_bytes + 32);
  for (const auto [offset, bytes] : kernel.shared_arrays) memset(shared_contents + offset, UNWRITTEN, bytes);
  memset(shared_contents + kernel.shared_end, UNWRITTEN, machine.shared_bytes - kernel.shared_end);
}
