// Orders a kernel's basic blocks so that the lanes of a warp come together again after a branch.
//
// The lanes at the lowest address run first. So each block must come after those that lead to it, and
// a whole loop before whatever follows it.
#include <algorithm>
#include <set>

#include "program.h"

namespace {

bool jumps(const Instruction& ins) { return ins.flow == Flow::BRANCH || ins.flow == Flow::EXIT; }
bool falls_through(const Instruction& ins) { return ins.guard >= 0 || !jumps(ins); }

// A block is named by the index of its first instruction.
struct Graph {
  const std::vector<Instruction>& code;
  std::set<int> starts;

  explicit Graph(const std::vector<Instruction>& code) : code(code), starts{0} {
    for (int at = 0; at < (int)code.size(); at++)
      if (jumps(code[at])) starts.insert({at + 1, std::max(0, code[at].target)});
  }
  int end_of(int block) const { return *starts.upper_bound(block); }
};

// Tarjan's strongly connected components among `blocks`, without the edges into `head`. They come out
// last first, each with its entry at the front.
struct Components {
  const Graph& graph;
  const std::set<int>& blocks;
  const int head;
  std::map<int, int> lowest;
  std::vector<int> stack;
  std::vector<std::vector<int>> found;

  int visit(int block) {
    const int index = lowest.size(), depth = stack.size(), end = graph.end_of(block);
    lowest[block] = index;
    stack.push_back(block);
    const Instruction& last = graph.code[end - 1];
    for (const int next : {last.target, falls_through(last) ? end : -1}) {
      if (next == head || !blocks.count(next)) continue;
      const int reached = lowest.count(next) ? lowest[next] : visit(next);
      lowest[block] = std::min(lowest[block], reached);
    }
    if (lowest[block] < index) return lowest[block];
    found.emplace_back(stack.begin() + depth, stack.end());
    stack.resize(depth);
    for (const int member : found.back()) lowest[member] = INT32_MAX;
    return INT32_MAX;
  }
};

void arrange(const Graph& graph, const std::set<int>& blocks, int head, std::vector<int>& order) {
  Components components{graph, blocks, head};
  components.visit(head);
  for (auto loop = components.found.rbegin(); loop != components.found.rend(); ++loop) {
    if (loop->size() == 1) order.push_back(loop->front());
    else arrange(graph, {loop->begin(), loop->end()}, loop->front(), order);
  }
}

}  // namespace

// `code` ends in an exit.
std::vector<Instruction> in_reconverging_order(const std::vector<Instruction>& code) {
  const Graph graph(code);
  std::vector<int> order;
  arrange(graph, {graph.starts.begin(), std::prev(graph.starts.end())}, 0, order);

  std::vector<Instruction> result;
  std::map<int, int> new_start;
  for (size_t index = 0; index < order.size(); index++) {
    const int block = order[index], end = graph.end_of(block);
    new_start[block] = result.size();
    result.insert(result.end(), code.begin() + block, code.begin() + end);
    const bool next_is_in_place = index + 1 < order.size() && order[index + 1] == end;
    if (falls_through(code[end - 1]) && !next_is_in_place)
      result.push_back(
          {.flow = Flow::BRANCH, .counted = false, .target = end, .opcode = code[end - 1].opcode});
  }
  for (Instruction& ins : result)
    if (ins.target >= 0) ins.target = new_start.at(ins.target);
  return result;
}
