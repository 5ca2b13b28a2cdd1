// Integer arithmetic and bit operations.
#include "lanes.h"

namespace {

using u128 = unsigned __int128;
template <class T> using Unsigned = std::make_unsigned_t<T>;
template <class T> using Wide = std::conditional_t<std::is_signed_v<T>, __int128, u128>;

template <class T> T high_product(T a, T b) { return (Wide<T>)a * b >> BITS<T>; }
template <class T> bool is_minus_one(T a) { return std::is_signed_v<T> && a == T(-1); }
template <class T> T quotient(T a, T b) { return !b ? T(-1) : is_minus_one(b) ? T(-a) : T(a / b); }
template <class T> T remainder_of(T a, T b) { return !b ? T(-1) : is_minus_one(b) ? T(0) : T(a % b); }

template <class T> T extract_field(T a, u32 from, u32 length) {
  if (!length) return 0;
  const Wide<T> shifted = (Wide<T>)a >> std::min(from, BITS<T>);
  const int spare = 128 - std::min(length, BITS<T>);
  return (Wide<T>)(shifted << spare) >> spare;
}

template <class T> T insert_field(T field, T into, u32 from, u32 length) {
  if (from >= BITS<T>) return into;
  const u64 mask = (length >= 64 ? ~0ull : (1ull << length) - 1) << from;
  return (into & ~mask) | ((u64)field << from & mask);
}

template <class T> T reverse_bits(T a) {
  u64 result = 0;
  for (u32 bit = 0; bit < BITS<T>; bit++) result = result << 1 | (a >> bit & 1);
  return result;
}

template <class T> u32 highest_bit(T a, bool as_shift) {
  const u32 width = std::bit_width(Unsigned<T>(a < 0 ? ~a : a));
  return as_shift && width ? BITS<T> - width : width - 1;
}

// The place of the `count`th set bit from `base`, downwards if `count` is negative.
u32 nth_set_bit(u32 bits, u32 base, int count) {
  if (!count) return base < 32 && bits >> base & 1 ? base : ~0u;
  const int step = count > 0 ? 1 : -1;
  for (u32 place = base; place < 32; place += step)
    if (bits >> place & 1 && !(count -= step)) return place;
  return ~0u;
}

u32 permute_bytes(u64 bytes, u32 selectors) {
  u32 result = 0;
  for (int place = 0; place < 4; place++, selectors >>= 4) {
    const int8_t byte = bytes >> 8 * (selectors & 7);
    result |= u32(u8(selectors & 8 ? byte >> 7 : byte)) << 8 * place;
  }
  return result;
}

u32 by_truth_table(u32 a, u32 b, u32 c, u32 table) {
  u32 result = 0;
  for (int row = 0; row < 8; row++)
    if (table >> row & 1) result |= (row & 4 ? a : ~a) & (row & 2 ? b : ~b) & (row & 1 ? c : ~c);
  return result;
}

u32 dot_of_bytes(u32 a, u32 b, int signs) {
  u32 sum = 0;
  for (int place = 0; place < 4; place++, a >>= 8, b >>= 8)
    sum += (signs & 1 ? (int8_t)a : (u8)a) * (signs & 2 ? (int8_t)b : (u8)b);
  return sum;
}

u64 pair(u32 low, u32 high) { return (u64)high << 32 | low; }
u32 funnel_distance(u32 distance, bool clamps) { return clamps ? std::min(distance, 32u) : distance & 31; }

enum { READS_CARRY = 1, WRITES_CARRY = 2 };

template <class T, class Formula> Run with_carry(Formula) {
  return RUN{
      FOR_EACH_LANE (lane, active){const u128 carry = ins.mode & READS_CARRY ? registers[CARRY][lane] : 0;
  const u128 sum = Formula{}(OPERAND(1)[lane], OPERAND(2)[lane], OPERAND(3)[lane], carry);
  OPERAND(0)[lane] = (Unsigned<T>)sum;
  if (ins.mode & WRITES_CARRY) registers[CARRY][lane] = sum >> BITS<T> & 1;
}
};  // namespace
}

Run decode_carrying(Instruction& ins, const Opcode& op) {
#define CARRYING(...)                                              \
  INTEGERS(with_carry<T>([](T a, T b, Unsigned<T> c, u128 carry) { \
    using U = Unsigned<T>;                                         \
    return __VA_ARGS__;                                            \
  }))
  ins.mode = READS_CARRY * op.is({"addc", "subc", "madc"}) + WRITES_CARRY * op.has("cc");
  if (op.is({"add", "addc"})) return CARRYING(carry + (U)a + (U)b);
  if (op.is({"sub", "subc"})) return CARRYING(-carry + (U)a - (U)b);
  return op.has("hi") ? CARRYING(carry + (U)high_product(a, b) + c) : CARRYING(carry + U(a * b) + c);
}

#define SAME(...) INTEGERS(OF_TYPE(T, __VA_ARGS__))

Run decode_bits(Instruction& ins, const Opcode& op) {
  const std::string& name = op.name;
  ins.mode = op.has("clamp") || op.has("shiftamt");
  // These serve predicates too, whose value is the lowest bit.
  if (name == "and") return OF_TYPE(u64, a & b);
  if (name == "or") return OF_TYPE(u64, a | b);
  if (name == "xor") return OF_TYPE(u64, a ^ b);
  if (name == "not") return OF_TYPE(u64, ~a);
  if (name == "cnot") return SAME(!a);
  if (name == "lop3") return OF_TYPE(u32, by_truth_table(a, b, c, d));
  if (name == "shl") return INTEGERS(FORMULA(T, T, u32, T, b >= BITS<T> ? 0 : (u64)a << b));
  if (name == "shr") return INTEGERS(FORMULA(T, T, u32, T, b >= BITS<T> ? T(a < 0 ? -1 : 0) : T(a >> b)));
  if (name == "shf" && op.has("l")) return OF_TYPE(u32, pair(a, b) << funnel_distance(c, mode) >> 32);
  if (name == "shf") return OF_TYPE(u32, pair(a, b) >> funnel_distance(c, mode));
  if (name == "popc") return SAME(std::popcount((Unsigned<T>)a));
  if (name == "clz") return SAME(std::countl_zero((Unsigned<T>)a));
  if (name == "brev") return SAME(reverse_bits(a));
  if (name == "bfind") return INTEGERS(FORMULA(u32, T, T, T, highest_bit(a, mode)));
  if (name == "fns") return OF_TYPE(u32, nth_set_bit(a, b, c));
  if (name == "bfe") return INTEGERS(FORMULA(T, T, u8, u8, extract_field(a, b, c)));
  if (name == "bfi") return INTEGERS(FORMULA(T, T, T, u8, insert_field(a, b, c, d & 255)));
  if (name == "bmsk") return OF_TYPE(u32, insert_field(~0u, 0u, mode ? a : a & 31, mode ? b : b & 31));
  if (name == "szext") return INTEGERS(FORMULA(T, T, u32, T, extract_field(a, 0, mode ? b : b & 31)));
  if (name == "prmt" && op.parts.size() == 2) return OF_TYPE(u32, permute_bytes(pair(a, b), c));
  return nullptr;
}

}  // namespace

