// Translates a kernel from tokens to instructions. Calls are inlined, and every name and constant gets
// a register.
#include <algorithm>
#include <set>

#include "tokens.h"

using std::string, std::vector;

namespace {

constexpr int SHARED_GAP = 128;  // after each of our shared arrays, so that an overrun shows

using Scope = std::map<string, int>;  // a name and its register

// clang-format off
const Scope SPECIAL_REGISTERS = {
    {"%tid.x", TID},           {"%tid.y", TID + 1},       {"%tid.z", TID + 2},
    {"%ntid.x", NTID},         {"%ntid.y", NTID + 1},     {"%ntid.z", NTID + 2},
    {"%ctaid.x", CTAID},       {"%ctaid.y", CTAID + 1},   {"%ctaid.z", CTAID + 2},
    {"%nctaid.x", NCTAID},     {"%nctaid.y", NCTAID + 1}, {"%nctaid.z", NCTAID + 2},
    {"%laneid", LANEID},       {"%warpid", WARPID},       {"%lanemask_eq", MASK_EQ},
    {"%lanemask_lt", MASK_LT}, {"%lanemask_le", MASK_LE}, {"%lanemask_gt", MASK_GT}, {"%lanemask_ge", MASK_GE}};
// clang-format on

int round_up(int value, int step) { return (value + step - 1) / step * step; }

const string* interned(const string& text) {
  static std::set<string>& texts = *new std::set<string>;
  return &*texts.insert(text).first;
}

// One inlined copy of a function.
struct Function {
  Cursor cursor;
  vector<Scope> scopes;
  int return_label;  // -1 in the kernel itself
  std::map<string, int> labels;
  std::map<string, vector<string>> jump_tables;
};

struct Guard {
  int predicate = -1;
  bool negated = false;
};

class Translator {
 public:
  Translator(Module& module, Kernel& kernel) : module(module), kernel(kernel) {}

  void translate(size_t name_at) {
    for (const auto& [name, address] : module.globals) outermost[name] = constant(address);
    outermost["WARP_SZ"] = constant(32);
    Cursor cursor{module.tokens, name_at + 2};
    for (int offset = 0; cursor.peek() != ")"; cursor.take(",")) {
      const Variable parameter = cursor.take_variable();
      offset = round_up(offset, parameter.alignment);
      kernel.parameters.push_back({offset, parameter.bytes});
      outermost[parameter.name] = constant((u64)kernel.arguments + offset);
      offset += parameter.bytes;
    }
    translate_body({cursor, {{}}, -1});
    emit("exit").counted = false;

    kernel.shared_end = round_up(kernel.shared_end, 16);
    for (const int array : dynamic_shared) kernel.constants.push_back({array, kernel.shared_end});
    for (Instruction& ins : kernel.code)
      if (ins.target >= 0) ins.target = label_places[ins.target];
    kernel.code = in_reconverging_order(kernel.code);
  }

 private:
  Module& module;
  Kernel& kernel;
  Scope outermost = SPECIAL_REGISTERS;
  std::map<u64, int> constants;
  vector<int> dynamic_shared, label_places;
  const string* line = nullptr;

  int new_register() { return kernel.n_registers++; }

  int constant(u64 value) {
    if (!constants.count(value)) kernel.constants.push_back({constants[value] = new_register(), value});
    return constants[value];
  }

  int new_label() {
    label_places.push_back(-1);
    return label_places.size() - 1;
  }

  int label(Function& function, const string& name) {
    if (!function.labels.count(name)) function.labels[name] = new_label();
    return function.labels[name];
  }

  int register_of(Function& function, const string& name) {
    for (auto scope = function.scopes.rbegin(); scope != function.scopes.rend(); ++scope)
      if (const auto found = scope->find(name); found != scope->end()) return found->second;
    if (const auto found = outermost.find(name); found != outermost.end()) return found->second;
    if (const auto found = module.shared_arrays.find(name); found != module.shared_arrays.end()) {
      declare_shared(Cursor{module.tokens, found->second}.take_variable(), outermost);
      return outermost[name];
    }
    return name == "_" ? new_register() : function.scopes[0][name] = new_register();
  }

  void declare_shared(const Variable& array, Scope& scope) {
    if (!array.bytes) return dynamic_shared.push_back(scope[array.name] = new_register());
    const int offset = round_up(kernel.shared_end, array.alignment);
    scope[array.name] = constant(offset);
    kernel.shared_arrays.push_back({offset, array.bytes});
    kernel.shared_bytes += array.bytes;
    kernel.shared_end = offset + array.bytes + (kernel.ours ? SHARED_GAP : 0);
  }

  void declare_local(const Variable& variable, Scope& scope) {
    const int offset = round_up(kernel.local_bytes, variable.alignment);
    kernel.locals.push_back({scope[variable.name] = new_register(), offset});
    kernel.local_bytes = offset + variable.bytes;
  }

  Instruction& emit(const string& opcode, const vector<int>& operands = {}, Guard guard = {},
                    i64 offset = 0) {
    Instruction& ins = kernel.code.emplace_back();
    ins.n_operands = std::min(std::size(ins.operands), operands.size());
    std::copy_n(operands.begin(), ins.n_operands, ins.operands);
    ins.guard = guard.predicate;
    ins.negated = guard.negated;
    ins.offset = offset;
    ins.opcode = interned(opcode);
    ins.line = line;
    decode(ins, opcode, kernel.ours);
    return ins;
  }

