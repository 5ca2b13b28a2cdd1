// Floating-point arithmetic, and comparisons. An `.approx` instruction is exact here.
#include <cmath>

#include "lanes.h"

namespace {

// A NaN loses to any number, and -0 is less than +0.
template <class T> T extreme(T a, T b, bool greatest) {
  if (a != a || b != b) return a != a ? b : a;
  return (a == b ? std::signbit(a) : a < b) != greatest ? a : b;
}

u64 high_word(u64 bits) { return bits >> 32 << 32; }

}  // namespace

Run decode_float(const Opcode& op) {
#define SAME(...) FLOATS(OF_TYPE(T, __VA_ARGS__))
  const std::string& name = op.name;
  if (op.has("sat") || op.has("NaN")) return nullptr;
  if (name == "add") return SAME(a + b);
  if (name == "sub") return SAME(a - b);
  if (name == "mul") return SAME(a * b);
  if (name == "div") return SAME(a / b);
  if (name == "fma" || name == "mad") return SAME(std::fma(a, b, c));
  if (name == "neg") return SAME(-a);
  if (name == "abs") return SAME(std::fabs(a));
  if (name == "copysign") return SAME(std::copysign(b, a));
  if (name == "min") return SAME(extreme(a, b, false));
  if (name == "max") return SAME(extreme(a, b, true));
  if (name == "rcp" && op.type == "f64" && op.has("approx"))
    return OF_TYPE(u64, high_word(to_bits<double>(1 / from_bits<double>(high_word(a)))));
  if (name == "rcp") return SAME(1 / a);
  if (name == "sqrt") return SAME(std::sqrt(a));
  if (name == "rsqrt") return SAME(1 / std::sqrt(a));
  if (name == "ex2") return SAME(std::exp2(a));
  if (name == "lg2") return SAME(std::log2(a));
  if (name == "sin") return SAME(std::sin(a));
  if (name == "cos") return SAME(std::cos(a));
  if (name == "tanh") return SAME(std::tanh(a));
  if (name == "testp" && op.has("finite")) return FLOATS(FORMULA(bool, T, T, T, std::isfinite(a)));
  if (name == "testp" && op.has("infinite")) return FLOATS(FORMULA(bool, T, T, T, std::isinf(a)));
  return nullptr;
}

Run decode_comparison(const Opcode& op) {
#define TEST(...) FORMULA(bool, T, T, T, __VA_ARGS__)
  const std::string& test = op.parts[1];
  if (test == "eq") return NUMBERS(TEST(a == b));
  if (test == "ne") return NUMBERS(TEST(a < b || a > b));
  if (test == "lt" || test == "lo") return NUMBERS(TEST(a < b));
  if (test == "le" || test == "ls") return NUMBERS(TEST(a <= b));
  if (test == "gt" || test == "hi") return NUMBERS(TEST(a > b));
  if (test == "ge" || test == "hs") return NUMBERS(TEST(a >= b));
  // These also hold if either side is NaN.
  if (test == "equ") return FLOATS(TEST(!(a < b || a > b)));
  if (test == "neu") return FLOATS(TEST(a != b));
  if (test == "ltu") return FLOATS(TEST(!(a >= b)));
  if (test == "leu") return FLOATS(TEST(!(a > b)));
  if (test == "gtu") return FLOATS(TEST(!(a <= b)));
  if (test == "geu") return FLOATS(TEST(!(a < b)));
  if (test == "nan") return FLOATS(TEST(a != a || b != b));
  if (test == "num") return FLOATS(TEST(a == a && b == b));
  return nullptr;
}
