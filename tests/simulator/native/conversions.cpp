// `cvt`, between any two types.
#include <cmath>
#include <limits>

#include "lanes.h"

namespace {

enum { NEAREST = 1, TO_ZERO, DOWN, UP, ROUNDING = 7, SATURATE = 8 };

template <class T> T to_whole_number(T a, int rounding) {
  switch (rounding) {
    case NEAREST: return __builtin_roundeven(a);
    case TO_ZERO: return std::trunc(a);
    case DOWN: return std::floor(a);
    case UP: return std::ceil(a);
    default: return a;
  }
}

template <class To, class From> To convert(From a, int mode) {
  using Limits = std::numeric_limits<To>;
  if constexpr (std::is_floating_point_v<From>) {
    a = to_whole_number(a, mode & ROUNDING);
    if constexpr (std::is_integral_v<To>) {
      if (a != a) return sizeof(From) == 8 || sizeof(To) == 8 ? To(1ull << (BITS<To> - 1)) : 0;
      if (a <= (From)Limits::min()) return Limits::min();
      if (a >= (From)Limits::max()) return Limits::max();
    } else if (mode & SATURATE) {
      return a > 0 ? std::min<From>(a, 1) : 0;
    }
  } else if constexpr (std::is_integral_v<To>) {
    if (mode & SATURATE) return std::clamp<__int128>(a, Limits::min(), Limits::max());
  }
  return (To)a;
}

template <class To, class From> Run conversion(int mode) {
  if constexpr (std::is_integral_v<To> && std::is_integral_v<From>)
    if (!mode) return FORMULA(To, From, From, From, a);  // the usual case, which vectorises
  return RUN{FOR_EACH_LANE (lane, active){
      OPERAND(0)[lane] = to_bits<To>(convert<Value<To>>(from_bits<From>(OPERAND(1)[lane]), ins.mode));
}
};  // namespace
}

}  // namespace

Run decode_conversion(Instruction& ins, const Opcode& op) {
  if (op.types.size() != 2) return nullptr;
  ins.mode = op.which({"rni", "rzi", "rmi", "rpi"}) + 1 + SATURATE * op.has("sat");
  return AT(all_types, op.types[0], To, NUMBERS(conversion<To, T>(ins.mode)));
}