  Instruction& emit_branch(int target, Guard guard) {
    Instruction& ins = emit("bra", {}, guard);
    ins.target = target;
    return ins;
  }

  void translate_body(Function function) {
    Cursor& cursor = function.cursor;
    cursor.skip_to("{");
    do {
      const string& word = cursor.peek();
      if (cursor.take(";")) continue;
      if (cursor.take("{")) function.scopes.emplace_back();
      else if (cursor.take("}")) function.scopes.pop_back();
      else if (word.starts_with("//@ ")) line = interned(cursor.take().substr(4));
      else if (word[0] == '.') translate_directive(cursor, function.scopes.back());
      else if (cursor.peek(1) == ":") translate_label(function);
      else translate_statement(function);
    } while (function.scopes.size() > 1);
  }

  void translate_directive(Cursor& cursor, Scope& scope) {
    const string& word = cursor.peek();
    if (word == ".shared") return declare_shared(cursor.take_variable(), scope);
    if (word == ".local" || word == ".param") return declare_local(cursor.take_variable(), scope);
    while (cursor.peek() != ";") {
      const string& name = cursor.take();
      if (word == ".reg" && (cursor.peek() == "," || cursor.peek() == ";")) scope[name] = new_register();
    }
  }

  void translate_label(Function& function) {
    Cursor& cursor = function.cursor;
    const string& name = cursor.take();
    cursor.take(":");
    if (cursor.take(".branchtargets")) {
      do function.jump_tables[name].push_back(cursor.take());
      while (cursor.take(","));
    } else {
      const int here = label(function, name);
      label_places[here] = kernel.code.size();
    }
  }

  void translate_statement(Function& function) {
    Cursor& cursor = function.cursor;
    Guard guard;
    if (cursor.take("@")) {
      guard.negated = cursor.take("!");
      guard.predicate = register_of(function, cursor.take());
    }
    const string& opcode = cursor.take();
    if (opcode.starts_with("bra")) emit_branch(label(function, cursor.take()), guard);
    else if (opcode.starts_with("ret") && function.return_label >= 0)
      emit_branch(function.return_label, guard);
    else if (opcode.starts_with("brx")) translate_switch(function);
    else if (opcode.starts_with("call")) translate_call(function, guard);
    else translate_operation(function, opcode, guard);
  }

  // A chain of tests that counts as one instruction.
  void translate_switch(Function& function) {
    const int index = register_of(function, function.cursor.take()), matches = new_register();
    function.cursor.take(",");
    const vector<string>& targets = function.jump_tables[function.cursor.take()];
    for (size_t each = 0; each < targets.size(); each++) {
      emit("setp.eq.u32", {matches, index, constant(each)}).counted = false;
      emit_branch(label(function, targets[each]), {matches}).counted = each == 0;
    }
  }

  // The callee's result and parameters are in the caller's local memory.
  void translate_call(Function& caller, Guard guard) {
    vector<int> places;
    string name;
    for (bool in_list = false; caller.cursor.peek() != ";";) {
      const string& word = caller.cursor.take();
      if (word == "(" || word == ")") in_list = word == "(";
      else if (word != "," && in_list) places.push_back(register_of(caller, word));
      else if (word != ",") name = word;
    }
    const int after = new_label();
    if (guard.predicate >= 0) emit_branch(after, {guard.predicate, !guard.negated});
    if (module.functions.count(name)) {
      Cursor callee{module.tokens, module.functions[name]};
      while (callee.peek() != ".func") callee.at--;
      Scope parameters;
      for (size_t given = 0; callee.peek() != "{";) {
        if (callee.peek() == ".param") parameters[callee.take_variable().name] = places.at(given++);
        else callee.take();
      }
      translate_body({callee, {parameters}, after});
    } else {
      emit("call." + name);  // faults if it is reached
    }
    label_places[after] = kernel.code.size();
  }

  void translate_operation(Function& function, const string& opcode, Guard guard) {
    Cursor& cursor = function.cursor;
    const bool unpacks = opcode.starts_with("mov") && cursor.peek() == "{";
    vector<int> operands;
    i64 offset = 0;
    while (cursor.peek() != ";") {
      if (cursor.take("+")) {
        offset = cursor.take_number();
      } else if (cursor.peek() == "-" || isdigit(cursor.peek()[0])) {
        operands.push_back(constant(cursor.take_number()));
      } else if (cursor.take("!")) {
        operands.push_back(new_register());
        emit("not.pred", {operands.back(), register_of(function, cursor.take())});
      } else if (const string& word = cursor.take(); in_word(word[0])) {
        operands.push_back(register_of(function, word));
      }
    }
    emit(unpacks ? "unpack" + opcode.substr(strlen("mov")) : opcode, operands, guard, offset);
  }
};

}  // namespace

Kernel* find_kernel(Module& module, const string& name) {
  if (!module.functions.count(name)) return nullptr;
  auto& kernel = module.kernels[name];
  if (!kernel) {
    kernel.reset(new Kernel{name, module.number, module.device, module.ours});
    Translator(module, *kernel).translate(module.functions[name]);
  }
  return kernel.get();
}
