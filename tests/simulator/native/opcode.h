// The parts of an opcode such as `ld.global.u32`, and the families of instructions that it may name.
#pragma once
#include <algorithm>
#include <sstream>

#include "machine.h"

struct Opcode {
  using Words = std::initializer_list<const char*>;

  std::vector<std::string> parts;
  std::vector<std::string> types;  // a bit type counts as unsigned, and f32 with .ftz as "ftz"
  std::string name, type;          // the first part, and the last type

  explicit Opcode(const std::string& text) {
    std::istringstream stream(text);
    for (std::string part; getline(stream, part, '.');) parts.push_back(part.substr(0, part.find("::")));
    for (const std::string& part : parts) {
      const bool sized = strchr("busf", part[0]) && isdigit(part[1]);
      if (part == "f32" && has("ftz")) types.push_back("ftz");
      else if (sized && part[0] == 'b') types.push_back("u" + part.substr(1));
      else if (sized || part == "pred" || part.starts_with("bf16")) types.push_back(part);
    }
    name = parts[0];
    type = types.empty() ? "-" : types.back();
  }

  bool is(Words names) const { return std::find(names.begin(), names.end(), name) != names.end(); }
  bool has(const char* part) const { return std::find(parts.begin() + 1, parts.end(), part) != parts.end(); }

  // The index of the first choice that is among the parts, or -1.
  int which(Words choices) const {
    const auto found = std::find_if(choices.begin(), choices.end(), [&](auto choice) { return has(choice); });
    return found == choices.end() ? -1 : found - choices.begin();
  }
};

// Each gives null for an opcode that it lacks.
Run decode_integer(Instruction&, const Opcode&);
Run decode_float(const Opcode&);
Run decode_comparison(const Opcode&);
Run decode_conversion(Instruction&, const Opcode&);
Run decode_access(Instruction&, const Opcode&);
Run decode_collective(Instruction&, const Opcode&);