Run decode_integer(Instruction& ins, const Opcode& op) {
  const std::string& name = op.name;
  if (op.has("sat") || op.has("relu")) return nullptr;
  if (op.has("cc") || op.is({"addc", "subc", "madc"})) return decode_carrying(ins, op);
  if (name == "add") return SAME(a + b);
  if (name == "sub") return SAME(a - b);
  if (name == "neg") return SAME(-a);
  if (name == "abs") return SAME(a < 0 ? -a : a);
  if (name == "sad") return SAME((a < b ? b - a : a - b) + c);
  if (name == "min") return SAME(std::min(a, b));
  if (name == "max") return SAME(std::max(a, b));
  if (name == "div") return SAME(quotient(a, b));
  if (name == "rem") return SAME(remainder_of(a, b));
  if (op.is({"mul", "mad"})) {
    if (op.has("lo")) return SAME(a * b + c);
    if (op.has("hi")) return SAME(high_product(a, b) + c);
    return INTEGERS(FORMULA(i64, T, T, i64, (i64)a * (i64)b + c));
  }
  if (op.is({"mul24", "mad24"}) && op.has("lo"))
    return SAME(extract_field(a, 0, 24) * extract_field(b, 0, 24) + c);
  if (name == "dp4a") {
    ins.mode = (op.types[0] == "s32") + 2 * (op.types[1] == "s32");
    return OF_TYPE(u32, dot_of_bytes(a, b, mode) + c);
  }
  return decode_bits(ins, op);
}
