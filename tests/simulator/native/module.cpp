// Finds the functions and variables of a PTX module. kernel.cpp translates a kernel when it is asked for.
#include "tokens.h"

namespace {

// compiling.py puts `//@ text` where a line of the CUDA C++ begins. That is the one comment that is kept.
std::vector<std::string> tokenise(const char* text) {
  std::vector<std::string> tokens;
  auto at = [&](const char* prefix) { return !strncmp(text, prefix, strlen(prefix)); };
  while (*text) {
    const char* const start = text;
    if (isspace((u8)*text)) {
      text++;
    } else if (at("/*")) {
      text = strstr(text, "*/") + 2;
    } else if (at("//") || at(".loc\t") || at(".file")) {
      const bool is_source = at("//@ ");
      text = strchrnul(text, '\n');
      if (is_source) tokens.emplace_back(start, text);
    } else {
      if (*text == '"') text = strchr(text + 1, '"') + 1;
      else if (at(".reg.")) text += strlen(".reg");
      else if (!in_word(*text)) text++;
      else
        while (in_word(*text) || (*text == ':' && (text[1] == ':' || text[-1] == ':'))) text++;
      tokens.emplace_back(start, text);
    }
  }
  return tokens;
}

void note_function(Module& module, Cursor& cursor) {
  cursor.take();
  if (cursor.take("(")) {  // its result
    cursor.skip_to(")");
    cursor.take();
  }
  const size_t name = cursor.at;
  while (cursor.peek() != "{" && cursor.peek() != ";") cursor.take();
  if (!cursor.take("{")) return;
  module.functions[module.tokens[name]] = name;
  for (int depth = 1; depth; cursor.take()) depth += (cursor.peek() == "{") - (cursor.peek() == "}");
}

void place_variable(Module& module, Cursor& cursor) {
  const Variable variable = cursor.take_variable();
  char* item = (char*)(module.globals[variable.name] = allocate_module_variable(variable.bytes));
  while (cursor.peek() != ";") {
    u64 value;
    if (cursor.peek() == "-" || isdigit(cursor.peek()[0])) value = cursor.take_number();
    else if (const auto other = module.globals.find(cursor.take()); other != module.globals.end())
      value = other->second;
    else continue;
    memcpy(item, &value, variable.item_bytes);
    item += variable.item_bytes;
  }
}

}  // namespace

void parse(Module& module, const char* ptx) {
  module.tokens = tokenise(ptx);
  module.ours = strstr(ptx, "\n//@ ");
  for (Cursor cursor{module.tokens, 0}; cursor.at < module.tokens.size();) {
    const size_t start = cursor.at;
    const std::string& word = cursor.peek();
    if (word == ".entry" || word == ".func") note_function(module, cursor);
    else if (word == ".global" || word == ".const") place_variable(module, cursor);
    else if (word == ".shared") module.shared_arrays[cursor.take_variable().name] = start;
    else cursor.take();
  }
}
