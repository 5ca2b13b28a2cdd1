// The part of CUDA's driver that CuPy and NVRTC call. A context is its device's index plus one.
#include <dlfcn.h>

#include "device.h"

namespace {

enum { NOT_FOUND = 500, NOT_SUPPORTED = 801 };
enum { MAX_THREADS_PER_BLOCK = 0, SHARED_SIZE_BYTES = 1, MAX_DYNAMIC_SHARED_SIZE_BYTES = 8 };

template <class T> int answer(T* where, auto value) {
  *where = value;
  return OK;
}

}  // namespace

// A kernel's fault is described in full, so that it shows in CuPy's exception.
const char* describe_status(int status) {
  if (status && status == streams::fault.status) return streams::fault.what.c_str();
  switch (status) {
    case 0: return "no error";
    case 1: return "invalid argument";
    case 2: return "out of memory";
    case 3: return "initialization error";
    case 35: return "CUDA driver version is insufficient for CUDA runtime version";
    case 46: return "CUDA-capable device(s) is/are busy or unavailable";
    case 98: return "invalid device function";
    case 100: return "no CUDA-capable device is detected";
    case 101: return "invalid device ordinal";
    case 200: return "device kernel image is invalid";
    case 209: return "no kernel image is available for execution on the device";
    case 222: return "the provided PTX was compiled with an unsupported toolchain.";
    case 400: return "invalid resource handle";
    case 500: return "named symbol not found";
    case 701: return "too many resources requested for launch";
    case 801: return "operation not supported";
    default: return "unknown error";
  }
}

EXPORT int cuInit(unsigned) { return start_cuda(); }
EXPORT int cuDriverGetVersion(int* version) {
  return answer(version, settings.present ? settings.driver_version : 0);
}
EXPORT int cuGetErrorName(int status, const char** text) {
  return answer(text, status ? "CUDA_ERROR" : "CUDA_SUCCESS");
}
EXPORT int cuGetErrorString(int status, const char** text) { return answer(text, describe_status(status)); }

EXPORT int cuGetExportTable(const void** table, const void*) {
  *table = nullptr;
  return NOT_SUPPORTED;
}

EXPORT int cuGetProcAddress_v2(const char* name, void** function, int, u64, int* missing) {
  Dl_info self;
  dladdr((void*)&cuInit, &self);
  *function = dlsym(dlopen(self.dli_fname, RTLD_LAZY), name);
  return missing ? answer(missing, !*function) : OK;
}

EXPORT int cuCtxGetCurrent(u64* context) { return answer(context, current_device + 1); }
EXPORT int cuCtxSetCurrent(u64 context) { return context ? answer(&current_device, context - 1) : OK; }
EXPORT int cuCtxGetDevice(int* device) { return answer(device, current_device); }
EXPORT int cuStreamGetCtx(void* stream, u64* context) {
  return answer(context, stream_of(stream).device + 1);
}

EXPORT int cuModuleLoadData(Module** module, const char* ptx) {
  LOCK;
  static int n_modules = 0;
  if (settings.load_error) return settings.load_error;
  *module = new Module{++n_modules, current_device};
  parse(**module, ptx);
  return OK;
}

EXPORT int cuModuleUnload(Module*) { return OK; }  // its kernels may still be queued

EXPORT int cuModuleGetFunction(Kernel** kernel, Module* module, const char* name) {
  LOCK;
  *kernel = find_kernel(*module, name);
  return *kernel ? 0 : NOT_FOUND;
}

EXPORT int cuFuncGetAttribute(int* value, int which, Kernel* kernel) {
  return answer(value, which == MAX_THREADS_PER_BLOCK ? 1024
                       : which == SHARED_SIZE_BYTES   ? kernel->shared_bytes
                                                      : 0);
}

EXPORT int cuFuncSetAttribute(Kernel* kernel, int which, int value) {
  if (which != MAX_DYNAMIC_SHARED_SIZE_BYTES) return OK;
  return value + kernel->shared_bytes > MOST_SHARED ? INVALID_VALUE
                                                    : answer(&kernel->most_dynamic_shared, value);
}

EXPORT int cuLaunchKernel(Kernel* kernel, u32 grid_x, u32 grid_y, u32 grid_z, u32 block_x, u32 block_y,
                          u32 block_z, u32 shared, void* stream, void** arguments) {
  LOCK;
  return launch(*kernel, {grid_x, grid_y, grid_z}, {block_x, block_y, block_z}, shared, stream, arguments);
}
