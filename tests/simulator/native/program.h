// A PTX module in the form that the interpreter runs.
#pragma once
#include <cstdint>
#include <cstring>
#include <map>
#include <memory>
#include <string>
#include <vector>

using u8 = uint8_t;
using u16 = uint16_t;
using u32 = uint32_t;
using u64 = uint64_t;
using i64 = int64_t;

// One register of a warp: a value for each lane.
using Lanes = u64[32];

// What a kernel did wrong, with the status that CUDA gives for it.
struct Fault {
  enum { ILLEGAL_ADDRESS = 700, TIMEOUT = 702, MISALIGNED = 716, OTHER = 719, UNSUPPORTED = 801 };
  int status;
  std::string what;
};

enum class Flow : u8 { PLAIN, BRANCH, EXIT, BARRIER, COLLECTIVE };
enum class Space : u8 { GENERIC, GLOBAL, SHARED, PRIVATE };
enum class Strength : u8 { PLAIN, ATOMIC, VOLATILE };
enum BarrierVote { NO_VOTE, ANY, ALL, COUNT };

struct Instruction;
using Run = void (*)(Lanes* registers, const Instruction&, u32 active);

struct Instruction {
  Run run = nullptr;
  Run inner = nullptr;  // what `run` calls, if it only sets a rounding mode or makes a check
  Flow flow = Flow::PLAIN;
  Space space = Space::GENERIC;
  Strength strength = Strength::PLAIN;
  bool releases = false;  // a memory access that is also a fence
  bool negated = false;   // of the guard
  bool counted = true;    // false for what the parser adds
  int guard = -1;         // the register of the predicate
  int target = -1;        // of a branch
  int mode = 0;           // each opcode has its own meaning for this
  int n_operands = 0;
  int operands[8] = {};  // registers, with vectors flattened; a constant has a register too
  i64 offset = 0;        // added to an address
  const std::string* opcode = nullptr;
  const std::string* line = nullptr;  // of the CUDA C++, in the project's kernels

  std::string describe() const { return line ? *opcode + " at `" + *line + "`" : *opcode; }
};

// The registers that are filled before a warp starts. An absent operand is ZERO.
enum Special {
  ZERO,
  CARRY,
  TID,
  NTID = TID + 3,
  CTAID = NTID + 3,
  NCTAID = CTAID + 3,
  LANEID = NCTAID + 3,
  WARPID,
  MASK_LT,
  MASK_LE,
  MASK_GT,
  MASK_GE,
  MASK_EQ,
  N_SPECIAL
};

struct Extent {
  int offset, bytes;
};

struct Kernel {
  std::string name;
  int module = 0;   // numbered from 1 as they are loaded; 0 for Thrust and CUB
  int device = -1;  // -1 for any
  bool ours = false;
  std::vector<Instruction> code;
  int n_registers = N_SPECIAL;
  std::vector<std::pair<int, u64>> constants;  // a register and its value
  std::vector<std::pair<int, u64>> locals;     // a register and its offset in local memory
  int local_bytes = 0;
  std::vector<Extent> parameters, shared_arrays;
  int shared_bytes = 0;         // of the static arrays
  int shared_end = 0;           // where dynamic shared memory starts, after those and the gaps between them
  int most_dynamic_shared = 0;  // if the host has asked for more than the default
  alignas(64) char arguments[4096];
};

struct Module {
  int number = 0, device = -1;
  bool ours = false;  // not CuPy's, Thrust's or CUB's
  std::vector<std::string> tokens;
  std::map<std::string, size_t> functions, shared_arrays;  // where each stands in `tokens`
  std::map<std::string, u64> globals;                      // addresses
  std::map<std::string, std::unique_ptr<Kernel>> kernels;
};

void parse(Module&, const char* ptx);
Kernel* find_kernel(Module&, const std::string& name);
void decode(Instruction&, const std::string& opcode, bool ours);
std::vector<Instruction> in_reconverging_order(const std::vector<Instruction>& code);
u64 allocate_module_variable(u64 bytes);
