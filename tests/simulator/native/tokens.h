// Reading PTX as a list of tokens.
#pragma once
#include "program.h"

inline bool in_word(char c) { return isalnum((u8)c) || c == '_' || c == '.' || c == '%' || c == '$'; }

// A float is written as its bits, after 0f or 0d.
inline u64 number_in(const std::string& word) {
  const bool is_float = word.size() > 2 && word[0] == '0' && strchr("fFdD", word[1]);
  return is_float ? strtoull(word.c_str() + 2, nullptr, 16) : strtoull(word.c_str(), nullptr, 0);
}

struct Variable {
  std::string name;
  int item_bytes = 1, alignment = 0;
  int bytes = 0;  // none for dynamic shared memory
};

struct Cursor {
  const std::vector<std::string>& tokens;
  size_t at;

  const std::string& peek(int ahead = 0) const { return tokens.at(at + ahead); }
  const std::string& take() { return tokens.at(at++); }
  bool take(const char* word) { return peek() == word && ++at; }
  void skip_to(const char* word) {
    while (peek() != word) at++;
  }
  i64 take_number() { return take("-") ? -number_in(take()) : number_in(take()); }

  // `.space [.align n] .type name[[n]]`
  Variable take_variable() {
    Variable variable;
    for (bool of_pointee = false; peek()[0] == '.';) {
      const std::string& word = take();
      of_pointee |= word.starts_with(".ptr");
      if (word.ends_with(".align")) {
        const int alignment = take_number();
        if (!of_pointee) variable.alignment = alignment;
      } else if (strchr("busf", word[1]) && isdigit(word[2])) {
        variable.item_bytes = atoi(word.c_str() + 2) / 8;
      }
    }
    variable.name = take();
    variable.bytes = variable.item_bytes;
    if (!variable.alignment) variable.alignment = variable.item_bytes;
    for (; take("["); take("]")) variable.bytes *= peek() == "]" ? 0 : take_number();
    return variable;
  }
};
