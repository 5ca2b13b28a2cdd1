// Launches of the kernels of Thrust and CUB, whose PTX comes with CuPy's wheel.
#include <fcntl.h>
#include <unistd.h>

#include <numeric>
#include <string_view>
#include <utility>

#include "device.h"

using std::string, std::string_view;

namespace {

struct Precompiled {
  string name;
  string_view ptx;  // of its whole library
  Module module;
};

// By the address of the function that stands for a kernel on the host.
auto& kernels = *new std::map<const void*, Precompiled>;

// As cudaLaunchConfig_t begins.
struct Configuration {
  Dim grid, block;
  size_t shared;
  void* stream;
};
thread_local Configuration pushed;
thread_local int last_error;

string_view contents_of(const string& path) {
  static std::map<string, string_view> files;
  if (!files.count(path)) {
    const int file = open(path.c_str(), O_RDONLY);
    const size_t bytes = lseek(file, 0, SEEK_END);
    files[path] = {(char*)mmap(nullptr, bytes, PROT_READ, MAP_PRIVATE, file, 0), bytes};
    close(file);
  }
  return files[path];
}

// A library has tens of megabytes of PTX, so only its declarations and the one kernel are parsed.
string excerpt(string_view ptx, const string& name) {
  const size_t header = ptx.find(".version"), header_end = ptx.rfind('\n', ptx.find(".entry "));
  const string entry = ".entry " + name + "(";
  const size_t start = (char*)memmem(ptx.data(), ptx.size(), entry.data(), entry.size()) - ptx.data();
  const size_t end = ptx.rfind("\n}", ptx.find(".entry ", start + 1));
  return string(ptx.substr(header, header_end - header)) + "\n" + string(ptx.substr(start, end - start)) +
         "\n}";
}

int launch_stub(const void* stub, const Configuration& given, void** arguments) {
  enum { INVALID_DEVICE_FUNCTION = 98 };
  LOCK;
  if (!kernels.count(stub)) return last_error = INVALID_DEVICE_FUNCTION;
  auto& [name, ptx, module] = kernels[stub];
  if (module.tokens.empty()) parse(module, excerpt(ptx, name).c_str());
  const int status =
      launch(*find_kernel(module, name), given.grid, given.block, given.shared, given.stream, arguments);
  if (status) last_error = status;
  return status;
}

template <class T> void scan(void* items, u64 count, bool multiplies) {
  T* const first = (T*)items;
  std::partial_sum(first, first + count, first, [=](T a, T b) -> T { return multiplies ? a * b : a + b; });
}

}  // namespace

EXPORT int simulated_cudaPeekAtLastError() {
  return streams::fault.status ? streams::fault.status : last_error;
}

EXPORT int simulated_cudaGetLastError() {
  const int status = simulated_cudaPeekAtLastError();
  last_error = OK;
  return status;
}

EXPORT int simulated___cudaPushCallConfiguration(Dim grid, Dim block, size_t shared, void* stream) {
  pushed = {grid, block, shared, stream};
  return OK;
}

EXPORT int simulated___cudaPopCallConfiguration(Dim* grid, Dim* block, size_t* shared, void** stream) {
  *grid = pushed.grid;
  *block = pushed.block;
  *shared = pushed.shared;
  *stream = pushed.stream;
  return OK;
}

EXPORT int simulated___cudaGetKernel(void** kernel, void* stub) {
  *kernel = stub;
  return OK;
}

EXPORT int simulated_cudaLaunchKernel(void* stub, Dim grid, Dim block, void** arguments, size_t shared,
                                      void* stream) {
  return launch_stub(stub, {grid, block, shared, stream}, arguments);
}
EXPORT [[gnu::alias("simulated_cudaLaunchKernel")]] int simulated___cudaLaunchKernel(void*, Dim, Dim, void**,
                                                                                     size_t, void*);

EXPORT int simulated_cudaLaunchKernelExC(Configuration* given, void* stub, void** arguments) {
  return launch_stub(stub, *given, arguments);
}

EXPORT void simulator_add_kernel(void* stub, const char* name, const char* ptx_path) {
  LOCK;
  kernels[stub].name = name;
  kernels[stub].ptx = contents_of(ptx_path);
}

// Stands in for CUB's scan kernel. It works in place.
EXPORT void simulator_scan(void* items, u64 count, int item_bytes, int is_float, int multiplies,
                           void* stream) {
  LOCK;
  const std::map<int, void (*)(void*, u64, bool)> scans = {{1, scan<u8>},
                                                           {2, scan<u16>},
                                                           {4, is_float ? scan<float> : scan<u32>},
                                                           {8, is_float ? scan<double> : scan<u64>}};
  submit(stream_of(stream), [=, run = scans.at(item_bytes)] { run(items, count, multiplies); });
}
