// Turning an expression on one lane's values into an instruction for a warp, at each of PTX's types.
#pragma once
#include <bit>

#include "opcode.h"

struct Ftz;   // a float whose subnormals are read and written as zero
struct Half;  // computed as a double, and rounded when it is written

template <class T> inline auto from_bits(u64 bits) {
  if constexpr (std::is_same_v<T, Ftz>)
    return std::bit_cast<float>(u32(bits & 0x7f800000 ? bits : bits & 0x80000000));
  else if constexpr (std::is_same_v<T, Half>) return (double)std::bit_cast<_Float16>((u16)bits);
  else if constexpr (std::is_same_v<T, float>) return std::bit_cast<float>((u32)bits);
  else if constexpr (std::is_same_v<T, double>) return std::bit_cast<double>(bits);
  else return (T)bits;
}
template <class T> using Value = decltype(from_bits<T>(0));

template <class T> inline u64 to_bits(Value<T> value) {
  if constexpr (std::is_same_v<T, Ftz>) return to_bits<float>(from_bits<Ftz>(std::bit_cast<u32>(value)));
  else if constexpr (std::is_same_v<T, Half>) return std::bit_cast<u16>((_Float16)value);
  else if constexpr (std::is_same_v<T, float>) return value != value ? 0x7fffffff : std::bit_cast<u32>(value);
  else if constexpr (std::is_same_v<T, double>) return std::bit_cast<u64>(value);
  else return (u64)value;
}

template <class T> constexpr u32 BITS = 8 * sizeof(T);

// `RUN { ... }` is a Run, in which OPERAND(k)[lane] is a value. Operand 0 is usually the result.
#define RUN [](Lanes* registers, const Instruction& ins, u32 active)
#define OPERAND(k) registers[ins.operands[k]]

template <class Result, class A, class B, class C, class Formula> Run for_each_lane(Formula) {
  return RUN {
    u64 *result = OPERAND(0), *a = OPERAND(1), *b = OPERAND(2), *c = OPERAND(3), *d = OPERAND(4);
    const int mode = ins.mode;
    auto compute = [&](int lane) {
      result[lane] = to_bits<Result>(
          Formula{}(from_bits<A>(a[lane]), from_bits<B>(b[lane]), from_bits<C>(c[lane]), (u32)d[lane], mode));
    };
    if (~active) {
      FOR_EACH_LANE (lane, active) compute(lane);
    } else {
#pragma GCC ivdep
      for (int lane = 0; lane < 32; lane++) compute(lane);
    }
  };
}

// An expression in the operands a, b, c and d, given the types of the result and of the first three.
#define FORMULA(Result, A, B, C, ...) \
  for_each_lane<Result, A, B, C>([](auto a, auto b, auto c, u32 d, int mode) { return __VA_ARGS__; })
#define OF_TYPE(T, ...) FORMULA(T, T, T, T, __VA_ARGS__)

// Each of these calls `make<T>()` with the C++ type for a PTX type, or gives null.
#define TRY_TYPE(name, T) \
  if (type == name) return make.template operator()<T>()
template <class Make> Run integer_types(const std::string& type, Make make) {
  TRY_TYPE("s16", int16_t);
  TRY_TYPE("s32", int32_t);
  TRY_TYPE("s64", i64);
  TRY_TYPE("u16", u16);
  TRY_TYPE("u32", u32);
  TRY_TYPE("u64", u64);
  return nullptr;
}
template <class Make> Run float_types(const std::string& type, Make make) {
  TRY_TYPE("f16", Half);
  TRY_TYPE("f32", float);
  TRY_TYPE("ftz", Ftz);
  TRY_TYPE("f64", double);
  return nullptr;
}
template <class Make> Run stored_types(const std::string& type, Make make) {
  TRY_TYPE("s8", int8_t);
  TRY_TYPE("u8", u8);
  return integer_types(type, make);
}
template <class Make> Run all_types(const std::string& type, Make make) {
  return type[0] == 'f' ? float_types(type, make) : stored_types(type, make);
}

// A Run written in terms of T, which stands for the type of the opcode `op`.
#define AT(types, type, T, ...) types(type, [&]<class T>() -> Run { return __VA_ARGS__; })
#define INTEGERS(...) AT(integer_types, op.type, T, __VA_ARGS__)
#define FLOATS(...) AT(float_types, op.type, T, __VA_ARGS__)
#define NUMBERS(...) AT(all_types, op.type, T, __VA_ARGS__)
